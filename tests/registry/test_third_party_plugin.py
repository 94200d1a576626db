from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from samples import QUICK_TRAINING, make_scene

import zoo
from zoo.registry.spec import KINDS
from zoo.testing import ContractError, check_part


@pytest.fixture
def plugin_module(install_plugin):
    install_plugin("zoo-third-party", Path(__file__).with_name("third_party_plugin.py").read_text(encoding="utf-8"))
    return import_module("zoo_third_party")


def test_plugin_adds_every_kind_of_part(plugin_module, tmp_path):
    model = zoo.create("custom", target="custom", source=zoo.Scene(*make_scene(seed=1))).fit()
    assert model.evaluate().oa > 95
    assert (np.diff(model.suggest(5, strategy="custom").confidence) >= 0).all()
    assert plugin_module.executed_kinds == set(KINDS) - {"method", "weights", "calibrator"}  # The last is for images.

    run_directory = model.save(tmp_path / "run")
    plugin_module.weights = zoo.Weights(run_directory, zoo.load(run_directory).config.weights_sha256)
    pretrained_model = zoo.create("custom", target="custom", pretrained=True)
    assert np.array_equal(pretrained_model.predict().confidence, model.predict().confidence)
    parts = [part for part in zoo.list_parts() if part.package == "zoo-third-party"]
    assert [part.kind for part in parts] == list(KINDS)
    for part in parts:
        check_part(part.kind, part.name, download=True)

    plugin_module.weights = zoo.Weights(run_directory, "0" * 64)
    with pytest.raises(ContractError, match=f"must state the SHA-256 {pretrained_model.config.weights_sha256}"):
        check_part("weights", "custom/custom")


def test_third_party_sampler_trains_built_in_method(plugin_module):
    cube, labels = make_scene()
    model = zoo.create("lgdaf", cube, labels=labels, sampler="custom", refiner=None, settings=QUICK_TRAINING).fit(
        shots=5
    )
    assert plugin_module.executed_kinds == {"sampler"}
    assert model.config.packages == {"sampler custom": "zoo-third-party"}
    assert model.evaluate().oa > 80
