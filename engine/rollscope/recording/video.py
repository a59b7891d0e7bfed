"""Streams frames to an H.264 file that browsers play."""

from __future__ import annotations

import contextlib
import itertools
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from rollscope.errors import BadInput, RunFailed

# Smaller pictures are enlarged by whole factors, or chroma subsampling would smear their pixels.
_SMALLEST_SIDE = 320


def write_video(frames: Iterator[np.ndarray], fps: float, target: Path, *, fine: bool = False) -> None:
    """One frame is in memory at a time. `target` appears only when the last frame came without error."""
    first = next(frames)
    height, width = first.shape[:2]
    zoom = -(-_SMALLEST_SIDE // max(height, width))
    partial = target.with_name(f".{os.getpid()}-{target.name}")
    # Not through imageio's writer, which ignores the encoder's exit status and so keeps a cut-off file.
    command = [
        *(imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-loglevel", "fatal", "-f", "rawvideo", "-pix_fmt", "rgb24"),
        *("-s", f"{width}x{height}", "-r", f"{fps:.6g}", "-i", "-"),
        *("-vf", f"scale=iw*{zoom}:ih*{zoom}:flags=neighbor,pad=ceil(iw/2)*2:ceil(ih/2)*2"),
        *("-c:v", "libx264", "-pix_fmt", "yuv420p", "-preset", "veryfast", "-threads", "1"),
        *("-crf", "16" if fine else "23"),
        *("-movflags", "+faststart", str(partial)),
    ]
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with subprocess.Popen(command, stdin=subprocess.PIPE) as encoder:
            assert encoder.stdin is not None
            for frame in itertools.chain([first], frames):
                if frame.shape != (height, width, 3):
                    raise BadInput("The pictures are not all RGB frames of one size. Mend its render().")
                encoder.stdin.write(np.ascontiguousarray(frame, np.uint8).data)
        if encoder.returncode:
            raise OSError(f"the encoder ended with status {encoder.returncode}")
        partial.replace(target)
    except OSError as error:
        raise RunFailed(f"The video could not be written ({error!s:.200}). Check the free space.") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
