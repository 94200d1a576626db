from itertools import product

import pytest
import torch
from torch import nn

from zoo.plugins.lgdaf.blocks import Gacm, Laspm, Sesa
from zoo.registry.factory import build


@pytest.mark.parametrize(("sesa", "laspm", "gacm"), list(product([True, False], repeat=3)))
def test_backbone_modules_can_be_disabled(sesa, laspm, gacm):
    backbone = build("backbone", "lgdaf", channels=8, sesa=sesa, laspm=laspm, gacm=gacm)
    modules = {type(module): module for module in backbone.modules()}
    assert [module_type in modules for module_type in (Sesa, Laspm, Gacm)] == [sesa, laspm, gacm]

    x = torch.randn(2, 8, 3, 4)
    stem = modules[Sesa](x) if sesa else x
    expected = torch.cat(
        [modules[module_type](stem) for module_type in (Laspm, Gacm) if module_type in modules] or [stem], 1
    )
    features = backbone(x)
    assert backbone.width == expected.shape[1] == (32 * (laspm + gacm) or 8)
    torch.testing.assert_close(features.map, expected)
    torch.testing.assert_close(features.pooled, expected.mean((2, 3)))


@pytest.mark.parametrize("residual", [False, True])
def test_residual_option_is_passed_to_sesa(residual):
    assert build("backbone", "lgdaf", channels=8, residual=residual).sesa.residual is residual


@pytest.mark.parametrize(
    ("options", "expected_widths"),
    [
        ({}, [8, 8, 8, 32, 32]),
        ({"sesa": False}, [8, 8, 32, 32]),
        ({"laspm": False}, [8, 32]),
        ({"gacm": False}, [8, 8, 8, 32]),
    ],
)
def test_batch_norm_backbone_has_one_norm_per_convolution(options, expected_widths):
    backbone = build("backbone", "lgdaf-bn", channels=8, **options)
    assert [norm.num_features for norm in backbone.modules() if isinstance(norm, nn.BatchNorm2d)] == expected_widths
    assert backbone(torch.randn(2, 8, 3, 3)).pooled.shape == (2, backbone.width)


def test_batch_norm_backbone_output_is_rectified_and_standardised():
    """The rectified standard normal has the mean square ½, whatever the scale of the input."""
    feature_map = build("backbone", "lgdaf-bn", channels=8)(0.1 * torch.randn(16, 8, 9, 9)).map
    assert feature_map.min() == 0
    assert feature_map.square().mean().item() == pytest.approx(0.5, abs=0.05)
