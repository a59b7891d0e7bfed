"""Statistics that are there are applied, in every format. Without needed ones, nothing is played."""

import json
import pickle
from itertools import product

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

from rollscope.checkpoints.checkpoint import find, load
from rollscope.errors import BadInput
from rollscope.files.bundle import gather
from rollscope.formats.live import live_checkpoint
from rollscope.jobs.planning import Request
from tests.numbers.making import (
    FALLEN,
    MEAN,
    MOMENTS,
    PLAIN,
    STD,
    actor,
    copy,
    play,
    save_onnx,
    save_torch,
    save_zip,
    score,
    vec_normalize,
    write,
)
from tests.working import start

pytest_plugins = ["tests.working"]
pytestmark = pytest.mark.filterwarnings("ignore")

POLICIES = {
    "onnx": lambda folder: (save_onnx(folder / "policy.onnx", actor()), {}),
    "plain": lambda folder: (save_torch(folder / "actor.pt", actor().state_dict()), PLAIN),
    "sb3": lambda folder: (save_zip(folder / "model.zip"), {}),
}
STATISTICS = {
    "VecNormalize": lambda folder: vec_normalize().save(folder / "vecnormalize.pkl"),
    "renamed": lambda folder: vec_normalize().save(folder / "env_stats"),
    "json": lambda folder: write(folder / "scaler.json", MOMENTS),
    "nested json": lambda folder: write(
        folder / "stats.json", {"obs_rms": MOMENTS, "ret_rms": {"mean": [3], "var": [9]}}
    ),
    "yaml": lambda folder: write(folder / "norm.yaml", f"obs_mean: {MEAN.tolist()}\nobs_std: {STD.tolist()}"),
    "npz": lambda folder: np.savez(folder / "obs_rms.npz", mean=MEAN, var=STD**2, count=1e5),
    "two texts": lambda folder: [np.savetxt(folder / "mean.txt", MEAN), np.savetxt(folder / "std.txt", STD)],
    "two rows": lambda folder: np.save(folder / "mean_var.npy", [MEAN, STD**2]),
    "table": lambda folder: write(folder / "stats.csv", "Mean;Std\n0,3;2\n-0,2;1\n0,15;0,5\n0,8;3\n"),
    "features": lambda folder: write(folder / "meta.json", {"x_mean": MEAN.tolist(), "x_std": STD.tolist()}),
    "of the best": lambda folder: write(folder / "obs_rms_best_reward.json", MOMENTS),
    "two npy": lambda folder: [np.save(folder / "state_mean", MEAN), np.save(folder / "state_std", STD)],
    "pickled object": lambda folder: (folder / "obs_rms.pkl").write_bytes(
        pickle.dumps(vec_normalize().obs_rms)
    ),
    "torch": lambda folder: save_torch(
        folder / "normalizer.pt", {"running_mean": torch.tensor(MEAN), "running_var": torch.tensor(STD**2)}
    ),
}


@pytest.mark.parametrize(
    ("policy", "statistics"),
    [*(("plain", one) for one in STATISTICS), *product(("onnx", "sb3"), ("VecNormalize", "renamed", "json"))],
)
def test_statistics_beside_a_policy_are_applied(inline, tmp_path, policy, statistics):
    file, answers = POLICIES[policy](tmp_path / "run")
    STATISTICS[statistics](file.parent)
    for given in (file.parent, file):
        assert score(inline, given, answers=answers, episodes=1) == 500


@pytest.mark.parametrize("policy", POLICIES)
def test_the_policy_needs_them(inline, tmp_path, policy):
    file, answers = POLICIES[policy](tmp_path / "run")
    STATISTICS["json"](file.parent)
    result = play(inline, file, answers={**answers, "statistics": "none"})
    assert result.summary.mean_return < FALLEN
    assert "statistics-skipped" in [notice.code for notice in result.warnings]


def test_statistics_in_one_file_with_the_weights(inline, tmp_path):
    saved = {"actor": actor().state_dict(), "obs_mean": torch.tensor(MEAN), "obs_std": torch.tensor(STD)}
    assert score(inline, save_torch(tmp_path / "agent.pt", saved), answers=PLAIN) == 500


def test_a_graph_that_normalises_is_not_normalised_twice(inline, tmp_path):
    class Whole(nn.Module):
        def __init__(self):
            super().__init__()
            self.network = actor()

        def forward(self, x):
            return self.network((x - torch.tensor(MEAN).float()) / torch.tensor(STD).float())

    file = save_onnx(tmp_path / "run" / "policy.onnx", Whole())
    STATISTICS["VecNormalize"](file.parent)
    assert score(inline, file.parent) == 500


