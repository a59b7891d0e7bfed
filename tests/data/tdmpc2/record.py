"""Saves tiny untrained agents with TD-MPC2's own code, and records two planner calls of each.

Run it with upstream's `tdmpc2/` folder (commit e9f5932) on PYTHONPATH, and tensordict installed.
"""

from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
from common.world_model import WorldModel
from tdmpc2 import TDMPC2

HERE = Path(__file__).parent
SHARED = {
    **{"mpc": True, "iterations": 2, "num_samples": 32, "num_elites": 6, "num_pi_trajs": 4, "horizon": 3},
    **{"min_std": 0.05, "max_std": 2, "temperature": 0.5, "log_std_min": -10, "log_std_max": 2},
    **{"num_bins": 21, "vmin": -10, "vmax": 10, "simnorm_dim": 8, "dropout": 0.01, "num_q": 3},
    **{"num_enc_layers": 2, "enc_dim": 12, "mlp_dim": 12, "latent_dim": 16, "num_channels": 2},
    **{"obs": "state", "episodic": False, "multitask": False, "task_dim": 0},
}
# mt80 is run on its task 12, cup-catch, which has 8 observations and 2 actions.
VARIANTS = {
    "pixels": {"obs": "rgb", "obs_shape": {"rgb": (9, 64, 64)}, "latent_dim": 32, "action_dim": 1},
    "episodic": {"episodic": True, "obs_shape": {"state": (17,)}, "action_dim": 6},
    "mt80": {
        **{"multitask": True, "tasks": range(80), "task_dim": 8, "obs_shape": {"state": (39,)}},
        **{"action_dim": 6, "action_dims": [2 if task == 12 else 4 for task in range(80)]},
    },
}


def make_agent(cfg):
    """Without its constructor, which wants a GPU and builds optimisers."""
    agent = TDMPC2.__new__(TDMPC2)
    torch.nn.Module.__init__(agent)
    # Upstream keeps its encoders in a default argument, where those of the last agent linger.
    with mock.patch("common.layers.enc.__defaults__", ({},)):
        agent.cfg, agent.device, agent.model = cfg, torch.device("cpu"), WorldModel(cfg).eval()
    agent.discount = torch.full((80,), 0.99) if cfg.multitask else 0.99
    agent._prev_mean = torch.zeros(cfg.horizon, cfg.action_dim)
    return agent


def recording(function, results):
    def record(*args, **kwargs):
        result = function(*args, **kwargs)
        results.append(result.numpy().copy())
        return result

    return record


def record(name, cfg):
    torch.manual_seed(2)
    agent = make_agent(cfg)
    for parameter in agent.model.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    if cfg.episodic:
        # So that some imagined sequences end and others do not.
        z = agent.model.encode(torch.randn(256, *cfg.obs_shape["state"]), None)
        z = agent.model.next(z, torch.randn(256, cfg.action_dim).sign(), None)
        agent.model._termination[-1].bias.data -= agent.model.termination(z, None, True).quantile(0.7)
    agent.save(HERE / f"{name}.pt")
    rows, rng = defaultdict(list), np.random.default_rng(0)
    for call in range(2):
        if name == "pixels":
            observation = rng.integers(256, size=(9, 16, 16), dtype=np.uint8).repeat(4, 1).repeat(4, 2)
        else:
            observation = rng.standard_normal(cfg.obs_shape["state"], np.float32)
            observation[8:] *= not cfg.multitask
        drawn, values = defaultdict(list), []
        with ExitStack() as patches:
            for draw in ("randn", "randn_like", "randperm", "randint"):
                patches.enter_context(
                    mock.patch.object(torch, draw, recording(getattr(torch, draw), drawn[draw]))
                )
            patches.enter_context(
                mock.patch.object(agent, "_estimate_value", recording(agent._estimate_value, values))
            )
            task = torch.tensor([12]) if cfg.multitask else None
            agent._plan(torch.from_numpy(observation)[None], t0=call == 0, eval_mode=True, task=task)
        for key, value in {
            "obs": observation,
            "shift": np.ravel(drawn["randint"]),
            "prior_noise": drawn["randn_like"][: cfg.horizon],
            "sample_noise": drawn["randn"],
            "terminal_noise": drawn["randn_like"][cfg.horizon :],
            "q_members": np.array(drawn["randperm"])[:, :2],
            "value": np.array(values)[..., 0],
            "mean": agent._prev_mean.numpy().copy(),
        }.items():
            rows[f"plan_{key}"].append(value)
    np.savez_compressed(HERE / f"{name}.npz", **rows)


if __name__ == "__main__":
    for name, changes in VARIANTS.items():
        record(name, SimpleNamespace(**{**SHARED, **changes}))
