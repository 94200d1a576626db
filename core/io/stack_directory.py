"""Finding the band files in a directory, and checking that they form one scene."""

import re
from collections.abc import Callable, Collection
from itertools import combinations
from pathlib import Path

import numpy as np

from zoo.core.errors import ZooError
from zoo.core.io import envi
from zoo.core.io.layer_names import LayerName, find_band_indices, normalise_band_token
from zoo.core.io.location import get_file_identity, is_hidden, wrap_read_errors
from zoo.core.io.resampling import Grid
from zoo.core.io.stack import Member, stack_cubes
from zoo.core.raster.cube import Cube

RASTER_SUFFIXES = {".tif", ".tiff", ".jp2", ".img", ".vrt", ".asc", ".nc", ".h5", ".he5", ".npy"}
IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg"}  # These are previews, unless the name has a band token.
LIST_HINT = "Give the files of the scene one by one: repeat --target, or pass a list."


def open_directory(directory: Path, open_file: Callable[[Path], Cube], excluded_files: Collection[object]) -> Cube:
    """Returns the stack of the band files in `directory`. `excluded_files` are the identities of labels and masks."""
    paths, skipped_paths = list_band_files(directory, excluded_files)
    if len(paths) < 2:
        raise ZooError(
            f"{directory} is a directory with {f'one band file, {paths[0].name}' if paths else 'no band files'}. "
            f"Subdirectories are not searched. {LIST_HINT}"
        )
    cubes = {path: open_file(path) for path in paths}
    images = {path: cube for path, cube in cubes.items() if not LayerName.parse(path.stem).is_auxiliary}
    _check_names(directory, images)
    _check_extents(directory, list(images.values()))
    notes = [f"Stacked the files of {directory.name} in this order: {', '.join(path.name for path in paths)}."]
    if skipped_names := [path.name for path in skipped_paths]:
        notes.append(f"Skipped the files that are not named as bands: {', '.join(skipped_names)}.")
    return stack_cubes([Member.from_file(cube, path) for path, cube in cubes.items()], directory.name, notes)


def list_band_files(directory: Path, excluded_files: Collection[object] = ()) -> tuple[list[Path], list[Path]]:
    """Returns the band files in `directory`, in band order, and its other rasters."""
    with wrap_read_errors(directory, "a directory"):
        raster_paths = sorted(filter(_is_raster_file, directory.iterdir()))
    paths = [path for path in raster_paths if get_file_identity(path) not in excluded_files]
    paths = [paths[index] for index in find_band_indices([path.stem for path in paths])]
    return paths, sorted(set(raster_paths) - set(paths))


def _is_raster_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    if is_hidden(path.name) or path.is_dir():
        return False
    if suffix in IMAGE_SUFFIXES:
        has_raster_sibling = any(path.with_suffix(other).exists() for other in RASTER_SUFFIXES)
        return LayerName.parse(path.stem).is_spectral and not has_raster_sibling
    return suffix in RASTER_SUFFIXES or (suffix in envi.DATA_SUFFIXES and envi.find_header(path) is not None)


def _check_names(directory: Path, cubes: dict[Path, Cube]) -> None:
    """Raises unless any two files differ in their band token, or else only in a number such as a date."""
    layers = {path: LayerName.parse(re.sub(r"\(\d+\)", "", path.stem)) for path in cubes}
    for (path, layer), (other_path, other_layer) in combinations(layers.items(), 2):
        if normalise_band_token(layer.band) != normalise_band_token(other_layer.band):
            continue
        text, other_text = " ".join(layer.words), " ".join(other_layer.words)
        has_other_numbers = re.findall(r"\d+", text) != re.findall(r"\d+", other_text)
        is_series = re.sub(r"\d+[a-z]?\b|\d+", "", text) == re.sub(r"\d+[a-z]?\b|\d+", "", other_text)
        # Without a transform, dates cannot be told from the chips of a dataset.
        if not (has_other_numbers and (layer.band or (is_series and cubes[path].transform))):
            raise ZooError(
                f"{directory} is a directory in which {path.name} and {other_path.name} are not clearly different "
                f"bands or dates of one scene. {LIST_HINT}"
            )


def _check_extents(directory: Path, cubes: list[Cube]) -> None:
    """Raises if the extents of the georeferenced `cubes` differ by more than 5% and by more than a pixel."""
    grids = [(cube.name, Grid.from_cube(cube)) for cube in cubes if cube.transform]
    for name, grid in grids[1:]:
        first_name, first_grid = grids[0]
        size = np.array([first_grid.width, first_grid.height])
        tolerance = np.maximum(0.05 * size, max(1, grid.compute_pixel_size(first_grid)))
        if (np.abs(grid.compute_bounds(first_grid) - [0 * size, size]) > tolerance).any():
            raise ZooError(
                f"{directory} is a directory in which {first_name} and {name} cover different extents, as tiles do. "
                f"To join tiles, list their files and pass --mosaic (mosaic=True). {LIST_HINT}"
            )
