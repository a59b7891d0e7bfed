"""highway-env is played with the configuration that the checkpoint's scripts give it."""

import math
import shlex

import gymnasium as gym
import pytest
import torch
from stable_baselines3 import DQN

from rollscope.checkpoints.checkpoint import load
from rollscope.envs.arguments import parse_arguments
from rollscope.errors import BadInput
from rollscope.jobs.choosing import choose_env
from tests.formats.sb3.saving import make_model
from tests.numbers.making import play, write

pytest_plugins = ["tests.working"]
pytest.importorskip("highway_env")

ROAD = "highway-fast-v0"
MADE = f"env = gym.make('{ROAD}')\n"
SHORT = {"duration": 3, "vehicles_count": 2, "normalize_reward": False}


@pytest.fixture(scope="module")
def model():
    return make_model(DQN, gym.make(ROAD))


@pytest.fixture
def project(tmp_path, model):
    def made(code):
        write(tmp_path / "README.md", "")
        write(tmp_path / "settings" / "road.py", f"CONFIG = {SHORT}")
        write(tmp_path / "train.py", f"import highway_env\n{code}\nmodel.save('driver')")
        model.save(tmp_path / "driver")
        return tmp_path / "driver.zip"

    return made


def config_of(path, env=ROAD, **args):
    checkpoint = load([path])
    return choose_env(checkpoint.card, checkpoint.hint, env, args).spec.args.get("config")


@pytest.mark.parametrize(
    ("code", "config"),
    [
        (f"env = gym.make('{ROAD}', config={SHORT})", SHORT),
        (f"env = make_vec_env('{ROAD}', 4, env_kwargs=dict(config={SHORT}))", SHORT),
        (f"from settings.road import CONFIG as own\n{MADE}env.unwrapped.configure(own)", SHORT),
        (f"{MADE}env.config.update({SHORT})\nenv.config['duration'] = 2 * 5", SHORT | {"duration": 10}),
        ("env = gym.make(args.env)\nenv.configure({'turn': (-np.pi / 4, 1)})", {"turn": [-math.pi / 4, 1]}),
        (f"{MADE}env.configure({{'simulation_frequency': 15}})\nenv.config['screen_width'] = 9", None),
        (f"{MADE}env.configure({SHORT})\nmodel.learn(9)\nenv.config['duration'] = 60", SHORT),
        (f"{MADE}env = gym.make('merge-v0', config={SHORT})", None),
        (f"{MADE}logger.configure(folder)\nwandb.config.update(args)", None),
    ],
)
def test_the_script_s_configuration_holds(project, code, config):
    assert config_of(path := project(code)) == config
    assert config_of(path, config={"duration": 7}) == {"duration": 7}


@pytest.mark.parametrize(
    "code",
    [
        f"{MADE}env.configure(json.load(file))",
        f"config = {SHORT}\nconfig['duration'] = steps\n{MADE}env.configure(config)",
        f"config = {SHORT}\ndef make(config):\n    return gym.make('{ROAD}', config=config)",
        f"{MADE}env.config['observation']['absolute'] = True",
        "a0 = [1]\n" + "".join(f"a{n + 1} = [a{n}, a{n}]\n" for n in range(40)) + "env.config['a'] = a40",
    ],
)
def test_one_that_cannot_be_read_is_asked_for(project, code):
    with pytest.raises(BadInput, match="cannot read"):
        config_of(path := project(code))
    assert config_of(path, config={}) == {} and config_of(path, "CartPole-v1") is None


@pytest.mark.parametrize("second", [MADE, "model.learn(9)\nenv.configure({'duration': 5})\nmodel.learn(9)"])
def test_of_two_the_user_chooses_by_the_message_s_words(project, second):
    path = project(f"{MADE}env.configure({SHORT})\n{second}")
    with pytest.raises(BadInput, match="Choose one") as refusal:
        config_of(path)
    words = shlex.split(str(refusal.value).partition("(")[2].removesuffix(")."))
    offered = [config_of(path, **parse_arguments([word])) for word in words[1::3]]
    assert offered == [SHORT, {} if second == MADE else SHORT | {"duration": 5}]


def test_the_script_that_names_the_file_s_folder_counts(project, tmp_path):
    path = project(f"{MADE}env.configure(unknown)")
    write(tmp_path / "own.py", f"{MADE}env.configure({SHORT})\nsave('short/driver')")
    (tmp_path / "short").mkdir()
    assert config_of(path.rename(tmp_path / "short" / path.name)) == SHORT
    assert not any("own.py" in name for name in load([tmp_path]).card.unused)


def test_the_return_is_that_of_the_configured_road(inline, project, model):
    env, total, is_over = gym.make(ROAD, config=SHORT), 0, False
    observation, _ = env.reset(seed=0)
    while not is_over:
        observation, reward, *endings, _ = env.step(model.predict(observation, deterministic=True)[0])
        total, is_over = total + reward, any(endings)
    plain, _ = inline.library.keep(load([project(MADE)]))
    result = play(inline, project(f"{MADE}env.configure({SHORT})"), ROAD, episodes=1)
    assert result.returns.tolist() == [pytest.approx(total)] and result.run.checkpoint != plain.id


def test_the_configuration_that_rl_agents_saved_holds(tmp_path):
    for stage in (27, "final"):
        torch.save(
            {"state_dict": torch.nn.Linear(25, 5).state_dict()}, path := tmp_path / f"checkpoint-{stage}.tar"
        )
    env = {
        "id": ROAD,
        "import_module": "highway_env",
        "__class__": "<class 'Env'>",
        "screen_width": 9,
        **SHORT,
    }
    write(tmp_path / "metadata.1882.15.json", {"agent": {"gamma": 0.8}, "env": env})
    assert config_of(path, None) == SHORT
