"""Reads a raster's class names and colours from its category names, colour table or attribute table."""

from pathlib import Path
from xml.etree import ElementTree

from zoo.core.io.labels.classes import normalise_class_value, parse_number
from zoo.core.io.labels.columns import PREFERRED_KEYS, normalise_column_name

NON_GDAL_SUFFIXES = {".npy", ".npz", ".mat", ".hdr", ".h5", ".hdf5", ".he5"}
# Values of GDAL's enumerations GDALRATFieldType and GDALRATFieldUsage.
STRING_TYPE = "2"
NAME_USAGE, MIN_USAGE, MIN_MAX_USAGE = "2", "3", "5"
COMPONENT_KEYS = ({"r", "red"}, {"g", "green"}, {"b", "blue"})


def read_category_names(path: Path) -> dict[int, str]:
    """Returns the names by id that GDAL finds in the raster, in its .aux.xml or in its .vat.dbf."""
    if path.suffix.lower() in NON_GDAL_SUFFIXES or (band := _describe_first_band(path)) is None:
        return {}
    names = {class_id: category.text for class_id, category in enumerate(band.iterfind("CategoryNames/Category"))}
    if (table := band.find("GDALRasterAttributeTable")) is not None:
        names = _parse_attribute_table(table) | {class_id: name for class_id, name in names.items() if name}
    return {class_id: text for class_id, name in names.items() if (text := normalise_class_value(name))}


def read_category_colours(path: Path) -> dict[int, str]:
    """Returns "red,green,blue" by id, from the raster's colour table or else from its attribute table."""
    if path.suffix.lower() in NON_GDAL_SUFFIXES or (band := _describe_first_band(path)) is None:
        return {}
    if entries := band.findall("ColorTable/Entry"):
        return {class_id: "{c1},{c2},{c3}".format_map(entry.attrib) for class_id, entry in enumerate(entries)}
    if (table := band.find("GDALRasterAttributeTable")) is None:
        return {}
    keys = _list_keys(table)
    indices = [index for component in COMPONENT_KEYS for index, key in enumerate(keys) if key in component]
    return {key: ",".join(row[index] or "" for index in indices) for key, row in _read_rows(table).items()}


def _describe_first_band(path: Path) -> ElementTree.Element | None:
    """Returns the band's VRT element. rasterio has no API for categories or attribute tables, but a VRT holds both."""
    from rasterio import MemoryFile, shutil
    from rasterio.errors import RasterioIOError

    from zoo.core.io.gdal import open_dataset

    try:
        dataset = open_dataset(path)
    except RasterioIOError:  # Another reader has opened the file.
        return None
    with dataset, MemoryFile(ext=".vrt") as vrt_file:
        shutil.copy(dataset, vrt_file.name, driver="VRT")
        return ElementTree.fromstring(vrt_file.read().decode(errors="replace")).find("VRTRasterBand")


def _parse_attribute_table(table: ElementTree.Element) -> dict[int, str | None]:
    fields = table.findall("FieldDefn")
    keys, usages, rows = _list_keys(table), [field.findtext("Usage") for field in fields], _read_rows(table)
    text_indices = [index for index, field in enumerate(fields) if field.findtext("Type") == STRING_TYPE]
    name_indices = [
        index for index in text_indices if any(row[index] for row in rows.values()) and keys[index] != "value"
    ]
    if not name_indices:
        return {}
    name_index = min(
        name_indices,
        key=lambda index: (keys[index] not in PREFERRED_KEYS, "name" not in keys[index], usages[index] != NAME_USAGE),
    )
    return {class_id: row[name_index] for class_id, row in rows.items()}


def _list_keys(table: ElementTree.Element) -> list[str]:
    return [normalise_column_name(field.findtext("Name", "")) for field in table.iterfind("FieldDefn")]


def _read_rows(table: ElementTree.Element) -> dict[int, list[str | None]]:
    """Returns the rows of an attribute table by class id."""
    keys, usages = _list_keys(table), [field.findtext("Usage") for field in table.iterfind("FieldDefn")]
    rows = [[cell.text for cell in row] for row in table.iterfind("Row")]
    id_indices = [index for index, key in enumerate(keys) if usages[index] == MIN_MAX_USAGE or key == "value"]
    if id_indices := id_indices or [index for index, usage in enumerate(usages) if usage == MIN_USAGE]:
        ids = [parse_number(normalise_class_value(row[id_indices[0]])) for row in rows]
    else:  # The rows are equal bins of the pixel values, as in ERDAS Imagine.
        ids = [float(table.get("Row0Min", 0)) + index * float(table.get("BinSize", 1)) for index in range(len(rows))]
    return {
        int(class_id): row
        for class_id, row in zip(ids, rows, strict=True)
        if class_id is not None and class_id.is_integer()
    }
