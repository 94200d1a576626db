"""LGDAF-Net, for few-shot classification of hyperspectral pixels across sensors."""

from zoo.registry import Part, hookimpl

_PARTS = (
    ("method", "lgdaf", "method:LGDAF", "Pixels: local and global attention, from a few labels"),
    ("backbone", "lgdaf", "backbone:LgdafBackbone", "SESA, then LASPM and GACM in parallel"),
    ("backbone", "lgdaf-bn", "backbone:BatchNormLgdafBackbone", "LGDAF-Net with batch norm after each convolution"),
    ("block", "sesa", "blocks:Sesa", "Channel attention, a convolution and self-attention"),
    ("block", "laspm", "blocks:Laspm", "Local features from grouped convolutions"),
    ("block", "gacm", "blocks:Gacm", "Global context from one transformer layer"),
    ("loss", "kernel-triplet", "triplet:KernelTripletLoss", "Batch-hard triplet loss in a kernel space"),
)


@hookimpl
def zoo_parts() -> list[Part]:
    return [Part(kind, name, f"{__name__}.{target}", summary=summary) for kind, name, target, summary in _PARTS]
