"""A run directory as the source of a map's classes and training pixels."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from zoo.cards.checkpoint import read_config
from zoo.cards.config import ModelConfig
from zoo.cards.files import CONFIG_FILE
from zoo.core.errors import ZooError
from zoo.core.io.grid import convert_to_pixels, get_homogeneous_centres, is_in_bounds
from zoo.core.pixels.georeference import Georeference
from zoo.core.raster.cube import Cube, IntArray
from zoo.pixels.holdout import Holdout


@dataclass(frozen=True, eq=False)
class StoredRun:
    directory: Path
    config: ModelConfig
    holdout: Holdout

    @classmethod
    def open(cls, run_directory: str | PathLike[str]) -> Self:
        directory = Path(run_directory).expanduser()
        if not (directory / CONFIG_FILE).is_file():
            raise ZooError(f"{directory} is not a run directory. Give the directory that `zoo fit --out` wrote.")
        config = read_config(directory / CONFIG_FILE)
        if config.recipe.task != "pixels":
            raise ZooError(f"{directory} labels images, so it has no map. Score it with `zoo evaluate --target`.")
        return cls(directory, config, Holdout.read(config, directory))

    def resolve_stored_path(self, stored_path: str) -> Path:
        """`stored_path` is relative to the run. The result is relative to the working directory if it lies in it."""
        path = (self.directory / stored_path).resolve()
        return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path

    def get_fingerprint(self, grid: Cube) -> str:
        """Returns the fingerprint of the run's target if `grid` is that scene's, and otherwise an empty string."""
        record, stored, current = self.holdout.target_record, self.holdout.georeference, Georeference.from_cube(grid)
        has_same_transform = not (stored and current) or np.allclose(stored.transform, current.transform, 1e-9, 0)
        return record.scene if record and record.size == grid.shape[:2] and has_same_transform else ""

    def locate_training_pixels(self, grid: Cube) -> IntArray:
        """Returns (N, 2): the rows and columns of `grid` at which the target's training pixels lie."""
        record, georeference = self.holdout.target_record, self.holdout.georeference
        pixel_sets = self.holdout.list_trained_pixels(record.scene, None) if record else []
        pixels = np.concatenate([np.empty((0, 2), int), *(np.column_stack([p.rows, p.cols]) for p in pixel_sets)])
        if self.get_fingerprint(grid):
            return pixels
        if not (len(pixels) and georeference and Georeference.from_cube(grid)):
            return pixels[:0]
        points = get_homogeneous_centres(*pixels.T) @ np.reshape(georeference.transform, (2, 3)).T
        positions = convert_to_pixels(points, georeference.crs, grid, "the training pixels")
        return positions[is_in_bounds(positions, grid.shape)][:, ::-1].astype(np.int64)
