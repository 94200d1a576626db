import numpy as np
import pytest
import torch
from torch import nn

from zoo.core.runtime.int8 import Int8Linear
from zoo.core.runtime.int8_avx2 import Avx2Int8Linear, supports_avx2


def quantise_rows(rows):
    scales = np.abs(rows).max(-1, keepdims=True) / 127
    return np.round(rows / scales) * scales


@pytest.fixture(autouse=True)
def seeded_no_grad_context():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.mark.parametrize("shape", [(20,), (3, 20), (2, 5, 20)])
@pytest.mark.parametrize("bias", [False, True])
def test_output_is_product_of_quantised_tokens_and_weights(shape, bias):
    layer, x = nn.Linear(20, 7, bias), torch.randn(shape)
    expected = quantise_rows(x.numpy()) @ quantise_rows(layer.weight.numpy()).T + (layer.bias.numpy() if bias else 0)
    with Int8Linear():
        actual = layer(x)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_token_output_is_independent_of_large_and_zero_tokens_in_batch():
    layer, x = nn.Linear(20, 7), torch.randn(3, 20) * torch.tensor([[1], [1e6], [0]])
    with Int8Linear():
        batched_output, single_output = layer(x), layer(x[0])
    assert torch.equal(batched_output[0], single_output)
    assert torch.equal(batched_output[2], layer.bias)


@pytest.mark.skipif(not supports_avx2(torch.device("cpu")), reason="The CPU lacks AVX2")
@pytest.mark.parametrize("bias", [False, True])
def test_avx2_output_is_product_of_quantised_tokens_and_weights(bias):
    """Values at the ends of both ranges would saturate with 8-bit weights. One token is constant."""
    layer, x = nn.Linear(64, 7, bias), torch.randn(2, 5, 64)
    layer.weight[0], x[0, 0], x[0, 0, 0], x[0, 1] = 1, 3, -1, 2
    tokens, weight = x.double().numpy(), layer.weight.double().numpy()
    minima, token_scales = tokens.min(-1, keepdims=True), np.ptp(tokens, -1, keepdims=True).clip(1e-12) / 255
    weight_scales = np.abs(weight).max(-1, keepdims=True) / 63
    tokens = np.round((tokens - minima) / token_scales) * token_scales + minima
    expected = tokens @ (np.round(weight / weight_scales) * weight_scales).T + (layer.bias.numpy() if bias else 0)
    with Avx2Int8Linear():
        actual = layer(x)
    np.testing.assert_allclose(actual, expected, atol=1e-4)
