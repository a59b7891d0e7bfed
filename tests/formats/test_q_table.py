import json
import pickle
from collections import defaultdict
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from rollscope.files.bundle import gather
from rollscope.formats.q_table import FORMAT
from rollscope.policies.protocol import Setup
from tests import driving

RANDOM = np.random.default_rng(0)
Q = RANDOM.normal(size=(16, 4)).round(4)
BEST = Q.argmax(axis=1)
CAR = -RANDOM.random((20, 20, 3))
LAKE, FOUR = spaces.Discrete(16), spaces.Discrete(4)
BLACKJACK = spaces.Tuple([spaces.Discrete(32), spaces.Discrete(11), spaces.Discrete(2)])


def save(folder, name, content):
    path = folder / name
    if isinstance(content, str):
        path.write_text(content)
    elif name.endswith(".npy"):
        np.save(path, content)
    elif name.endswith(".npz"):
        np.savez(path, **content)
    elif name.endswith(".json"):
        path.write_text(json.dumps(content))
    else:
        path.write_bytes(pickle.dumps(content))
    return path


def actions(path, observations=None, space=LAKE, action_space=FOUR, stochastic=False, **answers):
    observations = np.arange(16) if observations is None else observations
    policy = load([path], answers).build(Setup(space, action_space, None, stochastic=stochastic))
    count = len(observations[0] if isinstance(observations, tuple) else observations)
    return driving.first_actions(policy, observations, count).tolist()


def text(rows, delimiter=",", header=""):
    return header + "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


NUMBERED = [[state, *row] for state, row in enumerate(Q)]
SAVED = [
    ("anything.npy", Q),
    ("q.npy", Q.T),
    ("q.npy", Q.reshape(4, 4, 4)),
    ("table", Q),
    ("run.npz", {"Q": Q, "counts": Q**2, "rewards": np.ones(9)}),
    ("agent.npy", np.array(dict(enumerate(Q)))),
    ("agent.pkl", defaultdict(list, {np.int64(state): Q[state] for state in range(15, -1, -1)})),
    ("agent.pkl", {state: dict(enumerate(row)) for state, row in enumerate(Q)}),
    ("agent.pkl", dict(np.ndenumerate(Q))),
    ("agent.pkl", SimpleNamespace(epsilon=0.1, visits=Q**2, q_values=Q)),
    ("agent.pkl", (Q, [1.0, 0.0])),
    ("agent.json", Q.tolist()),
    ("agent.json", {"gamma": 0.9, "Q": {str(key): value for key, value in np.ndenumerate(Q)}}),
    ("policy.npy", BEST.astype(float)),
    ("policy.npy", np.eye(4)[BEST]),
    ("lake.npy", BEST.reshape(4, 4)),
    ("lake.json", dict(enumerate(BEST.tolist()))),
    ("q.txt", text(Q, " ", "# values\n")),
    ("q.txt", str(Q)),
    ("Q_seed42_epsilon_0.1.npy", Q),
    ("q.csv", text(Q, header="0,1,2,3\n")),
    ("q.csv", text(NUMBERED, header=",0,1,2,3\n")),
    ("q.csv", text(NUMBERED)),
    ("q.csv", text([[*row[::-1], "ok"] for row in NUMBERED], header="q3,q2,q1,q0,state,checked\n")),
    ("q.csv", text(NUMBERED[::-1], ";", "My table\n\nState;Left;Down;Right;Up\n").replace(".", ",")),
    ("q.csv", text([[*row, BEST[row[0]]] for row in NUMBERED], header="state,a0,a1,a2,a3,best_action\n")),
    ("q.csv", text([[*key, value] for key, value in np.ndenumerate(Q)], header="state,action,q_value\n")),
    ("policy.csv", text(enumerate(BEST), header="state,action\n")),
    ("policy.txt", text(BEST[:, None])),
]


@pytest.mark.parametrize(("name", "content"), SAVED, ids=[name for name, _ in SAVED])
def test_a_table_however_it_was_saved(tmp_path, name, content):
    assert actions(save(tmp_path, name, content)) == BEST.tolist()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rewards.npy", Q),
        ("visit_counts.npy", Q),
        ("data.npy", RANDOM.random((100, 4))),
        ("picture.npy", RANDOM.random((20, 20, 3))),
        ("expert.npz", {"observations": Q, "actions": BEST}),
        ("run.pkl", {episode: [1.0 * episode, 2.0] for episode in range(100)}),
        ("blackjack.pkl", {(total, card, True): 0.5 for total in range(12, 22) for card in range(1, 11)}),
        ("q_learning.csv", text(NUMBERED, header="episode,reward,length,epsilon,alpha\n")),
        ("scaler.json", {"mean": [0.0] * 4, "std": [1.0] * 4}),
        ("motion.npz", {"q": Q, "qd": Q}),
        ("q.pkl", [np.ones(10_000)] * 100_000),
        ("q_model.pkl", {"first": Q, "second": np.ones((2, 16))}),
        ("notes.txt", "It got 3 of 4.\n"),
    ],
)
def test_other_data_is_not_claimed(tmp_path, name, content):
    assert FORMAT.find(gather([save(tmp_path, name, content)])) == []


