"""Stable-Baselines3 and sb3-contrib zips, alone or in the folders that RL Zoo and Hugging Face keep."""

from rollscope.formats.sb3.format import StableBaselines3

FORMAT = StableBaselines3()
