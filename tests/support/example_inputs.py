"""Synthetic input files for the paths in the documentation's examples. A path's pattern determines its content."""

from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import sentinel2
import shapely
from chips import SENTINEL_2_NAMES, write_chip_directory
from PIL import Image
from samples import CLASS_COLOURS, make_scene, write_image_directory

import zoo

CUBE, GROUND_TRUTH = make_scene(size=(48, 72))
CLASS_NAMES = np.array(["", "crop", "forest", "water"], object)
CRS, TRANSFORM = "EPSG:32633", rasterio.Affine(2, 0, 500_000, 0, -2, 5_800_000)
PRODUCT_GRID = {"crs": sentinel2.CRS, "transform": rasterio.Affine(10, 0, sentinel2.LEFT, 0, -10, sentinel2.TOP)}
ROWS, COLS = np.mgrid[3:48:8, 3:72:8].reshape(2, -1)


def write_raster(path, values, driver="GTiff", crs=CRS, transform=TRANSFORM):
    rows, cols, bands = values.shape
    with rasterio.open(path, "w", driver, cols, rows, bands, crs, transform, values.dtype) as file:
        file.write(values.transpose(2, 0, 1))


def write_envi(path):
    write_raster(path.with_suffix(".img"), CUBE, "ENVI")


def write_label_raster(path):
    write_raster(path, GROUND_TRUTH[..., None].astype(np.uint8))


def write_product(path):
    sentinel2.write_sentinel2_product(path.parent, GROUND_TRUTH, noise=0.01).rename(path)


def write_band_directory(path):
    path.mkdir()
    for index, name in enumerate(("B02", "B03", "B04", "B08")):
        write_raster(path / f"{name}.tif", CUBE[..., [index]], **PRODUCT_GRID)


def write_cloud_mask(path):
    cloud = shapely.Point(rasterio.transform.xy(PRODUCT_GRID["transform"], 24, 36)).buffer(100)
    pyogrio.raw.write(path, shapely.to_wkb([cloud]), [], [], geometry_type="Polygon", crs=PRODUCT_GRID["crs"])


def write_vector(path, radius=0, crs=CRS, transform=TRANSFORM):
    geometries = shapely.points(*rasterio.transform.xy(transform, ROWS, COLS))
    geometries = shapely.to_wkb(shapely.buffer(geometries, radius) if radius else geometries)
    pyogrio.raw.write(
        path, geometries, [CLASS_NAMES[GROUND_TRUTH[ROWS, COLS]]], ["class"], geometry_type="Unknown", crs=crs
    )


def write_csv(path):
    """Uses other pixels than `write_vector`, so that these labels can score a model trained on those."""
    lines = [f"{row},{col},{CLASS_NAMES[GROUND_TRUTH[row, col]]}" for row, col in zip(ROWS + 3, COLS + 3, strict=True)]
    path.write_text("\n".join(["row,col,class", *lines]))


def write_images(path, flat=False):
    """Seeds each directory by its name, because an image that was trained on is never scored."""
    write_image_directory(path, seed=list(path.name.encode()), flat=flat)


def write_chips(path):
    spectra = {name: np.resize(colour, 13) * 10 for name, colour in CLASS_COLOURS.items()}
    write_chip_directory(path, spectra, 4, list(path.name.encode()), SENTINEL_2_NAMES)


def write_pixel_run(path):
    zoo.create("lgdaf", write_example_input("flight.hdr"), labels=write_example_input("points.gpkg")).fit().save(path)


def write_image_run(path):
    zoo.create("liegroup", write_example_input("unlabelled/"), source=write_example_input("labelled/")).fit().save(path)


WRITER_BY_PATTERN = {
    "runs/flight": write_pixel_run,
    "runs/aerial": write_image_run,
    "runs/*": None,  # The page itself must write any other run.
    "*.SAFE": write_product,
    "bands/": write_band_directory,
    "dem.tif": lambda path: write_raster(path, 300 * CUBE[..., :1], **PRODUCT_GRID),
    "fields.gpkg": lambda path: write_vector(path, radius=15, **PRODUCT_GRID),
    "clouds.gpkg": write_cloud_mask,
    "colours.csv": lambda path: path.write_text("class,colour\ncrop,gold\nforest,darkgreen\nwater,#1f78b4\n"),
    "tile-west.tif": lambda path: write_raster(path, CUBE[:, :36]),
    "tile-east.tif": lambda path: write_raster(path, CUBE[:, 36:], transform=TRANSFORM @ TRANSFORM.translation(36, 0)),
    "orthophoto.tif": lambda path: write_raster(path, np.full((300, 600, 3), CLASS_COLOURS["forest"], np.uint8)),
    "*chips/": write_chips,
    "*.hdr": write_envi,
    "*labels.tif": write_label_raster,
    "*.tif": lambda path: write_raster(path, CUBE),
    "*plots.gpkg": lambda path: write_vector(path, radius=3),
    "*.gpkg": write_vector,
    "*.geojson": write_vector,
    "*.csv": write_csv,
    "*.jpg": lambda path: Image.new("RGB", (32, 32), CLASS_COLOURS["forest"]).save(path),
    "unlabelled/": lambda path: write_images(path, flat=True),
    "*/": write_images,
}
"""The first matching pattern applies."""


def write_example_input(name):
    """Writes the input `name` unless it exists or matches no pattern, and returns `name`. A * expands to two files."""
    writer = next((writer for pattern, writer in WRITER_BY_PATTERN.items() if fnmatch(name, pattern)), None)
    for path in (Path(name.replace("*", stem)) for stem in ("north", "south")):
        if writer and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            writer(path)
    return name
