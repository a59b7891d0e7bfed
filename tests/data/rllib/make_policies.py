"""Checkpoints of RLlib's Policy API, with what its own sampler did: `python make_policies.py [CASE...]`."""

import copy
import importlib

import ray
import toy
from ray.rllib.models import ModelCatalog
from ray.rllib.utils.filter import MeanStdFilter
from ray.tune.logger import UnifiedLogger
from recording import record, scrambled, seeds

VERSION = tuple(int(part) for part in ray.__version__.split(".")[:2])
SMALL = {"fcnet_hiddens": [7, 7]}
CONV = {"conv_filters": [[3, [4, 4], 2], [4, [3, 3], 2], [6, [3, 3], 1]]}
IMAGE = "image-11-12-2"
LSTM = {"use_lstm": True, "lstm_cell_size": 5}
if VERSION < (1, 1):
    LSTM["lstm_use_prev_action_reward"] = True
else:
    LSTM.update(lstm_use_prev_action=True, lstm_use_prev_reward=True)
ATTENTION = {
    "use_attention": True,
    "attention_num_transformer_units": 2,
    "attention_dim": 6,
    "attention_num_heads": 2,
    "attention_head_dim": 4,
    "attention_memory_inference": 3,
    "attention_memory_training": 3,
    "attention_position_wise_mlp_dim": 5,
    "attention_use_n_prev_actions": 2,
    "attention_use_n_prev_rewards": 3,
}
ACTOR, CRITIC = ("policy_model", "Q_model") if VERSION < (2, 0) else ("policy_model_config", "q_model_config")
SAC = {"algorithm": "SAC", ACTOR: SMALL, CRITIC: SMALL}
DQN = {"algorithm": "DQN", "hiddens": [6], "model": SMALL}
ATOMS = {"num_atoms": 5, "v_min": -1.0, "v_max": 3.0}
FILTER = {"observation_filter": "MeanStdFilter"}

KINDS = {
    "ppo": {"model": {"fcnet_hiddens": [7, 7, 7]}},
    "shared": {"does": "torque", "model": {**SMALL, "vf_share_layers": True, "fcnet_activation": "swish"}},
    "free-log-std": {"does": "torque", "model": {**SMALL, "free_log_std": True, "fcnet_activation": "relu"}},
    "clipped": {"does": "torque", "normalize_actions": False, "clip_actions": True, "model": SMALL},
    "post-layers": {
        "does": "multi",
        "model": {**SMALL, "post_fcnet_hiddens": [5], "fcnet_activation": "elu"},
    },
    "one-hot": {"sees": "discrete", "model": SMALL},
    "multi-one-hot": {"sees": "multi", "model": SMALL},
    "dict": {"sees": "dict", "model": SMALL, **FILTER},
    "tuple": {"sees": "tuple", "model": SMALL},
    "ram": {"sees": "ram", "model": SMALL},
    "filter": {"model": SMALL, **FILTER},
    "matrix": {"sees": "matrix", "model": SMALL},
    "mixed": {"sees": "mixed", "model": {**SMALL, **CONV, "post_fcnet_hiddens": [5]}},
    "vision": {"sees": IMAGE, "model": CONV},
    "vision-post": {"sees": IMAGE, "model": {**CONV, "post_fcnet_hiddens": [5, 4]}},
    "vision-lstm": {"sees": IMAGE, "model": {**CONV, **LSTM}},
    "lstm": {"model": {**SMALL, **LSTM}, "clip_rewards": True},
    "lstm-torque": {"does": "torque", "model": {**SMALL, **LSTM}},
    "lstm-multi": {"does": "multi", "model": {**SMALL, **LSTM, "vf_share_layers": True}},
    "attention": {"model": {**SMALL, **ATTENTION}},
    "attention-plain": {"model": {**SMALL, **{k: v for k, v in ATTENTION.items() if "prev" not in k}}},
    "attention-torque": {"does": "torque", "model": {**SMALL, **ATTENTION}},
    "frames": {"model": {"custom_model": "frames", "custom_model_config": {"num_frames": 3}}},
    "impala": {"algorithm": "IMPALA", "model": SMALL},
    "pg": {"algorithm": "PG", "model": SMALL},
    "dqn-dueling": DQN,
    "dqn-plain": {**DQN, "dueling": False},
    "dqn-headless": {**DQN, "dueling": False, "hiddens": []},
    "dqn-atoms": {**DQN, **ATOMS, "dueling": False},
    "dqn-dueling-atoms": {**DQN, **ATOMS, "hiddens": [6, 6]},
    "dqn-noisy": {**DQN, **ATOMS, "noisy": True},
    "dqn-vision": {**DQN, "sees": IMAGE, "model": {**SMALL, **CONV}},
    "sac": {**SAC, "does": "torque"},
    "sac-discrete": SAC,
    "ddpg": {"algorithm": "DDPG", "does": "torque", "actor_hiddens": [7], "critic_hiddens": [7]},
    "vision-84": {"sees": "image-84-84-4"},
    "dqn-84": {"algorithm": "DQN", "sees": "image-84-84-4"},
}
CASES = {
    f"{kind}-{framework}": {**case, "framework": framework}
    # Eager mode cannot be switched off again, so it comes last.
    for framework in ("torch", "tf", "tf2")
    for kind, case in KINDS.items()
}
# Ray 2.6 and 2.7 made this PPO's default: an RLModule inside a Policy.
MODULE = {"framework": "torch", "_enable_new_api_stack": True}
CASES["module-torch"] = {**MODULE, "does": "torque", "model": {**SMALL, "post_fcnet_hiddens": [5]}}
CASES["module-lstm-torch"] = {**MODULE, "model": {**SMALL, "use_lstm": True, "lstm_cell_size": 5}}
CASES["module-tf2"] = {**MODULE, "framework": "tf2", "model": SMALL}


