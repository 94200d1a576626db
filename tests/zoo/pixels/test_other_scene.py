"""Mapping a scene with the labels of another: in `predict`, and in a fit with a source."""

import json
from pathlib import Path

import numpy as np
import pytest
from samples import QUICK_TRAINING

import zoo
from zoo.core.errors import ZooError
from zoo.pixels.shared_sources import _have_same_meaning
from zoo.plugins.spatial import kernel_classifier
from zoo.registry.catalogue import list_parts

WAVELENGTHS = np.linspace(420, 2400, 60)
SPECTRA = 3000 + 1500 * np.sin(WAVELENGTHS / np.array([[170], [290], [430]]))
IDS = np.array([2, 6, 10])
NAMES = {2: "crop", 6: "forest", 10: "water"}


def make_scene(seed, shares=(1 / 3, 1 / 3, 1 / 3), bands=slice(None, None, 10)):
    """Returns a cube of 8 × 8 fields, and its reference map."""
    rng = np.random.default_rng(seed)
    classes = rng.choice(3, (6, 6), p=shares).repeat(8, 0).repeat(8, 1)
    cube = SPECTRA[classes] * rng.normal(1, 0.02, (48, 48, 1)) + rng.normal(0, 40, (48, 48, 60))
    return cube[..., bands].astype("float32"), IDS[classes]


def add_haze(cube):
    band_count = cube.shape[2]
    return cube * np.linspace(0.5, 0.8, band_count, dtype="float32") + np.linspace(
        2600, 300, band_count, dtype="float32"
    )


def select_points(reference):
    return np.where(np.indices(reference.shape).prod(0) % 23 == 7, reference, 0)


def fit_model(target, source=None, method="lgdaf", settings=QUICK_TRAINING, shots=None, **options):
    return zoo.create(method, target, source=source, settings=settings, **options).fit(shots)


def compute_accuracy(model, reference, scene=None):
    return (model.predict(scene).classes == reference).mean()


@pytest.fixture(scope="module")
def source():
    cube, reference = make_scene(0)
    return zoo.Scene(cube, select_points(reference))


@pytest.fixture(scope="module")
def hazy():
    cube, reference = make_scene(1)
    return add_haze(cube), reference


@pytest.fixture(scope="module")
def source_model(source):
    return fit_model(source)


@pytest.fixture(scope="module")
def adapted_model(source, hazy):
    return fit_model(hazy[0], source)


def test_predict_corrects_haze(source, source_model, hazy, caplog):
    assert compute_accuracy(source_model, hazy[1], hazy[0]) > 0.9
    assert "corrected band by band" in caplog.text
    assert compute_accuracy(fit_model(source, corrector=None), hazy[1], hazy[0]) < 0.8


def test_predict_keeps_values_of_scene_with_other_class_shares(source_model, caplog):
    cube, reference = make_scene(2, shares=(0.9, 0.1, 0))
    assert compute_accuracy(source_model, reference, cube) > 0.95
    assert "corrected" not in caplog.text


def test_unlabelled_target_gets_source_classes(adapted_model, hazy):
    assert adapted_model.config.legend.ids == (2, 6, 10)
    assert compute_accuracy(adapted_model, hazy[1]) > 0.9


def test_saved_model_repeats_target_map(adapted_model, hazy, is_same_map):
    assert is_same_map(zoo.load(adapted_model.save("run")).predict(hazy[0]), adapted_model.predict())


def test_report_shows_shift_and_no_accuracy(adapted_model):
    run_directory = adapted_model.save("run", report=True)
    html = (run_directory / "report.html").read_text()
    for expected in ("Without adaptation", "Shift from", "outside what the labels cover", "its accuracy is unknown"):
        assert expected in html
    assert "Overall accuracy" not in html
    assert json.loads((run_directory / "config.json").read_text())["run"]["result"] is None


