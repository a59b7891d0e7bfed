from dataclasses import replace

from rollscope.checkpoints.checkpoint import load
from rollscope.workers.cluster.parcels import relocated
from rollscope.workers.playing import Job
from tests.numbers.making import MOMENTS, actor, save_onnx, write


def test_a_policy_keeps_its_statistics_on_another_machine(tmp_path):
    save_onnx(tmp_path / "policy.onnx", actor())
    write(tmp_path / "stats.json", MOMENTS)
    checkpoint = load([tmp_path])
    moved = relocated(
        Job(replace(checkpoint), None, tmp_path), [file.location for file in checkpoint.bundle], tmp_path
    )
    assert "stats.json" in checkpoint.card.normalisation and moved.checkpoint.card == checkpoint.card
