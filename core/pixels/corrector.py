"""The base class of `corrector` parts."""

import torch
from torch import Tensor, nn

from zoo.core.raster.correction import BandCorrection
from zoo.core.raster.cube import FloatArray


class Corrector(nn.Module):
    """The base class of `corrector` parts, which bring another scene's values to those of a reference scene.

    The constructor may declare `channels`, the number of bands. Both methods receive a sample (N, 25, bands) of a
    scene's 5 × 5 neighbourhoods, without no-data. N may be 0. The fitted state belongs in buffers whose shapes depend
    only on the constructor's arguments. It is published with the model, so it must not contain single pixels.
    """

    reliability: Tensor
    """The `BandCorrection.reliability` of the sources if the model has no labels of its own scene, and otherwise 1."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("reliability", torch.tensor(1.0))

    def fit(self, neighbourhoods: FloatArray) -> None:
        """Stores the statistics of the reference scene."""
        raise NotImplementedError

    def estimate(self, neighbourhoods: FloatArray) -> BandCorrection | None:
        """Returns the correction from another scene to the reference, or None if it needs none."""
        raise NotImplementedError
