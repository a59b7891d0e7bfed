"""Hosted mode without a server: limits, expiry and restarts."""

import time
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from rollscope.errors import BadInput
from rollscope.files import limits as file_limits
from rollscope.files.bundle import gather
from rollscope.jobs.planning import Request
from rollscope.rollout.episode import Episode
from rollscope.workspace import Order
from rollscope.workspace.examples import add_examples
from rollscope.workspace.shared import fair_order
from rollscope_dashboard.access.hosted.identity import COOKIE
from rollscope_dashboard.access.hosted.limits import Limits
from rollscope_dashboard.access.hosted.site import HostedSite
from rollscope_dashboard.access.visit import Visit
from rollscope_dashboard.tabs import checkpoints, results
from tests.serving import EXAMPLES
from tests.working import played, start_batch

pytest_plugins = ["tests.working"]
ADA = SimpleNamespace(headers={}, cookies={COOKIE: "a" * 32})


@pytest.fixture
def hosting(tmp_path, monkeypatch):
    # Hosted mode lowers these for the whole process.
    for name in ("UNPACKED_BYTES", "TENSOR_BYTES"):
        monkeypatch.setattr(file_limits, name, getattr(file_limits, name))

    @contextmanager
    def hosted(**limits):
        site = HostedSite(tmp_path, 1, Limits(**limits))
        site.start()
        try:
            yield site
        finally:
            site.close()

    return hosted


def play(site, env="CartPole-v1", episodes=5):
    workspace = Visit.of(site, ADA).workspace
    (id,) = workspace.store.runs.ids_of_batch(
        start_batch(workspace, ["baseline:zero"], Request(episodes=episodes), [env])
    )
    deadline = time.monotonic() + 120
    while workspace.store.runs.get(id).active:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return workspace.results.get(id)


def test_a_run_ends_at_the_time_limit(hosting):
    with hosting(run_seconds=3) as site:
        result = play(site, "HalfCheetah-v5", 1000)
    assert result.run.status == "failed"
    assert "limit of 3 s" in result.warnings[-1].message
    assert 0 < result.summary.played == result.run.progress < 1000


def test_a_full_allowance_stops_uploads_and_runs_until_something_is_deleted(hosting):
    with hosting(disk_mib=0.25) as site:
        visit = Visit.of(site, ADA)
        entries = add_examples(visit.workspace.library, with_paths=False)
        for refused in (lambda: site.upload_allowance(visit.workspace), lambda: play(site)):
            with pytest.raises(BadInput, match=r"used your 0\.25 MiB"):
                refused()
        for entry in entries:
            visit.workspace.library.delete(entry.id)
        assert play(site).complete


def do(site, tab, action, **fields):
    return tab.TAB.respond(site, ADA, {"action": action, "fields": fields})


def test_a_visitor_whose_episodes_fill_the_disk_can_download_them_and_start_again(hosting):
    with hosting(disk_mib=1.5) as site:
        run, visit = play(site).run, Visit.of(site, ADA)
        with pytest.raises(BadInput, match=r"1\.\d+ MiB of your 1\.5 MiB here are left\. Delete"):
            site.upload_allowance(visit.workspace).check(2**21)
        noise = np.random.default_rng(0).random(2 * 10**5)
        visit.workspace.store.runs.update(run.id, spec=replace(run.spec, episodes=6))
        visit.workspace.store.episodes.add(run.id, [Episode(5, np.zeros(len(noise), int), noise)])
        with pytest.raises(BadInput, match="used your"):
            play(site)
        for kind in ("zip", "csv", "json", "html", "zip"):
            assert do(site, results, "download", ids=run.id, kind=kind)["download"].endswith(kind)
        do(site, results, "delete", id=run.id)
        assert site.upload_allowance(visit.workspace).most_bytes > 1.3 * 2**20 and play(site).complete


def test_what_is_uploaded_again_or_still_has_a_run_does_not_expire(inline, tmp_path):
    store, folders = (
        inline.store,
        [EXAMPLES / name for name in ("gp-pendulum", "cartpole-weak", "fetch-reach")],
    )
    (tmp_path / "monitor.csv").write_text("r,l,t\n1,1,1\n2,2,2\n")
    bundles = [gather([path]) for path in (*folders, tmp_path / "monitor.csv")]
    again, run, _ = (inline.library.add(bundle).entries[0].id for bundle in bundles[:3])
    inline.library.add(bundles[3])
    shared, cutoff = store.library.shared_files(), time.time()
    for bundle in (bundles[0], bundles[3]):
        inline.library.add(bundle)
    start_batch(inline, [run], Request(episodes=1))
    store.delete_older_than(cutoff)
    assert {entry.id for entry in store.library.entries()} == {again, run}
    assert store.library.shared_files() == shared != [] and len(store.library.logs()) == 1


