"""GPyTorch's own models, with the module names that N-PPAC gives them, as the tests' reference."""

import gpytorch
import numpy as np
import torch
from gpytorch import kernels, means, variational
from gpytorch.distributions import MultitaskMultivariateNormal, MultivariateNormal
from gpytorch.likelihoods import MultitaskGaussianLikelihood
from gymnasium import spaces

from rollscope.policies.protocol import Setup

INPUTS, ACTIONS = 4, 3
BATCH = torch.Size([ACTIONS])


def base_kernel(name, ard, **options):
    options["ard_num_dims"] = INPUTS if ard else None
    if name == "rbf":
        return kernels.RBFKernel(**options)
    return kernels.MaternKernel(int(name[-2]) / 2, **options)


class Multitask(gpytorch.models.ExactGP):
    def __init__(self, data, kernel="matern52", ard=True, rank=1, likelihood=None, **options):
        super().__init__(*map(torch.tensor, data), likelihood or MultitaskGaussianLikelihood(ACTIONS))
        self.mean_module = means.MultitaskMean(means.ConstantMean(), ACTIONS)
        self.base_kernel = base_kernel(kernel, ard, **options)
        self.covar_module = kernels.MultitaskKernel(self.base_kernel, ACTIONS, rank)

    def forward(self, x):
        return MultitaskMultivariateNormal(self.mean_module(x), self.covar_module(x))


class Independent(gpytorch.models.ExactGP):
    def __init__(self, data, kernel="matern52", ard=True, likelihood=None):
        super().__init__(*map(torch.tensor, data), likelihood or MultitaskGaussianLikelihood(ACTIONS))
        self.mean_module = means.ConstantMean(batch_shape=BATCH)
        self.base_kernel = base_kernel(kernel, ard, batch_shape=BATCH)
        self.covar_module = kernels.ScaleKernel(self.base_kernel, batch_shape=BATCH)

    def forward(self, x):
        each = MultivariateNormal(self.mean_module(x), self.covar_module(x))
        return MultitaskMultivariateNormal.from_batch_mvn(each)


class Variational(gpytorch.models.ApproximateGP):
    def __init__(
        self,
        data=None,
        kernel="matern52",
        ard=True,
        latents=None,
        distribution=variational.CholeskyVariationalDistribution,
        strategy=variational.VariationalStrategy,
    ):
        batch = torch.Size([latents or ACTIONS])
        inner = strategy(self, torch.rand(*batch, 12, INPUTS), distribution(12, batch_shape=batch))
        inner.variational_params_initialized.fill_(1)
        super().__init__(
            variational.LMCVariationalStrategy(inner, ACTIONS, latents, jitter_val=1e-10)
            if latents
            else variational.IndependentMultitaskVariationalStrategy(inner, ACTIONS)
        )
        self.base_kernel = base_kernel(kernel, ard, batch_shape=batch)
        self.mean_module = means.ConstantMean(batch_shape=batch)
        self.covar_module = kernels.ScaleKernel(self.base_kernel, batch_shape=batch)

    def forward(self, x):
        return MultivariateNormal(self.mean_module(x), self.covar_module(x))


def steps(count=40, seed=0, inputs=INPUTS):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, inputs))
    return x, np.sin(x @ random.normal(size=(inputs, ACTIONS))) + 0.1 * random.normal(size=(count, ACTIONS))


QUERIES = np.vstack([steps(6, seed=1)[0], steps()[0][:2]])


def shaken(model):
    """Every parameter moved off its initial value, so that none can be misread unnoticed."""
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for name, parameter in model.double().named_parameters():
            # These start from torch's global generator.
            if name.endswith(("covar_factor", "raw_var", "inducing_points", "lmc_coefficients")):
                parameter.zero_()
            parameter += 0.5 * torch.randn(parameter.shape, generator=generator) - 3 * name.endswith("noise")
    return model.eval()


def predictive(model, queries=QUERIES):
    with torch.no_grad(), gpytorch.settings.fast_computations(False, False, False):
        latent = model(torch.tensor(queries))
        noisy = model.likelihood(latent) if isinstance(model, gpytorch.models.ExactGP) else latent
        return MultitaskMultivariateNormal(
            noisy.mean, noisy.covariance_matrix.detach(), interleaved=noisy._interleaved
        )


def save(folder, model, data=None, name="gp_task_matern52.pt"):
    folder.mkdir(parents=True, exist_ok=True)
    torch.save(model.state_dict(), folder / name)
    if data is not None:
        np.savez(folder / "demos.npz", observations=data[0], actions=data[1])
    return folder


def setup_for(cache, bound=np.inf, **options):
    box = spaces.Box(-np.inf, np.inf, (INPUTS,), np.float64)
    return Setup(box, spaces.Box(-bound, bound, (ACTIONS,), np.float64), cache, **options)
