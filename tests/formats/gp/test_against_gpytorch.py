from pathlib import Path

import gpytorch
import numpy as np
import pytest
import torch
from gpytorch.constraints import GreaterThan, Interval
from gpytorch.likelihoods import MultitaskGaussianLikelihood

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from tests.driving import first_actions
from tests.formats.gp.gpytorch_models import (
    ACTIONS,
    QUERIES,
    Independent,
    Multitask,
    Variational,
    predictive,
    save,
    setup_for,
    shaken,
    steps,
)

KERNELS = ["matern12", "matern32", "matern52", "rbf"]
OLD = Path(__file__).parents[2] / "data" / "gp"


def policy_for(tmp_path, model, data, kernel="matern52", **options):
    folder = save(tmp_path / "run", model, data, f"gp_task_{kernel}.pt")
    return load([folder]).build(setup_for(tmp_path / "cache", **options))


def assert_agrees(policy, model):
    expected = predictive(model)
    np.testing.assert_allclose(first_actions(policy, QUERIES, len(QUERIES)), expected.mean, atol=1e-6)
    np.testing.assert_allclose(policy.variance(QUERIES), expected.variance, atol=1e-6)


@pytest.mark.parametrize("ard", [False, True])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("rank", [0, 1, 2, ACTIONS])
def test_multitask(tmp_path, kernel, ard, rank):
    model = shaken(Multitask(steps(), kernel, ard, rank))
    assert_agrees(policy_for(tmp_path, model, steps(), kernel), model)


@pytest.mark.parametrize("ard", [False, True])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("kind", "data"), [(Independent, steps()), (Variational, None)])
def test_independent_and_variational(tmp_path, kind, data, kernel, ard):
    model = shaken(kind(data, kernel, ard))
    assert_agrees(policy_for(tmp_path, model, data, kernel), model)


# "cpu:0" is a torch device, so it takes the same code as CUDA.
@pytest.mark.parametrize("device", ["cpu", "cpu:0", *(["cuda"] if torch.cuda.is_available() else [])])
@pytest.mark.parametrize("kind", [Multitask, Independent, Variational])
def test_more_steps_than_one_band_on_each_backend(tmp_path, kind, device):
    model = shaken(kind(steps(300)))
    assert_agrees(policy_for(tmp_path, model, steps(300), device=device), model)


@pytest.mark.parametrize(
    "options",
    [
        {"rank": 2},
        {"has_global_noise": False},
        {"has_task_noise": False},
        {"noise_constraint": GreaterThan(0.05)},
        {"noise_constraint": Interval(0.01, 0.3)},
    ],
)
def test_likelihoods(tmp_path, options):
    model = shaken(Multitask(steps(), likelihood=MultitaskGaussianLikelihood(ACTIONS, **options)))
    assert_agrees(policy_for(tmp_path, model, steps()), model)


def test_bounded_lengthscales_with_a_prior(tmp_path):
    prior = gpytorch.priors.GammaPrior(3.0, 6.0)
    model = shaken(Multitask(steps(), lengthscale_constraint=Interval(0.5, 4.0), lengthscale_prior=prior))
    assert_agrees(policy_for(tmp_path, model, steps()), model)


def test_actions_whose_scales_lie_a_million_apart(tmp_path):
    model = shaken(Multitask(steps(), "rbf", rank=0))
    model.covar_module.task_covar_module.var = torch.tensor([1e-5, 0.3, 200.0])
    assert_agrees(policy_for(tmp_path, model, steps(), "rbf"), model)


def test_an_action_that_never_leaves_its_mean_and_repeated_steps(tmp_path):
    x, y = (np.tile(part, (2, 1)) for part in steps(20))
    y[:, 1] = 0
    model = Multitask((x, y), "matern12", rank=0).double().eval()
    assert_agrees(policy_for(tmp_path, model, (x, y), "matern12"), model)


def test_mean_field_distribution(tmp_path):
    model = shaken(Variational(distribution=gpytorch.variational.MeanFieldVariationalDistribution))
    assert_agrees(policy_for(tmp_path, model, None), model)


def test_mixed_variational_latents(tmp_path):
    model = shaken(Variational(latents=2))
    assert_agrees(policy_for(tmp_path, model, None), model)


def test_variational_in_single_precision(tmp_path):
    model = shaken(Variational(kernel="rbf")).float()
    with torch.no_grad():
        expected = model(torch.tensor(QUERIES).float())
    policy = policy_for(tmp_path, model, None, "rbf")
    np.testing.assert_allclose(policy.mean(QUERIES), expected.mean, atol=2e-5)
    np.testing.assert_allclose(policy.variance(QUERIES), expected.variance, atol=2e-5)


