"""Per-band standardisation of spectra."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from zoo.core.pixels.interfaces import Transform, select_valid_pixels
from zoo.core.raster.cube import FloatArray


class StandardisedBands(Transform):
    """Subtracts each band's mean over the scene and divides by its standard deviation."""

    mean: Tensor
    deviation: Tensor
    """(channels,): the standard deviation of each band, or 1 if the band is constant."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.width = self.reduced_width = channels
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("deviation", torch.ones(channels))

    def fit(self, samples: Sequence[FloatArray]) -> None:
        spectra = torch.from_numpy(np.concatenate([select_valid_pixels(sample) for sample in samples]))
        std, mean = torch.std_mean(spectra, dim=0)
        self.mean.copy_(mean)
        self.deviation.copy_(std.where(std > 0, 1))

    def reduce(self, spectra: FloatArray) -> FloatArray:
        return self.transform_tensor(torch.from_numpy(spectra)).numpy()

    def transform_tensor(self, spectra: Tensor) -> Tensor:
        return (spectra - self.mean.cpu()) / self.deviation.cpu()
