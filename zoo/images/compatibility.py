"""Rejecting an image recipe whose parts cannot work together, before any training."""

import torch

from zoo.core.errors import ZooError
from zoo.images.encoder import Encoder
from zoo.images.module import ImageClassifier
from zoo.images.multispectral import get_channel_count
from zoo.images.training import build_objective, build_refiner

MAX_BACKBONE_STRIDE = 64


def check_parts_compatible(encoder: Encoder, classifier: ImageClassifier, class_count: int) -> None:
    """Builds the objective and the refiner, and runs one forward pass. The modules must be on the CPU."""
    recipe, size = classifier.recipe, encoder.preprocessing.size
    objective = build_objective(recipe, classifier.network.width, class_count, has_target=True)
    build_refiner(recipe)
    if recipe.augment and encoder.backbone:
        raise ZooError("A frozen backbone encodes each image once, so it cannot be augmented. Set augment=false.")
    if recipe.class_prior == "uniform" and not recipe.refiner:
        raise ZooError("Only a refiner uses class_prior, and this recipe has none. Set refiner=matched-propagation.")
    try:
        with torch.no_grad():
            images = torch.rand(2, get_channel_count(encoder), size, size)
            branches = classifier.network.eval()(classifier.create_batch(images, *encoder.eval()(images))).branches
    except (RuntimeError, AssertionError, AttributeError) as error:
        raise ZooError(f"The network cannot read {size} px images ({error}). Change its size or parts.") from error
    if recipe.blocks and size > MAX_BACKBONE_STRIDE:
        _check_spatial_map(encoder, classifier)
    for name, part in zip(objective.terms, objective.parts, strict=True):
        if missing := [branch for branch in getattr(part, "needs_branches", ()) if branch not in branches]:
            raise ZooError(
                f"The term {name!r} reads the branch {missing[0]!r}, which this network lacks. Choose a head or "
                f"backbone that has it, or set objective.{name}=none."
            )


@torch.no_grad()
def _check_spatial_map(encoder: Encoder, classifier: ImageClassifier) -> None:
    """Some backbones, such as PiT, return only their class tokens as the map."""
    backbone = encoder.backbone.backbone if encoder.backbone else classifier.network.backbone
    size = encoder.preprocessing.size
    if backbone and backbone.forward(torch.rand(1, 3, size, size)).map.shape[2] == 1:
        raise ZooError(
            f"The backbone {classifier.recipe.backbone.name!r} returns no spatial map for the blocks to read. "
            "Choose another backbone, or set blocks=[]."
        )
