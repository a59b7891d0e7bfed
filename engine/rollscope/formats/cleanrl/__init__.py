"""The models of CleanRL's PyTorch scripts."""

from rollscope.formats.cleanrl.format import CleanRL

FORMAT = CleanRL()
