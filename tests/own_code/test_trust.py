"""`--trust`, against each framework's own actions."""

import importlib
import shlex
import sys

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from rollscope.errors import BadInput
from rollscope.workspace import Order, Request, allow_code, load
from tests.own_code.looping import CARTPOLE, returns_in, returns_of

pytest_plugins = ["tests.working"]

CLASSES = """
    import torch
    from stable_baselines3.common.policies import ActorCriticPolicy
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

    class Waves(BaseFeaturesExtractor):
        def __init__(self, space):
            super().__init__(space, 8)
            self.layer = torch.nn.Linear(space.shape[0], 8)

        def forward(self, x):
            return self.layer(x).sin()

    class Sine(torch.nn.Module):
        def forward(self, x):
            return x.sin()

    class Doubled(ActorCriticPolicy):
        def _predict(self, observation, deterministic=False):
            return 2 * super()._predict(observation, deterministic)

    class Network(torch.nn.Module):
        def __init__(self, inputs, outputs, ending):
            super().__init__()
            self.layers = torch.nn.Sequential(torch.nn.Linear(inputs, outputs), torch.nn.Dropout())
            self.ending = ending

        def forward(self, x):
            x = self.layers(x) * x[:, :1].cos()
            return x.tanh() * self.ending if self.ending else x
    """


@pytest.fixture
def classes(project):
    """The user's module, which only the working directory then leads to."""
    path = project("networks.py", CLASSES)
    sys.path.insert(0, str(path.parent))
    importlib.invalidate_caches()
    torch.manual_seed(0)
    module = importlib.import_module("networks")
    del sys.path[0]
    yield module
    sys.modules.pop("networks", None)


def play(workspace, path, env, stochastic=False, code=None, **answers):
    sys.modules.pop("networks", None)
    checkpoint = load([path], answers, code=code or allow_code(trust=True))
    (run,) = workspace.submit([Order(checkpoint, Request(env, {}, 2, 0, 30, None, stochastic))]).runs
    workspace.play(run.id)
    return workspace.results.get(run.id)


def predicted(model, env):
    totals = []
    for seed in range(2):
        env.seed(seed)
        observations, state, total = env.reset(), None, 0.0
        for step in range(30):
            actions, state = model.predict(observations, state, np.array([step == 0]), deterministic=True)
            observations, rewards, dones, _ = env.step(actions)
            total += float(rewards[0])
            if dones[0]:
                break
        totals.append(total)
    return totals


@pytest.mark.parametrize(
    ("algorithm", "env_id"),
    [
        *((one, "Pendulum-v1") for one in (sb3.PPO, sb3.SAC, sb3.TD3)),
        *((getattr(sb3_contrib, name), "Pendulum-v1") for name in ("TQC", "RecurrentPPO")),
        (sb3.DQN, "CartPole-v1"),
    ],
)
def test_a_custom_feature_extractor(inline, classes, algorithm, env_id):
    env = DummyVecEnv([lambda: gym.make(env_id)])
    policy = "MlpLstmPolicy" if algorithm is sb3_contrib.RecurrentPPO else "MlpPolicy"
    model = algorithm(policy, env, policy_kwargs={"features_extractor_class": classes.Waves, "net_arch": [8]})
    model.save("model.zip")
    result = play(inline, "model.zip", env_id)
    assert result.run.card.algorithm == algorithm.__name__
    assert result.returns == pytest.approx(predicted(model, env), abs=1e-4)


def test_a_custom_policy_behind_its_statistics_and_its_frame_stack(inline, classes):
    normaliser = VecNormalize(DummyVecEnv([lambda: gym.make("Pendulum-v1")]), norm_reward=False)
    env = VecFrameStack(normaliser, 3)
    model = sb3.PPO(classes.Doubled, env, n_steps=64, n_epochs=1, seed=0).learn(64)
    model.policy.action_net.weight.data *= 50
    model.save("model.zip")
    with pytest.raises(BadInput, match="Add its vecnormalize"):
        play(inline, "model.zip", "Pendulum-v1")
    normaliser.save("vecnormalize.pkl")
    normaliser.training = False
    sys.modules["networks"] = classes
    expected = predicted(model, env)
    assert play(inline, "model.zip", "Pendulum-v1").returns == pytest.approx(expected, abs=1e-3)


