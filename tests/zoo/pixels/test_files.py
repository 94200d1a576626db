"""Input file formats, and writing the run directory."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path
from shutil import copytree
from unittest.mock import Mock

import h5py
import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from samples import make_scene
from scipy.io import netcdf_file, savemat

import zoo
from zoo.core.raster import tiling
from zoo.pixels import cross_validation

CUBE = (1000 * make_scene(noise=0.5)[0]).astype(np.int16)
POLYGONS = [(row, col, 1 + col // 10) for row in (1, 9, 17) for col in (2, 13, 24)]
"""The top row, left column and class id of each square of 2 × 2 pixels."""
GROUND_TRUTH = np.zeros(CUBE.shape[:2], np.uint8)
for row, col, class_id in POLYGONS:
    GROUND_TRUTH[row : row + 2, col : col + 2] = class_id
LABELLED_PIXELS = [(row, col, GROUND_TRUTH[row, col]) for row, col in np.argwhere(GROUND_TRUTH)]
CLASS_NAMES = {1: "<b>x</b>", 2: "=1+1", 3: "{{ 7 * 7 }}"}


def to_map_coordinates(row, col):
    return 384000 + 20 * col, 5818000 - 20 * row


def write_hdf5(path, values, **options):
    with h5py.File(path, "w", **options) as file:
        file["cube"] = values
    return path


def write_matlab_v73():
    np.memmap(write_hdf5("cube.mat", CUBE.T, userblock_size=512), "S10", shape=1)[0] = b"MATLAB 7.3"
    return "cube.mat"


def write_netcdf():
    with netcdf_file("cube.nc", "w") as file:
        for name, size in zip(("y", "x", "band"), CUBE.shape, strict=True):
            file.createDimension(name, size)
        file.createVariable("radiance", "h", ("y", "x", "band"))[:] = CUBE
    return "cube.nc:radiance"


def write_csv(header, rows):
    Path("labels.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return "labels.csv"


def write_vector(path, geometries, classes):
    pyogrio.raw.write(
        path, shapely.to_wkb(geometries), [np.array(classes)], ["class"], geometry_type="Unknown", crs="EPSG:32633"
    )
    return path


def write_points(path):
    centres = [shapely.Point(to_map_coordinates(row + 0.5, col + 0.5)) for row, col, _ in LABELLED_PIXELS]
    return write_vector(path, centres, GROUND_TRUTH[GROUND_TRUTH > 0].astype(int))


def write_polygons(path, squares=POLYGONS, names=None):
    boxes = [
        shapely.box(*to_map_coordinates(row + 2, col), *to_map_coordinates(row, col + 2)) for row, col, _ in squares
    ]
    class_ids = [class_id for *_, class_id in squares]
    return write_vector(
        path, boxes, np.array([names[class_id] for class_id in class_ids], object) if names else class_ids
    )


CUBE_WRITERS = {
    "geotiff": lambda write_raster: write_raster("cube.tif", CUBE, tiled=True, compress="deflate"),
    "envi by header": lambda write_raster: (
        write_raster("cube.img", CUBE, driver="ENVI", interleave="bil") and "cube.hdr"
    ),
    "envi by data": lambda write_raster: write_raster("cube.dat", CUBE, driver="ENVI", interleave="bip"),
    "mat": lambda _: savemat("cube.mat", {"cube": CUBE.astype(float)}) or "cube.mat",
    "mat v7.3": lambda _: write_matlab_v73(),
    "hdf5": lambda _: write_hdf5("cube.h5", CUBE.transpose(2, 0, 1)),
    "netcdf": lambda _: write_netcdf(),
    "npy": lambda _: np.save("cube.npy", CUBE) or Path("cube.npy"),
    "npz": lambda _: np.savez("cube.npz", a=CUBE, b=-CUBE) or "cube.npz:a",
}
LABEL_WRITERS = {
    "geotiff": lambda write_raster: write_raster("labels.tif", GROUND_TRUTH),
    "envi": lambda write_raster: write_raster("labels.img", GROUND_TRUTH, driver="ENVI"),
    "mat": lambda _: savemat("labels.mat", {"gt": GROUND_TRUTH}) or "labels.mat",
    "row,col": lambda _: write_csv("row,col,class", LABELLED_PIXELS[::-1]),
    "names": lambda _: write_csv(
        "class,col,row", [(CLASS_NAMES[class_id], col, row) for row, col, class_id in LABELLED_PIXELS]
    ),
    "x,y": lambda _: write_csv(
        "x,y,class", [(*to_map_coordinates(row + 0.5, col + 0.5), class_id) for row, col, class_id in LABELLED_PIXELS]
    ),
    "geopackage points": lambda _: write_points("labels.gpkg"),
    "geojson points": lambda _: write_points("labels.geojson"),
    "geopackage polygons": lambda _: write_polygons("labels.gpkg"),
    "shapefile polygons": lambda _: write_polygons("labels.shp"),
}


@pytest.fixture(scope="module")
def array_model(create_model):
    return create_model(CUBE, GROUND_TRUTH, steps=3).fit()


@pytest.mark.parametrize("file_format", CUBE_WRITERS)
def test_cube_format_does_not_change_map(create_model, array_model, write_raster, is_same_map, file_format):
    cube_path = CUBE_WRITERS[file_format](write_raster)
    assert is_same_map(create_model(cube_path, GROUND_TRUTH, steps=3).fit().predict(), array_model.predict())
    assert is_same_map(array_model.predict(cube_path), array_model.predict())


@pytest.mark.parametrize("file_format", LABEL_WRITERS)
def test_label_format_does_not_change_map(create_model, array_model, write_raster, is_same_map, file_format):
    model = create_model(write_raster("cube.tif", CUBE), LABEL_WRITERS[file_format](write_raster), steps=3).fit()
    assert is_same_map(model.predict(), array_model.predict())


def test_report_cross_validates_by_polygon_when_all_labels_train(create_model, write_raster, monkeypatch):
    model = create_model(
        write_raster("a&b.tif", CUBE), write_polygons("polygons.gpkg", names=CLASS_NAMES), steps=6
    ).fit()
    train_spy = Mock(wraps=cross_validation.train_classifier)
    monkeypatch.setattr(cross_validation, "train_classifier", train_spy)
    cross_validated_metrics, run_directory = model.evaluate(), model.save("run", report=True, threshold=0.4)

    folds = [call.args[1].target.labels.groups for call in train_spy.call_args_list]
    assert [np.unique(groups, return_counts=True)[1].tolist() for groups in folds] == [[4] * 6] * 3
    assert np.unique(np.concatenate(folds), return_counts=True)[1].tolist() == [8] * 9
    assert (cross_validated_metrics.cross_validated, cross_validated_metrics.samples) == (True, 36)
    saved_metrics = json.loads((run_directory / "metrics.json").read_text())
    assert "oa" not in saved_metrics
    assert saved_metrics["cross_validated"]["oa"] == cross_validated_metrics.oa
    assert saved_metrics["cross_validated"]["area_weighted_oa"] == model.config.run.result.area_weighted_oa > 0

    html, card = ((run_directory / name).read_text(encoding="utf-8") for name in ("report.html", "README.md"))
    assert "A cross-validated estimate" in html
    for calibration_bin in cross_validated_metrics.calibration:
        cells = f"{calibration_bin.confidence:.1f}", f"{calibration_bin.accuracy:.1f}", calibration_bin.samples
        assert "".join(f"<td>{cell}</td>" for cell in cells) in html
    with rasterio.open(run_directory / "map.tif") as map_file, rasterio.open("a&b.tif") as cube_file:
        assert (map_file.crs, map_file.bounds) == (cube_file.crs, cube_file.bounds)
        class_counts = np.bincount(map_file.read(1).ravel(), minlength=4)
    assert np.array_equal(class_counts, model.predict(threshold=0.4).counts())
    for count in class_counts[class_counts >= 25]:
        assert f"<td>{count}</td><td>{100 * count / 720:.1f}</td>\n<td>{count * 0.04:.2f}</td>" in html

    assert all(text in html for text in ("&lt;b&gt;x&lt;/b&gt;", "=1+1", "{{ 7 * 7 }}", "a&amp;b.tif"))
    assert not re.search("<b>x|a&b|https?:", html)
    assert html.count("<script") == 1
    assert "<b>x" not in card


def test_shots_hold_out_entire_polygons(create_model, write_raster):
    model = create_model(write_raster("cube.tif", CUBE), write_polygons("polygons.gpkg"), steps=1).fit(shots=2)
    assert (model.evaluate().samples, model.evaluate().cross_validated) == (24, False)
    assert zoo.load(model.save("run")).evaluate("cube.tif", "polygons.gpkg").samples == 24


@pytest.mark.parametrize("shots", [None, 2])
def test_single_polygon_per_class_gives_map_and_note_without_accuracy(create_model, write_raster, shots):
    model = create_model(write_raster("cube.tif", CUBE), write_polygons("polygons.gpkg", POLYGONS[:3]), steps=1).fit(
        shots
    )
    html = (model.save("run", report=True) / "report.html").read_text(encoding="utf-8")
    assert "There is no accuracy" in html
    assert ("All 12 labelled pixels" in html) == (shots is None)
    with pytest.raises(zoo.ZooError, match="No label"):
        model.evaluate()


def test_note_names_class_that_cross_validation_cannot_score(create_model, write_raster):
    model = create_model(write_raster("cube.tif", CUBE), write_polygons("polygons.gpkg", POLYGONS[:5]), steps=1).fit()
    assert "was held out: 3." in model.notes[0]
    assert [class_metrics.samples for class_metrics in model.evaluate().per_class] == [8, 8, 0]


def read_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir() if path.is_file()}


def test_save_replaces_entire_run_only_with_overwrite(run_directory, array_model):
    (copytree(run_directory, Path("run")) / "unrelated.txt").write_text("kept")
    with pytest.raises(zoo.ZooError, match="--overwrite"):
        array_model.save("run")
    assert read_files("run") == read_files(run_directory) | {"unrelated.txt": b"kept"}
    array_model.save("run", overwrite=True)
    assert set(read_files("run")) == {"config.json", "model.safetensors", "README.md", "split.json", "unrelated.txt"}


@pytest.mark.parametrize(
    ("max_file_bytes", "max_in_memory_values"), [(0, 10**6), (5_000, 10**6), (100_000, 10**6), (5_000, 0)]
)
def test_full_disk_preserves_previous_run_and_leaves_no_temporary_files(
    model, run_directory, monkeypatch, max_file_bytes, max_in_memory_values
):
    resource = pytest.importorskip("resource")
    copytree(run_directory, "run")
    monkeypatch.setattr(tiling, "MAX_IN_MEMORY_VALUES", max_in_memory_values)
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, original_limits[1]))
    try:
        with pytest.raises(zoo.ZooError, match="space"):
            model.save("run", overwrite=True, report=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
    assert read_files("run") == read_files(run_directory)
    assert len(list(Path("run").iterdir())) == len(read_files(run_directory))


KILL_SCRIPT = """
import os, signal, sys
from unittest.mock import patch
from zoo.cli import main

