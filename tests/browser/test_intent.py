"""The page runs what was asked for, or nothing."""

import shutil

import pytest
import torch
from playwright.sync_api import expect

from rollscope.store.folder import Store
from tests.browser.using import (
    add,
    add_environment,
    expect_card,
    finished,
    open_tab,
    press,
    shown,
    skip_videos,
    tile,
)
from tests.numbers.making import MOMENTS, actor, save_onnx, write
from tests.serving import EXAMPLES

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture
def page(page):
    return skip_videos(page)


def open_card(page, name):
    page.get_by_role("tab", name="Checkpoints").click()
    shown(page, ".list a").filter(has_text=name).click()
    expect_card(page, name)


def choose_settings(page, name):
    open_card(page, name)
    shown(page, "article").get_by_role("link", name="Choose settings").click()
    expect(shown(page, ".planned")).to_contain_text(name)


def test_a_mistyped_argument_starts_no_run(page, server):
    store = Store(server.data)
    before = len(store.runs.all())
    open_card(page, "cartpole-weak")
    page.get_by_label("Its arguments").fill("suton_barto_reward=true")
    press(page, "Run 100 episodes")
    expect(page.locator(".toast.bad")).to_contain_text("suton_barto_reward")
    page.get_by_label("Its arguments").fill("sutton_barto_reward=true")
    # As slowly as a person, so that the field is saved before the button is released.
    page.get_by_role("button", name="Run 100 episodes").click(delay=1000)
    finished(page)
    runs = store.runs.all()
    assert len(runs) == before + 1 and runs[-1].spec.env.args == {"sutton_barto_reward": True}


def test_an_answer_goes_to_no_unrelated_upload(page, tmp_path):
    (weights,) = (EXAMPLES / "gp-pendulum").glob("*.pt")
    for shift, name in enumerate(("mine", "theirs"), 1):
        (tmp_path / name).mkdir()
        shutil.copy(weights.with_name("demonstrations.npz"), tmp_path / name)
        state = {key: value + shift * key.endswith("raw_noise") for key, value in torch.load(weights).items()}
        torch.save(state, tmp_path / name / f"{name}.pt")
        add(page, tmp_path / name)
        expect_card(page, name)
    question = shown(page, "form").filter(has=page.get_by_role("combobox", name="Kernel"))
    expect(question.get_by_label("Also for mine")).not_to_be_checked()
    page.get_by_role("combobox", name="Kernel").select_option("rbf")
    expect(question.get_by_label("Also for mine")).to_have_count(0)
    open_card(page, "mine")
    expect(page.get_by_role("combobox", name="Kernel")).to_have_value("")


def test_settings_of_one_task_do_not_follow_another_checkpoint(page):
    choose_settings(page, "cartpole-strong")
    add_environment(page, "CartPole-v0")
    page.get_by_text("Device, environment arguments").click()
    page.get_by_label("Environment arguments").fill("sutton_barto_reward=true")
    page.get_by_label("Episodes", exact=True).fill("7")
    expect(shown(page, ".planned")).to_contain_text("7 episodes")
    choose_settings(page, "gp-pendulum")
    expect(page.get_by_label("Environment arguments")).to_have_value("")
    expect(page.get_by_role("checkbox", name="CartPole-v0")).to_have_count(0)
    press(page, "Run")
    expect(shown(page, ".protocol").first).to_contain_text("Pendulum-v1 · seeds 0–6")


def test_a_deleted_pick_is_not_replaced(page):
    choose_settings(page, "fetch-reach")
    open_card(page, "fetch-reach")
    shown(page, "article button.danger").click()
    expect(shown(page, ".list a").filter(has_text="fetch-reach")).to_have_count(0)
    open_tab(page, "Evaluate")
    expect(shown(page, ".list label:has(:checked)")).to_have_text(["(deleted)"])
    expect(shown(page, ".note.bad")).to_contain_text("has been deleted")
    expect(page.get_by_role("button", name="Run", exact=True, disabled=False)).to_have_count(0)


def test_a_withheld_result_leads_to_the_right_one(page, tmp_path):
    folder = save_onnx(tmp_path / "balancer" / "policy.onnx", actor()).parent
    write(folder / "progress.csv", "time/total_timesteps,rollout/ep_rew_mean\n1000,30\n2000,490\n")
    add(page, folder)
    page.get_by_role("combobox", name="Environment").select_option("CartPole-v1")
    press(page, "Run 100 episodes")
    finished(page)
    expect(tile(page, "Result")).to_have_text("withheld")
    expect(tile(page, "Training recorded")).to_have_text("490")
    page.get_by_role("link", name="Change its files or settings").click()
    page.locator("[data-pick=missing]").set_input_files(write(tmp_path / "scaler.json", MOMENTS))
    expect(shown(page, ".facts")).to_contain_text("scaler.json")
    press(page, "Run 100 episodes")
    expect(tile(page, "Mean return")).to_have_text("500")


@pytest.mark.parametrize("leave", ["Enter", "Tab"])
def test_an_environment_typed_during_a_redraw_is_added(page, leave):
    choose_settings(page, "cartpole-weak")
    page.get_by_label("Environments", exact=True).focus()
    page.evaluate(
        """() => {
            const field = document.activeElement;
            field.value = "Acrobot-v1";
            field.dispatchEvent(new Event("change", { bubbles: true }));
            field.value = "CartPole-v0";
        }"""
    )
    expect(page.get_by_role("checkbox", name="Acrobot-v1")).to_be_checked()
    page.keyboard.press(leave)
    expect(page.get_by_role("checkbox", name="CartPole-v0")).to_be_checked()


def test_the_field_with_the_cursor_follows_a_jump_in_history(page):
    choose_settings(page, "cartpole-weak")
    episodes = page.get_by_label("Episodes", exact=True)
    episodes.fill("7")
    open_tab(page, "Checkpoints")
    open_tab(page, "Evaluate")
    episodes.fill("79")
    expect(shown(page, ".planned")).to_contain_text("79 episodes")
    page.evaluate("history.go(-2)")
    expect(episodes).to_have_value("7")


def test_the_keyboard_keeps_its_place_in_the_list(page):
    choose_settings(page, "cartpole-weak")
    box = shown(page, "label").filter(has_text="cartpole-strong").get_by_role("checkbox")
    box.focus()
    for count in (2, 1):
        page.keyboard.press("Space")
        expect(shown(page, ".planned")).to_have_count(count)
        expect(box).to_be_focused()
