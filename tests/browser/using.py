"""What a person does on the page."""

import base64
import re

from playwright.sync_api import expect

PATIENCE_MS = 90_000


def shown(page, selector):
    return page.locator(f"{selector}:visible")


def skip_videos(page):
    """For tests that watch none: a run's three videos cost far more than its episodes."""
    hold_back = """{
        const send = fetch;
        window.fetch = (url, request) =>
            String(request?.body).includes('"action":"video"') ? new Promise(() => {}) : send(url, request);
    }"""
    page.add_init_script(hold_back)
    page.evaluate(f"() => {hold_back}")
    return page


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    expect(page).to_have_url(re.compile(f"tab={name.lower()}"))


def press(page, name):
    page.get_by_role("button", name=name, exact=isinstance(name, str)).click()


def add(page, *paths):
    """Picks files, or one folder, and waits until they are read."""
    if "tab=" in page.url and "tab=checkpoints" not in page.url:
        open_tab(page, "Checkpoints")
    page.evaluate("document.querySelectorAll('.toast').forEach((note) => note.remove())")
    kind = "folder" if paths[0].is_dir() else "files"
    page.locator(f"[data-pick={kind}]").set_input_files(paths[0] if kind == "folder" else list(paths))
    expect(page.locator(".toast").first).to_be_visible()


def drop(page, path, name=None, on=".masthead"):
    transfer = page.evaluate_handle(
        """([name, content]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([Uint8Array.from(atob(content), (c) => c.charCodeAt(0))], name));
            return transfer;
        }""",
        [name or path.name, base64.b64encode(path.read_bytes()).decode()],
    )
    page.dispatch_event(on, "drop", {"dataTransfer": transfer})


def expect_card(page, name):
    expect(shown(page, "article h2")).to_have_text(name)


def run_from_card(page):
    name = shown(page, "article h2").inner_text()
    press(page, re.compile(r"^Run \d+ episodes"))
    # The Results tab may still hold an earlier run.
    expect(shown(page, "[data-section=heading] h2")).to_have_text(name)
    finished(page)


def finished(page):
    expect(shown(page, "[data-section=table]").or_(shown(page, "[data-section^=task]")).first).to_be_visible()
    expect(shown(page, "progress")).to_have_count(0, timeout=4 * PATIENCE_MS)


def tile(page, label):
    return shown(page, ".tile").filter(has_text=label).locator("strong")


def figure(page, label):
    """The data of a chart that has really been drawn."""
    plot = shown(page, f".plot[aria-label='{label}']").first
    expect(plot.locator(".main-svg").first).to_be_visible()
    return plot.evaluate("(plot) => ({data: plot.data, layout: plot.layout})")


def expect_playing(video):
    """The clock advances, and the pictures that the browser decodes change."""
    video.scroll_into_view_if_needed()
    video.page.wait_for_function(
        """(video) => {
            if (video.readyState < 2 || video.paused) return false;
            const canvas = Object.assign(document.createElement("canvas"), { width: 160, height: 160 });
            canvas.getContext("2d").drawImage(video, 0, 0, 160, 160);
            (video.pictures ??= new Set()).add(canvas.toDataURL());
            return video.currentTime > 0 && video.pictures.size >= 2;
        }""",
        arg=video.element_handle(),
    )


def add_environment(page, name):
    page.get_by_label("Environments", exact=True).fill(name)
    page.keyboard.press("Enter")
    expect(page.get_by_role("checkbox", name=name)).to_be_checked()


def save(page, button, folder):
    with page.expect_download() as download:
        press(page, button)
    path = folder / download.value.suggested_filename
    download.value.save_as(path)
    return path


def open_share(page):
    if not shown(page, ".menu[open]").count():
        shown(page, ".menu > summary").click()
