"""Reads a CSV file of image paths and class names, and matches its rows to images."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from zoo.core.errors import ZooError
from zoo.core.io.labels.csv_records import CsvHeader, iterate_header_candidates, parse_records, read_lines
from zoo.core.io.location import wrap_read_errors
from zoo.core.io.tables import unescape_formula

# Groups of normalised column names, in order of preference.
PATH_COLUMNS = (
    {"path", "filepath", "imagepath", "imgpath"},
    {"file", "filename", "image", "imagename", "imagefile", "img", "chip"},
    {"imageid", "chipid", "id", "name"},
)
LABEL_COLUMNS = (
    {"classname", "labelname", "categoryname"},
    {"label", "labels"},
    {"class", "category", "landcover", "landuse"},
    {"classid", "labelid", "categoryid", "target"},
)
SPLIT_COLUMNS = ({"split", "subset", "set", "partition"},)
PREDICTION_COLUMNS = ["path", "label", "confidence"]

type PathKey = tuple[str, ...]


class UnusableTableError(ZooError):
    """A table's columns are not those of image labels."""


class LabelRow(NamedTuple):
    line_number: int
    path: str
    label: str | None
    """None if the cell is empty."""
    split: str | None
    """None if the cell is empty, or the table has no such column."""


def read_image_labels(location: str | os.PathLike[str], image_paths: Sequence[str | Path]) -> list[str | None]:
    """Returns the class name that the table at `location` gives each of `image_paths`, or None if it gives none.

    Rows with an empty label are ignored. `match_label_rows` describes how a row's path is resolved.
    """
    table_path = Path(location).expanduser()
    rows = [row for row in read_label_rows(table_path) if row.label]
    matches = match_label_rows(rows, image_paths, table_path)
    return [matches[index].label if index in matches else None for index in range(len(image_paths))]


def read_label_rows(table_path: Path) -> list[LabelRow]:
    """Returns the rows of a CSV file that has a path column, a label column and optionally a split column."""
    with wrap_read_errors(table_path, "a table"):
        lines = read_lines(table_path)
        for header in iterate_header_candidates(lines):
            path_index, label_index = _find_column(header, PATH_COLUMNS), _find_column(header, LABEL_COLUMNS)
            if path_index is not None and label_index is not None:
                break
        else:
            raise UnusableTableError(f"{table_path} has no header with a path and a label. Start it with path,label.")
        records = parse_records(lines, header, table_path.name)
    split_index, rows = _find_column(header, SPLIT_COLUMNS), []
    for line_number, cells in records.items():
        path, label = unescape_formula(cells[path_index]), unescape_formula(cells[label_index])
        if label and not path:
            raise ZooError(f"Line {line_number} of {table_path} has the label {label!r} and no path. Add or remove it.")
        if path:
            rows.append(LabelRow(line_number, path, label or None, None if split_index is None else cells[split_index]))
    return rows


def is_prediction_table(table_path: Path) -> bool:
    """Returns whether the file has the header that `zoo predict` writes."""
    with wrap_read_errors(table_path, "a table"):
        return any(header.columns == PREDICTION_COLUMNS for header in iterate_header_candidates(read_lines(table_path)))


def match_label_rows(
    rows: Sequence[LabelRow], image_paths: Sequence[str | Path], table_path: Path
) -> dict[int, LabelRow]:
    """Returns the `rows` by index into `image_paths`. Raises unless each row denotes exactly one image.

    A row's path is absolute, relative to the table or to the working directory, or the last components of an image's
    path, such as its file name. The extension may be omitted.
    """
    index = _ImageIndex(image_paths)
    matches: dict[int, LabelRow] = {}
    for row in rows:
        indices, row_description = index.find_images(row.path, table_path.parent), _describe_row(row, table_path)
        if not indices:
            raise ZooError(
                f"{row_description}, which is not among the {len(image_paths):,} images, such as {image_paths[0]}. "
                "Correct the path, or remove the line."
            )
        if len(indices) > 1:
            raise ZooError(
                f"{row_description}, which matches both {image_paths[indices[0]]} and {image_paths[indices[1]]}. "
                "Give more of the path."
            )
        previous = matches.setdefault(indices[0], row)
        if (previous.label, previous.split) != (row.label, row.split):
            raise ZooError(
                f"{row_description}, to which line {previous.line_number} gives another label or split. "
                "An image has one class: remove one of the lines."
            )
    return matches


class _ImageIndex:
    """Finds images by their absolute path, or by its last components."""

    def __init__(self, image_paths: Sequence[str | Path]) -> None:
        self._indices_by_key: defaultdict[PathKey, list[int]] = defaultdict(list)
        for index, path in enumerate(image_paths):
            *directories, name = _split_path(_make_absolute(path))
            for file_name in {name, name.rpartition(".")[0] or name}:
                for start in range(len(directories) + 1):
                    self._indices_by_key[(*directories[start:], file_name)].append(index)

    def find_images(self, path: str, table_directory: Path) -> list[int]:
        path = os.path.expanduser(path.replace("\\", "/"))  # noqa: PTH111  (Path raises for an unknown "~name".)
        for candidate in (_make_absolute(table_directory / path), _make_absolute(path), path):
            if indices := self._indices_by_key.get(_split_path(candidate)):
                return indices
        return []


def _make_absolute(path: str | Path) -> str:
    """Removes ".." without resolving symbolic links, which would lose the names that the user sees."""
    return os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111


def _split_path(path: str) -> PathKey:
    """macOS stores file names in decomposed form, and spreadsheets in composed form."""
    return tuple(part for part in Path(unicodedata.normalize("NFC", path)).parts if part != "..")


def _find_column(header: CsvHeader, key_groups: Sequence[set[str]]) -> int | None:
    return next((index for keys in key_groups for index in header.find_columns(keys)), None)


def _describe_row(row: LabelRow, table_path: Path) -> str:
    return f"Line {row.line_number} of {table_path} names {row.path!r}"
