"""Levels, refusals, and perturbed tasks in the episode loop and in replays."""

from contextlib import closing

import numpy as np
import pytest

from rollscope.checkpoints.checkpoint import load
from rollscope.envs import catalogue
from rollscope.envs.perturbations.kinds import MULTIPLIERS, PERTURBATIONS, checked
from rollscope.envs.spec import EnvSpec
from rollscope.envs.vectorised.choosing import vectoriser_for
from rollscope.errors import BadInput
from rollscope.recording.frames import camera
from rollscope.recording.replay import ReplayMismatch, replay
from rollscope.rollout.loop import play
from tests import driving
from tests.envs.perturbing import SEED, make, some_actions, trace
from tests.envs.test_vectorised import Restless, facts

LEVELS = {"obs-noise": 0.05, "action-noise": 0.2, "random-action": 0.2, "action-delay": 2, "obs-delay": 1}
LEVELS |= {"mass": 1.3, "friction": 0.7, "gravity": 1.2, "motor": 0.9, "damping": 1.5, "push": 0.3}
PHYSICAL = {*MULTIPLIERS, "push"}
REFUSED = {
    "Hopper-v5": set(),
    "Swimmer-v5": {"friction", "gravity", "damping"},
    "InvertedPendulum-v5": {"friction"},
    "AdroitHandDoor-v1": set(),
    "FetchReach-v4": {"motor"},
    "cartpole-balance": {"friction"},
    "CartPole-v1": {"action-noise", "friction", "damping"},
    "MountainCarContinuous-v0": {"mass", "friction", "damping"},
    "LunarLander-v3": {"action-noise", "damping"},
    "FrozenLake-v1": {"obs-noise", "action-noise", *PHYSICAL},
    "PointGoal-v0": PHYSICAL,
}


class Blind(Restless):
    def act(self, observations, *others):
        return super().act(np.zeros(0), *others)


def all_that_apply(env_id):
    return {name: level for name, level in LEVELS.items() if name not in REFUSED[env_id]}


def test_levels_are_read_in_any_spelling_and_order():
    assert str(checked({"Obs_Noise": "0.5", "mass": 2, "push": -0.0})) == str(
        {"mass": 2.0, "obs-noise": 0.5, "push": 0.0}
    )
    spec = EnvSpec("Hopper-v5", perturbations={"push": 0.25, "mass": 2.0})
    assert catalogue.task_label(spec) == "Hopper-v5 with mass=2, push=0.25"


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        ({"mas": 2}, "'mas' is unknown.*mass"),
        ({"mass": 0}, "mass cannot be 0.*above 0"),
        ({"push": -1}, "push cannot be -1"),
        ({"gravity": "nan"}, "gravity cannot be 'nan'"),
        ({"motor": True}, "motor cannot be True"),
        ({"friction": "high"}, "friction cannot be 'high'"),
        ({"random-action": 1.5}, "from 0 to 1"),
        ({"action-delay": 0.5}, "a whole number"),
        ({"obs-delay": 1, "obs_delay": 2}, "given twice"),
    ],
)
def test_a_bad_level_is_refused(levels, message):
    with pytest.raises(BadInput, match=message):
        make("Hopper-v5", levels)


@pytest.mark.parametrize("env_id", REFUSED)
def test_what_cannot_apply_is_refused_by_name_and_the_rest_is_neutral_at_its_neutral_level(env_id):
    obstacles = catalogue.obstacles(EnvSpec(env_id))
    assert obstacles.keys() == REFUSED[env_id]
    for name, sentence in obstacles.items():
        assert sentence.startswith(f"{name} cannot apply to {env_id}: ")
        with pytest.raises(BadInput) as refusal:
            make(env_id, {name: PERTURBATIONS[name].neutral})
        assert str(refusal.value) == sentence
    neutral = make(env_id, {name: PERTURBATIONS[name].neutral for name in all_that_apply(env_id)})
    actions = some_actions(neutral, 10)
    assert trace(neutral, actions).tobytes() == trace(make(env_id), actions).tobytes()


def test_an_argument_can_take_away_what_a_perturbation_acts_on():
    assert "its gravity is zero" in catalogue.obstacles(EnvSpec("Pendulum-v1", {"g": 0.0}))["gravity"]


@pytest.mark.parametrize("env_id", ["Hopper-v5", "FetchReach-v4", "cartpole-balance", "LunarLander-v3"])
def test_an_episode_replays_in_a_new_perturbed_world_and_not_in_a_clean_one(env_id):
    env = make(env_id, all_that_apply(env_id))
    policy = Blind(env.action_space)
    if catalogue.match(env_id).task.reusable:
        play([env], policy, SEED + 1, horizon=7)
    (episode,) = play([env], policy, SEED, horizon=20)
    with closing(make(env_id, all_that_apply(env_id))) as fresh:
        assert len(list(replay(fresh, episode))) == episode.length + 1
    with pytest.raises(ReplayMismatch):
        list(replay(make(env_id), episode))


def test_the_camera_stays_on_a_heavier_body(monkeypatch):
    def place_of_camera(levels):
        env = make("HalfCheetah-v5", levels)
        monkeypatch.setattr(env, "render", lambda: env.unwrapped.data.cam_xpos[None].copy())
        env.reset(seed=SEED)
        return camera(env)()

    np.testing.assert_allclose(place_of_camera({"mass": 3}), place_of_camera({}))


def test_the_policys_draws_the_environments_draws_and_the_facts_stay_as_they_are():
    """This policy ignores what it sees, so only the digest of that may differ."""
    envs = [make("LunarLander-v3", levels) for levels in ({}, {"obs-noise": 1, "obs-delay": 2})]
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    clean, noisy = (facts(play([env], Blind(env.action_space), SEED, horizon=30)[0]) for env in envs)
    assert [key for key in clean if clean[key] != noisy[key]] == ["digest"]
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


@pytest.mark.parametrize(
    ("env_id", "names"),
    [
        *((env_id, None) for env_id in ("CartPole-v1", "Hopper-v5", "Swimmer-v5", "AdroitHandDoor-v1")),
        *(("Hopper-v5", [name]) for name in ("mass", "push", "action-delay", "obs-delay")),
    ],
)
def test_a_perturbed_task_steps_together_and_equals_the_plain_path(env_id, names):
    spec = EnvSpec(env_id, perturbations={name: LEVELS[name] for name in names or all_that_apply(env_id)})
    envs, vectorise = [catalogue.make(spec) for _ in range(4)], vectoriser_for(spec, 4)
    assert vectorise
    policy = Restless(envs[0].action_space)
    play(envs, policy, 0, horizon=3, vectorise=vectorise)
    together, seen = play(envs, policy, SEED, horizon=55, width=6, vectorise=vectorise), policy.seen
    alone = play(envs, policy, SEED, horizon=55, width=6)
    assert list(map(facts, together)) == list(map(facts, alone))
    assert policy.seen == seen
    assert not any(episode.error for episode in alone)


@pytest.mark.parametrize(("levels", "expected"), [({"action-delay": 1}, 2400), ({"mass": 2}, 3100)])
def test_the_cheetah_falls_as_in_a_plain_stable_baselines_loop(fixtures, cache, levels, expected):
    """Its clean return is 9,400."""
    spec = EnvSpec("HalfCheetah-v4", perturbations=levels)
    episodes = driving.episodes(load([fixtures / "sb3/sac-HalfCheetah-v3"]), spec, cache, 4)
    assert np.mean([episode.total_reward for episode in episodes]) == pytest.approx(expected, rel=0.25)
