"""Tianshou's state_dicts, and the whole policies that its high-level interface pickles."""

from rollscope.formats.tianshou.format import Tianshou

FORMAT = Tianshou()
