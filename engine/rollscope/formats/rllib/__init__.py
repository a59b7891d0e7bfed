"""RLlib checkpoints from Ray 1.0 on, without Ray or TensorFlow.

`layout` sorts the files into trials, and `choosing` picks a checkpoint. `policy_files` or `module_files`
reads a policy out of it, `recognition` turns its weights into a network, and `policy` runs that.
Stock networks are read by name in `torch_models` and `rl_modules`, and by position in `keras_models`.
"""

from rollscope.formats.rllib.format import RLlib

FORMAT = RLlib()
