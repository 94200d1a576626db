"""The predictions for images: a label and a confidence for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zoo.core import distributed
from zoo.core.io.atomic import stage_file
from zoo.core.io.tables import FORMULA_PREFIXES, write_csv
from zoo.core.legend import Legend

TABLE_FORMATS = (".csv",)


class Prediction(NamedTuple):
    """The predicted class name of one image, and the probability that it is correct."""

    path: str
    label: str
    confidence: float


@dataclass(frozen=True, eq=False, repr=False)
class Predictions:
    """The class probabilities of N images. Iterating yields the path, label and confidence of each."""

    paths: Sequence[str]
    """The path of each image, or its index if it is not a file."""
    legend: Legend
    """The classes' ids, names and colours."""
    probabilities: NDArray[np.float32]
    """(N, classes), in the legend's order."""
    confidence: NDArray[np.float32]
    """(N,): the estimated probability that each image's most probable class is correct."""
    threshold: float = 0
    """The minimum confidence. An image below it gets an empty label."""

    @property
    def labels(self) -> list[str]:
        """The name of each image's most probable class, or "" if its confidence is below `threshold`."""
        top_classes = zip(self.probabilities.argmax(1), self.confidence, strict=True)
        return [self.legend.names[index] if confidence >= self.threshold else "" for index, confidence in top_classes]

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Writes a CSV file to `path`, with the columns path, label and confidence."""
        distributed.run_on_rank_zero(lambda: self._write_file(path, overwrite))

    def _write_file(self, path: str | PathLike[str], overwrite: bool) -> None:
        rows = ((escape_path(name), label, round(confidence, 4)) for name, label, confidence in self)
        with stage_file(path, overwrite, TABLE_FORMATS) as staged_path:
            write_csv(staged_path, Prediction._fields, rows)

    def __iter__(self) -> Iterator[Prediction]:
        return map(Prediction, self.paths, self.labels, self.confidence.tolist())

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        return f"Predictions({len(self):,} images, {len(self.legend)} classes)"


def escape_path(path: str) -> str:
    """The prefix "./" stops a spreadsheet from reading "=1+1.jpg" as a formula, and keeps the path valid."""
    return f"./{path}" if path.startswith(FORMULA_PREFIXES) else path