def test_map_without_adaptation_is_not_self_trained(adapted_model, monkeypatch):
    monkeypatch.setattr(kernel_classifier, "self_train", lambda *_: pytest.fail("self_train was called"))
    assert "Without adaptation" in (adapted_model.save("run", report=True) / "report.html").read_text()


def test_zero_shots_only_score(source, hazy, adapted_model, is_same_map):
    labels = np.where(np.indices(hazy[1].shape)[0] == 0, 99, hazy[1])
    model = fit_model(hazy[0], source, labels=labels, shots=0)
    assert is_same_map(model.predict(), adapted_model.predict())
    assert model.evaluate().samples == 47 * 48
    assert any("not mapped or scored: 99" in note for note in model.notes)


def test_zero_shots_need_source(hazy):
    with pytest.raises(ZooError, match="needs a labelled source"):
        fit_model(hazy[0], labels=hazy[1], shots=0)


def test_several_sources_join_classes_by_name():
    (first, first_ids), (second, second_ids), (target, reference) = map(make_scene, range(3))
    sources = [
        zoo.Scene(first, select_points(first_ids * (first_ids != 10)), class_names=NAMES),
        zoo.Scene(second, select_points((second_ids + 1) * (second_ids != 2)), class_names={7: "Forest", 11: "water"}),
    ]
    model = fit_model(target, sources)
    assert (model.config.legend.ids, model.config.legend.names) == ((2, 6, 11), ("crop", "forest", "water"))
    assert compute_accuracy(model, np.where(reference == 10, 11, reference)) > 0.9


def test_source_teaches_class_without_target_label(source, hazy):
    labels = np.zeros_like(hazy[1])
    for class_id in (2, 6):
        labels[tuple(np.argwhere(hazy[1] == class_id)[100])] = class_id
    model = fit_model(hazy[0], source, labels=labels)
    assert model.config.legend.ids == (2, 6, 10)
    assert compute_accuracy(model, hazy[1]) > 0.9


def test_source_with_permuted_ids_keeps_own_head(source):
    cube, reference = make_scene(1)
    permuted = np.roll(IDS, 1)[np.searchsorted(IDS, reference)]
    model = fit_model(cube, source, labels=select_points(permuted))
    assert compute_accuracy(model, permuted) > 0.9
    assert any("trained only the layers below the head" in note for note in model.notes)


def test_unrelated_ids_have_other_meaning():
    rng = np.random.default_rng(0)
    source, target = ((rng.normal(size=(600, 3)), np.arange(600) % 3) for _ in range(2))
    assert not _have_same_meaning(source, target)
    assert _have_same_meaning(source, source)


@pytest.mark.parametrize("method", ["svm", "random-forest"])
def test_method_without_source_terms_maps_unlabelled_target(source, method):
    cube, reference = make_scene(1)
    assert compute_accuracy(fit_model(cube, source, method, {}), reference) > 0.9


@pytest.mark.parametrize("name", sorted({part.name for part in list_parts("alignment")} - {"head-game", "branchwise"}))
def test_alignment_trains_on_unlabelled_target(source, hazy, name):
    settings = {"training.steps": 2, "training.batch": 8, "feature_classifier": None, "refiner": None}
    model = fit_model(hazy[0], source, settings=settings, features="bands", alignment=name)
    assert len(model.history["alignment"]) == 1


def test_source_in_other_units_is_refused(source, hazy):
    with pytest.raises(ZooError, match="different units"):
        fit_model(make_scene(1)[0] / 10_000, source)


def test_source_with_other_bands_is_refused(source):
    with pytest.raises(ZooError, match="does not have the bands of"):
        fit_model(make_scene(1, bands=slice(4))[0], source)


@pytest.mark.parametrize("value", [0, np.nan])
def test_band_without_source_data_is_dropped(source, value):
    cube, reference = make_scene(1)
    partial_source = zoo.Scene(np.where(np.arange(6) == 2, value, source.cube), source.labels)
    model = fit_model(cube, partial_source, "svm", {})
    assert model.config.bands.dropped == (2,)
    assert compute_accuracy(model, reference) > 0.9


