"""The recipe: a model's parts, objective and training settings, as plain data."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from zoo.core.config import Config, PartConfig, Proportion, Width


class ObjectiveTerm(Config):
    """One named term of the objective: weight · schedule · part."""

    part: PartConfig
    """The loss, or the alignment if `on` is "both"."""
    on: Literal["target", "source", "unlabelled", "both"]
    """The batch that the part receives: labelled target, source or unlabelled target. "both" is the last two."""
    weight: NonNegativeFloat | None = None
    """The factor on the part's value. It defaults to the part's `default_weight`."""
    start: Annotated[float, Field(ge=0, lt=1)] = 0
    """The fraction of the steps after which the term becomes active."""
    ramp: bool = False
    """Whether the weight rises from 0 along a sigmoid, beginning at `start`."""
    stand_in: bool = False
    """Whether the term is used only when there is no source."""

    @property
    def kind(self) -> str:
        """The registry kind of `part`."""
        return "alignment" if self.on == "both" else "loss"


LayerName = Literal["mapping", "backbone", "blocks", "neck", "head", "objective"]
"""A stage of the network, or "objective" for the parameters of the terms, such as a discriminator's."""


class UpdateConfig(Config):
    """One parameter update within a training step: a forward pass, then an optimiser step on some layers."""

    terms: dict[str, float] | None = None
    """The terms to minimise, each with a factor on its weight. It defaults to all terms.

    A name that is not in the run's objective is ignored. A term that no update lists is added to the first update.
    """
    moves: list[LayerName] = list(get_args(LayerName))
    """The layers to update. "objective" is the parameters of the terms, such as a discriminator's."""
    repeats: Annotated[int, Field(ge=1, le=100)] = 1
    """The number of times that the update runs per step, each with a new forward pass."""
    together: bool = False
    """Whether it shares the forward pass, optimiser step and `repeats` of the previous update."""
    pause: tuple[Proportion, Proportion] = (0, 0)
    """The start and end, as fractions of the steps, of an interval in which the update is skipped."""


class TrainingConfig(Config):
    """The settings of the training loop."""

    steps: Annotated[int, Field(ge=0, le=10_000_000)]
    """The number of training steps. It may be 0 only if `objective` is empty."""
    batch: Annotated[int, Field(ge=2, le=65536)]
    """The number of samples per step from each domain."""
    optimizer: Literal["sgd", "adam", "adamw"] = "sgd"
    """The PyTorch optimiser."""
    lr: PositiveFloat
    """The base learning rate, which `schedule` scales."""
    backbone_lr: NonNegativeFloat = 1
    """The backbone's learning rate, as a multiple of `lr`."""
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    """The momentum of SGD. The other optimisers ignore it."""
    nesterov: bool = False
    """Whether SGD uses Nesterov momentum."""
    weight_decay: NonNegativeFloat = 0
    """The optimiser's weight decay."""
    schedule: Literal["constant", "one-cycle", "inverse", "halving"] = "constant"
    """The learning-rate schedule."""
    decay: NonNegativeFloat = 10
    """The rate of the "inverse" schedule, or the number of equal stages of the "halving" schedule."""
    joint: bool = False
    """Whether source and unlabelled batches that use the same network share a forward pass and batch statistics."""
    # It is not dumped at 0, so that it changes the key of no stored result or training state.
    statistics_batches: Annotated[int, Field(ge=0, le=100_000, exclude_if=lambda count: count == 0)] = 0
    """The number of target batches, after the last step, whose mean statistics replace the norms' running averages."""
    updates: Annotated[list[UpdateConfig], Field(max_length=16)] = []
    """The updates of each step, in order. By default, one update minimises all terms over all layers."""


class NeckConfig(Config):
    """A linear bottleneck between the pooled features and the head."""

    width: Width | Literal["classes"] = 256
    """The number of output features. "classes" sets it to the number of classes."""
    layer_norm: bool = False
    """Whether a layer norm precedes the linear layer."""
    batch_norm: bool = False
    """Whether a batch norm follows the linear layer."""
    relu: bool = False
    """Whether a ReLU follows the linear layer."""
    dropout: Proportion = 0
    """The dropout probability of the output features."""


