"""`zoo.repeat_run`: fitting with the recipe, seed and split of a saved run."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from zoo.api.factory import create
from zoo.cards.checkpoint import read_config
from zoo.cards.config import ModelConfig, RunRecord
from zoo.cards.files import CONFIG_FILE
from zoo.core.errors import ZooError
from zoo.core.pixels.scene import Scene
from zoo.models.base import Model
from zoo.pixels.previous_run import find_run_directory
from zoo.registry.overrides import ReplacementDict, fill_defaults, sort_name_first

CREATE_OPTIONS = ("train_labels", "recipe", "pretrained", "class_map", "device", "precision")
TRAINING_SIZE_OPTIONS = frozenset({"shots", "percent", "folds"})
"""The mutually exclusive options that set the number of training pixels."""
MASK_OPTIONS = frozenset({"train_mask", "test_mask"})
FIT_OPTIONS = frozenset({"seed", "disjoint", *TRAINING_SIZE_OPTIONS, *MASK_OPTIONS})


def repeat_run(
    config: str | PathLike[str], target: Any, *, labels: Any = None, source: Any = None, **options: Any
) -> Model:
    """Returns a model fitted with the method, recipe, seed and split of a saved run, as `zoo fit --config` does.

    `config` is a run directory or its config.json. That file stores no paths, so `target`, `labels`, `source` and any
    `train_labels`, `pretrained` checkpoint or `class_map` are passed as for `create`.
    `options` are further keywords of `create` or of `Model.fit`, and override the saved values. Any of `shots`,
    `percent` and `folds` replaces all three. If the run had a `train_mask` or `test_mask`, pass it again, or pass
    None to fit without it.
    """
    config_path = Path(config).expanduser()
    if config_path.is_dir():
        config_path /= CONFIG_FILE
    if not config_path.is_file():
        raise ZooError(f"There is no file {config_path}. config must be a run directory or its {CONFIG_FILE}.")
    previous = read_config(config_path)
    create_options = {name: options.pop(name) for name in CREATE_OPTIONS if name in options}
    fit_options = {name: options.pop(name) for name in FIT_OPTIONS if name in options}
    settings = {**(options.pop("settings", None) or {}), **options}
    if isinstance(terms := settings.get("objective"), Mapping):
        # Dotted keys modify the run's objective. The key "objective" would displace it from the merged settings.
        del settings["objective"]
        settings = {f"objective.{name}": term for name, term in terms.items()} | settings
    model = create_and_fit(
        previous.method,
        target,
        previous,
        fit_options,
        labels=labels,
        source=source,
        settings=settings,
        **create_options,
    )
    model.protect_inputs(config_path)
    return model


def create_and_fit(
    method: str,
    target: Any,
    previous: ModelConfig | None,
    fit_options: Mapping[str, Any],
    *,
    labels: Any,
    settings: Mapping[str, Any],
    recipe: str | None = None,
    **create_options: Any,
) -> Model:
    """Returns `create(...).fit(**fit_options)`, with the recipe, seed and split of `previous` as the defaults.

    `previous` may belong to another method. A fit option that is None counts as omitted, except for a mask.
    """
    fit_options = {name: value for name, value in fit_options.items() if value is not None or name in MASK_OPTIONS}
    if previous:
        recipe = recipe or (previous.recipe_name if previous.method == method else None)
        settings = {**get_recipe_settings(previous), **settings}
        if previous.run:
            fit_options = _merge_fit_options(previous.run, fit_options, _has_run_labels(target, labels))
    return create(method, target, labels=labels, recipe=recipe, settings=settings, **create_options).fit(**fit_options)


def get_recipe_settings(config: ModelConfig) -> dict[str, Any]:
    """Returns the overrides that turn any recipe of the same task into the recipe of `config`."""
    # An option that was added after the run takes the part's default, and not the value in the method's recipe.
    recipe = fill_defaults(config.recipe).model_dump()
    recipe["training"]["statistics_batches"] = config.recipe.training.statistics_batches  # The dump omits a 0.
    # Merging the objective would restore the terms that the run removed.
    return flatten_settings(recipe | {"objective": ReplacementDict(recipe["objective"])})


def flatten_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `settings` with each top-level table expanded into dotted keys.

    A later override such as `backbone=...` then applies after the [backbone] table instead of displacing it.
    """
    flattened = {}
    for key, value in settings.items():
        if isinstance(value, Mapping) and not isinstance(value, ReplacementDict):
            flattened.update({f"{key}.{inner_key}": inner_value for inner_key, inner_value in sort_name_first(value)})
        else:
            flattened[key] = value
    return flattened


def _has_run_labels(target: Any, labels: Any) -> bool:
    """Returns whether the target's labels include a run directory."""
    scene = target if labels is None and isinstance(target, Scene) else Scene(target, labels)
    return any(map(find_run_directory, scene.label_list))


def _merge_fit_options(run: RunRecord, overrides: dict[str, Any], has_run_labels: bool) -> dict[str, Any]:
    """Returns the seed and split options of `run`, updated with `overrides`."""
    if not run.lessons or has_run_labels:  # A run directory yields training pixels, which must not be split again.
        return {"seed": run.seed} | overrides
    target_split = run.lessons[0]
    for role in target_split.masks:
        if f"{role}_mask" not in overrides:
            raise ZooError(
                f"The run had a {role} mask, which its {CONFIG_FILE} does not store. Give --{role}-mask again "
                f"({role}_mask=...), or --{role}-mask none ({role}_mask=None) to fit without it."
            )
    size_options = frozenset[str]() if overrides.keys() & TRAINING_SIZE_OPTIONS else TRAINING_SIZE_OPTIONS
    return {"seed": run.seed} | target_split.model_dump(include={"disjoint", *size_options}) | overrides