def test_first_source_may_have_one_class(source, hazy):
    one_class = zoo.Scene(make_scene(2)[0], select_points(make_scene(2)[1] == 2) * 2)
    assert fit_model(hazy[0], [one_class, source], "svm", {}).config.legend.ids == (2, 6, 10)


@pytest.mark.parametrize("split", [{"shots": 3}, {"disjoint": True}])
def test_split_of_unlabelled_target_is_refused(source, hazy, split):
    with pytest.raises(ZooError, match="has no labels to split"):
        zoo.create("svm", hazy[0], source=source).fit(**split)


@pytest.fixture
def label_suggestions(run_command):
    def label_suggestions(run_name, classes):
        """Fills in the run's suggestions with `classes`, and returns the command that `zoo suggest` printed."""
        path = Path(f"{run_name}.csv")
        status, output = run_command(f"suggest {run_name} --count {len(classes)} --out {path}")
        assert status == 0, output
        header, *rows = (line.split(",") for line in path.read_text().splitlines())
        for row, class_name in zip(rows, classes, strict=True):
            row[header.index("class")] = class_name
        path.write_text("\n".join(map(",".join, (header, *rows))))
        (command,) = (line.strip().removeprefix("zoo ") for line in output.splitlines() if "zoo fit" in line)
        return command

    return label_suggestions


class TestSuggestions:
    @pytest.fixture(autouse=True)
    def write_scenes(self, source, hazy, write_raster):
        write_raster("a.tif", source.cube)
        write_raster("ids.tif", source.labels.astype("uint8"))
        write_raster("b.tif", hazy[0])
        lines = (f"{row},{col},{NAMES[source.labels[row, col]]}" for row, col in np.argwhere(source.labels))
        Path("names.csv").write_text("\n".join(["row,col,class", *lines]))

    @pytest.mark.parametrize("method", ["lgdaf --set training.steps=5", "svm"])
    def test_new_class_joins_source_ids(self, method, run_command, label_suggestions):
        assert run_command(f"fit {method} --source a.tif --source-labels ids.tif --target b.tif --out run")[0] == 0
        assert run_command(label_suggestions("run", ["6", "urban"]))[0] == 0
        config = zoo.load("run-2").config
        assert config.legend.ids == (2, 6, 10, 11)
        assert "labelled pixels of a source scene" in config.run.protocol

    def test_named_classes_keep_ids_over_two_rounds(self, run_command, label_suggestions, caplog):
        run_command("fit svm --source a.tif --source-labels names.csv --target b.tif --out run")
        assert run_command(label_suggestions("run", ["Water", "2", "urban"]))[0] == 0
        assert "New classes: urban." in caplog.text
        assert run_command(label_suggestions("run-2", ["barren", "4", "1"]))[0] == 0
        legend = zoo.load("run-3").config.legend
        assert (legend.ids, legend.names) == ((1, 2, 3, 4, 5), ("crop", "forest", "water", "urban", "barren"))

    def test_command_repeats_options_of_each_scene(self, run_command, label_suggestions):
        options = "--bands 1,2,4 --bands 1,2,4 --nodata none --nodata -1.0 --no-check-values"
        run_command(f"fit svm --source a.tif --source-labels ids.tif --target b.tif {options} --out run")
        command = label_suggestions("run", ["6"])
        assert options in command
        assert run_command(command)[0] == 0

    def test_fit_without_source_is_refused_if_class_would_be_lost(self, run_command, label_suggestions):
        run_command("fit svm --source a.tif --source-labels names.csv --target b.tif --out run")
        label_suggestions("run", ["crop", "water"])
        status, output = run_command("fit svm --target b.tif --labels run --labels run.csv --out next")
        assert status == 1
        assert "has no label of them: forest. Give its --source" in output


