"""The schema of split.json, which lists a model's training pixels or images. It is never published."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field

from zoo.cards.checkpoint import read_json
from zoo.cards.config import Digest
from zoo.cards.files import SPLIT_FILE
from zoo.core.config import Config
from zoo.core.pixels.georeference import Georeference

Index = Annotated[int, Field(ge=0, lt=2**31)]
PixelTable = list[tuple[Index, Index, Index]]
"""The row, column and class id of each pixel."""


class SplitFile(Config):
    format_version: Literal[1] = 1

    @classmethod
    def read(cls, directory: Path | None) -> Self | None:
        """Returns the split.json in `directory`, or None if there is none."""
        if directory and (path := directory / SPLIT_FILE).is_file():
            return cls.parse(read_json(path), f"{path} is not valid")
        return None

    def serialise(self) -> dict[str, bytes]:
        """Returns the file's content under its name."""
        return {SPLIT_FILE: self.model_dump_json().encode()}


class ScenePixels(Config):
    scene: Digest
    pixels: PixelTable


class SceneLocation(Config):
    """Where the target scene was opened from, so that `zoo suggest` can open it again."""

    cube: "str | tuple[SceneLocation, ...]"
    """An absolute path with an optional `:variable`, a dataset's name, or the members of a stack."""
    axes: str | None = None
    bands: tuple[int | str, ...] | None = None
    mask: str | None = None
    """An absolute path with an optional `:selector`."""
    nodata: float | None = None
    wavelengths: tuple[float | None, ...] | None = None
    keep_bad_bands: bool = False
    mosaic: bool = Field(False, exclude_if=lambda value: not value)


class SourceLocation(Config):
    """Where a source scene and its labels were opened from, so that `zoo suggest` can print them in the next fit."""

    scene: SceneLocation
    labels: str | None = None
    """An absolute path with an optional `:selector`, or None for a dataset's own labels."""
    labels_crs: str | None = None
    labels_nodata: float | None = None
    check_values: bool = True


class PixelSplitFile(SplitFile):
    scene: Digest
    place: SceneLocation | None = None
    ground: Georeference | None = None
    train: PixelTable
    set_aside: PixelTable = []
    """The labels that are in neither the training set nor the test set."""
    others: list[ScenePixels] = []
    """The training pixels of source scenes and of the pretrained checkpoint."""
    sources: list[SourceLocation | None] = Field([], exclude_if=lambda value: not value)
    """None for a source that the command line cannot describe, such as an array."""


class ImageSplitFile(SplitFile):
    """The labelled training images of a model and of every checkpoint that it started from."""

    images: tuple[Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")], ...] = ()
    """The first eight bytes of each image's SHA-256, sorted."""
    complete: bool = True
    """False if an earlier checkpoint had no split.json."""
