"""Dynamic int8 quantisation through oneDNN, for x86 CPUs without AVX-512 VNNI."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from zoo.core.runtime.int8 import Int8Linear

MAX_WEIGHT_LEVEL = 63
"""AVX2 adds pairs of products in 16 bits. With 7-bit weights, 2 · 255 · 63 cannot saturate."""


class _PackedWeight(NamedTuple):
    packed: Tensor
    """The integer weights, in oneDNN's layout."""
    scales: Tensor
    zero_points: Tensor
    row_sums: Tensor
    """(outputs,): the sum of each row of the quantised weights, in the weights' units."""


def supports_avx2(device: torch.device) -> bool:
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx2"))


class Avx2Int8Linear(Int8Linear):
    """As `Int8Linear`, with 7-bit weights W and unsigned 8-bit tokens.

    A token is x ≈ s q + m, for its minimum m and integers q, so W x ≈ s W q + m W 1.
    """

    def __init__(self) -> None:
        super().__init__()
        self._pack_weight = cache(_pack_weight)

    def _apply_linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if not isinstance(weight, nn.Parameter) or weight.ndim != 2:
            return linear(input, weight, bias)
        *weight_arguments, row_sums = self._pack_weight(weight)
        tokens = input.reshape(-1, input.shape[-1]).float()
        minima = tokens.amin(1, keepdim=True)
        scales = (tokens.amax(1, keepdim=True) - minima).clamp_min(1e-12) / 255
        levels = (tokens - minima).div_(scales).round_().to(torch.uint8)
        result: Tensor = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, *weight_arguments, None, 1.0, 0, torch.float32, "none", [], ""
        )
        result.mul_(scales).addcmul_(minima, row_sums)
        return (result if bias is None else result.add_(bias)).view(*input.shape[:-1], -1)


def _pack_weight(weight: Tensor) -> _PackedWeight:
    scales = weight.detach().abs().amax(1).clamp_min(1e-12) / MAX_WEIGHT_LEVEL
    levels = (weight.detach() / scales[:, None]).round()
    packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
    return _PackedWeight(packed, scales, torch.zeros_like(scales, dtype=torch.long), levels.sum(1) * scales)
