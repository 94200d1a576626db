"""Measures how well the accuracy and area estimates describe a map, and their cost on a large one.

coverage: how often the 95% intervals of `zoo evaluate` contain the truth, over samples of Carolina.
gap: the cross-validated agreement with the training labels, beside the accuracy on the whole reference map.
large: the time and the peak memory of `zoo sample` and `zoo evaluate` on a map of 100 million pixels.
"""

import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
from measuring import FIRST_SEED, get_data_path, map_in_parallel, measure_command, select_benchmarks
from scene_accuracy import (
    POINT_SCENES,
    POINTS_PER_CLASS,
    SQUARE_SIZES,
    SQUARES_PER_CLASS,
    VARIANTS,
    draw_labels,
    fit_lgdaf,
    read_class_ids,
    read_raster,
)

import zoo
from zoo.core.metrics import Metrics
from zoo.core.pixels.patches import group_connected_pixels
from zoo.core.pixels.splits import assign_folds
from zoo.pixels.holdout import FOLD_COUNT

SAMPLE_COUNT, SAMPLE_SIZE = 200, 500
CLUSTERS_PER_CLASS, POINTS_PER_CLUSTER = 4, 5
GAP_OPTIONS = {"recipe": "lite", **VARIANTS["no network"]}
"""Each task takes up to seven trainings, so this leaves out the slow parts."""
LARGE_MAP_SIZE = 10_000


def write_labels(path, rows, cols, class_ids):
    np.savetxt(path, np.column_stack([rows, cols, class_ids]), "%d", ",", header="row,col,class", comments="")
    return path


def measure_coverage(run_directory):
    with rasterio.open(run_directory / "map.tif") as dataset:
        mapped = dataset.read(1)
    reference = read_class_ids("carolina-reference")
    is_scored = (mapped > 0) & (reference > 0)
    true_percents = 100 * np.bincount(reference[is_scored])[1:] / is_scored.sum()
    truths, estimates = np.array([100 * np.mean((mapped == reference)[is_scored]), *true_percents]), []
    for seed in range(FIRST_SEED, FIRST_SEED + SAMPLE_COUNT):
        sample = zoo.draw_sample(run_directory, run_directory / f"{seed}.csv", SAMPLE_SIZE, seed=seed)
        path = write_labels(sample.path, sample.rows, sample.cols, reference[sample.rows, sample.cols])
        accuracy = zoo.evaluate_map(run_directory, path, labels_nodata=0)
        estimates.append([accuracy.overall_accuracy, *(item.estimated_percent for item in accuracy.classes)])
        shutil.rmtree(run_directory / "samples")
    values, half_widths = np.moveaxis(estimates, 2, 0)
    print("| Quantity | True | Mapped | Mean estimate | Mean ± | Coverage |")
    for index, name in enumerate(["Overall accuracy", *(f"Area of class {item.id}" for item in accuracy.classes)]):
        mapped_percent = f"{accuracy.classes[index - 1].mapped_percent:.1f}" if index else ""
        coverage = 100 * np.mean(np.abs(values[:, index] - truths[index]) <= half_widths[:, index])
        cells = (f"{value:.1f} |" for value in (values[:, index].mean(), half_widths[:, index].mean(), coverage))
        print(f"| {name} | {truths[index]:.1f} | {mapped_percent} |", *cells)


def benchmark_coverage():
    with TemporaryDirectory() as directory:
        model = fit_lgdaf("carolina", get_data_path("scenes", "carolina-polygons.gpkg"))
        measure_coverage(model.save(directory, report=True))


