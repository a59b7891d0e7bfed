import hashlib
import json
import threading
import zipfile
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants

import rollscope
from rollscope.checkpoints.checkpoint import companions_of, load
from rollscope.errors import BadInput, RunFailed
from rollscope.files.hub import download as fetch
from rollscope.files.hub import is_hub_path
from rollscope.workspace.workspace import Workspace
from rollscope_dashboard.access.site import Site
from rollscope_dashboard.tabs import checkpoints
from tests.working import EXAMPLES

download = partial(fetch, companions_of=companions_of)
MIB = 2**20
TOKEN = "hf_madeUpForThisTest"


class StandIn(BaseHTTPRequestHandler):
    """The Hub's two routes for a model. The repositories `private` and `gated` need the token."""

    def do_GET(self):
        hub, parts = self.server, urlsplit(self.path).path.strip("/").split("/")
        signed_in = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        hub.tokens.append(self.headers.get("Authorization"))
        listing = parts[0] == "api"
        repo = parts[3] if listing else parts[1]
        commit = hashlib.sha1(repr(hub.files).encode()).hexdigest()
        revision = unquote(parts[5] if len(parts) > 5 else "main") if listing else parts[3]
        if repo == "absent" or (repo == "private" and not signed_in):
            return self.reply(401, b"", {"X-Error-Code": "RepoNotFound"})
        if revision not in ("main", "v1", "refs/pr/3", commit):
            return self.reply(404, b"", {"X-Error-Code": "RevisionNotFound"})
        if listing:
            sizes = {name: len(data) for name, data in hub.files.items()} | hub.stated
            siblings = [{"rfilename": name, "size": size} for name, size in sizes.items()]
            return self.reply(200, json.dumps({"id": repo, "sha": commit, "siblings": siblings}).encode(), {})
        if repo == "gated" and not signed_in:
            return self.reply(401, b"", {"X-Error-Code": "GatedRepo"})
        name = unquote("/".join(parts[4:]))
        if name not in hub.files:
            return self.reply(404, b"", {"X-Error-Code": "EntryNotFound"})
        if self.command == "GET":
            hub.fetched.add(name)
        etag = hashlib.sha1(hub.files[name]).hexdigest()
        return self.reply(200, hub.files[name], {"X-Repo-Commit": commit, "ETag": etag})

    def do_HEAD(self):
        self.do_GET()

    def reply(self, status, body, headers):
        self.send_response(status)
        for key, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), StandIn)
    server.files, server.stated, server.fetched, server.tokens = {"model.pt": b"weights"}, {}, set(), []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    # huggingface_hub reads HF_ENDPOINT and its other settings when it is imported.
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
    assert template.startswith(endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hf"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    server.shutdown()
    server.server_close()


def example(name, prefix=""):
    return {prefix + path.name: path.read_bytes() for path in (EXAMPLES / name).iterdir()}


def names_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()}


def test_a_repository_as_stable_baselines_uploads_it(hub, tmp_path):
    needed = example("cartpole-strong")
    with zipfile.ZipFile(EXAMPLES / "cartpole-strong" / "model.zip") as model:
        hub.files = {**needed, **{f"model/{name}": model.read(name) for name in model.namelist()}}
    hub.stated = {"replay.mp4": 99 * MIB, "rl_model_replay_buffer_10_steps.pkl": 99 * MIB, "../stray": 1}
    folder = download("hf://ada/ppo-CartPole-v1", tmp_path, MIB)
    assert folder.name == "ppo-CartPole-v1" and names_in(folder) == hub.fetched == set(needed)
    assert not any(path.is_symlink() for path in folder.rglob("*"))
    assert load([folder]).card.parameters == load([EXAMPLES / "cartpole-strong"]).card.parameters


def test_a_mirror_that_lists_no_sizes(hub, tmp_path):
    hub.files = example("fetch-reach")
    hub.stated = dict.fromkeys(hub.files)
    with pytest.raises(BadInput, match="too large"):
        download("hf://ada/x/model.zip", tmp_path, 1000)
    assert not hub.fetched
    assert names_in(download("hf://ada/x/model.zip", tmp_path, 9 * MIB).parent) == set(hub.files)


@pytest.mark.parametrize("subpath", ["runs/a", "runs/a/", "runs/a/model.zip"])
def test_a_subpath_brings_its_companions_and_no_other_checkpoint(hub, tmp_path, subpath):
    hub.files = example("fetch-reach", "runs/a/") | example("cartpole-weak", "runs/b/")
    path = download(f"hf://ada/many@v1/{subpath}", tmp_path, 9 * MIB)
    assert hub.fetched == set(example("fetch-reach", "runs/a/"))
    card, local = load([path]).card, load([EXAMPLES / "fetch-reach"]).card
    assert (card.normalisation, card.env.id, card.blockers) == (local.normalisation, local.env.id, [])


