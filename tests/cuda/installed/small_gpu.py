"""A plugin that leaves torch 200 MB of the GPU."""

import torch

torch.cuda.set_per_process_memory_fraction(200e6 / torch.cuda.get_device_properties(0).total_memory)
