"""Writes the files beside it with GPyTorch 1.0.1, the version that N-PPAC pins.

pip install --no-deps --target old-gpytorch gpytorch==1.0.1
PYTHONPATH=old-gpytorch:. python tests/data/gp/make_old.py
"""

from pathlib import Path

import gpytorch
import numpy as np
import torch

from tests.formats.gp import gpytorch_models as models

assert gpytorch.__version__ == "1.0.1"
# What today's versions call it.
gpytorch.variational.IndependentMultitaskVariationalStrategy = (
    gpytorch.variational.MultitaskVariationalStrategy
)

folder, data = Path(__file__).parent, models.steps(20)
expected = {"queries": models.QUERIES}
torch.manual_seed(0)
for name, kind in {
    "multitask": models.Multitask,
    "batch_ind": models.Independent,
    "varimulti": models.Variational,
}.items():
    model = models.shaken(kind(data))
    models.save(folder, model, data, f"gp_task_{name}_0.pt")
    prediction = models.predictive(model)
    expected |= {f"{name}_mean": prediction.mean.detach(), f"{name}_variance": prediction.variance.detach()}
np.savez(folder / "expected.npz", **expected)
