"""Chooses one of a run's policies and describes it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rollscope.checkpoints.card import Card, EnvHint, Recorded, Snapshot
from rollscope.checkpoints.env_names import guess_env
from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.snapshots import choose_snapshot, highest
from rollscope.checkpoints.weights import count
from rollscope.envs import catalogue
from rollscope.envs.families import point_goal
from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput, Notice
from rollscope.files.bundle import Bundle, File
from rollscope.formats.mlagents import results
from rollscope.formats.mlagents.network import Actor, Signature
from rollscope.formats.mlagents.policy import MASK_KEY, action_layout, build_policy, observation_layout
from rollscope.formats.mlagents.records import Records, read_records
from rollscope.formats.mlagents.results import BehaviourRun
from rollscope.formats.mlagents.saved_files import Saved, parse_name
from rollscope.formats.mlagents.snapshots import PolicyFiles, list_policies, read_first
from rollscope.policies.protocol import Policy, Setup
from rollscope.stats.agreement import Sample

_TRAINERS = {"ppo": "PPO", "sac": "SAC", "poca": "MA-POCA", "ppo_transfer": "PPO_Transfer"}


class MLAgents(Format):
    name = "mlagents"
    title = "Unity ML-Agents"
    upload = "the results folder, or its .onnx, .pt or frozen_graph_def.pb file"
    extras = "statistics"
    owns_its_folders = True

    def find(self, bundle: Bundle) -> list[Found]:
        return results.find_runs(bundle)

    def beside(self, path: Path) -> Iterable[Path]:
        return results.beside(path)

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        run = _only_run(bundle)
        records = read_records(bundle, run.behaviour)
        policies = list_policies(run, bundle)
        damaged = _damaged(run, bundle)
        lost = _lost(damaged, policies)
        chosen = _choose(policies, records, lost, questions)
        saved, network = read_first(chosen.files, run, bundle)
        signature = network.signature
        masked, raw_mean = _ask_masks(signature, questions), _ask_raw_mean(signature, questions)
        observations, actions = observation_layout(signature, masked), action_layout(signature)

        def build(setup: Setup) -> Policy:
            used = network
            # onnxruntime's usual build has no GPU support, but torch has.
            if setup.device != "cpu" and not signature.others:
                by_torch = sorted(chosen.files, key=lambda one: one.kind != "torch")
                used = read_first(by_torch, run, bundle)[1]
            return build_policy(used, setup, masked=masked, raw_mean=raw_mean)

        card = Card(
            self.title,
            _algorithm(network, records),
            observations,
            actions,
            parameters=count(network.weights),
            env=_guess_env(run, saved, bundle, observations, actions),
            normalisation="running mean and variance, inside the policy" if signature.normalised else "none",
            details=tuple(_details(run, saved, signature, records)),
            warnings=tuple(_warnings(damaged, policies, chosen, signature)),
            snapshots=tuple(Snapshot(one.value, one.step) for one in policies)
            if len(policies) > 1 or lost
            else (),
            step=chosen.step,
            records=_recorded(records, chosen),
        )
        return Reading(card, build)


def _only_run(bundle: Bundle) -> BehaviourRun:
    runs = results.runs_in(bundle)
    with_weights = [run for run in runs if any(saved.kind != "graph" for saved in run.saved)]
    if len(with_weights) != 1:
        raise BadInput(f"These files hold {len(with_weights)} ML-Agents policies. Add each one on its own.")
    run = with_weights[0]
    graphs = [saved for other in runs if other is not run for saved in other.saved]
    return BehaviourRun(run.behaviour, run.folder, (*run.saved, *graphs))


def _damaged(run: BehaviourRun, bundle: Bundle) -> list[File]:
    read = {saved.file for saved in run.saved}
    return [file for file in bundle if file not in read and results.is_named_as_policy(file, run.behaviour)]


def _lost(damaged: Sequence[File], policies: Sequence[PolicyFiles]) -> str | None:
    """The name of a damaged file that is later than every sound one."""
    if policies[-1].step is None:
        return None
    return next((file.name.name for file in damaged if (parse_name(file)[1] or 0) > policies[-1].step), None)


def _recorded(records: Records, chosen: PolicyFiles) -> tuple[Recorded, ...]:
    if chosen.step not in records.rewards or chosen.step is None:
        return ()
    origin = f"the training reward at step {chosen.step:,} in training_status.json"
    return (Recorded(Sample(records.rewards[chosen.step]), origin, "training"),)


def _choose(
    policies: Sequence[PolicyFiles], records: Records, lost: str | None, questions: Questions
) -> PolicyFiles:
    if len(policies) == 1 and not lost:
        return policies[0]
    return choose_snapshot(
        questions,
        {one.value: one for one in policies},
        best=highest({one.value: records.rewards.get(one.step) for one in policies if one.step is not None}),
        best_by="the mean reward in training",
        best_needs="run_logs/training_status.json",
        lost=lost,
    )


def _ask_masks(signature: Signature, questions: Questions) -> bool:
    if not signature.branches or signature.others:
        return False
    help = f"Whether every action is allowed, or the observation's {MASK_KEY} says which are."
    return questions.choose("masks", help, ("none", "observation"), "none") == "observation"


def _ask_raw_mean(signature: Signature, questions: Questions) -> bool:
    """PPO's deterministic output equals its sample without noise, so only SAC has a choice."""
    if not (signature.squashed and signature.raw_mean):
        return False
    help = "SAC's deterministic action: the raw mean, as ML-Agents has it, or its tanh, like the samples."
    return questions.choose("mean", help, ("raw", "tanh"), "raw") == "raw"


