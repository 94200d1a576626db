from collections.abc import Callable

from pydantic import PositiveInt
from torch import Tensor, nn

import zoo


class Separable(zoo.Backbone):
    """A 1×1 convolution to `width` channels, then `depth` residual depthwise-separable convolutions."""

    def __init__(
        self,
        channels: int,
        norm: Callable[[int], nn.Module] = nn.BatchNorm2d,
        width: PositiveInt = 32,
        depth: PositiveInt = 2,
    ) -> None:
        super().__init__()
        self.width = width
        self.stem = nn.Conv2d(channels, width, 1)
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(width, width, 3, padding=1, groups=width), nn.Conv2d(width, width, 1), norm(width), nn.ReLU()
            )
            for _ in range(depth)
        )

    def forward(self, x: Tensor) -> zoo.Features:
        x = self.stem(x)
        for layer in self.layers:
            x = x + layer(x)
        return zoo.Features(map=x, pooled=x.mean((2, 3)))
