"""Opening a stored map together with the run that made it."""

from os import PathLike
from pathlib import Path

from zoo.api.provenance import OutputRecord
from zoo.cards.files import CONFIG_FILE
from zoo.core.errors import ZooError
from zoo.core.io.location import wrap_read_errors
from zoo.pixels.validation.stored_map import CONFIDENCE_FILE, MAP_FILE, StoredMap
from zoo.pixels.validation.stored_run import StoredRun


def open_map(run: StoredRun, map_path: str | PathLike[str] | None) -> tuple[StoredRun, StoredMap]:
    """Returns the run that made the map at `map_path`, or `run` if that is unknown, and the map.

    `map_path` defaults to the map of `run`.
    """
    path = run.directory / MAP_FILE if map_path is None else Path(map_path).expanduser()
    if not path.is_file():
        remedy = "Check the path" if map_path else "Save the run with report=True, or give a map with --map"
        raise ZooError(f"There is no map {path}. {remedy}.")
    directory = _find_run_directory(path)
    map_run = StoredRun.open(directory) if directory and not directory.samefile(run.directory) else run
    return map_run, StoredMap.open(path, map_run.config.legend, map_run.directory / CONFIDENCE_FILE)


def _find_run_directory(map_path: Path) -> Path | None:
    """A map of `zoo predict` names its run in its provenance record, and a map of `zoo fit` lies in its run."""
    with wrap_read_errors(map_path, "a map"):
        record = OutputRecord.read(map_path)
    if record and record.run_path:
        directory = map_path.parent / record.run_path
    elif map_path.name == MAP_FILE:
        directory = map_path.parent
    else:
        return None
    return directory if (directory / CONFIG_FILE).is_file() else None
