"""The run directory and the command line of image models."""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import CLASS_COLOURS, write_image_directory

import zoo
from zoo.cli import app

TINY_MODEL_OVERRIDES = [
    "backbone=timm/test_resnet",
    "backbone.pretrained=false",
    "backbone.size=32",
    "training.steps=30",
]


def read_csv_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def run_command(*arguments):
    app(list(map(str, arguments)), standalone_mode=False)


def test_run_directory_contains_checkpoint_and_predictions(run_directory, model, target):
    expected_files = {"model.safetensors", "config.json", "README.md", "metrics.json", "report.html", "predictions.csv"}
    assert {path.name for path in run_directory.iterdir()} == expected_files | {"split.json", "inputs.json"}
    rows = read_csv_rows(run_directory / "predictions.csv")
    assert list(rows[0]) == ["path", "label", "confidence"]
    assert [Path(row["path"]) for row in rows] == sorted(target.rglob("*.png"))
    assert [row["label"] for row in rows] == model.predict().labels
    np.testing.assert_allclose([float(row["confidence"]) for row in rows], model.predict().confidence, atol=1e-4)
    assert str(target) not in (run_directory / "config.json").read_text() + (run_directory / "README.md").read_text()


def test_report_includes_source_only_baseline(create_model, tmp_path):
    model = create_model(steps=2).fit(seed=4)
    metrics = json.loads((model.save(tmp_path, report=True) / "metrics.json").read_text())
    assert metrics.items() >= model.evaluate().headline().items()
    assert metrics["source_only"] == create_model("source-only", steps=2).fit(seed=4).evaluate().headline()
    html = (tmp_path / "report.html").read_text()
    assert "Features, source only" in html
    assert "Features, adapted" in html
    assert html.count("data:image/jpeg") == 24


def test_unlabelled_target_gets_predictions_and_no_score(create_model, tmp_path):
    output_directory = (
        create_model(target=write_image_directory(tmp_path / "flat", 2, flat=True))
        .fit()
        .save(tmp_path / "run", report=True)
    )
    assert len(read_csv_rows(output_directory / "predictions.csv")) == 6
    assert "oa" not in json.loads((output_directory / "metrics.json").read_text())


@pytest.mark.parametrize("class_name", ["=1+1", "<b>x</b>"])
def test_class_name_is_escaped_in_outputs(create_model, tmp_path, class_name):
    directory = write_image_directory(tmp_path / "images", 2)
    model = create_model(target=directory, source=directory, class_map={"river": class_name}, steps=30).fit()
    output_directory = model.save(tmp_path / "run", report=True)
    assert read_csv_rows(output_directory / "predictions.csv")[-1]["label"] == {"=1+1": "'=1+1"}.get(
        class_name, class_name
    )
    assert zoo.load(output_directory).predict(directory).labels[-1] == class_name
    html = (output_directory / "report.html").read_text()
    assert class_name.replace("<", "&lt;").replace(">", "&gt;") in html
    assert "<b>x</b>" not in html + (output_directory / "README.md").read_text()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows forbids these file names")
def test_file_name_is_escaped_in_outputs(create_model, tmp_path, monkeypatch):
    monkeypatch.chdir(write_image_directory(tmp_path / "images", 1, flat=True, colours={"=1+1": 0, "<i>x": 200}))
    output_directory = create_model(target=".").fit().save(tmp_path / "run", report=True)
    assert [row["path"] for row in read_csv_rows(output_directory / "predictions.csv")] == ["<i>x0.png", "./=1+10.png"]
    assert "&lt;i&gt;x0.png" in (output_directory / "report.html").read_text()


def test_threshold_clears_low_confidence_labels(model, tmp_path):
    predictions = model.predict()
    threshold = float(np.median(predictions.confidence))
    expected = [label if confidence >= threshold else "" for _, label, confidence in predictions]
    assert expected.count("") == 12
    assert model.predict(threshold=threshold).labels == expected
    output_directory = model.save(tmp_path, report=True, threshold=threshold)
    assert [row["label"] for row in read_csv_rows(output_directory / "predictions.csv")] == expected
    with pytest.raises(zoo.ZooError, match="between 0 and 1"):
        model.predict(threshold=60)


def test_loaded_model_requires_data(run_directory):
    loaded_model = zoo.load(run_directory)
    for method in (loaded_model.predict, loaded_model.evaluate):
        with pytest.raises(zoo.ZooError, match="holds no data"):
            method()
    with pytest.raises(zoo.ZooError, match="Fitting needs labelled images"):
        loaded_model.fit()


def test_fit_predict_and_evaluate_commands_agree(source, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE_GB", "0")
    colours = {"Beach": CLASS_COLOURS["beach"], "woods": CLASS_COLOURS["forest"]}
    target, output_directory = write_image_directory(tmp_path / "target", 3, seed=5, colours=colours), tmp_path / "run"
    target_options = ["--target", target, "--class-map", "woods=forest"]
    run_command(
        "fit",
        "dsan",
        "--source",
        source,
        *target_options,
        "--out",
        output_directory,
        *(f"--set={override}" for override in TINY_MODEL_OVERRIDES),
    )
    assert "OA 100.00" in capsys.readouterr().out

    run_command("evaluate", output_directory, *target_options, "--json")
    assert json.loads(capsys.readouterr().out)["confusion"] == [[3, 0, 0], [0, 3, 0], [0, 0, 0]]

    run_command("predict", output_directory, target, "--out", tmp_path / "all.csv")
    directory_rows = read_csv_rows(tmp_path / "all.csv")
    assert directory_rows == read_csv_rows(output_directory / "predictions.csv")
    for row in directory_rows[::3]:
        run_command("predict", output_directory, row["path"], "--out", tmp_path / "single.csv", "--overwrite")
        (single_row,) = read_csv_rows(tmp_path / "single.csv")
        assert (single_row["path"], single_row["label"]) == (row["path"], row["label"])


def test_predict_command_rejects_wrong_extension_and_existing_output(run_directory, target, tmp_path):
    with pytest.raises(zoo.ZooError, match=r"must end in \.csv"):
        run_command("predict", run_directory, target, "--out", tmp_path / "map.tif")
    with pytest.raises(zoo.ZooError, match="already exists"):
        run_command("predict", run_directory, target, "--out", run_directory / "predictions.csv")
