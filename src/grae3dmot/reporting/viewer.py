"""A scene from above: as a GIF or MP4, or as a Rerun 3D recording."""

import colorsys
import os
import subprocess
import sys
import tempfile
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from grae3dmot.core.boxes import IGNORED, NO_POINTS, Boxes
from grae3dmot.core.errors import GraeError, require
from grae3dmot.core.files import atomic
from grae3dmot.core.geometry import as_complex, footprint, quaternion_from_yaw, yaw_of
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.nuscenes_matching import Matcher

Colour = tuple[int, int, int]
_BACKGROUND, _GRID, _TEXT, _EGO = (18, 21, 27), (36, 41, 50), (222, 226, 232), (255, 255, 255)
_MARKS = {"miss": (255, 72, 72), "false track": (255, 176, 32), "identity switch": (255, 64, 255)}
_SIZE, _SUPERSAMPLE, _TRAIL_S = 640, 2, 3.0


def colour_of(identity: int) -> Colour:
    """Greens and blues, which leaves the warm colours to errors."""
    hue = 0.22 + 0.4 * (identity * 0.618034 % 1)
    red, green, blue = colorsys.hsv_to_rgb(hue, 0.35 + 0.2 * (identity % 3), 1.0)
    return int(red * 255), int(green * 255), int(blue * 255)


@dataclass
class Moment:
    time_s: float
    ego: np.ndarray  # (0 or 1, 7)
    tracks: Boxes
    trails: dict[int, list[np.ndarray]]
    errors: dict[str, Boxes]


def moments(scene: Scene, tracks: Boxes) -> Iterator[Moment]:
    errors = {
        name: boxes.by_frame(len(scene)) for name, boxes in find_errors(scene, tracks).items()
    }
    past: dict[int, deque[tuple[float, np.ndarray]]] = defaultdict(deque)
    for frame, (time, boxes) in enumerate(
        zip(scene.times_s, tracks.by_frame(len(scene)), strict=True)
    ):
        for identity, centre in zip(boxes.ids.tolist(), boxes.geometry[:, :3], strict=True):
            past[identity].append((time, centre))
            while past[identity][0][0] < time - _TRAIL_S:
                past[identity].popleft()
        ego = np.zeros((0, 7))
        if scene.poses is not None:
            pose = scene.poses[frame]
            ego = np.array([[*pose[:3, 3], 4.6, 1.9, 1.6, yaw_of(pose)]])
        trails = {i: [centre for _, centre in past[i]] for i in boxes.ids.tolist()}
        yield Moment(
            time, ego, boxes, trails, {name: parts[frame] for name, parts in errors.items()}
        )


def find_errors(scene: Scene, tracks: Boxes) -> dict[str, Boxes]:
    """By centres within 2 m, whatever the data set. Empty without labels."""
    if scene.labels is None:
        return {}
    matcher = Matcher([scene.labels], [tracks], len(scene.class_names))
    (matched,), (switched,) = matcher.match(np.full((1, matcher.group_count), -np.inf))
    false = np.ones(len(tracks), bool)
    false[matcher.track[matched[matched >= 0]]] = False
    missed = (matched < 0) & ~matcher.labels.flagged(NO_POINTS | IGNORED)
    found = matcher.labels[missed], matcher.tracks[false], matcher.labels[switched]
    return {name: boxes.in_frame_order() for name, boxes in zip(_MARKS, found, strict=True)}


