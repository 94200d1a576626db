import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely

import zoo

OLOFSSON_COUNTS = np.array([(66, 0, 5, 4), (0, 55, 8, 12), (1, 0, 153, 11), (2, 1, 9, 313)])
OLOFSSON_PIXELS = (200_000, 150_000, 3_200_000, 6_450_000)


@pytest.fixture
def sample(run):
    return zoo.draw_sample(run, "validation.gpkg", 200)


def read_areas(directory):
    with Path(directory, "areas.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def select_features(columns, index):
    return {name: values[index] for name, values in columns.items()}


def test_worked_example_of_olofsson_et_al(run, label_sample, run_command):
    """The sample is larger than the paper's, and the surplus points are left blank."""
    class_ids = np.repeat(np.arange(1, 5, dtype=np.uint8), OLOFSSON_PIXELS).reshape(2500, 4000)
    profile = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 440_000, 0, -30, 5e6), "dtype": "uint8"}
    with rasterio.open("change.tif", "w", height=2500, width=4000, count=1, **profile) as dataset:
        dataset.write(class_ids, 1)
        dataset.update_tags(1, CLASS_1="loss", CLASS_2="gain", CLASS_3="forest", CLASS_4="other")
    sample, values = zoo.draw_sample(run, "a.gpkg", 1300, map="change.tif", min_per_class=325), np.full(1300, None)
    for class_id, counts in enumerate(OLOFSSON_COUNTS, 1):
        indices = np.flatnonzero(class_ids[sample.rows, sample.cols] == class_id)
        values[indices[: counts.sum()]] = np.repeat(list("1234"), counts)
    status, output = run_command(
        f"evaluate run --labels {label_sample(sample, values=values)} --map change.tif --out x"
    )
    assert (status, "94.65 ± 1.85" in output) == (0, True)
    rows = read_areas("x")
    assert ",".join(rows[0]) == "class_id,class_name,mapped_ha,estimated_ha,ci95_ha,users_accuracy,producers_accuracy"
    assert [[round(float(cell)) for cell in list(row.values())[2:]] for row in rows] == [
        [18_000, 21_158, 6158, 88, 75],
        [13_500, 11_686, 3756, 73, 85],
        [288_000, 285_770, 15_510, 93, 93],
        [580_500, 581_386, 16_282, 96, 96],
    ]
    metrics = json.loads(Path("x/metrics.json").read_text())
    assert [round(row["users_ci95"]) for row in metrics["per_class"]] == [7, 10, 4, 2]
    assert [round(row["producers_ci95"]) for row in metrics["per_class"]] == [21, 25, 3, 2]
    assert "may be too narrow: loss, gain." in " ".join(metrics["notes"])
    assert np.array_equal(metrics["confusion"], OLOFSSON_COUNTS.T)
    assert "21,158 ± 6,158" in Path("x/report.html").read_text(encoding="utf-8")


def test_sample_without_errors_gets_the_intervals_of_one_error(run, sample, label_sample, read_map):
    accuracy = zoo.evaluate_map(
        run, label_sample(sample, values=read_map("run/map.tif")[sample.rows, sample.cols].astype(str))
    )
    ci95 = 1.96 * max(stratum.area_percent / stratum.labelled for stratum in accuracy.strata)
    assert accuracy.overall_accuracy == pytest.approx((100, ci95))
    for item, stratum in zip(accuracy.classes, accuracy.strata, strict=True):
        assert item.estimated_percent == pytest.approx((item.mapped_percent, ci95))
        assert item.users_accuracy == pytest.approx((100, 196 / stratum.labelled))
        assert item.producers_accuracy.ci95 > 0