def test_means_of_other_things_are_no_statistics(inline, tmp_path):
    file = save_onnx(tmp_path / "run" / "policy.onnx", actor(normalised=False))
    write(file.with_name("results.json"), MOMENTS)
    write(file.with_name("log.json"), {"reward_mean": MEAN.tolist(), "reward_std": STD.tolist()})
    result = play(inline, file.parent)
    assert result.summary.mean_return == 500
    assert result.run.card.unused == ("log.json", "results.json")


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("scaler.json", {"mean": [0, 0, 0], "var": [1, 1, 1]}, "of 3 observations, but the policy takes 4"),
        ("scaler.json", '{"mean": [0.3, -0.2', "scaler.json"),
        ("scaler.json", {"obs_mean": MEAN.tolist()}, "no variance or standard deviation"),
        ("obs_norm.csv", "see the notebook", "named like observation statistics"),
        ("stats.json", {"mean": [0, 0], "var": [1, 1]}, "of 2 observations"),
        ("stats.csv", "mean,std\n0.3,2\n#VALUE!,1\n0.15,0.5\n0.8,3\n", "line 3"),
        ("config.yml", "normalize_obs: true", "normalis"),
    ],
)
def test_statistics_that_are_known_to_be_missing_give_no_number(inline, tmp_path, name, content, reason):
    file = save_onnx(tmp_path / "run" / "policy.onnx", actor())
    write(file.with_name(name), content)
    with pytest.raises(BadInput, match=rf"{reason}.*statistics=none"):
        play(inline, file.parent)


def test_between_two_sets_the_user_chooses(inline, tmp_path):
    file = save_onnx(tmp_path / "run" / "policy.onnx", actor())
    write(file.with_name("scaler.json"), MOMENTS)
    write(file.with_name("old_scaler.json"), {"mean": [0] * 4, "var": [1] * 4})
    with pytest.raises(BadInput, match="--set statistics="):
        play(inline, file)
    assert score(inline, file, answers={"statistics": "scaler.json"}) == 500


def test_statistics_that_are_named_after_the_policy_are_its_own(inline, tmp_path):
    for name in ("ppo_best", "ppo_final"):
        save_torch(tmp_path / f"{name}_actor.pth", actor().state_dict())
    write(tmp_path / "ppo_best_rms.json", MOMENTS)
    write(tmp_path / "ppo_final_rms.json", {"mean": [0] * 4, "var": [1] * 4})
    assert score(inline, tmp_path / "ppo_best_actor.pth", answers=PLAIN) == 500
    assert score(inline, tmp_path / "ppo_final_actor.pth", answers=PLAIN) < FALLEN


def test_they_are_not_lent_to_a_policy_with_a_shorter_name(inline, tmp_path):
    for name in ("ppo", "ppo_norm"):
        save_torch(tmp_path / f"{name}_actor.pth", actor(name != "ppo").state_dict())
    write(tmp_path / "ppo_norm_stats.json", MOMENTS)
    assert score(inline, tmp_path / "ppo_norm_actor.pth", answers=PLAIN) == 500
    with pytest.raises(BadInput, match="--set statistics="):
        play(inline, tmp_path / "ppo_actor.pth", answers=PLAIN)


def test_a_vec_normalize_among_several_zips_is_offered(inline, tmp_path):
    for name in ("first", "second"):
        save_zip(tmp_path / "run" / f"{name}.zip")
    vec_normalize().save(tmp_path / "run" / "vec_normalize.pkl")
    checkpoints = [*find(gather([tmp_path / "run"])).checkpoints, load([tmp_path / "run" / "first.zip"])]
    assert len(checkpoints) == 3
    for checkpoint in checkpoints:
        with pytest.raises(BadInput, match=r"vec_normalize\.pkl"):
            play(inline, checkpoint)
        assert score(inline, checkpoint.answering({"statistics": "vec_normalize.pkl"}), episodes=1) == 500


def test_statistics_can_be_added_and_replaced_but_must_fit(inline, tmp_path):
    library, folder = inline.library, tmp_path / "later"
    (entry,) = library.add(gather([save_zip(tmp_path / "run" / "model.zip")])).entries

    def attach(name, statistics):
        folder.mkdir(exist_ok=True)
        statistics.save(folder / name)
        return library.attach(entry.id, gather([folder / name]))

    # Two of MountainCar's observations are as wide as one of CartPole's.
    with pytest.raises(BadInput, match="other spaces"):
        attach("vecnormalize.pkl", vec_normalize("MountainCar-v0"))
    assert library.checkpoint(entry.id).card.needs
    attach("vecnormalize.pkl", vec_normalize(mean=np.zeros(4), std=np.ones(4)))
    assert score(inline, library.checkpoint(entry.id)) < FALLEN
    attach("final_stats.pkl", vec_normalize())
    assert score(inline, library.checkpoint(entry.id)) == 500


