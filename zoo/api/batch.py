"""`zoo.predict_batch`: classifying many inputs, with one output file for each."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from zoo.api.batch_jobs import NAME_PLACEHOLDER, BatchInput, PredictionJob, check_output_paths, create_job
from zoo.api.batch_outputs import LINK_FIELDS
from zoo.api.batch_runner import BatchResult as BatchResult
from zoo.api.batch_runner import BatchRunner, MapOptions, create_provenance
from zoo.api.progress import progress_log
from zoo.api.provenance import OutputKind
from zoo.api.scenes import SceneOptions
from zoo.core import distributed
from zoo.core.errors import ZooError
from zoo.core.io.colour_table import ColourSource, read_colour_table
from zoo.core.pixels.classmap import MAP_FORMATS
from zoo.core.pixels.sieve import check_min_pixels
from zoo.images.chip_grid import ChipGrid
from zoo.models.arguments import check_threshold
from zoo.models.base import Model


def predict_batch(
    model: Model,
    inputs: str | PathLike[str] | Iterable[str | PathLike[str] | Sequence[str | PathLike[str]]],
    out: str | PathLike[str],
    *,
    confidence: str | PathLike[str] | None = None,
    probabilities: str | PathLike[str] | None = None,
    min_pixels: int = 1,
    colours: ColourSource | None = None,
    mosaic: bool = False,
    chip_size: int | None = None,
    chip_stride: int | None = None,
    axes: str | None = None,
    bands: Sequence[int | str] | None = None,
    mask: str | PathLike[str] | None = None,
    nodata: float | None = None,
    check_values: bool = True,
    threshold: float = 0,
    overwrite: bool = False,
) -> BatchResult:
    """Classifies each of `inputs` with a loaded `model` and writes the predictions, as `zoo predict` does.

    `inputs` are paths or dataset names, and a nested list of paths is one stack. With `mosaic`, they are the tiles of
    a single input. `out` is a file for a single input, a directory, or a pattern such as "maps/{name}.gpkg".
    `confidence` and `probabilities` are each a .tif file or pattern. `axes`, `bands`, `mask`, `nodata` and
    `check_values` are the fields of `Scene`, and apply to every input. A confidence below `threshold` gives no class.
    `min_pixels` and `colours` are the arguments of `ClassMap.sieve` and `ClassMap.recolour`.
    With `chip_size` and optionally `chip_stride`, an image model maps each input as a raster.

    With a directory or pattern, an input is skipped if its outputs exist from the same model, input and options, and
    an input that fails is listed in `failed` while the others continue. With a single output file, both cases raise
    `ZooError`, as does any other existing output. `overwrite` replaces all outputs instead.
    Progress is logged to "zoo.progress" at level INFO. Under torchrun, every process returns the complete result.
    """
    input_list = _list_inputs(inputs)
    if not isinstance(mask, str | PathLike | None):
        raise ZooError(f"mask must be a path; got {type(mask).__name__}. Use model.predict for data in memory.")
    grid = _create_chip_grid(model, chip_size, chip_stride)
    formats = MAP_FORMATS if grid else model.result_formats
    if formats != MAP_FORMATS:
        is_map_path = Path(out).suffix.lower() in MAP_FORMATS and not Path(out).expanduser().is_dir()
        _check_image_options(confidence, probabilities, min_pixels != 1, colours, mosaic, is_map_path=is_map_path)
    if mosaic and input_list:
        input_list = [tuple(input_list)]
    list_length = None if isinstance(inputs, str | PathLike) else len(input_list)
    patterns = _create_patterns(formats, list_length, Path(out), confidence, probabilities)
    is_pattern = NAME_PLACEHOLDER in str(patterns["prediction"])
    options = SceneOptions(axes=axes, bands=bands, mask=mask, nodata=nodata, check_values=check_values, mosaic=mosaic)
    legend = model.config.legend if colours is None else model.config.legend.recolour(read_colour_table(colours))
    map_options = MapOptions(check_threshold(threshold), check_min_pixels(min_pixels), legend, grid)
    provenance = distributed.run_on_rank_zero(lambda: create_provenance(model, options, map_options))
    runner = BatchRunner(
        model, options, map_options, provenance, overwrite, continue_on_error=is_pattern and not mosaic
    )

    def plan_jobs() -> list[PredictionJob]:
        jobs = [create_job(data, patterns, mosaic) for data in input_list]
        other_inputs = [path for path in (mask, colours) if isinstance(path, str | PathLike)]
        check_output_paths(jobs, model, formats, other_inputs, may_exist=overwrite or is_pattern)
        return jobs if overwrite else [runner.mark_finished_paths(job) for job in jobs]

    # Rank 0 alone inspects the file system, so that all processes agree on the jobs.
    jobs = distributed.run_on_rank_zero(plan_jobs)
    pending = [job for job in jobs if job.pending_paths]
    if is_pattern:
        progress_log.info("%d of %d inputs are finished.", len(jobs) - len(pending), len(jobs))
    # Each process takes an equal number of inputs. All processes then cooperate on each remaining input.
    divisible_count = len(pending) - len(pending) % distributed.get_world_size()
    results = distributed.map_across_ranks(pending[:divisible_count], runner.run_jobs)
    results.append(runner.run_jobs(pending[divisible_count:]))
    return BatchResult(
        written=[path for result in results for path in result.written],
        skipped=[job.data for job in jobs if not job.pending_paths],
        failed={data: message for result in results for data, message in result.failed.items()},
    )


def _list_inputs(inputs: object) -> list[BatchInput]:
    items: list[Any] = list(inputs) if isinstance(inputs, Iterable) and not isinstance(inputs, str) else [inputs]
    for item in items:
        for location in item if isinstance(item, list | tuple) and item else [item]:
            if not isinstance(location, str | PathLike):
                raise ZooError(
                    "inputs must be paths or dataset names, which determine the output names; "
                    f"got {type(location).__name__}. Use model.predict for data in memory."
                )
    return [tuple(item) if isinstance(item, list) else item for item in items]


def _create_chip_grid(model: Model, chip_size: int | None, chip_stride: int | None) -> ChipGrid | None:
    if chip_size is None and chip_stride is None:
        return None
    if model.config.recipe.task == "pixels":
        raise ZooError("--chip-size (chip_size=...) applies to an image model, and this one maps pixels. Remove it.")
    return ChipGrid.create(chip_size, chip_stride)


def _check_image_options(*values: object, is_map_path: bool) -> None:
    if is_map_path:
        raise ZooError(
            "This model labels images, so --out (out=...) must end in .csv. To map a large raster, pass --chip-size."
        )
    for name, value in zip(("confidence", "probabilities", "min_pixels", "colours", "mosaic"), values, strict=True):
        if value:
            raise ZooError(
                f"--{name.replace('_', '-')} ({name}=...) applies to a map, and this model labels images. "
                "Omit it: the CSV contains the confidence of each image. To map a raster, pass --chip-size."
            )


def _create_patterns(
    formats: Sequence[str],
    list_length: int | None,
    out: Path,
    confidence: str | PathLike[str] | None,
    probabilities: str | PathLike[str] | None,
) -> dict[OutputKind, Path]:
    """Returns the path or pattern of each requested output. A directory `out` becomes a pattern."""
    if _is_output_directory(out, list_length, formats):
        out /= NAME_PLACEHOLDER + formats[0]
    patterns: dict[OutputKind, Path] = {"prediction": out}
    for kind, pattern in zip(LINK_FIELDS, (confidence, probabilities), strict=True):
        if pattern and Path(pattern).resolve() in map(Path.resolve, patterns.values()):
            raise ZooError(f"--{kind} ({kind}=...) must name a second file, distinct from the other outputs.")
        if pattern:
            patterns[kind] = Path(pattern)
    return patterns


def _is_output_directory(out: Path, list_length: int | None, formats: Sequence[str]) -> bool:
    """`list_length` is None for a bare input. A single input's unsupported extension is treated as a mistake."""
    if NAME_PLACEHOLDER in str(out) or out.suffix.lower() in formats:
        return False
    return out.expanduser().is_dir() or (list_length is not None and (list_length != 1 or not out.suffix))
