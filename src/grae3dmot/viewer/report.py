"""A diagnosis as one page that needs no network and no script."""

import logging
import os
from collections.abc import Mapping
from functools import partial
from itertools import starmap
from urllib.parse import quote

import numpy as np

from grae3dmot.core.io.outputs import FileKind, Output
from grae3dmot.evaluation.benchmarks import benchmark_of
from grae3dmot.evaluation.diagnosis.causes import CAUSES
from grae3dmot.evaluation.diagnosis.costs import METHOD, Diagnosis, points
from grae3dmot.evaluation.files import Tracked
from grae3dmot.evaluation.metrics.trust import MEANINGS
from grae3dmot.viewer.case_figures import Timeline, TopView
from grae3dmot.viewer.pages import templates
from grae3dmot.viewer.player import PageTooLarge, address, write_player
from grae3dmot.viewer.player.content import title_of

log = logging.getLogger(__name__)
REPORT = FileKind("a report", (".html", ".htm"))


def play_cases(
    player: Output, dataset: str, tracked: Tracked, diagnosis: Diagnosis, title: str
) -> dict[str, str]:
    """Write a player of the scenes that have cases. Returns a link for each case's `command`.

    It shows the boxes that were scored. Those are on the labels' frames, so it corrects nothing.
    """
    links, shown = {}, {}
    for scene, boxes in zip(tracked.scenes, tracked.tracks, strict=True):
        for case in (*diagnosis.withheld, *diagnosis.cases):
            if (case.file, case.scene) == (scene.meta.get("file"), scene.name):
                name, frame = title_of(scene), int(np.searchsorted(scene.times_s, case.time_s))
                shown[name] = scene, boxes
                moment = address(name, frame, case.track, case.object)
                links[case.command] = quote(os.fsencode(player.path.name)) + moment
    if not shown:
        return {}
    scenes, tracks = zip(*starmap(benchmark_of(dataset).as_scored, shown.values()), strict=True)
    least = min(diagnosis.findings.corpus.min_scores.values(), default=0.0)
    try:
        with player.writing() as place:
            write_player(place, scenes, tracks, title=title, min_score=least, editable=False)
    except PageTooLarge:
        log.warning("the cases' scenes are too large for a player, so the report links to none")
        return {}
    return links


def report_html(diagnosis: Diagnosis, title: str, links: Mapping[str, str] = {}) -> str:
    """Render the page, whose heading names the tracks by `title`. `links` are `play_cases`'."""
    pages = templates()
    pages.filters["points"] = points
    pages.globals["top_view"] = partial(TopView, diagnosis.findings)
    pages.globals["timeline"] = partial(Timeline, diagnosis.findings)
    return pages.get_template("report.html").render(
        title=title,
        links=links,
        diagnosis=diagnosis,
        causes=CAUSES,
        method=METHOD,
        meanings=MEANINGS,
    )
