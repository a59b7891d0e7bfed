"""Describes the chosen agent, and asks how it is to plan."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from rollscope.checkpoints.card import Card, Doubt, EnvHint, Workload
from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.questions import Questions
from rollscope.envs.spaces import Layout
from rollscope.errors import USE_OWN_CODE, BadInput, Notice
from rollscope.files.bundle import Bundle
from rollscope.formats.tdmpc2 import runs, tasks
from rollscope.formats.tdmpc2.layouts import PRERELEASE, AgentWeights, read_model
from rollscope.formats.tdmpc2.settings import PRESETS, ask_settings
from rollscope.policies.protocol import Policy, Setup

_PLANNING = ("planner", "num_samples", "num_elites", "num_pi_trajs", "iterations", "horizon", "temperature")
_PRERELEASE = Doubt(
    "The file predates TD-MPC2's first release, and its activations may differ from the release's.",
    USE_OWN_CODE,
)


class TdMpc2(Format):
    name = "tdmpc2"
    title = "TD-MPC2"
    upload = "final.pt or <task>-<seed>.pt, or the run's folder with models/ and eval.csv"

    def find(self, bundle: Bundle) -> list[Found]:
        return runs.find_runs(bundle)

    def beside(self, path: Path) -> Iterable[Path]:
        return runs.log_beside(path)

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        file, step, snapshots = runs.choose_saved(bundle, questions)
        try:
            model = read_model(file)
        except BadInput as error:
            if not snapshots:
                raise
            saved = ", ".join(snapshot.value for snapshot in snapshots)
            raise BadInput(
                f"{error} The run has others to choose with --set checkpoint=…: {saved}."
            ) from error
        observations: Layout | None = None
        actions: Layout | None = None
        task = None
        if len(model.embeddings):
            task = tasks.ask_task(questions, model)
            env = EnvHint(task, "the task setting") if task and task in tasks.task_names(model) else None
        else:
            observations, actions = Layout.box(*model.observation_shape), Layout.box(model.actions)
            env = tasks.guess_env(bundle.full_path(file), observations, actions)
        settings = ask_settings(questions, model)
        workload: Workload = "planner" if settings.search else "convolution" if model.pixels else "small"

        def build(setup: Setup) -> Policy:
            from rollscope.formats.tdmpc2.policies import build_policy

            return build_policy(model, settings, task, setup)

        card = Card(
            "TD-MPC2",
            "TD-MPC2" if settings.search else "TD-MPC2 (policy prior)",
            observations,
            actions,
            model.parameters,
            env=env,
            details=_details(model),
            warnings=_warnings(model, questions),
            snapshots=snapshots,
            step=step,
            workload=workload,
            presets=PRESETS,
            diagnostics="value estimate",
            doubts=(_PRERELEASE,) * (model.layout == PRERELEASE),
            departure="Its planner was set otherwise" * any(map(questions.answered, _PLANNING)),
        )
        return Reading(card, build)


def _details(model: AgentWeights) -> tuple[tuple[str, str], ...]:
    sizes = f"latent {model.latent}, width {len(model.prior[0].bias)}, {len(model.q_members)} Q members"
    rows = [
        ("World model", sizes + (", a termination head" if model.termination else "")),
        ("Key layout", model.layout),
    ]
    if count := len(model.embeddings):
        name = f"mt{count}" if tasks.task_names(model) else f"{count} tasks"
        spaces = f"up to {model.observation_shape[0]} observations and {model.actions} actions"
        rows.append(("Tasks", f"{name}, with {spaces}"))
    return tuple(rows)


def _warnings(model: AgentWeights, questions: Questions) -> tuple[Notice, ...]:
    warnings = []
    if model.layout == PRERELEASE:
        message = (
            "This file predates TD-MPC2's first release. It runs with the release's activations, which is "
            "unconfirmed for such files: compare the return with the published one."
        )
        warnings.append(Notice("unconfirmed-layout", message))
    if model.unused:
        found = f"The file also holds {', '.join(model.unused[:6])}, which TD-MPC2's model does not have."
        questions.confirm(
            "unused_weights", f"{found} It can be played only if the agent does not act with them.", "ignore"
        )
        message = f"{found} As you chose, it ran without them."
        warnings.append(Notice("unused-weights", message))
    return tuple(warnings)
