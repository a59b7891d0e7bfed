"""Unity ML-Agents: results folders, and the ONNX, torch and TensorFlow files in them."""

from rollscope.formats.mlagents.format import MLAgents

FORMAT = MLAgents()
