"""Pillow's resampling as tensor operations, so that an exported model sees the pixels that training saw."""

from collections.abc import Callable

import torch
from torch import Tensor

from zoo.core.errors import make_unknown_name_error


def _evaluate_cubic(distance: Tensor) -> Tensor:
    """Keys' kernel with a = −0.5."""
    near, far = (1.5 * distance - 2.5) * distance * distance + 1, ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
    return torch.where(distance < 1, near, far.where(distance < 2, 0))


KERNELS: dict[str, Callable[[Tensor], Tensor]] = {
    "bicubic": _evaluate_cubic,
    "bilinear": lambda distance: (1 - distance).clamp_min(0),
}


def resize_tensor(images: Tensor, size: int, interpolation: str, is_8_bit: bool = True) -> Tensor:
    """Resizes `images` (B, C, H, W) to (B, C, size, size) of float32, for any H and W.

    It resizes the width and then the height and, if `is_8_bit`, rounds to 8 bits after each. So does Pillow, except
    that it takes the height of a tall image first.
    """
    if interpolation not in KERNELS:
        raise make_unknown_name_error("interpolation for ONNX export", interpolation, KERNELS)
    images = images.float()
    for _ in range(2):
        images = (images @ _compute_weights(images.shape[3], size, KERNELS[interpolation])).mT
        if is_8_bit:
            images = (images + 0.5).floor().clamp(0, 255)
    return images


def _compute_weights(input_size: int, output_size: int, kernel: Callable[[Tensor], Tensor]) -> Tensor:
    """Returns the matrix (input_size, output_size). The kernel widens when downsampling, which prevents aliasing."""
    input_centres = torch.arange(input_size).double() + 0.5
    scale = torch.ones_like(input_centres).sum() / output_size
    output_centres = (torch.arange(output_size).double() + 0.5) * scale
    weights = kernel(((input_centres[:, None] - output_centres) / scale.clamp_min(1)).abs().float())
    return weights / weights.sum(0)