def _algorithm(network: Actor, records: Records) -> str:
    if records.trainer:
        return _TRAINERS.get(records.trainer.lower(), records.trainer)
    if any(key.startswith("encoding/latent/") for key in network.weights):
        return "SAC_Transfer" if network.signature.squashed else "PPO_Transfer"
    if not network.signature.continuous:
        return "PPO or SAC"
    return "SAC" if network.signature.squashed else "PPO"


def _guess_env(
    run: BehaviourRun, saved: Saved, bundle: Bundle, observations: Layout, actions: Layout
) -> EnvHint | None:
    """No file of ML-Agents records the environment, let alone its observation type."""
    fits = any(catalogue.fits(variant, observations, actions) for variant in point_goal.TASK.variants)
    if fits and run.behaviour.lower() == "simple":
        return EnvHint(
            point_goal.TASK.id, "the behaviour's name, Simple, and the policy's shapes", guessed=True
        )
    return guess_env([bundle.full_path(saved.file)], observations, actions)


def _details(
    run: BehaviourRun, saved: Saved, signature: Signature, records: Records
) -> Iterator[tuple[str, str]]:
    rows = {
        "Behaviour": run.behaviour if any(one.behaviour for one in run.saved) or records.trainer else None,
        "Run": records.run_id,
        "Version": records.version,
        "Read from": saved.file.name.name,
        "Memory": f"LSTM, {signature.memory} numbers" if signature.memory else None,
    }
    return ((label, text) for label, text in rows.items() if text)


def _warnings(
    damaged: Sequence[File], policies: Sequence[PolicyFiles], chosen: PolicyFiles, signature: Signature
) -> Iterator[Notice]:
    if damaged:
        names = ", ".join(file.name.name for file in damaged)
        yield Notice("checkpoint-damaged", f"Left out as cut off or damaged: {names}.")
    if chosen.step is None and len(policies) > 1:
        yield Notice(
            "checkpoint-unnumbered",
            f"{chosen.files[0].file.name.name} matches none of the numbered checkpoints. It is taken to be "
            "the last, and its step is unknown.",
        )
    if signature.continuous and signature.branches:
        yield Notice(
            "hybrid-actions",
            f"The environment gets one Box: {signature.continuous} continuous actions, then the index chosen "
            f"in each discrete branch (sizes {', '.join(map(str, signature.branches))}).",
        )
