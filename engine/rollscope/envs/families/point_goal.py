"""The 2-D task on which ML-Agents' trainers are tested without Unity."""

from __future__ import annotations

from functools import partial

from rollscope.envs.families.registered import Listed, build_bare, maker_of
from rollscope.envs.point_goal import HORIZON, ID, VIEWS
from rollscope.envs.spaces import Layout
from rollscope.envs.task import Task, Variant

TASK = Task(
    ID,
    "ML-Agents",
    partial(build_bare, ID),
    HORIZON,
    tuple(
        Variant(Layout.box(view.width), actions, {"obs": name, "discrete": discrete})
        for discrete, actions in ((False, Layout.box(2)), (True, Layout.multi_discrete(2, 2)))
        for name, view in VIEWS.items()
    ),
    success="final",
    reusable=True,
    simulators=("rollscope",),
    maker=partial(maker_of, ID),
)

FAMILY = Listed([TASK], {})
