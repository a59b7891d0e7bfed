"""What the page uses of Gradio that is not Gradio's public interface. A new Gradio must pass this."""

import re

import httpx
from playwright.sync_api import expect

from rollscope_dashboard.ui import assets
from tests.browser.using import open_tab, shown


def test_the_styles_and_scripts_find_gradios_elements(page):
    open_tab(page, "Results")
    expect(shown(page, "[data-panel=results] [data-section]").first).to_be_visible()
    page.get_by_role("button", name="Switch between light and dark").click()
    rules = re.findall(
        r"^\s*((?:\.dark )?(?:\.gradio-container|#tabs)[^{]*)\{", assets.read("page.css"), re.M
    )
    assert len(rules) >= 5
    for selector in [*rules, "#tab-results-button[aria-selected=true][data-tab-id=results]"]:
        assert page.locator(selector).count(), selector


def test_the_guards_stand_outside_gradio_and_its_root_is_the_browsers(server):
    assert httpx.options(server.url + "config", headers={"Origin": "http://other.test"}).status_code == 403
    page = httpx.get(server.url + "?tab=results&page=2&deep_link=x")
    assert page.status_code == 200 and "frame-ancestors" in page.headers["content-security-policy"]
    assert page.text.count('window.gradio_config.root = new URL(".", address)') == 1
    assert "const root = window.gradio_config.root" in page.text and "manifest.json" not in page.text
