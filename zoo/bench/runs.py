"""Expanding a suite into its runs. This validates the suite before any training starts."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, reduce
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from zoo.bench.data import check_datasets_available, hash_content
from zoo.bench.suite import DataSource, Suite, SuiteTask
from zoo.core.errors import ZooError, make_unknown_name_error
from zoo.core.pixels.splits import SplitConfig
from zoo.core.recipe import Recipe
from zoo.core.selection import CRITERIA, LEAVE_OUT
from zoo.pixels.inputs import BENCHMARK_SHOTS
from zoo.registry.catalogue import BUILT_IN_PACKAGE, find_part
from zoo.registry.overrides import apply_overrides, get_plugin_packages, load_method_recipe


@dataclass(frozen=True)
class BenchmarkRun:
    """One fit, with everything that a worker process needs to execute it."""

    key: str
    """A hash of the inputs that determine the result. It excludes suite labels, paths, other runs and `device`."""
    method: str
    recipe_name: str
    recipe: Recipe
    task: SuiteTask
    seed: int
    needs_leave_out: bool
    """Whether to compute the leave-out accuracy, which requires additional fits."""
    device: str | None = None


@dataclass(frozen=True)
class SuiteEntry:
    """A run with its task label and method label in a suite. Several entries can share a run key."""

    task: str
    label: str
    sweep_values: Mapping[str, Any]
    run: BenchmarkRun

    def __str__(self) -> str:
        sweep_suffix = f", {self.format_sweep_values()}" if self.sweep_values else ""
        return f"{self.label} on {self.task}, seed {self.run.seed}{sweep_suffix}"

    def format_sweep_values(self) -> str:
        return ", ".join(f"{key}={json.dumps(value, default=str)}" for key, value in self.sweep_values.items())


def list_entries(suite: Suite, overrides: Mapping[str, Any] | None = None) -> list[SuiteEntry]:
    """Returns the entries of `suite`, ordered by seed so that an interrupted suite covers all methods equally.

    `overrides` apply after those of the suite file, and before the sweep.
    """
    check_datasets_available(
        [name for task in suite.tasks.values() for name in (task.target, *(source.data for source in task.source))]
    )
    cached_hash, entries = cache(hash_content), []
    for task_label, declared_task in suite.tasks.items():
        for label, variant in suite.methods.items():
            with _prefix_errors(f"{label} on {task_label}"):
                method, recipe_name = variant.method or label, variant.recipe or suite.recipe
                layers = [
                    suite.set,
                    declared_task.set,
                    variant.set,
                    variant.under.get(recipe_name, {}),
                    overrides or {},
                ]
                base_recipe = reduce(apply_overrides, layers, load_method_recipe(method, recipe_name))
                task, needs_leave_out = _validate_task(declared_task, base_recipe.task), variant.select == LEAVE_OUT
                criteria = CRITERIA[base_recipe.task]
                if variant.select and variant.select not in criteria:
                    raise make_unknown_name_error(f"criterion for {base_recipe.task}", variant.select, criteria)
                for sweep_values in variant.expand_sweep():
                    recipe = apply_overrides(base_recipe, sweep_values)
                    # Stored results are looked up by key, so the content and order of these fields must not change.
                    key_fields = [
                        method,
                        recipe_name,
                        recipe.dump_for_key(),
                        _list_package_versions(method, recipe),
                        needs_leave_out,
                        _list_task_key_fields(task, recipe.task, cached_hash),
                    ]
                    for seed in suite.seeds:
                        key = hashlib.sha256(json.dumps([*key_fields, seed]).encode()).hexdigest()[:24]
                        run = BenchmarkRun(key, method, recipe_name, recipe, task, seed, needs_leave_out)
                        entries.append(SuiteEntry(task_label, label, sweep_values, run))
    return sorted(entries, key=lambda entry: suite.seeds.index(entry.run.seed))


def get_split_options(task: SuiteTask) -> dict[str, Any]:
    """Returns the fields of `task` that belong to `SplitConfig`."""
    return task.model_dump(include=set(SplitConfig.model_fields))


@contextmanager
def _prefix_errors(prefix: str) -> Iterator[None]:
    try:
        yield
    except ZooError as error:
        raise ZooError(f"{prefix}: {error}") from None


def _validate_task(task: SuiteTask, task_kind: str) -> SuiteTask:
    """Returns `task` with a benchmark's default shots set, so that its key equals that of a task that states them."""
    has_training_size = task.shots is not None or task.percent or task.folds or task.train_mask
    has_split = has_training_size or task.disjoint or task.test_mask
    if task_kind == "images":
        if has_split or task.labels or not task.source:
            raise ZooError("This method classifies images. Its task requires a source, and takes no labels or split.")
    elif not has_training_size and find_part("dataset", task.target) and task.labels in (None, task.target):
        return task.model_copy(update={"shots": BENCHMARK_SHOTS})
    elif not has_split:
        raise ZooError("The task has no held-out labels. Set shots, percent, folds, a mask, or disjoint = true.")
    return task


def _list_task_key_fields(task: SuiteTask, task_kind: str, hash_data: Callable[[str, DataSource], str]) -> list[Any]:
    mask_hashes = [
        mask and hash_data(task_kind, DataSource(data=task.target, labels=mask))
        for mask in (task.train_mask, task.test_mask)
    ]
    target = DataSource(data=task.target, labels=task.labels)
    data_hashes = [hash_data(task_kind, source) for source in (target, *task.source)]
    return [data_hashes, mask_hashes, get_split_options(task), sorted(task.class_map.items())]


def _list_package_versions(method: str, recipe: Recipe) -> list[tuple[str, str | None]]:
    packages = {BUILT_IN_PACKAGE, *get_plugin_packages(method, recipe).values()}
    return [(package, _get_package_version(package)) for package in sorted(packages)]


@cache
def _get_package_version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:  # The plugin was added with `zoo.register`, and has no distribution.
        return None
