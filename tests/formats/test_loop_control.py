"""Loops on dm_control's suite."""

import pytest

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from tests.formats.loop_scripts import IMPORTS, LOADING, loop, network, project
from tests.numbers.making import play

pytest_plugins = ["tests.working"]

WALKER = "dm_control/walker-walk-v0"
NET = network("nn.Linear(24, 8), nn.ReLU(), nn.Linear(8, 6), nn.Tanh()")
PLAYING = """
from dm_control import suite
env = suite.load("walker", "walk", {{"random": 0}}, environment_kwargs={{"flat_observation": {flat}}})
step, total = env.reset(), 0
for _ in range(STEPS):
    if step.last():
        break
    seen = step.observation
    action = net(torch.tensor({row})).detach().numpy() * env.action_spec().maximum
    step = env.step(action)
    total += step.reward
"""
IN_ORDER = "np.concatenate([np.ravel(one) for one in seen.values()])"
DMC2GYM = """
import dmc2gym
env = dmc2gym.make(domain_name="walker", task_name="walk", frame_skip=1)
state = env.reset()
while True:
    state, reward, done, info = env.step(net(torch.tensor(state)).numpy())
"""


def with_its_return(folder, row=IN_ORDER, flat=False):
    """The file, and what ten steps of its script give."""
    from rollscope.envs.families import dm_control_env  # noqa: F401  It lets dm_control load with this MuJoCo.

    script = PLAYING.format(flat=flat, row=row)
    path, names = project(folder, NET, script.replace("STEPS", "1000")), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        exec(IMPORTS + NET + LOADING + script.replace("STEPS", "10"), names)
    return path, names["total"]


def result_of(workspace, path, env=None, **answers):
    return play(workspace, path, env, answers, episodes=1, horizon=10)


@pytest.mark.parametrize(
    ("row", "flat"),
    [
        (IN_ORDER, False),
        ("np.hstack([seen['velocity'], [seen['height']], seen['orientations']])", False),
        ("seen['observations']", True),
    ],
)
def test_the_parts_are_joined_as_the_script_joins_them(inline, tmp_path, row, flat):
    path, expected = with_its_return(tmp_path, row, flat)
    result = result_of(inline, path)
    assert (result.run.spec.env.id, result.returns[0]) == (WALKER, pytest.approx(expected, rel=1e-5))


def test_dmc2gym(inline, tmp_path):
    path, expected = with_its_return(tmp_path)
    project(tmp_path, NET, DMC2GYM)
    assert result_of(inline, path).returns[0] == pytest.approx(expected, rel=1e-5)


def test_shimmy_s_wrapper_gives_the_parts_in_alphabetical_order(inline, tmp_path):
    path, expected = with_its_return(
        tmp_path, IN_ORDER.replace("seen.values()", "map(seen.get, sorted(seen))")
    )
    wrapped = "gym.wrappers.FlattenObservation(shimmy.DmControlCompatibilityV0(suite.load('walker', 'walk')))"
    rest = loop(wrapped, "action = net(torch.tensor(state)).numpy()")
    project(tmp_path, NET, f"import shimmy\nfrom dm_control import suite{rest}")
    assert result_of(inline, path).returns[0] == pytest.approx(expected, rel=1e-5)


def test_the_task_that_repeats_each_action_is_refused_for_the_script_s(inline, tmp_path):
    with pytest.raises(BadInput, match=f"These fit its spaces \\(--env\\): {WALKER}"):
        result_of(inline, with_its_return(tmp_path)[0], "walker-walk")


def test_without_a_script_the_order_of_the_parts_is_open(inline, tmp_path):
    path, expected = with_its_return(tmp_path)
    (tmp_path / "play.py").unlink()
    known = {"activation": "relu", "head": "tanh"}
    (question,) = load([path], known).card.open_settings()
    assert list(question.likely) == ["raw", "orientations,height,velocity"]
    result = result_of(inline, path, WALKER, observations=question.likely[1], **known)
    assert result.returns[0] == pytest.approx(expected, rel=1e-4)


def test_both_ids_of_a_task_have_the_same_facts(inline, tmp_path):
    path, _ = with_its_return(tmp_path)
    plain = result_of(inline, path)
    repeating = result_of(inline, path, "walker-walk", activation="relu", head="tanh", observations="raw")
    for key in ("start.torso_height", "start.forward_velocity"):
        assert plain.column(key) == pytest.approx(repeating.column(key))
    assert plain.column("start.torso_height")[0] > 1
