"""Saving a chart, from the page and from a report that has no server."""

import csv
import re
from xml.etree import ElementTree

import pytest

from rollscope.workspace import Workspace
from rollscope_dashboard.report.document import write_report
from tests.browser.using import figure, shown, skip_videos
from tests.dashboard.using import User

pytest_plugins = ["tests.working"]


def saved(menu, kind, folder):
    with menu.page.expect_download() as download:
        menu.get_by_role("button", name=kind).click()
    download.value.save_as(folder / download.value.suggested_filename)
    return folder / download.value.suggested_filename


@pytest.mark.slow
def test_a_chart_is_saved_at_print_size_with_its_data(toys, visit, server, tmp_path):
    with Workspace(server.data, inline=True) as workspace:
        runs = [User(workspace).run(f"baseline:{name}", name, env="Counter") for name in ("zero", "random")]
        returns = sorted(value for run in runs for value in workspace.results.get(run.id).returns)
        write_report(workspace, [run.id for run in runs], tmp_path / "report.html", "none")
    page = skip_videos(visit("about:blank"))
    for address in (
        f"{server.url}?tab=compare&ids={runs[0].id},{runs[1].id}",
        (tmp_path / "report.html").as_uri(),
    ):
        page.goto(address)
        figure(page, "Returns")
        shown(page, ".saving summary").first.click()
        menu = shown(page, ".saving[open]")
        menu.get_by_label("Width on paper").select_option("5.5")
        svg, pdf, data = (saved(menu, kind, tmp_path) for kind in ("SVG", "PDF", "CSV"))
        assert svg.name == "zero-vs-random-on-Counter-returns.svg"
        drawn = ElementTree.parse(svg).getroot()
        assert drawn.get("width") == "396pt" and {"zero", "random"} <= set(drawn.itertext())
        assert re.search(rb"/MediaBox \[ ?0 0 396 ", pdf.read_bytes()) and b"/Font" in pdf.read_bytes()
        rows = csv.DictReader(data.read_text(encoding="utf-8-sig").splitlines())
        episodes = sorted(float(row["Return per episode"]) for row in rows if row["seed"])
        assert episodes == pytest.approx(returns, rel=1e-5)
