from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
from scipy.spatial.distance import cdist

import zoo
from zoo.core.raster import tiling


def test_command_writes_shuffled_points_without_the_map_class(run, run_command, read_map):
    status, output = run_command("sample run --count 120 --min-per-class 25 --out validation.gpkg")
    assert status == 0
    assert "zoo evaluate run --labels validation.gpkg --out run/accuracy" in output
    metadata, _, _, (_, classes, rows, cols) = pyogrio.raw.read("validation.gpkg")
    assert (metadata["crs"], metadata["fields"].tolist()) == ("EPSG:32633", ["zoo_point", "class", "row", "col"])
    assert classes.tolist() == [None] * 120
    assert len(set(zip(rows, cols, strict=True))) == 120
    strata = read_map("run/map.tif")[rows, cols]
    assert np.bincount(strata)[1:].min() >= 25
    assert np.count_nonzero(np.diff(strata)) > 50


def test_points_keep_the_buffer_and_do_not_depend_on_the_strip_size(run, monkeypatch):
    sample = zoo.draw_sample(run, "a.csv", 1500, buffer=5, seed=3)
    training_pixels = np.loadtxt("labels.csv", int, delimiter=",", skiprows=1, usecols=(0, 1))
    assert cdist(np.column_stack([sample.rows, sample.cols]), training_pixels, "chebyshev").min() == 6
    monkeypatch.setattr(tiling, "STRIP_VALUES", 80 * 7)
    zoo.draw_sample(run, "b.csv", 1500, buffer=5, seed=3)
    assert Path("a.csv").read_text() == Path("b.csv").read_text()


def test_second_sample_has_other_points(run):
    first, second = (zoo.draw_sample(run, name, 50) for name in ("a.csv", "b.csv"))
    assert (first.seed, second.seed) == (0, 1)
    assert len(np.intersect1d(first.rows * 80 + first.cols, second.rows * 80 + second.cols)) < 10


def test_points_on_a_geographic_grid_are_drawn_by_area(run, label_sample):
    """Of the area from the equator to 60° N, 1 − sin 30° / sin 60° = 42.3% lies north of 30°, in half of the rows."""
    profile = {"crs": "EPSG:4326", "transform": rasterio.Affine(0.1, 0, 100, 0, -0.1, 60), "dtype": "uint8"}
    with rasterio.open("north.tif", "w", height=600, width=300, count=1, **profile) as dataset:
        dataset.write(np.ones((600, 300), np.uint8), 1)
    sample = zoo.draw_sample(run, "a.gpkg", 4000, map="north.tif")
    accuracy = zoo.evaluate_map(run, label_sample(sample, values=np.where(sample.rows < 300, "forest", "crop")))
    assert accuracy.total_ha == pytest.approx(np.radians(30) * 6371e3**2 * np.sin(np.radians(60)) / 1e4, rel=0.003)
    assert accuracy.classes[1].estimated_percent.value == pytest.approx(42.3, abs=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --out labels.csv", "already exists"),
        ("run --out a.shp", "must end in .gpkg"),
        ("missing --out a.gpkg", "not a run directory"),
        ("run --out a.gpkg --count 5", "need a count of 6"),
        ("run --out a.gpkg --count 5000", "has only 4,"),
        ("run --out a.gpkg --count 50000", "over the limit"),
        ("run --out a.gpkg --count 10 --buffer 45", "Lower --"),
        ("run --out a.gpkg --map scene.tif", "has 3 bands"),
        ("run --out a.gpkg --map other.tif", "not a class id"),
        ("run --out a.gpkg --map missing.tif", "There is no map"),
    ],
)
def test_mistake_gives_one_message_and_writes_nothing(arguments, message, run, run_command, write_raster):
    write_raster("other.tif", np.full((60, 80), 9, np.uint8))
    status, output = run_command(f"sample {arguments}")
    assert (status, message in output) == (1, True), output
    assert not Path("a.gpkg").exists()
    assert not (run / "samples").exists()
