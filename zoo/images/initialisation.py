"""The initial state of an image classifier, from its recipe, published weights and any pretrained checkpoint."""

from dataclasses import dataclass

from zoo.core.interfaces import Backbone
from zoo.core.legend import Legend
from zoo.core.recipe import ImageRecipe
from zoo.images.encoder import Encoder
from zoo.images.module import ImageClassifier, build_classifier
from zoo.models.plan import ModelPlan
from zoo.models.warm_start import load_matching_weights, warm_start_classifier
from zoo.registry.assembly import ModelBuilder

ImagePlan = ModelPlan[ImageRecipe]

CLASS_SPECIFIC_LAYERS = ("network.head.", "mean", "deviation", "calibrator.")
BACKBONE_PREFIXES = ("encoder.backbone.backbone.", "classifier.network.backbone.")
"""The checkpoint keys of a frozen backbone and of a trainable one."""


@dataclass(frozen=True, eq=False)
class ClassifierInitialiser:
    """Everything that determines a classifier's state before training."""

    plan: ImagePlan
    legend: Legend
    encoder: Encoder
    backbone_revision: str | None

    @property
    def matches_pretrained(self) -> bool:
        """Whether the pretrained checkpoint has this architecture and these classes, so all of it applies."""
        checkpoint = self.plan.pretrained
        return bool(checkpoint and self.plan.keeps_architecture and checkpoint.config.legend.names == self.legend.names)

    def create_classifier(self) -> ImageClassifier:
        """Returns a classifier on the CPU, with the pretrained weights that apply and random ones elsewhere."""
        builder = ModelBuilder(self.plan.recipe)
        backbone = self.encoder.backbone.backbone if self.encoder.backbone else builder.build_backbone(3)
        if not backbone.frozen:
            load_backbone_weights(self.plan, backbone, self.backbone_revision)
        classifier = build_classifier(builder, self.plan.recipe, backbone, self.encoder, len(self.legend))
        self.load_pretrained_layers(classifier)
        return classifier

    def load_pretrained_layers(self, classifier: ImageClassifier) -> None:
        """Layers of another backbone could match by name and shape, so they are skipped."""
        skip = () if self.matches_pretrained else CLASS_SPECIFIC_LAYERS
        warm_start_classifier(
            self.plan, classifier, skip if _has_same_backbone(self.plan) else (*skip, "network.backbone.")
        )


def load_backbone_weights(plan: ImagePlan, backbone: Backbone, revision: str | None = None) -> str | None:
    """Loads the checkpoint's weights for `backbone` where it has them, and the published ones otherwise.

    Returns the published revision that they derive from. A frozen backbone has one only if it is unmodified.
    """
    if not (plan.pretrained and _has_same_backbone(plan)):
        return backbone.fetch_weights(revision)
    revision = plan.pretrained.config.backbone_revision
    if revision and (backbone.frozen or not plan.keeps_backbone):
        revision = backbone.fetch_weights(revision)
    is_modified = any(load_matching_weights(plan, backbone, prefix) for prefix in BACKBONE_PREFIXES)
    return None if is_modified and backbone.frozen else revision


def _has_same_backbone(plan: ImagePlan) -> bool:
    """Whether the checkpoint's backbone has the recipe's name, with any options."""
    return bool(plan.pretrained and plan.pretrained.config.recipe.backbone.name == plan.recipe.backbone.name)
