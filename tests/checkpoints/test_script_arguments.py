"""A checkpoint of any format is played with the arguments that its scripts give the task."""

import shlex

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from torch import nn

from rollscope.checkpoints.checkpoint import load
from rollscope.envs import catalogue
from rollscope.envs.arguments import parse_arguments
from rollscope.envs.usual_arguments import task_of_class, usual_arguments
from rollscope.errors import BadInput
from rollscope.jobs.choosing import choose_env
from rollscope.workspace import Request, Watcher
from tests.numbers.making import play, write

pytest_plugins = ["tests.working"]

LANDER, LAKE = "LunarLander-v3", "FrozenLake-v1"
WINDY, CALM = "gym.make('LunarLander-v2', enable_wind=True)\n", "gym.make('LunarLander-v2')\n"
SAVES = "export('out/pilot_3000.onnx')\n"
WIND = {"enable_wind": True}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "pilot.onnx"
    torch.onnx.export(nn.Linear(8, 4), torch.zeros(1, 8), path, dynamo=False)
    return path.read_bytes()


@pytest.fixture
def project(tmp_path, exported):
    def made(**scripts):
        for name, code in {"README": "", **scripts}.items():
            write(tmp_path / (f"{name}.py" if code else f"{name}.md"), code)
        (tmp_path / "out").mkdir()
        (path := tmp_path / "out" / "pilot_3000.onnx").write_bytes(exported)
        return path

    return made


def arguments_of(path, env=LANDER, **args):
    checkpoint = load([path])
    return choose_env(checkpoint.card, checkpoint.hint, env, args).spec.args


def offered(path, env=LANDER):
    """What each of the message's own flags leads to."""
    with pytest.raises(BadInput) as refusal:
        arguments_of(path, env)
    words = shlex.split(str(refusal.value).rpartition("(")[2].removesuffix(")."))
    return [arguments_of(path, env, **parse_arguments([word])) for word in words[1::3]]


@pytest.mark.parametrize(
    ("scripts", "expected"),
    [
        ({"train": WINDY + SAVES}, WIND),
        ({"train": CALM + SAVES, "show": WINDY + "load('out/pilot_3000.onnx')"}, {}),
        ({"train": f"gym.make('{LANDER}', gravity=-10.0, enable_wind=False, render_mode=mode)\n{SAVES}"}, {}),
        ({"train": f"gym.make(args.env, gravity=-5, hardcore=True)\n{SAVES}"}, {"gravity": -5}),
        ({"train": f"kw = dict(enable_wind=True, render_mode=m)\ngym.make('{LANDER}', **kw)\n{SAVES}"}, WIND),
        (
            {
                "train": f"from own import ON\ngym.make('{LANDER}', enable_wind=ON)\n{SAVES}",
                "own": "ON = True",
            },
            WIND,
        ),
        ({"train": f"self.windy = True\ngym.make('{LANDER}', enable_wind=self.windy)\n{SAVES}"}, WIND),
        ({"train": f"import envs\n{SAVES}", "envs": WINDY, "other": CALM}, WIND),
        ({"train": CALM + "export(f'out/pilot_{step}.onnx')", "other": WINDY}, {}),
        ({"train": WINDY + "export(prefix='pilot')"}, WIND),
        (
            {
                "train": f"import own\nsb3.make_vec_env('{LANDER}', env_kwargs=own.KW)\n{SAVES}",
                "own": f"KW: dict = {WIND}",
            },
            WIND,
        ),
        ({"train": f"PPO('MlpPolicy', '{LANDER}')\n{SAVES}", "other": WINDY + "save('model')"}, {}),
        ({"train": f"gym.make('{LANDER}', wind_power=args.power)\n{SAVES}"}, {}),
        (
            {"train": f"register('G', entry_point='gym.envs.box2d:LunarLander', kwargs={WIND})\n{SAVES}"},
            WIND,
        ),
        ({"train": f"register('Gale-v0', entry_point='mine:LunarLander', kwargs={WIND})\n{SAVES}"}, {}),
        ({"train": f"{CALM}gym.make('Pendulum-v1', g=3)\n{SAVES}"}, {}),
    ],
)
def test_those_of_its_own_scripts_hold(project, scripts, expected):
    assert arguments_of(path := project(**scripts)) == expected
    assert arguments_of(path, enable_wind=False) == expected | {"enable_wind": False}


