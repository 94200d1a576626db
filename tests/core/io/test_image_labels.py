"""A CSV file of image paths and class names."""

import pytest

from zoo.core.errors import ZooError
from zoo.core.io.image_labels import read_image_labels
from zoo.core.io.tables import write_csv

IMAGE_PATHS = ["target/north/a.jpg", "target/north/b.jpg", "target/south/a.jpg", "target/south/forêt.png"]


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run").mkdir()


def read_text(tmp_path, text):
    (tmp_path / "run/labels.csv").write_text(text, encoding="utf-8", newline="")
    return read_image_labels("run/labels.csv", IMAGE_PATHS)


@pytest.mark.parametrize(
    "path",
    ["target/north/b.jpg", "./target/north/b.jpg", "../target/north/b.jpg", "north\\b.jpg", "b.jpg", "b", "{}/b.jpg"],
)
def test_path_forms(tmp_path, path):
    text = f"path,label\n{path.format(tmp_path / 'target/north')},water\n"
    assert read_text(tmp_path, text) == [None, "water", None, None]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffPath;Label\r\nb.jpg;water\r\n;\r\nfore\u0302t.png; forest \r\nnorth/a.jpg;\r\nabsent.jpg;\r\n",
        "Survey of 2024\n\nlabel\tfile_name\nwater\tb.jpg\nforest\tforêt.png\nwater\tb.jpg\n",
        ",Filename,Label,ClassName\n0,b.jpg,9,water\n1,forêt.png,1,forest\n",
    ],
)
def test_dialects(tmp_path, text):
    assert read_text(tmp_path, text) == [None, "water", None, "forest"]


def test_escaped_formula_round_trip(tmp_path):
    write_csv(tmp_path / "labels.csv", ["path", "label"], [("b.jpg", "-1"), ("north/a.jpg", "'t Zand")])
    assert read_image_labels("labels.csv", IMAGE_PATHS) == ["'t Zand", "-1", None, None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("b.jpg,water\n", "no header"),
        ("path,label\nc.jpg,water\n", "Line 2 .* 'c.jpg', which is not among the 4 images"),
        ("path,label\neast/b.jpg,water\n", "not among"),
        ("path,label\na.jpg,water\n", "matches both target/north/a.jpg and target/south/a.jpg"),
        ("path,label\nb.jpg,water\nnorth/b.jpg,forest\n", "Line 3 .* line 2 gives another label"),
        ("path,label\n,water\n", "no path"),
    ],
)
def test_invalid_tables(tmp_path, text, message):
    with pytest.raises(ZooError, match=message):
        read_text(tmp_path, text)
