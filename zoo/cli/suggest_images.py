"""`zoo suggest` for an image model."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from zoo.api.scenes import SceneOptions, apply_scene_options
from zoo.cards.files import CONFIG_FILE
from zoo.cli.options import parse_bands
from zoo.cli.printing import echo_on_rank_zero
from zoo.cli.unused_paths import find_next_run_directory, find_suggestions_path
from zoo.core import distributed
from zoo.core.io.settings import parse_none
from zoo.images.inputs import FolderRecord, ImageInputs
from zoo.models.base import Model
from zoo.models.image_suggestions import check_new_table


def write_image_suggestions(
    model: Model,
    run_directory: Path,
    out: Path | None,
    targets: list[str] | None,
    scene_options: dict[str, Any],
    **suggest_options: Any,
) -> None:
    """Writes the table and the contact sheet, and prints the next `zoo fit` command."""
    table_path = distributed.run_on_rank_zero(
        lambda: check_new_table(out or find_suggestions_path(run_directory, ".csv"))
    )
    inputs = _update_target(ImageInputs.read(run_directory), targets, scene_options)
    suggestions = model.suggest(target=inputs.locate_target(), **suggest_options)
    suggestions.save(table_path)
    arguments = [
        *("zoo", "fit", model.config.method, *_generate_data_arguments(inputs)),
        *("--train-labels", table_path, "--config", run_directory / CONFIG_FILE),
        *("--out", find_next_run_directory(run_directory)),
    ]
    echo_on_rank_zero(f"Wrote {len(suggestions):,} images to {table_path}.")
    echo_on_rank_zero(f"The classes so far: {', '.join(model.config.legend.names)}.")
    echo_on_rank_zero(
        f"Open {table_path.with_suffix('.html')} to see the images, fill in `label` where you can, and save the table. "
        "Then:\n"
    )
    echo_on_rank_zero(f"  {shlex.join(map(str, arguments))}")
    if model.config.run and model.config.run.started_from:
        echo_on_rank_zero("\nAdd the --pretrained that this run had.")
    folders = (inputs.target, *inputs.sources)
    if not inputs.sources or None in inputs.train_labels or any(not folder or folder.classes for folder in folders):
        echo_on_rank_zero("\nThe run had inputs that this command lacks. Add them, or repeat the fit in Python.")


def _update_target(inputs: ImageInputs, targets: list[str] | None, scene_options: dict[str, Any]) -> ImageInputs:
    """Returns `inputs` with the target's path and bands from the command line, where it gives them."""
    if not targets:
        inputs.locate_target()
    stored, bands_text = inputs.target or FolderRecord(path=""), scene_options["bands"]
    bands = stored.bands or None if bands_text is None else parse_bands(parse_none(bands_text))
    fields: dict[str, Any] = scene_options | {"bands": bands, "labels": None if targets else stored.labels}
    options = SceneOptions(**fields)
    target = FolderRecord.from_argument(apply_scene_options(targets or [stored.path], options, "images"))
    return inputs.model_copy(update={"target": target and target.model_copy(update={"classes": stored.classes})})


def _generate_data_arguments(inputs: ImageInputs) -> Iterator[str]:
    assert inputs.target is not None
    sources = list(filter(None, inputs.sources))
    for source in sources:
        yield from ("--source", source.path, *(("--source-labels", source.labels) if source.labels else ()))
    yield from ("--target", inputs.target.path, *(("--labels", inputs.target.labels) if inputs.target.labels else ()))
    if any(folder.bands for folder in (inputs.target, *sources)):
        for folder in (inputs.target, *sources):
            yield from ("--bands", ",".join(map(str, folder.bands)) or "none")
    for name, new_name in inputs.class_map.items():
        yield from ("--class-map", f"{name}={new_name or ''}")
    for table in filter(None, inputs.train_labels):
        yield from ("--train-labels", table)
