"""The recipes of the Lie-group method."""

from zoo.plugins.adaptation.recipes import build_fast_recipe, build_paper_recipe
from zoo.registry import Method

ALIGNMENT_TERM = {"part": "dynamic", "ramp": True}
FAST_ALIGNMENT = {
    "name": "dynamic",
    "marginal": {"name": "lgmmd", "neck": 0.03},
    "conditional": {"name": "lgcmmd", "neck": 0.03},
}
"""A larger `neck` weight would suit a balanced target, but assign an imbalanced target's images to absent classes."""
PAPER_ALIGNMENT = {"name": "dynamic", "marginal": "lgmmd-features", "conditional": "lgcmmd-features"}
"""On a trainable backbone, the discrepancies of the map have over 40 times the gradient of the cross-entropy."""
BLOCKS = ["multi-dilation", "dynamic-fusion", "attention-3d"]
COMMON_SETTINGS = {"features": "lie-pixels", "norm": "switchable-whitening"}

LIEGROUP = Method(
    task="images",
    reference="Xu, Shu and Zhu 2023, Remote Sensing 15(19):4790",
    recipes={
        # The blocks receive the frozen backbone's feature map, reduced to 16 channels so that training takes seconds.
        "fast": build_fast_recipe(ALIGNMENT_TERM | {"part": FAST_ALIGNMENT})
        | COMMON_SETTINGS
        | {"blocks": [{"name": "mapping", "width": 16}, *BLOCKS]},
        "paper": build_paper_recipe(
            ALIGNMENT_TERM | {"part": PAPER_ALIGNMENT},
            {"width": 256},
            batch=16,
            lr=1e-3,
            backbone_lr=1,
            momentum=0.73,
            schedule="constant",
        )
        | COMMON_SETTINGS
        | {"backbone": "liegroup", "blocks": BLOCKS},
    },
)
