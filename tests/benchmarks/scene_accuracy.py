"""Measures accuracy on real scenes of four sensors, beside random forests, and the effect of each part of lgdaf.

The scenes are ZOO_TEST_DATA/scenes/NAME.tif, with reference maps NAME-reference.tif in which 0 is unlabelled. A score
is the mean of OA and AA on the reference without the training pixels. Seeds from 0 are for reporting. Tune with
FIRST_SEED=100.
"""

import logging
import warnings

import numpy as np
import rasterio
from measuring import FIRST_SEED, get_data_path, map_in_parallel, select_benchmarks
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

import zoo
from zoo.core.metrics import Metrics

SEEDS = range(FIRST_SEED, FIRST_SEED + 2)
POINTS_PER_CLASS, SQUARES_PER_CLASS = 15, 4
POINT_SCENES = ("potsdam", "carolina", "slovenia-b", "dubai-1-1", "dubai-3-5", "dubai-5-5")
SQUARE_SIZES = {"potsdam": 3, "carolina": None, "slovenia-c": 5, "dubai-1-5": 15, "dubai-3-2": 15, "dubai-7-5": 15}
"""None selects the scene's own training areas."""
WITHHELD_CLASSES = {"potsdam": 6, "carolina": 6, "slovenia-b": 8, "dubai-3-5": 2}
FORESTS = ("forest", "majority forest", "texture forest")
TEXTURE_SIGMAS = (1, 2, 4, 8)
VARIANTS = {
    "lgdaf": {},
    "lite": {"recipe": "lite"},
    "features=context": {"features": "context"},
    "feature_classifier=none": {"feature_classifier": None},
    "no class priors": {"feature_classifier": {"scene_prior": 0, "label_prior": 0}},
    "no network": {"feature_classifier": {"weight": 1}, "training": {"steps": 1}},
}


def read_raster(name):
    """Returns (rows, columns, bands), with NaN at no-data. Bands without any data are dropped."""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    with rasterio.open(get_data_path("scenes", f"{name}.tif")) as file:
        values = file.read(masked=True, out_dtype="float32").filled(np.nan).transpose(1, 2, 0)
    return values[..., np.isfinite(values).any((0, 1))]


def read_class_ids(name):
    return np.nan_to_num(read_raster(name)[..., 0]).astype(int)


