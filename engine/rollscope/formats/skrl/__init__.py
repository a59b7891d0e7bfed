"""The checkpoints of skrl's agents."""

from rollscope.formats.skrl.format import Skrl

FORMAT = Skrl()
