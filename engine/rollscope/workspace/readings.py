"""Settles how a checkpoint is read where its files leave that open: by its environment, or by a trial."""

from __future__ import annotations

import hashlib
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from rollscope.analysis.readings import ask_for_script, question_after
from rollscope.checkpoints.card import EDITION, Card
from rollscope.checkpoints.checkpoint import Checkpoint, baseline
from rollscope.checkpoints.extras import STAGE
from rollscope.checkpoints.questions import BEST, READING, as_reading
from rollscope.envs import catalogue
from rollscope.envs.families import user_envs
from rollscope.envs.spec import EnvSpec
from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.exports.target import replacing
from rollscope.jobs.choosing import choose_env
from rollscope.jobs.jobs import Jobs
from rollscope.jobs.planning import Request
from rollscope.jobs.readings import Reading, Readings, triable
from rollscope.jobs.trial import Trial, run_trial
from rollscope.jobs.trial_player import TrialPlayer
from rollscope.store.runs import Run
from rollscope.store.serialise import from_json, to_json
from rollscope.version import VERSION
from rollscope.workspace.orders import Settle

# What RL Zoo's agents about reach, for the tasks to which Gymnasium gives no threshold.
_WELL_TRAINED = {
    "Pendulum": -170.0,
    "Walker2d": 4000.0,
    "Humanoid": 6000.0,
    "Pong": 20.0,
    "CliffWalking": -13.0,
    "DeepMind Control": 900.0,  # of the 1,000 that each of its tasks can give
}
_SCRIPT_DID_MORE = "If the environment is right, the script did more than its files show."
_CHOOSE_ON_CARD = (
    "The files leave open how the policy is played. Confirm a reading on its card (--set reading=best)."
)


