"""Naming and validating the output files of `predict_batch`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from zoo.api.provenance import OutputKind
from zoo.cards.checkpoint import read_config
from zoo.cards.files import CONFIG_FILE, RESULT_FILES, WEIGHTS_FILE
from zoo.core.errors import ZooError
from zoo.core.io.atomic import check_output_file
from zoo.core.io.geotiff import GEOTIFF_FORMATS
from zoo.core.io.location import get_file_identity, resolve_path
from zoo.core.pixels.classmap import MAP_FORMATS
from zoo.models.base import Model

NAME_PLACEHOLDER = "{name}"
MOSAIC_NAME = "mosaic"

type Location = str | PathLike[str]
type BatchInput = Location | tuple[BatchInput, ...]
"""A path or a dataset's name, the paths of one stack, or the tiles of a mosaic."""


class PredictionJob(NamedTuple):
    data: BatchInput
    output_paths: Mapping[OutputKind, Path]
    finished_paths: tuple[Path, ...] = ()

    @property
    def locations(self) -> list[Location]:
        return _list_locations(self.data)

    @property
    def pending_paths(self) -> dict[OutputKind, Path]:
        return {kind: path for kind, path in self.output_paths.items() if path not in self.finished_paths}


def create_job(data: BatchInput, patterns: Mapping[OutputKind, Path], is_mosaic: bool) -> PredictionJob:
    """Returns the job with {name} replaced in `patterns`. A stack has the name of its first file."""
    name = MOSAIC_NAME if is_mosaic else _get_name(_list_locations(data)[0])
    paths = {
        kind: Path(str(pattern).replace(NAME_PLACEHOLDER, name)).expanduser() for kind, pattern in patterns.items()
    }
    return PredictionJob(data, paths)


def check_output_paths(
    jobs: Sequence[PredictionJob],
    model: Model,
    formats: Sequence[str],
    other_inputs: Sequence[Location],
    may_exist: bool,
) -> None:
    """Raises if an output cannot be written, or would replace an input, another output or another run's result."""
    locations = [location for job in jobs for location in job.locations]
    input_identities = set(map(get_file_identity, [*locations, *other_inputs]))
    inputs_by_output: dict[Path, BatchInput] = {}
    for job in jobs:
        for kind, path in job.output_paths.items():
            check_output_file(path, may_exist, formats if kind == "prediction" else GEOTIFF_FORMATS)
            _check_run_directory(path, model)
            if get_file_identity(path) in input_identities:
                raise ZooError(f"{path} is the input. Choose another output path.")
            if formats == MAP_FORMATS and get_file_identity(path.parent) in input_identities:
                raise ZooError(f"{path} would be read as a band of the input {path.parent}. Choose another directory.")
            if (resolved_path := path.resolve()) in inputs_by_output:
                raise ZooError(
                    f"{inputs_by_output[resolved_path]} and {job.data} would both be written to {path}. "
                    f"Put {NAME_PLACEHOLDER} in --out, --confidence and --probabilities (out=...), "
                    "and use separate output directories for inputs with the same name. "
                    "If the files are bands of one scene, give each with --target. If they are tiles, pass --mosaic."
                )
            inputs_by_output[resolved_path] = job.data


def _check_run_directory(path: Path, model: Model) -> None:
    is_run_directory = all(path.with_name(name).is_file() for name in (CONFIG_FILE, WEIGHTS_FILE))
    if is_run_directory and path.name in RESULT_FILES[model.config.recipe.task]:
        configs = read_config(path.with_name(CONFIG_FILE)), model.config
        if len({config.model_dump_json(exclude={"weights_sha256"}) for config in configs}) > 1:
            raise ZooError(
                f"{path} is reserved for the result of another model, in {path.parent}. Choose another path."
            )


def _list_locations(data: BatchInput) -> list[Location]:
    return [location for item in data for location in _list_locations(item)] if isinstance(data, tuple) else [data]


def _get_name(location: Location) -> str:
    """Returns the value of {name} for `location`. That of cube.mat:north is cube-north."""
    path, variable = Path(location).absolute(), None
    with suppress(ZooError):  # `location` may be a dataset name.
        path, variable = resolve_path(location)
    return path.resolve().name if path.is_dir() else "-".join([path.stem, *filter(None, (variable or "").split("/"))])
