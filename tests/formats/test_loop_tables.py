"""Loops that number their states in their own way."""

import pickle
from itertools import product

import gymnasium as gym
import numpy as np
import pytest

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from rollscope.rollout.loop import play
from tests.formats.loop_scripts import (
    IMPORTS,
    PENDULUM,
    assert_plays_as_its_script,
    built,
    loop,
    network,
    project,
)

LOADING = "from collections import defaultdict\ntable = pickle.load(open('q_table.pkl', 'rb'))\n"
SIGNED = "cell = int(state[0] * 3), int(state[2] / 3)"
ROUNDED = "cell = round(float(state[0]), 1), round(float(state[1]), 1)"


def saved(folder, table, script):
    (folder / "q_table.pkl").write_bytes(pickle.dumps(table))
    (folder / "play.py").write_text(IMPORTS + script)
    return folder / "q_table.pkl"


def rows(states, row=lambda values: values, actions=3):
    random = np.random.default_rng(0)
    return {state: row(random.random(actions)) for at, state in enumerate(states) if at % 3}


WHOLE = list(product(range(-3, 4), repeat=2))
TENTHS = list(product(np.round(np.arange(-10, 11) / 10, 1).tolist(), repeat=2))
BY_ACTION = rows(WHOLE, lambda values: dict(enumerate(values)))
PAIRS = {(state, at): one for state, row in BY_ACTION.items() for at, one in row.items()}
TABLES = {
    "negative": (rows(WHOLE), "", SIGNED, "np.argmax(table[cell]) if cell in table.keys() else 1"),
    "rounded": (rows(TENTHS), "", ROUNDED, "np.argmax(table.get(cell, np.zeros(3)))"),
    "a defaultdict": (
        rows(WHOLE, list),
        "table = defaultdict(lambda: np.zeros(3), table)",
        SIGNED,
        "np.argmax(table[cell])",
    ),
    "new rows": (rows(WHOLE), "table = dict(table)", SIGNED, "table.setdefault(cell, np.ones(3)).argmax()"),
    "rows by action": (
        BY_ACTION,
        "",
        SIGNED,
        "max(table[cell], key=table[cell].get) if cell in table else 2",
    ),
    "a default by action": (
        BY_ACTION,
        "",
        f"{SIGNED}\nrow = table.get(cell, {{0: 0, 1: 1, 2: 0}})",
        "max(row, key=row.get)",
    ),
    "pairs": (PAIRS, "", SIGNED, "np.argmax([table.get((cell, one), 0.5) for one in range(3)])"),
    "favouring rows": (
        rows(WHOLE),
        "table = defaultdict(lambda: [0, 1, 0], table)",
        SIGNED,
        "np.argmax(table[cell])",
    ),
    "optimistic pairs": (
        PAIRS,
        "",
        f"{SIGNED}\nfor one in range(3):\n    if (cell, one) not in table:\n        table[cell, one] = 0.5",
        "np.argmax([table[cell, one] for one in range(3)])",
    ),
    "none": (rows(WHOLE), "", f"{SIGNED}\nrow = table.get(cell)", "2 if row is None else np.argmax(row)"),
    "perhaps wrapped": (
        rows(WHOLE),
        "table = table['q'] if 'q' in table else table.get('table', table)",
        SIGNED,
        "np.argmax(table.get(cell, [0, 0, 1]))",
    ),
    "default action": (
        rows(WHOLE, lambda values: int(values.argmax())),
        "",
        SIGNED,
        "table.setdefault(cell, 2)",
    ),
    "actions": (rows(WHOLE, lambda values: int(values.argmax())), "", SIGNED, "table.get(cell, 1)"),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_dictionary_with_any_numbers_as_keys(tmp_path, name):
    table, start, cell, choice = TABLES[name]
    act = f"{cell}\naction = [(-2, 0.5, 2)[{choice}]]"
    assert_plays_as_its_script(saved(tmp_path, table, loop(PENDULUM, act, LOADING + start)), 80)


def test_a_search_among_the_keys_is_not_followed(tmp_path):
    start = f"{LOADING}cell = 1\nnear = min(table.keys(), key=lambda one: abs(one[0] - cell))"
    path = saved(
        tmp_path, rows(WHOLE), loop(PENDULUM, f"{SIGNED}\naction = [np.argmax(table[cell]) + near[0]]", start)
    )
    with pytest.raises(BadInput, match="its states are not indices"):
        load([path])


def assert_plays_blackjack(path, choose):
    env, policy = built(path)
    own, expected = gym.make("Blackjack-v1"), []
    for seed in range(60):
        (state, _), ended = own.reset(seed=seed), False
        while not ended:
            state, reward, ended, *_ = own.step(choose(state))
        expected.append(reward)
    assert [play([env], policy, seed, horizon=20)[0].total_reward for seed in range(60)] == expected


@pytest.mark.parametrize(
    ("shape", "place"),
    [
        ((18, 10, 2), "state[0] - 4, state[1] - 1, int(state[2])"),
        ((32, 11, 2), "state[0] - 1, state[1] - 1, state[2]"),
        ((704,), "(state[0] * 11 + state[1]) * 2 + state[2]"),
        ((2, 32, 11), "(1 if state[2] else 0, *state[:2])"),
    ],
)
def test_blackjack_s_hands_in_an_array(tmp_path, shape, place):
    table = np.random.default_rng(0).random((*shape, 2))
    path = saved(tmp_path, table, loop("Blackjack-v1", f"action = int(np.argmax(table[{place}]))", LOADING))
    assert_plays_blackjack(
        path, lambda state: eval(f"table[{place}]", {"table": table, "state": state}).argmax()
    )


@pytest.mark.parametrize(
    "seen",
    [
        "np.array(state) / [one.n for one in env.observation_space]",
        "gym.spaces.flatten(env.observation_space, state)[[12, 13, 44]]",
    ],
)
def test_blackjack_s_hands_in_a_network(tmp_path, seen):
    act = f"action = int(torch.sin(99 * net(torch.tensor({seen}).double())).argmax())"
    path, names = project(tmp_path, network("nn.Linear(3, 2)"), loop("Blackjack-v1", act)), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        exec((tmp_path / "play.py").read_text(), names)
    assert_plays_blackjack(path, lambda state: eval(act.partition(" = ")[2], names | {"state": state}))
