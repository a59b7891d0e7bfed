"""Perturbations as users type them."""

import numpy as np
import pytest

from rollscope.envs.perturbations.asking import level_text, single_levels, wanted_levels
from rollscope.envs.perturbations.kinds import PERTURBATIONS, checked
from rollscope.envs.perturbations.ladders import ladders, severity
from rollscope.errors import BadInput

BOTH = {"mass": (0.5, 2), "action-delay": ()}


@pytest.mark.parametrize(
    "given",
    [
        ["mass=0.5,2", "action-delay"],
        ["Mass = .5, 2.0, 2,", " ACTION_DELAY "],
        "mass=0.5,2 action-delay",
        "mass = 0.5, 2; action-delay",
        "mass=0.5, 2, action-delay",
        "action-delay, mass=5e-1,2",
        {"mass": [0.5, 2], "action_delay": None},
        {"mass": np.array([0.5, 2]), "action-delay": []},
    ],
)
def test_every_spelling_asks_for_the_same(given):
    assert wanted_levels(given) == BOTH


def test_an_argument_takes_any_values_and_they_can_be_typed_again():
    levels = ("easy", "a,b", [1, [2, 3]], True, -9.8, "7")
    assert wanted_levels([f"ARG:goal={','.join(map(level_text, levels))}"]) == {"arg:goal": levels}
    assert wanted_levels("arg:goal=easy,hard mass=2") == {"arg:goal": ("easy", "hard"), "mass": (2,)}
    assert single_levels({"arg:range": [1, 2], "mass": np.float32(2)}) == {"arg:range": [1, 2], "mass": 2}


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (["mas=2"], "Did you mean mass"),
        (["mass=heavy"], "mass cannot be 'heavy'"),
        (["mass=0"], "above 0"),
        (["mass="], "gives no level"),
        (["action-delay=1.5"], "whole number"),
        (["mass=2", "MASS=3"], "given twice"),
        (["arg:g"], "no neutral level"),
        (["arg:=1"], "names no argument"),
        ({"push": range(10**9)}, "more than 50 levels"),
        (3, "Give levels by name"),
    ],
)
def test_a_mistake_is_named(given, said):
    with pytest.raises(BadInput, match=said):
        wanted_levels(given)


@pytest.mark.parametrize("given", [["mass"], ["mass=1,2"], ["mass=1,5"]])
def test_a_run_takes_exactly_one_level(given):
    with pytest.raises(BadInput, match="one level of mass"):
        single_levels(given)


@pytest.mark.parametrize("name", PERTURBATIONS)
def test_a_ladder_goes_from_mild_to_harsh_through_levels_that_are_accepted(name):
    for ladder in (*ladders(name), *ladders(name, on_pictures=True)):
        sizes = [severity(name, checked({name: level})[name]) for level in ladder.levels]
        assert sizes == sorted(sizes) and sizes[0] > 0
    assert len(ladders(name)) == 1 + PERTURBATIONS[name].is_multiplier
