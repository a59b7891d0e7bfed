from pathlib import Path

import pytest

from rollscope.curves import find_curves, main_curve
from rollscope.files.bundle import gather


def events(name):
    return (Path(__file__).parents[1] / "data" / "curves" / f"{name}.events").read_bytes()


def points(curve):
    return list(zip(curve.steps.tolist(), curve.values.tolist(), strict=True))


@pytest.mark.parametrize(
    ("run", "count", "steps", "values"),
    [
        ("ppo_normal_s2", 28, 992000, -117.09227085),
        ("sac_rich1_s0", 48, 1176000, -42.35499082),
        ("tf_ppo_normal_s0", 32, 1056000, -32.20983232),
    ],
)
def test_real_logs_match_tensorboards_own_reader(fixtures, run, count, steps, values):
    """The literals are the count and sums of what TensorBoard 2.22's EventAccumulator reads."""
    curve = main_curve(find_curves(gather([fixtures / "mlagents" / run / "Simple"])))
    assert (len(curve.steps), curve.steps.sum(), curve.values.sum()) == (count, steps, pytest.approx(values))


def test_a_renamed_file_gives_a_curve_for_each_known_scalar(curves_in):
    found = curves_in({"download (2)": events("sb3")})
    assert {(curve.metric, curve.source): points(curve) for curve in found.curves} == {
        ("return", "training"): [(2048 * n, 1.5 * n) for n in range(1, 7)],
        ("success", "training"): [(2048 * n, n / 8) for n in range(1, 7)],
        ("return", "evaluation"): [(2000 * n, 2.0 * n) for n in range(1, 7)],
    }
    assert main_curve(found).source == "evaluation" and main_curve(found, "length") is None


def test_rllibs_iterations_become_environment_steps(curves_in):
    assert points(main_curve(curves_in({"log": events("rllib")}))) == [(4000, 10), (8000, 20), (12000, 30)]


def test_scalars_stored_as_tensors(curves_in):
    assert points(main_curve(curves_in({"log": events("tensors")}))) == [
        (0, -0.25),
        (10, -0.25),
        (2**33, -0.25),
    ]


def test_a_half_written_last_record_is_left_out(curves_in):
    for cut in (1, 10, 50):
        found = curves_in({"log": events("first")[:-cut]})
        assert main_curve(found).steps[-1] == 900 and not found.problems


def test_a_changed_value_is_never_drawn(curves_in):
    data = bytearray(events("first"))
    data[-5] ^= 1
    found = curves_in({"log": bytes(data)})
    assert points(main_curve(found)) == [(step, 1) for step in range(100, 1000, 100)]
    assert "log is damaged from byte" in found.problems[0]


def test_a_resumed_run_is_one_curve_and_another_seed_is_not(curves_in):
    [joined] = curves_in({"run/b": events("first"), "run/a": events("resumed")}).curves
    assert points(joined) == [(step, 1 if step < 900 else 2) for step in range(100, 1600, 100)]
    assert len(curves_in({"run/a": events("first"), "run/b": events("rival")}).curves) == 2
    assert len(curves_in({"one/a": events("first"), "two/a": events("resumed")}).curves) == 2
