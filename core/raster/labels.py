"""Sparse class labels on a raster."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from zoo.core.class_identity import ClassIdentity, format_classes, list_classes
from zoo.core.raster.cube import IntArray


@dataclass(frozen=True, eq=False)
class Labels:
    """Labelled pixels, each listed once, in row-major order."""

    rows: IntArray
    cols: IntArray
    ids: IntArray
    """Class ids, from 0. They are the user's, except for `generated_ids`."""
    groups: IntArray
    """Group ids. The pixels of a polygon form one group, which a split never divides. Any other pixel is a group."""
    names: Mapping[int, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """Sentences for the report: which labels were excluded while reading, and why."""
    generated_ids: frozenset[int] = frozenset()
    """The ids of the classes for which the user gave only a name."""
    is_suggestions: bool = False
    """Whether the labels were entered in a file of suggestions or a sample, and so refer to a run's classes."""
    colours: Mapping[int, str] = field(default_factory=dict)
    """The colours that the label files give to classes, as "#rrggbb" by id."""
    source_classes: tuple[ClassIdentity, ...] = ()
    """The classes that an earlier run learned from its sources alone. They keep their ids when labels are joined."""

    @classmethod
    def create_empty(cls) -> Self:
        """Returns an instance with no labels."""
        rows, cols, ids, groups = np.empty((4, 0), np.int64)
        return cls(rows, cols, ids, groups)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def classes(self) -> list[ClassIdentity]:
        """The classes that have a label, in increasing order of id."""
        return list_classes(np.unique(self.ids).tolist(), self.names, self.generated_ids)

    @property
    def declared_classes(self) -> list[ClassIdentity]:
        """`classes` and `source_classes`, in increasing order of id."""
        return sorted({identity.id: identity for identity in (*self.source_classes, *self.classes)}.values())

    def exclude(self, is_excluded: NDArray[np.bool_], note: str) -> Self:
        """Returns the other labels, with `note` and a note that names each class that has no label left."""
        remaining = self[~is_excluded]
        return replace(remaining, notes=(*self.notes, note)).report_dropped_classes(self.ids[is_excluded])

    def report_dropped_classes(self, expected_ids: IntArray) -> Self:
        """Returns these labels, with a note that names the classes in `expected_ids` that have no label."""
        dropped_classes = list_classes(np.setdiff1d(expected_ids, self.ids).tolist(), self.names, self.generated_ids)
        if not dropped_classes:
            return self
        return replace(self, notes=(*self.notes, f"Classes with no label left: {format_classes(dropped_classes)}."))

    def is_among(self, others: Self) -> NDArray[np.bool_]:
        """Returns a mask of the labels whose position is also in `others`."""
        positions, other_positions = encode_positions(self.rows, self.cols), encode_positions(others.rows, others.cols)
        return np.isin(positions, other_positions, assume_unique=True)

    def __getitem__(self, index: NDArray[np.bool_] | IntArray) -> Self:
        return replace(
            self, rows=self.rows[index], cols=self.cols[index], ids=self.ids[index], groups=self.groups[index]
        )


def encode_positions(rows: IntArray, cols: IntArray) -> IntArray:
    """Returns one integer per pixel, increasing in row-major order. Splits depend on it, so it must never change."""
    return rows << 32 | cols
