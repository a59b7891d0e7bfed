"""Bringing files in, and keeping them."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.browser.using import (
    add,
    drop,
    expect_card,
    figure,
    finished,
    open_tab,
    press,
    run_from_card,
    shown,
    skip_videos,
)
from tests.serving import EXAMPLES, Server

HOSTILE = "<img src=x onerror=alert(1)>${alert(2)}{{7*7}}"


def model_of(example):
    return next((EXAMPLES / example).glob("*.zip"))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("root")
    shutil.copytree(EXAMPLES / "fetch-reach", folder / "training" / "arm")
    (folder / "way-out").symlink_to(EXAMPLES)
    (folder / "loop").symlink_to("loop")
    (folder / "training" / "arm" / "model.zip").rename(folder / ".stored")
    (folder / "training" / "arm" / "model.zip").symlink_to(folder / ".stored")
    return folder


@pytest.fixture(scope="module")
def server(tmp_path_factory, root):
    with Server(tmp_path_factory.mktemp("server"), "--root", root, "--workers", 1) as running:
        yield running


@pytest.fixture
def page(page):
    """With an empty library."""
    expect(page.locator("[data-section=list]")).to_be_attached()
    while count := page.locator(".list a").count():
        shown(page, "[data-section=card] button.danger").click()
        expect(page.locator(".list a")).to_have_count(count - 1)
    return skip_videos(page)


@pytest.mark.slow
def test_same_named_files_in_two_subfolders_stay_apart(page, tmp_path):
    for name in ("weak", "strong"):
        (tmp_path / "runs" / name).mkdir(parents=True)
        shutil.copy(model_of(f"cartpole-{name}"), tmp_path / "runs" / name / "model.zip")
    add(page, tmp_path / "runs")
    expect(shown(page, ".list a b")).to_have_text(["strong", "weak"])
    expect(shown(page, ".list .pill.warn")).to_have_text(["needs environment"] * 2)
    page.get_by_label("Also for weak").check()
    page.get_by_role("combobox", name="Environment").select_option("CartPole-v1")
    expect(shown(page, ".list .pill.warn")).to_have_count(0)
    press(page, "Evaluate all")
    finished(page)
    expect(page.get_by_role("row", name="strong")).to_contain_text(["500", "500"])
    expect(page.get_by_role("row", name="weak").last).not_to_contain_text("500")


@pytest.mark.slow
def test_files_arrive_although_the_tab_was_drawn_anew_while_they_were_chosen(page):
    picker = page.locator("[data-pick=files]").element_handle()
    page.evaluate("""async () => {
        document.querySelector("[data-section=intake]").dataset.stamp = "";
        await rollscope.panels.get("checkpoints").refresh();
    }""")
    assert not picker.evaluate("(input) => input.isConnected")
    picker.evaluate("""(input) => {
        const chosen = new DataTransfer();
        chosen.items.add(new File(["100:1\\n200:2\\n"], "reward.txt"));
        input.files = chosen.files;
        input.dispatchEvent(new Event("change", {bubbles: true}));
    }""")
    expect(page.locator(".toast").last).to_have_text("Added 1 training log.")


@pytest.mark.slow
def test_a_drop_adds_a_file_once(page):
    for name, message in (("mine.zip", "Added mine"), ("mine (2).zip", "in the library already")):
        drop(page, model_of("cartpole-weak"), name, on=".drop")
        expect(page.locator(".toast").last).to_contain_text(message)
    expect(shown(page, ".list a")).to_have_count(1)


def test_bad_input_gets_a_message_and_loses_nothing(page, tmp_path):
    add(page, EXAMPLES / "cartpole-weak")
    (tmp_path / "model.pt").write_text("<!DOCTYPE html><html>Not found</html>")
    add(page, tmp_path / "model.pt")
    expect(page.locator(".toast.bad")).to_contain_text("model.pt")
    page.get_by_role("combobox", name="Environment").select_option("Pendulum-v1")
    expect(page.locator(".toast.bad")).to_contain_text("Pendulum-v1 gives Box(3)")
    expect(page.get_by_role("combobox", name="Environment")).to_have_value("CartPole-v1")


def test_names_and_tags_stay_text(page):
    add(page, EXAMPLES / "cartpole-weak")
    expect_card(page, "cartpole-weak")
    page.get_by_role("textbox", name="Name").fill(HOSTILE)
    page.get_by_label("Tags").fill("<b>bold</b>, pole")
    press(page, "Save")
    expect_card(page, HOSTILE)
    expect(shown(page, ".list a .pill")).to_have_text(["<b>bold</b>", "pole"])
    run_from_card(page)
    page.get_by_label("Same settings").select_option("baseline:zero")
    press(page, "Run and compare")
    expect(shown(page, ".verdict")).to_contain_text(f"{HOSTILE} is better")
    figure(page, "Returns")
    expect(shown(page, ".plot").first).to_contain_text("<img src=x")
    assert page.locator(".rs img").count() == 0


def test_server_paths_stay_inside_the_roots(page, root):
    page.get_by_role("link", name="Browse the server").click()
    expect(shown(page, ".files a")).to_have_text(["training/"])
    for outside in (EXAMPLES / "cartpole-weak", root / "way-out" / "cartpole-weak", root / ".."):
        page.get_by_label("Path on the server").fill(str(outside))
        page.get_by_label("Path on the server").press("Enter")
        expect(page.locator(".toast.bad")).to_contain_text(f"{outside} is outside")
    for odd, cause in (("loop", "in a circle"), ("x" * 300, "is longer than")):
        page.get_by_label("Path on the server").fill(odd)
        page.get_by_label("Path on the server").press("Enter")
        expect(page.locator(".toast.bad")).to_contain_text(cause)
    page.get_by_role("link", name="training/").click()
    shown(page, ".files li").filter(has_text="arm").get_by_role("button").click()
    expect_card(page, "arm")


@pytest.mark.slow
def test_logs_alone_are_drawn_with_their_mean(page, tmp_path):
    for seed in range(3):
        (tmp_path / f"ppo_s{seed}.txt").write_text("".join(f"{100 * i}:{i + seed}\n" for i in range(1, 21)))
    add(page, *sorted(tmp_path.glob("*.txt")))
    mean = figure(page, "Return")["data"][-1]
    assert mean["name"] == "ppo (mean of 3)"
    assert (mean["y"][0], mean["y"][-1]) == (2, 21)


@pytest.mark.slow
def test_missing_statistics_are_asked_for(page, fixtures):
    folder = fixtures / "sb3" / "ppo-Acrobot-v1"
    add(page, folder / "Acrobot-v1.zip")
    expect(shown(page, ".need")).to_contain_text("vecnormalize")
    open_tab(page, "Results")
    drop(page, folder / "Acrobot-v1" / "vecnormalize.pkl")
    expect(page.locator(".toast").last).to_contain_text("Added the files to")
    open_tab(page, "Checkpoints")
    expect(shown(page, ".need")).to_have_count(0)
    run_from_card(page)
    assert float(shown(page, ".tile strong").first.inner_text().replace("−", "-")) > -100


@pytest.mark.slow
def test_typing_survives_the_saving_of_another_field(page):
    add(page, EXAMPLES / "cartpole-weak")
    expect_card(page, "cartpole-weak")
    name = page.get_by_role("textbox", name="Name")
    page.get_by_label("Tags").fill("pole")
    page.get_by_label("Its arguments").fill("sutton_barto_reward=true")
    with page.expect_request(lambda request: "stamps" in (request.post_data or "")):
        name.select_text()
        page.keyboard.type("half a")
    expect(page.locator("input[name=arguments][value*=sutton]")).to_be_visible()
    page.keyboard.type(" name")
    expect(name).to_have_value("half a name")
    page.keyboard.press("Enter")
    expect_card(page, "half a name")
    expect(shown(page, ".list a .pill")).to_have_text(["pole"])


@pytest.mark.slow
def test_a_new_name_is_unique_and_finds_the_runs(page, visit, server):
    add(page, EXAMPLES / "cartpole-strong")
    add(page, EXAMPLES / "cartpole-weak")
    expect_card(page, "cartpole-weak")
    run_from_card(page)
    open_tab(page, "Checkpoints")
    name = page.get_by_role("textbox", name="Name")
    name.fill("Cartpole-Strong")
    press(page, "Save")
    expect(page.locator(".toast.bad")).to_contain_text("Another checkpoint is called")
    name.fill("underdog")
    press(page, "Save")
    expect_card(page, "underdog")
    card = page.url
    open_tab(page, "Results")
    shown(page, "[data-search]").fill("underdog")
    expect(shown(page, ".list a b")).to_have_text(["underdog"])

    open_tab(page, "Checkpoints")
    expect_card(page, "underdog")
    # A page in the background does not poll. A poll would take the card away before it is used.
    page.evaluate("() => { Object.defineProperty(document, 'hidden', { value: true }); }")
    other = visit(card)
    shown(other, "article button.danger").click()
    expect(other.locator(".toast")).to_contain_text("Deleted")
    page.evaluate("document.querySelectorAll('.toast').forEach((note) => note.remove())")
    name.fill("too late")
    press(page, "Save")
    expect(page.locator(".toast")).to_have_text(
        ["That checkpoint is no longer in the library. Add it again."]
    )