def draw(moment: Moment, centre: complex, radius_m: float, title: str) -> Image.Image:
    size = _SIZE * _SUPERSAMPLE
    image = Image.new("RGB", (size, size), _BACKGROUND)
    pen, scale = ImageDraw.Draw(image), size / 2 / radius_m
    small, large = ImageFont.load_default(20), ImageFont.load_default(28)

    def pixels(points: np.ndarray) -> list[tuple[float, float]]:
        shifted = (points - centre).conj() * scale + size / 2 * (1 + 1j)
        return list(
            zip(shifted.real.clip(-size, 2 * size), shifted.imag.clip(-size, 2 * size), strict=True)
        )

    spacing = 10 ** np.ceil(np.log10(radius_m / 8))
    for x, y in pixels(
        np.round(centre / spacing) * spacing + np.arange(-9, 10) * spacing * (1 + 1j)
    ):
        pen.line([(x, 0), (x, size)], _GRID, 2)
        pen.line([(0, y), (size, y)], _GRID, 2)
    for identity, trail in moment.trails.items():
        red, green, blue = colour_of(identity)
        pen.line(pixels(as_complex(np.array(trail))), (red // 2, green // 2, blue // 2), 4, "curve")
    for corners in footprint(moment.ego):
        pen.polygon(pixels(corners), _EGO)
    for corners, identity in zip(
        footprint(moment.tracks.geometry), moment.tracks.ids.tolist(), strict=True
    ):
        outline, colour = pixels(corners), colour_of(identity)
        pen.line([*outline, outline[0]], colour, 4, "curve")
        pen.line(pixels(np.array([corners.mean(), (corners[0] + corners[3]) / 2])), colour, 3)
        pen.text(
            (max(x for x, _ in outline) + 4, min(y for _, y in outline) - 14),
            str(identity),
            colour,
            small,
        )
    for row, (name, boxes) in enumerate(moment.errors.items()):
        for (x, y), length in zip(pixels(as_complex(boxes.xy)), boxes.geometry[:, 3], strict=True):
            reach = length / 2 * scale + 10
            pen.ellipse([x - reach, y - reach, x + reach, y + reach], outline=_MARKS[name], width=4)
        pen.ellipse(
            [20 + 230 * row, size - 46, 44 + 230 * row, size - 22], outline=_MARKS[name], width=4
        )
        pen.text((54 + 230 * row, size - 52), name, _TEXT, large)
    pen.text((20, 16), f"{title}   {moment.time_s:.1f} s".strip(), _TEXT, large)
    pen.text((size - 20, size - 52), f"grid: {spacing:g} m", _TEXT, large, anchor="ra")
    return image.reduce(_SUPERSAMPLE)


def images(scene: Scene, tracks: Boxes, radius_m: float | None) -> Iterator[Image.Image]:
    """The view follows the ego. Without one it stands still over the whole scene."""
    places = as_complex(tracks.xy) if len(tracks) else np.zeros(1, complex)
    middle = complex(np.median(places.real), np.median(places.imag))
    if radius_m is None:
        radius_m = (
            55.0 if scene.poses is not None else max(np.percentile(abs(places - middle), 98), 20.0)
        )
    for moment in moments(scene, tracks):
        yield draw(
            moment, complex(*moment.ego[0, :2]) if len(moment.ego) else middle, radius_m, scene.name
        )


def render(path: Path, scene: Scene, tracks: Boxes, radius_m: float | None = None) -> None:
    """Plays at the data's own speed, but at 4 frames a second or more."""
    if not len(scene):
        raise GraeError("the scene has no frames to draw")
    step_s = (
        float(np.clip(np.median(np.diff(scene.times_s)), 0.02, 0.25)) if len(scene) > 1 else 0.25
    )
    frames = images(scene, tracks, radius_m)
    with atomic(path) as scratch:
        if path.suffix.lower() == ".gif":
            small = (image.quantize(96, Image.Quantize.FASTOCTREE) for image in frames)
            next(small).save(
                scratch, save_all=True, append_images=small, duration=round(step_s * 1000), loop=0
            )
        elif path.suffix.lower() == ".mp4":
            require("video", "imageio_ffmpeg")
            import imageio_ffmpeg

            writer = imageio_ffmpeg.write_frames(
                str(scratch), (_SIZE, _SIZE), fps=1 / step_s, quality=7
            )
            writer.send(None)
            for image in frames:
                writer.send(image.tobytes())
            writer.close()
        elif path.suffix.lower() == ".rrd":
            record(scene, tracks, scratch)
        else:
            raise GraeError(f"{path}: choose a name that ends in .gif, .mp4 or .rrd")


def record(scene: Scene, tracks: Boxes, path: Path) -> None:
    require("viewer", "rerun")
    import rerun as rr

    stream = rr.RecordingStream("grae3dmot")
    stream.save(path)
    stream.log("/", rr.ViewCoordinates.RIGHT_HAND_Z_UP, static=True)
    # Rerun holds single precision, which map coordinates would outgrow.
    origin = tracks.geometry[0, :3] if len(tracks) else np.zeros(3)

    def log(
        name: str, geometry: np.ndarray, colours: list[Colour], labels: list[str] | None = None
    ) -> None:
        turns = quaternion_from_yaw(geometry[:, 6])[:, [1, 2, 3, 0]]
        centres, sizes = geometry[:, :3] - origin, geometry[:, 3:6]
        stream.log(
            name,
            rr.Boxes3D(
                centers=centres, sizes=sizes, quaternions=turns, colors=colours, labels=labels
            ),
        )

    for moment in moments(scene, tracks):
        stream.set_time("time", duration=moment.time_s)
        boxes = moment.tracks
        colours = [colour_of(identity) for identity in boxes.ids.tolist()]
        labels = [
            f"{scene.class_names[k]} {i}" for k, i in zip(boxes.classes, boxes.ids, strict=True)
        ]
        log("tracks", boxes.geometry, colours, labels)
        log("ego", moment.ego, [_EGO])
        trails = [np.array(trail) - origin for trail in moment.trails.values()]
        stream.log("trails", rr.LineStrips3D(trails, colors=colours))
        for name, wrong in moment.errors.items():
            log(f"errors/{name.replace(' ', '_')}", wrong.geometry, [_MARKS[name]])
    stream.disconnect()


def open_in_rerun(scene: Scene, tracks: Boxes) -> None:
    """Through a file, since a live stream would have the viewer listen on every interface."""
    with tempfile.TemporaryDirectory() as scratch:
        record(scene, tracks, path := Path(scratch, "tracks.rrd"))
        command = [sys.executable, "-m", "rerun", "--bind", "127.0.0.1", str(path)]
        # Rerun's viewer sends usage data unless it finds itself in a test or CI.
        if subprocess.run(command, env=os.environ | {"CI": "1"}, check=False).returncode:
            raise GraeError("Rerun's viewer did not open; write a file with -o instead")
