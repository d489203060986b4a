"""One page, which needs no server or network, to play tracks in and to correct them."""

import base64
import hashlib
import json
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.findings import Finding
from grae3dmot.core.io.files import write_text
from grae3dmot.core.io.outputs import FileKind
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.names import track_name
from grae3dmot.viewer.moments import ERROR_COLOURS, SENSOR_COLOURS, Focus, colour_of
from grae3dmot.viewer.pages import templates
from grae3dmot.viewer.player.content import Part

log = logging.getLogger(__name__)
PLAYER = FileKind("a player", (".html", ".htm"))
MAX_BOXES = 4_000_000  # ten minutes at 10 Hz of 200 tracks, detections and labels each will fit
LIKELY_SCORE = 0.45  # the tracker's usual `min_output_score`
_TRACK_COLOURS = 13  # boxes of one colour are drawn at once


class PageTooLarge(GraeError):
    """More boxes than a page may hold."""


def write_player(
    path: Path,
    scenes: Sequence[Scene],
    tracks: Sequence[Boxes],
    findings: Sequence[Sequence[Finding]] | None = None,
    *,
    title: str = "",
    span_s: tuple[float, float] = (0.0, np.inf),
    min_score: float | None = None,
    radius_m: float | None = None,
    opens_at: str = "",
    editable: bool = True,
) -> None:
    """Write a page that plays the scenes, with their tracks, detections and labels.

    `tracks` and `findings` have an entry for each scene, whose findings are in rank order. `span_s`
    is --start and --end. Rows below `min_score` are drawn as unlikely, and `opens_at` is from
    `address`. The caller claims `path` as a `PLAYER`.
    """
    given = zip(scenes, tracks, findings or [()] * len(scenes), strict=True)
    parts = [part for one in given if (part := Part.of(*one, Focus(span_s))).frames]
    if not parts:
        longest_s = max((scene.times_s[-1] for scene in scenes if len(scene)), default=None)
        raise GraeError(
            "there are no frames to play"
            if longest_s is None
            else f"no frame lies between --start and --end; they run from 0 to {longest_s:g} s"
        )
    parts = _fitted(parts)
    min_score = LIKELY_SCORE if min_score is None else min_score
    summaries, kept = [p.summary() for p in parts], [p.correctable() for p in parts]
    # The browser keeps corrections under this key, so they outlast other labels or findings.
    named = [(own["name"], own["trackNames"]) for own in summaries]
    header = {
        "key": _digest(json.dumps([named, kept])),
        "sequences": summaries,
        "isReview": findings is not None,
        "editable": editable,
        "freeId": str(_free_id(scenes, tracks)),
        "minScore": min_score,
        "radius": radius_m,
        "opensAt": opens_at,
        "colours": {
            "tracks": [_css(colour_of(index)) for index in range(_TRACK_COLOURS)],
            "sensors": list(map(_css, SENSOR_COLOURS)),
            "errors": [(name, _css(colour)) for name, colour in ERROR_COLOURS.items()],
        },
    }
    bodies = [own | part.drawn(min_score) for own, part in zip(kept, parts, strict=True)]
    script = _script()
    page = templates().get_template("player.html")
    text = page.render(title=title, header=header, bodies=bodies, script=script, digest=_digest)
    write_text(path, text)


def address(sequence: str, frame: int | None, track: str | None, labelled: str | None) -> str:
    """Return the end of a link that opens a page at this moment. `sequence` is from `title_of`."""
    fields = {"sequence": sequence, "frame": frame, "track": track, "object": labelled}
    return "#" + urlencode({name: value for name, value in fields.items() if value is not None})


def _fitted(parts: list[Part]) -> list[Part]:
    """With whole tracks if there is room, so that a correction holds for all of a track."""
    if sum(part.box_count for part in parts) <= MAX_BOXES:
        return parts
    parts = [part.cut() for part in parts]
    if (count := sum(part.box_count for part in parts)) > MAX_BOXES:
        raise PageTooLarge(
            f"{count:,} tracked, detected and labelled boxes are too many for one page; the limit "
            f"is {MAX_BOXES:,}. Choose a part with --start and --end"
            + ", or one sequence with --scene"
            * (len(parts) > 1)
        )
    log.warning(
        "the page has no room for whole tracks, so its corrections hold only from --start to --end"
    )
    return parts


def _free_id(scenes: Sequence[Scene], tracks: Sequence[Boxes]) -> int:
    """A number above every id that is one."""
    names: set[str] = set()
    for scene, boxes in zip(scenes, tracks, strict=True):
        names.update(scene.meta.get("track_names", ()))
        names.update(track_name(scene, identity) for identity in np.unique(boxes.ids).tolist())
    return max((int(name) for name in names if re.fullmatch(r"[0-9]{1,99}", name)), default=0) + 1


def _script() -> str:
    """All modules as one, so no two may declare the same name. Only main.js, the last, acts."""
    files = sorted(Path(__file__).with_name("script").glob("*.js"))
    files.sort(key=lambda file: file.name == "main.js")
    text = "\n".join(file.read_text("utf-8") for file in files)
    return re.sub(r'^(import \{[^}]*\} from "[^"]+";\n|export )', "", text, flags=re.MULTILINE)


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _css(colour: tuple[int, int, int]) -> str:
    return f"#{bytes(colour).hex()}"
