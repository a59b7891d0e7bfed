"""rsl_rl's `model_N.pt`."""

from rollscope.formats.rsl_rl.format import RslRl

FORMAT = RslRl()