def test_order_format_ids_and_letter_case_do_not_change_the_result(run, sample, label_sample, truth):
    expected = zoo.evaluate_map(run, label_sample(sample))
    assert expected.is_probability_sample
    class_ids = truth[sample.rows, sample.cols]
    spellings = np.array([("1", " Crop"), ("2.0", "FOREST"), ("3", "water ")])[class_ids - 1, np.arange(200) % 2]
    lines = (f"{row};{col};{name}" for row, col, name in zip(sample.rows, sample.cols, spellings, strict=True))
    Path("excel.csv").write_text("\r\n".join(["row;col;class", *lines]), encoding="utf-8-sig")
    for path in (
        label_sample(sample, "reversed.shp", edit=lambda columns: select_features(columns, slice(None, None, -1))),
        label_sample(sample, "typed.geojson", spellings),
        "excel.csv",
    ):
        assert zoo.evaluate_map(run, path).classes == expected.classes


def test_deleted_and_moved_points_count_as_blank(run, sample, label_sample):
    def clear(columns):
        columns["class"][:20] = None
        return columns

    def delete_and_move(columns):
        columns["geometry"][10:20] = shapely.points(384_010 + 20 * free_cols[:10], 5_817_990)
        columns["geometry"][20:] = shapely.transform(columns["geometry"][20:], lambda points: points + 6)
        return select_features(columns, slice(10, None))

    free_cols = np.setdiff1d(np.arange(80), sample.cols[sample.rows == 0])
    blank, edited = (
        zoo.evaluate_map(run, label_sample(sample, f"{edit.__name__}.gpkg", edit=edit))
        for edit in (clear, delete_and_move)
    )
    assert (edited.samples, edited.classes) == (180, blank.classes)
    assert "moved off their pixel or added to the sample, left out: 10" in " ".join(edited.notes)
    assert "without a label: 20 of 200" in " ".join(blank.notes)


def test_class_that_the_map_lacks_gets_an_area_and_stays_text(run, sample, label_sample):
    values = np.where(np.arange(200) % 4, "crop", "=<b>road")
    output_directory = zoo.evaluate_map(run, label_sample(sample, values=values)).save("accuracy")
    *_, row = rows = read_areas(output_directory)
    assert (row["class_id"], row["class_name"], row["mapped_ha"], row["users_accuracy"]) == ("", "'=<b>road", "0.0", "")
    assert abs(float(row["estimated_ha"]) - 192 / 4) < float(row["ci95_ha"])
    assert sum(float(row["estimated_ha"]) for row in rows) == pytest.approx(192)
    assert "<b>road" not in (output_directory / "report.html").read_text(encoding="utf-8")


def test_misspelt_class_is_refused_until_the_class_map_resolves_it(run, sample, label_sample):
    path = label_sample(sample, values=["forrest", *["forest"] * 199])
    with pytest.raises(zoo.ZooError, match='--class-map "forrest=forest"'):
        zoo.evaluate_map(run, path)
    assert len(zoo.evaluate_map(run, path, class_map={"forrest": "forest"}).classes) == 3
    assert zoo.evaluate_map(run, path, class_map={"forrest": "4"}).classes[3][:2] == (4, "forrest")


def test_stratum_without_labels_is_refused(run, sample, label_sample, read_map):
    values = np.where(read_map("run/map.tif")[sample.rows, sample.cols] == 2, None, "crop")
    with pytest.raises(zoo.ZooError, match="Fewer than 2 labelled points lie in the area mapped as forest"):
        zoo.evaluate_map(run, label_sample(sample, values=values))


def test_two_samples_are_evaluated_separately_or_pooled(run, sample, label_sample):
    second = zoo.draw_sample(run, "second.gpkg", 100)
    paths = [label_sample(sample, "a.gpkg"), label_sample(second, "b.gpkg")]
    pooled_count = len(np.union1d(sample.rows * 80 + sample.cols, second.rows * 80 + second.cols))
    results = [zoo.evaluate_map(run, labels) for labels in (*paths, paths)]
    assert [sum(stratum.drawn for stratum in result.strata) for result in results] == [200, 100, pooled_count]
    assert [result.samples for result in results] == [200, 100, pooled_count]


