"""d3rlpy's `.d3` files, and the weights that `save_model` writes beside a `params.json`."""

from rollscope.formats.d3rlpy.format import D3rlpy

FORMAT = D3rlpy()
