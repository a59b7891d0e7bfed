import pytest
from huggingface_hub import ModelCard

from rollscope.errors import BadInput
from rollscope.exports.model_card import model_card
from tests.working import played

pytest_plugins = ["tests.working"]


def test_the_hubs_parser_reads_the_metrics(inline):
    # The returns are 1 to 5: mean 3, and √2 with divisor n.
    card = ModelCard(model_card(played(inline, name="mine", episodes=5, success="return:4")))
    metrics = [(one.metric_type, one.metric_value, one.dataset_name) for one in card.data.eval_results]
    assert metrics == [("mean_reward", "3.00 +/- 1.41", "Counter"), ("success_rate", 0.4, "Counter")]
    assert card.data.model_name == "mine"


def test_a_name_stays_text_and_warnings_are_shown(inline):
    name = "a\n---\nlicense: x <script> ![b](c)"
    card = ModelCard(model_card(played(inline, name=name, episodes=3, env_args={"fault": "raise"})))
    assert card.data.model_name == name.replace("\n", " ") + " (incomplete: 2 of 3 episodes)"
    assert card.data.license is None
    assert "1 episode failed" in card.text and not set("<[") & set(card.text)


def test_no_card_without_a_result(inline):
    with pytest.raises(BadInput, match="no played episodes"):
        model_card(played(inline, episodes=1, env_args={"fault": "raise"}))
