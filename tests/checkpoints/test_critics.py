import pytest

from rollscope.checkpoints.critics import is_no_policy


@pytest.mark.parametrize(
    "name", ["critic_1.pt", "MainCriticModel.hdf5", "ddpgcritic.h5", "actor_target.pth", "qf1.pt", "value.pt"]
)
def test_a_network_that_does_not_act_is_known_by_its_name(name):
    assert is_no_policy(name)


@pytest.mark.parametrize("name", ["actor_critic.pt", "actorcritic.h5", "CartPole-v1.pt", "q_values.pth"])
def test_a_policy_is_not_taken_for_one(name):
    assert not is_no_policy(name)
