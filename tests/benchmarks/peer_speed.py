"""Times `zoo fit` and `zoo predict` beside Orfeo ToolBox's random forest, and on scenes with extreme labels or no-data.

Orfeo ToolBox (Debian's otb-bin) trains 100 trees of depth 25, classifies, and applies a 5 × 5 majority filter. The
scenes are those of scene_accuracy.py, extended by mirroring, with four squares per class as labels.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from measuring import measure_command, measure_seconds, select_benchmarks
from rasterio.features import shapes
from scene_accuracy import draw_labels, read_class_ids, read_raster

GRID = {"crs": "EPSG:32633", "transform": rasterio.Affine(2, 0, 400_000, 0, -2, 5_800_000)}
NODATA = -9999
FOREST_OPTIONS = "-classifier rf -classifier.rf.max 25 -classifier.rf.min 2 -classifier.rf.acc 0"
OTB_TRAINING = f"TrainImagesClassifier -io.il scene.tif -io.vd labels.shp -io.out model.txt {FOREST_OPTIONS} "
OTB_TRAINING += "-sample.vfn class -sample.vtr 0 -sample.bm 0"
OTB_MAPPING = (
    "ImageClassifier -in scene.tif -model model.txt -out pixels.tif uint8",
    "ClassificationMapRegularization -io.in pixels.tif -ip.radius 2 -io.out forest.tif uint8",
)


def write_scene(path, name, size, valid_size=None):
    """Writes the scene `name`, mirrored to `size` pixels a side, with no-data outside the first `valid_size`."""
    values = read_raster(name)
    values = np.where(np.isnan(values), np.nanmean(values, (0, 1)), values).astype("int16")
    values = np.pad(values, [(0, size - values.shape[0]), (0, size - values.shape[1]), (0, 0)], "symmetric")
    if valid_size:
        values[valid_size:] = values[:, valid_size:] = NODATA
    profile = {"width": size, "height": size, "count": values.shape[2], "dtype": "int16", "nodata": NODATA}
    with rasterio.open(path, "w", tiled=True, interleave="band", **profile, **GRID) as file:
        file.write(values.transpose(2, 0, 1))


def write_polygons(path, labels):
    geometries, class_ids = zip(*shapes(labels.astype("uint8"), labels > 0, transform=GRID["transform"]), strict=True)
    polygons = shapely.to_wkb(list(map(shapely.geometry.shape, geometries)))
    pyogrio.raw.write(path, polygons, [np.int32(class_ids)], ["class"], crs=GRID["crs"], geometry_type="Polygon")


def write_task(directory, name, size):
    write_scene(directory / "scene.tif", name, size)
    write_polygons(directory / "labels.shp", draw_labels(read_class_ids(f"{name}-reference"), 9, 4, 0))


def measure_otb(directory, command):
    arguments = f"otbcli_{command}".split()
    return measure_seconds(lambda: subprocess.run(arguments, cwd=directory, check=True, capture_output=True))


def measure_fit(directory, recipe):
    inputs = "--target", directory / "scene.tif", "--labels", directory / "labels.shp"
    return measure_command("fit", "lgdaf", *inputs, "--recipe", recipe, "--out", directory / "run", "--overwrite")


def measure_predict(directory, scene="scene.tif"):
    return measure_command(
        "predict", directory / "run", directory / scene, "--out", directory / "map.tif", "--overwrite"
    )


def compare_with_otb(directory, name, size, recipes):
    write_task(directory, name, size)
    training_seconds = measure_otb(directory, OTB_TRAINING)
    mapping_seconds = sum(measure_otb(directory, command) for command in OTB_MAPPING)
    for recipe in recipes:
        usages = measure_fit(directory, recipe), measure_predict(directory)
        cells = (
            f"{seconds:.1f} s | {usage} | {seconds / usage.seconds:.2f} |"
            for seconds, usage in zip((training_seconds + mapping_seconds, mapping_seconds), usages, strict=True)
        )
        print(f"| {name}, {size} | `{recipe}` |", *cells, flush=True)


def benchmark_nodata(directory):
    """A scene of one pixel measures start-up."""
    write_task(directory, "dubai-7-5", 2000)
    measure_fit(directory, "lite")
    write_scene(directory / "sparse.tif", "dubai-7-5", 2000, 200)
    with rasterio.open(directory / "pixel.tif", "w", width=1, height=1, count=3, dtype="int16", **GRID) as file:
        file.write(read_raster("dubai-7-5")[:1, :1].T)
    for scene in ("scene.tif", "sparse.tif", "pixel.tif"):
        print(f"predict {scene}: {measure_predict(directory, scene)}", flush=True)


def benchmark_many_labels(directory):
    write_task(directory, "carolina", 1100)
    print(f"Four squares per class: {measure_fit(directory, 'fast')}", flush=True)
    cell_classes = np.random.default_rng(0).integers(1, 151, (72, 72))
    write_polygons(directory / "labels.shp", np.kron(cell_classes, np.pad(np.ones((14, 14), int), (0, 1))))
    print(f"5,184 polygons of 150 classes, with 1,016,064 pixels: {measure_fit(directory, 'fast')}", flush=True)


BENCHMARKS = {
    "hyperspectral": lambda directory: compare_with_otb(directory, "potsdam", 1000, ["fast"]),
    "rgb": lambda directory: compare_with_otb(directory, "dubai-7-5", 2000, ["fast", "lite"]),
    "nodata": benchmark_nodata,
    "labels": benchmark_many_labels,
}

if __name__ == "__main__":
    for run_benchmark in select_benchmarks(__doc__, BENCHMARKS):
        with tempfile.TemporaryDirectory() as temporary_directory:
            run_benchmark(Path(temporary_directory))
