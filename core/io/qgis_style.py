"""Reading and writing class colours in QGIS's style format, QML."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple
from xml.etree import ElementTree

from zoo.core.colours import parse_colour
from zoo.core.legend import Legend

STYLE_SUFFIX = ".qml"
STYLE_TABLE = "layer_styles"
"""The table of a GeoPackage in which QGIS stores styles."""


class StyleCategory(NamedTuple):
    value: str
    label: str
    colour: str


class Style(NamedTuple):
    field: str | None
    """The field of a vector layer that holds each category's value. None for a raster."""
    categories: list[StyleCategory]


def parse_style(content: str | bytes) -> Style:
    """Returns the categories of a paletted raster or a categorised vector layer. Other renderers have none."""
    root = ElementTree.fromstring(content)
    renderer = root.find("renderer-v2[@type='categorizedSymbol']")
    if renderer is None:
        entries = root.iterfind(".//rasterrenderer[@type='paletted']//paletteEntry")
        items = [(entry, entry.get("color", "")) for entry in entries]
    else:
        colours = {symbol.get("name"): _find_symbol_colour(symbol) for symbol in renderer.iterfind("symbols/symbol")}
        items = [(entry, colours.get(entry.get("symbol"), "")) for entry in renderer.iterfind("categories/category")]
    categories = [
        StyleCategory(value, entry.get("label", ""), colour)
        for entry, text in items
        for element in entry.iter()  # A category with several values has a child for each.
        if (value := element.get("value")) and (colour := parse_colour(text))
    ]
    return Style(None if renderer is None else renderer.get("attr", "").strip('"'), categories)


def create_polygon_style(legend: Legend, id_field: str) -> str:
    """Returns a style that fills each polygon with the colour of the class whose id is in `id_field`."""
    categories = zip(([str(class_id)] for class_id in legend.ids), legend.names, legend.hex_colours, strict=True)
    return _create_style(id_field, categories, "fill", {"outline_style": "no"})


def create_point_style(legend: Legend, class_field: str) -> str:
    """Returns a style that colours each point by the id or name in `class_field`. Any other point is white."""
    values = (list(dict.fromkeys([str(key), name])) for key, name in zip(legend.ids, legend.names, strict=True))
    categories = [*zip(values, legend.names, legend.hex_colours, strict=True), ([""], "Empty or other", "#ffffff")]
    return _create_style(class_field, categories, "marker", {"outline_color": "0,0,0,255", "size": "2.4"})


def _create_style(
    field: str, categories: Iterable[tuple[list[str], str, str]], symbol_type: str, properties: Mapping[str, str]
) -> str:
    """Each category is its values, its label and its colour."""
    root = ElementTree.Element("qgis", version="3.22.0", styleCategories="Symbology")
    renderer = ElementTree.SubElement(root, "renderer-v2", type="categorizedSymbol", attr=field)
    entries, symbols = ElementTree.SubElement(renderer, "categories"), ElementTree.SubElement(renderer, "symbols")
    for index, (values, label, colour) in enumerate(categories):
        entry = ElementTree.SubElement(entries, "category", label=label, symbol=str(index), render="true")
        if len(values) == 1:
            entry.set("value", values[0])
        else:
            entry.extend([ElementTree.Element("val", value=value) for value in values])
        symbol = ElementTree.SubElement(symbols, "symbol", type=symbol_type, name=str(index), alpha="1")
        layer = ElementTree.SubElement(symbol, "layer", {"class": f"Simple{symbol_type.title()}", "enabled": "1"})
        options = ElementTree.SubElement(layer, "Option", type="Map")
        for key, value in {"color": colour, **properties}.items():
            ElementTree.SubElement(options, "Option", type="QString", name=key, value=value)
    return ElementTree.tostring(root, encoding="unicode")


def _find_symbol_colour(symbol: ElementTree.Element) -> str:
    """Returns the fill or marker colour. QGIS 3.18 moved a symbol's properties from `prop` to `Option` elements."""
    options = [option.get("value", "") for option in symbol.iterfind("layer/Option/Option[@name='color']")]
    properties = [item.get("v", "") for item in symbol.iterfind("layer/prop[@k='color']")]
    return next(iter(options + properties), "")
