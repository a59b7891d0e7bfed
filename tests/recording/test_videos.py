import os
import resource
import subprocess
import sys
import tracemalloc

import cv2
import imageio_ffmpeg
import numpy as np
import pytest

import rollscope
from rollscope.checkpoints.checkpoint import baseline
from rollscope.envs.spec import EnvSpec, Step
from rollscope.errors import BadInput
from rollscope.jobs.planning import Request
from rollscope.recording.frames import observation_picture
from rollscope.recording.replay import ReplayMismatch
from rollscope.rollout.spec import RunSpec
from rollscope.workers import gl
from tests.working import EXAMPLES, played, run_command, start

pytest_plugins = ["tests.working"]


def decoded(path):
    facts, *frames = imageio_ffmpeg.read_frames(str(path))
    width, height = facts["size"]
    return facts, np.frombuffer(b"".join(frames), np.uint8).reshape(-1, height, width, 3).astype(np.int16)


@pytest.mark.parametrize(
    ("env", "steps", "step_s"),
    [
        ("Pendulum-v1", 12, 1 / 30),
        ("LunarLander-v3", 20, 0.02),
        ("BipedalWalker-v3", 10, 0.02),
        ("FrozenLake8x8-v1", 3, 0.25),
        ("PointGoal-v0", 5, None),
        ("ALE/Breakout-v5", 20, 4 / 60),
        ("Hopper-v4", 12, 0.008),
        ("FetchPickAndPlace-v4", 6, 0.04),
        ("door-binary-v0", 9, 0.01),
        ("cartpole-swingup", 10, 0.02),
    ],
)
def test_a_drawn_replay_is_the_same_episode_at_its_real_speed(workspace, env, steps, step_s):
    # The second episode of a shard, so that the replay's fresh environment and batch of one both differ.
    result = played(workspace, "baseline:random", env, episodes=2, horizon=steps)
    video = workspace.recorder.video(result.run, 1)
    facts, frames = decoded(video.path)
    assert (facts["codec"], facts["pix_fmt"][:7]) == ("h264", "yuv420p")
    content = video.path.read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")
    seconds = result.outcomes.lengths[1] * (step_s or 1 / video.steps_per_second)
    assert (len(frames) - 1) / facts["fps"] == pytest.approx(seconds, abs=0.02)
    assert frames[0].std() > 10 and abs(frames - frames[0]).max() > 40


@pytest.mark.parametrize("env", ["HalfCheetah-v4", "cartpole-swingup"])
def test_a_fine_video_adds_shadows_and_reflections_and_is_kept_apart(workspace, env):
    run = played(workspace, "baseline:random", env, episodes=1, horizon=2).run
    fine = workspace.recorder.video(run, 0, view="fine")
    assert workspace.recorder.stored_video(run, 0) is None
    assert workspace.recorder.stored_video(run, 0, "fine") == fine
    pictures = [decoded(video.path)[1][-1] for video in (fine, workspace.recorder.video(run, 0))]
    better, plain = (cv2.resize(one, (96, 96), interpolation=cv2.INTER_AREA) for one in pictures)
    # The same scene, but for patches that no difference in compression would explain.
    assert np.median(abs(better - plain)) < 5 and (abs(better - plain).max(axis=-1) > 15).sum() > 30


