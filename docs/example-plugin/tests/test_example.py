import pytest
import torch
from zoo_example import zoo_parts

import zoo
from zoo.testing import check_part


@pytest.mark.parametrize("part", zoo_parts(), ids=lambda part: part.name)
def test_part_keeps_the_contract(part):
    check_part(part.kind, part.name)


def test_backbone_takes_another_norm():
    check_part("backbone", "separable", depth=1, norm="switchable-whitening")


@pytest.mark.parametrize(("order", "expected"), [(1, 4), (2, 4 + 9)])
def test_moments_by_hand(order, expected):
    source = zoo.Outputs(torch.tensor([[-1.0], [1.0]]), logits=torch.zeros(2, 3))  # Mean 0, variance 1.
    target = zoo.Outputs(torch.tensor([[0.0], [4.0]]), logits=torch.zeros(2, 3))  # Mean 2, variance 4.
    assert zoo.build("alignment", "moments", order=order)(source, target, 0).item() == pytest.approx(expected)


@pytest.mark.parametrize(("power", "share"), [(1, 0.1), (0.5, 0.25), (0, 0.5)])
def test_power_sets_a_rare_class_share(power, share):
    labels = torch.tensor([0] * 90 + [1] * 10)
    sampler = zoo.build("sampler", "tempered", batch=5000, power=power)
    draw = next(sampler(labels, torch.Generator().manual_seed(0)))
    assert labels[draw.indices].float().mean().item() == pytest.approx(share, abs=0.02)
