"""The weights of a pixel model, and building them from a recipe."""

from torch import Tensor, nn

from zoo.core.nn.network import Batch, Network
from zoo.core.pixels.corrector import Corrector
from zoo.core.pixels.interfaces import FeatureClassifier, Refiner, Transform
from zoo.core.raster import tiling
from zoo.core.recipe import PixelRecipe
from zoo.registry.assembly import ModelBuilder


class PixelClassifier(nn.Module):
    """Corrector → transform → network and feature classifier → refiner. The attribute names are checkpoint keys."""

    def __init__(
        self,
        recipe: PixelRecipe,
        corrector: Corrector | None,
        transform: Transform,
        network: Network,
        feature_classifier: FeatureClassifier | None,
        refiner: Refiner | None,
        class_count: int,
    ) -> None:
        super().__init__()
        self.recipe, self.class_count = recipe, class_count
        self.transform, self.network, self.refiner = transform, network, refiner
        self.corrector, self.feature_classifier = corrector, feature_classifier

    @property
    def tile_size(self) -> int:
        """A multiple of the window size, so that dense windows are aligned with the scene's origin."""
        return tiling.TILE_SIZE // self.recipe.window * self.recipe.window

    def forward(self, windows: Tensor) -> Tensor:
        """Windows of features (B, channels, window, window) → logits (B, classes) of their centre pixels."""
        if self.recipe.dense:
            centre = self.recipe.window // 2
            return self.network.forward_dense(windows)[:, centre, centre]
        return self.network.forward(Batch(windows)).logits


def build_corrector(recipe: PixelRecipe, band_count: int) -> Corrector | None:
    if recipe.corrector is None:
        return None
    return ModelBuilder(recipe).build_part("corrector", recipe.corrector, Corrector, channels=band_count)


def build_transform(recipe: PixelRecipe, band_count: int) -> Transform:
    return ModelBuilder(recipe).build_part("features", recipe.features, Transform, channels=band_count)


def build_refiner(recipe: PixelRecipe, band_count: int) -> Refiner | None:
    if recipe.refiner is None:
        return None
    return ModelBuilder(recipe).build_part("refiner", recipe.refiner, Refiner, channels=band_count)


def build_classifier(
    recipe: PixelRecipe, band_count: int, class_count: int, fetch_weights: bool = False
) -> PixelClassifier:
    """`fetch_weights` loads the backbone's published weights, which is unnecessary if a checkpoint replaces them."""
    builder, transform = ModelBuilder(recipe), build_transform(recipe, band_count)
    mapping, channels = builder.build_mapping(transform.width)
    backbone = builder.build_backbone(channels)
    if fetch_weights:
        backbone.fetch_weights()
    network = builder.build_network(mapping, backbone, backbone.width, backbone.pooled_width, class_count)
    feature_classifier = None
    if config := recipe.feature_classifier:
        sizes = {"features": transform.width, "classes": class_count}
        feature_classifier = builder.build_part("classifier", config, FeatureClassifier, **sizes)
    corrector, refiner = build_corrector(recipe, band_count), build_refiner(recipe, band_count)
    return PixelClassifier(recipe, corrector, transform, network, feature_classifier, refiner, class_count)
