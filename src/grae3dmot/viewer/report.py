"""A diagnosis as one page that needs no network and no script."""

from grae3dmot.core.io.outputs import FileKind, head
from grae3dmot.evaluation.diagnosis.causes import CAUSES
from grae3dmot.evaluation.diagnosis.costs import METHOD, Diagnosis, points
from grae3dmot.viewer.case_figures import Plan, Timeline

_MARK = '<meta name="generator" content="grae3dmot diagnose">'
REPORT = FileKind("a report", (".html", ".htm"), lambda path: _MARK.encode() in head(path, 256))


def report_html(diagnosis: Diagnosis, title: str, commands: list[str]) -> str:
    """`commands` has one for each case."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    pages = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["points"] = points
    findings = diagnosis.findings
    cases = [
        (case, Plan(findings, case), Timeline(findings, case), command)
        for case, command in zip(diagnosis.cases, commands, strict=True)
    ]
    return pages.get_template("report.html").render(
        mark=_MARK, title=title, diagnosis=diagnosis, causes=CAUSES, method=METHOD, cases=cases
    )