def test_refitted_map_is_estimated_with_the_sampled_strata(run, fit_run, label_sample, read_map, truth):
    sample = zoo.draw_sample(run, "a.gpkg", 1200, min_per_class=400, buffer=0)
    rows, cols, _ = np.transpose(json.loads((fit_run("other", seed=6) / "split.json").read_text())["train"])
    is_trained = np.isin(sample.rows * 80 + sample.cols, rows * 80 + cols)
    path = label_sample(sample, edit=lambda columns: select_features(columns, ~is_trained))
    before = zoo.evaluate_map(run, path)
    fit_run(run, seed=6)
    after = zoo.evaluate_map(run, path)
    true_accuracy = 100 * np.mean(read_map("run/map.tif") == truth)
    assert abs(after.overall_accuracy.value - true_accuracy) < after.overall_accuracy.ci95
    assert abs(before.overall_accuracy.value - true_accuracy) > 2 * before.overall_accuracy.ci95
    assert [item.estimated_percent for item in after.classes] == [item.estimated_percent for item in before.classes]
    assert "drawn from another map: an earlier version of this file" in " ".join(after.notes)


def test_sample_is_refused_for_a_model_that_trained_on_it_and_for_another_run(run, sample, fit_run, label_sample):
    path = label_sample(sample)
    zoo.draw_sample(fit_run("other", seed=1), "other.gpkg", 200)
    with pytest.raises(zoo.ZooError, match="give that run as DIR"):
        zoo.evaluate_map("other", path)
    fit_run("other", extra_labels=[path])
    with pytest.raises(zoo.ZooError, match="trained on 200 of the sample's points"):
        zoo.evaluate_map(run, path, map="other/map.tif")


def test_finished_map_is_checked_against_the_run_that_made_it(run, sample, fit_run, label_sample):
    path = label_sample(sample)
    zoo.predict_batch(zoo.load(fit_run("other", extra_labels=[path])), "scene.tif", "maps/finished.tif")
    with pytest.raises(zoo.ZooError, match="trained on 200 of the sample's points"):
        zoo.evaluate_map(run, path, map="maps/finished.tif")
    second = zoo.draw_sample(run, "second.gpkg", 200, map="maps/finished.tif", buffer=0)
    assert not np.isin(second.rows * 80 + second.cols, sample.rows * 80 + sample.cols).any()


def test_sample_follows_its_finished_map_and_is_refused_for_another_extent(run, label_sample, read_map, write_raster):
    class_ids = read_map("run/map.tif")
    class_ids[:20] = 0
    path = label_sample(zoo.draw_sample(run, "a.gpkg", 100, map=write_raster("clipped.tif", class_ids)))
    accuracy = zoo.evaluate_map(run, path)
    assert (accuracy.map_name, accuracy.total_ha) == ("clipped.tif", 128)
    with pytest.raises(zoo.ZooError, match="other no-data pixels"):
        zoo.evaluate_map(run, path, map="run/map.tif")
    shutil.move("clipped.tif", "moved.tif")
    with pytest.raises(zoo.ZooError, match=r"clipped\.tif, which is not there"):
        zoo.evaluate_map(run, path)
    assert zoo.evaluate_map(run, path, map="moved.tif").classes == accuracy.classes


def test_unclassified_pixels_are_a_stratum(create_model, scene_data, write_raster, label_sample):
    model = create_model(write_raster("noisy.tif", scene_data[0])).fit(shots=3)
    threshold = float(np.quantile(model.predict().confidence, 0.3))
    model.save("run", report=True)
    model.predict(threshold=threshold).recolour({2: "#123456"}).save("finished.tif")
    sample = zoo.draw_sample("run", "a.gpkg", 100, map="finished.tif", buffer=0)
    path = label_sample(sample, values=scene_data[1][sample.rows, sample.cols].astype(str))
    accuracy = zoo.evaluate_map("run", path)
    assert (accuracy.total_ha, accuracy.strata[-1].name) == (pytest.approx(28.8), "(unclassified)")
    assert "color:#123456" in accuracy._repr_html_()
    assert accuracy.classes[-1].mapped_percent == pytest.approx(30, abs=1)
    assert accuracy.overall_accuracy.value == pytest.approx(100 * np.trace(accuracy.area_confusion) / 70, abs=1)
    assert zoo.evaluate_map("run", path, map=model.predict(threshold=threshold)).classes[1:] == accuracy.classes[1:]
    assert len(zoo.evaluate_map("run", path, map="run/map.tif").classes) == 3


