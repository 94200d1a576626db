import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn

import zoo
from zoo.plugins.liegroup.whitening import SwitchableWhitening

VARIANTS = [
    "test_resnet",
    "test_efficientnet",
    "test_byobnet",
    "test_convnext",
    "test_mambaout",
    "test_vit",
    "test_vit3",
]


def build_backbone(variant, **options):
    return zoo.build("backbone", f"timm/{variant}", **{"channels": 3, "size": 64} | options)


def list_requires_grad(backbone):
    return [parameter.requires_grad for parameter in backbone.parameters()]


@pytest.mark.parametrize("variant", VARIANTS)
def test_output_shapes_match_declared_widths(variant):
    backbone = build_backbone(variant, channels=5)
    features = backbone(torch.rand(2, 5, 64, 64))
    assert features.map.shape in [(2, backbone.width, size, size) for size in (2, 4)]
    assert features.pooled.shape == (2, backbone.pooled_width)


@pytest.mark.parametrize("variant", ["crossvit_9_240.in1k", "coat_tiny", "coat_lite_tiny", "volo_d1_224"])
def test_architecture_without_single_map_is_refused(variant):
    with pytest.raises(zoo.ZooError, match="needs one feature map"):
        build_backbone(variant)


@pytest.mark.parametrize("layers", [1, 2])
def test_registers_without_class_token_are_not_in_the_map(layers):
    backbone = build_backbone("test_vit2", layers=layers)
    assert (backbone.model.cls_token, backbone.model.num_reg_tokens) == (None, 1)
    features = backbone(torch.rand(2, 3, 64, 64))
    assert (features.map.shape, features.pooled.shape) == ((2, backbone.width, 4, 4), (2, backbone.pooled_width))


def test_transformer_concatenates_class_token_and_patch_mean():
    backbone, x = build_backbone("test_vit").eval(), torch.rand(2, 3, 64, 64)
    tokens, features = backbone.model.forward_features(x), backbone(x)
    torch.testing.assert_close(features.pooled, torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))
    torch.testing.assert_close(features.map[:, :, 1, 2], tokens[:, 1 + 4 + 2])


@pytest.mark.parametrize("variant", ["test_vit", "test_vit2", "test_vit3"])
@pytest.mark.parametrize("layers", [2, 100])
def test_transformer_averages_last_blocks(variant, layers):
    backbone, x, outputs = build_backbone(variant, layers=layers).eval(), torch.rand(2, 3, 64, 64), []
    for block in backbone.model.blocks[-layers:]:
        block.register_forward_hook(lambda _, __, tokens: outputs.append(backbone.model.norm(tokens)))
    features, tokens = backbone(x), sum(outputs) / len(outputs)
    torch.testing.assert_close(features.map.flatten(2).mT, tokens[:, -16:])
    assert backbone.pooled_width == backbone.width or torch.allclose(features.pooled[:, : backbone.width], tokens[:, 0])


def test_preprocessing_matches_pretrained_config():
    pretrained_config = timm.get_pretrained_cfg("test_vit")
    assert build_backbone("test_vit").preprocessing == (
        64,
        pretrained_config.mean,
        pretrained_config.std,
        pretrained_config.interpolation,
    )
    assert pretrained_config.mean != build_backbone("resnet10t").preprocessing.mean


@pytest.mark.parametrize("variant", VARIANTS)
def test_trained_fraction_counts_from_output(variant):
    frozen, half_trained, fully_trained = (
        list_requires_grad(build_backbone(variant, trained=fraction)) for fraction in (0, 0.5, 1)
    )
    assert not any(frozen)
    assert all(fully_trained)
    assert (half_trained[0], half_trained[-1]) == (False, True)


def test_frozen_layers_do_not_update_running_statistics():
    backbone = build_backbone("test_resnet", trained=0.5).train()
    backbone(torch.rand(2, 3, 64, 64))
    norms = [layer for layer in backbone.modules() if isinstance(layer, nn.BatchNorm2d)]
    assert [bool(layer.num_batches_tracked) for layer in norms] == [layer.weight.requires_grad for layer in norms]
    assert not build_backbone("test_vit", trained=0).train().model.training


@pytest.mark.parametrize("variant", ["test_resnet", "test_efficientnet"])
def test_replacement_norm_preserves_affine_parameters_and_activation(variant):
    original, replaced, x = build_backbone(variant), build_backbone(variant, norm="batch"), torch.rand(4, 3, 64, 64)
    for parameter in original.parameters():
        parameter.detach().add_(0.1 * torch.randn_like(parameter))
    assert replaced.load_state_dict(original.state_dict(), strict=False).missing_keys
    torch.testing.assert_close(replaced(x).pooled, original(x).pooled, atol=1e-3, rtol=1e-3)


def test_norms_are_replaced_only_in_trainable_layers():
    def count_whitening_layers(fraction):
        backbone = build_backbone("test_resnet", trained=fraction, norm="switchable-whitening")
        return sum(isinstance(layer, SwitchableWhitening) for layer in backbone.modules())

    assert 0 == count_whitening_layers(0) < count_whitening_layers(0.5) < count_whitening_layers(1)


@pytest.mark.parametrize(
    ("variant", "options", "name"),
    [("test_resnet", {"norm": "switchable-whitening"}, "conv1.1.weight"), ("test_vit", {}, "cls_token")],
)
def test_pretrained_weights_load_with_replaced_norms_or_different_size(monkeypatch, tmp_path, variant, options, name):
    weights = timm.create_model(variant).state_dict()
    weights[name].normal_()
    save_file(weights, tmp_path / "model.safetensors")
    monkeypatch.setattr(
        "zoo.plugins.timm.backbone.download_hub_file", lambda repo, filename, revision: (tmp_path / filename, "abc")
    )
    backbone = build_backbone(variant, **options)
    assert backbone.fetch_weights() == "abc"
    assert torch.equal(backbone.model.state_dict()[name], weights[name])


def test_download_error_suggests_disabling_pretrained(monkeypatch):
    def raise_connection_error(*_):
        raise zoo.ZooError("No connection.")

    monkeypatch.setattr("zoo.plugins.timm.backbone.download_hub_file", raise_connection_error)
    assert build_backbone("test_resnet", pretrained=False).fetch_weights() is None
    with pytest.raises(zoo.ZooError, match=r"No connection\..*backbone\.pretrained=false"):
        build_backbone("test_resnet").fetch_weights()


@pytest.mark.parametrize(
    ("variant", "message"),
    [("resnet_18", "nearest names are: resnet18"), ("resnet18.x", "resnet18.a1_in1k"), ("local-dir:x", "has no model")],
)
def test_unknown_variant_error_lists_choices(variant, message):
    with pytest.raises(zoo.ZooError, match=message):
        build_backbone(variant)
