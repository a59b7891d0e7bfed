import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from rollscope.policies.flattening import flattener

BOX = spaces.Box(-1, 1, (2, 3))


@pytest.mark.parametrize(
    "space",
    [
        BOX,
        spaces.Box(-1, 1, ()),
        spaces.Discrete(4, start=-1),
        spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[0, 1], [-2, 0]]),
        spaces.MultiBinary([2, 2]),
        spaces.Dict([("z", BOX), ("a", spaces.Tuple([spaces.Discrete(3), BOX]))]),
    ],
)
def test_batches_flatten_as_gymnasium_flattens_each_row(space):
    space.seed(0)
    rows = [space.sample() for _ in range(5)]
    batch = concatenate(space, rows, create_empty_array(space, 5))
    np.testing.assert_array_equal(flattener(space)(batch), [spaces.flatten(space, row) for row in rows])
