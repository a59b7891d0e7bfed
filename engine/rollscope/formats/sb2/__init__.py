"""The MLP policies of Stable-Baselines 2, which ran on TensorFlow 1."""

from rollscope.formats.sb2.format import FORMAT

__all__ = ["FORMAT"]