def draw_clusters(reference, seed):
    """Returns points of each class in a few clusters, whose radius is 2% of the scene's size and at least 3 pixels."""
    rng, labels = np.random.default_rng(seed), np.zeros_like(reference)
    centres, radius = draw_labels(reference, 1, CLUSTERS_PER_CLASS, seed), max(3, max(reference.shape) // 50)
    for centre in np.argwhere(centres):
        pixels = np.argwhere(reference == centres[*centre])
        pixels = rng.permutation(pixels[np.abs(pixels - centre).max(1) <= radius])[:POINTS_PER_CLUSTER]
        labels[*pixels.T] = centres[*centre]
    return labels


def draw_task_labels(kind, scene, reference):
    if kind == "points":
        return draw_labels(reference, 1, POINTS_PER_CLASS, FIRST_SEED)
    if kind == "clusters":
        return draw_clusters(reference, FIRST_SEED)
    if size := SQUARE_SIZES[scene]:
        return draw_labels(reference, size, SQUARES_PER_CLASS, FIRST_SEED)
    return read_class_ids(f"{scene}-labels") * (reference > 0)


def measure_gap(kind, scene):
    """Returns (3, 3): the truth, and the estimates with folds of connected patches and of near neighbours.

    The columns are OA, AA, and the recalls weighted by the mapped areas.
    """
    reference = read_class_ids(f"{scene}-reference") * np.isfinite(read_raster(scene)[..., 0])
    labels = draw_task_labels(kind, scene, reference)
    model = zoo.create("lgdaf", get_data_path("scenes", f"{scene}.tif"), labels=labels, **GAP_OPTIONS).fit()
    class_ids = np.setdiff1d(labels, 0)
    class_map, current = model.predict(), model._run.cross_validation
    is_scored = np.isin(reference, class_ids) & (labels == 0) & (class_map.classes > 0)
    true_metrics = Metrics.of(
        *np.searchsorted(class_ids, [reference[is_scored], class_map.classes[is_scored]]), class_ids
    )
    train = current.data.target.labels
    patch_folds = assign_folds(replace(train, groups=group_connected_pixels(train)), FOLD_COUNT, current.seed)
    by_patch = current if np.array_equal(patch_folds, current.folds) else replace(current, folds=patch_folds)
    results = [(true_metrics.oa, true_metrics.aa, true_metrics.oa)]
    for metrics in (validation.compute_scores(model.runtime).metrics for validation in (by_patch, current)):
        weighted_oa = replace(metrics, mapped_areas=tuple(class_map.counts()[1:])).area_weighted_oa
        results.append((metrics.oa, metrics.aa, weighted_oa))
    print(kind, scene, np.round(results, 1).tolist(), flush=True)
    return results


def benchmark_gap():
    for kind, scenes in (("points", POINT_SCENES), ("patches", SQUARE_SIZES), ("clusters", POINT_SCENES)):
        results = np.array(map_in_parallel(measure_gap, [(kind, scene) for scene in scenes]))
        differences = results[:, 1:] - results[:, :1]
        print(kind, "mean difference:", differences.mean(0).round(1).tolist())
        print(kind, "mean absolute difference:", np.abs(differences).mean(0).round(1).tolist(), flush=True)


def benchmark_large_map():
    """The map has geographic coordinates, so each pixel's area is computed."""
    with TemporaryDirectory() as directory:
        labels = get_data_path("scenes", "carolina-polygons.gpkg")
        run_directory = (
            zoo.create("nearest-label", labels.with_name("carolina.tif"), labels=labels).fit().save(directory)
        )
        map_path, sample_path = Path(directory, "large.tif"), Path(directory, "sample.csv")
        grid = {"crs": "EPSG:4326", "transform": rasterio.Affine(1e-4, 0, -80, 0, -1e-4, 37), "count": 1}
        size, strip = LARGE_MAP_SIZE, np.resize(read_class_ids("carolina-reference"), (512, LARGE_MAP_SIZE))
        with rasterio.open(
            map_path, "w", width=size, height=size, dtype="uint8", compress="deflate", **grid
        ) as dataset:
            for top in range(0, size, len(strip)):
                dataset.write(strip[: size - top], 1, window=((top, min(top + len(strip), size)), (0, size)))
        print("zoo sample:", measure_command("sample", run_directory, "--map", map_path, "--out", sample_path))
        rows, cols = np.loadtxt(sample_path, int, delimiter=",", skiprows=1, usecols=(2, 3), unpack=True)
        write_labels(sample_path, rows, cols, strip[rows % len(strip), cols])
        print("zoo evaluate:", measure_command("evaluate", run_directory, "--labels", sample_path))


BENCHMARKS = {"coverage": benchmark_coverage, "gap": benchmark_gap, "large": benchmark_large_map}

if __name__ == "__main__":
    for run_benchmark in select_benchmarks(__doc__, BENCHMARKS):
        run_benchmark()