def draw_labels(reference, square_size, count, seed):
    """Returns `count` squares per class that lie wholly within it. They shrink for a class that is too narrow."""
    rng, labels = np.random.default_rng(seed), np.zeros_like(reference)
    for class_id in np.setdiff1d(reference, 0):
        depth = ndimage.distance_transform_cdt(np.pad(reference == class_id, 1))[1:-1, 1:-1]
        if np.count_nonzero(depth) >= 2 * POINTS_PER_CLASS:
            radius = min(square_size // 2, np.sort(depth, axis=None)[-4 * SQUARES_PER_CLASS] - 1)
            for row, col in rng.choice(np.argwhere(depth > radius), count, replace=False):
                labels[row - radius : row + radius + 1, col - radius : col + radius + 1] = class_id
    return labels


def fit_lgdaf(scene, labels, variant="lgdaf"):
    return zoo.create("lgdaf", get_data_path("scenes", f"{scene}.tif"), labels=labels, **VARIANTS[variant]).fit()


def compute_gaussian_texture(spectra):
    """Returns `spectra` with each band's local mean and standard deviation at `TEXTURE_SIGMAS`."""
    channels = [spectra]
    for sigma in TEXTURE_SIGMAS:
        mean, mean_square = (ndimage.gaussian_filter(values, sigma, axes=(0, 1)) for values in (spectra, spectra**2))
        channels += [mean, np.sqrt(np.maximum(mean_square - mean**2, 0))]
    return np.concatenate(channels, axis=2)


def map_with_forest(scene, labels):
    """Returns the classes and confidence of 100 trees, for each of `FORESTS`."""
    spectra, votes = np.nan_to_num(read_raster(scene)), []
    for features in (spectra, compute_gaussian_texture(spectra - spectra.mean((0, 1)))):
        forest = RandomForestClassifier(100, random_state=0).fit(features[labels > 0], labels[labels > 0])
        votes.append(forest.predict_proba(features.reshape(labels.size, -1)).reshape(*labels.shape, -1))
    majority_votes = ndimage.uniform_filter(np.eye(len(forest.classes_))[votes[0].argmax(2)], (5, 5, 1))
    return [(forest.classes_[score.argmax(2)], score.max(2)) for score in (votes[0], majority_votes, votes[1])]


def score_map(classes, confidence, reference, labels, class_ids=None):
    """Returns the score, the expected calibration error and the OA. `class_ids` default to those of `labels`."""
    class_ids = np.setdiff1d(labels, 0) if class_ids is None else class_ids
    is_scored = np.isin(reference, class_ids) & (labels == 0) & (classes > 0)
    truth, predicted = (np.searchsorted(class_ids, ids[is_scored]) for ids in (reference, classes))
    metrics = Metrics.of(truth, predicted, class_ids.astype(str), confidence[is_scored])
    calibration_error = sum(abs(item.confidence - item.accuracy) * item.samples for item in metrics.calibration)
    return (metrics.oa + metrics.aa) / 2, calibration_error / metrics.samples, metrics.oa


def measure_scene(scene, square_size, count):
    """Returns (methods, 3): the mean of `score_map` for the forests and then for each of `VARIANTS`."""
    reference, results = read_class_ids(f"{scene}-reference") * np.isfinite(read_raster(scene)[..., 0]), []
    for seed in SEEDS if square_size else SEEDS[:1]:
        labels = draw_labels(reference, square_size, count, seed) if square_size else read_class_ids(f"{scene}-labels")
        labels = labels * (reference > 0)
        class_maps = (fit_lgdaf(scene, labels, variant).predict() for variant in VARIANTS)
        maps = [*map_with_forest(scene, labels), *((result.classes, result.confidence) for result in class_maps)]
        results.append([score_map(classes, confidence, reference, labels) for classes, confidence in maps])
    return np.mean(results, axis=0)


def print_table(tasks):
    results = np.array(map_in_parallel(measure_scene, tasks))
    print("| Method |", *(f"{scene} |" for scene, *_ in tasks), "Mean | Calibration error |")
    for method, rows in zip([*FORESTS, *VARIANTS], results.swapaxes(0, 1), strict=True):
        print(f"| {method} |", *(f"{value:.1f} |" for value in (*rows[:, 0], *rows[:, :2].mean(0))))
    print("OA by scene and method:", results[..., 2].round(1).tolist(), flush=True)


def measure_withheld_class(scene, class_id, seed):
    """Returns the AUROC of confidence for the forests and lgdaf, and the suggestions that lie in the class."""
    reference = read_class_ids(f"{scene}-reference") * np.isfinite(read_raster(scene)[..., 0])
    labels = draw_labels(reference * (reference != class_id), 1, POINTS_PER_CLASS, seed)
    model, is_scored = (
        fit_lgdaf(scene, labels),
        np.isin(reference, [class_id, *np.setdiff1d(labels, 0)]) & (labels == 0),
    )
    confidences = [
        *(confidence for _, confidence in map_with_forest(scene, labels)),
        np.nan_to_num(model.predict().confidence),
    ]
    suggestions = model.suggest(20)
    aurocs = [100 * roc_auc_score(reference[is_scored] != class_id, values[is_scored]) for values in confidences]
    return *aurocs, np.count_nonzero(reference[suggestions.rows, suggestions.cols] == class_id)


def benchmark_unknown_inputs():
    tasks = [(scene, class_id, seed) for scene, class_id in WITHHELD_CLASSES.items() for seed in SEEDS]
    for task, result in zip(tasks, map_in_parallel(measure_withheld_class, tasks), strict=True):
        print(task, "AUROC of `FORESTS` and lgdaf, and suggestions in the class:", np.round(result, 1))
    for seed in SEEDS:
        model = fit_lgdaf("slovenia-b", draw_labels(read_class_ids("slovenia-b-reference"), 1, POINTS_PER_CLASS, seed))
        confidence = model.predict(get_data_path("scenes", "slovenia-cloud.tif")).confidence
        print(f"Mean confidence on a fully clouded date: {np.nanmean(confidence):.3f}")


BENCHMARKS = {
    "points": lambda: print_table([(scene, 1, POINTS_PER_CLASS) for scene in POINT_SCENES]),
    "patches": lambda: print_table([(scene, size, SQUARES_PER_CLASS) for scene, size in SQUARE_SIZES.items()]),
    "unknown": benchmark_unknown_inputs,
}

if __name__ == "__main__":
    for run_benchmark in select_benchmarks(__doc__, BENCHMARKS):
        run_benchmark()