class Recipe(Config):
    """The settings that both tasks share."""

    TRAINING_ONLY: ClassVar[set[str]] = {"sampler", "objective", "training"}
    """The fields that do not affect inference."""

    task: str
    """The task: "pixels" or "images"."""
    corrector: PartConfig | None = None
    """For pixels: the part that brings the values of another date or site to those of the model's scene."""
    features: PartConfig | None = None
    """The part that computes fixed features from the data, without gradients, as input to the network."""
    mapping: PartConfig | None = None
    """A block before the backbone. Each scene has a separate instance, so scenes may differ in band count."""
    backbone: PartConfig
    """The main feature extractor, which returns a feature map and a pooled vector."""
    blocks: Annotated[list[Annotated[list[PartConfig], Field(min_length=1, max_length=16)]], Field(max_length=32)] = []
    """Sequential stages after the backbone. The blocks of a stage run in parallel, and are concatenated."""
    norm: PartConfig | None = None
    """The normalisation layer of the backbone and blocks. If it is not set, each part uses its default."""
    neck: NeckConfig | None = None
    """A linear bottleneck before the head."""
    head: PartConfig = PartConfig(name="linear")
    """The part that maps features to logits."""
    feature_classifier: PartConfig | None = None
    """For pixels: a classifier that reads `features` directly. Its probabilities are averaged with the network's."""
    calibrator: PartConfig | None = None
    """For images: the part that estimates the confidence. Without one, it is the network's highest probability."""
    sampler: PartConfig = PartConfig(name="random")
    """The part that selects the samples of each labelled batch."""
    objective: dict[str, ObjectiveTerm]
    """The terms, by name, whose weighted sum is minimised."""
    training: TrainingConfig
    """The step count, batch size, optimiser and schedule."""
    refiner: PartConfig | None = None
    """The part that refines the class probabilities, using neighbouring pixels or similar images."""

    @field_validator("blocks", mode="before")
    @classmethod
    def _normalise_stages(cls, stages: Any) -> Any:
        """Wraps each single block in a list, and drops empty stages."""
        stages = stages if isinstance(stages, list | tuple) else [stages]
        return [stage if isinstance(stage, list | tuple) else [stage] for stage in stages if stage]

    @model_validator(mode="after")
    def _check_step_count(self) -> Self:
        if self.objective and not self.training.steps:
            raise ValueError("with 0 at training.steps, the objective would train nothing. Set it to 1 or more")
        return self

    def dump_for_key(self) -> dict[str, Any]:
        """Returns the recipe as JSON values that identify stored results and training states."""
        # Those were first stored without these fields, which therefore count only if they are set.
        defaults = {
            "calibrator": None,
            "corrector": None,
            "feature_classifier": None,
            "shared_head": False,
            "stride": 1,
        }
        unset = {name for name, default in defaults.items() if getattr(self, name, default) == default}
        return self.model_dump(mode="json", exclude=unset)

    def iterate_parts(self) -> Iterator[tuple[str, PartConfig]]:
        """Yields the kind and config of every part in the recipe."""
        for field_name, kind in PART_FIELDS.items():
            if part := getattr(self, field_name):
                yield kind, part
        yield from (("block", block) for stage in self.blocks for block in stage)
        yield from ((term.kind, term.part) for term in self.objective.values())


PART_FIELDS = {
    "corrector": "corrector",
    "features": "features",
    "mapping": "block",
    "backbone": "backbone",
    "norm": "norm",
    "head": "head",
    "feature_classifier": "classifier",
    "sampler": "sampler",
    "refiner": "refiner",
    "calibrator": "calibrator",
}
"""The recipe fields that hold a single part, and the kind of that part."""


class PixelRecipe(Recipe):
    """A recipe for the pixels task."""

    TRAINING_ONLY = Recipe.TRAINING_ONLY | {"flips", "noise", "gain", "speckle", "views", "source_shots", "shared_head"}

    task: Literal["pixels"] = "pixels"
    calibrator: None = None
    features: PartConfig
    """The transform from a scene's spectra to the network's input channels."""
    window: Annotated[int, Field(ge=1, le=33)] = 9
    """The height and width of the network's input window, in pixels."""
    dense: bool = False
    """Whether the network classifies every pixel of its window, instead of the centre pixel only."""
    stride: Annotated[int, Field(ge=1, le=8)] = 1
    """Beside a `feature_classifier`, a dense network maps every `stride`-th row and column, which is faster."""
    flips: bool = False
    """Whether training windows are randomly flipped and rotated by multiples of 90°."""
    noise: NonNegativeFloat = 0
    """The standard deviation of a Gaussian offset that is added to each channel of a training window."""
    gain: Proportion = 0
    """Each training window is multiplied by a uniform random factor between 1 − `gain` and 1 + `gain`."""
    speckle: NonNegativeFloat = 0
    """The standard deviation of the Gaussian noise that is added to each value of a training window."""
    views: Annotated[int, Field(ge=0)] = 0
    """If not 0, each unlabelled window has two views, with this many channels (half at most) shifted by one pixel."""
    source_shots: Annotated[int, Field(ge=1)] = 200
    """The maximum number of pixels per class that are drawn from each source scene that has its own head."""
    shared_head: bool = False
    """Whether a source with the bands and classes of a labelled target trains the target's head, and not its own.

    The sources of an unlabelled target always do.
    """


class ImageRecipe(Recipe):
    """A recipe for the images task."""

    TRAINING_ONLY = Recipe.TRAINING_ONLY | {"augment", "class_prior", "refiner", "distillation", "baseline"}

    task: Literal["images"] = "images"
    corrector: None = None
    mapping: None = None
    feature_classifier: None = None
    grid: Annotated[int, Field(ge=1, le=32)] = 4
    """The height and width to which a frozen backbone's feature map is pooled for the blocks."""
    int8: bool | Literal["avx2"] = False
    """Whether a frozen backbone's linear layers run in int8 on CPUs with AVX-512 VNNI. "avx2" adds those with AVX2."""
    augment: bool = False
    """Whether training images are randomly cropped and flipped. It requires a trainable backbone."""
    class_prior: Literal["unknown", "uniform"] = "unknown"
    """The target's class distribution. "uniform" declares that every class occurs, about equally often."""
    distillation: Annotated[float, Field(gt=0, le=100)] = 1
    """The number of further steps that train the network on the refiner's labels, as a multiple of `training.steps`."""
    baseline: bool = True
    """Whether the report also trains the recipe without the target, to show the effect of adaptation."""


RECIPE_TYPES: dict[str, type[Recipe]] = {"pixels": PixelRecipe, "images": ImageRecipe}
