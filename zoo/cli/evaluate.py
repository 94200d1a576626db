"""`zoo evaluate`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

import zoo
from zoo.cli.options import (
    LABELS_CRS_HELP,
    LABELS_NODATA_HELP,
    STACK_HELP,
    AxesOption,
    BandsOption,
    ClassMapOption,
    DeviceOption,
    InferencePrecisionOption,
    LabelsOption,
    MaskOption,
    ModelArgument,
    NoCheckValuesOption,
    NodataOption,
    OverwriteOption,
    parse_bands,
    parse_class_map,
)
from zoo.cli.printing import echo_on_rank_zero
from zoo.core import distributed
from zoo.core.errors import ZooError

if TYPE_CHECKING:
    from zoo.core.metrics import Metrics

app = typer.Typer()


@app.command("evaluate")
def evaluate_model(
    model: ModelArgument,
    target: Annotated[
        list[str] | None,
        Option(
            help=f"A scene, a dataset or a directory of images to classify. Defaults to the run's map. {STACK_HELP}"
        ),
    ] = None,
    labels: LabelsOption = None,
    map_path: Annotated[
        Path | None,
        Option("--map", help="A finished map to assess. Defaults to the map that was sampled, or else to map.tif."),
    ] = None,
    out: Annotated[Path | None, Option(help="A directory for report.html, metrics.json and areas.csv.")] = None,
    overwrite: OverwriteOption = False,
    class_map: ClassMapOption = None,
    labels_crs: Annotated[str | None, Option(help=LABELS_CRS_HELP)] = None,
    labels_nodata: Annotated[float | None, Option(help=LABELS_NODATA_HELP)] = None,
    axes: AxesOption = None,
    bands: BandsOption = None,
    mask: MaskOption = None,
    nodata: NodataOption = None,
    no_check_values: NoCheckValuesOption = False,
    as_json: Annotated[bool, Option("--json", help="Print all metrics as JSON.")] = False,
    device: DeviceOption = None,
    precision: InferencePrecisionOption = None,
) -> None:
    """Score a run's map, or a saved model on other data, with labels that it was not trained on.

    The points of `zoo sample` give area-weighted accuracy and error-adjusted areas, with 95% intervals.
    """
    from zoo.api.scenes import SceneOptions, apply_scene_options

    options = SceneOptions(
        axes=axes, bands=parse_bands(bands), mask=mask, nodata=nodata, check_values=not no_check_values
    )
    _check_options(bool(target), bool(labels), bool(map_path), bool(out), options.list_changed_fields())
    renames, prediction = parse_class_map(class_map), None
    if out:
        from zoo.pixels.validation.accuracy import check_accuracy_directory

        distributed.run_on_rank_zero(lambda: check_accuracy_directory(out.expanduser(), overwrite))
    if target:
        loaded_model = zoo.load(model, device=device, precision=precision.value if precision else None)
        task = loaded_model.config.recipe.task
        if not out:
            options = replace(options, labels_crs=labels_crs, labels_nodata=labels_nodata)
            metrics = loaded_model.evaluate(apply_scene_options(target, options, task), labels, class_map=renames)
            _print_metrics(metrics, as_json)
            return
        if task != "pixels":
            raise ZooError("--out writes the report on a map, and this model labels images. Use --json instead.")
        prediction = loaded_model.predict(apply_scene_options(target, options, task))
    accuracy = zoo.evaluate_map(
        model, labels, map=prediction or map_path, class_map=renames, labels_crs=labels_crs, labels_nodata=labels_nodata
    )
    if out:
        accuracy.save(out, overwrite)
    echo_on_rank_zero(json.dumps(accuracy.to_dict()) if as_json else accuracy)
    if out and not as_json:
        echo_on_rank_zero(f"\nWrote {out}, with areas.csv. Open {out / 'report.html'} to see the results.")


def _check_options(has_target: bool, has_labels: bool, has_map: bool, has_out: bool, scene_fields: list[str]) -> None:
    """`scene_fields` are the options that were given and describe a --target."""
    if has_target and has_map:
        raise typer.BadParameter("give either --target, which is classified, or --map, which already is.")
    if not has_labels and (has_out or not has_target):
        raise typer.BadParameter("give --labels to compare the map with, or --target alone if it has its own labels.")
    if scene_fields and not has_target:
        option = scene_fields[0].replace("check_values", "no-check-values")
        raise typer.BadParameter(f"--{option} describes a --target. Remove it to assess the run's map.")


def _print_metrics(metrics: "Metrics", as_json: bool) -> None:
    if as_json:
        echo_on_rank_zero(json.dumps(metrics.to_dict()))
        return
    echo_on_rank_zero(metrics)
    name_width = max(len(name) for name in (*metrics.names, "Class"))
    echo_on_rank_zero(f"\n{'Class':{name_width}}  {'Labels':>9}  Recall  Precision")
    for row in metrics.per_class:
        recall_text, precision_text = _format_percentage(row.recall), _format_percentage(row.precision)
        echo_on_rank_zero(f"{row.name:{name_width}}  {row.samples:9,}  {recall_text:>6}  {precision_text:>9}")


def _format_percentage(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"
