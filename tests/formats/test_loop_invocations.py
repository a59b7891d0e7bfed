"""Scripts that leave the environment, the agent or the settings to their command line."""

import numpy as np
import pytest

from rollscope.checkpoints.checkpoint import load
from tests.formats.loop_scripts import (
    IMPORTS,
    LOADING,
    PENDULUM,
    followed,
    loop,
    loops_of,
    network,
    project,
    run_script,
)

NET = network("self.a, self.b = nn.Linear(3, 8), nn.Linear(8, 1)", "return self.b(F.relu(self.a(x)))")
OTHER = network("self.c = nn.Linear(3, 1)", "return self.c(x)").replace("Net", "Other")
ACT = "action = net(torch.tensor(state).double()).numpy() ** 3"
PARSING = "parser = argparse.ArgumentParser()\nparser.add_argument({})\nargs = parser.parse_args()\n"


@pytest.fixture
def expected(tmp_path):
    project(tmp_path, NET, loop(PENDULUM, ACT))
    return run_script(tmp_path / "play.py", 8)


@pytest.mark.parametrize(
    ("option", "making"),
    [
        ("'agent', choices=['other', 'own']", "{'own': Net, 'other': Other}[args.agent]()"),
        ("'--agent', default='other'", "[Other, Net][args.agent == 'own']()"),
        ("'--dueling', action='store_true'", "[Other, Net][args.dueling]()"),
    ],
)
def test_the_option_under_which_the_weights_fit(tmp_path, expected, option, making):
    start = f"{OTHER}{PARSING.format(option)}net = {making}\nnet.load_state_dict(torch.load('policy.pt'))\n"
    path = project(tmp_path, NET, loop(PENDULUM, ACT), start)
    np.testing.assert_allclose(followed(path, 8), expected, atol=1e-5)


def test_a_module_that_an_option_names(tmp_path, expected):
    (tmp_path / "README.md").touch()
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents" / "own.py").write_text(IMPORTS + NET)
    making = "import importlib\nNet = importlib.import_module(f'agents.{args.agent}').Net\n"
    start = PARSING.format("'agent', choices=['own']") + making + LOADING
    (tmp_path / "play.py").write_text(IMPORTS + start + loop(PENDULUM, ACT))
    np.testing.assert_allclose(followed(tmp_path / "policy.pt", 8), expected, atol=1e-5)


def test_the_file_of_settings_that_the_path_names_or_else_all(tmp_path, expected):
    start = PARSING.format("'config'") + "import yaml\npower = yaml.safe_load(open(args.config))['power']\n"
    path = project(tmp_path, NET, loop(PENDULUM, ACT.replace("3", "power")), start + LOADING)
    for name, power in (("steep", 5), ("gentle", 3)):
        (tmp_path / f"{name}.yaml").write_text(f"power: {power}")
    assert [one.is_settled for one in loops_of(path)] == [False, False]
    (tmp_path / "README.md").touch()
    (tmp_path / "gentle_seed0").mkdir()
    path = path.rename(tmp_path / "gentle_seed0" / path.name)
    np.testing.assert_allclose(followed(path, 8), expected, atol=1e-5)


def test_no_option_is_changed_where_the_default_s_loop_is_not_found(tmp_path):
    env = f"gym.make('{PENDULUM}')"
    making = f"(elsewhere.whitened({env}) if args.inputs == 'white' else {env})"
    start = PARSING.format("'--inputs', default='white', choices=['white', 'raw']") + LOADING
    assert not loops_of(project(tmp_path, NET, loop(making, ACT), start))


def test_a_task_that_the_path_names_without_a_version_is_no_default(tmp_path, expected):
    start = PARSING.format("'--env', required=True") + LOADING.replace("'policy.pt'", "args.env")
    path = project(tmp_path, NET, loop("gym.make(args.env)", ACT), start).rename(
        tmp_path / "ddpg_pendulum.pt"
    )
    np.testing.assert_allclose(followed(path, 8, env_id=PENDULUM), expected, atol=1e-5)
    assert load([path]).card.env is None


