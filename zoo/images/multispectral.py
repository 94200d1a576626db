"""The encoder of a model that reads more than three bands."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from zoo.core.images.chip import ChipConfig
from zoo.core.images.interfaces import Descriptor
from zoo.images.encoder import BackboneDescriptor, Encoder

LOG_OFFSET = 0.01
"""Added to values in [0, 1] before the logarithm, so that noise in a dark band is not amplified."""


class ExtraBandDescriptor(Descriptor):
    """Features of all channels of `config`. It has no state besides the frozen `backbone`, if there is one."""

    def __init__(self, config: ChipConfig, backbone: BackboneDescriptor | None) -> None:
        super().__init__()
        channel_count, self._periods = config.channel_count, config.periods
        self.backbone, self.statistic_count = backbone, 3 * channel_count * (1 + 2 * len(config.periods))
        self.width = (backbone.width if backbone else 0) + self.statistic_count
        bounds = [3 + (channel_count - 3) * third // 3 for third in range(4)]
        self._groups = [(start, max(stop, start + 1)) for start, stop in pairwise(bounds)]

    def forward(self, images: Tensor) -> Tensor:
        """(B, channels, H, W) in [0, 1] → (B, width): the backbone's vector of a composite, then the statistics.

        The composite's channels are the means of the first, middle and last third of the extra bands. The statistics
        are each channel's log mean, that value relative to the other channels', and its log standard deviation,
        followed by their sines and cosines at each of `config.periods`.
        """
        means = images.mean((2, 3))
        deviations = (images - means[:, :, None, None]).square().mean((2, 3)).sqrt()
        log_means = (means + LOG_OFFSET).log()
        relative_means, log_deviations = (
            log_means - log_means.mean(1, keepdim=True),
            (deviations + LOG_OFFSET / 10).log(),
        )
        statistics = torch.cat([log_means, relative_means, log_deviations], 1)
        phases = [statistics * (2 * math.pi / period) for period in self._periods]
        features = [statistics, *map(torch.sin, phases), *map(torch.cos, phases)]
        if self.backbone:
            composite = torch.stack([images[:, start:stop].mean(1) for start, stop in self._groups], 1)
            features.insert(0, self.backbone(composite)[:, : self.backbone.width])
        return torch.cat(features, 1)


class MultispectralEncoder(Encoder):
    """Appends the output of an `ExtraBandDescriptor` to the vectors of `encoder`, whose parts read three channels."""

    def __init__(self, encoder: Encoder, config: ChipConfig) -> None:
        nn.Module.__init__(self)
        self.backbone, self.descriptor = encoder.backbone, encoder.descriptor
        self.preprocessing, self.int8, self.grid_shape = encoder.preprocessing, encoder.int8, encoder.grid_shape
        extra_part = ExtraBandDescriptor(config, encoder.backbone)
        # It is only in `parts`. As a submodule, it would add the backbone's weights to checkpoints.
        self.parts = encoder.parts | {f"{list(encoder.parts)} {config.channel_count} {config.periods}": extra_part}
        self.width, self.channel_count = encoder.width + extra_part.width, config.channel_count
        self.block_widths = (encoder.width, extra_part.width - extra_part.statistic_count, extra_part.statistic_count)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """(B, channels, size, size) in [0, 1] → the vectors and grids of `EncodedImages`.

        Three more channels may precede these: the 8-bit RGB that extraction gives to the other parts.
        """
        rgb, channels = images[:, :3], images[:, -self.channel_count :]
        outputs = [part(channels if isinstance(part, ExtraBandDescriptor) else rgb) for part in self.parts.values()]
        return self.split_outputs(outputs, images.new_empty(images.shape[0], 0))


def add_extra_bands(encoder: Encoder, config: ChipConfig | None) -> Encoder:
    return MultispectralEncoder(encoder, config) if config and config.channel_count > 3 else encoder


def get_channel_count(encoder: Encoder) -> int:
    return encoder.channel_count if isinstance(encoder, MultispectralEncoder) else 3