@pytest.mark.parametrize(
    "scripts",
    [
        {"train": WINDY},
        {"train": WINDY, "old": "print 'done'\nsave('other')"},
        {"train": WINDY + "export('pilot_in_wind.onnx')"},
        {"train": WINDY + CALM + SAVES},
        {"train": f"def made(**kw):\n    gym.make('{LANDER}', **kw)\nmade(enable_wind=True)\n{SAVES}"},
        {"train": f"gym.make('{LANDER}', enable_wind=options['wind'])\n{SAVES}"},
        {"train": f"kw = {{}}\nkw['enable_wind'] = True\ngym.make('{LANDER}', **kw)\n{SAVES}"},
        {"train": "make_vec_env(args.env, 4)\nexport(args.out)", "check": WINDY + "load('pilot_3000.onnx')"},
    ],
)
def test_what_they_leave_open_is_asked(project, scripts):
    assert offered(project(**scripts)) == [WIND, {"enable_wind": False}]


@pytest.mark.parametrize(
    ("windy", "saved"), [("train.py", "runs/windy/model"), ("runs/windy/train.py", "model")]
)
def test_the_script_of_a_neighbouring_run_settles_nothing(tmp_path, exported, windy, saved):
    write(tmp_path / "README.md", "")
    write(tmp_path / windy, f"{WINDY}export('{saved}.onnx')")
    write(tmp_path / "runs" / "calm" / "train.py", CALM * (saved == "model"))
    (path := tmp_path / "runs" / "calm" / "model.onnx").write_bytes(exported)
    assert offered(path) == [WIND, {"enable_wind": False}]


@pytest.mark.parametrize(
    ("name", "text"),
    [("own.yaml", "env:\n  enable_wind: true"), ("own.json", '{"env": {"enable_wind": true}}')],
)
def test_a_dictionary_from_a_file_of_settings_is_asked_about(project, tmp_path, name, text):
    path = project(train=f"config = read(args.path)\ngym.make('{LANDER}', **config['env'])\n{SAVES}")
    assert arguments_of(path) == {}
    write(tmp_path / name, text)
    assert offered(path) == [WIND, {"enable_wind": False}]


def test_a_maze_has_its_script_s_map_and_ending(tmp_path):
    given = {"maze_map": [[1, 1, 1, 1], [1, "r", "g", 1], [1, 1, 1, 1]], "continuing_task": False}
    torch.onnx.export(nn.Linear(8, 2), torch.zeros(1, 8), path := tmp_path / "pilot.onnx", dynamo=False)
    write(tmp_path / "train.py", f"gym.make('PointMaze_UMaze-v3', **{given})\nexport('pilot.onnx')")
    assert arguments_of(path, "PointMaze_UMaze-v3") == given


def test_a_maze_in_which_no_episode_could_start_is_refused():
    with pytest.raises(BadInput, match="away from"):
        catalogue.match("PointMaze_UMaze-v3").task.build(
            {"maze_map": [[1, 1, 1], [1, 0, 1], [1, 1, 1]]}, False
        )


def test_a_watch_takes_them_from_the_scripts_above_its_folder(inline, project):
    watcher = Watcher(inline, project(train=WINDY + SAVES).parent, Request(LANDER), {}, None)
    assert [run.spec.env.args for run in watcher.look() + watcher.look()] == [WIND]


def test_a_suite_s_task_is_played_as_it_is_written_and_its_command_repeats_that(command, project, tmp_path):
    project(train=WINDY + SAVES)
    write(tmp_path / "suite.yaml", f"checkpoints: out/*.onnx\ntasks: {LANDER}\nepisodes: 2")
    (run,) = command("suite", tmp_path / "suite.yaml", "--json").json["runs"]
    again = command(*shlex.split(run["command"])[1:], "--json").json
    assert run["env_args"] == {} and again["summary"]["mean_return"] == run["summary"]["mean_return"]


@pytest.mark.parametrize(
    ("states", "given", "expected"),
    [(16, {}, {}), (25, {"map_name": "4x4"}, {"map_name": "4x4"}), (25, {}, {"desc": ["SFFFG"] * 5})],
)
def test_a_map_holds_only_for_a_table_of_its_size(tmp_path, states, given, expected):
    np.save(table := tmp_path / "q_table.npy", np.tile([0.1, 0.2, 0.9, 0.3], (states, 1)))
    write(tmp_path / "lake.py", f"gym.make('{LAKE}', desc={['SFFFG'] * 5})\nnp.save('q_table', q)")
    assert arguments_of(table, LAKE, **given) == expected


