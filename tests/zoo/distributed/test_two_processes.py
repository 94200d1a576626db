"""Compares the results of program.py in two processes with those in a single process."""

import json
import shutil
from collections import Counter

import pytest
import torch
from safetensors.torch import load_file

import zoo


@pytest.fixture(scope="module")
def single_process(single_process_directory):
    return torch.load(single_process_directory / "observations-0.pt")


@pytest.fixture(scope="module")
def ranks(two_process_directory):
    return [torch.load(two_process_directory / f"observations-{rank}.pt") for rank in (0, 1)]


def test_job_has_two_processes(ranks):
    assert ranks[0]["pid"] != ranks[1]["pid"]
    for world_size, backends in (observations["process_group"] for observations in ranks):
        assert world_size == 2
        assert "cpu:gloo" in backends or "cuda:nccl" in backends


def test_ranks_get_different_samples_and_random_values(single_process, ranks):
    assert [len(observations["inputs"]) for observations in ranks] == [4, 3]
    assert torch.equal(torch.cat([observations["inputs"] for observations in ranks]), single_process["inputs"])
    assert ranks[0]["random_value"] != ranks[1]["random_value"]


@pytest.mark.parametrize(
    ("name", "joint"),
    # Unless the domains share a pass, the neck's batch norm gives them equal means, and lgmmd-features no gradient.
    [(part.name, part.name == "lgmmd-features") for kind in ("alignment", "loss") for part in zoo.list_parts(kind)]
    + [("lmmd", True), ("positionwise", True)],
)
def test_loss_gradients_and_running_statistics_match_single_process(single_process, ranks, name, joint):
    expected, (first, second) = (
        single_process["steps"][name, joint],
        (observations["steps"][name, joint] for observations in ranks),
    )
    assert expected["gradients"][-1]["0.backbone.layers.0.weight"].abs().max() > 1e-6
    torch.testing.assert_close(first, expected, rtol=1e-7, atol=1e-9)
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.parametrize(
    "file_name",
    ["map.tif", "confidence.tif", "maps/a.tif", "maps/b.tif", "maps/c.tif", "frozen.csv", "cached.csv", "tuned.csv"],
)
def test_prediction_file_matches_single_process(single_process_directory, two_process_directory, file_name):
    assert (two_process_directory / file_name).read_bytes() == (single_process_directory / file_name).read_bytes()


def test_bench_table_matches_single_process_except_timings(single_process_directory, two_process_directory):
    def read_rows_without_timings(directory):
        table = json.loads((directory / "bench/suite.json").read_text())
        return [{key: row[key] for key in row if "seconds" not in key} for row in table["rows"] + table["runs"]]

    assert read_rows_without_timings(two_process_directory) == read_rows_without_timings(single_process_directory)
    assert len(read_rows_without_timings(two_process_directory)) == 4


@pytest.mark.parametrize(
    ("command", "distributed_functions"),
    [
        ("scene", {"strips", "feature_tiles", "probability_tiles", "refined_tiles"}),
        ("scenes", {"probability_tiles", "writes"}),
        ("frozen", {"chunks"}),
        ("bench", {"runs"}),
    ],
)
def test_work_is_distributed_without_duplication(single_process, ranks, command, distributed_functions):
    first, second = (Counter(observations["call_counts"][command]) for observations in ranks)
    assert first + second == Counter(single_process["call_counts"][command])
    assert distributed_functions <= first.keys() & second.keys()


def test_feature_cache_keeps_entries_from_both_ranks(ranks):
    """No rank extracts a chunk. Rank 0 writes the CSV and its provenance record."""
    assert [observations["call_counts"]["cached"] for observations in ranks] == [{"writes": 2}, {}]


@pytest.mark.parametrize(
    ("command", "run_name", "tolerance"), [("fit pixels", "lgdaf", 1e-4), ("fit images", "cdan", 1e-7)]
)
def test_fit_matches_single_process_within_rounding_and_only_rank_zero_writes(
    single_process_directory, two_process_directory, ranks, command, run_name, tolerance
):
    actual, expected = (
        load_file(directory / run_name / "model.safetensors")
        for directory in (two_process_directory, single_process_directory)
    )
    for name, tensor in expected.items():
        # The calibrator's eigenvectors amplify the rounding errors of the features.
        tensor_tolerance = 1e-3 if ".calibrator." in name else tolerance
        torch.testing.assert_close(actual[name], tensor, rtol=tensor_tolerance, atol=tensor_tolerance)
    file_names, expected_names = (
        {path.name for path in (directory / run_name).iterdir()}
        for directory in (two_process_directory, single_process_directory)
    )
    assert file_names == expected_names
    assert ["writes" in observations["call_counts"][command] for observations in ranks] == [True, False]


def test_mixed_precision_trains_in_bfloat16_and_saves_float32(two_process_directory, ranks):
    assert all("torch.bfloat16" in observations["dtypes"] for observations in ranks)
    weights = load_file(two_process_directory / "mixed/model.safetensors").values()
    assert {tensor.dtype for tensor in weights if tensor.is_floating_point()} == {torch.float32}


def test_error_on_one_rank_is_raised_on_all_ranks(two_process_directory, ranks):
    assert ranks[0]["errors"] == ranks[1]["errors"]
    seed_error, input_error, batch_error = ranks[0]["errors"]
    assert "differ in their seed" in seed_error
    assert "1 of 2 inputs failed, among them ../missing.npy" in input_error
    assert "among 2 processes" in batch_error
    assert [path.name for path in (two_process_directory / "partial").glob("*.tif")] == ["a.tif"]
    assert not (two_process_directory / "rejected").exists()


def test_killed_rank_ends_job_with_message_and_no_partial_files(two_process_job, two_process_directory):
    _, process = two_process_job
    assert process.returncode == 1
    assert "Error: This process stopped because another one ended" in process.stderr
    assert "SIGKILL" in process.stderr
    assert [path.name for path in (two_process_directory / "interrupted").iterdir()] == ["training-state"]
    state_files = sorted((two_process_directory / "interrupted/training-state").iterdir())
    assert [path.suffix for path in state_files] == [".json", ".safetensors", ".safetensors"]
    assert all(load_file(path) for path in state_files[1:])


def test_resumed_fit_matches_uninterrupted_fit(launch_program, two_process_directory):
    shutil.copytree(two_process_directory / "interrupted", two_process_directory / "resumed")
    _, process = launch_program(2, "two-processes", "resume")
    assert process.returncode == 0, process.stderr
    assert process.stderr.count("Learning the refined labels resumes after step") == 1
    assert process.stdout.count("Wrote resumed") == 1
    for file_name in ("model.safetensors", "config.json", "predictions.csv", "metrics.json"):
        assert (two_process_directory / "resumed" / file_name).read_bytes() == (
            two_process_directory / "uninterrupted" / file_name
        ).read_bytes()
    assert not (two_process_directory / "resumed/training-state").exists()
