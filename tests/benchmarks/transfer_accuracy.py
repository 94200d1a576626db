"""Measures how well the labels of one scene map another: by `predict`, by a fit with a source, and across sensors.

The scenes and the score are those of scene_accuracy.py. Each source has 30 random labels per class.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from measuring import FIRST_SEED, get_data_path, map_in_parallel, select_benchmarks
from scene_accuracy import draw_labels, read_class_ids, read_raster, score_map
from sklearn.ensemble import RandomForestClassifier

import zoo

PAIRS = (
    ("slovenia-a-north", "slovenia-b-south"),
    ("slovenia-b-south", "slovenia-c-north"),
    ("slovenia-c-north", "slovenia-a-south"),
    ("slovenia-b-north", "slovenia-hazy-south"),
    ("carolina-north", "carolina-south"),
    ("dubai-1-1", "dubai-1-5"),
    ("dubai-5-5", "dubai-5-4"),
    ("dubai-3-5", "dubai-1-1"),
)
METHODS = ("Forest", "`predict`", "`fit`, no target labels", "3 target labels alone", "3 target labels and the source")
SOURCE_POINTS, TARGET_POINTS = 30, 3
ALIGNMENTS = ("none", "dann", "cdan", "mmd", "lmmd", "coral", "bnm", "lgmmd", "lgcmmd")
SENTINEL_2_BANDS = (490, 65), (560, 35), (665, 30), (705, 15), (740, 15), (783, 20), (842, 115), (865, 20)
SENTINEL_2_BANDS += (1610, 90), (2190, 180)


def get_scene_path(name):
    return get_data_path("scenes", f"{name}.tif")


def read_reference(name):
    return read_class_ids(f"{name}-reference") * np.isfinite(read_raster(name)[..., 0])


def map_with_forest(source, labels, target):
    spectra = np.nan_to_num(read_raster(target))
    forest = RandomForestClassifier(100, random_state=0).fit(read_raster(source)[labels > 0], labels[labels > 0])
    votes = forest.predict_proba(spectra.reshape(-1, spectra.shape[2])).reshape(*spectra.shape[:2], -1)
    return forest.classes_[votes.argmax(2)], votes.max(2)


def measure_pair(source, target):
    """Returns (methods, 3): `score_map` of each of `METHODS`, on the source's classes without the target's labels."""
    labels = draw_labels(read_reference(source), 1, SOURCE_POINTS, FIRST_SEED)
    reference = read_reference(target) * np.isin(read_reference(target), labels)
    target_labels = draw_labels(reference, 1, TARGET_POINTS, FIRST_SEED)
    source_scene, path = zoo.Scene(get_scene_path(source), labels), get_scene_path(target)
    class_maps = [
        zoo.create("lgdaf", source_scene).fit().predict(path),
        zoo.create("lgdaf", path, source=source_scene).fit().predict(),
        zoo.create("lgdaf", path, labels=target_labels).fit().predict(),
        zoo.create("lgdaf", path, labels=target_labels, source=source_scene).fit().predict(),
    ]
    maps = [map_with_forest(source, labels, target), *((result.classes, result.confidence) for result in class_maps)]
    class_ids = np.setdiff1d(labels, 0)
    return [score_map(classes, confidence, reference, target_labels, class_ids) for classes, confidence in maps]


def benchmark_pairs():
    results = np.array(map_in_parallel(measure_pair, PAIRS))
    print("| Source | Target |", *(f"{method} |" for method in METHODS))
    rows = [*zip(PAIRS, results[..., 0], strict=True), (("Mean", ""), results[..., 0].mean(0))]
    for names, values in (*rows, (("ECE", ""), results[..., 1].mean(0))):
        print("|", *(f"{name} |" for name in names), *(f"{value:.1f} |" for value in values))


def benchmark_sensors():
    """Potsdam's north half is the source, and its south half the target, in all bands or in Sentinel-2's."""
    with rasterio.open(get_scene_path("potsdam")) as file:
        centres = np.array([float(name.split("(")[1].split()[0]) for name in file.descriptions])
        centres = centres[file.read_masks().any((1, 2))]
    fine, reference = read_raster("potsdam"), read_reference("potsdam")
    coarse = np.dstack([fine[..., np.abs(centres - centre) <= width / 2].mean(2) for centre, width in SENTINEL_2_BANDS])
    sensors = {"EnMAP": (fine, centres.tolist()), "Sentinel-2": (coarse, [centre for centre, _ in SENTINEL_2_BANDS])}
    north, south = np.s_[: len(fine) // 2], np.s_[len(fine) // 2 :]
    labels = draw_labels(reference[north], 1, SOURCE_POINTS, FIRST_SEED)
    for names in (("Sentinel-2", "Sentinel-2"), ("EnMAP", "Sentinel-2"), ("Sentinel-2", "EnMAP")):
        (source_cube, source_centres), (target_cube, target_centres) = map(sensors.get, names)
        source = zoo.Scene(source_cube[north], labels, wavelengths=source_centres)
        target = zoo.Scene(target_cube[south], wavelengths=target_centres)
        maps = (
            zoo.create("lgdaf", source).fit().predict(target),
            zoo.create("lgdaf", target, source=source).fit().predict(),
        )
        arguments = reference[south], np.zeros_like(reference[south]), np.setdiff1d(labels, 0)
        scores = [score_map(result.classes, result.confidence, *arguments)[0] for result in maps]
        print("|", *(f"{name} |" for name in names), *(f"{score:.1f} |" for score in scores), flush=True)


def benchmark_alignments():
    """Runs `zoo bench` on the pairs of Slovenia."""
    with tempfile.TemporaryDirectory() as directory:
        lines = [f"seeds = [{FIRST_SEED}]"]
        for name in ALIGNMENTS:
            lines += [f"[methods.{name}]", 'method = "lgdaf"', f'set = {{ alignment = "{name}" }}']
        for source, target in PAIRS[:4]:
            np.save(Path(directory, f"{source}.npy"), draw_labels(read_reference(source), 1, SOURCE_POINTS, FIRST_SEED))
            paths = (get_scene_path(name) for name in (source, target, f"{target}-reference"))
            source_path, target_path, reference_path = (json.dumps(str(path)) for path in paths)
            lines += [f"[tasks.{target}]", f"target = {target_path}", f"labels = {reference_path}", "shots = 0"]
            lines += [f'source = {{ data = {source_path}, labels = "{source}.npy" }}']
        Path(directory, "alignments.toml").write_text("\n".join(lines))
        command = [sys.executable, "-m", "zoo", "bench", "alignments.toml", "--out", "bench"]
        subprocess.run(command, cwd=directory, check=True)
        print(Path(directory, "bench", "alignments.md").read_text())


BENCHMARKS = {"pairs": benchmark_pairs, "sensors": benchmark_sensors, "alignments": benchmark_alignments}

if __name__ == "__main__":
    for run_benchmark in select_benchmarks(__doc__, BENCHMARKS):
        run_benchmark()
