import torch
from pydantic import PositiveInt
from torch import Tensor

import zoo


class Moments(zoo.Alignment):
    """The mean squared gap between the domains' feature means and central moments, summed up to `order`."""

    default_weight = 0.1

    def __init__(self, order: PositiveInt = 2) -> None:
        super().__init__()
        self.order = order

    def forward(self, source: zoo.Outputs, target: zoo.Outputs, progress: float) -> Tensor:
        return (self._moments(source.features) - self._moments(target.features)).square().mean(1).sum()

    def _moments(self, x: Tensor) -> Tensor:
        mean = x.mean(0)
        return torch.stack([mean, *((x - mean).pow(k).mean(0) for k in range(2, self.order + 1))])
