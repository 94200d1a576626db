import csv
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from samples import TINY_BACKBONE, write_image_directory

import zoo
from zoo.core.raster import tiling
from zoo.pixels import active_learning
from zoo.pixels.reading import open_scene

CLASS_NAMES = {2: "Forest", 6: "Água", 10: "=Crop"}


@pytest.fixture
def first_run(run_command, scene_data, write_raster):
    """Writes the run directory `first`, for a georeferenced scene with named classes."""
    write_raster("cube.tif", scene_data[0])
    with rasterio.open(write_raster("labels.tif", scene_data[1].astype(np.uint8)), "r+") as file:
        file.update_tags(1, **{f"CLASS_{class_id}": name for class_id, name in CLASS_NAMES.items()})
    assert run_command("fit svm --target cube.tif --labels labels.tif --shots 3 --out first")[0] == 0


def list_positions(pixels):
    return list(zip(pixels.rows.tolist(), pixels.cols.tolist(), strict=True))


def read_training_labels(run_directory):
    return {
        (row, col): class_id
        for row, col, class_id in json.loads(Path(run_directory, "split.json").read_text())["train"]
    }


def read_fields(path):
    metadata, _, _, columns = pyogrio.raw.read(path)
    return {name: column.tolist() for name, column in zip(metadata["fields"], columns, strict=True)}


def assign_classes(path, classes):
    """Edits the file in place, as QGIS does. None in `classes` leaves that point unchanged."""
    class_by_rank = {rank: class_value for rank, class_value in enumerate(classes, 1) if class_value is not None}
    if path.endswith(".gpkg"):
        with closing(sqlite3.connect(path)) as database, database:
            # The spatial index's triggers reference these functions, but this update does not call them.
            for name in ("IsEmpty", "MinX", "MaxX", "MinY", "MaxY"):
                database.create_function(f"ST_{name}", 1, bool)
            database.executemany("UPDATE suggestions SET class = ?2 WHERE rank = ?1", class_by_rank.items())
    elif path.endswith(".geojson"):
        layer = json.loads(Path(path).read_bytes())
        for rank, class_value in class_by_rank.items():
            layer["features"][rank - 1]["properties"]["class"] = class_value
        Path(path).write_text(json.dumps(layer))
    else:
        rows = list(csv.reader(Path(path).read_text(encoding="utf-8").splitlines()))
        for rank, class_value in class_by_rank.items():
            rows[rank][rows[0].index("class")] = class_value
        with Path(path).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)


def test_printed_command_refits_with_previous_pixels_and_new_points(first_run, run_command, monkeypatch):
    Path("subdirectory").mkdir()
    monkeypatch.chdir("subdirectory")
    status, output = run_command("suggest ../first")
    assert status == 0
    assert "cube.tif" not in Path("../first/config.json").read_text() + Path("../first/README.md").read_text("utf-8")
    fields = read_fields("../first/suggestions.gpkg")
    assert (fields["rank"], fields["class"]) == ([*range(1, 21)], [None] * 20)
    positions = list(zip(fields["row"], fields["col"], strict=True))
    with rasterio.open("../first/map.tif") as file:
        points = shapely.get_coordinates(shapely.from_wkb(pyogrio.raw.read("../first/suggestions.gpkg")[2]))
        assert [file.index(*point) for point in points] == positions
        assert [CLASS_NAMES[class_id] for (class_id,) in file.sample(points)] == fields["zoo_guess"]

    refit_command = output.splitlines()[-1].strip().removeprefix("zoo ")
    assert "save the edits" in run_command(refit_command)[1]
    assign_classes("../first/suggestions.gpkg", ["forest", 6, None, "", "Road", "=Crop"])
    assert run_command(refit_command)[0] == 0
    added_labels = {positions[0]: 2, positions[1]: 6, positions[4]: 11, positions[5]: 10}
    assert read_training_labels("../first-2") == read_training_labels("../first") | added_labels
    assert zoo.load("../first-2").config.legend.names == (*CLASS_NAMES.values(), "Road")
    assert "without a class, left out: 16" in Path("../first-2/metrics.json").read_text()
    assert run_command("suggest ../first-2")[1].endswith("--out ../first-3\n")


@pytest.mark.parametrize("extension", [".gpkg", ".geojson", ".csv"])
@pytest.mark.parametrize("georeferenced", [True, False])
def test_saved_points_read_back_to_same_pixels_regardless_of_labels_crs(
    model, scene_data, write_raster, extension, georeferenced
):
    cube = write_raster("cube.tif", scene_data[0]) if georeferenced else scene_data[0]
    suggestions = model.suggest(5, target=cube)
    suggestions.save(path := f"points{extension}")
    assign_classes(path, [1, 2, None, 4, 5])
    labels = open_scene(zoo.Scene(cube, path, labels_crs="EPSG:3857"))[1]
    assert dict(zip(labels.ids.tolist(), list_positions(labels), strict=True)) == {
        rank: list_positions(suggestions)[rank - 1] for rank in (1, 2, 4, 5)
    }


