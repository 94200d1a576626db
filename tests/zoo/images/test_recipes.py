import numpy as np
import pytest
import torch

import zoo
from zoo.plugins.liegroup.whitening import SwitchableWhitening
from zoo.registry.factory import load_target

METHOD_RECIPE_PAIRS = [
    (part.name, recipe)
    for part in zoo.list_parts("method")
    if (method := load_target(part)).task == "images"
    for recipe in method.recipes
]


def find_changed_weights(create_model, **options):
    """Returns, for each name in the backbone's `state_dict`, whether training changed that tensor."""
    models = (create_model(**options).fit() for options in (options | {"steps": 1}, options))
    early_backbone, late_backbone = (
        (model.classifier.network.backbone or model.encoder.backbone.backbone).model for model in models
    )
    return {
        name: not torch.equal(value, late_backbone.state_dict()[name])
        for name, value in early_backbone.state_dict().items()
    }


def test_every_method_has_fast_and_paper_recipes():
    methods = {method for method, _ in METHOD_RECIPE_PAIRS}
    assert {"liegroup", "source-only", "dsan"} <= methods
    assert {(method, recipe) for method in methods for recipe in ("fast", "paper")} <= set(METHOD_RECIPE_PAIRS)


@pytest.mark.parametrize(("method", "recipe"), METHOD_RECIPE_PAIRS)
def test_recipe_trains(create_model, method, recipe):
    model = create_model(method, recipe=recipe, steps=2).fit()
    for term in model.config.recipe.objective:
        assert np.isfinite([loss for _, loss in model.history[term]]).tolist() == [True, True]
    assert ("alignment" in model.history) == (method != "source-only")
    assert (model.classifier.network.backbone is None) == (recipe == "fast")
    np.testing.assert_allclose(model.predict().probabilities.sum(1), np.ones(24), rtol=1e-5)


def test_liegroup_trains_and_loads_with_custom_backbone(source, target, tmp_path):
    settings = {"training.steps": 2, "training.batch": 2, "backbone.widths": [4, 4, 8, 8]}
    model = zoo.create("liegroup", target / "river", source=source, recipe="paper", settings=settings).fit()
    image_path = target / "river" / "river0.png"
    loaded_model = zoo.load(model.save(tmp_path))
    assert loaded_model.config.recipe.backbone.name == "liegroup"
    np.testing.assert_array_equal(
        loaded_model.predict(image_path).probabilities, model.predict(image_path).probabilities
    )


def test_switchable_whitening_trains_and_loads_inside_resnet(source, target, tmp_path):
    model = zoo.create(
        "cdan",
        source=source,
        target=target,
        recipe="paper",
        backbone="timm/resnet18",
        norm="switchable-whitening",
        settings={"backbone.pretrained": False, "backbone.size": 32, "training.steps": 2, "training.batch": 4},
    ).fit()
    norms = [layer for layer in model.classifier.network.backbone.modules() if isinstance(layer, SwitchableWhitening)]
    assert len(norms) == 5
    assert norms[0].covariance_logits.any()
    loaded_model = zoo.load(model.save(tmp_path))
    np.testing.assert_allclose(loaded_model.predict(target).probabilities, model.predict().probabilities, atol=1e-6)


def test_frozen_backbone_is_unchanged(create_model):
    assert not any(find_changed_weights(create_model).values())


def test_partly_trainable_backbone_changes_only_last_layers(create_model):
    is_changed = find_changed_weights(create_model, recipe="paper", settings={"backbone.trained": 0.5})
    assert not any(is_changed[name] for name in is_changed if name.startswith(("conv1", "bn1", "layer1")))
    assert is_changed["layer4.0.conv1.weight"]
    assert is_changed["layer4.0.bn1.running_mean"]


def test_fully_trainable_backbone_changes_all_layers(create_model):
    is_changed = find_changed_weights(create_model, recipe="paper")
    assert all(is_changed[name] for name in is_changed if "conv" in name or "running" in name)


def test_refiner_supports_trainable_backbone(create_model):
    model = create_model(recipe="paper", refiner="label-propagation").fit()
    assert len(model.history["source on refined labels"]) == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"norm": "switchable-whitening"}, "cannot go inside a frozen backbone"),
        ({"augment": True}, "cannot be augmented"),
        ({"class_prior": "uniform", "refiner": None}, "Only a refiner uses class_prior"),
        ({"refiner": "random-walker"}, "random-walker"),
        ({"features": "context"}, "does not work with the images task"),
        ({"backbone.name": "timm/crossvit_9_240"}, "cannot be a backbone.*two token sequences"),
        ({"backbone.name": "timm/pit_ti_224", "backbone.size": 96, "blocks": ["attention-3d"]}, "no spatial map"),
        ({"objective.source.on": "target"}, "no labels to train on"),
        ({"objective.source.start": 0.5}, "Nothing would train at first"),
    ],
)
def test_incompatible_settings_are_rejected_before_training(create_model, settings, message):
    with pytest.raises(zoo.ZooError, match=message):
        create_model(settings=settings)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize(("method", "recipe"), [("liegroup", "fast"), ("liegroup", "paper"), ("cdan", "paper")])
def test_cuda_model_fits_saves_loads_and_predicts(create_model, target, tmp_path, monkeypatch, method, recipe):
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))
    model = create_model(method, recipe=recipe).fit()
    loaded_model = zoo.load(model.save(tmp_path / "run", report=True))
    assert all(tensor.is_cuda for variant in (model, loaded_model) for tensor in variant.state_dict().values())
    expected = model.predict().probabilities
    np.testing.assert_allclose(loaded_model.predict(target).probabilities, expected, atol=1e-4)
    np.testing.assert_allclose(loaded_model.predict(target, batch_size=1).probabilities, expected, atol=1e-2)
    monkeypatch.setenv("ZOO_CACHE_GB", "0")
    np.testing.assert_allclose(loaded_model.cpu().predict(target).probabilities, expected, atol=5e-2)
