"""The recipes of LGDAF-Net. `lite` is `fast` without the pretrained backbone, and with a strided network."""

from typing import Any

from zoo.registry import Method


def _create_objective(cross_entropy: dict[str, Any], discriminator_width: int) -> dict[str, Any]:
    """Returns the terms of Eqs. 12 to 14, with λ_hard = 0.5, λ_source = 0.3 and λ_domain = 0.2 multiplied out."""
    dann = {"name": "dann", "reversal": "linear", "hidden": discriminator_width}
    return {
        "target": {"part": cross_entropy, "on": "target", "weight": 1},
        "target_triplet": {"part": "kernel-triplet", "on": "target", "weight": 0.5},
        "source": {"part": cross_entropy, "on": "source", "weight": 0.3, "start": 0.25},
        "source_triplet": {"part": "kernel-triplet", "on": "source", "weight": 0.15, "start": 0.25},
        "alignment": {"part": dann, "on": "both", "weight": 0.06, "start": 0.5},
    }


_FAST: dict[str, Any] = {
    "corrector": "radiometric",
    "features": "multiscale",
    "mapping": {"name": "mapping", "width": 32, "initial_scale": 0.1},
    "backbone": {"name": "lgdaf", "residual": True, "light": True},
    "window": 5,
    "dense": True,
    "flips": True,
    "noise": 0.4,
    "sampler": "balanced",
    "objective": _create_objective({"name": "cross-entropy", "smoothing": 0.1}, discriminator_width=256),
    "training": {
        "steps": 200,
        "batch": 32,
        "lr": 0.1,
        "nesterov": True,
        "weight_decay": 1e-3,
        "schedule": "one-cycle",
    },
    "shared_head": True,
    "feature_classifier": "kernel",
    "refiner": "gated-walker",
}

_LITE_OVERRIDES = {
    "features": {"name": "multiscale", "backbone": None},
    "stride": 2,
    "feature_classifier": {"name": "kernel", "weight": 0.8},
}

LGDAF = Method(
    task="pixels",
    reference="LGDAF-Net: a lightweight CNN–Transformer framework for cross-domain few-shot hyperspectral "
    "image classification",
    recipes={
        "fast": _FAST,
        "lite": _FAST | _LITE_OVERRIDES,
        "paper": {
            "features": "bands",
            "mapping": "mapping",
            "backbone": "lgdaf-bn",
            "objective": _create_objective({"name": "cross-entropy"}, discriminator_width=256),
            "training": {
                "steps": 2000,
                "batch": 16,
                "lr": 1e-3,
                "nesterov": True,
                "weight_decay": 1e-4,
                "statistics_batches": 120,
            },
        },
    },
)