@pytest.mark.parametrize("limits", [{"episodes": 7}, {"steps": 3999}])
def test_no_button_offers_more_than_the_limits_allow(hosting, limits):
    with hosting(**limits) as site:
        workspace = Visit.of(site, ADA).workspace
        entry = workspace.library.add(gather([EXAMPLES / "cartpole-weak"])).entries[0]
        assert "Run 7 episodes" in str(checkpoints.TAB.respond(site, ADA, {}))
        assert workspace.plan(Order(entry.id, Request())).spec.episodes == 7
        shown = str(results.TAB.respond(site, ADA, {"place": {"id": play(site).run.id}}))
        assert 'name="episodes" inputmode="numeric" value="7"' in shown
        assert not do(site, checkpoints, "examples")["problems"]


def test_other_folders_and_a_damaged_visitor_are_left_alone(hosting, tmp_path):
    files = [
        tmp_path / "visitors" / name for name in ("mine/a", f"{'0' * 32}/a", f"{'1' * 32}/rollscope.sqlite")
    ]
    for file in files:
        file.parent.mkdir(parents=True)
        file.write_text("mine")
    with hosting() as site:
        assert play(site).complete
    assert [file.read_text() for file in files] == ["mine"] * 3


def test_a_visitor_whose_folder_breaks_holds_up_nobody(hosting):
    with hosting() as site:
        other = SimpleNamespace(headers={}, cookies={COOKIE: "b" * 32})
        (Visit.of(site, other).workspace.folder / "rollscope.sqlite").write_bytes(b"")
        id = play(site).run.id
        assert site.linked(id).results.get(id).complete and site.linked("0" * 20) is None


def test_more_episodes_renew_a_run(inline):
    (old, renewed), cutoff = [played(inline, episodes=1).run for _ in range(2)], time.time()
    inline.extend([renewed.id], 2)
    inline.play(renewed.id)
    inline.expire(cutoff)
    assert not inline.results.has(old.id) and inline.results.has(renewed.id)


def test_work_and_links_survive_a_restart_and_then_expire(hosting, tmp_path):
    with hosting() as site:
        add_examples(Visit.of(site, ADA).workspace.library, with_paths=False)
        id = play(site).run.id
    with hosting() as site:
        assert site.linked(id).results.get(id).complete
        assert Visit.of(site, ADA, writes=False).owns(id)
    with hosting(expiry_days=1e-6) as site:
        assert site.linked(id) is None
        assert not list((tmp_path / "visitors").iterdir())
        assert site.workspace.store.runs.all()


def test_visitors_take_turns():
    def runs(*times):
        return [SimpleNamespace(created=created) for created in times]

    order = fair_order({"greedy": runs(1, 2, 3), "late": runs(8, 9), "new": runs(10)}, {"greedy": 5.0})
    assert [visitor for visitor, _ in order] == ["late", "new", "greedy", "late", "greedy", "greedy"]


@pytest.mark.parametrize("value", ["lots", "0", "-1", "nan"])
def test_a_limit_that_is_no_positive_number_is_refused(monkeypatch, value):
    monkeypatch.setenv("ROLLSCOPE_LIMIT_EPISODES", value)
    with pytest.raises(BadInput, match="ROLLSCOPE_LIMIT_EPISODES"):
        Limits.from_environment()


def test_recordings_stop_before_the_owner_is_locked_out(hosting):
    with hosting(disk_mib=1) as site:
        run, workspace = play(site).run, Visit.of(site, ADA).workspace
        (workspace.store.videos / "earlier").write_bytes(bytes(720_000))
        with pytest.raises(BadInput, match="too little space"):
            workspace.recorder.video(run, 0)
        assert play(site).complete


def test_server_paths_are_hidden_and_lookalikes_are_not(hosting, tmp_path):
    with hosting() as site:
        assert site.public(f"cannot open '{tmp_path}/visitors/a'") == "cannot open '…/visitors/a'"
        for innocent in (f"AAA{tmp_path}/AAA", "see /tmp/my-runs"):
            assert site.public(innocent) == innocent
