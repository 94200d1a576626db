"""The input processing of DFSL."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from zoo.core.config import Width
from zoo.core.interfaces import Block
from zoo.core.pixels.interfaces import Transform, select_valid_pixels
from zoo.core.raster.cube import FloatArray


class FirstBands(Transform):
    """The first `count` bands, minus their joint mean and divided by their joint range."""

    mean: Tensor
    span: Tensor
    """The maximum minus the minimum over all selected bands, or 1 if they are constant."""

    def __init__(self, channels: int, count: Width = 100) -> None:
        super().__init__()
        self.width = self.reduced_width = min(channels, count)
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("span", torch.ones(()))

    def fit(self, samples: Sequence[FloatArray]) -> None:
        values = np.concatenate([select_valid_pixels(sample)[:, : self.width] for sample in samples])
        self.mean.fill_(values.mean(dtype=np.float64))
        self.span.fill_(float(np.ptp(values)) or 1)

    def reduce(self, spectra: FloatArray) -> FloatArray:
        return self.transform_tensor(torch.from_numpy(spectra)).numpy()

    def transform_tensor(self, spectra: Tensor) -> Tensor:
        return (spectra[..., : self.width] - self.mean.cpu()) / self.span.cpu()


class ResampleBlock(Block):
    """Repeats or drops channels at regular intervals, to produce `width` channels.

    It has no weights, so it also applies to a scene that is not trained on.
    """

    def __init__(self, channels: int, width: Width = 100) -> None:
        super().__init__()
        self.width, self.channel_indices = width, [index * channels // width for index in range(width)]

    def forward(self, x: Tensor) -> Tensor:
        return x[:, self.channel_indices]
