"""Measures the accuracy of the images task.

Seeds 0 to 2 are for reporting. Tune with FIRST_SEED=100.
"""

from itertools import permutations

import numpy as np
from measuring import FIRST_SEED, get_data_path, map_in_parallel, select_benchmarks

import zoo

DOMAIN_PAIRS = list(permutations(("ucm", "aid", "nwpu"), 2))
"""Each is (source, target)."""


def list_samples_by_class(dataset_name, rng):
    """Returns a list of (image path, label) pairs for each class. Classes and pairs are shuffled."""
    directories = sorted(path for path in get_data_path("images", dataset_name).iterdir() if path.is_dir())
    return [
        [(image_path, directory.name) for image_path in rng.permutation(sorted(directory.iterdir()))]
        for directory in rng.permutation(directories)
    ]


def select_all(samples_by_class):
    return [sample for samples in samples_by_class for sample in samples]


def select_long_tail(samples_by_class):
    """Returns a subset whose class sizes decrease geometrically, to 1/30 of the largest."""
    sizes = min(map(len, samples_by_class)) * np.geomspace(1, 1 / 30, len(samples_by_class))
    return select_all(samples[: round(size)] for samples, size in zip(samples_by_class, sizes, strict=True))


def select_half_of_classes(samples_by_class):
    return select_all(samples_by_class[: len(samples_by_class) // 2])


def select_even_indices(samples_by_class):
    return select_all(samples[::2] for samples in samples_by_class)


def select_odd_indices(samples_by_class):
    return select_all(samples[1::2] for samples in samples_by_class)


def measure_accuracy(method, options, source, target, select_target, select_test, seed):
    """Returns the OA after adapting to the subset `select_target`, on that subset or on `select_test`."""
    samples_by_class = list_samples_by_class(target, np.random.default_rng(seed))
    model = zoo.create(method, select_target(samples_by_class), source=get_data_path("images", source), **options)
    return model.fit(seed=seed).evaluate(select_test(samples_by_class) if select_test else None).oa


def print_accuracy(method, select_target=select_all, select_test=None, seed_count=3, pairs=DOMAIN_PAIRS, **options):
    """Prints a Markdown row with the mean OA of each of `pairs`, and their mean."""
    argument_tuples = [
        (method, options, *pair, select_target, select_test, seed)
        for pair in pairs
        for seed in range(FIRST_SEED, FIRST_SEED + seed_count)
    ]
    means = np.reshape(map_in_parallel(measure_accuracy, argument_tuples), (len(pairs), seed_count)).mean(1)
    cells = " | ".join(f"{value:.2f}" for value in (*means, means.mean()))
    subset_name = (select_test or select_target).__name__.removeprefix("select_")
    print(f"| {method} {subset_name} {options} | {cells} |", flush=True)


def benchmark_full_target():
    print_accuracy("source-only")
    print_accuracy("liegroup")
    print_accuracy("liegroup", seed_count=1, refiner=None)
    print_accuracy("liegroup", class_prior="uniform")


def benchmark_full_precision():
    """Measures the accuracy without the backbone's reduced resolution and int8 quantisation."""
    for class_prior in ("unknown", "uniform"):
        print_accuracy("liegroup", seed_count=1, class_prior=class_prior, int8=False, backbone={"size": 224})


def benchmark_class_imbalance():
    for select_target in (select_long_tail, select_half_of_classes):
        for method in ("source-only", "liegroup"):
            print_accuracy(method, select_target)


def benchmark_held_out_images():
    for method in ("source-only", "liegroup"):
        print_accuracy(method, select_even_indices, select_odd_indices, seed_count=1)


def benchmark_fine_tuning():
    training = {"steps": 120, "batch": 16, "lr": 0.01, "backbone_lr": 0.1, "momentum": 0.9, "schedule": "inverse"}
    backbone = {"name": "timm/resnet18.tv_in1k", "size": 96}
    options = {"seed_count": 1, "pairs": DOMAIN_PAIRS[:1], "recipe": "paper", "backbone": backbone}
    for method in ("source-only", "dsan", "cdan", "liegroup"):
        print_accuracy(method, **options, training=training)
    print_accuracy("liegroup", **options, training=training, alignment={"marginal": "lgmmd", "conditional": "lgcmmd"})


BENCHMARKS = {
    "tasks": benchmark_full_target,
    "full_precision": benchmark_full_precision,
    "skewed": benchmark_class_imbalance,
    "unseen": benchmark_held_out_images,
    "finetune": benchmark_fine_tuning,
}

if __name__ == "__main__":
    for run_benchmark in select_benchmarks(__doc__, BENCHMARKS):
        run_benchmark()
