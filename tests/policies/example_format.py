"""A whole format, as a map of names: the actor of an imaginary trainer, saved as `*.actor`."""

from rollscope.checkpoints.card import Card
from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.state_dicts import read_entries
from rollscope.checkpoints.weights import WeightReader, as_weights, require_finite
from rollscope.envs.spaces import Layout
from rollscope.policies.activations import NAMES, TANH, Activation
from rollscope.policies.distributions import SAC_LOG_STD, Gaussian, bounds, stretch
from rollscope.policies.inputs import Flatten
from rollscope.policies.layers import Normalise
from rollscope.policies.network import Input, Network, NetworkPolicy


class Example(Format):
    name = "example"
    title = "Example trainer"
    upload = "the .actor file"

    def find(self, bundle):
        return [Found(file.name, (file,)) for file in bundle.named("*.actor")]

    def read(self, bundle, questions):
        (file,) = bundle.named("*.actor")
        activation = Activation(questions.choose("activation", "It follows each layer.", NAMES, "elu"))
        named = WeightReader(as_weights(read_entries(file)), f"{file} is not the example trainer's actor")
        normalise = Normalise(named.take("centre"), named.take("spread"), clip=5)
        layers = [normalise, *named.sequential("trunk", [activation]), activation, *named.recurrent("rnn")]
        mean, log_std = named.dense("mean"), named.dense("log_std")
        parameters = named.finish(not_acting=r"^critic\.")
        require_finite(named.taken, file)

        def build(setup):
            network = Network(
                inputs=[Input([Flatten(setup.observation_space)])],
                layers=layers,
                head=[mean],
                deviation=[log_std],
                distribution=[Gaussian("layers", SAC_LOG_STD), TANH],
                to_environment=[stretch(*bounds(setup.action_space))],
            )
            return NetworkPolicy(network, setup)

        observations, actions = Layout.flat(normalise.mean.size), Layout.box(mean.outputs)
        return Reading(Card(self.title, "SAC", observations, actions, parameters), build)