def test_values_keep_their_precision_and_ties_may_be_random(tmp_path):
    path = save(tmp_path, "q.npy", np.tile([-100, -100 + 1e-9, -101, -100 + 1e-9], (16, 1)))
    assert (set(actions(path)), set(actions(path, ties="random"))) == ({1}, {1, 3})


def test_probabilities_are_sampled(tmp_path):
    path, states = save(tmp_path, "policy.npy", np.tile([0.2, 0, 0.8, 0], (16, 1))), np.zeros(500, int)
    assert np.bincount(actions(path, states, stochastic=True)) / 500 == pytest.approx([0.2, 0, 0.8], abs=0.06)


@pytest.mark.parametrize("form", ["rows", "pairs", "actions", "json", "array"])
def test_blackjack(tmp_path, form):
    states = [(total, card, ace) for total in range(4, 22) for card in range(1, 11) for ace in (False, True)]
    rows = {state: RANDOM.normal(size=2) for state in states}
    array = np.zeros((32, 11, 2, 2))
    array[tuple(np.array(states).T)] = list(rows.values())
    content = {
        "rows": rows,
        "pairs": {(state, action): row[action] for state, row in rows.items() for action in (0, 1)},
        "actions": {state: row.argmax() for state, row in rows.items()},
        "json": json.dumps({str(state): row.tolist() for state, row in rows.items()}),
        "array": array,
    }[form]
    observations = tuple(np.array([*states, (25, 3, 0)]).T)
    chosen = actions(save(tmp_path, "agent", content), observations, BLACKJACK, spaces.Discrete(2))
    assert chosen == [*(row.argmax() for row in rows.values()), 0]


def test_a_table_for_another_environment_is_refused(tmp_path):
    with pytest.raises(BadInput, match="do not fit Discrete"):
        actions(save(tmp_path, "q.pkl", dict(enumerate(Q))), space=spaces.Discrete(9))
    with pytest.raises(BadInput, match="do not fit Tuple"):
        actions(save(tmp_path, "q.npy", np.ones((10, 10, 2, 2))), space=BLACKJACK, states="tuple")


def test_double_q_learning_and_unlisted_actions_are_asked_for(tmp_path):
    path = save(tmp_path, "agent.pkl", {"Q1": Q, "Q2": Q[::-1]})
    assert [one.likely for one in load([path]).card.open_settings()] == [("sum",)]
    assert actions(path, table="sum") == (Q + Q[::-1]).argmax(axis=1).tolist()
    path = save(tmp_path, "q.pkl", {state: {1: -2.0, 3: -1.0} for state in range(16)})
    assert (actions(path, unlisted="zero"), actions(path, unlisted="barred")) == ([0] * 16, [3] * 16)


@pytest.fixture(scope="module")
def car():
    space = gym.make("MountainCar-v0").observation_space
    space.seed(0)
    return space, np.array([[-0.5, 0], *(0.9 * space.sample() for _ in range(60))], np.float32)


def test_bins_are_asked_for(tmp_path, car):
    space, observations = car
    path = save(tmp_path, "mountain_car.pkl", CAR)
    (question,) = load([path]).card.open_settings()
    assert {"floor", "digitize"} <= set(question.likely)
    window = (space.high - space.low) / [20, 20]
    floor = [CAR[tuple(((x - space.low) / window).astype(int))].argmax() for x in observations]
    assert actions(path, observations, space, spaces.Discrete(3), states="floor") == floor
    flat = save(tmp_path, "q.npy", CAR.reshape(400, 3))
    assert actions(flat, observations, space, spaces.Discrete(3), states="floor", bins="20x20") == floor
    edges = [np.linspace(low, high, 20) for low, high in zip(space.low, space.high, strict=True)]
    digitized = [CAR[tuple(map(np.digitize, x, edges))].argmax() for x in observations]
    assert actions(path, observations, space, spaces.Discrete(3), states="digitize") == digitized


