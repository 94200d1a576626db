import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import make_scene, write_image_directory

import zoo
from zoo.bench import runs
from zoo.bench.runs import list_entries
from zoo.bench.suite import load_suite
from zoo.bench.suites import find_built_in_suites
from zoo.plugins.aerial.datasets import UCM_DIRECTORIES
from zoo.registry import catalogue


def compute_keys(path):
    return {(entry.label, entry.run.seed): entry.run.key for entry in list_entries(load_suite(str(path)))}


def replace_in_file(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "unchanged_count"),
    [
        ("plain =", "renamed =", 6),
        ("[0, 1, 2]", "[2, 7]", 2),
        ("gacm = false", "gacm = false, training.lr = 0.5", 3),
        ("lgdaf = {}", "lgdaf = { set.backbone.sesa = true }", 6),
        ("shots = 4", "shots = 5", 0),
        ("shots = 4", "shots = 4\ndisjoint = true", 0),
        ("shots = 4", "shots = 4\nsource = { data = 'farm.npz', labels = 'farm.npz' }", 0),
        ("steps = 3", "steps = 4", 0),
    ],
)
def test_suite_edit_preserves_keys_of_unaffected_runs(suite_path, old, new, unchanged_count):
    original_keys = set(compute_keys(suite_path).values())
    replace_in_file(suite_path, old, new)
    assert len(original_keys & set(compute_keys(suite_path).values())) == unchanged_count


def test_plugin_version_changes_keys_of_runs_with_nested_plugin_part(suite_path, monkeypatch):
    plugin_parts = [zoo.Part("alignment", "external", "zoo.plugins.alignments.coral:CORAL", package="external-losses")]
    monkeypatch.setitem(catalogue._load_catalogue(), ("alignment", "external"), plugin_parts)
    replace_in_file(suite_path, "lgdaf = {}", 'lgdaf.set.alignment = { name = "branchwise", inner = "external" }')
    original_keys, get_installed_version = compute_keys(suite_path), runs._get_package_version
    monkeypatch.setattr(
        runs,
        "_get_package_version",
        lambda package: "2.0" if package == "external-losses" else get_installed_version(package),
    )
    assert {label for (label, seed), key in compute_keys(suite_path).items() if key != original_keys[label, seed]} == {
        "lgdaf"
    }


@pytest.mark.parametrize("modified_array", ["cube", "truth"])
def test_keys_depend_on_data_content_not_path(suite_path, modified_array):
    original_keys, copy_directory = compute_keys(suite_path), shutil.copytree(suite_path.parent, Path("copy"))
    assert compute_keys(copy_directory / suite_path.name) == original_keys
    arrays = dict(zip(("cube", "truth"), make_scene(noise=0.6), strict=True))
    arrays[modified_array][0, 0] += 1
    np.savez(copy_directory / "farm.npz", **arrays)
    assert not set(compute_keys(copy_directory / suite_path.name).values()) & set(original_keys.values())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds", "seed", "Did you mean 'seeds'"),
        ("[0, 1, 2]", "[0, 0]", "each seed once"),
        ("lgdaf = {}", "lgdat = {}", "lgdat on farm: Unknown method"),
        ("gacm = false", "gacn = false", "plain on farm: .*Did you mean 'gacm'"),
        ("shots = 4", "", "no held-out labels"),
        ("shots = 4", "shots = 4\npercent = 5", "only one of"),
        ('labels = "farm.npz"', "", "has no labels"),
        ('target = "farm.npz"', 'target = "field.npz"', "no file .*study.field.npz"),
        ("lgdaf = {}", "dan = {}", "classifies images"),
        ("lgdaf = {}", "lgdaf.sweep.noise = [0, 1]", "sweep and select require each other"),
        ("lgdaf = {}", "lgdaf = { sweep.noise = 1, select = 'leave-out' }", "non-empty list of values"),
        ("lgdaf = {}", "lgdaf = { sweep.noise = [0, 1], select = 'oa' }", "Unknown criterion"),
        ("shots = 4", "shots = 4\n[published.form]", "Did you mean 'farm'"),
    ],
)
def test_invalid_suite_is_rejected_before_any_run(suite_path, old, new, message):
    replace_in_file(suite_path, old, new)
    with pytest.raises(zoo.ZooError, match=message):
        compute_keys(suite_path)


def test_missing_datasets_are_reported_without_download(tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_DATA", str(tmp_path))
    monkeypatch.setattr("pooch.retrieve", lambda *_, **__: pytest.fail("A download was started."))
    write_image_directory(tmp_path / "ucm", count=1, colours=dict.fromkeys(UCM_DIRECTORIES, (9, 9, 9)))
    with pytest.raises(zoo.ZooError, match=r"Run: zoo data fetch aid; zoo data fetch nwpu\."):
        list_entries(load_suite("liegroup-comparison"))
    with pytest.raises(zoo.ZooError, match="fetch chikusei; zoo data fetch up; zoo data fetch salinas"):
        list_entries(load_suite("lgdaf-comparison"))


@pytest.mark.parametrize("recipe", ["fast", "paper"])
@pytest.mark.parametrize("name", find_built_in_suites())
def test_built_in_suite_entries_have_distinct_keys(name, recipe, monkeypatch):
    monkeypatch.setattr("zoo.bench.runs.check_datasets_available", lambda names: None)
    monkeypatch.setattr("zoo.bench.runs.hash_content", lambda task_kind, source: source.data)
    if (suite := load_suite(name)).recipe == "fast":  # A suite for the `paper` recipe applies to no other.
        suite = suite.model_copy(update={"recipe": recipe})
    if (name, recipe) == ("lgdaf-ablation", "paper"):  # That recipe has neither of these parts.
        del suite.methods["no-context"], suite.methods["no-classifier"]
    keys = {entry.run.key for entry in list_entries(suite)}
    assert len(keys) == len(suite.methods) * len(suite.tasks) * len(suite.seeds)


def test_ablation_baseline_shares_keys_with_comparison():
    ablation = load_suite("lgdaf-ablation").select_subset(["lgdaf"]).override_tasks({"source": ()})
    comparison = load_suite("pixels").select_subset(["lgdaf"], ["15-shot"])
    assert [entry.run.key for entry in list_entries(ablation)] == [entry.run.key for entry in list_entries(comparison)]


def test_published_results_follow_subset_and_are_dropped_for_new_target():
    suite = load_suite("lgdaf-shots").select_subset(["cfsl-kt"], ["5-shot"])
    assert {task: list(rows) for task, rows in suite.published.items()} == {"5-shot": ["cfsl-kt"]}
    assert not suite.override_tasks({"target": "custom.tif"}).published


def test_help_lists_suites_and_worker_imports_no_numeric_library():
    code = "import sys, zoo.cli, zoo.bench.worker; zoo.cli.app(['bench', '-h'], standalone_mode=False); "
    code += "print({'torch', 'numpy'} & set(sys.modules))"
    stdout = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "pixels" in stdout
    assert stdout.endswith("set()\n")
