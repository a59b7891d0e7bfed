"""The networks and the planner, against upstream's recorded outputs."""

from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
import pytest
import torch

from rollscope.files.bundle import File
from rollscope.formats.tdmpc2.layouts import read_model
from rollscope.formats.tdmpc2.planner import Draws, Planner
from rollscope.formats.tdmpc2.policies import shifted
from rollscope.formats.tdmpc2.settings import Coding, Search
from rollscope.formats.tdmpc2.world_model import WorldModel
from rollscope.policies.protocol import Streams

DATA = Path(__file__).parents[2] / "data/tdmpc2"
CODING = Coding(8, -10, 10)
DEFAULT = Search(3, 6, 512, 64, 24, 0.5, 0.05, 2)
TINY = Search(3, 2, 32, 6, 4, 0.5, 0.05, 2)
# The task and its number of actions.
VARIANTS = {"pixels": (None, 1), "episodic": (None, 6), "mt80": (12, 2)}


def read(path):
    return read_model(File(PurePosixPath(path.name), path))


def tiny_world(name, device="cpu"):
    return WorldModel(read(DATA / f"{name}.pt"), CODING, device, *VARIANTS[name])


def close(actual, expected, tolerance):
    actual = actual.cpu() if isinstance(actual, torch.Tensor) else actual
    np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=0)


def check_rows(world, reference, rows):
    def given(name):
        return torch.tensor(reference[name][rows])

    z, action = world.encode(given("obs")), given("action")
    close(z, given("z")[:, world.order], 2e-6)
    close(world.next(z, action), given("next_z")[:, world.order], 2e-6)
    close(world.prior(z), given("pi_mean"), 1e-5)
    # One standard deviation from the mean, before the squashing.
    sampled = (given("pi_mean").double().atanh() + given("pi_log_std").exp()).tanh() * world.mask
    invertible = given("pi_mean").abs() < 0.999
    close(world.prior(z, torch.ones_like(action))[invertible], sampled[invertible], 1e-5)
    close(world.reward(z, action), given("reward"), 2e-5)
    close([world.q(member, z, action) for member in range(world.members)], reference["q"][:, rows], 3e-4)
    for step, action in enumerate(torch.tensor(reference["rollout_actions"][:, rows])):
        close(world.reward(z, action), reference["rollout_reward"][step, rows], 2e-5)
        z = world.next(z, action)
        close(z, reference["rollout_z"][step, rows][:, world.order], 2e-6)


@pytest.mark.parametrize(
    ("folder", "file", "layout"),
    [
        ("cartpole-balance", "models/final.pt", "current"),
        ("cartpole-balance-layout-2024-11", "final.pt", "2024-11"),
        ("cartpole-balance-layout-2023-10", "final.pt", "2023-10"),
        ("cartpole-balance-layout-prerelease-renamed", "final.pt", "prerelease"),
    ],
)
def test_each_layout_gives_upstreams_outputs(fixtures, folder, file, layout):
    model = read(fixtures / "tdmpc2" / folder / file)
    assert (model.layout, model.unused) == (layout, ())
    reference = np.load(fixtures / "tdmpc2" / folder / "reference.npz")
    check_rows(WorldModel(model, CODING, "cpu", None, 1), reference, slice(None))


@pytest.mark.parametrize("folder", ["mt30-untrained", "mt30-untrained-layout-2023-10"])
def test_each_task_of_a_multi_task_model_gives_upstreams_outputs(fixtures, folder):
    model = read(fixtures / "tdmpc2" / folder / "final.pt")
    reference = np.load(fixtures / "tdmpc2" / folder / "reference.npz")
    for row, task in enumerate(reference["task"]):
        world = WorldModel(model, CODING, "cpu", task, int(reference["action_mask"][task].sum()))
        check_rows(world, reference, slice(row, row + 1))


def replay(planner, reference):
    """Our plans for upstream's two calls, given its random draws."""
    mean = None
    for call in (slice(0, 1), slice(1, 2)):
        names = ("prior_noise", "sample_noise", "terminal_noise", "q_members")
        draws = Draws(*(reference[f"plan_{name}"][call] for name in names))
        observations = reference["plan_obs"][call]
        if observations.ndim == 4:
            observations = shifted(observations, reference["plan_shift"][call].astype(int) - 3)
        plan = planner.plan(observations, mean, draws)
        mean = plan.mean
        yield plan


def recorded_planner(fixtures, device):
    folder = fixtures / "tdmpc2/cartpole-balance"
    world = WorldModel(read(folder / "models/final.pt"), CODING, device, None, 1)
    return Planner(world, DEFAULT, 0.99), np.load(folder / "reference.npz")


