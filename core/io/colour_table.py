"""Reads a table of class colours: a CSV file, a QGIS style, a QGIS or GDAL colour map, or a mapping."""

import re
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from zoo.core import limits
from zoo.core.colours import COLOUR_FORMS, ColourEntry, ColourTable, parse_colour
from zoo.core.errors import ZooError
from zoo.core.io.labels.categories import COMPONENT_KEYS
from zoo.core.io.labels.classes import normalise_class_value
from zoo.core.io.labels.columns import COLOUR_KEY_PATTERN, normalise_column_name
from zoo.core.io.labels.csv_records import CsvHeader, iterate_header_candidates, parse_records, read_lines
from zoo.core.io.location import wrap_read_errors
from zoo.core.io.qgis_style import STYLE_SUFFIX, parse_style
from zoo.core.io.tables import unescape_formula

CLASS_KEY_PATTERN = re.compile(r"(class|label|category|landcover)?(id|code|value|name|description)?")
COLOUR_MAP_PATTERN = re.compile(r"(\d+(?:\.0+)?)[,\s]+(\d+[,\s]+\d+[,\s]+\d+)(?:[,\s]+\d+(?=[,\s]|$))?(?:[,\s]+(.*))?")
"""A line of a colour map: the id, red, green and blue, and optionally alpha and a name."""

type ColourSource = str | PathLike[str] | Mapping[Any, Any] | ColourTable


def read_colour_table(source: ColourSource) -> ColourTable:
    """`source` is a file, or maps class ids or names to colours, each a string or a tuple (red, green, blue)."""
    if isinstance(source, ColourTable):
        return source
    if isinstance(source, Mapping):
        entries = (_create_entry([key], _format_colour(colour), "colours") for key, colour in source.items())
        return ColourTable("colours", tuple(entries))
    if not isinstance(source, str | PathLike):
        raise ZooError(f"colours must be a path or a mapping such as {{'Water': '#1f78b4'}}; got {source!r}.")
    path = Path(source).expanduser()
    with wrap_read_errors(path, "a colour table"):
        limits.check_limit(path.stat().st_size, limits.MAX_COLOUR_TABLE_BYTES, f"Bytes in {path}", "List only classes.")
        table = ColourTable(path.name, tuple(_read_entries(path)))
    if not table.entries:
        raise ZooError(
            f"{path.name} holds no class colours. Give a CSV file with the columns class and colour, a QGIS style "
            "(.qml) of a paletted or categorised layer, or a colour map with lines of id, red, green and blue."
        )
    return table


def _read_entries(path: Path) -> Iterator[ColourEntry]:
    if path.suffix.lower() == STYLE_SUFFIX:
        for value, label, colour in parse_style(path.read_bytes()).categories:
            yield _create_entry([value, label], colour, path.name)
        return
    lines = read_lines(path)
    for header in iterate_header_candidates(lines):
        if (colour_indices := _find_colour_columns(header)) and (class_indices := _find_class_columns(header)):
            for line_number, cells in parse_records(lines, header, path.name).items():
                keys = [unescape_formula(cells[index]) for index in class_indices]
                if colour := " ".join(normalise_class_value(cells[index]) for index in colour_indices).strip():
                    yield _create_entry(keys, colour, f"Line {line_number} of {path.name}")
            return
    for line_number, line in enumerate(lines, 1):
        if match := COLOUR_MAP_PATTERN.fullmatch(line.strip()):
            yield _create_entry([match[1], match[3]], " ".join(match[2].split()), f"Line {line_number} of {path.name}")


def _find_colour_columns(header: CsvHeader) -> list[int]:
    """Returns the index of the colour's column, or those of its three components, or an empty list."""
    keys = {key for key in map(normalise_column_name, header.columns) if COLOUR_KEY_PATTERN.fullmatch(key)}
    components = [header.find_columns(component_keys) for component_keys in COMPONENT_KEYS]
    return header.find_columns(keys)[:1] or ([indices[0] for indices in components] if all(components) else [])


def _find_class_columns(header: CsvHeader) -> list[int]:
    """Returns the columns whose names denote a class's id or name, or else the only column that is not a colour."""
    keys = {key for key in map(normalise_column_name, header.columns) if key and CLASS_KEY_PATTERN.fullmatch(key)}
    others = [index for index, name in enumerate(header.columns) if name and index not in _find_colour_columns(header)]
    return header.find_columns(keys) or (others if len(others) == 1 else [])


def _format_colour(colour: Any) -> str:
    return colour if isinstance(colour, str) or not hasattr(colour, "__iter__") else ",".join(map(str, colour))


def _create_entry(keys: list[Any], colour_text: object, location: str) -> ColourEntry:
    """The first number in `keys` is the id, and the first other text is the name."""
    texts = list(filter(None, map(normalise_class_value, keys)))
    if not (colour := parse_colour(str(colour_text))):
        raise ZooError(f"{location}: {colour_text!r} is not a colour. Write it as {COLOUR_FORMS}.")
    class_id = next((int(text) for text in texts if text.isdecimal()), None)
    return ColourEntry(class_id, next((text for text in texts if not text.isdecimal()), ""), colour)
