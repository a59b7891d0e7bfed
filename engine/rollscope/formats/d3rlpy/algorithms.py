"""What each algorithm's `predict` and `sample_action` compute, between the scalers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.formats.d3rlpy.choosing import AmongLikely, BestOfSamples, Columns, Perturbed, Reparameterised
from rollscope.formats.d3rlpy.encoders import Reader
from rollscope.policies.activations import TANH
from rollscope.policies.distributions import SAC_LOG_STD, Categorical, EpsilonGreedy, Gaussian
from rollscope.policies.layers import Affine, Clip, MeanOfQuantiles, Parallel
from rollscope.policies.network import Network
from rollscope.policies.stages import Stage, Stages

_GREEDY, _UNIT = EpsilonGreedy(0), Clip(-1, 1)
_MOST_SAMPLES = 10_000


@dataclass(frozen=True)
class Acting:
    best: Network
    sampled: Network | None = None
    """Where the best action is itself chosen from samples, the network for sampled actions."""
    is_discrete: bool = False

    @property
    def always_draws(self) -> bool:
        return self.sampled is not None


def _values(named: Reader) -> list[Stage]:
    actions = named.config.actions
    return [Parallel(named.q_functions(actions)), MeanOfQuantiles(actions)]


def _dqn(named: Reader) -> Acting:
    return Acting(Network(layers=_values(named), distribution=[_GREEDY]), is_discrete=True)


def _discrete_bcq(named: Reader) -> Acting:
    both = Parallel([_values(named), named.network("imitator", "imitator")])
    likely = AmongLikely(
        named.config.params["action_flexibility"], 0 if named.config.is_first_series else 1e-5
    )
    return Acting(Network(layers=[both], distribution=[likely, _GREEDY]), is_discrete=True)


def _discrete_bc(named: Reader) -> Acting:
    return Acting(
        Network(layers=named.network("imitator", "imitator"), distribution=[_GREEDY]), is_discrete=True
    )


def _discrete_sac(named: Reader) -> Acting:
    return Acting(
        Network(layers=named.network("policy", "actor"), distribution=[Categorical()]), is_discrete=True
    )


def _bc(named: Reader) -> Acting:
    if not named.has("imitator._mu."):
        return Acting(Network(layers=[*named.network("imitator", "imitator"), TANH]))
    named.dense("imitator._logstd")
    return Acting(
        Network(layers=[*named.encoder("imitator._encoder", "imitator"), named.dense("imitator._mu"), TANH])
    )


def _ddpg(named: Reader) -> Acting:
    return Acting(Network(layers=[*named.network("policy", "actor"), TANH]))


def _sac(named: Reader) -> Acting:
    layers, mean = named.encoder("policy._encoder", "actor"), named.dense("policy._mu")
    distribution: Stages = [Gaussian("layers", SAC_LOG_STD), TANH]
    return Acting(Network((), layers, [mean], distribution, deviation=[named.dense("policy._logstd")]))


def _with_constant_spread(low: float, high: float) -> Callable[[Reader], Acting]:
    def acting(named: Reader) -> Acting:
        layers = [*named.encoder("policy._encoder", "actor"), named.dense("policy._mu"), TANH]
        log_std = low + (high - low) / (1 + np.exp(-named.take("policy._logstd")))
        return Acting(Network(layers=layers, distribution=[Gaussian(log_std), _UNIT]))

    return acting


def _best_of(named: Reader, noise: int, proposal: Stages, *, is_greedy: bool = True) -> Network:
    count, critics = named.config.params["n_action_samples"], named.q_functions(1)
    if not 0 < count <= _MOST_SAMPLES:
        raise named.mismatch(f"it chooses among {count} actions")
    critic: Stages = critics[0] if is_greedy else [Parallel(critics), MeanOfQuantiles(1)]
    return Network(distribution=[BestOfSamples(count, noise, proposal, critic, is_greedy)])


def _best_of_gaussian(named: Reader, sampled: Network, last: Stages, *, is_greedy: bool) -> Acting:
    size = named.config.actions
    moments = [*sampled.layers, Parallel([sampled.head, [*(sampled.deviation or ()), *SAC_LOG_STD]])]
    proposal: Stages = [Parallel([moments, []], [_width(named), size]), Reparameterised(), *last]
    return Acting(_best_of(named, size, proposal, is_greedy=is_greedy), sampled)


def _bear(named: Reader) -> Acting:
    return _best_of_gaussian(named, _sac(named).best, [TANH], is_greedy=True)


def _crr(named: Reader) -> Acting:
    actor = _sac(named).best
    sampled = replace(actor, head=[*actor.head, TANH], distribution=[actor.distribution[0], _UNIT])
    # Until 2.0, whose encoders have other names, the actions to choose among were not clipped.
    return _best_of_gaussian(
        named, sampled, [] if named.has("policy._encoder._fcs.") else [_UNIT], is_greedy=False
    )


def _width(named: Reader) -> int:
    if len(named.config.observation_shape) != 1:
        raise named.mismatch("with this algorithm, only observations that are vectors are supported")
    return named.config.observation_shape[0]


def _decoder(named: Reader) -> list[Stage]:
    """From an observation beside a latent action, to an action. Since 2.1, no tanh ends it."""
    if named.has("imitator._decoder_encoder."):
        return [*named.encoder("imitator._decoder_encoder", "imitator"), named.dense("imitator._fc"), TANH]
    return named.network("vae_decoder" if named.has("vae_decoder.") else "imitator._decoder", "imitator")


def _perturbed(named: Reader, module: str) -> list[Stage]:
    beside = Parallel([[Columns(0, _width(named))], _decoder(named)])
    return [beside, Perturbed(named.network(module, "actor"), named.config.params["action_flexibility"])]


def _bcq(named: Reader) -> Acting:
    latent = 2 * named.config.actions
    clipped = Parallel([[], [Clip(-0.5, 0.5)]], [_width(named), latent])
    best = _best_of(named, latent, [clipped, *_perturbed(named, "policy")])
    return Acting(best, best)


def _plas(named: Reader) -> Acting:
    _width(named)
    latent = Parallel([[], [*named.network("policy", "actor"), TANH, Affine(2, 0)]])
    rest = _perturbed(named, "perturbation") if named.has("perturbation.") else _decoder(named)
    return Acting(Network(layers=[latent, *rest]))


_READERS: dict[Callable[[Reader], Acting], tuple[str, ...]] = {
    _dqn: ("DQN", "DoubleDQN", "NFQ", "DiscreteCQL"),
    _discrete_bcq: ("DiscreteBCQ",),
    _discrete_bc: ("DiscreteBC",),
    _discrete_sac: ("DiscreteSAC",),
    _bc: ("BC",),
    _ddpg: ("DDPG", "TD3", "TD3PlusBC", "ReBRAC", "PRDC"),
    _sac: ("SAC", "CQL", "CalQL", "MOPO", "COMBO"),
    _with_constant_spread(-5, 2): ("IQL",),
    _with_constant_spread(-6, 0): ("AWAC",),
    _bear: ("BEAR",),
    _crr: ("CRR",),
    _bcq: ("BCQ",),
    _plas: ("PLAS", "PLASWithPerturbation"),
}
_ALGORITHMS = {name.lower(): (name, read) for read, names in _READERS.items() for name in names}


def acting_of(named: Reader) -> tuple[str, Acting, int]:
    """The algorithm's name, its networks, and how many numbers they hold."""
    if named.config.algorithm not in _ALGORITHMS:
        raise BadInput(
            f"{named.name} has the algorithm {named.config.algorithm!r:.60}, which is not supported. "
            + USE_OWN_CODE
        )
    name, read = _ALGORITHMS[named.config.algorithm]
    acting = read(named)
    # Critics, their copies and temperatures are modules of their own, as is a VAE's encoder since 2.4.
    used = "|".join({key.partition(".")[0] for key in named.taken})
    vae = r"|^imitator\._(encoder_encoder|encoder|mu|logstd)\." if read in (_bcq, _plas) else ""
    return name, acting, named.finish(rf"^(?!({used})\.){vae}")