def test_masked_pixels_of_a_map_with_a_threshold_are_not_sampled(run, write_raster, label_sample):
    mask_path = write_raster("clouds.tif", (np.indices((60, 80))[0] < 20).astype(np.uint8))
    model = zoo.create("svm", "scene.tif", labels="labels.csv").fit()
    zoo.predict_batch(model, "scene.tif", "finished.tif", mask=mask_path, threshold=0.01)
    sample = zoo.draw_sample(run, "a.gpkg", 100, map="finished.tif")
    assert (sample.rows.min() >= 20, zoo.evaluate_map(run, label_sample(sample)).total_ha) == (True, 128)


def test_run_without_target_labels_is_sampled_everywhere(create_model, scene_data, write_raster, label_sample):
    cube, class_ids = scene_data
    create_model(write_raster("b.tif", cube[::-1]), None, source=zoo.Scene(cube, class_ids)).fit().save(
        "run", report=True
    )
    sample = zoo.draw_sample("run", "a.gpkg", class_ids.size)
    accuracy = zoo.evaluate_map("run", label_sample(sample, values=class_ids[sample.rows, sample.cols].astype(str)))
    assert [item.estimated_percent.value for item in accuracy.classes] == pytest.approx([100 / 3] * 3)


def test_other_labels_give_plain_counts_without_the_training_pixels(run, sample, run_command, truth, read_map):
    np.save("truth.npy", truth)
    command = "evaluate run --labels truth.npy --class-map 1=crop --class-map 2=forest --class-map 3=water"
    status, output = run_command(f"{command} --out stored")
    assert (status, "±" in output) == (0, False)
    metrics = json.loads(Path("stored/metrics.json").read_text())
    assert (metrics["probability_sample"], metrics["samples"], metrics["oa_ci95"]) == (False, truth.size - 6, None)
    assert metrics["oa"] == pytest.approx(100 * (np.sum(read_map("run/map.tif") == truth) - 6) / (truth.size - 6))
    assert {row["estimated_ha"] + row["ci95_ha"] for row in read_areas("stored")} == {""}
    assert run_command(f"{command} --target scene.tif --out predicted")[0] == 0
    assert read_areas("predicted") == read_areas("stored")


def test_map_without_georeferencing_gets_percentages(run_directory, scene_data, run_command):
    shutil.copytree(run_directory, "plain")
    sample = zoo.draw_sample("plain", "a.csv", 60, buffer=0)
    lines = (f"{row},{col},{scene_data[1][row, col]}" for row, col in zip(sample.rows, sample.cols, strict=True))
    Path("b.csv").write_text("\n".join(["row,col,class", *lines]))
    status, output = run_command("evaluate plain --labels b.csv --out accuracy")
    assert (status, "Estimated (%)" in output, read_areas("accuracy")[0]["mapped_ha"]) == (0, True, "")


@pytest.mark.parametrize(
    ("arguments", "expected_status", "message"),
    [
        ("--labels validation.gpkg", 1, "Fill in the classes"),
        ("--labels labelled.gpkg --out run --overwrite", 1, "is a run directory"),
        ("--labels labelled.gpkg --out previous", 1, "--overwrite"),
        ("--labels labels.csv", 1, "did not train"),
        ("--out accuracy", 2, "give --labels"),
        ("--labels labelled.gpkg --mask clouds.tif", 2, "describes a --target"),
        ("--labels labelled.gpkg --map run/map.tif --target scene.tif", 2, "either --target"),
    ],
)
def test_mistake_gives_one_message(arguments, expected_status, message, sample, label_sample, run_command):
    label_sample(sample)
    Path("previous").mkdir()
    Path("previous/areas.csv").touch()
    status, output = run_command(f"evaluate run {arguments}")
    assert (status, message in output) == (expected_status, True), output