def test_pendulum_s_statistics_do_not_serve_acrobot(inline, fixtures, tmp_path):
    model = copy(fixtures / "sb3/ppo-Acrobot-v1/Acrobot-v1.zip", tmp_path / "run" / "model.zip")
    copy(fixtures / "sb3/a2c-Pendulum-v1/Pendulum-v1/vecnormalize.pkl", model.with_name("vecnormalize.pkl"))
    with pytest.raises(BadInput, match="other spaces"):
        play(inline, model, "Acrobot-v1")


@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize(
    ("algorithm", "env"),
    [
        (sb3.SAC, "Pendulum-v1"),
        (sb3.SAC, "BipedalWalker-v3"),
        (sb3.DQN, "CartPole-v1"),
        pytest.param(sb3.TD3, "MountainCarContinuous-v0", marks=pytest.mark.slow),
        pytest.param(sb3.SAC, "Hopper-v4", marks=pytest.mark.slow),
        pytest.param(sb3.DQN, "Acrobot-v1", marks=pytest.mark.slow),
        pytest.param(sb3.DQN, "LunarLander-v3", marks=pytest.mark.slow),
    ],
)
def test_an_off_policy_zip_never_passes_as_what_it_is_not(tmp_path, algorithm, env, normalised):
    envs = DummyVecEnv([lambda: gym.make(env)])
    options = {"buffer_size": 500, "learning_starts": 500, "policy_kwargs": {"net_arch": [4]}, "seed": 0}
    model = algorithm("MlpPolicy", VecNormalize(envs) if normalised else envs, device="cpu", **options)
    for _ in range(8):
        model.learn(28, reset_num_timesteps=False).save(tmp_path / "model.zip")
        card = load([tmp_path / "model.zip"]).card
        # Where the zip does not show it, the user is asked.
        assert card.needs or not normalised
        assert (card.normalisation != "statistics missing") or normalised


def test_the_real_zip_whose_last_observation_lies_within_bounds(command, fixtures):
    ended = command("eval", fixtures / "own-scripts/sac-statistics-missing", "--env", "BipedalWalker-v3")
    assert (ended.status, ended.out) == (2, "") and "Add its vecnormalize.pkl" in ended.err


@pytest.fixture
def hopper(fixtures):
    """The network of a policy that scores 3,625, and its statistics."""
    folder = fixtures / "own-scripts/statistics-in-json"
    weights = list(torch.load(folder / "actor.pt").values())
    network = nn.Sequential(nn.Linear(11, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 3))
    network.load_state_dict(dict(zip(network.state_dict(), weights, strict=True)))
    return network, json.loads((folder / "scaler.json").read_text())


@pytest.mark.parametrize("statistics", ["json", "pkl"])
@pytest.mark.parametrize("form", ["onnx", "plain", "cleanrl"])
def test_the_real_hopper_policy(inline, fixtures, hopper, tmp_path, form, statistics):
    (network, moments), folder = hopper, tmp_path / "run"
    if form == "onnx":
        file, answers = save_onnx(folder / "policy.onnx", network, 11), {"bounds": "clip"}
    elif form == "plain":
        file = save_torch(folder / "actor.pt", network.state_dict())
        answers = {"activation": "tanh", "head": "linear"}
    else:
        critic = nn.Sequential(nn.Linear(11, 1))
        saved = nn.ModuleDict({"actor_mean": network, "critic": critic}).state_dict()
        file, answers = (
            save_torch(folder / "ppo.cleanrl_model", {**saved, "actor_logstd": torch.zeros(1, 3)}),
            {},
        )
        with pytest.raises(BadInput, match="statistics"):
            play(inline, file, "Hopper-v4")
    if statistics == "json":
        write(folder / "scaler.json", moments)
    else:
        copy(fixtures / "sb3/trpo-Hopper-v3/Hopper-v3/vecnormalize.pkl", folder / "vecnormalize.pkl")
    assert score(inline, file, "Hopper-v4", answers, episodes=1) == pytest.approx(3625, rel=0.01)


