"""Building and applying the strategy that selects the pixels or images to label next."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from zoo.core.errors import ZooError
from zoo.core.limits import check_limit
from zoo.core.pixels.candidates import Candidates, Strategy
from zoo.core.raster.cube import IntArray
from zoo.models.arguments import check_integer
from zoo.registry.factory import build

MAX_CANDIDATES = 20_000
MAX_SUGGESTIONS = 1000


def check_suggestion_count(count: Any) -> int:
    count = check_integer("count", count, 1)
    check_limit(count, MAX_SUGGESTIONS, "Samples to suggest", "Label fewer at a time, and fit again in between.")
    return int(count)


def build_strategy(config: str | Mapping[str, Any]) -> Strategy:
    strategy: Strategy = build("strategy", config)
    return strategy


def apply_strategy(strategy: Strategy, candidates: Candidates, count: int) -> IntArray:
    """Returns the indices that `strategy` selects, validated because it may come from a plugin."""
    indices = np.asarray(strategy(candidates, count))
    is_valid = indices.shape == (count,) and indices.dtype.kind in "iu"
    if not (is_valid and ((indices >= 0) & (indices < len(candidates))).all() and len(np.unique(indices)) == count):
        raise ZooError(
            f"strategy must return {count} unique integer indices in [0, {len(candidates)}); "
            f"got {np.array2string(indices, threshold=10)} with shape={indices.shape}, dtype={indices.dtype}."
        )
    return indices
