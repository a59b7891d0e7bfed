"""The models of Spinning Up's on-policy algorithms, where their checkout shows how they are played."""

from rollscope.formats.spinning_up.format import SpinningUp

FORMAT = SpinningUp()
