"""Networks that see MiniGrid's grid: torch-ac's, and those whose script is followed."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from rollscope.jobs.choosing import choose_env
from rollscope.policies.protocol import Setup, Streams
from tests.formats.loop_scripts import (
    assert_plays_as_its_script,
    followed,
    loop,
    loops_of,
    network,
    project,
    run_script,
)
from tests.numbers.making import play

pytest_plugins = ["tests.working"]
pytest.importorskip("minigrid")

ROOM = "MiniGrid-DoorKey-5x5-v0"


def starter(has_memory):
    sizes = (3, 16), (16, 32), (32, 64)
    first, second, third = (nn.Conv2d(*pair, 2) for pair in sizes)
    model = nn.Module()
    model.image_conv = nn.Sequential(first, nn.ReLU(), nn.MaxPool2d(2), second, nn.ReLU(), third, nn.ReLU())
    model.memory_rnn = nn.LSTMCell(64, 64) if has_memory else None
    model.actor, model.critic = (
        nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, n)) for n in (7, 1)
    )
    for weight in model.parameters():
        weight.data *= 4
    model.actor[2].bias.data[2:] -= 100  # It only turns, so that its view keeps changing.
    return model.requires_grad_(False)


def status(path, model, vocab=None):
    torch.save({"num_frames": 4096, "update": 2, "model_state": model.state_dict(), "vocab": vocab}, path)
    return path


@pytest.mark.parametrize("has_memory", [False, True])
def test_the_starter_project_s_status(inline, tmp_path, has_memory):
    model, env, memory, actions = starter(has_memory), gym.make(ROOM), None, []
    seen, _ = env.reset(seed=0)

    def features(seen):
        return model.image_conv(torch.tensor(seen["image"][None]).float().permute(0, 3, 1, 2)).flatten(1)

    # After a whole turn, it prefers left in some of the four views and right in others.
    views = torch.cat([features(env.step(0)[0]) for _ in range(4)])
    model.actor[2].bias[:2] -= 0 if has_memory else model.actor(views)[:, :2].mean(0)
    for _ in range(30):
        x = features(seen)
        memory = model.memory_rnn(x, memory) if has_memory else (x,)
        actions.append(int(model.actor(memory[0]).argmax()))
        seen = env.step(actions[-1])[0]
    run = play(inline, status(tmp_path / "status.pt", model), ROOM, episodes=1, horizon=30).run
    assert inline.store.episodes.get(run.id, 0).actions.tolist() == actions
    assert len(set(actions)) > 1 and run.card.step == 4096


@pytest.mark.parametrize("has_memory", [False, True])
def test_one_that_reads_the_mission(tmp_path, has_memory):
    torch.manual_seed(0)
    model, env = starter(has_memory), gym.make("MiniGrid-Fetch-5x5-N2-v0")
    model.word_embedding, model.text_rnn = nn.Embedding(100, 32), nn.GRU(32, 128)
    model.actor[0] = nn.Linear(192, 64)
    starts = [env.reset(seed=seed)[0] for seed in range(6)]
    missions = [one["mission"].split() for one in starts]
    assert len(set(map(len, missions))) > 1
    # Training never saw the last of the words, so it gets the next number.
    words = {word: number for number, word in enumerate(sorted(set().union(*missions)), 1)}
    path = status(tmp_path / "status.pt", model, dict(list(words.items())[:-1]))
    policy = load([path]).build(Setup(env.observation_space, env.action_space, tmp_path))
    seen = {
        "image": np.stack([one["image"] for one in starts]),
        "mission": [one["mission"] for one in starts],
    }
    texts = [
        model.text_rnn(model.word_embedding(torch.tensor([*map(words.get, one)])))[1] for one in missions
    ]
    x, memory = model.image_conv(torch.tensor(seen["image"]).float().permute(0, 3, 1, 2)).flatten(1), None
    state = policy.start(Streams(range(6)))
    for _ in range(2):
        memory = model.memory_rnn(x, memory) if has_memory else (x,)
        expected = model.actor(torch.cat([memory[0], torch.cat(texts)], 1)).detach()
        np.testing.assert_allclose(policy.outputs(seen, None, None, state), expected, atol=1e-3)
    with pytest.raises(BadInput, match=r"no vocab that fits.*--policy"):
        _ = load([status(tmp_path / "other.pt", model, {"go": 100})]).card


WRAPPERS = "from minigrid.wrappers import *\nfrom minigrid.core.constants import OBJECT_TO_IDX\n"
NET = WRAPPERS + network("nn.Conv2d(3, 4, 2), nn.Tanh(), nn.Flatten(), nn.Linear(144, 2, bias=False)")
ACT = "action = int(net(torch.tensor({}).double().permute(2, 0, 1)[None])[0, 0] * 40 % 1 > 0.5)"


@pytest.mark.parametrize(
    ("env", "picture"),
    [
        (f"ImgObsWrapper(gym.make('{ROOM}'))", "state"),
        (ROOM, "state['image']"),
        (ROOM, "np.reshape(state['image'].ravel(), (7, 7, 3), order='F')"),
    ],
)
def test_a_script_s_loop_on_the_view(tmp_path, env, picture):
    assert_plays_as_its_script(project(tmp_path, NET, loop(env, ACT.format(picture))), 24)


MADE = f"gym.make('{ROOM}')"
FACING = "np.append(state['image'] / len(OBJECT_TO_IDX), np.eye(4)[state['direction']])"


@pytest.mark.parametrize(
    ("inputs", "env", "seen"),
    [
        (151, MADE, FACING),
        (79, f"FullyObsWrapper({MADE})", FACING),
        (75, f"ImgObsWrapper(FullyObsWrapper({MADE}))", "state.transpose(2, 0, 1)"),
        (500, f"OneHotPartialObsWrapper(ViewSizeWrapper({MADE}, 5))", "state['image']"),
        (588, f"ImgObsWrapper(RGBImgPartialObsWrapper({MADE}, tile_size=2))", "state / 255"),
        (2835, f"FlatObsWrapper({MADE})", "state"),
        (3, MADE, "[*np.array(env.unwrapped.agent_pos) / env.unwrapped.width, env.unwrapped.agent_dir]"),
    ],
)
def test_minigrid_s_own_wrappers_and_the_agent_s_pose(tmp_path, inputs, env, seen):
    act = f"action = int(997 * net(torch.tensor(np.array({seen}, float).ravel())).abs().sum()) % 2"
    path = project(tmp_path, WRAPPERS + network(f"nn.Linear({inputs}, 8)"), loop(env, act))
    expected = run_script(tmp_path / "play.py", 8)
    assert len(np.unique(expected)) > 1
    np.testing.assert_array_equal(followed(path, 8), expected)


def test_the_script_s_step_limit_holds_since_the_reward_depends_on_it(tmp_path):
    path = project(tmp_path, NET, loop(f"gym.make('{ROOM}', max_steps=40)", ACT.format("state['image']")))
    choice = choose_env(load([path]).card, "", ROOM, {})
    assert (choice.spec.args, choice.horizon) == ({"obs": "image", "max_steps": 40}, 40)


@pytest.mark.parametrize(
    ("env", "picture"),
    [
        (f"FullyObsWrapper(ImgObsWrapper(gym.make('{ROOM}')))", "state"),
        (f"SymbolicObsWrapper(gym.make('{ROOM}'))", "state['image']"),
        (f"gym.make('{ROOM}', agent_view_size=5)", "state['image']"),
        (ROOM, "state['image'] + len(state['mission'])"),
    ],
)
def test_a_loop_that_sees_anything_else_is_not_followed(tmp_path, env, picture):
    assert not loops_of(project(tmp_path, NET, loop(env, ACT.format(picture))))


def test_the_scripts_step_limit_holds_for_any_format(tmp_path):
    path, unlisted = status(tmp_path / "status.pt", starter(False)), "MiniGrid-DoorKey-6x6-v0"
    (tmp_path / "train.py").write_text(f"gym.make('{unlisted}', max_steps=50)\nsave('status.pt')")
    assert choose_env(load([path]).card, "", unlisted, {}).horizon == 50
    (tmp_path / "train.py").write_text("gym.make(args.env, max_steps=args.steps)\nsave('status.pt')")
    with pytest.raises(BadInput, match="max_steps=360"):
        choose_env(load([path]).card, "", unlisted, {})
