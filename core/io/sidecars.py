"""The files that GIS programs keep beside a raster, and that describe its content or georeferencing."""

from collections.abc import Collection
from pathlib import Path

APPENDED_SUFFIXES = (
    *(".aux.xml", ".aux", ".rrd", ".ovr", ".ovr.aux.xml", ".ovr.ovr"),
    *(".msk", ".msk.ovr", ".msk.aux.xml", ".vat.dbf", ".vat.cpg"),
)
"""Suffixes that follow the raster's full name, as in map.tif.ovr."""
WORLD_FILE_SUFFIXES = {".tif": (".tfw", ".tifw"), ".tiff": (".tfw", ".tiffw"), ".png": (".pgw", ".pngw")}
"""For each raster format that is written, the suffixes that replace its own, as in map.tfw."""
SHARED_SUFFIXES = (".wld", ".aux", ".rrd", ".rpb")
"""Suffixes that replace that of a raster in any format."""
SQLITE_SUFFIXES = ("-wal", "-shm", "-journal")
"""Appended to the name of a GeoPackage that is open. SQLite would apply them to a file that replaces it."""
NON_RASTER_SUFFIXES = frozenset({".qml", ".qmd", ".sld", ".qgz", ".qgs", ".lyr", ".lyrx", ".prj"}).union(
    SHARED_SUFFIXES, *WORLD_FILE_SUFFIXES.values()
)


def get_provenance_path(path: Path) -> Path:
    """Returns the path of the hidden file that records how the prediction at `path` was made."""
    return path.with_name(f".{path.name}.provenance.json")


def list_sidecar_names(directory: Path, file_names: Collection[str]) -> list[str]:
    """Returns the files in `directory` that become stale when `file_names` are replaced.

    Style files are not among them, nor is a sidecar that may belong to another file with the same stem.
    """
    existing_names = {path.name for path in directory.iterdir()}
    sidecar_names = existing_names & {get_provenance_path(Path(name)).name for name in file_names}
    databases = [name for name in file_names if name.lower().endswith(".gpkg")]
    sidecar_names |= existing_names & {name + suffix for name in databases for suffix in SQLITE_SUFFIXES}
    for raster in map(Path, file_names):
        if (raster_suffix := raster.suffix.lower()) not in WORLD_FILE_SUFFIXES:
            continue
        suffixes_by_name = {
            name: name.removeprefix(raster.stem).lower() for name in existing_names if name.startswith(raster.stem)
        }
        stale_suffixes = {raster_suffix + suffix for suffix in APPENDED_SUFFIXES}
        stale_suffixes.update(SHARED_SUFFIXES, WORLD_FILE_SUFFIXES[raster_suffix])
        for name, suffix in suffixes_by_name.items():
            if Path(name).stem == raster.stem and name not in file_names and suffix not in NON_RASTER_SUFFIXES:
                stale_suffixes.difference_update(SHARED_SUFFIXES, WORLD_FILE_SUFFIXES.get(suffix, ()))
        sidecar_names.update(name for name, suffix in suffixes_by_name.items() if suffix in stale_suffixes)
    return sorted(name for name in sidecar_names if name not in file_names and (directory / name).is_file())
