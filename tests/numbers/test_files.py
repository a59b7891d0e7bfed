"""Every file that the user gives is used or named, and a stored copy is the user's file."""

import zipfile
from functools import partial

import pytest

from rollscope.checkpoints.checkpoint import find, gather_with_companions, load
from rollscope.errors import BadInput
from rollscope.files.bundle import gather
from rollscope_dashboard.access.roots import is_allowed
from tests.numbers.making import MOMENTS, STRONG, actor, copy, play, save_onnx, save_zip, score, write
from tests.working import EXAMPLES

pytest_plugins = ["tests.working"]
pytestmark = pytest.mark.filterwarnings("ignore")

# With this argument a pole that stays up earns 0, and not 500.
CONFIGURATIONS = {
    "nested": (
        "config.yml",
        "CartPole-v1:\n  n_timesteps: 1\n  policy: MlpPolicy\n  env_kwargs: {sutton_barto_reward: true}",
    ),
    "partial": ("config.yml", "env_kwargs:\n  sutton_barto_reward: true"),
    "another name": ("Hyperparams.YAML", "training:\n  env_kwargs: dict(sutton_barto_reward=True)"),
    "json": ("config.json", {"lr": 0.1, "env_kwargs": {"sutton_barto_reward": True}}),
    "wandb": ("config.yaml", "env_kwargs:\n  desc: null\n  value: {sutton_barto_reward: true}"),
    "toml": ("train.toml", "[env_kwargs]\nsutton_barto_reward = true"),
    "within env": ("config.yaml", "env:\n  id: CartPole-v1\n  kwargs: {sutton_barto_reward: true}"),
    "alone": ("env_kwargs.yml", "sutton_barto_reward: true"),
}


@pytest.mark.parametrize(
    ("kind", "policy"), [*((kind, "model.zip") for kind in CONFIGURATIONS), ("nested", "policy.onnx")]
)
def test_a_configuration_s_arguments_reach_the_environment(inline, tmp_path, kind, policy):
    file = tmp_path / "run" / policy
    save_zip(file, normalised=False) if file.suffix == ".zip" else save_onnx(file, actor(normalised=False))
    name, content = CONFIGURATIONS[kind]
    write(file.with_name(name), content)
    for given in (file.parent, file):
        result = play(inline, given, episodes=1)
        assert (result.run.spec.env.args, result.summary.mean_return) == ({"sutton_barto_reward": True}, 0)


def bundle_at(path, roots):
    return gather_with_companions([path], partial(is_allowed, roots=roots))


def test_of_a_file_for_many_environments_the_right_part_applies(inline, tmp_path):
    file = save_zip(tmp_path / "run" / "model.zip", normalised=False)
    parts = "Pendulum-v1:\n  env_kwargs: {g: 3}\nCartPole-v1:\n  env_kwargs: {sutton_barto_reward: true}"
    write(file.with_name("ppo.yml"), parts)
    with pytest.raises(BadInput, match="--set section="):
        play(inline, file)
    assert score(inline, file, None, {"section": "CartPole-v1"}) == 0
    write(file.with_name("args.yml"), "algo: ppo\nenv: CartPole-v1")
    assert score(inline, file, None) == 0


@pytest.mark.parametrize(
    "content",
    [
        "frame_stack: None",
        "normalize: none",
        "gae: {normalize: true}",
        "normalize: true\nlr: 3",
        "env_id: LunarLander-v3\nenv_kwargs: {max_episode_steps: 50}",
    ],
)
def test_settings_that_are_not_about_this_policy_change_nothing(inline, tmp_path, content):
    file = save_zip(tmp_path / "run" / "model.zip", normalised=False)
    write(file.with_name("config.yaml"), content)
    assert score(inline, file, episodes=1) == 500


def test_settings_that_cannot_be_read_are_named_and_can_be_left_out(inline, tmp_path):
    file = save_zip(tmp_path / "run" / "model.zip", normalised=False)
    write(file.with_name("config.yaml"), "frame_stack: ${env.stack}")
    with pytest.raises(BadInput, match=r"config\.yaml has frame_stack.*config=none"):
        play(inline, file)
    assert score(inline, file, answers={"config": "none"}, episodes=1) == 500


