"""The accuracy and the class areas of a map, and the files that report them."""

import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zoo.cards.files import CONFIG_FILE, REPORT_FILES
from zoo.core import distributed, notebook
from zoo.core.errors import ZooError
from zoo.core.estimation import Estimate
from zoo.core.io.atomic import check_writable, stage_directory
from zoo.core.io.tables import write_csv
from zoo.core.raster.cube import IntArray
from zoo.models.inputs import check_inputs_preserved
from zoo.report.page import create_template_environment, escape_surrogates

AREAS_FILE = "areas.csv"
ACCURACY_FILES = (*REPORT_FILES, AREAS_FILE)
AREA_COLUMNS = (
    *("class_id", "class_name", "mapped_ha", "estimated_ha", "ci95_ha"),
    *("users_accuracy", "producers_accuracy"),
)


class ClassAccuracy(NamedTuple):
    """One class's area and accuracy. A figure that the labels cannot support is None."""

    id: int | None
    """None for the unclassified pixels, and for a name that the map lacks."""
    name: str
    colour: str | None
    mapped_percent: float
    """The percentage of the map's area that is mapped as this class."""
    estimated_percent: Estimate | None
    """The percentage that truly is this class."""
    users_accuracy: Estimate | None
    """The percentage of the area mapped as this class that truly is."""
    producers_accuracy: Estimate | None
    """The percentage of the class's true area that is mapped as it."""


class StratumCounts(NamedTuple):
    name: str
    area_percent: float
    drawn: int
    labelled: int


