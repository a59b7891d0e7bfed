import numpy as np
import pytest
from PIL import Image, ImageSequence

from rollscope.errors import RunFailed
from rollscope.exports.videos import as_gif
from rollscope.recording.video import write_video


@pytest.mark.parametrize(("count", "fps"), [(100, 50), (2, 50), (6, 2)])
def test_a_gif_is_small_and_keeps_the_speed_and_colours(tmp_path, count, fps):
    shades = np.linspace(0, 250, count)
    frames = (np.full((400, 600, 3), (shade, 40, 200), np.uint8) for shade in shades)
    write_video(frames, fps, tmp_path / "v.mp4")
    as_gif(tmp_path / "v.mp4", tmp_path / "v.gif")
    with Image.open(tmp_path / "v.gif") as gif:
        assert gif.size == (400, 267)
        shown = [
            (one.convert("RGB").getpixel((9, 9)), one.info["duration"]) for one in ImageSequence.Iterator(gif)
        ]
    assert sum(duration for _, duration in shown) == pytest.approx(1000 * count / fps, abs=100)
    assert shown[-1][0] == pytest.approx((250, 40, 200), abs=12)


def test_what_is_no_mp4_is_refused(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "v.mp4", "GIF")
    with pytest.raises(RunFailed, match="damaged"):
        as_gif(tmp_path / "v.mp4", tmp_path / "v.gif")
    assert [path.name for path in tmp_path.iterdir()] == ["v.mp4"]
