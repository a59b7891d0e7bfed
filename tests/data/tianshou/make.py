"""Trains tiny agents for one update with the installed Tianshou, and packs them: `python make.py [FOLDER]`.

Each archive is named after a release. With a folder it gets every agent, and the large ones for Atari too.
"""

import inspect
import io
import sys
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import tianshou
import torch
from tianshou.data import Batch, ReplayBuffer, to_numpy
from tianshou.utils import RunningMeanStd
from tianshou.utils.net import common, continuous, discrete
from torch import nn
from torch.distributions import Categorical, Independent, Normal

VERSION = tianshou.__version__
IS_SPLIT = VERSION >= "2"
if VERSION.startswith("0.4"):
    from gym import spaces
else:
    from gymnasium import spaces

CHOICE, TORQUE = spaces.Discrete(5), spaces.Box(np.float32([-2, 0]), np.float32([2, 0.5]))
KEPT = {
    "0.5.1": ("dueling", "rainbow", "ppo-mujoco", "td3", "sac", "pg"),
    "1.2.0": ("qrdqn", "fqf", "ppo-bounded", "discrete-sac", "ddpg"),
    "2.1.0": ("dqn", "c51", "drqn", "a2c", "ppo-mujoco", "reinforce", "td3", "sac"),
}
WHOLE = ("dqn", "ppo-bounded", "sac", "a2c")
# The algorithm's class since 2.0 with its policy's, and the one class before.
CLASSES = {
    "DQN": ("dqn", "DiscreteQLearningPolicy", "DQNPolicy"),
    "C51": ("c51", "C51Policy", "C51Policy"),
    "RainbowDQN": ("c51", "C51Policy", "RainbowPolicy"),
    "QRDQN": ("qrdqn", "QRDQNPolicy", "QRDQNPolicy"),
    "FQF": ("fqf", "FQFPolicy", "FQFPolicy"),
    "Reinforce": ("reinforce", "ProbabilisticActorPolicy", "PGPolicy"),
    "A2C": ("reinforce", "ProbabilisticActorPolicy", "A2CPolicy"),
    "PPO": ("reinforce", "ProbabilisticActorPolicy", "PPOPolicy"),
    "DDPG": ("ddpg", "ContinuousDeterministicPolicy", "DDPGPolicy"),
    "TD3": ("ddpg", "ContinuousDeterministicPolicy", "TD3Policy"),
    "SAC": ("sac", "SACPolicy", "SACPolicy"),
    "DiscreteSAC": ("discrete_sac", "DiscreteSACPolicy", "DiscreteSACPolicy"),
}


def named(module, *names):
    return next(getattr(module, name) for name in names if hasattr(module, name))


def net(actions=0, **options):
    return common.Net(state_shape=4, action_shape=actions, hidden_sizes=[8, 6], **options)


def chooser(trunk, **options):
    return named(discrete, "DiscreteActor", "Actor")(preprocess_net=trunk, action_shape=5, **options)


def gaussian(trunk, **options):
    kind = named(continuous, "ContinuousActorProbabilistic", "ActorProb")
    return kind(preprocess_net=trunk, action_shape=(2,), **options)


def deterministic(**options):
    kind = named(continuous, "ContinuousActorDeterministic", "Actor")
    return kind(preprocess_net=net(), action_shape=(2,), **options)


def critic(actions=0):
    return named(continuous, "ContinuousCritic", "Critic")(preprocess_net=net(actions, concat=bool(actions)))


def valuer(trunk, size=1):
    return named(discrete, "DiscreteCritic", "Critic")(preprocess_net=trunk, last_size=size)


def normal(*moments):
    return Independent(Normal(*(moments if len(moments) == 2 else moments[0])), 1)