class Trials:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs, self._playing = jobs, threading.Lock()
        self.report: Callable[[str], None] = lambda message: None
        """Is told when a trial starts."""
        self.are_on_cards = False
        """A page shows trials on the cards, so an order starts none unless it asks for the best."""

    def answers(self, checkpoint: Checkpoint, request: Request, may_play: bool = True) -> Mapping[str, str]:
        """What makes the checkpoint ready for the request, if a reading does. Raises if none is confirmed."""
        takes_best = checkpoint.answers.get(READING) == BEST
        found = self.trial(checkpoint, request, may_play and self._starts_trial(checkpoint))
        if not isinstance(found, Trial):
            return found
        if self.are_on_cards and not takes_best:
            raise BadInput(_CHOOSE_ON_CARD)
        if not takes_best or found.verdict != "clear":
            for_script = ask_for_script(checkpoint.format, checkpoint.bundle.sorting)
            raise BadInput(question_after(Path(checkpoint.path).name, found, checkpoint.card, for_script))
        return {READING: as_reading(found.contenders[0].answers)}

    def for_sweep(self, subjects: Sequence[tuple[Checkpoint, Request]], earlier: Sequence[Run]) -> Settle:
        """One reading serves all snapshots of a training run, since the early ones cannot win a trial."""
        outcomes: dict[object, Mapping[str, str] | BadInput] = {
            _series(run.source.hint, run.card): {READING: reading}
            for run in earlier
            if (reading := run.source.answers.get(READING, BEST)) != BEST
        }

        @cache
        def by_series() -> Mapping[object, Sequence[tuple[Checkpoint, Request]]]:
            groups: dict[object, list[tuple[Checkpoint, Request]]] = {}
            for checkpoint, request in subjects:
                # A copy is read, since a checkpoint holds on to its weights. One that cannot be read is
                # skipped, with its reason, when its own turn comes.
                with suppress(BadInput):
                    series = _series(checkpoint.hint, replace(checkpoint).card)
                    groups.setdefault(series, []).append((checkpoint, request))
            return groups

        def settle(checkpoint: Checkpoint, request: Request) -> Mapping[str, str]:
            if not triable(checkpoint.card):
                return {}
            if (series := _series(checkpoint.hint, checkpoint.card)) not in outcomes:
                try:
                    outcomes[series] = self.answers(*self._most_telling(by_series()[series]))
                except BadInput as error:
                    outcomes[series] = error
            if isinstance(outcome := outcomes[series], BadInput):
                raise outcome
            return outcome

        return settle

    def _most_telling(self, subjects: Sequence[tuple[Checkpoint, Request]]) -> tuple[Checkpoint, Request]:
        """The best of the last, the middle and the first snapshot, since training may have collapsed."""
        returns: dict[int, float] = {}
        for index in dict.fromkeys([len(subjects) - 1, len(subjects) // 2, 0]):
            checkpoint, request = subjects[index]
            found = self.trial(checkpoint, request, self._starts_trial(checkpoint))
            if not isinstance(found, Trial):
                return subjects[index]
            returns[index] = found.contenders[0].returns.mean
            if found.solved is not None and returns[index] >= found.solved:
                break
        return subjects[max(returns, key=returns.__getitem__)]

    def _starts_trial(self, checkpoint: Checkpoint) -> bool:
        return checkpoint.answers.get(READING) == BEST or not self.are_on_cards

    def trial(
        self, checkpoint: Checkpoint, request: Request, may_play: bool = True
    ) -> Trial | Mapping[str, str]:
        """The trial that the checkpoint needs, or else the answers that its environment alone gives."""
        if not triable(card := checkpoint.card):
            return {}
        env = choose_env(card, checkpoint.hint, request.env, request.env_args, request.is_whole_task).spec
        on_cpu = replace(request, device="cpu")
        try:
            self._jobs.plan(checkpoint, on_cpu)
        except BadInput as error:
            refusal = error
        else:
            return {}
        readings = Readings(checkpoint, lambda one: self._jobs.plan(one, on_cpu))
        if not (likely := readings.likely()):
            forms = [card, *(replace(one, actions=card.actions) for one in readings.forms.values())]
            for_script = ask_for_script(checkpoint.format, checkpoint.bundle.sorting)
            way_out = " ".join(filter(None, (_SCRIPT_DID_MORE, for_script, USE_OWN_CODE)))
            raise self._without_reading(forms, env, on_cpu, readings.refusal or refusal, way_out)
        asked = {one.key for one in card.settings if one.value is None}
        is_only_one = len(likely) == 1 and not any(readings.variations(likely[0], only_open=True))
        # That a loop is the only one to fit does not make it this file's.
        is_doubted = any(one.serious for one in card.doubts) or "loop" in likely[0].answers
        if is_only_one and likely[0].answers.keys() <= asked and not is_doubted:
            return likely[0].answers
        # A second request for the same trial waits for the first, and finds its result.
        with self._playing if may_play else nullcontext():
            return self._played(checkpoint, readings, likely, may_play)

    def _without_reading(
        self, forms: Sequence[Card], env: EnvSpec, request: Request, refusal: BadInput, way_out: str
    ) -> BadInput:
        """`refusal` is that of the likeliest reading. The first of the `forms` is the card as it stands."""
        # A fault of the request itself is raised here.
        self._jobs.plan(baseline("baseline:random"), replace(request, env=env.id, env_args=env.args))
        # Whatever the head, the observations may not fit, and that names the tasks that do.
        card, misfits = forms[0], (self._misfit(one, env) for one in forms)
        if (misfit := next(misfits)) and all(misfits):
            return BadInput(f"{misfit} {way_out}")
        has_other_blockers = card.needs or not all(one.likely for one in card.open_settings())
        return refusal if has_other_blockers else BadInput(f"{refusal} {way_out}")

    def _misfit(self, card: Card, env: EnvSpec) -> BadInput | None:
        try:
            prepared = replace(env, preprocessing=card.preprocessing)
            self._jobs.check_env(replace(card, settings=(), needs=()), prepared)
        except BadInput as error:
            return error
        return None

    def _played(
        self, checkpoint: Checkpoint, readings: Readings, likely: Sequence[Reading], may_play: bool
    ) -> Trial:
        """A trial always ends the same way, so it is kept, unless its environment is the user's own code."""
        spec, store = likely[0].run.spec, self._jobs.store
        task, player = catalogue.match(spec.env.id).task, TrialPlayer(self._jobs, checkpoint, likely[0].run)
        answers = sorted(item for item in checkpoint.answers.items() if item[0] != READING)
        files = sorted((str(file), file.sha256()) for file in checkpoint.bundle)
        stated = checkpoint.bundle.sorting.stated
        key = repr((VERSION, EDITION, files, stated, answers, spec.env, spec.horizon, player.first_seed))
        kept = store.cache / "trials" / f"{hashlib.sha256(key.encode()).hexdigest()}.json"
        if kept.is_file():
            return from_json(kept.read_text(), Trial)
        if not may_play:
            raise BadInput(_CHOOSE_ON_CARD)
        name = re.sub(r"^ALE/|(NoFrameskip|Deterministic)?-v\d+$", "", task.id)
        solved = _WELL_TRAINED.get(name) or _WELL_TRAINED.get(task.family, task.reward_threshold)
        is_whole = spec.horizon == (task.horizon or spec.horizon)
        trial = run_trial(
            readings, likely, player, player.first_seed, solved if is_whole else None, self.report
        )
        if trial is None:
            raise player.refusal or BadInput(
                f"No reading of {checkpoint.path} gets through an episode. {USE_OWN_CODE}"
            )
        trial = replace(trial, cut=player.horizon if player.horizon < spec.horizon else None)
        if task.family != user_envs.NAME and not store.read_only:
            with replacing(kept) as partial:
                partial.write_text(to_json(trial))
        return trial


def _series(path: str, card: Card) -> object:
    """Equal for networks of one size whose paths differ only in their numbers, or in `best` and the like."""
    return card.parameters, re.sub(rf"\.[a-z]+$|{STAGE.pattern}|[\W\d_]", "", path.lower())
