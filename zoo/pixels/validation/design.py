"""The sampling designs in a run directory, and matching labels to them by position."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt

from zoo.cards.checkpoint import read_json
from zoo.cards.config import Digest
from zoo.cards.split_file import Index
from zoo.core.config import Config
from zoo.core.io.atomic import replace_file
from zoo.core.legend import Legend
from zoo.core.raster.cube import IntArray
from zoo.core.raster.labels import Labels, encode_positions

DESIGN_DIRECTORY = "samples"
MIN_POOLED_FRACTION = 0.1
"""A design that matches a smaller fraction of the labels is taken to match them by chance."""


class Stratum(Config):
    name: str
    area: NonNegativeFloat
    """In square metres or, without georeferencing, in pixels. It includes the pixels near training pixels."""
    points: list[tuple[Index, Index]]
    """The row and column of each point."""


class SampleDesign(Config):
    """A stratified random sample, with all that is needed to use it after its map is replaced."""

    map_path: str
    """Relative to the run directory."""
    map_digest: Digest
    extent_digest: Digest
    legend: Legend
    seed: NonNegativeInt
    buffer: NonNegativeInt
    excluded_fraction: NonNegativeFloat
    """The fraction of the map's area that lay within `buffer` of a training pixel, and could not be drawn."""
    strata: tuple[Stratum, ...]
    """One for each class of `legend`, and then one for the unclassified pixels."""

    @classmethod
    def read_all(cls, run_directory: Path) -> list[Self]:
        paths = sorted((run_directory / DESIGN_DIRECTORY).glob("design-*.json"))
        return [cls.parse(read_json(path), f"{path} is not valid") for path in paths]

    def write(self, run_directory: Path) -> None:
        content = self.model_dump_json().encode()
        file_name = f"design-{hashlib.sha256(content).hexdigest()[:12]}.json"
        replace_file(run_directory / DESIGN_DIRECTORY / file_name, content)

    @property
    def points(self) -> IntArray:
        """(N, 3): the row, the column and the stratum's index."""
        table = [(*point, index) for index, stratum in enumerate(self.strata) for point in stratum.points]
        return np.array(table, np.int64).reshape(-1, 3)

    def find_strata(self, labels: Labels) -> IntArray:
        """Returns the stratum's index for each of `labels` that lies on a point of this design, and otherwise −1."""
        rows, cols, point_strata = self.points.T
        positions = encode_positions(labels.rows, labels.cols), encode_positions(rows, cols)
        _, label_indices, point_indices = np.intersect1d(*positions, return_indices=True)
        strata = np.full(len(labels), -1)
        strata[label_indices] = point_strata[point_indices]
        return strata

    def pool(self, other: Self) -> Self:
        """Returns the union of two samples of one map, which is also a random sample within each stratum."""
        strata = tuple(
            stratum.model_copy(update={"points": sorted({*stratum.points, *other_stratum.points})})
            for stratum, other_stratum in zip(self.strata, other.strata, strict=True)
        )
        return self.model_copy(update={"strata": strata})


def match_designs(designs: Sequence[SampleDesign], labels: Labels) -> list[SampleDesign]:
    """Returns the fewest `designs` whose points hold the `labels`. It is empty unless they hold at least half."""
    candidates = sorted(designs, key=lambda design: len(design.points))
    is_on_point = [design.find_strata(labels) >= 0 for design in candidates]
    matches, is_matched = list[SampleDesign](), np.zeros(len(labels), bool)
    while candidates:
        counts = [np.count_nonzero(mask & ~is_matched) for mask in is_on_point]
        if max(counts) < MIN_POOLED_FRACTION * len(labels):
            break
        matches.append(candidates.pop(index := int(np.argmax(counts))))
        is_matched |= is_on_point.pop(index)
    return matches if is_matched.mean() >= 0.5 else []