def test_points_without_georeference_use_qgis_pixel_coordinates(model):
    (suggestions := model.suggest(3)).save("points.gpkg")
    metadata, _, geometries, _ = pyogrio.raw.read("points.gpkg")
    assert metadata["crs"] is None
    assert shapely.get_coordinates(shapely.from_wkb(geometries)).tolist() == [
        [col + 0.5, -row - 0.5] for row, col in list_positions(suggestions)
    ]


def test_existing_suggestions_file_is_never_replaced(first_run, run_command):
    run_command("suggest first")
    assign_classes("first/suggestions.gpkg", ["Forest"])
    original_content = Path("first/suggestions.gpkg").read_bytes()
    assert "may hold labels" in run_command("suggest first --out first/suggestions.gpkg")[1]
    assert run_command("fit svm --target cube.tif --labels labels.tif --shots 3 --out first --overwrite")[0] == 0
    assert "first/suggestions-2.gpkg" in run_command("suggest first")[1]
    assert Path("first/suggestions.gpkg").read_bytes() == original_content
    assert read_fields("first/suggestions-2.gpkg")["row"] == read_fields("first/suggestions.gpkg")["row"]


def test_moved_scene_requires_matching_target_option(first_run, run_command, scene_data):
    np.save("moved.npy", scene_data[0])
    np.save("other.npy", scene_data[0][::-1])
    run_command("suggest first --out before.csv")
    Path("cube.tif").unlink()
    assert "If it has moved, give --target" in run_command("suggest first")[1]
    assert "does not hold the values" in run_command("suggest first --target other.npy")[1]
    assert "--target moved.npy" in run_command("suggest first --target moved.npy --out after.csv")[1]
    assert read_fields("before.csv")["row"] == read_fields("after.csv")["row"]
    assert "'=Crop" in read_fields("after.csv")["zoo_guess"]


def test_only_untrained_valid_pixels_under_mask_are_suggested(scene_data, monkeypatch, caplog):
    monkeypatch.setattr(tiling, "TILE_SIZE", 16)
    cube, mask = scene_data[0].copy(), np.zeros(scene_data[1].shape, bool)
    cube[10:14], mask[8:20, 5:] = np.nan, True
    model = zoo.create("svm", cube, labels=scene_data[1]).fit(shots=20)
    eligible_pixels = {*map(tuple, np.argwhere(mask & ~np.isnan(cube[..., 0])).tolist())} - {
        *read_training_labels(model.save("run"))
    }
    assert sorted(list_positions(model.suggest(500, within=mask))) == sorted(eligible_pixels)
    assert f"Only {len(eligible_pixels)} pixels" in caplog.text
    monkeypatch.setattr(active_learning, "MAX_CANDIDATES", 40)
    sample = model.suggest(500, within=mask)
    assert len(sample) == 40
    assert len({*zip(sample.rows // 16, sample.cols // 16, strict=True)}) == 4
    with pytest.raises(zoo.ZooError, match="has trained or has no data"):
        model.suggest(within=np.isnan(cube[..., 0]))


def test_within_mask_needs_no_class_field(model):
    with pytest.warns(UserWarning, match="crs"):
        pyogrio.raw.write("area.gpkg", shapely.to_wkb([shapely.box(4, -9, 12, 2)]), [], [], geometry_type="Polygon")
    assert all(row < 9 and 4 <= col < 12 for row, col in list_positions(model.suggest(within="area.gpkg")))
    Path("area.csv").write_text("row,col\n3,4\n")
    assert list_positions(model.suggest(1, within="area.csv")) == [(3, 4)]


def test_suggestions_are_independent_of_held_out_labels(model, run_directory, scene_data):
    assert list_positions(zoo.load(run_directory).suggest(target=scene_data[0])) == list_positions(model.suggest())


def test_suggest_rejects_invalid_input(run_directory, scene_data, run_command):
    with pytest.raises(zoo.ZooError, match="does not know where its scene is"):
        zoo.load(run_directory).suggest()
    directory_without_split = shutil.copytree(run_directory, "no-split", ignore=shutil.ignore_patterns("split.json"))
    with pytest.raises(zoo.ZooError, match="training pixels are not known"):
        zoo.load(directory_without_split).suggest(target=scene_data[0])
    with pytest.raises(zoo.ZooError, match=r"has no split\.json"):
        zoo.create("svm", scene_data[0], labels=directory_without_split)
    message_by_arguments = {
        "missing": "no directory",
        "no-split --count 5000": "over the limit",
        "no-split --out points.shp": "must end in",
        "no-split --strategy uncertain-cluster": "Did you mean",
    }
    for arguments, message in message_by_arguments.items():
        assert message in run_command(f"suggest {arguments}")[1]


def test_suggest_needs_target_of_image_model(run_command):
    settings = TINY_BACKBONE | {"training.steps": 1}
    zoo.create("source-only", source=write_image_directory(Path("images"), count=2), settings=settings).fit().save(
        "run"
    )
    status, message = run_command("suggest run")
    assert (status, "does not record its images" in message) == (1, True)