def test_the_script_is_told_only_an_id_that_the_path_names(tmp_path, expected):
    start = PARSING.format("'--env', default='CartPole-v1'") + LOADING
    act = f"{ACT} * (1 if args.env == '{PENDULUM}' else 2)"
    path = project(tmp_path, NET, loop("gym.make(args.env)", act), start)
    assert not loops_of(path)
    path = path.rename(tmp_path / f"policy_{PENDULUM}.pt")
    np.testing.assert_allclose(followed(path, 8), expected, atol=1e-5)


OUT = "out = net(torch.tensor(state).double()).tanh().numpy()\n"
BY_ALGO = OUT + "action = out ** (3 if args.algo == 'ddpg' else 5)"
SCALED = OUT + "action = out ** 3 * {}"


@pytest.mark.parametrize(
    ("option", "act"),
    [
        ("'--attack', default=None", SCALED.format("(-1 if args.attack == 'flip' else 1)")),
        ("'--algo', required=True", BY_ALGO),
        ("'--algo', default='ddpg', choices=['ddpg', 'ppo']", BY_ALGO),
    ],
)
def test_an_option_that_may_have_had_another_value_settles_nothing(tmp_path, option, act):
    start = PARSING.format(option) + LOADING.replace("policy", "ppo_policy")
    path = project(tmp_path, NET, loop(PENDULUM, act), start).rename(tmp_path / "ppo_policy.pt")
    assert [one.is_settled for one in loops_of(path)] in ([False], [False, False])


@pytest.mark.parametrize(
    ("start", "factor"),
    [
        (f"ENV = '{PENDULUM}'  # or 'MountainCarContinuous-v0'\n", f"(2 if ENV == '{PENDULUM}' else 1)"),
        (
            f"ENV = '{PENDULUM}'  # or 'MountainCarContinuous-v0'\n"
            + PARSING.format("'--max_action', default=2"),
            "args.max_action",
        ),
    ],
)
def test_another_environment_does_not_keep_the_first_one_s_scale(tmp_path, start, factor):
    narrow, playing = NET.replace("Linear(3", "Linear(2"), loop("gym.make(ENV)", SCALED.format(factor))
    assert not any(one.is_settled for one in loops_of(project(tmp_path, narrow, playing, start + LOADING)))


def test_a_training_script_of_its_own_shows_the_tanh_that_the_test_forgets(tmp_path, expected):
    squashed = ACT.replace("action = ", "action = np.tanh(") + ")"
    path = project(tmp_path, NET, loop(PENDULUM, ACT))
    training = loop(PENDULUM, f"{squashed}\nlearn()") + "torch.save(net.state_dict(), 'policy.pt')"
    (tmp_path / "train.py").write_text(f"{IMPORTS}{NET}net = Net().double()\ndef learn(): pass\n{training}")
    np.testing.assert_allclose(followed(path, 1), np.tanh(expected[:1]), atol=1e-5)


def test_a_module_whose_name_is_typed(tmp_path):
    act = "action = chosen.decide(net, state)"
    path = project(tmp_path, network("nn.Linear(3, 1)"), loop(PENDULUM, act, "import brain as chosen"))
    (tmp_path / "brain.py").write_text(
        "import torch\ndef decide(net, x):\n    return net(torch.tensor(x).double()).numpy() ** 3"
    )
    (tmp_path / "plots.py").write_text("def draw():\n    pass")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        expected = run_script(tmp_path / "play.py", 10)
    typed = "import importlib, sys\nchosen = importlib.import_module(sys.argv[1])"
    project(tmp_path, network("nn.Linear(3, 1)"), loop(PENDULUM, act, typed))
    np.testing.assert_allclose(followed(path, 10), expected, atol=1e-5)
