"""The models of CleanRL's PyTorch scripts."""

from rollscope.formats.cleanrl.reader import CleanRL

FORMAT = CleanRL()
