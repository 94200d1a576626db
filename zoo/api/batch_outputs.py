"""Writing the files of one prediction together with their provenance records."""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from zoo.api.provenance import OutputKind, OutputRecord, Provenance
from zoo.core.io.atomic import remove_file, stage_directory
from zoo.core.io.digest import hash_file
from zoo.core.io.location import format_relative_path

LINK_FIELDS: dict[OutputKind, str] = {"confidence": "confidence_paths", "probabilities": "probabilities_paths"}
"""The field of a map's `OutputRecord` that lists each kind of file that accompanies the map."""

log = logging.getLogger(__name__)


def write_outputs(
    paths: Mapping[OutputKind, Path],
    write_functions: Mapping[OutputKind, Callable[[Path], None]],
    provenance: Provenance,
    run_directory: Path | None,
    overwrite: bool,
) -> None:
    """Writes each of `paths` that has a function. Removes the stale files that accompany the map that it replaces.

    All files are staged before any is moved, and a record is moved before its file. A kill therefore leaves neither a
    file without a record nor a new map with an earlier confidence.
    """
    map_path = paths["prediction"]
    previous_record = OutputRecord.read(map_path)
    links, stale_paths = {}, dict[Path, OutputKind]()
    for kind, field in LINK_FIELDS.items():
        linked_paths = _list_linked_paths(map_path, previous_record, kind) if previous_record else []
        if previous_record and previous_record.provenance.restrict_to(kind) != provenance.restrict_to(kind):
            stale_paths, linked_paths = stale_paths | dict.fromkeys(linked_paths, kind), []
        links[field] = _to_relative_paths([*linked_paths, *filter(None, [paths.get(kind)])], map_path)
    with ExitStack() as stack:
        for kind in sorted(write_functions, key=lambda kind: kind == "prediction"):  # The last staged is moved first.
            path = paths[kind]
            staged_path = stack.enter_context(stage_directory(path.parent, [path.name], overwrite)) / path.name
            write_functions[kind](staged_path)
            record = OutputRecord(
                provenance=provenance.restrict_to(kind),
                sha256=hash_file(staged_path),
                run_path=format_relative_path(run_directory, path.parent) if run_directory else None,
            )
            record.model_copy(update=links if kind == "prediction" else None).write(staged_path)
        if previous_record and "prediction" not in write_functions:
            previous_record.model_copy(update=links).write(map_path)
        for path, kind in stale_paths.items():
            remove_file(path)
            if path not in map(Path.resolve, paths.values()):
                log.warning("Removed %s, the %s of the replaced %s.", path, kind, map_path)


def _list_linked_paths(map_path: Path, map_record: OutputRecord, kind: OutputKind) -> list[Path]:
    """Returns the map's files of `kind` that have not been modified or replaced."""
    paths = ((map_path.parent.resolve() / name).resolve() for name in getattr(map_record, LINK_FIELDS[kind]))
    expected = map_record.provenance.restrict_to(kind)
    return [path for path in paths if (record := OutputRecord.read(path)) and record.provenance == expected]


def _to_relative_paths(paths: Iterable[Path], map_path: Path) -> tuple[str, ...]:
    return tuple(sorted({format_relative_path(path, map_path.parent) for path in paths}))