def test_the_camera_follows_a_runner(tmp_path):
    script = """
import sys, numpy as np
from rollscope.envs import catalogue
from rollscope.envs.spec import EnvSpec
from rollscope.recording.frames import camera
env = catalogue.make(EnvSpec("HalfCheetah-v4"), render=True)
draw = camera(env)
env.reset(seed=0)
start = draw()
env.set_state(env.data.qpos + 400 * np.eye(9)[0], env.data.qvel)
np.save(sys.argv[1], [start, draw()])
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.npy"], env=os.environ | gl.gl_environment())
    start, far = np.load(tmp_path / "a.npy").astype(int)
    brown = [(frame[..., 0] > frame[..., 2] + 30).sum() for frame in (start, far)]
    assert brown[0] > 1000 and brown[1] == pytest.approx(brown[0], rel=0.1)
    assert far[-50:].std() == pytest.approx(start[-50:].std(), rel=0.3)  # the floor is still chequered


def test_a_video_shows_every_step_and_outlives_its_environment(inline):
    run = played(inline, episodes=5).run
    path = inline.recorder.video(run, 4).path
    assert decoded(path)[1][:, 16, 100, 1] == pytest.approx(range(6), abs=1)
    rollscope.register_env("Counter", lambda: 1 / 0)
    assert inline.recorder.video(run, 4).path == path


def test_a_mismatch_names_its_cause_and_a_new_recording_works(workspace, tmp_path):
    bonus = tmp_path / "bonus"
    bonus.write_text("0")
    run = played(workspace, episodes=3, env_args={"bonus_from": str(bonus)}).run
    bonus.write_text("1")
    with pytest.raises(ReplayMismatch, match=r"at step 1\. The libraries are the same"):
        workspace.recorder.video(run, 2)
    workspace.store.runs.update(run.id, versions={**run.versions, "gymnasium": "0.29"})
    with pytest.raises(ReplayMismatch, match=r"played with gymnasium 0\.29 \(now 1\."):
        workspace.recorder.video(workspace.store.runs.get(run.id), 2)
    assert not list((workspace.store.videos / run.id).iterdir())
    assert workspace.recorder.new_recording(run, 2).total_reward == 6
    assert workspace.results.get(run).returns[2] == 3 and workspace.recorder.stored_video(run, 2) is None


def test_other_observations_with_the_same_rewards_are_a_mismatch(inline, toys):
    class Shifted(toys.Counter):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed)[0] + 1, {}

    run = played(inline, episodes=1).run
    rollscope.register_env("Counter", Shifted)
    with pytest.raises(ReplayMismatch, match="observations differ"):
        inline.recorder.video(run, 0)


@pytest.mark.slow
def test_ten_thousand_frames_record_in_flat_memory(inline):
    run = played(inline, env="Endless", episodes=1).run
    tracemalloc.start()
    try:
        path = inline.recorder.video(run, 0).path
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10e6  # the frames make 300 MB
    assert imageio_ffmpeg.count_frames_and_secs(str(path))[0] == 10_001


def test_a_video_that_does_not_fit_on_the_disk_is_not_kept(tmp_path):
    script = """
import pathlib, numpy as np
from rollscope.recording.video import write_video
write_video(iter(np.random.default_rng(0).integers(0, 255, (2, 64, 64, 3))), 30, pathlib.Path("a.mp4"))
"""
    ended = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
    )
    assert "RunFailed: The video could not be written" in ended.stderr
    assert not list(tmp_path.iterdir())


def test_without_gl_the_numbers_come_and_the_packages_are_named(tmp_path):
    (tmp_path / "OpenGL.py").write_text("raise OSError('Unable to load the GL library')")
    words = ("eval", "baseline:zero", "--env", "Hopper-v4", "--episodes", 2, "--videos", 1, "--json")
    ended = run_command(*words, "--workers", 1, env={"PYTHONPATH": str(tmp_path), "MUJOCO_GL": "egl"})
    assert (ended.status, ended.json["summary"]["played"], ended.json["videos"]) == (0, 2, [])
    assert gl.NO_GL in ended.err


def test_an_atari_policy_s_own_view(workspace, monkeypatch):
    env = EnvSpec("PongNoFrameskip-v4", {}, (Step("sb3_atari"), Step("frame_stack", {"n_stack": 4})))
    run = start(workspace, baseline("baseline:random"), Request("CartPole-v1"))
    workspace.store.runs.update(run.id, spec=RunSpec(env, 1, 0, 30, False, "cpu", 1))
    run = workspace.results.run(run.id)
    workspace.jobs.play(run.id)
    with pytest.raises(BadInput, match="does not see images"):
        workspace.recorder.video(run, 0, "policy")
    monkeypatch.setattr("rollscope.workspace.recorder.sees_images", lambda run: True)
    seen, world = (decoded(workspace.recorder.video(run, 0, view).path) for view in ("policy", "world"))
    assert seen[1].shape == (31, 84, 4 * 84, 3) and world[1].shape == (31, 420, 320, 3)
    assert seen[0]["fps"] == world[0]["fps"] == 15
    assert np.ptp(seen[1], axis=-1).max() <= 3 < np.ptp(world[1], axis=-1).max()


def test_stacked_frames_are_shown_side_by_side():
    stack = np.stack([np.full((40, 40), level) for level in (0, 0.5, 1)] + [np.zeros((40, 40))])
    assert observation_picture(stack)[0, ::40].tolist() == [[0] * 3, [128] * 3, [255] * 3, [0] * 3]


def test_a_gp_s_uncertainty_has_one_value_per_step(workspace):
    run = played(workspace, EXAMPLES / "gp-pendulum", None, episodes=1, horizon=15).run
    (trace,) = workspace.recorder.diagnostics(run, 0).values()
    assert len(trace) == 15 and min(trace) > 0
    assert list(workspace.recorder.stored_diagnostics(run, 0).values()) == [trace]
