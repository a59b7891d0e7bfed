"""A suite on the page: from the settings to a table, a file, and back."""

import pytest
from playwright.sync_api import expect

from tests.browser.using import open_tab, press, shown, skip_videos


@pytest.mark.slow
def test_a_suite_is_written_run_saved_and_opened(page, tmp_path):
    skip_videos(page)
    open_tab(page, "Evaluate")
    page.get_by_role("link", name="Write these settings as a suite").click()
    editor = page.get_by_label("The suite")
    text = "checkpoints: library:cartpole-{method}\nepisodes: 5\n"
    text += "gates: {candidate: weak, against: strong, margn: 5%}\n"
    editor.fill(text)
    press(page, "Run the suite")
    expect(page.locator(".toast")).to_contain_text("line 3: gates has no key 'margn'. Did you mean margin?")
    expect(editor).to_have_value(text)

    (tmp_path / "paper.yaml").write_text(text := text.replace("margn", "margin"))
    shown(page, ".suite").locator("[type=file]").set_input_files(tmp_path / "paper.yaml")
    expect(editor).to_have_value(text)
    press(page, "Run the suite")
    expect(shown(page, "[data-section=suite]")).to_contain_text("0 of 1 gate passed")
    expect(shown(page, "[data-section=suite]")).to_contain_text("against 500 for strong")

    page.get_by_role("link", name="Edit, run or save the suite").click()
    with page.expect_download() as saved:
        press(page, "Save as a file")
    assert (saved.value.suggested_filename, saved.value.path().read_text()) == ("paper.yaml", text)
