"""Hosted mode without a server: limits, expiry and restarts."""

import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from rollscope.errors import BadInput
from rollscope.examples import add_examples
from rollscope.files import limits as file_limits
from rollscope.jobs.planning import Request
from rollscope_dashboard.hosting.identity import COOKIE
from rollscope_dashboard.hosting.limits import Limits
from rollscope_dashboard.hosting.site import HostedSite
from rollscope_dashboard.hosting.turns import fair_order
from rollscope_dashboard.server import Settings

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
    workspace = site.visit(ADA).workspace
    (id,) = workspace.store.runs.ids_of_batch(
        workspace.start_batch(["baseline:zero"], Request(episodes=episodes), [env])
    )
    deadline = time.monotonic() + 120
    while workspace.store.runs.get(id).active:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return workspace.result(id)


def test_a_run_ends_at_the_time_limit(hosting):
    with hosting(run_seconds=3) as site:
        result = play(site, "HalfCheetah-v5", 1000)
    assert result.run.status == "failed"
    assert "limit of 3 s" in result.warnings[-1].message


def test_a_full_allowance_stops_uploads_and_runs_until_something_is_deleted(hosting):
    with hosting(disk_mib=0.4) as site:
        visit = site.visit(ADA)
        entries = add_examples(visit.workspace.library, with_paths=False)
        for refused in (lambda: site.upload_allowance(visit), lambda: play(site)):
            with pytest.raises(BadInput, match=r"used your 0\.4 MiB"):
                refused()
        for entry in entries:
            visit.workspace.library.delete(entry.id)
        assert play(site).complete


def test_work_and_links_survive_a_restart_and_then_expire(hosting, tmp_path):
    with hosting() as site:
        add_examples(site.visit(ADA).workspace.library, with_paths=False)
        id = play(site).run.id
    with hosting() as site:
        assert site.linked(id).result(id).complete
        assert site.visit(ADA, writes=False).owns(id)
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


@pytest.mark.parametrize(
    ("settings", "exposed"),
    [
        (Settings(), False),
        (Settings(host="::1"), False),
        (Settings(host="0.0.0.0"), True),
        (Settings(host="lab-server"), True),
        (Settings(share=True), True),
        (Settings(host="0.0.0.0", auth="ada:secret"), False),
        (Settings(host="0.0.0.0", hosted=True), False),
    ],
)
def test_who_gets_the_warning(settings, exposed):
    assert settings.is_exposed == exposed


def test_recordings_stop_before_the_owner_is_locked_out(hosting):
    with hosting(disk_mib=1) as site:
        run, workspace = play(site).run, site.visit(ADA).workspace
        (workspace.store.videos / "earlier").write_bytes(bytes(750_000))
        with pytest.raises(BadInput, match="too little space"):
            workspace.recorder.video(run, 0)
        assert play(site).complete


def test_server_paths_are_hidden_and_lookalikes_are_not(hosting, tmp_path):
    with hosting() as site:
        assert site.public(f"cannot open '{tmp_path}/visitors/a'") == "cannot open '…/visitors/a'"
        for innocent in (f"AAA{tmp_path}/AAA", "see /tmp/my-runs"):
            assert site.public(innocent) == innocent
