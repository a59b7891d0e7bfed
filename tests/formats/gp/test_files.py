import pickle
import shutil
from pathlib import PurePosixPath

import numpy as np
import pytest
import torch

from checkpoints.recipes import train_gp
from rollscope.checkpoints.checkpoint import find, load
from rollscope.envs import catalogue
from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput
from rollscope.files.bundle import File, gather
from rollscope.formats.gp import names
from rollscope.formats.gp.demonstrations import read_demonstrations
from tests.driving import env_spec
from tests.formats.gp.gpytorch_models import QUERIES, Multitask, predictive, save, setup_for, shaken, steps

X, Y = steps()
PARTS = [(X[:15], Y[:15]), (X[15:], Y[15:])]
PATHS = [{"observations": x, "actions": y, "rewards": y[:, 0]} for x, y in PARTS]
KEYED = [
    {"observations": [{"observation": -row, "state_observation": row} for row in x], "actions": list(y)}
    for x, y in PARTS
]


def objects(items):
    array = np.empty(len(items), object)
    array[:] = items
    return array


def save_steps(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, objects([{"observations": data[0], "actions": data[1]}]))
    return path


@pytest.mark.parametrize(
    "write",
    [
        lambda to: np.save(to, objects(PATHS)),
        lambda to: np.save(to, objects(KEYED)),
        lambda to: np.save(to, {"obs": X, "acts": Y}),
        lambda to: pickle.dump(PATHS, to),
        lambda to: pickle.dump(KEYED, to, protocol=2),
        lambda to: pickle.dump([{"obs": np.vstack([x, x[:1]]), "acts": y} for x, y in PARTS], to),
        lambda to: torch.save({"states": torch.tensor(X), "actions": torch.tensor(Y)}, to),
        lambda to: np.savez(to, observations=X, actions=Y),
        lambda to: np.savez(to, observations=X.reshape(2, 20, 4), actions=Y.reshape(2, 20, 3)),
        lambda to: np.savez(to, observations=objects([X[:15], X[15:]]), actions=objects([Y[:15], Y[15:]])),
        lambda to: np.savez(
            to,
            observations=objects([one["observations"] for one in KEYED]),
            actions=objects([Y[:15], Y[15:]]),
        ),
        lambda to: np.savez(to, observations={"b": X[:, 1:], "a": X[:, :1]}, actions=Y),
        lambda to: np.savez_compressed(to, objects(KEYED)),
    ],
)
def test_every_layout_of_demonstrations_gives_the_same_steps(tmp_path, write):
    path = tmp_path / "démos (2)"
    with path.open("wb") as stream:
        write(stream)
    data = read_demonstrations(File(PurePosixPath(path.name), path))
    np.testing.assert_array_equal(data.observations, X)
    np.testing.assert_array_equal(data.actions, Y)


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("gp_door_matern12_rank1.pt", "matern12"),
        ("GP_Matern-3_2 (2).PT", "matern32"),
        ("matern2.5.pt", "matern52"),
        ("gp_ant_rbf_rank1", "rbf"),
        ("gp_door_multitask_1000.pt", None),
        ("matern_1200.pt", None),
        ("rbf_then_matern12.pt", None),
    ],
)
def test_kernel_in_a_name(name, kernel):
    assert names.kernel_in(PurePosixPath(name)) == kernel


@pytest.mark.parametrize(
    ("name", "sizes", "env_id"),
    [
        ("gp_half_cheetah_multitask_20.pt", (17, 6), "HalfCheetah-v2"),
        ("gp_walker_rbf_rank1.pt", (17, 6), "Walker2d-v2"),
        ("gp_ant_rbf_rank1.pt", (111, 8), "Ant-v2"),
        ("Hopper-v5/gp.pt", (11, 3), "Hopper-v5"),
        ("door/gp.pt", (39, 30), "relocate-binary-v0"),
        ("gp.pt", (17, 6), None),
    ],
)
def test_environment_from_names_and_sizes(name, sizes, env_id):
    hint = names.env_hint([PurePosixPath(name)], Layout.flat(sizes[0]), Layout.box(sizes[1]))
    assert (hint and (hint.id, hint.guessed)) == (env_id and (env_id, True))


