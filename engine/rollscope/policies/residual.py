"""A skip connection around some layers."""

from __future__ import annotations

from dataclasses import dataclass

from rollscope.policies.backend import Backend
from rollscope.policies.stages import Forward, Stages, build


@dataclass(frozen=True)
class Residual:
    layers: Stages

    def build(self, on: Backend) -> Forward:
        layers = build(self.layers, on)
        return lambda x, state: x + layers(x, state)
