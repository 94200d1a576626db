"""The feature extractor of LGDAF-Net."""

from torch import Tensor, nn

from zoo.core.interfaces import Backbone, Block, Features
from zoo.core.nn.network import ParallelBlocks
from zoo.plugins.lgdaf.blocks import Gacm, Laspm, Sesa


class LgdafBackbone(Backbone):
    """SESA, then LASPM and GACM in parallel. `sesa`, `laspm` and `gacm` enable the three modules.

    `residual` is passed to SESA, and `light` to GACM.
    """

    def __init__(
        self,
        channels: int,
        sesa: bool = True,
        laspm: bool = True,
        gacm: bool = True,
        residual: bool = False,
        light: bool = False,
    ) -> None:
        super().__init__()
        self.sesa = Sesa(channels, residual) if sesa else nn.Identity()
        branches: list[Block] = [Laspm(channels)] if laspm else []
        if gacm:
            branches.append(Gacm(channels, light=light))
        self.branches = ParallelBlocks(branches) if branches else nn.Identity()
        self.width = sum(branch.width for branch in branches) or channels

    def forward(self, x: Tensor) -> Features:
        x = self.branches(self.sesa(x))
        return Features(x, x.mean((2, 3)))


class BatchNormLgdafBackbone(LgdafBackbone):
    """The `lgdaf` backbone with batch norm and ReLU after each of its five convolutions, as in CFSL-KT.

    The paper lists no norm or activation for them. Without these, its 2,000 steps of SGD leave the network underfitted.
    """

    def __init__(self, channels: int, sesa: bool = True, laspm: bool = True, gacm: bool = True) -> None:
        super().__init__(channels, sesa, laspm, gacm)
        for name, layer in list(self.named_modules()):
            if isinstance(layer, nn.Conv2d | Gacm):  # GACM ends in a 1×1 convolution, stored as a linear layer.
                width = layer.width if isinstance(layer, Gacm) else layer.out_channels
                self.set_submodule(name, nn.Sequential(layer, nn.BatchNorm2d(width), nn.ReLU()))
