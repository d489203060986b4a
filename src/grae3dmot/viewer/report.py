"""A diagnosis as one page that needs no network and no script."""

from functools import partial

from grae3dmot.core.io.outputs import FileKind
from grae3dmot.evaluation.diagnosis.causes import CAUSES
from grae3dmot.evaluation.diagnosis.costs import METHOD, Diagnosis, points
from grae3dmot.evaluation.metrics.trust import MEANINGS
from grae3dmot.viewer.case_figures import Timeline, TopView
from grae3dmot.viewer.pages import templates

REPORT = FileKind("a report", (".html", ".htm"))


def report_html(diagnosis: Diagnosis, title: str) -> str:
    """Render the page, whose heading names the tracks by `title`."""
    pages = templates()
    pages.filters["points"] = points
    pages.globals["top_view"] = partial(TopView, diagnosis.findings)
    pages.globals["timeline"] = partial(Timeline, diagnosis.findings)
    return pages.get_template("report.html").render(
        title=title,
        diagnosis=diagnosis,
        causes=CAUSES,
        method=METHOD,
        meanings=MEANINGS,
    )
