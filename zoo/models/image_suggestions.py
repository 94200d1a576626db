"""The result of active learning on images: a table to fill in, and a contact sheet."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from PIL import Image, ImageOps

from zoo.core import distributed
from zoo.core.errors import ZooError
from zoo.core.images.predictions import TABLE_FORMATS, escape_path
from zoo.core.io.atomic import check_output_file, stage_directory
from zoo.core.io.labels.classes import PREDICTED_CLASS_FIELD
from zoo.core.io.tables import write_csv
from zoo.core.legend import Legend
from zoo.core.raster.cube import FloatArray
from zoo.report.page import create_template_environment, escape_surrogates

THUMBNAIL_SIZE = 256


@dataclass(frozen=True, eq=False, repr=False)
class ImageSuggestions:
    """The images to label next, the most useful first."""

    paths: list[str]
    """The path of each image, or its index if it is not a file."""
    guesses: list[str]
    """The name of each image's predicted class."""
    confidence: FloatArray
    """The confidence in each predicted class."""
    legend: Legend
    """The model's classes."""
    load_image: Callable[[int], Image.Image]
    """Returns the image for an index into `paths`."""

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a CSV file with an empty `label` column, and a contact sheet with the suffix .html.

        It never overwrites either.
        """
        distributed.run_on_rank_zero(lambda: self._write_files(check_new_table(path)))

    def _write_files(self, table_path: Path) -> None:
        sheet_name, confidence = table_path.with_suffix(".html").name, self.confidence.tolist()
        rows = [
            (escape_path(path), "", guess, round(value, 3))
            for path, guess, value in zip(self.paths, self.guesses, confidence, strict=True)
        ]
        thumbnails = (ImageOps.contain(self.load_image(index), (THUMBNAIL_SIZE,) * 2) for index in range(len(self)))
        html = (
            create_template_environment("zoo.report")
            .get_template("suggestions.html.jinja")
            .render(
                table_name=table_path.name,
                class_names=self.legend.names,
                images=zip(thumbnails, self.paths, self.guesses, confidence, strict=True),
            )
        )
        with stage_directory(table_path.parent, [table_path.name, sheet_name], overwrite=False) as staging_directory:
            write_csv(staging_directory / table_path.name, ("path", "label", PREDICTED_CLASS_FIELD, "confidence"), rows)
            (staging_directory / sheet_name).write_text(escape_surrogates(html), encoding="utf-8")

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        return f"ImageSuggestions({len(self)} images)"


def check_new_table(path: str | PathLike[str]) -> Path:
    """Returns `path` as a `Path`. Raises `ZooError` unless it ends in .csv, and it and its contact sheet are new."""
    table_path = check_output_file(path, True, TABLE_FORMATS)
    for existing_path in filter(Path.exists, (table_path, table_path.with_suffix(".html"))):
        raise ZooError(f"{existing_path} already exists, and suggestions never replace a file. Choose another path.")
    return table_path
