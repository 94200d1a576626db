"""The squares in which an image model classifies a large raster, and the map that their results form."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from zoo.core.errors import ZooError
from zoo.core.raster.cube import FloatArray
from zoo.core.raster.tiling import Window
from zoo.core.raster.validity import ValidityMask
from zoo.models.arguments import check_integer

MIN_CHIP_SIZE = 2


class ChipGrid(NamedTuple):
    """Cells of `stride` × `stride` pixels from the raster's origin. Each takes the class of the chip centred on it."""

    size: int
    stride: int

    @classmethod
    def create(cls, chip_size: Any, chip_stride: Any) -> "ChipGrid":
        if chip_size is None:
            raise ZooError("Mapping a raster with an image model needs --chip-size (chip_size=...), such as 256.")
        size = check_integer("chip_size", chip_size, MIN_CHIP_SIZE)
        stride = size if chip_stride is None else check_integer("chip_stride", chip_stride, 1)
        if stride > size:
            raise ZooError(f"--chip-stride (chip_stride=...) must be at most the chip size of {size}; got {stride}.")
        return cls(size, stride)

    def get_window(self, cell: Sequence[int], shape: Sequence[int]) -> Window:
        """Returns the chip of the cell at (row, column). At an edge of `shape`, it is shifted to lie inside."""
        starts = (index * self.stride - (self.size - self.stride) // 2 for index in cell)
        top, left = (max(0, min(start, length - self.size)) for start, length in zip(starts, shape, strict=False))
        return slice(top, min(top + self.size, shape[0])), slice(left, min(left + self.size, shape[1]))


@dataclass(frozen=True, eq=False)
class CellLayer:
    """A `Layer` that repeats each of `cells` (rows, columns, channels) over its pixels, with NaN at no-data."""

    cells: FloatArray
    stride: int
    mask: ValidityMask

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.mask.bits), self.mask.width, self.cells.shape[2]

    def __getitem__(self, window: Window) -> FloatArray:
        rows, cols = (np.arange(length)[span] // self.stride for length, span in zip(self.shape, window, strict=False))
        distinct_rows, row_indices = np.unique(rows, return_inverse=True)
        values = self.cells[distinct_rows].take(cols, axis=1).take(row_indices, axis=0)
        values[~self.mask[window]] = np.nan
        return values
