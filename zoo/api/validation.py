"""Validating the names and sizes in an untrusted checkpoint config before they cost time or memory."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from zoo.cards.checkpoint import Checkpoint
from zoo.cards.config import ModelConfig
from zoo.core.errors import ZooError
from zoo.core.nn.network import Network
from zoo.core.runtime.seeding import seed_rng
from zoo.models.plan import ModelPlan
from zoo.models.warm_start import has_published_backbone, read_validated_state
from zoo.registry.allocation_limit import AllocationLimit
from zoo.registry.assembly import ModelBuilder
from zoo.registry.catalogue import RUNTIME_PACKAGE, find_part, get_part
from zoo.registry.overrides import apply_overrides, fill_defaults

TRAINING_ONLY_KINDS = {"method", "sampler", "loss", "alignment"}
MAX_OBJECTIVE_WEIGHTS = 200_000_000
"""An objective's weights are not stored, so the size of the checkpoint cannot bound them."""

log = logging.getLogger(__name__)


def validate_checkpoint(checkpoint: Checkpoint, overrides: Mapping[str, Any] | None = None) -> ModelPlan[Any]:
    """Returns the plan for inference with `checkpoint` or, given `overrides`, for further training with its recipe."""
    config = checkpoint.config
    if _check_plugins_installed(config):
        try:
            get_part("method", config.method)
            fill_defaults(config.recipe)
        except ZooError as error:
            raise ZooError(f"The checkpoint's config was altered, or needs a newer version. {error}") from None
    plan = ModelPlan[Any](config.method, config.recipe_name, config.recipe, checkpoint)
    with seed_rng(0):
        network = _validate_pixel_weights(plan, config) if config.bands else _validate_image_weights(plan, config)
        if overrides is not None:
            plan = replace(plan, recipe=apply_overrides(plan.recipe, overrides))
            _validate_objective_size(plan, network.width, len(config.legend))
    return plan


def _validate_pixel_weights(plan: ModelPlan[Any], config: ModelConfig) -> Network:
    """Builds the classifier within the allocation limit, and checks the stored names and shapes against it."""
    from zoo.pixels.module import build_classifier

    assert config.bands is not None
    with plan.limit_allocation():
        classifier = build_classifier(plan.recipe, len(config.bands.kept_indices), len(config.legend))
    read_validated_state(plan, nn.ModuleDict({"classifier": classifier}))
    return classifier.network


def _validate_image_weights(plan: ModelPlan[Any], config: ModelConfig) -> Network:
    """As for pixels. A published backbone can be larger than the checkpoint, so it is built on the meta device."""
    from zoo.images.module import REFERENCED_BACKBONE, build_classifier, build_encoder
    from zoo.images.multispectral import add_extra_bands

    builder, revision = ModelBuilder(plan.recipe), config.backbone_revision
    with torch.device("meta") if revision and has_published_backbone(plan.recipe) else plan.limit_allocation():
        backbone = builder.build_backbone(3)
    with plan.limit_allocation():
        encoder = add_extra_bands(build_encoder(builder, plan.recipe, backbone), config.chips)
        classifier = build_classifier(builder, plan.recipe, backbone, encoder, len(config.legend))
    model = nn.ModuleDict({"encoder": encoder, "classifier": classifier})
    read_validated_state(plan, model, REFERENCED_BACKBONE if revision else ())
    return classifier.network


def _validate_objective_size(plan: ModelPlan[Any], feature_count: int, class_count: int) -> None:
    message = (
        f"The objective is too large to take from a checkpoint: it has over {MAX_OBJECTIVE_WEIGHTS:,} weights. "
        "Replace the oversized term, as with alignment=..., or get the checkpoint again."
    )
    with AllocationLimit(MAX_OBJECTIVE_WEIGHTS, message):
        streams = ("source", "target", "unlabelled")
        ModelBuilder(plan.recipe).build_objective(feature_count, dict.fromkeys(streams, class_count), streams)


def _check_plugins_installed(config: ModelConfig) -> bool:
    """Returns whether all the config's plugins are installed. Raises if inference needs a missing one."""
    optional_kinds = TRAINING_ONLY_KINDS | config.recipe.TRAINING_ONLY
    parts = {tuple(key.partition(" ")[::2]): package for key, package in config.packages.items()}
    missing = {(kind, name): package for (kind, name), package in parts.items() if not find_part(kind, name)}
    if not missing:
        return True
    listing = ", ".join(f"the {kind} {name!r} from {package}" for (kind, name), package in missing.items())
    problem = f"The checkpoint was made with parts that are not installed: {listing}."
    remedy = " and ".join(
        "call zoo.register as that program did" if package == RUNTIME_PACKAGE else f"install {package}"
        for package in dict.fromkeys(missing.values())
    )
    if any(kind not in optional_kinds for kind, _ in missing):
        raise ZooError(f"{problem} To load it, {remedy}.")
    log.warning("%s It predicts without them. To train it again, %s.", problem, remedy)
    return False