class TestOtherSensor:
    @pytest.fixture
    def write_scene(self, tmp_path):
        def write_scene(seed, group_size, bands=slice(None)):
            """Each band is the mean of `group_size` narrow ones."""
            cube, reference = make_scene(seed, bands=bands)
            cube = cube.reshape(48, 48, -1, group_size).mean(3)
            path = tmp_path / f"{seed}.hdr"
            cube.astype("<f4").tofile(path.with_suffix(".img"))
            wavelengths = ", ".join(map(str, WAVELENGTHS[bands].reshape(-1, group_size).mean(1)))
            path.write_text(
                f"ENVI\nsamples = 48\nlines = 48\nbands = {cube.shape[2]}\ndata type = 4\ninterleave = bip\n"
                f"byte order = 0\nwavelength units = nm\nwavelength = {{{wavelengths}}}\n"
            )
            return zoo.Scene(path, select_points(reference)), reference

        return write_scene

    @pytest.mark.parametrize(("source_group_size", "target_group_size"), [(1, 6), (6, 1)])
    def test_fit_and_predict_resample(self, write_scene, source_group_size, target_group_size, is_same_map):
        (source, _), (target, reference) = write_scene(0, source_group_size), write_scene(1, target_group_size)
        assert compute_accuracy(fit_model(source), reference, target.cube) > 0.9
        model = fit_model(target.cube, source)
        assert len(model.config.bands.kept_indices) == 10
        assert compute_accuracy(model, reference) > 0.9
        assert is_same_map(zoo.load(model.save("run")).predict(target.cube), model.predict())

    def test_fit_drops_bands_outside_common_range(self, write_scene):
        (source, _), (target, reference) = write_scene(0, 1, slice(30)), write_scene(1, 6)
        model = fit_model(target.cube, source)
        assert model.config.bands.kept_indices == [0, 1, 2, 3, 4]
        assert compute_accuracy(model, reference) > 0.9

    @pytest.mark.parametrize(
        ("target_group_size", "source_sensors"),
        [(1, [(3, 60)]), (6, [(1, 30)]), (1, [(4, 60), (6, 60), (1, 30)])],
        ids=["equal-centres", "half-range", "three-sensors"],
    )
    def test_suggestions_continue_run(
        self, write_scene, target_group_size, source_sensors, run_command, label_suggestions
    ):
        sources = [write_scene(seed, size, slice(count))[0] for seed, (size, count) in enumerate(source_sensors)]
        for index, source in enumerate(sources):
            np.save(f"{index}.npy", source.labels)
        sources = [zoo.Scene(source.cube, f"{index}.npy") for index, source in enumerate(sources)]
        model = fit_model(write_scene(9, target_group_size)[0].cube, sources, "svm", {})
        assert not any("header" in note for note in model.notes)
        model.save("run")
        assert run_command(label_suggestions("run", ["6"]))[0] == 0
        config = zoo.load("run-2").config
        assert (config.legend.ids, config.bands.kept_indices) == ((2, 6, 10), model.config.bands.kept_indices)

    def test_constant_bands_are_not_resampled(self, write_scene):
        (source, _), (target, reference) = write_scene(0, 6), write_scene(1, 1)
        values = np.fromfile(target.cube.with_suffix(".img"), "<f4").reshape(-1, 60)
        values[:, 20:22] = 0
        values.tofile(target.cube.with_suffix(".img"))
        assert compute_accuracy(fit_model(source, None, "svm", {}), reference, target.cube) > 0.9
        model = zoo.load(fit_model(target.cube, source, "svm", {}).save("run"))
        assert len(model.suggest(3)) == 3

    def test_small_overlap_is_refused(self, write_scene):
        (source, _), (target, _) = write_scene(0, 1, slice(18)), write_scene(1, 6, slice(12, None))
        with pytest.raises(ZooError, match="share too little of the spectrum"):
            fit_model(target.cube, source)
        with pytest.raises(ZooError, match="does not have the model's bands"):
            fit_model(source).predict(target.cube)
