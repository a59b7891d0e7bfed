"""Where a server can refuse work that the engine could do."""

from __future__ import annotations

from rollscope.envs.spec import EnvSpec
from rollscope.rollout.spec import MOST_EPISODES, RunSpec


class Admission:
    """Admits everything. A hosted server overrides these to raise `BadInput`."""

    def check_env(self, env: EnvSpec) -> None:
        """Before the environment is built."""

    def most_episodes(self, horizon: int) -> int:
        """Defaults and suggestions stay within it."""
        return MOST_EPISODES

    def check_run(self, spec: RunSpec) -> None:
        pass

    def check_room(self, runs: int) -> None:
        """Before that many runs join the queue."""

    def check_recording(self) -> None:
        """Before a video or traces are made, which anyone with a link can ask for."""
