"""The schema of config.json, which suffices to rebuild a model and repeat its run. It has no paths or positions."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from zoo.core.config import Config
from zoo.core.images.chip import ChipConfig
from zoo.core.legend import Legend
from zoo.core.metrics import format_summary
from zoo.core.pixels.splits import MaskRole, SplitConfig
from zoo.core.raster.bands import BandConfig
from zoo.core.recipe import ImageRecipe, PixelRecipe

FORMAT_VERSION = 2

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
"""A hexadecimal SHA-256."""


class DataRecord(Config):
    """A scene or image dataset that the model was trained on. `name` is None for the user's own files."""

    role: Literal["target", "source"]
    name: str | None = None
    credit: str | None = None


class SplitRecord(SplitConfig):
    """The training split of one scene, for this model or for its pretrained checkpoint."""

    scene: Digest
    size: tuple[PositiveInt, PositiveInt]
    """The scene's row and column counts, which rule out most other scenes without reading their data."""
    pixels: Digest
    """The digest of the training pixels' positions and classes. The labels, split config and `seed` reproduce them."""
    set_aside: Digest | None = None
    """The digest of the labels that are in neither the training set nor the test set."""
    masks: tuple[MaskRole, ...] = ()
    """The roles of the split's masks. The masks are not stored, so repeating the run requires them again."""
    seed: NonNegativeInt


class ResultRecord(Config):
    oa: float
    aa: float
    kappa: float
    samples: int
    cross_validated: bool = False
    area_weighted_oa: float | None = Field(None, exclude_if=lambda value: value is None)

    def format_summary(self) -> str:
        return format_summary(**dict(self))


class RunRecord(Config):
    """How the weights were trained and evaluated."""

    seed: NonNegativeInt
    protocol: str
    data: tuple[DataRecord, ...]
    lessons: tuple[SplitRecord, ...] = ()
    """The split records, with the target's first."""
    started_from: Digest | None = None
    """The SHA-256 of the pretrained checkpoint's weights."""
    result: ResultRecord | None = None


class ModelConfig(Config):
    format_version: Literal[1, 2] = 2
    method: str
    recipe_name: str
    recipe: Annotated[PixelRecipe | ImageRecipe, Field(discriminator="task")]
    legend: Legend
    bands: BandConfig | None = None
    chips: ChipConfig | None = Field(None, exclude_if=lambda value: value is None)
    """For images: their bands and scale. If it is None, each image is converted to RGB independently."""
    backbone_revision: Annotated[str, Field(pattern=r"^\w[\w.-]{0,127}$")] | None = None
    """The revision of the backbone's published weights. A frozen backbone's weights are not stored."""
    packages: dict[str, Annotated[str, Field(pattern=r"^\w[\w .-]{0,127}$")]] = {}
    """Maps the "kind name" of each third-party part to its package."""
    run: RunRecord | None = None
    weights_sha256: Digest | None = None

    @model_validator(mode="after")
    def _check_bands_match_task(self) -> Self:
        if (self.bands is None) == (self.recipe.task == "pixels"):
            raise ValueError("`bands` must be set if, and only if, the task is 'pixels'")
        return self