def test_a_file_of_a_zoo_run_brings_the_folder_of_its_settings(hub, tmp_path):
    hub.files = example("fetch-reach", "FetchReach/") | {"notes.json": b"{}", "other.pt": b"weights"}
    hub.files["FetchReach.zip"] = hub.files.pop("FetchReach/model.zip")
    path = download("hf://ada/zoo/FetchReach.zip", tmp_path, 9 * MIB)
    assert names_in(path.parent) == set(hub.files) - {"notes.json", "other.pt"}
    assert load([path]).card.normalisation == load([EXAMPLES / "fetch-reach"]).card.normalisation


def test_a_commit_is_fetched_once(hub, tmp_path):
    first = download("hf://ada/x@refs/pr/3", tmp_path, MIB)
    hub.fetched.clear()
    assert download("hf://ada/x", tmp_path, MIB) == first and not hub.fetched
    hub.files = {"better.pt": b"more"}
    assert names_in(download("hf://ada/x", tmp_path, MIB)) == {"better.pt"}


@pytest.mark.parametrize(("repo", "message"), [("private", "or is private"), ("gated", "is gated")])
def test_anonymous_sends_no_token_and_gets_nothing_that_one_fetched(hub, tmp_path, repo, message):
    assert names_in(download(f"hf://ada/{repo}", tmp_path, MIB)) == {"model.pt"}
    hub.tokens.clear()
    with pytest.raises(BadInput, match=f"{message}.*Only public"):
        download(f"hf://ada/{repo}", tmp_path, MIB, anonymous=True)
    download("hf://ada/public", tmp_path, MIB, anonymous=True)
    assert set(hub.tokens) == {None}


@pytest.mark.parametrize(
    ("text", "stated", "message"),
    [
        ("hf://ada/absent", {}, "does not exist, or is private"),
        ("hf://ada/x@v9", {}, "revision"),
        ("hf://ada/x/model.pth", {}, "Did you mean model.pt"),
        ("hf://ada/x/a.mp4", {"a.mp4": 1}, "nothing that could be"),
        ("hf://ada/x", {"big.pt": 3 * MIB}, "too large: 3.0 MiB"),
        ("hf://ada/x", {"big.pt": None}, "no size"),
    ],
)
def test_refusals_come_before_any_download(hub, tmp_path, text, stated, message):
    hub.stated = stated
    with pytest.raises(BadInput, match=message):
        download(text, tmp_path, MIB)
    assert not hub.fetched


@pytest.mark.parametrize(
    "rest",
    [
        "",
        "ada",
        "ada/x@",
        "ada/..",
        "ada/x/../y",
        "ada/x//y",
        "a b/x",
        "ada/x?y",
        "ada/x@%2e%2e",
        "datasets/a/b",
    ],
)
def test_a_malformed_name_is_never_sent(hub, tmp_path, rest):
    with pytest.raises(BadInput, match="is not a"):
        download(f"hf://{rest}", tmp_path, MIB)
    assert not hub.tokens


def test_a_file_of_another_size_than_stated_is_not_kept(hub, tmp_path):
    hub.stated = {"model.pt": 2}
    with pytest.raises(RunFailed, match="stated size"):
        download("hf://ada/x", tmp_path, MIB)
    assert not list(tmp_path.rglob("model.pt"))


def test_offline(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(StandIn, "do_GET", lambda self: None)
    with pytest.raises(BadInput, match="could not be reached"):
        download("hf://ada/x", tmp_path, MIB)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(BadInput, match="HF_HUB_OFFLINE"):
        download("hf://ada/x", tmp_path, MIB)


def test_what_counts_as_a_hub_path():
    assert is_hub_path(" HF://ada/x") and not is_hub_path("ada/x") and not is_hub_path("runs/hf://x")


def test_a_hub_path_is_evaluated_and_named_in_the_command(hub):
    hub.files = example("cartpole-strong")
    result = rollscope.evaluate("hf://ada/ppo-CartPole-v1", episodes=2, workers=1)
    assert result.summary.mean_return == 500
    assert result.to_dict()["command"].startswith("rollscope eval hf://ada/ppo-CartPole-v1 ")


def test_the_page_fetches_a_model_with_its_companions(hub):
    hub.files = example("fetch-reach")
    with Workspace(inline=True) as workspace:
        call = {"action": "hub", "fields": {"repo": "ada/arm/model.zip"}}
        assert not checkpoints.TAB.respond(Site(workspace), None, call)["problems"]
        (entry,) = workspace.store.library.entries()
        card = workspace.library.checkpoint(entry.id).card
    assert (card.env.id, card.blockers) == ("FetchReach-v4", [])
