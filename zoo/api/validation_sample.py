"""`zoo.draw_sample`: a stratified random sample of a run's map, for a person to label."""

import itertools
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from zoo.api.map_origin import open_map
from zoo.core import distributed, limits
from zoo.core.estimation import MIN_STRATUM_SIZE
from zoo.core.io.atomic import stage_file
from zoo.core.io.labels.classes import SAMPLE_POINT_FIELD
from zoo.core.io.labels.points import POINT_FORMATS, write_points
from zoo.core.io.location import format_relative_path
from zoo.core.io.qgis_style import STYLE_SUFFIX, create_point_style
from zoo.core.legend import Legend
from zoo.core.pixels.suggestions import check_new_points_file
from zoo.core.raster.cube import IntArray
from zoo.models import defaults
from zoo.models.arguments import check_integer
from zoo.pixels.validation.design import SampleDesign
from zoo.pixels.validation.sampling import MAX_BUFFER, MAX_SAMPLE_SIZE, SampleOptions, draw_design
from zoo.pixels.validation.stored_run import StoredRun


@dataclass(frozen=True, eq=False, repr=False)
class ValidationSample:
    """The points that `draw_sample` wrote, in the file's random order."""

    path: Path
    """The file of points."""
    map_path: Path
    """The map that was sampled."""
    legend: Legend
    """The map's classes."""
    rows: IntArray
    """The row of each point."""
    cols: IntArray
    """The column of each point."""
    seed: int
    """The seed that draws these points again."""

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"ValidationSample({len(self):,} points of {self.map_path} in {self.path})"


def draw_sample(
    run_directory: str | PathLike[str],
    out: str | PathLike[str],
    count: int = defaults.SAMPLE_COUNT,
    *,
    map: str | PathLike[str] | None = None,
    min_per_class: int | None = None,
    buffer: int = defaults.SAMPLE_BUFFER,
    seed: int | None = None,
) -> ValidationSample:
    """Writes `count` random points of a map to `out`, with an empty field `class`, as `zoo sample` does.

    `out` is a new .gpkg, .geojson or .csv file. `map` defaults to the run's map.tif. Each class of the map gets points
    in proportion to its area, and at least `min_per_class`. No point is within `buffer` pixels of a training pixel.
    `seed` defaults to the lowest that the run has not used. The design is stored in `run_directory`, where
    `evaluate_map` finds it.
    """
    count, buffer = check_integer("count", count, 1), check_integer("buffer", buffer, 0)
    limits.check_limit(count, MAX_SAMPLE_SIZE, "Sample points", "Lower --count (count=...).")
    limits.check_limit(buffer, MAX_BUFFER, "The buffer in pixels", "Lower --buffer (buffer=...).")
    if min_per_class is not None:
        min_per_class = check_integer("min_per_class", min_per_class, MIN_STRATUM_SIZE)

    def write_sample() -> ValidationSample:
        run, points_path = StoredRun.open(run_directory), check_new_points_file(out)
        map_run, stored_map = open_map(run, map)
        options = SampleOptions(count, min_per_class, buffer, _select_seed(run, seed))
        training_pixels = map_run.locate_training_pixels(stored_map.cube)
        design = draw_design(stored_map, format_relative_path(stored_map.path, run.directory), training_pixels, options)
        # In random order, neither a point's number nor its neighbours in the file reveal its map class.
        rows, cols, _ = np.random.default_rng(options.seed).permutation(design.points).T
        fields = {SAMPLE_POINT_FIELD: np.arange(1, count + 1), "class": np.full(count, None)}
        with stage_file(points_path, False, POINT_FORMATS) as staged_path:
            write_points(staged_path, stored_map.cube, rows, cols, fields, layer="sample")
            if staged_path.suffix.lower() != ".csv" and not points_path.with_suffix(STYLE_SUFFIX).exists():
                staged_path.with_suffix(STYLE_SUFFIX).write_text(
                    create_point_style(stored_map.legend, "class"), "utf-8"
                )
            design.write(run.directory)
        return ValidationSample(points_path, stored_map.path, stored_map.legend, rows, cols, options.seed)

    return distributed.run_on_rank_zero(write_sample)


def _select_seed(run: StoredRun, seed: int | None) -> int:
    if seed is not None:
        return check_integer("seed", seed, 0)
    used_seeds = {design.seed for design in SampleDesign.read_all(run.directory)}
    return next(candidate for candidate in itertools.count() if candidate not in used_seeds)
