"""`zoo fit`."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from zoo.cards.files import RUN_FILES
from zoo.cli.options import (
    AXES_HELP,
    BANDS_HELP,
    LABELS_CRS_HELP,
    LABELS_NODATA_HELP,
    MASK_HELP,
    NODATA_HELP,
    ClassMapOption,
    ColoursOption,
    DeviceOption,
    LabelsOption,
    MosaicOption,
    NoCheckValuesOption,
    OverwriteOption,
    Precision,
    TargetOption,
    ThresholdOption,
    parse_bands,
    parse_class_map,
)
from zoo.cli.printing import echo_on_rank_zero
from zoo.cli.settings import parse_overrides, read_overrides
from zoo.core import distributed
from zoo.core.errors import ZooError
from zoo.core.io.atomic import check_writable
from zoo.core.io.settings import parse_none
from zoo.core.training.resume import DEFAULT_SAVE_MINUTES, resumable
from zoo.registry.catalogue import get_part

app = typer.Typer()
log = logging.getLogger(__name__)

PER_SCENE_HELP = "Give it once for all scenes, or for the target and each source in order, with `none` to skip one."
TARGET_ONLY_HELP = (
    "Give it once for the target only, or for the target and each source in order, with `none` to skip one."
)
SHARED_OPTIONS = ("axes", "labels_crs")
"""A single value of these applies to every scene. One of any other scene option describes only the target's files."""
VALUE_PARSERS: dict[str, Callable[[str], Any]] = {"bands": parse_bands, "nodata": float, "labels_nodata": float}


@app.command("fit")
def fit_model(
    method: Annotated[str, Argument(help="See `zoo list method`.")],
    target: TargetOption,
    out: Annotated[Path, Option(help="The output directory for the model, its results and its report.")],
    labels: LabelsOption = None,
    source: Annotated[
        list[str] | None, Option(help="A labelled scene or image directory. With one, the target needs no labels.")
    ] = None,
    source_labels: Annotated[list[str] | None, Option(help="Labels for each source file, in order.")] = None,
    train_labels: Annotated[
        list[str] | None, Option(help="For images: a CSV file of target paths and labels to train on. Repeatable.")
    ] = None,
    shots: Annotated[
        int | None, Option(min=0, help="Train on this many pixels per class, and score on the rest. 0 needs a source.")
    ] = None,
    percent: Annotated[float | None, Option(help="Train on this percentage of each class instead.")] = None,
    folds: Annotated[int | None, Option(help="Train on one of this many folds instead. The seed selects it.")] = None,
    disjoint: Annotated[bool | None, Option(help="Keep training and test pixels in separate spatial blocks.")] = None,
    train_mask: Annotated[str | None, Option(help="Train only on the labels under this mask.")] = None,
    test_mask: Annotated[str | None, Option(help="Score only the labels under this mask.")] = None,
    seed: Annotated[int | None, Option(min=0, help="The random seed. Defaults to that of --config, or 0.")] = None,
    recipe: Annotated[
        str | None, Option(help="fast (the default), paper, or another that `zoo info METHOD` lists.")
    ] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a recipe setting.")
    ] = None,
    config: Annotated[
        Path | None,
        Option(
            exists=True,
            dir_okay=False,
            help="A TOML file of overrides, or a run's config.json for its recipe, seed and split.",
        ),
    ] = None,
    pretrained: Annotated[str | None, Option(metavar="MODEL", help="A checkpoint to initialise from.")] = None,
    class_map: ClassMapOption = None,
    labels_crs: Annotated[list[str] | None, Option(help=f"{LABELS_CRS_HELP} {PER_SCENE_HELP}")] = None,
    axes: Annotated[list[str] | None, Option(help=f"{AXES_HELP} {PER_SCENE_HELP}")] = None,
    bands: Annotated[list[str] | None, Option(metavar="A,B", help=f"{BANDS_HELP} {TARGET_ONLY_HELP}")] = None,
    mask: Annotated[list[str] | None, Option(help=f"{MASK_HELP} {TARGET_ONLY_HELP}")] = None,
    nodata: Annotated[list[str] | None, Option(metavar="VALUE", help=f"{NODATA_HELP} {TARGET_ONLY_HELP}")] = None,
    labels_nodata: Annotated[
        list[str] | None, Option(metavar="VALUE", help=f"{LABELS_NODATA_HELP} {TARGET_ONLY_HELP}")
    ] = None,
    no_check_values: NoCheckValuesOption = False,
    mosaic: MosaicOption = False,
    colours: ColoursOption = None,
    threshold: ThresholdOption = 0,
    overwrite: OverwriteOption = False,
    resume: Annotated[bool, Option("--resume", help="Resume from the training state saved in --out.")] = False,
    save_every: Annotated[
        float, Option(min=0, metavar="MINUTES", help="The interval between saves of the training state.")
    ] = DEFAULT_SAVE_MINUTES,
    device: DeviceOption = None,
    precision: Annotated[Precision | None, Option(help="bf16 or fp16 trains in mixed precision.")] = None,
) -> None:
    """Train a model, and write it with its predictions and a report."""
    get_part("method", method)  # Rejects an unknown name before torch is imported.
    from zoo.api.repeat import create_and_fit
    from zoo.cards.checkpoint import read_config
    from zoo.core.io.colour_table import read_colour_table
    from zoo.registry.overrides import load_method_recipe

    inputs = [target, labels, source, source_labels, train_labels, mask, train_mask, test_mask, config, pretrained]
    distributed.run_on_rank_zero(lambda: _check_output_directory(out.expanduser(), inputs, overwrite))
    colour_table = read_colour_table(colours) if colours else None
    previous = read_config(config) if config and config.suffix.lower() == ".json" else None
    settings = (read_overrides(config) if config and not previous else {}) | parse_overrides(overrides or [])
    masks = {"train_mask": train_mask, "test_mask": test_mask}
    fit_options = {"seed": seed, "shots": shots, "percent": percent, "folds": folds, "disjoint": disjoint}
    fit_options |= {name: parse_none(path) for name, path in masks.items() if path is not None}
    scene_options = {
        "axes": axes,
        "bands": bands,
        "mask": mask,
        "nodata": nodata,
        "labels_crs": labels_crs,
        "labels_nodata": labels_nodata,
    }
    task = load_method_recipe(method, recipe or "fast").task
    target_scene, *source_scenes = _build_scenes(
        task, target, source or [], source_labels or [], scene_options, check_values=not no_check_values, mosaic=mosaic
    )
    with resumable(out, resume=resume, overwrite=overwrite, minutes=save_every):
        model = create_and_fit(
            method,
            target_scene,
            previous,
            fit_options,
            labels=labels,
            source=source_scenes,
            train_labels=train_labels or None,
            recipe=recipe,
            pretrained=pretrained or False,
            class_map=parse_class_map(class_map),
            settings=settings,
            device=device,
            precision=precision.value if precision else None,
        )
        try:
            model = model.recolour(colour_table) if colour_table else model
        except ZooError as error:  # The trained model must not be lost.
            log.warning("%s The run was saved without these colours. `zoo predict --colours` applies others.", error)
        out = model.save(out, overwrite=overwrite, report=True, threshold=threshold)
    if model.config.run and model.config.run.result:
        echo_on_rank_zero(model.config.run.result.format_summary())
    echo_on_rank_zero(f"Wrote {out}. Open {out / 'report.html'} to see the results.")


