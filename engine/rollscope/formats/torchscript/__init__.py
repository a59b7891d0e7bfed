"""Torch files that hold their computation: TorchScript, and a pickled `Sequential` of standard modules."""

from rollscope.formats.torchscript.format import TorchScript

FORMAT = TorchScript()
