"""The check of an active learning strategy, which selects the pixels to label next."""

from dataclasses import replace

import numpy as np

from zoo.core.pixels.candidates import Candidates, Strategy
from zoo.models.strategies import apply_strategy
from zoo.testing.checker import PartChecker
from zoo.testing.synthetic import generate_scene


def check_strategy(checker: PartChecker) -> None:
    cube, class_ids = generate_scene(checker.get_size("channels"), checker.get_size("classes"))
    rows, cols = np.indices(class_ids.shape).reshape(2, -1)
    confidence = np.random.default_rng(0).random(class_ids.size, np.float32)
    distinct = Candidates(rows, cols, cube[rows, cols], class_ids[rows, cols] - 1, confidence)
    identical = replace(distinct, features=np.zeros_like(distinct.features), confidence=np.ones_like(confidence))
    for description, candidates in (("candidates", distinct), ("candidates with identical features", identical)):
        for count in (1, 10, len(candidates)):
            checker.stage = f"selecting {count} of {len(candidates)} {description}"
            indices, repeated_indices = (apply_strategy(_build_strategy(checker), candidates, count) for _ in range(2))
            checker.assert_true(
                np.array_equal(indices, repeated_indices), "is not deterministic. Seed its random number generator."
            )


def _build_strategy(checker: PartChecker) -> Strategy:
    return checker.build_part(object)  # type: ignore[return-value]