def test_the_planner_matches_the_recorded_calls(fixtures):
    planner, reference = recorded_planner(fixtures, "cpu")
    for call, plan in enumerate(replay(planner, reference)):
        # Rounding can swap nearly equal elites, which moves the later iterations.
        close(torch.cat(plan.values), reference["plan_value"][call], 1e-2)
        close(plan.mean[0], reference["plan_mean"][call], 2e-3)
        # Neighbouring ranks are one float32 step apart, so the drawn elite is found by its candidate's index.
        drawn = np.argsort(-reference["plan_value"][call, -1])[reference["plan_elite_rank"][call]]
        rank = plan.values[-1][0].topk(DEFAULT.elites).indices.tolist().index(drawn)
        close(plan.first_actions[0, rank], reference["plan_action"][call], 2e-3)
        if call == 0:
            close(plan.values[0][0], reference["plan_value"][0, 0], 2e-4)


class UpstreamsElites(torch.overrides.TorchFunctionMode):
    """The last elite leads the next candidate by as little as 8e-6, which is less than values round by."""

    def __init__(self, recorded_values):
        super().__init__()
        self.rankings = list(np.argsort(-recorded_values).reshape(-1, 1, DEFAULT.samples))

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        if function is not torch.Tensor.topk:
            return function(*arguments, **keywords or {})
        values, count = arguments
        chosen = torch.as_tensor(self.rankings.pop(0)[:, :count], device=values.device)
        close(values.gather(1, chosen), values.topk(count).values.cpu(), 2e-4)
        return values.gather(1, chosen), chosen


def check_every_iteration(fixtures, device):
    planner, reference = recorded_planner(fixtures, device)
    with UpstreamsElites(reference["plan_value"]) as elites:
        plans = list(replay(planner, reference))
    assert not elites.rankings
    for call, plan in enumerate(plans):
        close(torch.cat(plan.values), reference["plan_value"][call], 2e-4)
        close(plan.mean[0], reference["plan_mean"][call], 2e-5)
        close(plan.first_actions[0, reference["plan_elite_rank"][call]], reference["plan_action"][call], 2e-5)


def test_with_near_ties_broken_as_upstream_did_every_iteration_matches(fixtures):
    check_every_iteration(fixtures, "cpu")


@pytest.mark.parametrize("name", VARIANTS)
def test_pixels_termination_and_masks_plan_as_upstream_does(name):
    reference = np.load(DATA / f"{name}.npz")
    for call, plan in enumerate(replay(Planner(tiny_world(name), TINY, 0.99), reference)):
        np.testing.assert_allclose(
            torch.cat(plan.values), reference["plan_value"][call], rtol=1e-4, atol=1e-3
        )
        close(plan.mean[0], reference["plan_mean"][call], 2e-4)


def test_the_recorded_episodic_plan_depends_on_the_termination_head():
    reference = np.load(DATA / "episodic.npz")
    endless = WorldModel(replace(read(DATA / "episodic.pt"), termination=()), CODING, "cpu", None, 6)
    values = next(replay(Planner(endless, TINY, 0.99), reference)).values[0][0]
    ended = ~np.isclose(values, reference["plan_value"][0, 0], atol=1e-3)
    assert 0 < ended.sum() < len(ended)


@pytest.mark.parametrize("prior_samples", [0, 4, 32])
def test_a_batch_plans_like_its_episodes_alone(prior_samples):
    planner = Planner(tiny_world("episodic"), replace(TINY, prior_samples=prior_samples), 0.99)
    observations = np.random.default_rng(0).standard_normal((5, 17), np.float32)
    together = planner.plan(observations, None, planner.draw(Streams(range(5))))
    for seed in range(5):
        alone = planner.plan(observations[seed : seed + 1], None, planner.draw(Streams([seed])))
        close(together.mean[seed], alone.mean[0], 1e-3)


def test_only_the_two_drawn_q_members_are_computed(monkeypatch):
    world, computed = tiny_world("episodic"), []
    real = world.q
    monkeypatch.setattr(world, "q", lambda member, *inputs: computed.append(member) or real(member, *inputs))
    planner = Planner(world, TINY, 0.99)
    draws = planner.draw(Streams([0]))
    planner.plan(np.zeros((1, 17), np.float32), None, draws)
    assert computed == np.sort(draws.members[0]).ravel().tolist()


def plan_twice(name, device):
    planner, streams = Planner(tiny_world(name, device), TINY, 0.99), Streams(range(2))
    observations = np.load(DATA / f"{name}.npz")["plan_obs"]
    first = planner.plan(observations, None, planner.draw(streams))
    return planner.plan(observations, first.mean, planner.draw(streams))


@pytest.mark.parametrize("name", VARIANTS)
def test_planning_stays_on_its_device_and_never_reads_from_it(name):
    plan = plan_twice(name, "meta")
    assert {part.device.type for part in (plan.mean, plan.std, plan.first_actions, plan.logits)} == {"meta"}
