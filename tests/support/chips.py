"""Small multispectral datasets."""

import numpy as np
import rasterio

SENTINEL_2_NAMES = ("B01", "B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B09", "B10", "B11", "B12")
TRANSFORM = rasterio.Affine(10, 0, 500_000, 0, -10, 5_200_000)


def write_chip(path, values, names=None, **options):
    """Writes `values` (bands, H, W) as a GeoTIFF, with `names` as the band descriptions, and returns `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = values.shape
    profile = {"crs": "EPSG:32633", "transform": TRANSFORM} | options
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=values.dtype, **profile) as file:
        file.write(values)
        if names:
            file.descriptions = names
    return path


def draw_chips(spectra, count, seed, size=16):
    """Yields a class name and noisy values (bands, size, size), `count` times for each of `spectra`."""
    rng = np.random.default_rng(seed)
    for name, spectrum in spectra.items():
        for _ in range(count):
            means = np.asarray(spectrum)[:, None, None] * rng.normal(1, 0.04, (len(spectrum), 1, 1))
            yield name, (means * rng.normal(1, 0.08, (len(spectrum), size, size))).clip(0)


def write_chip_directory(directory, spectra, count=8, seed=0, names=None, convert=np.uint16):
    """Writes a class directory for each of `spectra`. `convert` gives the stored values."""
    for index, (name, values) in enumerate(draw_chips(spectra, count, seed)):
        write_chip(directory / name / f"{index}.tif", convert(values), names)
    return directory
