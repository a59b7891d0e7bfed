"""What the page's upload route makes of a form."""

import os
from urllib.parse import quote

import psutil
import pytest
from fastapi import FastAPI
from starlette.testclient import TestClient

from rollscope.files import limits
from rollscope_dashboard.access.site import Site
from rollscope_dashboard.server.routes import routes
from rollscope_dashboard.tabs import intake
from rollscope_dashboard.ui.panel import Reply
from tests.working import EXAMPLES

pytest_plugins = ["tests.working"]


@pytest.fixture
def post(inline):
    site = Site(inline)
    site.most_upload_bytes = 1 << 20
    client = TestClient(FastAPI(routes=routes(site).routes))
    yield lambda **body: client.post("/rollscope/upload", **body).json()
    assert not list(inline.transit.glob("*/*"))


def test_many_files_arrive_whole_under_their_paths_and_none_stays_open(post, monkeypatch):
    sent = {f'run {index}/"é"\n%41.pt': os.urandom(index % 7) for index in range(1500)}

    def add_upload(visit, named):
        assert {name: path.read_bytes() for name, path in named.items()} == sent
        return Reply(str(psutil.Process().num_fds()))

    monkeypatch.setattr(intake, "add_upload", add_upload)
    assert int(post(files={quote(name): ("file", data) for name, data in sent.items()})["message"]) < 500


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ({"files": {"a.toy": bytes(2 << 20)}}, "at most 1 MiB"),
        ({"files": {f"{index}.toy": b"1" for index in range(4)}}, "more than 3 files"),
        ({"content": b"0.5"}, "not in the form"),
        ({"json": {"a": 1}}, "not in the form"),
    ],
)
def test_refusals(post, inline, monkeypatch, body, problem):
    monkeypatch.setattr(limits, "MEMBERS", 3)
    assert problem in post(**body)["problems"][0] and not inline.library.entries()


def test_a_long_path_in_another_script_arrives(post, monkeypatch):
    name = "/".join(["模" * 70] * 8) + "/a.toy"
    monkeypatch.setattr(intake, "add_upload", lambda visit, named: Reply(*named))
    assert post(files={quote(name): ("file", b"1")})["message"] == name


def test_a_locked_data_folder_is_not_called_full(post, monkeypatch):
    def refuse(dir):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("rollscope_dashboard.server.uploads.TemporaryDirectory", refuse)
    assert "Make the data folder writable" in post(files={"a.toy": b"1"})["problems"][0]


def test_several_exported_runs_are_imported_together(post, inline, command, tmp_path):
    zips, elsewhere = {}, ("--data-dir", tmp_path / "elsewhere")
    for name in ("cartpole-weak", "cartpole-strong"):
        run = command("eval", EXAMPLES / name, "--episodes", 2, "--json", *elsewhere).json["run"]
        assert command("export", run, "--output", tmp_path / f"{name}.zip", *elsewhere).status == 0
        zips[f"{name}.zip"] = (tmp_path / f"{name}.zip").read_bytes()
    assert post(files=zips)["message"].count("Imported 1 run") == 2
    assert len(inline.store.database.rows("SELECT id FROM runs")) == 2
