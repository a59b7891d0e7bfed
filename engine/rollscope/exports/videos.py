"""A recorded episode as a file of its own."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path

import imageio_ffmpeg

from rollscope.errors import RunFailed
from rollscope.exports.target import replacing

GIF_SECONDS = 60
"""A GIF shows no more of an episode than this."""
_PICTURES = "fps=12.5:eof_action=pass,scale='min(400,iw)':'min(400,ih)':force_original_aspect_ratio=decrease"
_PATIENCE_S = 120


def as_mp4(video: Path, target: Path) -> None:
    with replacing(target) as partial:
        shutil.copyfile(video, partial)


def as_gif(video: Path, target: Path) -> None:
    """At most 400 pixels a side, at real speed."""
    # The container is named, or an imported file could pass for a playlist that reads other files.
    source = ["-t", str(GIF_SECONDS), "-threads", "1", "-f", "mp4", "-i", str(video.absolute())]
    with replacing(target) as partial:
        # Two passes: in one, ffmpeg would hold every frame until the palette is known.
        palette = str(partial.with_name("palette.png"))
        _ffmpeg(*source, "-vf", f"{_PICTURES},palettegen=max_colors=128", "-update", "1", palette)
        painted = f"[0:v]{_PICTURES}[small];[small][1:v]paletteuse=dither=none:diff_mode=rectangle"
        _ffmpeg(
            *source, "-f", "png_pipe", "-i", palette, "-filter_complex", painted, "-f", "gif", str(partial)
        )


def _ffmpeg(*arguments: str) -> None:
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-y", "-loglevel", "fatal", *arguments]
    try:
        subprocess.run(command, capture_output=True, timeout=_PATIENCE_S, check=True)
    except subprocess.SubprocessError as error:
        raise RunFailed(
            "The GIF could not be made: the video is damaged or the disk is full. Try the MP4."
        ) from error
