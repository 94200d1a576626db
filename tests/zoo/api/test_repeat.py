from pathlib import Path

import numpy as np
import pytest
import torch
from samples import TINY_BACKBONE, make_scene, write_image_directory

import zoo

CUBE, LABELS = make_scene(noise=0.5)


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    settings = {"training": {"steps": 2, "statistics_batches": 0}, "window": 3, "objective.target_triplet": None}
    model = zoo.create("lgdaf", CUBE, labels=LABELS, recipe="paper", settings=settings).fit(shots=3, seed=4)
    return model.save(tmp_path_factory.mktemp("run"))


@pytest.mark.parametrize("file_name", ["", "config.json"])
def test_repeated_run_has_identical_config_and_weights(run_directory, file_name):
    output_directory = zoo.repeat_run(run_directory / file_name, CUBE, labels=LABELS).save("repeated")
    for name in ("config.json", "model.safetensors"):
        assert (output_directory / name).read_bytes() == (run_directory / name).read_bytes()


def test_options_override_saved_values(run_directory):
    options = {"percent": 10, "seed": 0, "settings": {"training.steps": 1}, "window": 5, "precision": "bf16"}
    model = zoo.repeat_run(run_directory, zoo.Scene(CUBE, LABELS), device="cpu", **options)
    split, recipe = model.config.run.lessons[0], model.config.recipe
    assert (split.shots, split.percent, split.seed) == (None, 10, 0)
    assert (model.config.recipe_name, recipe.training.steps, recipe.window) == ("paper", 1, 5)
    assert (model.runtime.device.type, model.runtime.precision) == ("cpu", "bf16")


def test_nested_objective_override_preserves_removed_terms(run_directory):
    model = zoo.repeat_run(run_directory, CUBE, labels=LABELS, objective={"alignment": {"weight": 0.25}})
    assert model.config.recipe.objective["alignment"].weight == 0.25
    assert "target_triplet" not in model.config.recipe.objective


def test_run_directory_as_labels_is_not_split_again(run_directory):
    for target, labels in ((CUBE, run_directory), (zoo.Scene(CUBE, [run_directory]), None)):
        split = zoo.repeat_run(run_directory, target, labels=labels).config.run.lessons[0]
        assert (split.shots, split.seed) == (None, 4)


def test_mask_must_be_passed_again_or_set_to_none():
    mask = np.indices(LABELS.shape)[0] < 6
    original = zoo.create("nearest-label", CUBE, labels=LABELS).fit(shots=3, test_mask=mask)
    original.save("run")
    with pytest.raises(zoo.ZooError, match="test_mask=None"):
        zoo.repeat_run("run", CUBE, labels=LABELS)
    assert zoo.repeat_run("run", CUBE, labels=LABELS, test_mask=mask).config.run.lessons == original.config.run.lessons
    assert zoo.repeat_run("run", CUBE, labels=LABELS, test_mask=None).config.run.lessons[0].masks == ()


def test_save_does_not_replace_repeated_config(run_directory):
    with pytest.raises(zoo.ZooError, match="is an input"):
        zoo.repeat_run(run_directory, CUBE, labels=LABELS).save(run_directory, overwrite=True)


def test_missing_config_and_unknown_option_are_rejected(run_directory):
    with pytest.raises(zoo.ZooError, match="must be a run directory"):
        zoo.repeat_run("missing", CUBE, labels=LABELS)
    with pytest.raises(zoo.ZooError, match="Did you mean 'window'"):
        zoo.repeat_run(run_directory, CUBE, labels=LABELS, windw=5)


def test_repeated_image_run_has_identical_weights():
    source, target = (
        write_image_directory(Path("source"), count=2),
        write_image_directory(Path("target"), count=2, seed=1),
    )
    original = zoo.create("dan", target, source=source, settings=TINY_BACKBONE | {"training.steps": 2}).fit(seed=3)
    repeated = zoo.repeat_run(original.save("run"), target, source=source)
    torch.testing.assert_close(repeated.state_dict(), original.state_dict(), rtol=0, atol=0)