@dataclass(frozen=True, eq=False, repr=False)
class MapAccuracy:
    """The result of `zoo.evaluate_map`. Accuracies are in percent, and each `Estimate` has `value` and `ci95`."""

    map_name: str
    overall_accuracy: Estimate | None
    """Over the pixels that have a class."""
    classes: list[ClassAccuracy]
    """The map's classes, then those that only the labels have, then any unclassified pixels."""
    total_ha: float | None
    """The area of the pixels with data, or None if the map is not georeferenced."""
    confusion: IntArray
    """Label counts in the order of `classes`, with true classes in rows and mapped classes in columns."""
    area_confusion: NDArray[np.float64] | None
    """The same matrix as estimated percentages of the map's area. None without a probability sample."""
    strata: list[StratumCounts]
    """Empty if the labels are not a probability sample."""
    notes: list[str]
    inputs: tuple[Path, ...] = ()
    """The files that `save` never replaces."""

    @property
    def is_probability_sample(self) -> bool:
        """Whether the labels are a sample of `zoo.draw_sample`. If not, the accuracies are plain label counts."""
        return bool(self.strata)

    @property
    def samples(self) -> int:
        """The number of labels that were scored."""
        return int(self.confusion.sum())

    def to_dict(self) -> dict[str, Any]:
        """Returns the content of metrics.json."""
        return {
            "map": self.map_name,
            "probability_sample": self.is_probability_sample,
            **_flatten_estimate(self.overall_accuracy, "oa", "oa_ci95"),
            "samples": self.samples,
            "total_ha": self.total_ha,
            "per_class": [self._describe_class(item) for item in self.classes],
            "confusion": self.confusion.tolist(),
            "area_confusion": None if self.area_confusion is None else self.area_confusion.tolist(),
            "strata": [stratum._asdict() for stratum in self.strata],
            "notes": self.notes,
        }

    def save(self, directory: str | PathLike[str], overwrite: bool = False) -> Path:
        """Writes report.html, metrics.json and areas.csv, and returns the directory."""
        output_directory = Path(directory).expanduser()
        distributed.run_on_rank_zero(lambda: self._write_files(output_directory, overwrite))
        return output_directory

    def format_headline(self) -> str:
        """Returns one sentence with the overall accuracy and the labels that it rests on."""
        accuracy = format_estimate(self.overall_accuracy, decimals=2)
        if self.is_probability_sample:
            return f"Overall accuracy of {self.map_name}: {accuracy} (95% interval), from {self.samples:,} points."
        return f"Agreement of {self.map_name} with {self.samples:,} labels, as a plain count: {accuracy}."

    def format_table(self) -> list[list[str]]:
        """Returns a header and one row for each class, as text."""
        unit, scale = ("%", 1.0) if self.total_ha is None else ("ha", self.total_ha / 100)
        decimals = int(np.clip(3 - np.log10(100 * scale) // 1, 0, 4))
        table = [["Class", f"Mapped ({unit})", f"Estimated ({unit})", "User's (%)", "Producer's (%)"]]
        for item in self.classes:
            areas = Estimate(item.mapped_percent), item.estimated_percent
            area_cells = [format_estimate(area and area.scale(scale), decimals) for area in areas]
            table.append(
                [item.name, *area_cells, *map(format_estimate, (item.users_accuracy, item.producers_accuracy))]
            )
        return table if self.is_probability_sample else [row[:2] + row[3:] for row in table]

    def __repr__(self) -> str:
        table = self.format_table()
        name_width, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = ["  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]) for name, *cells in table]
        return "\n".join([self.format_headline(), "", *lines])

    def _repr_html_(self) -> str:
        (header, *rows), colours = self.format_table(), [item.colour for item in self.classes if item.colour]
        return notebook.render_panels(self.format_headline(), notebook.render_table(header, rows, colours))

    def _describe_class(self, item: ClassAccuracy) -> dict[str, Any]:
        scale = self.total_ha and self.total_ha / 100
        estimated_ha = item.estimated_percent.scale(scale) if scale and item.estimated_percent else None
        return {
            "class_id": item.id,
            "class_name": item.name,
            "mapped_ha": scale and item.mapped_percent * scale,
            **_flatten_estimate(estimated_ha, "estimated_ha", "ci95_ha"),
            "mapped_percent": item.mapped_percent,
            **_flatten_estimate(item.estimated_percent, "estimated_percent", "ci95_percent"),
            **_flatten_estimate(item.users_accuracy, "users_accuracy", "users_ci95"),
            **_flatten_estimate(item.producers_accuracy, "producers_accuracy", "producers_ci95"),
        }

    def _write_files(self, output_directory: Path, overwrite: bool) -> None:
        check_accuracy_directory(output_directory, overwrite)
        check_inputs_preserved(self.inputs, output_directory, ACCURACY_FILES)
        content, template = (
            self.to_dict(),
            create_template_environment("zoo.report").get_template("accuracy.html.jinja"),
        )
        html = escape_surrogates(template.render(accuracy=self, format_estimate=format_estimate))
        rows = [[_round_cell(row[column]) for column in AREA_COLUMNS] for row in content["per_class"]]
        with stage_directory(output_directory, ACCURACY_FILES, overwrite) as staging_directory:
            (staging_directory / "report.html").write_text(html, encoding="utf-8")
            (staging_directory / "metrics.json").write_text(json.dumps(content, indent=2) + "\n")
            write_csv(staging_directory / AREAS_FILE, AREA_COLUMNS, rows)


def check_accuracy_directory(output_directory: Path, overwrite: bool) -> None:
    """Raises if `MapAccuracy.save` could not write there."""
    if (output_directory / CONFIG_FILE).exists():
        raise ZooError(
            f"{output_directory} is a run directory, whose own report would be replaced. "
            f"Choose another output directory, such as {output_directory / 'accuracy'}."
        )
    check_writable(output_directory, ACCURACY_FILES, overwrite)


def format_estimate(estimate: Estimate | None, decimals: int = 1) -> str:
    if estimate is None:
        return "-"
    return " ± ".join(f"{number:,.{decimals}f}" for number in estimate if number is not None)


def _flatten_estimate(estimate: Estimate | None, *keys: str) -> dict[str, float | None]:
    return dict(zip(keys, estimate or (None, None), strict=True))


def _round_cell(cell: Any) -> Any:
    return float(f"{cell:.8g}") if isinstance(cell, float) else cell
