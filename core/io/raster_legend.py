"""Writing a legend in the forms from which GDAL, and so a GIS, reads a raster's class names and colours."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from zoo.core.legend import Legend

SIDECAR_SUFFIX = ".aux.xml"
"""GDAL, and so QGIS, reads class names, and a CRS that GeoTIFF keys cannot hold, from a file with this suffix."""
MAX_PALETTE_ID = 65535
TRANSPARENT = (0, 0, 0, 0)
ATTRIBUTE_FIELDS = (("Value", 0, 5), ("Class", 2, 2), ("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8))
"""The name, GDALRATFieldType and GDALRATFieldUsage of each column of the raster attribute table."""


def embed_legend(raster: Any, legend: Legend) -> None:
    """Stores the names and colours in the open GeoTIFF `raster` itself."""
    class_names = dict(zip(legend.ids, legend.names, strict=True))
    raster.update_tags(1, **{f"CLASS_{class_id}": name for class_id, name in class_names.items()})
    if max(legend.ids[-1], legend.nodata_id) <= MAX_PALETTE_ID:
        raster.write_colormap(1, {legend.nodata_id: TRANSPARENT} | _create_palette(legend))


def _create_palette(legend: Legend) -> dict[int, tuple[int, ...]]:
    return {key: (*colour, 255) for key, colour in zip(legend.ids, legend.colours.tolist(), strict=True)}


def write_legend_sidecar(path: Path, legend: Legend) -> None:
    """Adds the classes of `legend` to the sidecar of `path`, which GDAL may have created."""
    sidecar_path = Path(f"{path}{SIDECAR_SUFFIX}")
    root = ElementTree.parse(sidecar_path).getroot() if sidecar_path.exists() else ElementTree.Element("PAMDataset")
    band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
    if legend.ids[-1] <= MAX_PALETTE_ID:
        class_names = dict(zip(legend.ids, legend.names, strict=True))
        categories = ElementTree.SubElement(band, "CategoryNames")
        for class_id in range(legend.ids[-1] + 1):
            ElementTree.SubElement(categories, "Category").text = class_names.get(class_id, "")
        if legend.nodata_id == 0:  # Any other no-data value is the last entry of the TIFF's own table.
            band.append(_create_colour_table(legend))
    band.append(_create_attribute_table(legend))
    ElementTree.ElementTree(root).write(sidecar_path, encoding="utf-8")


def _create_colour_table(legend: Legend) -> ElementTree.Element:
    """Returns a table that ends at the last class. The TIFF's own has 256 or 65,536 entries, and QGIS lists all."""
    table, palette = ElementTree.Element("ColorTable"), _create_palette(legend)
    for class_id in range(legend.ids[-1] + 1):
        components = zip(("c1", "c2", "c3", "c4"), map(str, palette.get(class_id, TRANSPARENT)), strict=True)
        ElementTree.SubElement(table, "Entry", dict(components))
    return table


def _create_attribute_table(legend: Legend) -> ElementTree.Element:
    """Returns a table with one row per class."""
    table = ElementTree.Element("GDALRasterAttributeTable", tableType="thematic")
    for index, definition in enumerate(ATTRIBUTE_FIELDS):
        field = ElementTree.SubElement(table, "FieldDefn", index=str(index))
        for tag, value in zip(("Name", "Type", "Usage"), definition, strict=True):
            ElementTree.SubElement(field, tag).text = str(value)
    for index, colour in enumerate(legend.colours.tolist()):
        row = ElementTree.SubElement(table, "Row", index=str(index))
        for value in (legend.ids[index], legend.names[index], *colour):
            ElementTree.SubElement(row, "F").text = str(value)
    return table
