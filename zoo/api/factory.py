"""`zoo.create` and `zoo.load`."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import torch

from zoo.api.validation import validate_checkpoint
from zoo.cards.checkpoint import Checkpoint
from zoo.cards.locate import locate_checkpoint, locate_default_weights
from zoo.core.errors import ZooError
from zoo.core.runtime.device import Runtime
from zoo.models.arguments import ClassRenames, list_sources
from zoo.models.base import Model
from zoo.models.plan import ModelPlan
from zoo.registry.catalogue import find_part
from zoo.registry.overrides import apply_overrides, load_method_recipe


def create(
    method: str,
    target: Any = None,
    *,
    labels: Any = None,
    source: Any = None,
    train_labels: Any = None,
    recipe: str | None = None,
    pretrained: bool | str | PathLike[str] = False,
    class_map: ClassRenames | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str | torch.device | None = None,
    precision: str | None = None,
    **changes: Any,
) -> Model:
    """Returns a model of `method`, sized for its data.

    `target`, `source` (one or a list) and `labels` are registered names, paths, arrays or torch Datasets.
    A scene's `labels` may be a list, which is merged, and a run directory means that run's training pixels.
    `train_labels` labels some target images for training: a CSV file with the columns path and label, a dict from a
    path or index to a class name, or a list of those. The `labels` of images only score.
    `recipe` defaults to "fast", or to the recipe of a pretrained checkpoint of this method.
    `pretrained` is a checkpoint directory, "hf-hub:owner/name", a name such as "lgdaf/ip", or True for the method's
    own weights. `class_map` renames the class directories of images. `device` and `precision` are those of `Runtime`.
    All other keywords override the recipe, as does `settings`, whose keys may be dotted: `alignment="coral"`,
    `settings={"training.steps": 500}`.
    """
    runtime, sources = Runtime.create(device, precision), list_sources(source)
    base_recipe = load_method_recipe(method, recipe or "fast")
    labelled_data = target if base_recipe.task == "pixels" else next(iter(sources), None)
    checkpoint = _locate_pretrained(pretrained, method, base_recipe.task, labelled_data)
    overrides = {**(settings or {}), **changes}
    if checkpoint and checkpoint.config.method == method and recipe in (None, checkpoint.config.recipe_name):
        plan = validate_checkpoint(checkpoint, overrides)
    else:
        plan = ModelPlan[Any](method, recipe or "fast", apply_overrides(base_recipe, overrides), checkpoint)
    model = _build_model(plan, runtime, target, labels, sources, class_map, train_labels)
    model.protect_inputs(target, labels, source, train_labels, checkpoint and checkpoint.directory)
    return model


def load(
    model: str | PathLike[str], *, device: str | torch.device | None = None, precision: str | None = None
) -> Model:
    """Returns a saved model, from its directory, "hf-hub:owner/name@revision", or the name of pretrained weights.

    `device` and `precision` are those of `Runtime`.
    """
    runtime, checkpoint = Runtime.create(device, precision), locate_checkpoint(model)
    loaded_model = _build_model(validate_checkpoint(checkpoint), runtime, None, None, [], None)
    loaded_model.checkpoint_directory = checkpoint.directory
    return loaded_model


def _build_model(
    plan: ModelPlan[Any],
    runtime: Runtime,
    target: Any,
    labels: Any,
    sources: list[Any],
    class_map: ClassRenames | None,
    train_labels: Any = None,
) -> Model:
    if plan.recipe.task == "pixels":
        if train_labels is not None:
            raise ZooError("--train-labels (train_labels=...) is for images. Give a scene's labels as --labels.")
        from zoo.pixels.factory import create_pixel_model

        return create_pixel_model(plan, runtime, target, labels, sources, class_map).eval()
    from zoo.images.factory import create_image_model

    return create_image_model(plan, runtime, target, labels, sources, class_map or {}, train_labels).eval()


def _locate_pretrained(
    pretrained: bool | str | PathLike[str], method: str, task: str, labelled_data: Any
) -> Checkpoint | None:
    if not pretrained:
        return None
    if pretrained is True:
        is_registered = isinstance(labelled_data, str) and find_part("dataset", labelled_data)
        return locate_default_weights(method, labelled_data if is_registered else None)
    checkpoint = locate_checkpoint(pretrained)
    if checkpoint.config.recipe.task != task:
        raise ZooError(
            f"{pretrained} classifies {checkpoint.config.recipe.task}, and {method} classifies {task}. "
            "Choose another checkpoint."
        )
    return checkpoint