def _check_output_directory(output_directory: Path, inputs: list[Any], overwrite: bool) -> None:
    from zoo.models.inputs import check_inputs_preserved, list_input_files

    check_inputs_preserved(list_input_files(inputs), output_directory, RUN_FILES)
    check_writable(output_directory, RUN_FILES, overwrite)


def _build_scenes(
    task: str,
    target: list[str],
    sources: list[str],
    source_labels: list[str],
    options: dict[str, list[str] | None],
    check_values: bool,
    mosaic: bool,
) -> list[Any]:
    """Returns the target and then the sources. `options` has the command-line values of each `SceneOptions` field."""
    from zoo.api.scenes import SceneOptions, apply_scene_options, pair_source_labels

    scenes = [(target, None), *(([source], labels) for source, labels in pair_source_labels(sources, source_labels))]
    values = {name: _distribute_option(name, texts or ["none"], len(scenes)) for name, texts in options.items()}
    return [
        apply_scene_options(
            locations,
            SceneOptions(
                labels,
                check_values=check_values,
                mosaic=mosaic and not index,
                **{name: values[name][index] for name in values},
            ),
            task,
        )
        for index, (locations, labels) in enumerate(scenes)
    ]


def _distribute_option(name: str, texts: list[str], scene_count: int) -> list[Any]:
    """Returns the parsed value of the field `name` for each scene."""
    option = f"--{name.replace('_', '-')}"
    if len(texts) not in (1, scene_count):
        raise ZooError(f"{option} is given {len(texts)} times. Give it once, or for the target and each source.")
    parse_value = VALUE_PARSERS.get(name, str)
    try:
        values = [None if parse_none(text) is None else parse_value(text) for text in texts]
    except ValueError:
        raise ZooError(f"{option} takes a number or `none`; got {', '.join(texts)}.") from None
    return values + [values[0] if name in SHARED_OPTIONS else None] * (scene_count - len(values))
