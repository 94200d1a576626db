"""The backbone of SCFormer."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, pad, scaled_dot_product_attention

from zoo.core.config import Proportion, Width
from zoo.core.interfaces import Backbone, Block, Features, NormFactory


class ResidualBlock(Block):
    """ReLU(two 3×3 convolutions + a 1×1 shortcut convolution). Each convolution is followed by a norm."""

    def __init__(self, channels: int, norm: NormFactory = nn.BatchNorm2d, width: Width = 64) -> None:
        super().__init__()
        self.width = width
        first_convolution, second_convolution, self.shortcut = (
            nn.Sequential(nn.Conv2d(in_channels, width, kernel_size, padding=kernel_size // 2, bias=False), norm(width))
            for in_channels, kernel_size in ((channels, 3), (width, 3), (channels, 1))
        )
        self.layers = nn.Sequential(first_convolution, nn.ReLU(), second_convolution)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.layers(x) + self.shortcut(x))


class ScformerBackbone(Backbone):
    """A `residual` block to `tokens` channels, then `layers` transformer layers with one token per channel.

    The feature map is pooled to `side` × `side`, and a channel's pixels are its embedding. Each transformer layer has
    `side` heads, and masks a different quarter of the tokens in its first attention. Two linear layers of widths
    `hidden` and 256 then map the concatenated tokens to the pooled vector.
    """

    def __init__(
        self,
        channels: int,
        norm: NormFactory = nn.BatchNorm2d,
        side: Annotated[int, Field(ge=2, le=33)] = 7,
        tokens: Annotated[int, Field(ge=4, le=1024)] = 64,
        layers: Annotated[int, Field(ge=1, le=4)] = 4,
        hidden: Width = 2048,
        dropout: Proportion = 0.5,
    ) -> None:
        super().__init__()
        self.width, self.map_size = tokens, side
        self.residual = ResidualBlock(channels, norm, tokens)
        quarters = np.array_split(np.random.RandomState(123).permutation(tokens), 4)
        visible_indices = (np.setdiff1d(np.arange(tokens), quarter).tolist() for quarter in quarters[:layers])
        self.layers = nn.Sequential(*(_TransformerLayer(side, key_indices) for key_indices in visible_indices))
        self.embed = nn.Sequential(nn.Flatten())
        for input_width, output_width in ((tokens * side**2, hidden), (hidden, self.pooled_width)):
            self.embed.extend([nn.Linear(input_width, output_width), nn.ReLU(), nn.Dropout(dropout)])

    @property
    def pooled_width(self) -> int:
        return 256

    def forward(self, x: Tensor) -> Features:
        x = adaptive_avg_pool2d(self.residual(x), self.map_size)
        tokens = self.layers(x.flatten(2).contiguous())
        return Features(tokens.reshape(x.shape), self.embed(tokens))


def apply_rotary_embedding(x: Tensor) -> Tensor:
    """Returns tokens `x` (B, N, d) with the pair (2j, 2j + 1) of token n rotated by (n + 50) · 10000^(−2j/e).

    e is d rounded up to an even number. The zero padding for an odd d is removed from the result.
    """
    token_count, width = x.shape[1:]
    even_width = width + width % 2
    frequencies = 10_000 ** (-torch.arange(0, even_width, 2, device=x.device) / even_width)
    angles = (torch.arange(token_count, device=x.device)[:, None] + 50) * frequencies
    real, imaginary = pad(x.float(), (0, even_width - width)).unflatten(2, (-1, 2)).unbind(3)
    cos, sin = angles.cos(), angles.sin()  # ONNX has no complex arithmetic.
    rotated = torch.stack([real * cos - imaginary * sin, real * sin + imaginary * cos], 3)
    return rotated.flatten(2)[..., :width].to(x.dtype)


class _TransformerLayer(nn.Module):
    """Attention to the tokens at `key_indices`, self-attention and a feed-forward network; pre-norm and residual."""

    def __init__(self, map_size: int, key_indices: list[int]) -> None:
        super().__init__()
        width, self.key_indices = map_size**2, key_indices
        self.masked, self.attention = _MultiHeadAttention(width, map_size), _MultiHeadAttention(width, map_size)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width)
        )
        for matrix in (parameter for parameter in self.parameters() if parameter.ndim > 1):
            nn.init.xavier_uniform_(matrix)

    def forward(self, x: Tensor) -> Tensor:
        query = apply_rotary_embedding(self.first_norm(x))
        x = x + self.masked(query, apply_rotary_embedding(x)[:, self.key_indices], x[:, self.key_indices])
        normalised = self.second_norm(x)
        query_key = apply_rotary_embedding(normalised)
        x = x + self.attention(query_key, query_key, normalised)
        return torch.add(x, self.feed_forward(x))


class _MultiHeadAttention(nn.Module):
    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.inputs = nn.ModuleList(nn.Linear(width, width) for _ in range(3))  # Query, key and value projections.
        self.output = nn.Linear(width, width)

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        query, key, value = (
            layer(x).unflatten(2, (self.head_count, -1)).transpose(1, 2)
            for layer, x in zip(self.inputs, (query, key, value), strict=True)
        )
        output: Tensor = self.output(scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))
        return output
