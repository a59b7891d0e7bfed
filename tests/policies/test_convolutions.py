import numpy as np
import pytest
import torch

from rollscope.policies.backend import Backend
from rollscope.policies.convolutions import NatureConvolutions
from rollscope.policies.layers import Dense


@pytest.mark.parametrize("shape", [(1, 4, 84, 84), (3, 1, 37, 50), (2, 9, 40, 36)])
def test_convolutions_without_torch_give_what_torch_gives(shape):
    random = np.random.default_rng(0)
    layers = [
        (0.1 * random.normal(size=(32, shape[1], 8, 8)), random.normal(size=32), 4),
        (0.1 * random.normal(size=(7, 32, 4, 3)), None, 2),
    ]
    pictures = random.random(shape)
    expected = torch.tensor(pictures)
    for weight, bias, stride in layers:
        bias = None if bias is None else torch.tensor(bias)
        expected = torch.conv2d(expected, torch.tensor(weight), bias, stride).relu()
    stage = NatureConvolutions([Dense(weight, bias) for weight, bias, _ in layers], strides=(4, 2))
    actual = stage.build(Backend())(np.asfortranarray(pictures, np.float32), None)
    np.testing.assert_allclose(actual, expected.flatten(1), atol=2e-5, rtol=0)
