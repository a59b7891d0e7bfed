"""Streams frames to an H.264 file that browsers play."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from rollscope.errors import RunFailed

# Smaller pictures are enlarged by whole factors, or chroma subsampling would smear their pixels.
_SMALLEST_SIDE = 320


def write_video(frames: Iterator[np.ndarray], fps: float, target: Path) -> None:
    """One frame is in memory at a time. `target` appears only when the last frame came without error."""
    first = next(frames)
    height, width = first.shape[:2]
    zoom = -(-_SMALLEST_SIDE // max(height, width))
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{os.getpid()}-{target.name}")
    encoder = imageio_ffmpeg.write_frames(
        str(partial),
        (width, height),
        fps=fps,
        codec="libx264",
        pix_fmt_out="yuv420p",
        quality=None,
        macro_block_size=1,
        ffmpeg_log_level="error",
        output_params=[
            *("-vf", f"scale=iw*{zoom}:ih*{zoom}:flags=neighbor,pad=ceil(iw/2)*2:ceil(ih/2)*2"),
            *("-preset", "veryfast", "-crf", "23", "-threads", "1", "-movflags", "+faststart"),
        ],
    )
    try:
        encoder.send(None)
        for frame in itertools.chain([first], frames):
            encoder.send(np.ascontiguousarray(frame, np.uint8))
        encoder.close()
        partial.replace(target)
    except OSError as error:
        raise RunFailed(f"The video could not be written ({error!s:.200}). Check the free space.") from error
    finally:
        encoder.close()
        partial.unlink(missing_ok=True)