def test_a_lake_is_played_on_its_own_map(inline, tmp_path):
    """Going right reaches the goal there, and never on the usual map."""
    rows = ["SFFG", "HHHH", "HHHH", "HHHH"]
    np.save(table := tmp_path / "table.npy", np.tile([0.1, 0.2, 0.9, 0.3], (16, 1)))
    write(tmp_path / "lake.py", f"gym.make('{LAKE}', desc={rows}, is_slippery=False)\nnp.save('table', q)")
    assert play(inline, table, LAKE, episodes=2).returns.tolist() == [1, 1]
    write(tmp_path / "lake.py", f"gym.make('{LAKE}', desc=generate_random_map(4))\nnp.save('table', q)")
    assert offered(table, LAKE) == [{"desc": None}]


PLAYS_A_TABLE = """
import gymnasium as gym, numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
env, policy = gym.make("FrozenLake-v1", {}), np.load("policy.npy")
state, _ = env.reset()
while True:
    state, *_ = env.step(policy[state])
"""


@pytest.mark.parametrize("desc", ["generate_random_map(size=5, p=0.9, seed=4)", "{}"])
def test_a_loop_on_a_lake_of_another_size(tmp_path, desc):
    rows = generate_random_map(5, 0.9, 4)
    np.save(table := tmp_path / "policy.npy", np.arange(25) % 4)
    write(tmp_path / "lake.py", PLAYS_A_TABLE.format(f"desc={desc.format(rows)}"))
    assert arguments_of(table, LAKE) == {"desc": rows}


def test_a_script_s_own_way_to_draw_a_lake_is_not_gymnasium_s(tmp_path):
    np.save(table := tmp_path / "policy.npy", np.arange(16) % 4)
    own = "def generate_random_map(size, seed):\n    return draw(size)\n"
    write(tmp_path / "lake.py", own + PLAYS_A_TABLE.format("desc=generate_random_map(4, seed=1)"))
    assert offered(table, LAKE) == [{"desc": None}]


def test_a_loop_does_not_fit_a_table_of_other_states(tmp_path):
    np.save(table := tmp_path / "policy.npy", np.arange(64) % 4)
    write(tmp_path / "lake.py", PLAYS_A_TABLE.format("map_name='4x4'"))
    assert arguments_of(table, LAKE) == {"map_name": "8x8"}


@pytest.mark.parametrize(
    ("env", "key", "usual"),
    [
        ("Hopper-v5", "ctrl_cost_weight", 1e-3),
        ("BipedalWalkerHardcore-v3", "hardcore", True),
        ("Blackjack-v1", "sab", True),
        ("FetchReachDense-v4", "reward_type", "dense"),
        ("PointMaze_Open-v3", "continuing_task", True),
    ],
)
def test_the_usual_values_are_the_task_s_own(env, key, usual):
    task = catalogue.match(env).task
    assert usual_arguments(task)[key] == usual
    with task.build(usual_arguments(task), False) as built:
        assert isinstance(built, gym.Env)


UNCLEAR = ("q_slippery_0", "q_slippery_no_decay", "q_False_slippery", "q_wo_slippery", "q_slippery_disabled")
LONGER = f"env = gym.make('{LANDER}', max_episode_steps=1500)\n"


@pytest.mark.parametrize(
    ("script", "horizon", "said"),
    [
        (LONGER, 1500, "1,500 steps, which holds"),
        (f"env = {CALM}env._max_episode_steps = 300\n", 300, "300 steps, which holds"),
        (f"env = {CALM}if short:\n    env._max_episode_steps = 300\n", 1000, ""),
        (f"env = gym.make('Taxi-v3')\nother = {CALM}env._max_episode_steps = 7\n", 1000, ""),
        (LONGER + CALM, 1000, "Its own limit holds"),
        (f"gym.make('{LANDER}', max_episode_steps=args.steps)\n", 1000, "a limit that cannot be read"),
        (f"env = {CALM}env = gym.wrappers.TimeLimit(Monitor(env), 300)\n", 300, "300 steps, which holds"),
        (f"def made():\n    return TimeLimit({CALM[:-1]}, max_episode_steps=300)\n", 300, "300 steps, which"),
        (f"env = {CALM}env = TimeLimit(env, 1500)\n", 1000, ""),
        (f"env = {CALM}env = TimeLimit(env.unwrapped, 1500)\n", 1500, "1,500 steps, which holds"),
        (f"{LONGER}env = TimeLimit(env, 1200)\n", 1200, "1,200 steps, which holds"),
        (f"{LONGER}env = TimeLimit(env, 2000)\n", 1500, "1,500 steps, which holds"),
        (f"env = {CALM}env._max_episode_steps = 300\nenv = TimeLimit(env, 400)\n", 300, "300 steps, which"),
        (f"envs = DummyVecEnv([lambda: TimeLimit({CALM[:-1]}, 300)])\n", 300, "300 steps, which holds"),
        (f"env = Monitor({CALM[:-1]})\nenv = TimeLimit(env.env, 1500)\n", 1000, ""),
        *(
            (f"env = {CALM}{rest}\n", 1000, "a limit that cannot be read")
            for rest in (
                "env = TimeLimit(Skip(env, 4), 100)",
                "env = TimeLimit(MaxAndSkipObservation(env, 4), 100)",
                "if skips:\n    env = Skip(env, 4)\nenv = TimeLimit(env, 100)",
                "filmed = RecordVideo(TimeLimit(env, 100))",
                "def shortened(one):\n    return TimeLimit(one, 100)",
            )
        ),
        (f"env = {CALM}env = Monitor(env)\nenv._max_episode_steps = 300\n", 1000, ""),
        (f"{CALM}gym.make('Pendulum-v1', max_episode_steps=50)\n", 1000, ""),
    ],
)
def test_a_time_limit_holds_if_the_scripts_agree_on_it(project, script, horizon, said):
    card = load([project(train=script + SAVES)]).card
    choice = choose_env(card, "", LANDER, {})
    assert (choice.horizon, choice.spec.args) == (horizon, {})
    assert [said in one.message for one in choice.notices] == [True] * bool(said)
    assert choose_env(card, "", LANDER, {}, is_whole=True).horizon == 1000