@pytest.mark.parametrize("kind", ["multitask", "batch_ind", "varimulti"])
def test_files_written_by_gpytorch_1_0(tmp_path, kind):
    expected = np.load(OLD / "expected.npz")
    checkpoint = load([OLD / f"gp_task_{kind}_0.pt", OLD / "demos.npz"], {"kernel": "matern52"})
    policy = checkpoint.build(setup_for(tmp_path))
    np.testing.assert_allclose(policy.mean(expected["queries"]), expected[f"{kind}_mean"], atol=1e-6)
    np.testing.assert_allclose(policy.variance(expected["queries"]), expected[f"{kind}_variance"], atol=1e-6)


def test_the_noise_of_a_variational_gp_is_needed_for_sampling(tmp_path):
    model = shaken(Variational())
    checkpoint = load([save(tmp_path / "run", model)])
    assert [warning.code for warning in checkpoint.card.warnings] == ["noise-not-saved"]
    with pytest.raises(BadInput, match="--set noise="):
        checkpoint.build(setup_for(tmp_path, stochastic=True))
    told = checkpoint.answering({"noise": "0.25"})
    assert told.card.warnings == ()
    variance = told.build(setup_for(tmp_path)).variance(QUERIES)
    np.testing.assert_allclose(variance, predictive(model).variance + 0.25, atol=1e-6)


def test_a_likelihood_saved_beside_a_variational_gp(tmp_path):
    model, likelihood = shaken(Variational()), shaken(MultitaskGaussianLikelihood(ACTIONS))
    torch.save({"model": model.state_dict(), "likelihood": likelihood.state_dict()}, tmp_path / "matern52.pt")
    policy = load([tmp_path / "matern52.pt"]).build(setup_for(tmp_path))
    with torch.no_grad():
        np.testing.assert_allclose(
            policy.variance(QUERIES), likelihood(predictive(model)).variance, atol=1e-6
        )


def test_samples_have_the_predictive_covariance_between_actions(tmp_path):
    model = shaken(Multitask(steps(), rank=2, likelihood=MultitaskGaussianLikelihood(ACTIONS, rank=1)))
    policy, count = policy_for(tmp_path, model, steps(), stochastic=True), 8000
    rows = np.repeat(QUERIES[:1], count, axis=0)
    samples, expected = first_actions(policy, rows, count), predictive(model, QUERIES[:1])
    white = np.linalg.solve(
        np.linalg.cholesky(expected.covariance_matrix.detach()), (samples - expected.mean.numpy()).T
    )
    np.testing.assert_allclose(white.mean(1), 0, atol=0.05)
    np.testing.assert_allclose(np.cov(white), np.eye(ACTIONS), atol=0.06)
    np.testing.assert_allclose(first_actions(policy, rows[:5], 5), samples[:5], atol=1e-12)


def test_actions_are_clipped_and_the_uncertainty_is_traced(tmp_path):
    model = shaken(Multitask(steps()))
    policy, expected = policy_for(tmp_path, model, steps(), bound=0.2), predictive(model)
    np.testing.assert_allclose(
        first_actions(policy, QUERIES, len(QUERIES)), expected.mean.clip(-0.2, 0.2), atol=1e-6
    )
    (trace,) = policy.diagnose(QUERIES).values()
    np.testing.assert_allclose(trace, expected.stddev.detach().mean(1), atol=1e-6)


def with_linear_mean():
    model = Independent(steps())
    model.mean_module = gpytorch.means.LinearMean(4)
    return model


def with_data_kernel(kernel):
    model = Multitask(steps())
    model.covar_module.data_covar_module = kernel
    return model


@pytest.mark.parametrize(
    "make",
    [
        with_linear_mean,
        lambda: with_data_kernel(gpytorch.kernels.PeriodicKernel()),
        lambda: with_data_kernel(gpytorch.kernels.RBFKernel() + gpytorch.kernels.MaternKernel()),
        lambda: Multitask(steps(), ard=False, active_dims=[0, 1]),
        lambda: Independent(steps(), likelihood=MultitaskGaussianLikelihood(ACTIONS, rank=1)),
        lambda: Variational(strategy=gpytorch.variational.UnwhitenedVariationalStrategy),
    ],
)
def test_other_models_are_refused_rather_than_misread(tmp_path, make):
    with pytest.raises(BadInput, match="kind of Gaussian process that Rollscope does not know"):
        _ = load([save(tmp_path, make(), steps())]).card
