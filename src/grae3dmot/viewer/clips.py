"""The viewer's files: GIF, MP4 and Rerun's recordings."""

from pathlib import Path

import numpy as np
from PIL import Image

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError, require
from grae3dmot.core.io.files import atomic
from grae3dmot.core.io.outputs import FileKind, head
from grae3dmot.core.scene import Scene
from grae3dmot.viewer.moments import WHOLE, Focus
from grae3dmot.viewer.pictures import SIZE, images
from grae3dmot.viewer.recording import APPLICATION, record

_MARK = "Drawn by grae3dmot"  # a comment in the file, by which we know it again


def _is_clip(path: Path) -> bool:
    start = head(path)
    if start.startswith(b"RRF"):
        return APPLICATION.encode() in start
    if start[4:8] == b"ftyp":  # an MP4's comment comes last
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - 4096, 0))
            return _MARK.encode() in file.read()
    return start.startswith(b"GIF") and _MARK.encode() in start


CLIP = FileKind("a clip", (".gif", ".mp4", ".rrd"), _is_clip)


def render(
    path: Path, scene: Scene, tracks: Boxes, radius_m: float | None = None, focus: Focus = WHOLE
) -> None:
    """Write the kind of `CLIP` that `path` ends in.

    It plays at the data's own speed, but at 4 frames a second or more.
    """
    if not len(scene):
        raise GraeError("the scene has no frames to draw")
    step_s = (
        float(np.clip(np.median(np.diff(scene.times_s)), 0.02, 0.25)) if len(scene) > 1 else 0.25
    )
    frames = images(scene, tracks, radius_m, focus)
    with atomic(path) as scratch:
        if path.suffix.lower() == ".rrd":
            record(scene, tracks, scratch, focus)
        elif path.suffix.lower() == ".mp4":
            require("video", "imageio_ffmpeg")
            import imageio_ffmpeg

            writer = imageio_ffmpeg.write_frames(
                str(scratch),
                (SIZE, SIZE),
                fps=1 / step_s,
                quality=7,
                output_params=["-metadata", f"comment={_MARK}"],
            )
            writer.send(None)
            for image in frames:
                writer.send(image.tobytes())
            writer.close()
        else:
            small = (image.quantize(96, Image.Quantize.FASTOCTREE) for image in frames)
            next(small).save(
                scratch,
                save_all=True,
                append_images=small,
                duration=round(step_s * 1000),
                loop=0,
                comment=_MARK,
            )