def test_a_saved_policy_with_a_custom_extractor(inline, classes):
    env = DummyVecEnv([lambda: gym.make("Pendulum-v1")])
    model = sb3.SAC(
        "MlpPolicy", env, policy_kwargs={"features_extractor_class": classes.Waves, "net_arch": [8]}
    )
    model.policy.save("policy.pt")
    assert play(inline, "policy.pt", "Pendulum-v1").returns == pytest.approx(predicted(model, env), abs=1e-4)


def test_a_masked_model_gets_its_masks_by_either_flag(inline, classes, project):
    model = sb3_contrib.MaskablePPO("MlpPolicy", "Taxi-v4", policy_kwargs={"activation_fn": classes.Sine})
    model.save("model.zip")
    taxi = gym.make("Taxi-v4").unwrapped

    def act(state):
        return int(model.predict(state, deterministic=True, action_masks=taxi.action_mask(state))[0])

    expected = returns_of(act, "Taxi-v4", 2, 30)
    assert expected != returns_of(
        lambda state: int(model.predict(state, deterministic=True)[0]), "Taxi-v4", 2, 30
    )
    assert play(inline, "model.zip", "Taxi-v4").returns.tolist() == expected
    project("mine.py", "from sb3_contrib import MaskablePPO")
    function = allow_code("mine.py:MaskablePPO.load")
    with pytest.raises(BadInput, match="Set action_mask to on"):
        play(inline, "model.zip", "Taxi-v4", code=function)
    assert play(inline, "model.zip", "Taxi-v4", code=function, action_mask="on").returns.tolist() == expected


def test_a_stock_model_is_still_read_as_data(classes):
    sb3.PPO("MlpPolicy", "CartPole-v1").save("model.zip")
    assert load(["model.zip"], {}, code=allow_code(trust=True)).format == "sb3"


def acting(network, convert):
    return lambda observation: convert(network.eval()(torch.as_tensor(observation)[None]).detach().numpy()[0])


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("kind", ["pickled", "dictionary", "traced"])
def test_a_whole_network(inline, classes, kind):
    network = classes.Network(3, 1, 2.0)
    if kind == "traced":
        torch.jit.trace(network.eval(), torch.zeros(1, 3)).save("actor.pt")
    else:
        torch.save(
            network if kind == "pickled" else {"critic": torch.nn.Linear(3, 1), "actor": network}, "actor.pt"
        )
    expected = returns_of(acting(network, np.asarray), "Pendulum-v1", 2, 30)
    assert play(inline, "actor.pt", "Pendulum-v1").returns == pytest.approx(expected)
    with pytest.raises(BadInput, match="does not say how its actions are sampled"):
        play(inline, "actor.pt", "Pendulum-v1", stochastic=True)


def test_a_tanh_short_of_the_bounds_is_a_question(inline, classes):
    torch.save(network := classes.Network(3, 1, 1.0), "actor.pt")
    with pytest.raises(BadInput, match="Set output to action, unit or tanh"):
        play(inline, "actor.pt", "Pendulum-v1")
    expected = returns_of(acting(network, lambda unit: 2 * unit), "Pendulum-v1", 2, 30)
    assert play(inline, "actor.pt", "Pendulum-v1", output="unit").returns == pytest.approx(expected, abs=1e-4)


def test_a_class_of_the_training_script_is_found_by_following_the_refusal(command, project, monkeypatch):
    script = """
        import torch

        class Q(torch.nn.Linear):
            def forward(self, x):
                return super().forward(x.sin())
        """
    main = {"__name__": "__main__"}
    exec(project("learn.py", script).read_text(), main)
    with monkeypatch.context() as patch:
        patch.setattr(sys.modules["__main__"], "Q", main["Q"], raising=False)
        torch.save(network := main["Q"](4, 2), "q.pt")
    refused = command("eval", "q.pt", "--trust", *CARTPOLE)
    assert refused.status == 2
    assert "Q was defined in the training script" in refused.err
    assert "--plugin train.py" in refused.err
    played = command("eval", "q.pt", "--trust", "--plugin", "learn.py", *CARTPOLE, "--json").json
    assert returns_in(played) == returns_of(acting(network, np.argmax))
    assert "--trust" in shlex.split(played["command"])
    sys.modules.pop("learn")
