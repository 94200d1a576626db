"""The `zoo fit` command that continues a pixel run with its labelled suggestions."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from zoo.cards.config import ModelConfig
from zoo.cards.files import CONFIG_FILE
from zoo.cards.split_file import PixelSplitFile, SceneLocation, SourceLocation
from zoo.cli.unused_paths import find_next_run_directory

SCENE_OPTIONS = ("axes", "bands", "mask", "nodata")
"""The fields of `SceneLocation` that are also options of `zoo fit`, with a value for each scene."""
LABEL_OPTIONS = ("labels_crs", "labels_nodata")
"""The same for `SourceLocation`."""


def format_next_fit(config: ModelConfig, target: SceneLocation, run_directory: Path, points_path: Path) -> str:
    """Returns the command that trains on the run's pixels and the labelled points, and lists the inputs it lacks."""
    assert config.run is not None
    split_file = PixelSplitFile.read(run_directory)
    sources = list(filter(None, split_file.sources if split_file else ()))
    arguments = [
        *("zoo", "fit", config.method, *_generate_scene_arguments(target, sources)),
        *("--config", run_directory / CONFIG_FILE),
        *("--labels", run_directory, "--labels", points_path),
        *("--out", find_next_run_directory(run_directory)),
    ]
    paragraphs = [f"  {shlex.join(map(str, arguments))}"]
    if len(sources) < sum(record.role == "source" for record in config.run.data):
        paragraphs.append("The run had a source that this command lacks. Add it, or repeat the fit in Python.")
    if config.run.started_from:
        paragraphs.append("Add the --pretrained that this run had.")
    if any(map(_has_python_only_fields, [target, *(source.scene for source in sources)])):
        paragraphs.append("This run's zoo.Scene has fields that the command cannot set. Repeat them in Python.")
    return "\n\n".join(paragraphs)


def _generate_scene_arguments(target: SceneLocation, sources: Sequence[SourceLocation]) -> Iterator[str]:
    for path in _generate_paths(target):
        yield from ("--target", path)
    for source in sources:
        yield from ("--source", str(source.scene.cube), *(("--source-labels", source.labels) if source.labels else ()))
    scenes = [target, *(source.scene for source in sources)]
    values_by_option = {name: [getattr(scene, name) for scene in scenes] for name in SCENE_OPTIONS}
    values_by_option |= {name: [None, *(getattr(source, name) for source in sources)] for name in LABEL_OPTIONS}
    for name, values in values_by_option.items():
        if any(value is not None for value in values):
            for value in values:
                yield from (f"--{name.replace('_', '-')}", _format_value(value))
    if target.mosaic:
        yield "--mosaic"
    if not all(source.check_values for source in sources):
        yield "--no-check-values"


def _format_value(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return "none" if value is None else str(value)


def _generate_paths(location: SceneLocation) -> Iterator[str]:
    if isinstance(location.cube, str):
        yield location.cube
    for member in _list_members(location):
        yield from _generate_paths(member)


def _list_members(location: SceneLocation) -> tuple[SceneLocation, ...]:
    return () if isinstance(location.cube, str) else location.cube


def _has_python_only_fields(location: SceneLocation) -> bool:
    """Returns whether `location` sets a field that has no option, or any field of a single member of its stack."""
    return bool(location.model_dump(exclude={"cube", "mosaic", *SCENE_OPTIONS}, exclude_defaults=True)) or any(
        member.model_dump(exclude={"cube"}, exclude_defaults=True) for member in _list_members(location)
    )