@pytest.mark.parametrize("kind", ["tuple", "positions", "matrix", "other words"])
def test_two_unnamed_vectors_of_the_policy_s_width_stop_the_run(inline, tmp_path, kind):
    folder = save_onnx(tmp_path / "run" / "policy.onnx", actor()).parent
    save = {
        "tuple": lambda *pair: (folder / "stats.pkl").write_bytes(pickle.dumps(pair)),
        "positions": lambda *pair: np.savez(folder / "stats.npz", *pair),
        "matrix": lambda *pair: np.save(folder / "stats.npy", pair),
        "other words": lambda mean, std: np.savez(folder / "cart.npz", cart_mean=mean, cart_std=std),
    }[kind]
    save(MEAN, STD)
    with pytest.raises(BadInput, match="may hold observation statistics"):
        play(inline, folder)
    save(np.zeros(30), np.ones(30))
    assert len(play(inline, folder).run.card.unused) == 1


@pytest.mark.parametrize(
    ("policy", "statistics", "is_applied"),
    [
        ("onnx/policy.onnx", "scaler.json", True),
        ("policy.onnx", "stats/scaler.json", True),
        ("policy_seed1_500.onnx", "scaler_seed1_500.json", True),
        ("lr_small/policy.onnx", "scaler.json", False),
        ("policy_seed1.onnx", "scaler_seed2.json", False),
        ("policy_9000.onnx", "scaler_500.json", False),
    ],
)
def test_statistics_nearby_are_applied_or_offered(inline, tmp_path, policy, statistics, is_applied):
    file, own = save_onnx(tmp_path / "run" / policy, actor()), write(tmp_path / "run" / statistics, MOMENTS)
    assert bool(load([file]).card.blockers) != is_applied
    assert score(inline, file, answers={} if is_applied else {"statistics": own.name}, episodes=1) == 500


def test_statistics_that_the_weights_already_contain_give_no_number(inline, tmp_path):
    file = save_onnx(tmp_path / "run" / "policy.onnx", actor(normalised=False))
    write(file.with_name("scaler.json"), MOMENTS)
    result = play(inline, file)
    assert result.summary.mean_return is None and "--set statistics=none" in result.withheld.message
    assert score(inline, file, answers={"statistics": "none"}) == 500
    assert score(inline, file, answers={"statistics": "scaler.json"}) < FALLEN


def test_statistics_of_actions_are_not_passed_over(inline, tmp_path):
    file = save_onnx(tmp_path / "run" / "policy.onnx", actor())
    write(file.with_name("scaler.json"), {"obs": MOMENTS, "action": {"mean": [1, 2], "std": [3, 4]}})
    with pytest.raises(BadInput, match=r"also has action\.mean"):
        play(inline, file)
    assert score(inline, file, answers={"unused_weights": "ignore"}) == 500


def test_a_model_in_memory_needs_its_vec_normalize(inline, tmp_path):
    model = sb3.PPO.load(save_zip(tmp_path / "model.zip"), device="cpu")
    with pytest.raises(BadInput, match="trained behind VecNormalize"):
        live_checkpoint(model)
    policy = live_checkpoint(sb3.PPO.load(tmp_path / "model.zip", vec_normalize(), device="cpu"))
    run = start(inline, policy, Request("CartPole-v1", episodes=1))
    inline.jobs.play(run.id)
    assert inline.results.get(run.id).summary.mean_return == 500


@pytest.mark.parametrize("normalised", [False, True])
def test_an_export_needs_statistics_if_the_zip_beside_it_does(inline, tmp_path, normalised):
    save_zip(tmp_path / "run" / "ppo.zip", normalised)
    file = save_onnx(tmp_path / "run" / "policy.onnx", actor(normalised))
    for checkpoint in (load([file]), find(gather([file.parent])).checkpoints[0]):
        assert checkpoint.format == "onnx" and bool(checkpoint.card.needs) == normalised
    if normalised:
        vec_normalize().save(file.with_name("vecnormalize.pkl"))
    assert score(inline, file, episodes=1) == 500


def test_an_arm_at_rest_does_not_pass_for_normalised_switches(tmp_path):
    goal = np.float32([[0.1, 0.2, 0.3]])
    model = sb3.SAC(
        "MultiInputPolicy", "panda_gym:PandaReach-v3", buffer_size=1, policy_kwargs={"net_arch": [4]}
    )
    model._last_original_obs, model._last_obs = (
        {"achieved_goal": place, "desired_goal": goal, "observation": np.hstack([place, speed])}
        for place, speed in ((goal + 0.5, 0 * goal), (goal + 0.51, goal * -7))
    )
    model.save(tmp_path / "model.zip")
    assert not load([tmp_path / "model.zip"]).card.needs