def test_files_that_play_no_part_are_named(command, tmp_path):
    file = copy(STRONG, tmp_path / "run" / "model.zip")
    write(file.with_name("notes.txt"), "Good.")
    write(file.parent / "old" / "plot.png", "")
    words = file.parent, "--env", "CartPole-v1", "--episodes", 1
    assert command("eval", *words, "--json").json["checkpoint"]["unused_files"] == [
        "notes.txt",
        "old/plot.png",
    ]
    assert "notes.txt, old/plot.png" in command("eval", *words).out
    assert "notes.txt, old/plot.png" in command("inspect", file.parent).out


@pytest.fixture
def snapshot(tmp_path):
    """As in Hugging Face's cache: the files have their hashes for names, and only links name them."""
    root = tmp_path / "hub" / "models--someone--ppo"
    files = {
        "ppo.zip": save_zip(root / "blobs" / "0a.zip").rename(root / "blobs" / "0a"),
        "scaler.json": write(root / "blobs" / "1b", MOMENTS),
        "args.yml": write(root / "blobs" / "2c", "algo: ppo\nenv: CartPole-v1"),
        "env_kwargs.yml": write(root / "blobs" / "3d", "max_episode_steps: 700"),
    }
    (folder := root / "snapshots" / "f00d").mkdir(parents=True)
    for name, blob in files.items():
        (folder / name).symlink_to(f"../../blobs/{blob.name}")
    return folder


@pytest.mark.parametrize("given", [".", "ppo.zip", "../.."])
def test_a_cache_of_links(command, snapshot, given):
    document = command("eval", snapshot / given, "--episodes", 1, "--json").json
    assert (document["env"], document["summary"]["mean_return"]) == ("CartPole-v1", 700)


def test_a_link_that_leads_nowhere_is_missed(command, snapshot):
    (snapshot / "env_kwargs.yml").resolve().unlink()
    for given in (snapshot, snapshot / "ppo.zip"):
        ended = command("eval", given)
        assert ended.status == 2 and "env_kwargs.yml" in ended.err and "link" in ended.err


def test_links_stay_inside_the_server_s_roots(snapshot):
    whole = find(bundle_at(snapshot / "ppo.zip", [snapshot.parents[1]])).checkpoints[0]
    assert whole.card.env.args == {"max_episode_steps": 700}
    (snapshot / "env_kwargs.yml").unlink()
    (snapshot / "env_kwargs.yml").symlink_to(write(snapshot.parents[2] / "private.yml", "secret: 1"))
    for given in (snapshot, snapshot / "ppo.zip"):
        bundle = bundle_at(given, [snapshot.parents[1]])
        assert not any(b"secret" in file.head(99) for file in bundle)
        with pytest.raises(BadInput, match=r"env_kwargs\.yml.*link"):
            find(bundle).checkpoints[0].require_ready()


def test_a_link_in_an_archive_is_not_followed_and_not_forgotten(tmp_path):
    outside = write(tmp_path / "outside" / "env_kwargs.yml", "max_episode_steps: 700")
    with zipfile.ZipFile(tmp_path / "upload.zip", "w") as archive:
        archive.write(STRONG, "run/model.zip")
        link = zipfile.ZipInfo("run/env_kwargs.yml")
        link.external_attr = 0o120777 << 16
        archive.writestr(link, str(outside))
    with pytest.raises(BadInput, match=r"env_kwargs\.yml.*link"):
        load([tmp_path / "upload.zip"]).require_ready()


def test_a_damaged_copy_in_the_store_is_never_played(inline):
    strong, weak = (EXAMPLES / name for name in ("cartpole-strong", "cartpole-weak"))
    (entry,) = inline.library.add(gather([strong])).entries
    run = play(inline, strong).run
    stored = max(inline.library.checkpoint(entry.id).bundle, key=lambda file: file.size).location
    stored.chmod(0o644)
    stored.write_bytes(zipfile.ZipFile(weak / "model.zip").read("policy.pth"))
    for use in (lambda: inline.library.checkpoint(entry.id), lambda: inline.jobs.extend(run.id, 5)):
        with pytest.raises(BadInput, match="is damaged"):
            use()
    assert score(inline, strong) == 500
    assert score(inline, inline.library.checkpoint(entry.id)) == 500
