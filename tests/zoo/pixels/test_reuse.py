"""A saved model: loaded, applied to other scenes, and trained further."""

import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from samples import make_scene

import zoo
from zoo.pixels import prediction


def read_training_pixels(directory):
    return {(row, col) for row, col, _ in json.loads((Path(directory) / "split.json").read_text())["train"]}


def test_loaded_model_reproduces_map_and_score_but_requires_scene(model, run_directory, scene_data, is_same_map):
    loaded_model = zoo.load(run_directory)
    assert is_same_map(loaded_model.predict(scene_data[0]), model.predict())
    assert is_same_map(loaded_model.predict(torch.from_numpy(scene_data[0]).permute(2, 0, 1)), model.predict())
    assert loaded_model.evaluate(*scene_data).to_dict() == model.evaluate().to_dict()
    assert loaded_model.config.run.result.oa == model.evaluate().oa
    for method in (loaded_model.predict, loaded_model.evaluate):
        with pytest.raises(zoo.ZooError, match="holds no data"):
            method()
    with pytest.raises(zoo.ZooError, match="needs a labelled scene"):
        loaded_model.fit()


def test_other_scene_of_same_sensor_is_scored_on_all_labels(create_model):
    cube, labels = (np.rot90(values) for values in make_scene((2, 6, 10), (33, 40), seed=5))
    metrics = zoo.load(create_model(*make_scene((2, 6, 10))).fit(shots=5).save("run")).evaluate(cube, labels)
    assert metrics.samples == labels.size
    assert metrics.oa > 90


@pytest.mark.parametrize("size", [(1, 1), (1, 20), (3, 2)])
def test_scene_smaller_than_window_is_mapped(run_directory, scene_data, size):
    assert (
        zoo.load(run_directory)
        .predict(zoo.Scene(scene_data[0][: size[0], : size[1]], axes="rows,cols,bands"))
        .classes.all()
    )


def test_scene_of_only_nodata_gets_no_class(run_directory, scene_data):
    assert not zoo.load(run_directory).predict(scene_data[0] * np.nan).classes.any()


def test_training_positions_apply_only_to_training_scene(run_directory, scene_data, monkeypatch):
    classify_spy = Mock(wraps=prediction.classify_scene)
    monkeypatch.setattr(prediction, "classify_scene", classify_spy)
    loaded_model = zoo.load(run_directory)
    loaded_model.predict(scene_data[0].astype(np.float64))
    assert loaded_model.evaluate(scene_data[0][:, ::-1], scene_data[1][:, ::-1]).samples == scene_data[1].size
    received_pixels = [call.args[2] for call in classify_spy.call_args_list]
    positions = [set(zip(pixels.rows, pixels.cols, strict=True)) for pixels in received_pixels]
    assert positions == [read_training_pixels(run_directory), set()]


def test_mismatched_bands_raise_error_with_remedy(create_model, scene_data):
    wavelengths = np.linspace(400, 950, 12)
    loaded_model = zoo.load(
        create_model(zoo.Scene(scene_data[0], wavelengths=wavelengths), steps=1).fit(shots=5).save("run")
    )
    with pytest.raises(zoo.ZooError, match=r"has 11 bands.*fitted to 12.*--pretrained"):
        loaded_model.predict(scene_data[0][..., :11])
    with pytest.raises(zoo.ZooError, match="up to 500 nm"):
        loaded_model.predict(zoo.Scene(scene_data[0], wavelengths=wavelengths + 500))


def test_different_units_raise_and_unmatched_class_names_log_warning(model, scene_data, caplog):
    with pytest.raises(zoo.ZooError, match="different units"):
        model.predict(scene_data[0] * 10_000)
    model.evaluate(zoo.Scene(*scene_data, class_names={2: "a", 6: "b", 10: "c"}))
    assert "matched by id" in caplog.text


def test_missing_split_file_is_reconstructed_from_labels_or_raises(model, run_directory, scene_data):
    shutil.copytree(run_directory, "no-split", ignore=shutil.ignore_patterns("split.json"))
    assert zoo.load("no-split").evaluate(*scene_data).to_dict() == model.evaluate().to_dict()
    with pytest.raises(zoo.ZooError, match="no score could be trusted"):
        zoo.load("no-split").evaluate(scene_data[0], scene_data[1] * (np.arange(24) < 3)[:, None])


def test_pretrained_model_predicts_without_fit_and_keeps_stored_result(model, run_directory, scene_data, is_same_map):
    assert is_same_map(zoo.create("lgdaf", scene_data[0], pretrained=run_directory).predict(), model.predict())
    output_directory = zoo.create(
        "lgdaf", scene_data[0][:12], labels=scene_data[1][:12], pretrained=run_directory
    ).save("run", report=True)
    assert json.loads((output_directory / "metrics.json").read_text())["samples"] == 360
    assert zoo.load(output_directory).config.run == model.config.run


@pytest.mark.parametrize(
    ("other_scene", "reinitialised_layers"),
    [
        (make_scene((2, 6, 10), seed=3), ()),
        (make_scene((2, 6, 10), bands=20), ("mapping", "head")),
        (make_scene((1, 2, 3)), ("mapping", "head")),
        (make_scene((1, 2, 3, 4, 5), bands=7), ("mapping", "head")),
    ],
)
def test_warm_start_reinitialises_mapping_and_head_only_for_different_bands_or_classes(
    model, run_directory, create_model, other_scene, reinitialised_layers
):
    tuned_model = create_model(*other_scene, steps=1, pretrained=run_directory, settings={"training.lr": 1e-12}).fit(
        shots=5
    )
    for name in ("mapping", "backbone", "head"):
        tuned_parameters, stored_parameters = (
            list(getattr(variant.classifier.network, name).parameters()) for variant in (tuned_model, model)
        )
        pairs = zip(tuned_parameters, stored_parameters, strict=True)
        is_transferred = all(tuned.shape == stored.shape and torch.allclose(tuned, stored) for tuned, stored in pairs)
        assert is_transferred == (name not in reinitialised_layers), name
    assert set(zoo.load(tuned_model.save("run")).predict(other_scene[0]).classes.flat) <= set(other_scene[1].flat)
    assert tuned_model.config.run.started_from == zoo.load(run_directory).config.weights_sha256


def test_pixels_trained_by_any_previous_checkpoint_are_not_scored(run_directory, create_model, scene_data):
    create_model(*make_scene(bands=7), steps=1, pretrained=run_directory).fit(shots=5).save("second")
    third_model = create_model(steps=1, pretrained="second").fit(shots=5, seed=2)
    trained_pixels = read_training_pixels(run_directory) | read_training_pixels(third_model.save("third"))
    assert len(trained_pixels) > 25
    assert (
        third_model.evaluate().samples
        == zoo.load("third").evaluate(*scene_data).samples
        == scene_data[1].size - len(trained_pixels)
    )
    sparse_labels = scene_data[1] * (np.indices(scene_data[1].shape) % 2 == 0).all(axis=0)
    untrained_pixels = set(zip(*sparse_labels.nonzero(), strict=True)) - read_training_pixels(run_directory)
    metrics = create_model(labels=sparse_labels, steps=1, pretrained=run_directory).fit().evaluate()
    assert metrics.samples == len(untrained_pixels) < np.count_nonzero(sparse_labels)
