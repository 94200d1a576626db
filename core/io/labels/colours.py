"""Reads the class colours that a label file or its QGIS style holds. Colours that cannot be read are left out."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from zoo.core.colours import parse_colour, select_class_colours
from zoo.core.io.labels.categories import read_category_colours
from zoo.core.io.labels.classes import normalise_class_value
from zoo.core.io.qgis_style import STYLE_SUFFIX, STYLE_TABLE, Style, parse_style
from zoo.core.io.variable import Array
from zoo.core.raster.cube import IntArray


def read_raster_colours(path: Path, header_colours: Mapping[int, str], class_ids: Collection[int]) -> Mapping[int, str]:
    """Returns the colours of `class_ids` in the raster's style file, or else in its header or GDAL's tables."""
    categories = _parse_first_style(_read_sidecar(path)).categories
    texts = {int(item.value): item.colour for item in categories if item.value.isdecimal()}
    colours = texts or header_colours or read_category_colours(path)
    return select_class_colours((class_id, parse_colour(colours.get(class_id, ""))) for class_id in class_ids)


def read_vector_colours(path: Path, layer: str, fields: Mapping[str, Array], class_ids: IntArray) -> Mapping[int, str]:
    """Returns the colours by class id in the default style of `layer`. `class_ids` has the class of each feature."""
    style = _parse_first_style([*_read_stored_styles(path, layer), *_read_sidecar(path)])
    if style.field not in fields:
        return {}
    colours = {normalise_class_value(category.value): category.colour for category in style.categories}
    pairs = set(zip(class_ids.tolist(), fields[str(style.field)].tolist(), strict=True))
    return select_class_colours((class_id, colours.get(normalise_class_value(value))) for class_id, value in pairs)


def _read_sidecar(path: Path) -> list[bytes]:
    with suppress(OSError):
        return [path.with_suffix(STYLE_SUFFIX).read_bytes()]
    return []


def _read_stored_styles(path: Path, layer: str) -> list[str]:
    import pyogrio

    if path.suffix.lower() != ".gpkg" or STYLE_TABLE not in pyogrio.list_layers(path)[:, 0]:
        return []
    metadata, _, _, columns = pyogrio.raw.read(path, layer=STYLE_TABLE, read_geometry=False)
    rows = (dict(zip(metadata["fields"], row, strict=True)) for row in zip(*columns, strict=True))
    return [row.get("styleQML") or "" for row in rows if row.get("f_table_name") == layer and row.get("useAsDefault")]


def _parse_first_style(contents: Iterable[str | bytes]) -> Style:
    for content in contents:
        with suppress(ElementTree.ParseError):
            return parse_style(content)
    return Style(None, [])
