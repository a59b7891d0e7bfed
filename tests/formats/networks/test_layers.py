import numpy as np
import pytest
import torch

from rollscope.formats.networks.backend import Backend
from rollscope.formats.networks.layers import convolution


@pytest.mark.parametrize(
    ("picture", "kernel", "stride", "padding"),
    [
        ((1, 4, 84, 84), (8, 8), 4, (0, 0, 0, 0)),
        ((3, 1, 37, 50), (8, 8), 4, (0, 0, 0, 0)),
        ((2, 3, 11, 9), (3, 2), (2, 3), (1, 2, 0, 3)),
        ((2, 5, 3, 3), (3, 3), 1, (0, 0, 0, 0)),
    ],
)
def test_a_convolution_on_numpy_is_torchs(picture, kernel, stride, padding):
    random = np.random.default_rng(0)
    x, weight, bias = (random.normal(size=shape) for shape in (picture, (6, picture[1], *kernel), 6))
    padded = torch.nn.functional.pad(torch.tensor(x), padding)
    expected = torch.conv2d(padded, torch.tensor(weight), torch.tensor(bias), stride).numpy()
    actual = convolution(Backend(), weight, bias, stride, padding)(x.astype(np.float32))
    np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=0)