def test_an_unnamed_kernel_is_asked_for(tmp_path):
    checkpoint = load([save(tmp_path, Multitask((X, Y)), (X, Y), "gp_task_multitask_1000.pt")])
    with pytest.raises(BadInput, match="Set kernel to one of: matern12, matern32, matern52, rbf"):
        checkpoint.build(setup_for(tmp_path))
    assert checkpoint.answering({"kernel": "rbf"}).card.blockers == []


def test_missing_and_unfitting_demonstrations_are_needs(tmp_path):
    folder = save(tmp_path / "run", Multitask((X, Y)))
    (need,) = load([folder]).card.needs
    assert need.kind == "demonstrations"
    assert "4 observations and 3 actions" in need.message

    other = save_steps(tmp_path / "a" / "other.npy", steps(inputs=7))
    card = load([folder, other]).card
    assert "other.npy does not fit: it has 7 observations" in card.needs[0].message
    assert card.companions == ()

    card = load([folder, other, save_steps(tmp_path / "b" / "right.npy", (X, Y))]).card
    assert card.needs == ()
    assert [PurePosixPath(one.file).name for one in card.companions] == ["right.npy"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [((X * np.nan, Y), "NaN"), ((X, Y[:30]), "40 observations but 30 actions"), ((X[:0], Y[:0]), "no steps")],
)
def test_unusable_demonstrations_are_named(tmp_path, data, cause):
    assert cause in load([save(tmp_path, Multitask((X, Y)), data)]).card.needs[0].message


def test_demonstrations_alone_are_a_loose_companion(tmp_path):
    np.savez(tmp_path / "demos.npz", observations=X, actions=Y)
    np.savez(tmp_path / "evaluations.npz", timesteps=X[:, 0], results=Y)
    ((format, companion),) = find(gather([tmp_path])).loose
    assert (format, companion.kind, companion.summary) == ("gp", "demonstrations", "40 steps, 4 → 3")


def test_the_subset_beside_a_checkpoint_wins(tmp_path):
    model = shaken(Multitask(PARTS[0]))
    folder = save(tmp_path / "run", model, (X, Y))
    save_steps(folder / "data.npy", PARTS[0])
    for paths in (
        [folder],
        [folder / "gp_task_matern52.pt"],
        [folder / "gp_task_matern52.pt", folder / "demos.npz"],
    ):
        policy = load(paths).build(setup_for(tmp_path / "cache"))
        np.testing.assert_allclose(policy.mean(QUERIES), predictive(model).mean, atol=1e-6)


def test_a_damaged_subset_is_not_replaced_by_the_whole_set(tmp_path):
    subset = save_steps(save(tmp_path, Multitask((X, Y)), (X, Y)) / "data.npy", PARTS[0])
    subset.write_bytes(subset.read_bytes()[:600])
    assert "data.npy is cut off" in load([tmp_path]).card.needs[0].message


def test_of_two_fitting_sets_the_user_chooses(tmp_path):
    save_steps(save(tmp_path, Multitask((X, Y)), (X, Y)) / "more.npy", steps(50))
    shutil.copy(tmp_path / "more.npy", tmp_path / "same.npy")
    checkpoint = load([tmp_path])
    assert "demos.npz, more.npy (" in checkpoint.card.blockers[0]
    assert "50 steps" in checkpoint.answering({"demonstrations": "more.npy"}).card.companions[0].summary


