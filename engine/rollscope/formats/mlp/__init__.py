"""Any `state_dict` that is plainly a chain of linear layers."""

from rollscope.formats.mlp.format import PlainMLP

FORMAT = PlainMLP()
