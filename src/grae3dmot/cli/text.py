"""Scores as plain-text tables."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from grae3dmot.evaluation.cells import PERCENTAGES, cell

if TYPE_CHECKING:
    from grae3dmot.evaluation.diagnosis.cases import Case
    from grae3dmot.evaluation.diagnosis.costs import Diagnosis
    from grae3dmot.evaluation.files import Scores
    from grae3dmot.evaluation.report import Report
    from grae3dmot.experiments.tuning.verdict import Verdict


def table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Align rows under their keys, with the first column to the left and the rest to the right."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, *([cell(name, row.get(name)) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])
        for line in lines
    )


def report_table(report: "Report") -> str:
    """Lay out the benchmark's figures, then those of motion and of trust where there are any."""
    parts = _benchmark_table(report), _motion_table(report.motion), _trust_table(report.trust)
    return "\n\n".join(filter(None, parts))


def _trust_table(trust: Mapping[str, float]) -> str:
    from grae3dmot.evaluation.diagnosis.costs import points
    from grae3dmot.evaluation.metrics.trust import MEANINGS

    lines = [f"{name:13} {points(value):>7}  {MEANINGS[name]}" for name, value in trust.items()]
    return "\n".join(["What the averages hide:", *lines]) if lines else ""


def _motion_table(motion: Mapping[str, Any]) -> str:
    if not motion.get("matched"):
        return ""
    from grae3dmot.evaluation.metrics.motion import UNITS

    shown = [name for name in UNITS if not math.isnan(motion[name])]
    rows = [
        {"class": kind, "matched": own["matched"]}
        | {f"{name} ({UNITS[name]})": own[name] for name in shown}
        for kind, own in [*motion["by_class"].items(), ("overall", motion)]
        if own["matched"]
    ]
    return f"Errors of heading and motion, over the rows that match a label:\n{table(rows)}"


def _benchmark_table(report: "Report") -> str:
    if levels := {name: own for name, own in report.summary.items() if "_LEVEL_" in name}:
        rows = [{"breakdown": name, **figures} for name, figures in levels.items()]
        return table([*rows, {"breakdown": "mean of the classes, LEVEL_2", **report.overall}])
    rows = [{"class": name, **figures} for name, figures in report.by_class.items()]
    rows.append({"class": "overall", **report.overall})
    if "false_rows" not in report.overall:
        return table(rows)
    first = PERCENTAGES | {"switches"}
    every_row = [{k: v for k, v in row.items() if k in first or k == "class"} for row in rows]
    swept = [{k: v for k, v in row.items() if k not in first} for row in rows]
    return (
        f"Over every row, in percent (switches are counted):\n{table(every_row)}\n\n"
        f"AMOTA over all score thresholds, and the rest at each class's best one:\n{table(swept)}"
    )


def scores_text(scores: "Scores") -> str:
    """Lay out what `grae evaluate` prints, with the unseen scenes first."""
    from grae3dmot.evaluation.files import later_frames_note

    note = later_frames_note(scores.look_ahead_s).capitalize()
    return f"{note}\n" * scores.offline + _tables(scores)


def _tables(scores: "Scores") -> str:
    whole, seen, count = report_table(scores.whole), len(scores.seen), scores.scene_count
    if not seen:
        return whole
    if scores.unseen is None:
        return (
            f"No unseen scenes: the weights were trained on all {count}. "
            f"These scores say nothing about new data.\n{whole}"
        )
    return (
        f"On the {count - seen} scenes that the weights have not seen:\n"
        f"{report_table(scores.unseen)}\n\n"
        f"On all {count} scenes, {seen} of which the weights were trained on:\n{whole}"
    )


def comparison_text(result: Mapping[str, Any]) -> str:
    """Lay out what `grae compare` prints, from the result that its `--json` gives."""
    rows = []
    for name, gap in result["metrics"].items():
        a, b, difference, low, high = (cell(name, value) for value in gap.values())
        beyond = "yes" if gap["low"] > 0 or gap["high"] < 0 else "no"
        rows.append(
            {"metric": name, "A": a, "B": b, "B - A": difference}
            | {"95% interval": f"[{low}, {high}]", "beyond noise": beyond}
        )
    parts = [f"{result['scene_count']} scenes. {result['note']}", table(rows)]
    if result["scenes"]:
        parts.append(
            "Scenes that differ most, in misses + false boxes + switches:\n"
            + table(result["scenes"])
        )
    if result["objects"]:
        parts.append(f"Objects that differ most, in frames tracked:\n{table(result['objects'])}")
    return "\n\n".join(parts)


def diagnosis_text(diagnosis: "Diagnosis") -> str:
    """Lay out what `grae diagnose` prints, with the withheld objects before the costs."""
    from grae3dmot.evaluation.diagnosis.causes import CAUSES
    from grae3dmot.evaluation.diagnosis.costs import METHOD, points

    causes = [
        {"cause": CAUSES[name].title, "cost": points(cost), "rows": diagnosis.counts[name]}
        for name, cost in sorted(diagnosis.costs.items(), key=lambda item: -item[1])
    ]
    causes.append({"cause": "joint", "cost": points(diagnosis.joint)})
    causes.append(
        {"cause": "all, 100 - HOTA", "cost": points(100 - diagnosis.hota)}
        | {"rows": sum(diagnosis.counts.values())}
    )
    opening = f"HOTA {points(diagnosis.hota)}, from {diagnosis.extent_text}."
    parts = [
        textwrap.fill(" ".join([opening, *diagnosis.notes]), 100),
        _trust_table(diagnosis.trust),
        _case_list("The worst near cases of withheld objects:", diagnosis.withheld),
        f"{textwrap.fill(METHOD, 100)}\n{table(causes)}",
    ]
    for name, split in diagnosis.splits.items():
        rows = [
            {name: part.name, "labels": part.labels}
            | ({} if part.hota is None else {"own HOTA": points(part.hota)})
            | {CAUSES[cause].short: points(cost) for cause, cost in part.costs.items()}
            for part in split
        ]
        parts.append(f"The costs by {diagnosis.split_titles[name]}:\n{table(rows)}")
    parts.append(_case_list("The worst cases, with the worst of each cause:", diagnosis.cases))
    return "\n\n".join(filter(None, parts))


def _case_list(title: str, cases: list["Case"]) -> str:
    lines = [
        cell("", f"{number}. {case.title}, ")
        + ("" if case.cost is None else f"cost {case.cost:.3f}, ")
        + cell("", f"{case.place}: {case.text}")
        + f"\n   {case.command}"
        for number, case in enumerate(cases, 1)
    ]
    return "\n".join([title, *lines]) if lines else ""


def verdict_text(verdict: "Verdict") -> str:
    """Lay out the rules that `grae tune` changed, their scores and its conclusion."""
    gap = verdict.on_held_out
    halves = {
        f"{len(verdict.searched)} searched": verdict.on_searched,
        f"{len(verdict.held_out)} held out": (gap.a, gap.b),
    }
    scores = [
        {f"{verdict.metric} on": half}
        | {"defaults": cell(verdict.metric, a), "best trial": cell(verdict.metric, b)}
        for half, (a, b) in halves.items()
    ]
    changes = [
        {"rule": name, "defaults": str(verdict.defaults[name]), "best trial": str(value)}
        for name, value in verdict.changes.items()
    ]
    return "\n\n".join([*map(table, filter(None, [changes, scores])), verdict.conclusion()])
