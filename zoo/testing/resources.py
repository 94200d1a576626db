"""Checks of the parts that are data rather than code: methods, datasets and weights."""

import inspect
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from zoo.api.factory import create, load
from zoo.api.validation import validate_checkpoint
from zoo.cards.files import HUB_PREFIX
from zoo.cards.locate import locate_checkpoint
from zoo.core.images.folder import Folder
from zoo.core.io.image_decoding import read_image
from zoo.core.io.images import list_images
from zoo.core.pixels.interfaces import Locator
from zoo.core.pixels.scene import Scene
from zoo.core.recipe import RECIPE_TYPES, Recipe
from zoo.core.training.objective import STREAMS_BY_DOMAIN
from zoo.models.warm_start import has_published_backbone
from zoo.pixels.reading import open_scene
from zoo.registry import Method, Weights
from zoo.registry.assembly import ModelBuilder
from zoo.registry.catalogue import get_part
from zoo.registry.factory import load_target
from zoo.registry.overrides import apply_overrides, fill_defaults, load_method_recipe
from zoo.testing.checker import DEFAULT_SIZES, PartChecker, is_close
from zoo.testing.synthetic import generate_images, generate_scene

SMOKE_TEST_SETTINGS = {"training.steps": 4, "training.batch": 2}


def check_method(checker: PartChecker) -> None:
    method = load_target(checker.part)
    checker.assert_true(isinstance(method, Method), f"must be a zoo.Method; got {type(method)}.")
    checker.assert_true(
        method.task in RECIPE_TYPES, f"has the unknown task {method.task!r}. Choose from: {', '.join(RECIPE_TYPES)}."
    )
    checker.assert_true("fast" in method.recipes, 'must have a recipe named "fast", which is the default.')
    for recipe_name in method.recipes:
        checker.stage = f"resolving its recipe {recipe_name!r}"
        recipe = apply_overrides(load_method_recipe(checker.name, recipe_name), checker.options)
        restored_recipe = fill_defaults(type(recipe).model_validate_json(recipe.model_dump_json()))
        checker.assert_true(
            restored_recipe == recipe, f"has a recipe {recipe_name!r} that changes in a JSON round trip."
        )
        streams = {stream for term in recipe.objective.values() for stream in STREAMS_BY_DOMAIN[term.on]}
        class_counts = dict.fromkeys(streams | {"target"}, DEFAULT_SIZES["classes"])
        ModelBuilder(recipe).build_objective(DEFAULT_SIZES["features"], class_counts, streams)
        if checker.download or not has_published_backbone(recipe):
            _check_checkpoint_round_trip(checker, recipe_name, recipe)


def check_dataset(checker: PartChecker) -> None:
    load_dataset = load_target(checker.part)
    checker.assert_true(callable(load_dataset), "must be a function that returns a zoo.Scene or a zoo.Folder.")
    signature = inspect.signature(load_dataset, eval_str=True)
    checker.assert_true(
        all(parameter.default is not parameter.empty for parameter in signature.parameters.values()),
        "must have no required parameters.",
    )
    expected_type = signature.return_annotation
    checker.assert_true(
        expected_type in (Scene, Folder),
        "must be annotated `-> zoo.Scene` or `-> zoo.Folder`, so that its task is known before it is downloaded.",
    )
    if checker.download:
        checker.stage = "being opened"
        dataset = load_dataset()
        checker.assert_true(
            isinstance(dataset, expected_type), f"returned {type(dataset)}, but its annotation is {expected_type}."
        )
        if isinstance(dataset, Scene):
            cube, _ = open_scene(dataset)
            cube[:1, :1]  # The cube is lazy: indexing forces a read.
        else:
            read_image(list_images(dataset.path, dataset.classes).paths[0])


def check_weights(checker: PartChecker) -> None:
    weights = load_target(checker.part)
    method_name, _, dataset_name = checker.name.partition("/")
    checker.assert_true(isinstance(weights, Weights), f"must be a zoo.Weights; got {type(weights)}.")
    checker.assert_true(dataset_name, 'must be named "method/dataset", so that `pretrained=True` can resolve them.')
    checker.stage = "being loaded"
    get_part("method", method_name)  # Raises if the method is unknown.
    if checker.download or not str(weights.location).startswith(HUB_PREFIX):
        checkpoint = locate_checkpoint(weights.location)
        config = checkpoint.config
        checker.assert_true(config.weights_sha256 == weights.sha256, f"must state the SHA-256 {config.weights_sha256}.")
        checker.assert_true(
            config.method == method_name,
            f"were trained with the method {config.method!r}. Name them '{config.method}/{dataset_name}'.",
        )
        validate_checkpoint(checkpoint)
        if checker.download or config.backbone_revision is None:
            load(checker.name)


def _check_checkpoint_round_trip(checker: PartChecker, recipe_name: str, recipe: Recipe) -> None:
    """Trains `recipe` for a few steps, and checks that saving and loading preserves the predictions."""
    checker.stage = f"training, saving and loading its recipe {recipe_name!r}"
    source, target, test_data = (_generate_domain(recipe, seed) for seed in range(3))
    sampler_settings = {"sampler.queries": 1} if recipe.sampler.name == "episodic" else {}
    settings = SMOKE_TEST_SETTINGS | sampler_settings | checker.options
    model = create(checker.name, target, source=[source], recipe=recipe_name, settings=settings).fit()
    if any(isinstance(module, Locator) for module in model.modules()):
        test_data = target  # A `Locator` predicts only on the scene that it was fitted to.
    with TemporaryDirectory() as output_directory:
        restored_model = load(model.save(output_directory))
        expected = np.asarray(model.predict(test_data).confidence)
        actual = np.asarray(restored_model.predict(test_data).confidence)
    checker.assert_true(
        is_close(expected, actual),
        f"returns different predictions after saving and loading, with recipe={recipe_name!r}.",
    )


def _generate_domain(recipe: Recipe, seed: int) -> Any:
    """Returns synthetic labelled data for the task of `recipe`."""
    class_count = DEFAULT_SIZES["classes"]
    if recipe.task == "images":
        return generate_images(class_count, seed)
    class_names = {class_id: f"class {class_id}" for class_id in range(1, class_count + 1)}
    return Scene(*generate_scene(DEFAULT_SIZES["channels"], class_count, seed), class_names)
