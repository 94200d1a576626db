"""Measures the confidence of image models, the safety of their defaults, and the value of suggested labels.

Seeds from 0 are for reporting. Tune with FIRST_SEED=100. METHODS=bnm,dan selects methods, except for calibration.
"""

import os
from functools import partial

import numpy as np
from image_accuracy import DOMAIN_PAIRS, select_all, select_half_of_classes, select_long_tail
from measuring import FIRST_SEED, get_data_path, map_in_parallel, select_benchmarks
from sklearn.metrics import roc_auc_score

import zoo
from zoo.images.class_names import match_class_names
from zoo.registry.overrides import load_method_recipe

CLASS_NAMES = (
    *("beach", "dense residential", "farmland", "forest"),
    *("medium residential", "parking", "river", "sparse residential"),
)
FEW_SHOTS, SUGGESTION_COUNT, SAFETY_CLASS_SIZE = 15, 16, 50
TARGET_SUBSETS = {"balanced": select_all, "long tail": select_long_tail, "half absent": select_half_of_classes}


def list_samples(dataset_name, class_names, rng, class_size=None):
    """Returns up to `class_size` random (image path, label) pairs for each of `class_names`."""
    directories = [path for path in get_data_path("images", dataset_name).iterdir() if path.is_dir()]
    matches = match_class_names([path.name for path in directories], CLASS_NAMES)
    paths_by_class = {matches[directory.name]: sorted(directory.iterdir()) for directory in directories}
    return [[(path, name) for path in rng.permutation(paths_by_class[name])[:class_size]] for name in class_names]


def fit_model(method, source_samples, target_samples, seed, **options):
    target_paths = [path for path, _ in target_samples]
    return zoo.create(method, target_paths, source=source_samples, **options).fit(seed=seed)


def find_correct(predictions, samples):
    return np.array(predictions.labels) == [label for _, label in samples]


def compute_calibration_error(confidence, is_correct):
    """Returns the expected calibration error in percent, over ten bins of equal width."""
    bin_indices = np.minimum(10 * confidence, 9).astype(int)
    return 100 * np.abs(np.bincount(bin_indices, confidence - is_correct)).sum() / len(confidence)


def measure_closed_set(source, target, seed, shots, method="liegroup"):
    """Also fits with the true labels of the suggested images, if `shots` is None. Those images are not scored."""
    rng = np.random.default_rng([seed, DOMAIN_PAIRS.index((source, target))])
    source_samples = select_all(list_samples(source, CLASS_NAMES, rng, shots))
    samples = select_all(list_samples(target, CLASS_NAMES, rng))
    model = fit_model(method, source_samples, samples, seed)
    predictions = model.predict()
    is_correct = find_correct(predictions, samples)
    figures = {
        "OA": 100 * is_correct.mean(),
        "ECE": compute_calibration_error(predictions.confidence, is_correct),
        "ECE of the top probability": compute_calibration_error(predictions.probabilities.max(1), is_correct),
        "AUROC for errors": 100 * roc_auc_score(is_correct, predictions.confidence),
    }
    if shots is None and method == "liegroup":
        suggested = set(model.suggest(SUGGESTION_COUNT).paths)
        train_labels = {path: label for path, label in samples if str(path) in suggested}
        predictions = fit_model(method, source_samples, samples, seed, train_labels=train_labels).predict()
        is_scored = [path not in train_labels for path, _ in samples]
        figures["OA with suggested labels"] = 100 * find_correct(predictions, samples)[is_scored].mean()
    return figures


def measure_open_set(source, target, seed, method):
    """The source lacks two random classes. A second fit has a target without them, and meets them in `predict`."""
    rng = np.random.default_rng([seed, DOMAIN_PAIRS.index((source, target))])
    known_names = sorted(rng.permutation(CLASS_NAMES)[2:].tolist())
    source_samples = select_all(list_samples(source, known_names, rng))
    samples = select_all(list_samples(target, CLASS_NAMES, rng))
    is_known = np.array([label in known_names for _, label in samples])
    known_samples = [sample for sample in samples if sample[1] in known_names]
    predictions = fit_model(method, source_samples, samples, seed).predict()
    later = fit_model(method, source_samples, known_samples, seed).predict([path for path, _ in samples])
    is_correct = find_correct(predictions, samples)
    return {
        "AUROC": 100 * roc_auc_score(is_known, predictions.confidence),
        "AUROC of the top probability": 100 * roc_auc_score(is_known, predictions.probabilities.max(1)),
        "AUROC if unknown only in predict": 100 * roc_auc_score(is_known, later.confidence),
        "Known OA": 100 * is_correct[is_known].mean(),
        "Known OA without unknown classes": 100 * find_correct(later, samples)[is_known].mean(),
        "ECE": compute_calibration_error(predictions.confidence, is_correct),
        "Unknown below 0.5": 100 * (predictions.confidence[~is_known] < 0.5).mean(),
        "Known below 0.5": 100 * (predictions.confidence[is_known] < 0.5).mean(),
    }


def measure_skewed_accuracy(source, target, seed, method, subset_name, shots):
    rng = np.random.default_rng([seed, DOMAIN_PAIRS.index((source, target))])
    samples = TARGET_SUBSETS[subset_name](
        list_samples(target, rng.permutation(CLASS_NAMES).tolist(), rng, SAFETY_CLASS_SIZE)
    )
    source_samples = select_all(list_samples(source, CLASS_NAMES, rng, shots))
    predictions = fit_model(method, source_samples, samples, seed, calibrator=None).predict()
    return {"OA": 100 * find_correct(predictions, samples).mean()}


def print_figures(title, measure, *arguments, seed_count=1):
    """Prints a Markdown row for each figure, with its mean for each pair of domains and overall."""
    seeds = range(FIRST_SEED, FIRST_SEED + seed_count)
    results = map_in_parallel(measure, [(*pair, seed, *arguments) for pair in DOMAIN_PAIRS for seed in seeds])
    for name in results[0]:
        means = np.reshape([figures[name] for figures in results], (-1, seed_count)).mean(1)
        print(
            f"| {title} | {name} | {' | '.join(f'{value:.1f}' for value in means)} | {means.mean():.2f} |", flush=True
        )


def benchmark_calibration(shots, method="liegroup"):
    print_figures(f"{method}, {shots or 'all'} per class", measure_closed_set, shots, method)


def benchmark_unknown_classes():
    for method in os.environ.get("METHODS", "liegroup").split(","):
        print_figures(f"{method}, two unknown classes", measure_open_set, method, seed_count=3)


def benchmark_safety(subset_name, shots):
    methods = [part.name for part in zoo.list_parts("method") if load_method_recipe(part.name, "fast").task == "images"]
    for method in os.environ.get("METHODS", ",".join(methods)).split(","):
        title = f"{method}, {subset_name}, {shots or 'all'} per class"
        print_figures(title, measure_skewed_accuracy, method, subset_name, shots)


BENCHMARKS = {
    "whole": partial(benchmark_calibration, None),
    "few": partial(benchmark_calibration, FEW_SHOTS),
    "source_only": partial(benchmark_calibration, FEW_SHOTS, "source-only"),
    "unknown": benchmark_unknown_classes,
} | {
    f"{subset_name.replace(' ', '_')}_{shots or 'all'}": partial(benchmark_safety, subset_name, shots)
    for subset_name in TARGET_SUBSETS
    for shots in (None, FEW_SHOTS)
}

if __name__ == "__main__":
    for run_benchmark in select_benchmarks(__doc__, BENCHMARKS):
        run_benchmark()
