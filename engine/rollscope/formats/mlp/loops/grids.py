"""What a script sees of a MiniGrid task behind that package's wrappers."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass
from typing import Any

from rollscope.envs import catalogue
from rollscope.envs.preprocessing.minigrid_views import POSE_WIDTH, WITH_POSE, WRAPPERS
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import EnvSpec, Step
from rollscope.errors import BadInput
from rollscope.files.bundle import Views

_IMAGE, _FLAT = WRAPPERS["ImgObsWrapper"], WRAPPERS["FlatObsWrapper"]
_MOST_VIEWS, _LARGEST_ARGUMENT = 4, 32


@dataclass(frozen=True)
class Grid:
    views: Views
    """The steps that give its frames. Without any, the task's argument `obs` gives the image."""
    shape: tuple[int, ...]
    """Of the image, or of the row that `FlatObsWrapper` makes."""
    size: tuple[int, ...] = ()
    """Its width and height in cells, if it was built."""
    dtype: str = "uint8"

    @property
    def has_pose(self) -> bool:
        return any(name == WITH_POSE for name, _ in self.views)

    @property
    def is_flat(self) -> bool:
        return any(name == _FLAT for name, _ in self.views)

    @property
    def observations(self) -> Layout:
        image = Layout.box(*self.shape)
        return Layout.box(image.width + POSE_WIDTH) if self.has_pose else image

    def behind(self, wrapper: str, args: dict[str, Any]) -> Views:
        """The steps with one more wrapper. The last of them turns the dictionary into an array."""
        are_small = all(type(one) is int and 0 < one <= _LARGEST_ARGUMENT for one in args.values())
        if self.is_flat or len(self.views) > _MOST_VIEWS or not are_small:
            raise ValueError
        last = () if WRAPPERS[wrapper] == _FLAT else self.views[-1:] or ((_IMAGE, {}),)
        return (*self.views[:-1], (WRAPPERS[wrapper], args), *last)


def grid_of(env_id: str, views: Views) -> Grid:
    """Raises `ValueError` if it cannot be built."""
    steps = tuple(Step(name, args) for name, args in views if name not in (_IMAGE, WITH_POSE))
    try:
        with closing(catalogue.make(EnvSpec(env_id, {}, steps))) as env:
            space: Any = env.observation_space
            bare: Any = env.unwrapped
    except BadInput:
        raise ValueError from None
    image = space if space.shape else space["image"]
    return Grid(views, image.shape, (bare.width, bare.height), image.dtype.name)