def algorithm_class(name):
    package = "agents" if VERSION < (2, 0) else "algorithms"
    registry = importlib.import_module(f"ray.rllib.{package}.registry")
    if VERSION >= (2, 2):
        registry = importlib.import_module("ray.tune.registry")
    names = ("get_trainable_cls", "get_algorithm_class", "get_trainer_class", "get_agent_class")
    return next(getattr(registry, one) for one in names if hasattr(registry, one))(name)


def run(case, folder):
    config = copy.deepcopy(case)
    name = config.pop("algorithm", "PPO")
    config.update(
        env=toy.Toy,
        env_config={"sees": config.pop("sees"), "does": config.pop("does")},
        num_workers=0,
        num_gpus=0,
        explore=False,
        batch_mode="complete_episodes" if name != "IMPALA" else "truncate_episodes",
        rollout_fragment_length=toy.STEPS,
    )
    if config.get("model", {}).get("custom_model"):
        models = importlib.import_module("ray.rllib.examples.models.trajectory_view_utilizing_models")
        prefix = "Torch" if config["framework"] == "torch" else ""
        ModelCatalog.register_custom_model("frames", getattr(models, prefix + "FrameStackingCartPoleModel"))
    if VERSION < (1, 2) and "vf_share_layers" in config.get("model", {}):
        config["vf_share_layers"] = True
    # As under Tune, the params files get only the settings that were given.
    given = copy.deepcopy(config)
    algorithm = algorithm_class(name)(config, logger_creator=lambda _: UnifiedLogger(given, str(folder)))
    policy, worker = algorithm.get_policy(), algorithm.workers.local_worker()
    if config.get("_enable_new_api_stack"):
        # Advantages need values, which a module computes only when it explores.
        policy.postprocess_trajectory = lambda batch, *_, **__: batch
    worker.sample()
    learning = MeanStdFilter.__call__
    MeanStdFilter.__call__ = lambda self, x, update=True: learning(self, x, update=False)
    for seed in seeds():
        policy.set_weights(scrambled(policy.get_weights(), seed))
        if config.get("noisy") and config["framework"] == "tf2":
            for variable in policy.model.variables():
                variable.assign(variable * float("sigma" not in variable.name))
        # The next episode's first step is already under way, so the one after it is recorded.
        worker.sample()
        batch = worker.sample()
    MeanStdFilter.__call__ = learning
    batch = getattr(batch, "policy_batches", {"default_policy": batch})["default_policy"]
    if "action_dist_inputs" not in batch:
        batch = policy.compute_actions(batch["obs"], explore=False)[2]
    algorithm.save(str(folder / "checkpoint_000000") if VERSION >= (2, 7) else None)
    algorithm.stop()
    outputs = batch["action_dist_inputs"]
    return outputs.reshape(-1, outputs.shape[-1])[: toy.STEPS]


if __name__ == "__main__":
    record(CASES, run)