def test_saved_edges_settle_the_bins(tmp_path, car):
    space, observations = car
    edges = [np.linspace(-1, 0.4, 19), np.linspace(-0.2, 0.2, 19) ** 3]
    path = save(tmp_path, "agent.pkl", SimpleNamespace(n_bins=(20, 20), bins=edges, Q=CAR))
    expected = [CAR[tuple(map(np.digitize, x, edges))].argmax() for x in observations]
    assert actions(path, observations, space, spaces.Discrete(3)) == expected


def test_unbounded_observations_need_their_bounds(tmp_path):
    path, space = save(tmp_path, "q.npy", CAR), spaces.Box(-np.inf, np.inf, (2,))
    given = path, np.array([[0.26, 9.0]]), space, spaces.Discrete(3)
    with pytest.raises(BadInput, match="--set bounds=LOW:HIGH,LOW:HIGH"):
        actions(*given, states="floor")
    assert actions(*given, states="floor", bounds="0:1,-1:1") == [CAR[5, 19].argmax()]


def solved_lake(**args):
    moves, values = gym.make("FrozenLake-v1", **args).unwrapped.P, np.zeros((16, 4))
    for _ in range(60):
        for state, action in np.ndindex(16, 4):
            outcomes = moves[state][action]
            values[state, action] = sum(p * (r + 0.95 * values[to].max()) for p, to, r, _ in outcomes)
    return values


def test_the_hugging_face_course(tmp_path):
    model = {
        "env_id": "FrozenLake-v1",
        "max_steps": 99,
        "eval_seed": [],
        "map_name": "4x4",
        "slippery": False,
    }
    path = save(tmp_path, "q-learning.pkl", {**model, "qtable": solved_lake(is_slippery=False)})
    save(tmp_path, "results.json", {"env_id": "FrozenLake-v1", "mean_reward": 1.0, "n_eval_episodes": 100})
    checkpoint = load([path])
    card = checkpoint.card
    assert (card.cut, card.records[0].returns.mean, card.warnings) == (99, 1, ())
    played = driving.episodes(checkpoint, driving.env_spec(checkpoint), None, 3)
    assert [episode.total_reward for episode in played] == [1, 1, 1]


@pytest.mark.parametrize("rewards", [(1, 0, 0), (100, -50, -0.1)])
@pytest.mark.parametrize(("slippery", "args"), [(True, {}), (False, {"is_slippery": False})])
def test_the_values_show_a_lake_that_is_not_slippery(tmp_path, slippery, args, rewards):
    table = solved_lake(is_slippery=slippery, reward_schedule=rewards)
    assert load([save(tmp_path, "q.npy", table)]).card.env_args == args


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("q.npy", Q * np.nan, "diverged"),
        ("q.csv", text(Q).replace(str(Q[3, 1]), "oops"), "line 4 has 'oops'"),
        ("q.csv", text([*Q[:5], Q[5, :3], *Q[6:]]), "line 6 has 3 values"),
        ("q.pkl", {(0.1 * state, -0.5): row for state, row in enumerate(Q)}, "not indices.*--policy"),
        ("q.pkl", {state**12: row for state, row in enumerate(Q)}, "span more than"),
    ],
)
def test_an_unusable_table_says_why(tmp_path, name, content, cause):
    with pytest.raises(BadInput, match=cause):
        actions(save(tmp_path, name, content))


def test_a_folder_s_name_speaks_for_its_files(tmp_path):
    (folder := tmp_path / "QTables").mkdir()
    table = RANDOM.normal(size=(9, 9, 7))
    assert FORMAT.find(gather([save(tmp_path, "car_v_9.pkl", table)])) == []
    save(folder, "rewards.npy", table)
    (found,) = FORMAT.find(gather([save(folder, "car_v_9.pkl", table).parent]))
    assert found.path.name == "car_v_9.pkl"


@pytest.mark.parametrize(
    ("name", "shape", "count"),
    [("pole.pkl", (20, 20, 20, 20, 2), 1), ("lakeQ1_rewards.pkl", (64, 4), 1), ("q_rewards.pkl", (10, 5), 0)],
)
def test_a_pickled_array_is_known_by_its_shape(tmp_path, name, shape, count):
    assert len(FORMAT.find(gather([save(tmp_path, name, RANDOM.normal(size=shape))]))) == count


def test_a_small_gain_does_not_settle_how_observations_are_binned(tmp_path):
    (states,) = load([save(tmp_path, "q_table.npy", CAR)]).card.open_settings()
    assert {"floor", "digitize", "round"} <= set(states.close)
