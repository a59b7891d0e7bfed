"""Clones demonstrations with a multitask Gaussian process, and saves its GPyTorch state_dict.

    python checkpoints/recipes/train_gp.py checkpoints/gp-pendulum/demonstrations.npz --name pendulum

It takes any demonstrations that Rollscope reads. Each update maximises the exact marginal likelihood of a
random batch of steps, so memory does not grow with the data. The saved policy is conditioned on all of them.
"""

from __future__ import annotations

import argparse
from pathlib import Path, PurePosixPath

import gpytorch
import torch
from gpytorch.distributions import MultitaskMultivariateNormal

from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.formats.gp.demonstrations import Demonstrations, read_demonstrations

SMOOTHNESS = {"matern12": 0.5, "matern32": 1.5, "matern52": 2.5, "rbf": None}


class MultitaskGP(gpytorch.models.ExactGP):
    def __init__(self, inputs: int, actions: int, kernel: str, rank: int) -> None:
        super().__init__(None, None, gpytorch.likelihoods.MultitaskGaussianLikelihood(actions))
        nu = SMOOTHNESS[kernel]
        base = (
            gpytorch.kernels.RBFKernel(ard_num_dims=inputs)
            if nu is None
            else gpytorch.kernels.MaternKernel(nu, ard_num_dims=inputs)
        )
        self.mean_module = gpytorch.means.MultitaskMean(gpytorch.means.ConstantMean(), actions)
        self.covar_module = gpytorch.kernels.MultitaskKernel(base, actions, rank)

    def forward(self, x: torch.Tensor) -> MultitaskMultivariateNormal:
        return MultitaskMultivariateNormal(self.mean_module(x), self.covar_module(x))


def fit(data: Demonstrations, kernel: str, rank: int, updates: int, batch: int) -> MultitaskGP:
    x, y = torch.tensor(data.observations), torch.tensor(data.actions)
    model = MultitaskGP(*data.sizes, kernel, rank).double()
    # At these lengthscales two typical steps lie about one unit apart. A constant input gets any.
    spread = x.std(0)
    model.covar_module.data_covar_module.lengthscale = spread.where(spread > 1e-6, 1.0) * x.shape[1] ** 0.5
    likelihood = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, updates)
    for update in range(1, updates + 1):
        rows = torch.randperm(len(x))[:batch]
        model.set_train_data(x[rows], y[rows], strict=False)
        # Without this, GPyTorch forms the dense covariance of a small batch instead of using its structure.
        with gpytorch.settings.max_cholesky_size(0):
            loss = -likelihood(model(x[rows]), y[rows])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if update % 50 == 0:
            print(f"update {update}: negative log likelihood {loss.item():.3f}")
    return model.float()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("demonstrations", type=Path)
    parser.add_argument("--name", default="policy", help="the task, for the file's name")
    parser.add_argument("--output", type=Path, help="a folder; by default that of the demonstrations")
    parser.add_argument("--kernel", choices=SMOOTHNESS, default="matern12")
    parser.add_argument("--rank", type=int, default=1, help="of the covariance between actions")
    parser.add_argument("--updates", type=int, default=300)
    parser.add_argument("--batch", type=int, default=384, help="steps in each update")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    source = options.demonstrations
    try:
        data = read_demonstrations(File(PurePosixPath(source.name), source))
    except (BadInput, OSError) as error:
        parser.error(str(error))
    if data is None:
        parser.error(f"{source} holds no observations and actions.")
    torch.manual_seed(options.seed)
    model = fit(data, options.kernel, options.rank, options.updates, options.batch)
    folder = options.output or source.parent
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"gp_{options.name}_{options.kernel}_rank{options.rank}.pt"
    torch.save(model.state_dict(), path)
    print(f"Saved {path}. Evaluate it together with {source.name} ({data.summary}).")


if __name__ == "__main__":
    main()
