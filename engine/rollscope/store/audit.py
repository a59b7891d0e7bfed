"""What a run keeps to be checked against its checkpoint's training record, and against controls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rollscope.checkpoints.card import Doubt, Recorded
from rollscope.envs.spec import EnvSpec
from rollscope.stats.agreement import Sample, is_below, lead_lost, shows_skill

# Returns are worth a second look once they differ from a record by this share of its size.
_SUSPICIOUS = 0.25
# They contradict it if they lack this share of its lead over a random policy.
_LOST = 0.5
_LOST_UNDER_SERIOUS_DOUBT = 0.25
_FEWEST_WITHOUT_SPREAD = 3
PERTURBED = "(perturbations)"
"""Stands for them among the arguments that a run varied."""


@dataclass(frozen=True)
class Lead:
    """Another environment on which the policy does what training recorded."""

    env: EnvSpec
    returns: Sample


@dataclass(frozen=True)
class Rival:
    """Another answer to a question, with which the policy does far better."""

    answer: str
    returns: Sample


@dataclass(frozen=True)
class Audit:
    """The samples are of control episodes, which are played only for a run that falls far from its record."""

    doubts: tuple[Doubt, ...] = ()
    departure: str = ""
    """How the run knowingly differs from training. The record then need not match."""
    horizon: int | None = None
    """Training's, as far as it is known."""
    accepted: bool = False
    """The user says that the settings are right, whatever the record says."""
    random: Sample | None = None
    other_mode: Sample | None = None
    """Of the policy with sampled actions if the run takes the likeliest, and the other way round."""
    sibling: Sample | None = None
    """Of the sweep's best checkpoint that has the same settings and doubts."""
    lead: Lead | None = None
    rival: Rival | None = None
    varied: tuple[str, ...] = ()
    """The arguments of the departure, until a control shows that training did not have them too."""

    def disputed(self, records: Sequence[Recorded], measured: Sample | None) -> Recorded | None:
        """The record that the returns contradict, unless the controls played so far explain it."""
        if measured is None or not self.doubts or self.accepted or (self.departure and not self.varied):
            return None
        # Other records are of slightly other weights, so one that agrees is enough.
        records = [one for one in records if one.kind == "own evaluation"] or records
        disputes = all(self._disputes(one, measured) for one in records)
        return records[0] if records and disputes else None

    def _disputes(self, record: Recorded, measured: Sample) -> bool:
        if record.returns.deviation is None and (measured.episodes or 0) < _FEWEST_WITHOUT_SPREAD:
            return False
        if record.scale != 1:
            unscaled = replace(record, scale=1)
            deviation = record.returns.deviation and record.returns.deviation * record.scale
            scaled = replace(record.returns, mean=record.returns.mean * record.scale, deviation=deviation)
            return all(
                self._disputes(replace(unscaled, returns=one), measured) for one in (record.returns, scaled)
            )
        # Training lags and explores, so only these very weights' evaluation can be too low.
        if record.kind == "own evaluation" and is_below(record.returns, measured, _LOST):
            return self.other_mode is None or is_below(record.returns, self.other_mode, _LOST)
        samples = [measured, self.sibling, self.other_mode]
        return all(self._falls_short(one, record) for one in samples if one is not None)

    def _falls_short(self, measured: Sample, record: Recorded) -> bool:
        if not is_below(measured, record.returns, _SUSPICIOUS):
            return False
        if self.random is None:
            return True
        most = _LOST_UNDER_SERIOUS_DOUBT if any(doubt.serious for doubt in self.doubts) else _LOST
        return (
            shows_skill(record.returns, self.random)
            and lead_lost(measured, record.returns, self.random) > most
        )
