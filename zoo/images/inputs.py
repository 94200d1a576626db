"""The schema of inputs.json, which locates a run's images for `zoo suggest`. It is not part of the checkpoint."""

import json
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from zoo.cards.checkpoint import read_json
from zoo.cards.files import INPUTS_FILE
from zoo.core.config import Config
from zoo.core.errors import ZooError
from zoo.core.images.folder import Folder
from zoo.core.pixels.scene import parse_band_list
from zoo.images.train_labels import list_label_tables
from zoo.models.arguments import ClassRenames


class FolderRecord(Config):
    """The fields of a `Folder` that select images and bands."""

    path: str
    """An absolute path, or a registered dataset's name."""
    labels: str | None = None
    bands: tuple[int | str, ...] = ()
    classes: dict[str, str] | None = None

    @classmethod
    def from_argument(cls, data: Any, labels: Any = None) -> Self | None:
        """Returns None for images in memory."""
        if not isinstance(data, str | PathLike | Folder):
            return None
        folder = data if isinstance(data, Folder) else Folder(data)
        folder = replace(folder, labels=next(iter(list_label_tables(labels)), folder.labels))
        return cls(
            path=make_absolute(folder.path),
            labels=make_absolute(folder.labels) if folder.labels else None,
            bands=tuple(parse_band_list(folder.bands)),
            classes=dict(folder.classes) if folder.classes else None,
        )

    def to_argument(self) -> Folder | str:
        if not (self.labels or self.bands or self.classes):
            return self.path
        return Folder(self.path, self.classes, labels=self.labels, bands=self.bands or None)


class ImageInputs(Config):
    """The arguments of `zoo.create` that name data. None stands for data in memory."""

    target: FolderRecord | None = None
    sources: tuple[FolderRecord | None, ...] = ()
    train_labels: tuple[str | None, ...] = ()
    class_map: dict[str, str | None] = {}

    @classmethod
    def from_arguments(
        cls, target: Any, labels: Any, sources: Sequence[Any], train_labels: Any, renames: ClassRenames
    ) -> Self:
        tables = list_label_tables(train_labels)
        return cls(
            target=FolderRecord.from_argument(target, labels),
            sources=tuple(map(FolderRecord.from_argument, sources)),
            train_labels=tuple(make_absolute(table) if isinstance(table, str | PathLike) else None for table in tables),
            class_map=dict(renames),
        )

    @classmethod
    def read(cls, run_directory: Path | None) -> Self:
        """Returns an empty record if the directory has none."""
        if run_directory is None or not (path := run_directory / INPUTS_FILE).is_file():
            return cls()
        return cls.parse(read_json(path), f"{path} is not valid")

    def write(self, output_directory: Path) -> None:
        # Unlike pydantic's serialiser, `json` escapes the surrogates of a path that is not valid Unicode.
        (output_directory / INPUTS_FILE).write_text(json.dumps(self.model_dump(), indent=2) + "\n")

    def locate_target(self) -> Folder | str:
        if self.target is None or (Path(self.target.path).is_absolute() and not Path(self.target.path).exists()):
            problem = f"{self.target.path} has moved" if self.target else "The run does not record its images"
            raise ZooError(f"{problem}. Give the images to select from with --target (target=...).")
        return self.target.to_argument()


def make_absolute(location: str | PathLike[str]) -> str:
    """Returns a `location` that is no file or directory unchanged, as it is a registered dataset's name."""
    path = Path(location).expanduser()
    return str(path.absolute() if path.exists() else location)
