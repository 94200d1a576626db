"""Running the jobs of `predict_batch`."""

import hashlib
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from zoo.api.batch_jobs import BatchInput, PredictionJob
from zoo.api.batch_outputs import write_outputs
from zoo.api.progress import progress_log
from zoo.api.provenance import OutputKind, Provenance, check_provenance, hash_model
from zoo.api.scenes import SceneOptions, apply_scene_options
from zoo.core import distributed
from zoo.core.errors import ZooError
from zoo.core.io.digest import hash_input
from zoo.core.legend import Legend
from zoo.core.pixels.classmap import ClassMap
from zoo.core.pixels.scene import Scene
from zoo.images.chip_grid import ChipGrid
from zoo.models.base import Model

SAVE_METHODS: dict[OutputKind, str] = {
    "prediction": "save",
    "confidence": "save_confidence",
    "probabilities": "save_probabilities",
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BatchResult:
    """The outcome of `predict_batch`. Inputs appear as they were passed, and in that order. A list is a tuple."""

    written: list[Path]
    """The files that this call wrote, including those of confidence and probabilities."""
    skipped: list[BatchInput]
    """The inputs whose output files all existed already, from the same model, input and options."""
    failed: dict[BatchInput, str]
    """The error message for each input that could not be classified or saved."""


class MapOptions(NamedTuple):
    threshold: float
    min_pixels: int
    legend: Legend
    """The model's legend, with any colours that were passed."""
    grid: ChipGrid | None
    """Set if an image model maps rasters."""

    @property
    def chip_options(self) -> dict[str, Any]:
        return {"chip_size": self.grid.size, "chip_stride": self.grid.stride} if self.grid else {}


@dataclass(frozen=True)
class BatchRunner:
    model: Model
    options: SceneOptions
    map_options: MapOptions
    shared_provenance: Provenance
    """The provenance of every job, without its input."""
    overwrite: bool
    continue_on_error: bool

    def mark_finished_paths(self, job: PredictionJob) -> PredictionJob:
        """Returns `job` with its existing outputs as `finished_paths`. Raises if one has another provenance."""
        if existing_paths := {kind: path for kind, path in job.output_paths.items() if path.exists()}:
            provenance = self._compute_provenance(job)
            for kind, path in existing_paths.items():
                check_provenance(path, provenance.restrict_to(kind))
        return job._replace(finished_paths=tuple(existing_paths.values()))

    def run_jobs(self, jobs: Sequence[PredictionJob]) -> BatchResult:
        result = BatchResult(written=[], skipped=[], failed={})
        for job in jobs:
            try:
                self._run_job(job)
            except ZooError as error:
                if not self.continue_on_error:
                    raise
                log.warning("%s failed. %s", job.data, error)
                result.failed[job.data] = str(error)
            else:
                result.written.extend(paths := list(job.pending_paths.values()))
                progress_log.info("Wrote %s.", paths[0])
        return result

    def _run_job(self, job: PredictionJob) -> None:
        task = "pixels" if self.map_options.grid else self.model.config.recipe.task
        members = list(map(_to_member, job.data if isinstance(job.data, tuple) else [job.data]))
        data = apply_scene_options(members, self.options, task)
        provenance = distributed.run_on_rank_zero(lambda: self._compute_provenance(job))
        options: dict[str, Any] = {"probabilities": True} if "probabilities" in job.pending_paths else {}
        options |= self.map_options.chip_options
        prediction = self.model.predict(data, threshold=self.map_options.threshold, **options)
        if isinstance(prediction, ClassMap):
            prediction = replace(prediction.sieve(self.map_options.min_pixels), legend=self.map_options.legend)
        write_functions = {kind: getattr(prediction, SAVE_METHODS[kind]) for kind in job.pending_paths}
        # An image model has no training pixels that a sample of its map could contain.
        run_directory = self.model.checkpoint_directory if self.model.config.recipe.task == "pixels" else None
        distributed.run_on_rank_zero(
            lambda: write_outputs(job.output_paths, write_functions, provenance, run_directory, self.overwrite)
        )

    def _compute_provenance(self, job: PredictionJob) -> Provenance:
        return self.shared_provenance.model_copy(update={"input": tuple(map(hash_input, job.locations))})


def create_provenance(model: Model, options: SceneOptions, map_options: MapOptions) -> Provenance:
    """Returns the provenance that all jobs share, which has no input."""
    colours = map_options.legend.colours.tobytes()
    fields = {
        "model": hash_model(model),
        "mask": None if options.mask is None else hash_input(options.mask),
        "bands": None if options.bands is None else tuple(map(str, options.bands)),
        "nodata": None if options.nodata is None else str(float(options.nodata)),
        "axes": options.axes,
        "precision": model.runtime.precision,
        "threshold": float(map_options.threshold),
        "min_pixels": map_options.min_pixels,
        "colours": None if map_options.legend == model.config.legend else hashlib.sha256(colours).hexdigest(),
        "mosaic": options.mosaic,
        **map_options.chip_options,
    }
    return Provenance.parse(fields, "The options of predict_batch are not valid")


def _to_member(data: BatchInput) -> str | Scene:
    """A tuple is a tile that is a stack."""
    return Scene(list(map(_to_member, data))) if isinstance(data, tuple) else os.fspath(data)
