from collections.abc import Iterator
from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

import zoo


@dataclass
class Tempered:
    """Draws a class in proportion to its size to the `power`: 1 keeps the shares, and 0 makes them equal."""

    batch: int
    power: NonNegativeFloat = 0.5

    def __call__(self, labels: Tensor, generator: torch.Generator) -> Iterator[zoo.Draw]:
        weights = labels.bincount()[labels].float() ** (self.power - 1)
        while True:
            yield zoo.Draw(torch.multinomial(weights, self.batch, replacement=True, generator=generator))
