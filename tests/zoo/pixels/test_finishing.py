import hashlib
import re
from base64 import b64encode
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
from skimage.measure import label

import zoo

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.fixture(scope="module")
def noisy_run(scene_data, tmp_path_factory):
    model = zoo.create("svm", scene_data[0], labels=scene_data[1], refiner=None).fit(shots=2)
    return model.save(tmp_path_factory.mktemp("run"))


def read_raster(path):
    with rasterio.open(path) as dataset:
        return dataset.read()


def test_probabilities_sum_to_one_and_agree_with_map(model, scene_data, is_same_map):
    cube = scene_data[0].copy()
    cube[:3] = np.nan
    class_map = model.predict(cube, probabilities=True)
    assert is_same_map(class_map, model.predict(cube))
    class_map.save_probabilities("probabilities.tif")
    probabilities = read_raster("probabilities.tif")
    assert np.array_equal(probabilities.transpose(1, 2, 0), class_map.probabilities, equal_nan=True)
    assert np.isnan(probabilities[:, :3]).all()
    np.testing.assert_allclose(probabilities[:, 3:].sum(0), 1, atol=1e-4)
    assert np.array_equal(np.take(class_map.legend.ids, probabilities[:, 3:].argmax(0)), class_map.classes[3:])
    with rasterio.open("probabilities.tif") as dataset:
        assert dataset.descriptions == class_map.legend.names
    with pytest.raises(zoo.ZooError, match=r"predict\(probabilities=True\)"):
        model.predict().save_probabilities("other.tif")


def test_command_writes_sieved_polygons_in_given_colours(noisy_run, scene_data, write_raster, run_command):
    write_raster("scene.tif", scene_data[0])
    Path("colours.csv").write_text("class,colour\n2,#102030\n6,navy\n10,white\n")
    command = f"predict {noisy_run} scene.tif --colours colours.csv"
    assert run_command(f"{command} --out raw.tif")[0] == 0
    assert run_command(f"{command} --out map.tif --min-pixels 8 --probabilities p.tif")[0] == 0
    assert run_command(f"{command} --out map.gpkg --min-pixels 8")[0] == 0
    raw_sizes, sizes = (
        np.bincount(label(read_raster(name)[0], connectivity=1).ravel())[1:] for name in ("raw.tif", "map.tif")
    )
    assert raw_sizes.min() < 8 <= sizes.min()
    assert sorted(pyogrio.raw.read("map.gpkg", layer="classes", columns=["pixel_count"])[3][0]) == sorted(sizes)
    assert len(read_raster("p.tif")) == 3
    with rasterio.open("map.tif") as dataset:
        assert dataset.colormap(1)[2] == (0x10, 0x20, 0x30, 255)


@pytest.mark.parametrize("option", [{"min_pixels": 4}, {"colours": {2: "red"}}])
def test_changed_option_replaces_only_dependent_files(noisy_run, scene_data, option):
    np.save("scene.npy", scene_data[0])
    arguments = zoo.load(noisy_run), ["scene.npy"], "maps"
    zoo.predict_batch(*arguments, confidence="c.tif", probabilities="p.tif")
    with pytest.raises(zoo.ZooError, match=f"different values of: {next(iter(option))}"):
        zoo.predict_batch(*arguments, **option)
    with pytest.raises(zoo.ZooError, match="different values of: kind"):
        zoo.predict_batch(*arguments, probabilities="c.tif")
    zoo.predict_batch(*arguments, overwrite=True, **option)
    assert (Path("c.tif").exists(), Path("p.tif").exists()) == ("colours" in option, True)
    zoo.predict_batch(*arguments, overwrite=True, nodata=-1)
    assert not list(Path().glob("*.tif"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"probabilities": "map.tif"}, "distinct from the other outputs"),
        ({"probabilities": "p.png"}, "must end in .tif"),
        ({"min_pixels": 0}, "min_pixels must be"),
        ({"colours": {"Sea": "blue"}}, "no colour for any class"),
    ],
)
def test_invalid_option_is_refused_before_scene_is_read(noisy_run, options, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.predict_batch(zoo.load(noisy_run), "missing.tif", "map.tif", **options)


def test_fit_stores_colours_and_keeps_run_if_none_matches(scene_data, write_raster, run_command):
    write_raster("scene.tif", scene_data[0])
    write_raster("labels.tif", scene_data[1].astype(np.uint8))
    Path("colours.clr").write_text("6 1 2 3\n")
    Path("other.clr").write_text("7 1 2 3\n")
    command = "fit svm --target scene.tif --labels labels.tif --shots 2 --set refiner=none"
    assert run_command(f"{command} --colours colours.clr --out run")[0] == 0
    assert zoo.load("run").predict("scene.tif").legend.hex_colours[1] == "#010203"
    assert "#010203" in Path("run/report.html").read_text("utf-8")
    assert zoo.create("svm", "scene.tif", labels="run").fit().config.legend.hex_colours[1] == "#010203"
    assert run_command(f"{command} --colours other.clr --out other")[0] == 0
    assert "custom_colours" not in Path("other/config.json").read_text()


def test_report_allows_only_its_viewer_script(run_directory):
    html = (run_directory / "report.html").read_text("utf-8")
    (script,) = re.findall("<script>(.*?)</script>", html, re.DOTALL)
    assert f"script-src 'sha256-{b64encode(hashlib.sha256(script.encode()).digest()).decode()}'\"" in html
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', html))


def test_notebook_shows_metrics_table(model):
    metrics = model.evaluate()
    name, samples, recall, _ = metrics.per_class[0]
    assert repr(metrics) in metrics._repr_html_()
    assert f"{name}</td><td>{samples}</td><td>{recall:.1f}</td>" in metrics._repr_html_()
