"""Weights that a script of one's own saved, with no word on how they are played.

`saved` and `layers` read the file, `wiring` finds its networks, and `assembling` makes one playable.
"""

from rollscope.formats.mlp.format import OwnWeights

FORMAT = OwnWeights()