def agents():
    """By name: the algorithm, the actions, the network that acts, and further arguments."""
    noisy = {"linear_layer": discrete.NoisyLinear, "hidden_sizes": [4]}
    atoms, tanh, hidden = {"softmax": True, "num_atoms": 7}, {"activation": nn.Tanh}, {"hidden_sizes": [4]}
    on_policy = {"dist_fn": normal, "deterministic_eval": True}
    on_choices = {"dist_fn": Categorical, "deterministic_eval": True, "action_scaling": False}
    recurrent = common.Recurrent(layer_num=2, state_shape=4, action_shape=5, hidden_layer_size=6)
    yield "dqn", "DQN", CHOICE, net(5, norm_layer=nn.LayerNorm, activation=nn.ELU), {}
    yield "dueling", "DQN", CHOICE, net(5, dueling_param=(dict(hidden), dict(hidden)), **tanh), {}
    yield "drqn", "DQN", CHOICE, recurrent, {}
    yield "c51", "C51", CHOICE, net(5, **atoms), {"num_atoms": 7}
    yield (
        "rainbow",
        "RainbowDQN",
        CHOICE,
        net(5, **atoms, dueling_param=(dict(noisy), dict(noisy))),
        {"num_atoms": 7},
    )
    yield "qrdqn", "QRDQN", CHOICE, net(5, num_atoms=7), {"num_quantiles": 7}
    function = discrete.FullQuantileFunction(preprocess_net=net(), action_shape=5, num_cosines=4, **hidden)
    fractions = discrete.FractionProposalNetwork(num_fractions=7, embedding_dim=6)
    yield "fqf", "FQF", CHOICE, function, {"fraction_model": fractions, "num_fractions": 7}
    yield "pg", "Reinforce", CHOICE, net(5, softmax=True), on_choices
    yield "a2c", "A2C", CHOICE, chooser(shared := net(), **hidden), {**on_choices, "critic": valuer(shared)}
    yield (
        "discrete-sac",
        "DiscreteSAC",
        CHOICE,
        chooser(net(), softmax_output=False),
        {"critics": lambda: valuer(net(), 5)},
    )
    yield (
        "ppo-mujoco",
        "PPO",
        TORQUE,
        gaussian(net(**tanh), unbounded=True),
        {**on_policy, "critic": critic()},
    )
    yield "ppo-bounded", "PPO", TORQUE, gaussian(net(), max_action=2.0), {**on_policy, "critic": critic()}
    yield (
        "reinforce",
        "Reinforce",
        TORQUE,
        gaussian(net(**tanh), unbounded=True),
        {**on_policy, "action_bound_method": "tanh"},
    )
    twins = {"critics": partial(critic, 2)}
    yield "ddpg", "DDPG", TORQUE, deterministic(), {**twins, "action_scaling": False}
    yield "td3", "TD3", TORQUE, deterministic(max_action=2.0), twins
    yield "sac", "SAC", TORQUE, gaussian(net(), unbounded=True, conditioned_sigma=True), twins
    if sys.argv[1:] and IS_SPLIT:
        from tianshou.env.atari import atari_network as atari

        screen = {"c": 4, "h": 84, "w": 84, "action_shape": [5]}
        seeing = atari.ScaledObsInputActionReprNet(
            atari.DQNet(**screen, features_only=True, output_dim_added_layer=16)
        )
        yield "atari-dqn", "DQN", CHOICE, atari.DQNet(**screen), {}
        yield "atari-rainbow", "RainbowDQN", CHOICE, atari.RainbowNet(**screen, num_atoms=7), {"num_atoms": 7}
        yield "atari-qrdqn", "QRDQN", CHOICE, atari.QRDQNet(**screen, num_quantiles=7), {"num_quantiles": 7}
        yield "atari-ppo", "PPO", CHOICE, chooser(seeing), {**on_choices, "critic": valuer(seeing)}


