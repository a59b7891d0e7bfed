"""Gaussian-process policies: a GPyTorch `state_dict` and, for an exact GP, its demonstrations."""

from rollscope.formats.gp.format import GaussianProcesses

FORMAT = GaussianProcesses()
