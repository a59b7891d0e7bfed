"""RLModule checkpoints, with what RLlib's own env runner did: `python make_modules.py [CASE...]`."""

import numpy as np
import ray
import toy
from ray.rllib.connectors import env_to_module as connectors
from ray.rllib.connectors.env_to_module.frame_stacking import FrameStackingEnvToModule
from ray.rllib.utils.filter import MeanStdFilter
from ray.tune.registry import get_trainable_cls
from recording import record, scrambled, seeds

VERSION = tuple(int(part) for part in ray.__version__.split(".")[:2])
HEAD = "post_fcnet_" if VERSION < (2, 38) else "head_fcnet_"
SMALL = {"fcnet_hiddens": [7, 7]}
DEEP = {**SMALL, HEAD + "hiddens": [5], "fcnet_activation": "silu"}
CONV = {"conv_filters": [[3, 4, 2], [4, [3, 3], 1, "valid"]], HEAD + "hiddens": [5]}
LSTM = {"use_lstm": True, "lstm_cell_size": 5, "max_seq_len": 4}
ATOMS = {"num_atoms": 5, "v_min": -1.0, "v_max": 3.0}
CONNECTORS = {
    "filter": lambda: connectors.MeanStdFilter(clip_by_value=1.2),
    "flatten": connectors.FlattenObservations,
    "history": lambda: connectors.PrevActionsPrevRewards(n_prev_actions=2, n_prev_rewards=3),
    "stack": lambda: FrameStackingEnvToModule(num_frames=3),
}
CASES = {
    "ppo": {"does": "multi", "model": DEEP},
    "free-log-std": {"does": "torque", "model": {**SMALL, "free_log_std": True, "vf_share_layers": False}},
    "layer-norm": {"model": {**DEEP, "fcnet_use_layernorm": True, "head_fcnet_use_layernorm": True}},
    "lstm": {"model": {**SMALL, **LSTM}},
    "lstm-history": {"model": {**SMALL, **LSTM}, "connectors": ["history", "flatten"]},
    "filter-history": {"model": SMALL, "connectors": ["filter", "history", "flatten"]},
    "vision": {"sees": "frame", "model": CONV, "connectors": ["stack"]},
    "vision-default": {"sees": "frame", "model": {}},
    "vision-lstm": {"sees": "frame", "model": {**CONV, **LSTM}},
    "filter": {"does": "torque", "model": SMALL, "connectors": ["filter"]},
    "dict": {"sees": "dict", "model": SMALL, "connectors": ["flatten"]},
    "one-hot": {"sees": "discrete", "model": SMALL, "connectors": ["flatten", "filter"]},
    "appo": {"algorithm": "APPO", "model": SMALL},
    "impala": {"algorithm": "IMPALA", "model": SMALL},
    "dqn-dueling": {"algorithm": "DQN", "model": DEEP},
    "dqn-plain": {"algorithm": "DQN", "model": SMALL, "training": {"dueling": False}},
    "dqn-dueling-atoms": {"algorithm": "DQN", "model": DEEP, "training": ATOMS},
    "sac": {"algorithm": "SAC", "does": "torque", "model": DEEP},
    "sac-discrete": {"algorithm": "SAC", "model": SMALL},
    "two-policies": {"model": SMALL, "connectors": ["filter"], "agents": 2},
}


def run(case, folder):
    steps = [CONNECTORS[name] for name in case.get("connectors", ())]
    config = (
        get_trainable_cls(case.get("algorithm", "PPO"))
        .get_default_config()
        .environment(toy.Toy, env_config={"sees": case["sees"], "does": case["does"]})
        .env_runners(num_env_runners=0, num_envs_per_env_runner=1)
        .training(**case.get("training", {}))
        .rl_module(**{"model_config_dict" if VERSION < (2, 38) else "model_config": case["model"]})
    )
    if VERSION < (2, 22):
        from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

        config.experimental(_enable_new_api_stack=True).env_runners(env_runner_cls=SingleAgentEnvRunner)
    else:
        config.api_stack(enable_rl_module_and_learner=True, enable_env_runner_and_connector_v2=True)
        config.learners(num_learners=0)
    if VERSION < (2, 38) and case.get("algorithm") in ("DQN", "SAC"):
        config.training(replay_buffer_config={"type": "EpisodeReplayBuffer"})
    if "agents" in case:
        from ray.rllib.env.multi_agent_env import make_multi_agent

        steps = [lambda: connectors.MeanStdFilter(multi_agent=True)]
        config.environment(make_multi_agent(toy.Toy), env_config={**config.env_config, "num_agents": 2})
        config.multi_agent(policies={"p0", "p1"}, policy_mapping_fn=lambda agent, *_, **__: f"p{agent}")
    if steps:
        config.env_runners(env_to_module_connector=lambda *_, **__: [step() for step in steps])
    algorithm = config.build()
    runner = algorithm.env_runner if VERSION > (2, 30) else algorithm.workers.local_worker()
    learner = algorithm.learner_group._learner.module["p1" if "agents" in case else "default_policy"]
    acting = runner.module["p1"] if "agents" in case else runner.module
    runner.sample(num_episodes=2, explore=False)

    outputs = []
    forward, learning = acting.forward_inference, MeanStdFilter.__call__

    def listen(batch, **options):
        result = forward(batch, **options)
        if case.get("algorithm") == "DQN":
            shown = (getattr(acting, "compute_q_values", None) or acting._qf)(batch)["qf_preds"]
        else:
            shown = result["action_dist_inputs"]
        outputs.append(np.ravel(shown.detach()))
        return result

    acting.forward_inference = listen
    MeanStdFilter.__call__ = lambda self, x, update=True: learning(self, x, update=False)
    for seed in seeds():
        learner.set_state(scrambled(learner.get_state(), seed))
        state = learner.get_state()
        if VERSION < (2, 22):
            # A module for inference alone has no critic, and another name for its encoder.
            state = {key: state[key.replace(".encoder.", ".actor_encoder.")] for key in acting.get_state()}
        acting.set_state(state)
        outputs.clear()
        runner.sample(num_episodes=1, explore=False)
    MeanStdFilter.__call__ = learning
    algorithm.save(str(folder / "checkpoint_000000"))
    algorithm.stop()
    return outputs[: toy.STEPS]


if __name__ == "__main__":
    record(CASES, run)
