"""A picture from above for each frame."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_complex, footprint
from grae3dmot.viewer.moments import (
    EGO_COLOUR,
    ERROR_COLOURS,
    FOLLOWED_COLOURS,
    LABEL_COLOUR,
    Focus,
    FrameView,
    colour_of,
    moments,
)

SIZE = 640  # pixels a side
_SUPERSAMPLE = 2
_NAME_LENGTH = 6  # of a longer id, only the end is drawn
_SENSOR_LENGTH = 40  # likewise
_ROOM_FOR_DOTS_M = 80.0  # in a wider view, a track's dots for its sensors would cover other tracks
_BACKGROUND, _GRID, _TEXT = (18, 21, 27), (36, 41, 50), (222, 226, 232)
_HALO: dict[str, Any] = {"stroke_width": 4, "stroke_fill": _BACKGROUND}
_LABEL_FILL = (58, 63, 74)


def draw(moment: FrameView, centre: complex, radius_m: float, title: str) -> Image.Image:
    """Draw a frame from above, out to `radius_m` around `centre`, which is x + iy in metres."""
    size = SIZE * _SUPERSAMPLE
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
    for corners in footprint(moment.labels.geometry):
        pen.polygon(pixels(corners), _LABEL_FILL, LABEL_COLOUR, 2)
    glass = ImageDraw.Draw(image, "RGBA")  # so that one sensor's box does not hide another's
    for sensor, geometry in moment.detections.items():
        for corners in footprint(geometry):
            glass.polygon(pixels(corners), (*moment.sensors[sensor], 130))
    for identity, trail in moment.trails.items():
        red, green, blue = colour_of(identity)
        pen.line(pixels(as_complex(np.array(trail))), (red // 2, green // 2, blue // 2), 4, "curve")
    for corners in footprint(moment.ego):
        pen.polygon(pixels(corners), EGO_COLOUR)
    for corners, identity, name, seen_by in zip(
        footprint(moment.tracks.geometry),
        moment.tracks.ids.tolist(),
        moment.names,
        moment.seen_by,
        strict=True,
    ):
        outline, colour = pixels(corners), colour_of(identity)
        pen.line([*outline, outline[0]], colour, 4, "curve")
        pen.line(pixels(np.array([corners.mean(), (corners[0] + corners[3]) / 2])), colour, 3)
        right, top = max(x for x, _ in outline) + 4, min(y for _, y in outline)
        pen.text((right, top - 14), name[-_NAME_LENGTH:], colour, small)
        for place, sensor in enumerate(seen_by if radius_m <= _ROOM_FOR_DOTS_M else ()):
            left = right + 12 * place
            pen.ellipse([left, top + 10, left + 9, top + 19], moment.sensors[sensor])
    for row, (sensor, colour) in enumerate(moment.sensors.items()):
        pen.rectangle([size - 44, 22 + 36 * row, size - 20, 46 + 36 * row], colour)
        text = sensor[-_SENSOR_LENGTH:].replace("\n", " ")
        pen.text((size - 54, 16 + 36 * row), text, _TEXT, large, anchor="ra", **_HALO)
    for row, (name, boxes) in enumerate(moment.errors.items()):
        for (x, y), length in zip(pixels(as_complex(boxes.xy)), boxes.geometry[:, 3], strict=True):
            reach = length / 2 * scale + 10
            pen.ellipse(
                [x - reach, y - reach, x + reach, y + reach], outline=ERROR_COLOURS[name], width=4
            )
        pen.ellipse(
            [20 + 230 * row, size - 46, 44 + 230 * row, size - 22],
            outline=ERROR_COLOURS[name],
            width=4,
        )
        pen.text((54 + 230 * row, size - 52), name, _TEXT, large)
    for row, (what, (caption, geometry)) in enumerate(moment.followed.items()):
        for outline in map(pixels, footprint(geometry)):
            pen.line([*outline, *outline[:2]], FOLLOWED_COLOURS[what], 9 - 4 * row, "curve")
        pen.text((20, 56 + 36 * row), caption, FOLLOWED_COLOURS[what], large, **_HALO)
    if len(moment.labels):
        pen.rectangle([750, size - 46, 774, size - 22], _LABEL_FILL, LABEL_COLOUR, 2)
        pen.text((784, size - 52), "label", _TEXT, large)
    pen.text((20, 16), f"{title}   {moment.time_s:.1f} s".strip(), _TEXT, large)
    pen.text((size - 20, size - 52), f"grid: {spacing:g} m", _TEXT, large, anchor="ra")
    return image.reduce(_SUPERSAMPLE)


def images(
    scene: Scene, tracks: Boxes, radius_m: float | None, focus: Focus
) -> Iterator[Image.Image]:
    """Yield a picture of each frame in focus. Without `radius_m`, one is chosen that fits."""
    centres, usual_radius_m = _path(scene, tracks, focus)
    shown = zip(moments(scene, tracks, focus), centres[focus.shows(scene.times_s)], strict=True)
    for moment, centre in shown:
        yield draw(moment, centre, radius_m or usual_radius_m, scene.name)


def _path(scene: Scene, tracks: Boxes, focus: Focus) -> tuple[np.ndarray, float]:
    """Each frame's centre, and a radius. With nothing to follow and no ego, the view is still."""
    if focus.follows:
        boxes = Boxes.concatenate([own for _, own in focus.followed(scene, tracks).values()])
        boxes = boxes[np.unique(boxes.frames, return_index=True)[1]]  # the object's comes first
        centres = np.interp(np.arange(len(scene)), boxes.frames, as_complex(boxes.xy))
        return centres, 10 + float(np.median(boxes.geometry[:, 3]))
    if scene.poses is not None:
        return as_complex(scene.poses[: len(scene), :2, 3]), 55.0
    places = as_complex(tracks.xy) if len(tracks) else np.zeros(1, complex)
    middle = complex(np.median(places.real), np.median(places.imag))
    return np.full(len(scene), middle), max(float(np.percentile(abs(places - middle), 98)), 20.0)