@pytest.mark.parametrize(
    ("name", "slips"),
    [("q_slippery", True), ("q_nonslippery", False), ("q_no_slip", False), ("q_is_slippery_False", False)],
)
def test_a_name_that_says_which_of_a_project_s_lakes_it_is_for(tmp_path, name, slips):
    write(tmp_path / "train.py", f"gym.make('{LAKE}', is_slippery=flag)\nnp.save(f'q_{{kind}}', q)")
    for stem in (name, *UNCLEAR):
        np.save(tmp_path / f"{stem}.npy", np.random.default_rng(0).random((16, 4)))
    assert arguments_of(tmp_path / f"{name}.npy", LAKE) == {"is_slippery": slips}
    assert all(len(offered(tmp_path / f"{stem}.npy", LAKE)) == 2 for stem in UNCLEAR)


@pytest.mark.parametrize("other", ["agent.windy = False", "self.windy ^= flag", "setattr(self, key, value)"])
def test_an_attribute_that_may_change_is_asked_about(project, other):
    script = f"self.windy = True\n{other}\ngym.make('{LANDER}', enable_wind=self.windy)\n{SAVES}"
    assert len(offered(project(train=script))) == 2


def test_the_hardcore_walker_s_own_id_settles_that_argument(project):
    assert (
        arguments_of(project(train=f"gym.make(name, hardcore=flag)\n{SAVES}"), "BipedalWalkerHardcore-v3")
        == {}
    )


@pytest.mark.parametrize("name", ["q_no_slip", "q_deterministic"])
def test_such_a_name_raises_the_question_without_a_script_too(tmp_path, name):
    for stem in (name, "q_slippery", "q_non_deterministic"):
        np.save(tmp_path / f"{stem}.npy", np.random.default_rng(0).random((16, 4)))
    assert len(offered(tmp_path / f"{name}.npy", LAKE)) == 2
    assert arguments_of(tmp_path / "q_slippery.npy", LAKE) == {}
    assert arguments_of(tmp_path / "q_non_deterministic.npy", LAKE) == {}


GALE = "register('G-v0', 'gym.envs.box2d:LunarLander', kwargs=dict(enable_wind=True, gravity=-5))\n"


@pytest.mark.parametrize(
    ("making", "expected"), [(CALM, {}), ("gym.make('G-v0', gravity=-7)\n", {"gravity": -7, **WIND})]
)
def test_a_registered_id_counts_where_it_is_made(project, making, expected):
    assert arguments_of(project(train=GALE + making + SAVES)) == expected


@pytest.mark.parametrize(
    ("entry_point", "expected"),
    [
        ("gymnasium.envs.mujoco.hopper_v4:HopperEnv", ("Hopper-v4", {})),
        ("gym.envs.mujoco:HopperEnv", ("Hopper-v2", {})),
        ("gym.envs.toy_text:BlackjackEnv", ("Blackjack-v1", {"sab": False})),
    ],
)
def test_a_class_stands_for_its_own_version_and_defaults(entry_point, expected):
    assert task_of_class(entry_point) == expected
