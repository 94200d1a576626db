"""Turning a decoded image into a backbone's input."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import interpolate

from zoo.core.images.chip import ChipFormat
from zoo.core.interfaces import Preprocessing


class BandScaling(nn.Module):
    """Selects and scales the bands of one sensor, by tensor operations only."""

    indices: Tensor
    black: Tensor
    white: Tensor

    def __init__(self, chip_format: ChipFormat) -> None:
        super().__init__()
        self.register_buffer("indices", torch.tensor(chip_format.indices), persistent=False)
        for name, levels in (("black", chip_format.black), ("white", chip_format.white)):
            self.register_buffer(name, torch.tensor(levels, dtype=torch.float32)[:, None, None], persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        """(B, bands, H, W) in the file's units → (B, channels, H, W) in [0, 1]. NaN gets its channel's mean."""
        channels = ((values.index_select(1, self.indices) - self.black) / (self.white - self.black)).clamp(0, 1)
        is_missing = channels.isnan()
        valid_counts = (~is_missing).to(channels.dtype).sum((2, 3), keepdim=True)
        means = channels.masked_fill(is_missing, 0).sum((2, 3), keepdim=True) / valid_counts.clamp(min=1)
        return torch.where(is_missing, means, channels)


def resize_channels(channels: Tensor, size: int, interpolation: str) -> Tensor:
    """Resizes `channels` (C, H, W) in [0, 1] to a square with the filters of `resize_image`, without rounding."""
    mode = "bicubic" if interpolation == "bicubic" else "bilinear"
    return interpolate(channels[None], (size, size), mode=mode, antialias=True)[0].clamp_(0, 1)


def resize_image(image: Image.Image, size: int, interpolation: str) -> Tensor:
    """Resizes the whole image to a square, (3, size, size) of uint8."""
    square = image.resize((size, size), Image.Resampling[interpolation.upper()])
    return torch.from_numpy(np.array(square)).permute(2, 0, 1)


def normalise_images(images: Tensor, preprocessing: Preprocessing) -> Tensor:
    """(B, channels, H, W) in [0, 1] → (RGB − mean) / std. Importing torchvision for this would take a second."""
    mean, std = (images.new_tensor(values)[:, None, None] for values in (preprocessing.mean, preprocessing.std))
    return (images[:, :3] - mean) / std
