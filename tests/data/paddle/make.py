"""Writes the files beside it. Run it there, with paddlepaddle 2.6 installed."""

import json
from pathlib import Path

import paddle
from paddle import nn
from paddle.nn import functional as F


class Actor(nn.Layer):
    def __init__(self):
        super().__init__()
        self.fc1, self.bn = nn.Linear(5, 6), nn.BatchNorm1D(6)
        self.fc2, self.ln = nn.Linear(6, 6, paddle.ParamAttr(name="own")), nn.LayerNorm(6)
        self.mean = nn.Linear(6, 2)
        self.register_buffer("action_scale", paddle.to_tensor([0.5, 1.5]))

    def forward(self, x):
        hidden = F.relu(self.ln(self.fc2(F.relu(self.bn(self.fc1(x))))))
        return self.mean(hidden).tanh() * self.action_scale


paddle.seed(0)
actor, inputs = Actor(), paddle.randn([20, 5])
optimiser = paddle.optimizer.Adam(0.01, parameters=actor.parameters())
for _ in range(30):
    (actor(inputs) - inputs[:, :2]).square().mean().backward()
    optimiser.step()
    optimiser.clear_grad()
actor.eval()
paddle.save(actor.state_dict(), "alone.pdparams")
paddle.save({"model": actor.state_dict(), "optimizer": optimiser.state_dict(), "step": 30}, "state.ckpt")
Path("outputs.json").write_text(json.dumps({"inputs": inputs.tolist(), "outputs": actor(inputs).tolist()}))
