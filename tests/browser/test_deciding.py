"""Playing until decided, on the page."""

import pytest
from playwright.sync_api import expect

from tests.browser.test_comparing import start, tick_newest_two
from tests.browser.using import press, shown, skip_videos


@pytest.mark.slow
def test_an_undecided_pair_plays_until_it_is_decided(page):
    skip_videos(page)
    start(page, "cartpole-weak", "from seed 0", episodes="2")
    start(page, "cartpole-strong", "from seed 0", episodes="1")
    tick_newest_two(page)
    expect(shown(page, ".verdict")).to_contain_text("cannot tell")
    page.get_by_label("Most episodes each").fill("200")
    press(page, "Play until decided")
    expect(shown(page, ".verdict")).to_contain_text("Decided after 25 of at most 200 episodes")
    expect(shown(page, ".verdict")).to_contain_text("cartpole-strong is better than cartpole-weak")