def test_one_set_serves_many_trainings_but_a_subset_only_its_own(tmp_path):
    save_steps(tmp_path / "expert" / "all.npy", (X, Y))
    for run in ("a", "b", "c"):
        save(tmp_path / "runs" / run, Multitask((X, Y)))
    save_steps(tmp_path / "runs" / "b" / "data.npy", PARTS[0])
    used = [one.card.companions[0].file for one in find(gather([tmp_path])).checkpoints]
    assert [PurePosixPath(file).name for file in used] == ["all.npy", "data.npy", "all.npy"]


def test_epochs_are_snapshots_of_one_training(tmp_path):
    models = {epoch: Multitask((X, Y)).double().eval() for epoch in (0, 20, 100)}
    for epoch, model in models.items():
        save(tmp_path / "run", model, (X, Y), f"gp_task_multitask_{epoch}.pt")
    checkpoint = load([tmp_path / "run"], {"kernel": "matern52"})
    assert [snapshot.value for snapshot in checkpoint.card.snapshots] == ["0", "20", "100"]
    for answer, epoch in (("last", 100), ("20", 20)):
        policy = checkpoint.answering({"checkpoint": answer}).build(setup_for(tmp_path))
        np.testing.assert_allclose(policy.mean(QUERIES), predictive(models[epoch]).mean, atol=1e-6)


def test_seeds_are_separate_trainings(tmp_path):
    for seed in (1, 2):
        save(tmp_path, Multitask((X, Y)), (X, Y), f"gp_rbf_seed_{seed}.pt")
    assert len(find(gather([tmp_path])).checkpoints) == 2


def test_a_wrapped_half_precision_model_in_an_archive(tmp_path):
    model = shaken(Multitask((X, Y)))
    for parameter in model.parameters():
        parameter.data = parameter.data.half().double()
    folder = save(tmp_path / "run", model, (X, Y))
    torch.save(
        {f"module.{key}": value.half() for key, value in model.state_dict().items()},
        folder / "gp_task_matern52.pt",
    )
    policy = load([shutil.make_archive(tmp_path / "packed", "zip", folder)]).build(setup_for(tmp_path))
    np.testing.assert_allclose(policy.mean(QUERIES), predictive(model).mean, atol=1e-5)


def test_a_diverged_training_is_named(tmp_path):
    model = Multitask((X, Y))
    model.base_kernel.raw_lengthscale.data[0, 1] = np.nan
    with pytest.raises(BadInput, match="NaN"):
        _ = load([save(tmp_path, model, (X, Y))]).card


@pytest.mark.parametrize("force", [0.0, 1.0])
def test_an_ant_feels_contact_only_if_its_demonstrations_did(tmp_path, force):
    model = train_gp.MultitaskGP(111, 8, "rbf", 1)
    observations = np.hstack([np.ones((5, 27)), np.full((5, 84), force)])
    checkpoint = load([save(tmp_path, model, (observations, np.zeros((5, 8))), "gp_ant_rbf_rank1.pt")])
    env = catalogue.make(env_spec(checkpoint, use_contact_forces=True))
    env.reset(seed=0)
    felt = any(env.step(np.zeros(8))[0][27:].any() for _ in range(15))
    assert (felt, bool(checkpoint.card.warnings)) == (bool(force), not force)


def test_the_order_of_a_dictionary_s_entries_is_asked_for(tmp_path):
    """Training laid `speed` before `angle`, and Gymnasium flattens them by their names."""
    model = shaken(Multitask((X, Y)))
    folder = save(tmp_path / "run", model)
    observations = [{"speed": row[:1], "angle": row[1:]} for row in X]
    np.save(folder / "demos.npy", objects([{"observations": observations, "actions": Y}]))
    with pytest.raises(BadInput, match="--set observation_order="):
        load([folder]).require_ready()
    policy = load([folder], {"observation_order": "speed,angle"}).build(setup_for(tmp_path))
    np.testing.assert_allclose(policy.mean(np.roll(QUERIES, -1, axis=1)), predictive(model).mean, atol=1e-5)
