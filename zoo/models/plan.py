"""The specification of a model before any data is read: its recipe and its pretrained checkpoint."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from zoo.cards.checkpoint import Checkpoint
from zoo.cards.config import ModelConfig
from zoo.core.errors import ZooError
from zoo.core.images.chip import ChipConfig
from zoo.core.legend import Legend
from zoo.core.recipe import ImageRecipe, PixelRecipe
from zoo.core.training import resume
from zoo.registry.allocation_limit import AllocationLimit
from zoo.registry.overrides import get_plugin_packages

ALLOCATION_MARGIN = 32_000_000
"""Values allowed beyond the stored ones, for layers that are built and then replaced, and for unsaved buffers."""


@dataclass(frozen=True)
class ModelPlan[R: (PixelRecipe, ImageRecipe)]:
    method: str
    recipe_name: str
    recipe: R
    pretrained: Checkpoint | None = None
    chips: ChipConfig | None = None
    """For images: their bands and scale, once the data has been opened."""

    @property
    def pretrained_digest(self) -> str | None:
        return self.pretrained.config.weights_sha256 if self.pretrained else None

    @property
    def keeps_backbone(self) -> bool:
        """Whether `pretrained` has this backbone with the same options. A frozen one's weights are not stored."""
        return bool(self.pretrained and self.pretrained.config.recipe.backbone == self.recipe.backbone)

    @property
    def keeps_architecture(self) -> bool:
        """Whether `pretrained` holds all the weights that `recipe` needs for inference."""
        if self.pretrained is None:
            return False
        # A model that is not fitted again keeps the checkpoint's calibrator, whichever the recipe names.
        ignored = self.recipe.TRAINING_ONLY | {"calibrator"} | (set() if self.recipe.refiner else {"refiner"})
        return self.recipe.model_dump(exclude=ignored) == self.pretrained.config.recipe.model_dump(exclude=ignored)

    def register_training(self, seed: int, data_key: Any, revision: str | None = None) -> resume.TrainingSignature:
        """Returns the signature under which a training is saved and resumed.

        `data_key` identifies the training data, and `revision` the backbone's published weights.
        """
        if self.chips and self.chips.formats:
            data_key = [data_key, self.chips.model_dump(mode="json")]
        return resume.register_training(self.recipe.dump_for_key(), seed, data_key, [self.pretrained_digest, revision])

    def limit_allocation(self) -> AbstractContextManager[Any]:
        """Returns a context that bounds the memory for building a model whose sizes come from a checkpoint."""
        if self.pretrained and self.keeps_architecture:
            return AllocationLimit(len(self.pretrained.weights) + ALLOCATION_MARGIN)
        return nullcontext()

    def create_config(self, legend: Legend, **fields: Any) -> ModelConfig:
        return ModelConfig(
            method=self.method,
            recipe_name=self.recipe_name,
            recipe=self.recipe,
            legend=legend,
            chips=self.chips,
            packages=get_plugin_packages(self.method, self.recipe),
            **fields,
        )

    def get_pretrained_config(self) -> ModelConfig:
        """Returns the config of a model that is `pretrained` unchanged, or `pretrained` without its refiner."""
        if self.pretrained is None:
            requirement = (
                "a target scene with labels" if self.recipe.task == "pixels" else "a source of labelled images"
            )
            raise ZooError(f"{self.method} needs {requirement}, or pretrained weights, to know its classes.")
        if not self.keeps_architecture:
            raise ZooError("These settings change the pretrained network. Remove them, or give labelled data and fit.")
        stored = self.pretrained.config
        if "refiner" in self.recipe.TRAINING_ONLY or self.recipe.refiner == stored.recipe.refiner:
            return stored
        run = stored.run.model_copy(update={"result": None}) if stored.run else None
        return stored.model_copy(update={"recipe": stored.recipe.model_copy(update={"refiner": None}), "run": run})
