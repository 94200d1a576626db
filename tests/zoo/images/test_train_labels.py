"""Unknown images, suggestions and the target's training labels."""

import csv
import json
import shlex
import shutil

import pytest
from samples import CLASS_COLOURS, write_image_directory

import zoo
from zoo.cli import app

UNKNOWN_COLOURS = {"lava": (220, 30, 30)}


@pytest.fixture(scope="module")
def open_target(tmp_path_factory):
    """A flat directory with a class that the source lacks. File names start with the class name."""
    return write_image_directory(
        tmp_path_factory.mktemp("open"), 12, seed=3, flat=True, colours=CLASS_COLOURS | UNKNOWN_COLOURS
    )


@pytest.fixture(scope="module")
def open_run(create_model, open_target, tmp_path_factory):
    model = create_model(target=open_target, steps=30).fit()
    return model.save(tmp_path_factory.mktemp("runs") / "open", report=True)


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def run_command(*arguments):
    app(list(map(str, arguments)), standalone_mode=False)


def test_threshold_removes_unknown_images_and_report_groups_them(open_run, open_target):
    predictions = zoo.load(open_run).predict(open_target, threshold=0.5)
    assert predictions.labels == ["beach"] * 12 + ["forest"] * 12 + [""] * 12 + ["river"] * 12
    html = (open_run / "report.html").read_text()
    groups = html[html.index("Possible unknown classes") : html.index("The least confident images")]
    assert "Group 1: 12 images" in groups
    assert groups.count("/lava") == groups.count("<figure>") == 8


def test_checkpoint_has_no_path(open_run, open_target, source):
    for name in ("config.json", "README.md", "split.json", "model.safetensors"):
        content = (open_run / name).read_bytes()
        assert not any(text.encode() in content for text in (str(open_target), str(source), ".png"))


def test_suggested_command_trains_on_filled_table_and_adds_class(open_run, tmp_path, capsys, monkeypatch):
    run_directory = shutil.copytree(open_run, tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    run_command("suggest", run_directory, "--count", 4)
    command = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("  zoo fit"))
    rows = read_rows(run_directory / "suggestions.csv")
    assert [row["label"] for row in rows] == [""] * 4
    assert all("lava" in row["path"] for row in rows)
    assert (run_directory / "suggestions.html").read_text().count("data:image/jpeg") == 4
    with pytest.raises(zoo.ZooError, match="gives no image a label"):
        run_command(*shlex.split(command)[1:])

    lines = ["path;label;zoo_guess", *(f"{row['path']};lava;beach" for row in rows[:3]), f"{rows[3]['path']};;beach"]
    (run_directory / "suggestions.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    run_command(*shlex.split(command)[1:])
    predictions = read_rows(tmp_path / "run-2" / "predictions.csv")
    assert [row["label"] for row in predictions[24:36]] == ["lava"] * 12
    assert min(float(row["confidence"]) for row in predictions[24:36]) > 0.5
    assert "add these classes: lava" in " ".join(json.loads((tmp_path / "run-2/metrics.json").read_text())["notes"])

    run_command("suggest", tmp_path / "run-2", "--count", 100)
    assert capsys.readouterr().out.count("--train-labels") == 2
    remaining_paths = {row["path"] for row in read_rows(tmp_path / "run-2" / "suggestions.csv")}
    assert remaining_paths == {row["path"] for row in predictions} - {row["path"] for row in rows[:3]}


def test_suggestions_are_never_overwritten(open_run, model, tmp_path):
    run_directory = shutil.copytree(open_run, tmp_path / "run")
    for _ in range(2):
        run_command("suggest", run_directory, "--count", 2)
    assert (run_directory / "suggestions-2.csv").exists()
    with pytest.raises(zoo.ZooError, match="already exists"):
        zoo.load(run_directory).suggest(2).save(run_directory / "suggestions.csv")
    model.save(run_directory, overwrite=True)
    assert (run_directory / "replaced-run-1-suggestions.csv").exists()


def test_checkpoint_without_inputs_needs_target(model, target, tmp_path):
    run_directory = model.save(tmp_path)
    with pytest.raises(zoo.ZooError, match="with --target"):
        run_command("suggest", run_directory)
    run_command("suggest", run_directory, "--target", target, "--count", 3)
    assert [row["path"] for row in read_rows(run_directory / "suggestions.csv")] == model.suggest(3).paths


@pytest.mark.parametrize("method", ["dan", "source-only"])
def test_training_labels_and_their_copies_are_not_scored(create_model, target, tmp_path, method):
    copied_target = shutil.copytree(target, tmp_path / "target")
    shutil.copy(target / "river" / "river0.png", copied_target / "river" / "copy.png")
    model = create_model(method, copied_target, train_labels={"river/river0.png": "River", 0: "beach"}).fit()
    assert model.evaluate().samples == 22
    assert zoo.load(model.save(tmp_path / "run")).evaluate(target).samples == 22
    assert "labels of 2 of the 25 target images" in model.config.run.protocol


@pytest.mark.parametrize(
    ("train_labels", "message"),
    [
        ({"river0.png": "forrest"}, "resembles 'forest'"),
        ({"missing.png": "forest"}, "not among the 24 images"),
        ({24: "forest"}, "has the index 24"),
        ({0: 1.5}, "Give a class name"),
        (3, "must be a CSV file"),
    ],
)
def test_invalid_training_labels_are_rejected(create_model, train_labels, message):
    with pytest.raises(zoo.ZooError, match=message):
        create_model(train_labels=train_labels)


def test_checkpoint_without_calibrator_serves_recipe_with_one(create_model, target, tmp_path):
    model = create_model(calibrator=None).fit()
    expected = model.predict()
    assert (expected.confidence == expected.probabilities.max(1)).all()
    reused = create_model("dsan", source=None, pretrained=model.save(tmp_path))
    assert reused.predict().confidence == pytest.approx(expected.confidence)
