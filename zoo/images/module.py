"""The trainable weights of an image model, and building them and the encoder from a recipe."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from zoo.core.images.interfaces import Calibrator, Descriptor
from zoo.core.interfaces import Backbone, Preprocessing
from zoo.core.nn.network import Batch, Network
from zoo.core.recipe import ImageRecipe, Recipe
from zoo.images.encoder import Encoder
from zoo.images.preprocessing import normalise_images
from zoo.registry.assembly import ModelBuilder

REFERENCED_BACKBONE = ("encoder.backbone.",)
"""The prefix of the weights that a checkpoint omits if it names their published revision."""


class InferenceOutput(NamedTuple):
    features: Tensor
    """(N, width): the head's input."""
    embeddings: Tensor
    """(N, d), for comparing images: the standardised vectors if the backbone is frozen, and otherwise `features`."""
    probabilities: Tensor
    """(N, classes)."""
    confidence: Tensor
    """(N,): the estimated probability that the most probable class is correct."""


class ImageClassifier(nn.Module):
    """A network, with the source's statistics of the encoder's vectors. The attribute names are checkpoint keys."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, recipe: ImageRecipe, network: Network, vector_width: int, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.recipe, self.network, self.preprocessing = recipe, network, preprocessing
        self.register_buffer("mean", torch.zeros(vector_width))
        self.register_buffer("deviation", torch.ones(vector_width))
        self.calibrator: Calibrator | None = None

    def fit_statistics(self, vectors: Tensor) -> None:
        """Sets `mean` and `deviation` from the source's `vectors` (N, vector_width)."""
        if vectors.numel():
            deviation, mean = torch.std_mean(vectors.float(), 0)
            self.mean.copy_(mean)
            self.deviation.copy_(deviation.where(deviation > 1e-4, 1))

    def standardise_vectors(self, vectors: Tensor) -> Tensor:
        return (vectors.to(self.mean) - self.mean) / self.deviation

    def create_batch(self, images: Tensor | None, vectors: Tensor, grids: Tensor) -> Batch:
        """A trainable backbone reads `images`, RGB in [0, 1]. Otherwise the blocks read the encoder's `grids`."""
        x = normalise_images(images, self.preprocessing) if self.network.backbone and images is not None else grids
        return Batch(x.to(self.mean), fixed_features=self.standardise_vectors(vectors))

    def classify_batch(self, batch: Batch) -> InferenceOutput:
        """All of inference after the encoder. It uses only tensor operations on each row, so it can be exported."""
        outputs = self.network.forward(batch)
        probabilities = outputs.logits.softmax(1)
        embeddings = outputs.features if self.network.backbone or batch.fixed_features is None else batch.fixed_features
        confidence = self.calibrator(embeddings, probabilities) if self.calibrator else probabilities.amax(1)
        return InferenceOutput(outputs.features, embeddings, probabilities, confidence)


def build_encoder(builder: ModelBuilder, recipe: ImageRecipe, backbone: Backbone) -> Encoder:
    descriptor = builder.build_part("features", recipe.features, Descriptor, channels=3) if recipe.features else None
    return Encoder(recipe, backbone if backbone.frozen else None, descriptor, backbone.preprocessing)


def build_classifier(
    builder: ModelBuilder, recipe: ImageRecipe, backbone: Backbone, encoder: Encoder, class_count: int
) -> ImageClassifier:
    """A frozen `backbone` belongs to `encoder`, and a trainable one to the classifier."""
    trainable, pooled_width = (None, 0) if backbone.frozen else (backbone, backbone.pooled_width)
    network = builder.build_network(nn.Identity(), trainable, backbone.width, pooled_width, class_count, encoder.width)
    classifier = ImageClassifier(recipe, network, encoder.width, backbone.preprocessing)
    classifier.calibrator = build_calibrator(recipe, classifier, class_count)
    return classifier


def build_calibrator(recipe: Recipe, classifier: ImageClassifier, class_count: int) -> Calibrator | None:
    if recipe.calibrator is None:
        return None
    width = classifier.network.width if classifier.network.backbone else len(classifier.mean)
    return ModelBuilder(recipe).build_part(
        "calibrator", recipe.calibrator, Calibrator, features=width, classes=class_count
    )
