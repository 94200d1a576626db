"""Recipe builders that all image methods share, so that the methods are compared under the same settings."""

from typing import Any

Settings = dict[str, Any]

LINEAR_NECK: Settings = {"width": 256}

_FAST_TRAINING = {
    "steps": 100,
    "batch": 64,
    "optimizer": "adamw",
    "lr": 2e-3,
    "weight_decay": 0.05,
    "schedule": "one-cycle",
}


def build_fast_recipe(alignment: Settings | None) -> Settings:
    """Returns a recipe that trains a neck and a head on frozen DINOv2-small.

    If there is an `alignment`, the recipe also uses a refiner.
    """
    recipe = {
        "backbone": {"name": "timm/vit_small_patch14_reg4_dinov2.lvd142m", "trained": 0, "size": 168, "layers": 3},
        "int8": True,
        "neck": {"width": 256},
        "sampler": "balanced",
        "objective": _build_objective({"name": "cross-entropy", "smoothing": 0.1}, alignment),
        "training": _FAST_TRAINING,
        "calibrator": "open-set",
    }
    return recipe | {"refiner": "matched-propagation"} if alignment else recipe


def build_paper_recipe(alignment: Settings | None, neck: Settings | None, **training: Any) -> Settings:
    """Returns a recipe that fine-tunes ResNet-50 with SGD, at 0.1 times the head's learning rate.

    `training` overrides the default training settings.
    """
    default_training = {
        "steps": 10_000,
        "batch": 32,
        "lr": 0.01,
        "backbone_lr": 0.1,
        "weight_decay": 5e-4,
        "schedule": "inverse",
    }
    return {
        "backbone": "timm/resnet50.tv_in1k",
        "neck": neck,
        "augment": True,
        "objective": _build_objective({"name": "cross-entropy"}, alignment),
        "training": default_training | training,
    }


def _build_objective(loss: Settings, alignment: Settings | None) -> Settings:
    objective = {"source": {"part": loss, "on": "source"}}
    return objective | {"alignment": {"on": "both", **alignment}} if alignment else objective