def assemble(algorithm, space, network, options):
    module, policy_class, old_class = CLASSES[algorithm]
    if IS_SPLIT:
        from tianshou.algorithm.optim import AdamOptimizerFactory

    def optimiser(*modules):
        return AdamOptimizerFactory() if IS_SPLIT else torch.optim.Adam(nn.ModuleList(modules).parameters())

    offered = {"model": network, "actor": network, "action_space": space, "target_update_freq": 5, **options}
    offered |= dict.fromkeys(
        ("optim", "actor_optim", "policy_optim"), optimiser(network, *filter(None, [options.get("critic")]))
    )
    if "fraction_model" in options:
        offered["fraction_optim"] = optimiser(options["fraction_model"])
        options["fraction_model"].net.weight.data.normal_(0, 0.3)
    if "critics" in options:
        for names in (("critic", "critic1"), ("critic2",)):
            one = options["critics"]()
            offered |= {
                key: value
                for name in names
                for key, value in ((name, one), (f"{name}_optim", optimiser(one)))
            }
    if not IS_SPLIT:
        own = inspect.signature(getattr(tianshou.policy, old_class).__init__).parameters
        shared = (
            "action_space",
            "action_scaling",
            "action_bound_method",
            "deterministic_eval",
            "target_update_freq",
        )
        is_q = "target_update_freq" in own or algorithm in ("C51", "RainbowDQN")
        passed = {*own, *shared[: 4 + is_q], *options} | ({"model", "optim"} if is_q else set())
        passed -= {"critics", *(() if "dist_fn" in options or algorithm == "SAC" else ["deterministic_eval"])}
        policy = getattr(tianshou.policy, old_class)(
            **{key: offered[key] for key in passed if key in offered}
        )
        return policy, policy

    def call(kind):
        return kind(**{key: offered[key] for key in inspect.signature(kind).parameters if key in offered})

    offered["policy"] = call(getattr(getattr(tianshou.algorithm.modelfree, module), policy_class))
    return call(getattr(tianshou.algorithm, algorithm)), offered["policy"]


def update(trainer, policy, states, space, is_on_policy):
    buffer = ReplayBuffer(16)
    for step, state in enumerate(states[:16]):
        ends = {"terminated": step % 8 == 7, "truncated": False}
        buffer.add(Batch(obs=state, act=space.sample(), rew=1.0, obs_next=states[step + 1], info={}, **ends))
    policy.is_within_training_step = True
    sizes = {"batch_size": 8, "repeat": 1} if is_on_policy else {}
    trainer.update(
        buffer=buffer, **sizes, **({} if IS_SPLIT and sizes else {"sample_size": 0 if sizes else 8})
    )
    policy.is_within_training_step = False


def actions_of(policy, states):
    with torch.no_grad():
        return policy.map_action(to_numpy(policy(Batch(obs=states, info={})).act))


def files_of(name, algorithm, space, network, options):
    random = np.random.default_rng(0)
    states = random.normal(1, 2, (24, 4)).astype(np.float32)
    if "atari" in name:
        states = random.integers(0, 256, (24, 1, 7, 7), np.uint8).repeat(4, 1).repeat(12, 2).repeat(12, 3)
    trainer, policy = assemble(algorithm, space, network, options)
    update(trainer, policy, states, space, "dist_fn" in options)
    # One update leaves the networks with nearly the same action everywhere.
    trainer.eval()
    for _ in range(30):
        for weight in network.parameters():
            weight.data += torch.randn_like(weight) * (weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.05)
        if len(np.unique(actions_of(policy, states))) > 2:
            break
    saved, seen = trainer.state_dict(), states
    if name == "ppo-mujoco":
        (statistics := RunningMeanStd(clip_max=1.5)).update(states)
        saved, seen = {"model": saved, "obs_rms": statistics}, statistics.norm(states)
    did = {"observations": states, "best": actions_of(policy, seen)}
    if name in ("ppo-mujoco", "ppo-bounded", "sac", "a2c"):
        policy._deterministic_eval = policy.deterministic_eval = False
        did["sampled"] = actions_of(policy, seen[:1].repeat(400, 0))
    np.savez(stream := io.BytesIO(), **did)
    yield "reference.npz", stream.getvalue()
    is_whole = (name in WHOLE or sys.argv[1:]) and name != "ppo-mujoco"
    for file, content in {"policy.pth": saved, **({"whole.pt": trainer} if is_whole else {})}.items():
        torch.save(content, stream := io.BytesIO())
        yield file, stream.getvalue()


if __name__ == "__main__":
    torch.manual_seed(0)
    target = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    with zipfile.ZipFile(target / f"{VERSION}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for agent in agents():
            if sys.argv[1:] or agent[0] in KEPT[VERSION]:
                for file, content in files_of(*agent):
                    archive.writestr(f"{agent[0]}/{file}", content)