patch(sys.argv.pop(1), lambda *_: os.kill(os.getpid(), signal.SIGKILL)).start()
main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("patch_target", ["zoo.core.training.loop._check_finite", "zoo.cards.checkpoint.render_card"])
def test_sigkill_during_training_or_writing_preserves_previous_run(run_directory, array_model, patch_target):
    copytree(run_directory, "run")
    np.savez("scene.npz", cube=CUBE, gt=GROUND_TRUTH)
    command_line = (
        "fit lgdaf --target scene.npz --labels scene.npz --shots 2 --set training.steps=1 --out run --overwrite"
    )
    assert (
        subprocess.run([sys.executable, "-c", KILL_SCRIPT, patch_target, *command_line.split()]).returncode
        == -signal.SIGKILL
    )
    assert read_files("run") == read_files(run_directory)
    assert all(path.name.startswith(".partial-") for path in Path("run").iterdir() if path.is_dir())
    assert zoo.load(array_model.save("run", overwrite=True)).config.legend.ids == (1, 2, 3)


def test_dataset_name_is_accepted_as_labels_and_in_scene():
    benchmark_model = zoo.create("nearest-label", zoo.Scene("ip", axes="rows,cols,bands")).fit()
    assert benchmark_model.config.run.protocol.startswith("Up to 15")
    custom_cube_model = zoo.create("nearest-label", make_scene(size=(145, 145), bands=5)[0], labels="ip")
    assert custom_cube_model.config.legend == benchmark_model.config.legend
    assert custom_cube_model.config.legend.has_names


def test_class_names_accepts_list_or_mapping_by_id():
    def get_legend_names(class_names):
        return zoo.create("nearest-label", zoo.Scene(*make_scene(), class_names=class_names)).config.legend.names

    assert get_legend_names(["a", "b"]) == get_legend_names({"1": "a", "2": "b"}) == ("a", "b", "3")
    with pytest.raises(zoo.ZooError, match="class_names takes ids"):
        get_legend_names({"a": 1})
