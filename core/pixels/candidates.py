"""The candidate pixels of active learning, and the protocol of a strategy that selects among them."""

from dataclasses import dataclass
from typing import Protocol

from zoo.core.raster.cube import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Candidates:
    """N valid pixels that the model has not trained on, in a reproducible random order.

    Images are the pixels of one column: `rows` holds their indices in the target, and `cols` is 0.
    """

    rows: IntArray
    """(N,): the row of each pixel."""
    cols: IntArray
    """(N,): the column of each pixel."""
    features: FloatArray
    """(N, width): the network's input at each pixel."""
    classes: IntArray
    """(N,): the index of the predicted class."""
    confidence: FloatArray
    """(N,): the confidence in the predicted class."""

    def __len__(self) -> int:
        return len(self.rows)


class Strategy(Protocol):
    """The protocol of `strategy` parts, which select the pixels to label next.

    A strategy is called as `strategy(candidates, count)`, where `count` is at most `len(candidates)`. It returns
    `count` unique indices into `candidates`, the most useful first, and must be deterministic.
    """

    def __call__(self, candidates: Candidates, count: int) -> IntArray:
        """Returns `count` unique indices into `candidates`, the most useful first."""
        ...
