"""Paths and links under `--root`."""

import shutil

import pytest

from rollscope_dashboard.tabs import checkpoints
from tests.dashboard.using import User
from tests.working import EXAMPLES

pytest_plugins = ["tests.working"]


@pytest.fixture
def root(tmp_path):
    shutil.copytree(EXAMPLES / "cartpole-weak", tmp_path / "root" / "run")
    return tmp_path / "root"


@pytest.fixture
def user(inline, root):
    user = User(inline)
    user.site.roots = (root,)
    return user


@pytest.mark.parametrize("added", ["best", "best/model.zip", "latest.zip", "current", "run/last.zip"])
@pytest.mark.parametrize("absolute", [False, True])
def test_a_link_inside_the_root_is_followed(user, root, added, absolute):
    (root / "best").mkdir()
    links = {"best/model.zip": "../run/model.zip", "latest.zip": "run/model.zip", "current": "run"}
    for name, target in (links | {"run/last.zip": "model.zip"}).items():
        (root / name).symlink_to((root / name).parent.joinpath(target).resolve() if absolute else target)
    reply = user.do(checkpoints, "path", path=added)
    assert reply["message"].startswith("Added") and not reply["problems"]
    assert user.workspace.store.library.entries()[0].card.algorithm == "PPO"


def test_a_file_that_git_annex_keeps_is_followed(user, root):
    kept = root / "run" / ".git" / "annex" / "objects" / "SHA256E-s1--ab.zip"
    kept.parent.mkdir(parents=True)
    (root / "run" / "model.zip").rename(kept)
    (root / "run" / "model.zip").symlink_to(kept.relative_to(root / "run"))
    assert user.do(checkpoints, "path", path="run")["message"] == "Added run."


def test_a_broken_link_beside_a_model_hides_none_of_its_files(user, root):
    (root / "run" / "odd.pkl").symlink_to("y" * 300)
    user.do(checkpoints, "path", path="run/model.zip")
    assert user.workspace.store.library.entries()[0].card.env.origin.endswith("args.yml")


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("loop", "in a circle"),
        ("loop/../loop/a", "in a circle"),
        ("x" * 300, "is longer than"),
        ("a/" * 3000, "is longer than"),
        ("dangling", "does not exist"),
        ("run/model.zip/data", "does not exist"),
        ("out", "outside the folders"),
    ],
    ids=lambda value: value[:20],
)
def test_a_path_that_leads_nowhere_is_explained(user, root, path, cause):
    for name, target in {"loop": "loop", "dangling": "gone", "out": EXAMPLES, "long": "y" * 300}.items():
        (root / name).symlink_to(target)
    (problem,) = user.do(checkpoints, "path", path=path)["problems"]
    assert cause in problem and len(problem) < 400
    assert cause in user.see(checkpoints, browse=path)["browser"]
    listing = user.see(checkpoints, browse=" ")["browser"]
    assert listing.count("<li>") == 1 and "run/" in listing
    assert user.do(checkpoints, "path", path=str(root))["message"].startswith("Added")
