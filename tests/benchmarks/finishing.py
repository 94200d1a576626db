"""The cost of finishing a large map, and the agreement of a mosaic with the map of the whole scene.

`memory` needs no data, and takes about four minutes. `mosaic` needs ZOO_TEST_DATA.
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
from measuring import get_data_path, select_benchmarks
from rasterio.windows import Window
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

import zoo
from zoo.core.legend import Legend
from zoo.core.pixels.classmap import ClassMap
from zoo.core.pixels.predictions import CHANNEL_COUNT, PixelPredictions
from zoo.core.raster.cube import Cube
from zoo.core.raster.tiling import split_into_tiles

SHAPE, CLASS_COUNT, PATTERN_SIZE = (5000, 6000), 8, 1000
STEPS = {
    "map.tif": lambda class_map, path: class_map.save(path),
    "confidence.tif": lambda class_map, path: class_map.save_confidence(path),
    "probabilities.tif": lambda class_map, path: class_map.save_probabilities(path),
    "sieved.tif": lambda class_map, path: class_map.sieve(10).save(path),
    "sieved.gpkg": lambda class_map, path: class_map.sieve(10).save(path),
    "map.gpkg": lambda class_map, path: class_map.save(path),
}


class GeneratedPredictions:
    """A repeating pattern of patches with speckled borders, in which class 1 is a connected background."""

    shape = (*SHAPE, CHANNEL_COUNT + CLASS_COUNT)

    def __init__(self):
        rng = np.random.default_rng(0)
        noise = rng.standard_normal((2, PATTERN_SIZE, PATTERN_SIZE, CLASS_COUNT), np.float32)
        logits = 42 * gaussian_filter(noise[0], (6, 6, 0), mode="wrap") + 0.5 * noise[1]
        logits[..., 0] += 3
        probabilities = softmax(logits, axis=2)
        index, confidence = probabilities.argmax(2), probabilities.max(2)
        channels = PixelPredictions(index, confidence, index, np.ones_like(confidence)).to_channels()
        self.pattern = np.concatenate([channels, probabilities], axis=2)

    def __getitem__(self, window):
        return self.pattern[np.ix_(*(np.arange(span.start, span.stop) % PATTERN_SIZE for span in window))]


def run_step(path):
    """Returns the CPU time of writing `path`, and the peak memory of a process that has imported torch."""
    import pyogrio
    import torch  # noqa: F401

    cube = Cube("generated", (*SHAPE, 1), None, "EPSG:32633", (10, 0, 400000, 0, -10, 5800000))
    legend = Legend.from_labels(np.arange(1, CLASS_COUNT + 1), {}, "generated")
    class_map = ClassMap(cube, legend, GeneratedPredictions())
    start_time = time.process_time()
    STEPS[path.name](class_map, path)
    seconds, peak_bytes = time.process_time() - start_time, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    polygons = f", {pyogrio.read_info(path, 'classes')['features']:,} polygons" if path.suffix == ".gpkg" else ""
    return f"{seconds:.1f} CPU s, peak {peak_bytes / 1e9:.2f} GB, {path.stat().st_size / 1e6:.0f} MB{polygons}"


def measure_memory():
    for name in STEPS:
        context = multiprocessing.get_context("spawn")
        with TemporaryDirectory() as directory, ProcessPoolExecutor(1, context) as executor:
            print(f"{name}: {executor.submit(run_step, Path(directory, name)).result()}", flush=True)


def write_tiles(scene_path, directory, count=2):
    """Cuts the scene into `count` × `count` tiles, and returns their paths."""
    paths = []
    with rasterio.open(scene_path) as scene:
        for tile in split_into_tiles(scene.shape, *(-(-size // count) for size in scene.shape)):
            window = Window.from_slices(*tile)
            grid = {"height": window.height, "width": window.width, "transform": scene.window_transform(window)}
            paths.append(Path(directory, f"tile-{len(paths)}.tif"))
            with rasterio.open(paths[-1], "w", **scene.profile | grid) as raster:
                raster.write(scene.read(window=window))
                raster.descriptions, raster.scales, raster.offsets = scene.descriptions, scene.scales, scene.offsets
    return paths


def measure_mosaic():
    for name, other_name in (("carolina-north", "carolina"), ("slovenia-a", "slovenia-b")):
        labels = get_data_path("scenes", f"{name}-reference.tif")
        model = zoo.create("lgdaf", get_data_path("scenes", f"{name}.tif"), labels=labels, recipe="lite").fit(shots=15)
        for scene_path in (get_data_path("scenes", f"{scene}.tif") for scene in (name, other_name)):
            with TemporaryDirectory() as directory:
                tiles, expected = write_tiles(scene_path, directory), model.predict(scene_path).classes
                maps = [model.predict(tile).classes for tile in tiles]
                mosaic = model.predict(zoo.Scene(tiles, mosaic=True)).classes
            separate, joined = (
                np.mean((classes == expected)[expected > 0]) for classes in (np.block([maps[:2], maps[2:]]), mosaic)
            )
            print(f"{name} on {scene_path.stem}: separate tiles {separate:.2%}, mosaic {joined:.2%}", flush=True)


if __name__ == "__main__":
    for benchmark in select_benchmarks(__doc__, {"memory": measure_memory, "mosaic": measure_mosaic}):
        benchmark()
