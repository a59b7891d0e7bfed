"""Which runs a stranger may start."""

from __future__ import annotations

import re
from typing import Any

from rollscope.errors import BadInput
from rollscope.workspace import Admission, EnvSpec, RunSpec, Workspace, is_listed
from rollscope_dashboard.access.hosted import disk
from rollscope_dashboard.access.hosted.limits import Limits

# Arguments that change a task and nothing else. Others name files (`xml_file`) or open windows.
SAFE_ARGUMENTS = frozenset(
    [
        "continuous",
        "ctrl_cost_weight",
        "difficulty",
        "discrete",
        "domain_randomize",
        "enable_wind",
        "exclude_current_positions_from_observation",
        "forward_reward_weight",
        "frameskip",
        "full_action_space",
        "g",
        "goal",
        "goal_velocity",
        "gravity",
        "hardcore",
        "healthy_reward",
        "is_slippery",
        "lap_complete_percent",
        "map_name",
        "mode",
        "obs",
        "obs_type",
        "repeat_action_probability",
        "reset_noise_scale",
        "reward_type",
        "sutton_barto_reward",
        "terminate_when_unhealthy",
        "turbulence_power",
        "use_contact_forces",
        "wind_power",
    ]
)
_WORD = re.compile(r"[\w-]{1,32}", re.ASCII)
_ELSEWHERE = "On your own machine Rollscope has no such limit."


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) <= 2 and all(isinstance(one, int) for one in value)
    return bool(_WORD.fullmatch(value)) if isinstance(value, str) else isinstance(value, int | float | None)


class VisitorAdmission(Admission):
    def __init__(self, workspace: Workspace, limits: Limits) -> None:
        self._workspace, self._limits = workspace, limits

    def check_env(self, env: EnvSpec) -> None:
        if not is_listed(env.id):
            raise BadInput(f"{env.id} is not one of the environments that this server offers. {_ELSEWHERE}")
        for key, value in env.args.items():
            if key not in SAFE_ARGUMENTS or not _is_plain(value):
                raise BadInput(
                    f"The environment argument {key}={value!s:.40} is not allowed here. {_ELSEWHERE}"
                )

    def most_episodes(self, horizon: int) -> int:
        return int(min(self._limits.episodes, self._limits.steps // horizon))

    def check_run(self, spec: RunSpec) -> None:
        limits = self._limits
        if spec.episodes > limits.episodes:
            raise BadInput(f"A run can have at most {limits.episodes:,.0f} episodes here. {_ELSEWHERE}")
        if spec.episodes * spec.horizon > limits.steps:
            raise BadInput(
                f"{spec.episodes:,} episodes of up to {spec.horizon:,} steps exceed the {limits.steps:,.0f} "
                f"steps that a run can have here. Lower the episodes or the horizon. {_ELSEWHERE}"
            )

    def check_room(self, runs: int) -> None:
        if len(self._workspace.results.active()) + runs > self._limits.queued_runs:
            way_out = (
                ", or wait for some to finish"
                if runs <= self._limits.queued_runs
                else f" than these {runs:,}"
            )
            raise BadInput(
                f"You can have at most {self._limits.queued_runs:,.0f} runs waiting here. "
                f"Start fewer{way_out}."
            )
        disk.free_bytes(self._workspace, self._limits)

    def check_recording(self) -> None:
        disk.check_recording(self._workspace, self._limits)
