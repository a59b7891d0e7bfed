"""Puts a run's model, statistics and settings together into a card and a policy."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from gymnasium import spaces

from rollscope.checkpoints.card import Card, Doubt, EnvHint, Snapshot
from rollscope.checkpoints.env_names import guess_env, named_tasks
from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.settings.reading import Settings, read_settings
from rollscope.checkpoints.settings.wrappers import Preprocessing, translate
from rollscope.checkpoints.statistics.moments import Statistics
from rollscope.envs.preprocessing.action_masks import OBSERVATION
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import Step
from rollscope.errors import BadInput, Notice
from rollscope.files.bundle import Bundle, Original
from rollscope.files.links import Allowed
from rollscope.files.text import read_text
from rollscope.formats.sb3 import companions
from rollscope.formats.sb3.architecture import Architecture, architecture_of
from rollscope.formats.sb3.beside import companions_on_disk
from rollscope.formats.sb3.contacts import settle_contact_forces
from rollscope.formats.sb3.inferred_wrappers import infer_preprocessing
from rollscope.formats.sb3.last_observations import sees_obstacles
from rollscope.formats.sb3.masks import ask_if_masked, behind_mask
from rollscope.formats.sb3.model import Family, SavedModel, read_model
from rollscope.formats.sb3.observations import Part, layout_of, parts_of
from rollscope.formats.sb3.originals import original_among, original_on_disk
from rollscope.formats.sb3.policy import BOUNDS, VALUE, build_policy
from rollscope.formats.sb3.policy_models import in_spaces, open_layouts, read_policy_model
from rollscope.formats.sb3.records import records_of, with_reward_scale
from rollscope.formats.sb3.runs import Zip, find_runs, policy_files_in, zips_in
from rollscope.formats.sb3.sbx import read_sbx_model, sbx_architecture
from rollscope.formats.sb3.snapshots import choose_zip
from rollscope.formats.sb3.stacks import stack_step
from rollscope.formats.sb3.statistics import moments_for, settle_normalisation
from rollscope.policies.layers import Dense
from rollscope.policies.memory import LSTM
from rollscope.policies.protocol import Policy, Setup

_FOLDERS_SEARCHED = 3
_FAMILIES: dict[str, Family] = {
    **dict.fromkeys(("ppo", "ppo_lstm", "a2c", "trpo"), "actor-critic"),
    **dict.fromkeys(("sac", "tqc", "crossq"), "soft-actor"),
    **dict.fromkeys(("td3", "ddpg"), "deterministic-actor"),
    **dict.fromkeys(("dqn", "qrdqn"), "q-network"),
    "ars": "search",
}
_WRAPPERS_INFERRED = Doubt(
    "The wrappers were inferred from the observation space, and training may have set them up otherwise.",
    "Add the run's config.yml.",
)


class StableBaselines3(Format):
    name = "sb3"
    title = "Stable-Baselines3"
    upload = "the model's .zip or the policy's file, with any vecnormalize.pkl, or the run's RL Zoo folder"
    extras = "own"

    def find(self, bundle: Bundle) -> list[Found]:
        return find_runs(bundle)

    def beside(self, path: Path) -> Iterable[Path]:
        return companions_on_disk(path)

    def originals(self, bundle: Bundle, exports: Sequence[PurePosixPath]) -> dict[PurePosixPath, Original]:
        zips = zips_in(bundle) if exports else []
        return {export: original for export in exports if (original := original_among(zips, export))}

    def original_on_disk(self, export: Path, allowed: Allowed) -> Original | None:
        return original_on_disk(export, allowed)

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        saved, snapshots = choose_model(bundle, questions)
        if saved.is_policy_file:
            model = read_policy_model(saved, questions)
        else:
            model = read_sbx_model(saved) if saved.is_sbx else read_model(saved)
        parts = parts_of(model)
        architecture = sbx_architecture(model) if saved.is_sbx else architecture_of(model, parts)
        zoo = read_settings(bundle, saved.path, questions)
        _require_same_algorithm(zoo, model)
        card, statistics, bounds = settle_surroundings(bundle, saved, model, parts, zoo, questions)
        valued = bool(architecture.critics) or model.family == "q-network"
        card = replace(
            card,
            framework="SBX" if saved.is_sbx else self.title,
            parameters=architecture.parameters,
            details=tuple(_details(bundle, saved, model, architecture)),
            snapshots=snapshots,
            workload="convolution" if architecture.actor.convolutions else "small",
            diagnostics=VALUE if valued else None,
        )
        card = _with_obstacles(card, model)
        is_masked = ask_if_masked(model, questions)

        def build(setup: Setup) -> Policy:
            if model.has_spaces:
                return build_policy(model, architecture, parts, statistics, bounds, setup)
            offered: Any = setup.observation_space
            placed = in_spaces(model, offered[OBSERVATION] if is_masked else offered, setup.action_space)
            return build_policy(placed, architecture, parts_of(placed), statistics, bounds, setup)

        return Reading(behind_mask(card, model) if is_masked else card, build)


def choose_model(bundle: Bundle, questions: Questions) -> tuple[Zip, tuple[Snapshot, ...]]:
    return choose_zip(zips_in(bundle) or policy_files_in(bundle), _broken(bundle), questions)


def settle_surroundings(
    bundle: Bundle,
    saved: Zip,
    model: SavedModel,
    parts: tuple[Part, ...],
    zoo: Settings,
    questions: Questions,
) -> tuple[Card, Statistics | None, str]:
    """The card without what only the network shows, the statistics, and the answer to `action_bounds`."""
    records = tuple(records_of(model, saved, bundle))
    normalisation = settle_normalisation(model, saved, parts, bundle, zoo, bool(records), questions)
    statistics = normalisation.statistics
    env, preprocessing = _environment(bundle, saved, model, parts, zoo, statistics, questions)
    preprocessing = settle_contact_forces(model, env, statistics, preprocessing, questions)
    bounds = "match"
    if isinstance(model.action_space, spaces.Box) and model.has_spaces:
        help = "What to do if the environment's range of actions is not the model's: match stops the run."
        bounds = questions.choose("action_bounds", help, BOUNDS, bounds)
    observations, actions = (
        (layout_of(parts), Layout.of(model.action_space)) if model.has_spaces else open_layouts(model)
    )
    card = Card(
        StableBaselines3.title,
        model.algorithm,
        observations,
        actions,
        0,
        env=env,
        normalisation=normalisation.summary,
        preprocessing=preprocessing.steps,
        needs=normalisation.needs + preprocessing.needs,
        warnings=(*normalisation.warnings, *preprocessing.warnings, *_broken_snapshots(bundle)),
        step=saved.step,
        env_args={} if zoo.env_id else zoo.env_args,
        cut=preprocessing.cut,
        records=with_reward_scale(records, statistics.reward_scale if statistics else 1),
        doubts=normalisation.doubts + (_WRAPPERS_INFERRED,) * _is_inferred(preprocessing),
        departure=normalisation.departure,
    )
    return card, statistics, bounds


def _with_obstacles(card: Card, model: SavedModel) -> Card:
    hint = card.env
    if (hint and (hint.args or not hint.guessed or "Hardcore" in hint.id)) or not sees_obstacles(model):
        return card
    message = (
        "The last observation of training shows an obstacle, so hardcore=true holds for BipedalWalker-v3 "
        "unless --env-arg says otherwise."
    )
    return replace(
        card,
        env=EnvHint("BipedalWalker-v3", "the last observation of training", {"hardcore": True}, guessed=True),
        warnings=(*card.warnings, Notice("env-argument-guessed", message)),
    )


def _require_same_algorithm(zoo: Settings, model: SavedModel) -> None:
    if zoo.algorithm and _FAMILIES.get(zoo.algorithm, model.family) != model.family:
        raise BadInput(
            f"{model.name} is a {model.algorithm} model, but the args.yml beside it is from a "
            f"{zoo.algorithm} run. Keep only the files of one run together."
        )


def _is_inferred(preprocessing: Preprocessing) -> bool:
    return any(notice.code == "preprocessing-inferred" for notice in preprocessing.warnings)


def _environment(
    bundle: Bundle,
    saved: Zip,
    model: SavedModel,
    parts: tuple[Part, ...],
    zoo: Settings,
    statistics: Statistics | None,
    questions: Questions,
) -> tuple[EnvHint | None, Preprocessing]:
    actions = Layout.of(model.action_space)
    moments = [moments_for(statistics, part) for part in parts] if statistics else []
    frames = max((one[2] for one in moments if one), default=1)
    if zoo.env_id:
        paths = [PurePosixPath(zoo.env_id.replace("/", "-"))]
    else:
        # Zoo names the folder of its settings after the environment.
        folder = zoo.config.name.parent.name if zoo.config else ""
        whole = (PurePosixPath(bundle.origin, saved.path), saved.path.parent / folder)
        paths = [PurePosixPath(*path.parts[-_FOLDERS_SEARCHED:]) for path in whole]

    if zoo.is_whole or zoo.wrappers or zoo.frame_stack > 1:
        preprocessing = translate(zoo)
        if zoo.frame_stack > 1:
            preprocessing = replace(preprocessing, steps=(*preprocessing.steps, stack_step(zoo.frame_stack)))
    else:
        tasks = [task for _, _, task in named_tasks(paths)]
        # Only a VecNormalize, whose spaces were compared with the model's, is evidence of a stack.
        shown = frames if statistics and statistics.saved else 1
        preprocessing = infer_preprocessing(model, parts, tasks, shown, questions)
    stacks = [step.args.get("n_stack") for step in preprocessing.steps if step.name == "frame_stack"]
    if statistics and frames > 1 and frames not in stacks:
        raise BadInput(
            f"{statistics.name} covers only 1/{frames} of what {model.name} observes, and no frame stack "
            "explains that. Add the statistics that were saved with this model."
        )
    is_atari = any(step.name == "sb3_atari" for step in preprocessing.steps)
    if any(part.transposed for part in parts) and not is_atari:
        preprocessing = replace(preprocessing, steps=(*preprocessing.steps, Step("channels_last")))

    if zoo.env_id:
        return EnvHint(zoo.env_id, zoo.env_origin, zoo.env_args, whole=zoo.is_whole), preprocessing
    guess = guess_env(paths, layout_of(parts), actions, steps=preprocessing.steps)
    return guess and replace(guess, args=zoo.env_args), preprocessing


def _broken(bundle: Bundle) -> list[str]:
    return [file.name.name for file in bundle if companions.is_broken_snapshot(file)]


def _broken_snapshots(bundle: Bundle) -> Iterator[Notice]:
    for name in _broken(bundle):
        yield Notice("snapshot-damaged", f"{name} is cut off or damaged, and was passed over.")


def _details(
    bundle: Bundle, saved: Zip, model: SavedModel, architecture: Architecture
) -> Iterator[tuple[str, str]]:
    actor = architecture.actor
    layers = [*actor.layers, *actor.head]
    widths = [one.outputs for one in layers if isinstance(one, Dense)][:-1]
    stages = ["NatureCNN"] if actor.convolutions else []
    stages += [f"LSTM {one.from_hidden.inputs}" for one in layers if isinstance(one, LSTM)]
    stages.append(f"{' × '.join(map(str, widths))}, {model.activation}" if widths else "linear")
    yield "Network", " → ".join(stages)
    if model.family == "q-network":
        yield "When sampling", f"ε-greedy with ε = {model.data.get('exploration_rate', 0):.3g}"
    elif model.family in ("search", "deterministic-actor"):
        yield "When sampling", "the same actions: this policy is deterministic"
    elif architecture.uses_sde:
        yield "When sampling", "state-dependent noise (gSDE)"
    if saved.is_policy_file:
        yield "Saved as", "a policy without its algorithm" if model.has_spaces else "a state_dict"
        return
    version = bundle.get(saved.path / "_stable_baselines3_version")
    yield "Saved by", f"version {read_text(version).strip():.20}" if version else "a version before 1.0"
