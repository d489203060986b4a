"""What each cause costs, in all and by class, range and speed."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.label_motion import label_velocities
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_complex
from grae3dmot.evaluation.benchmarks import Benchmark, benchmark_of
from grae3dmot.evaluation.diagnosis.cases import Case, withheld_cases, worst_cases
from grae3dmot.evaluation.diagnosis.findings import Findings
from grae3dmot.evaluation.files import Tracked, later_frames_note
from grae3dmot.evaluation.metrics import trust
from grae3dmot.evaluation.scoring import NO_LABELS, corpus_of

METHOD = (
    "A cause's cost is the HOTA that is gained by mending that cause alone. Mending all gives "
    "100, and the joint part is what that gains beyond the sum of the costs."
)
_RANGES_M, _SPEEDS_MPS = (15, 30, 50), (1, 5, 10)


def points(value: float) -> str:
    """Points of HOTA as text, and never "-0.00"."""
    return "-" if np.isnan(value) else f"{value:z.2f}"


@dataclass
class Subset:
    """A class, or a band of range or speed."""

    name: str
    labels: int
    costs: dict[str, float]  # its share of each cause's cost
    hota: float | None = None  # a class's own


@dataclass
class Diagnosis:
    """A HOTA in percent, what each cause takes from it, and the worst cases."""

    findings: Findings
    notes: list[str]  # on what was scored
    hota: float
    costs: dict[str, float]  # by cause, in points of HOTA
    counts: dict[str, int]  # of wrong or missing rows, each under one cause
    splits: dict[str, list[Subset]]
    cases: list[Case]
    trust: dict[str, float] = field(default_factory=dict)  # these two need the detections
    withheld: list[Case] = field(default_factory=list)  # the worst near cases

    @property
    def joint(self) -> float:
        """The points of HOTA that are gained only by mending several causes together."""
        return 100 - self.hota - sum(self.costs.values())

    @property
    def extent(self) -> dict[str, int]:
        """The numbers of scenes, labels and rows that were scored."""
        corpus = self.findings.corpus
        return {
            "scenes": len(corpus.scenes),
            "labels": len(corpus.labels),
            "rows": len(corpus.rows),
        }

    @property
    def extent_text(self) -> str:
        """The `extent` as a phrase."""
        scenes, labels, rows = (
            f"{count:,} {name[:-1] if count == 1 else name}" for name, count in self.extent.items()
        )
        return f"{rows} and {labels} in {scenes}"

    @property
    def split_titles(self) -> dict[str, str]:
        """A heading for each of `splits`, which says so if there is no ego pose."""
        if self.findings.corpus.has_poses:
            return {"class": "class", "range": "range from the ego", "speed": "speed over ground"}
        return {
            "class": "class",
            "range": "range from the origin (there is no ego pose)",
            "speed": "speed in the boxes' own frame (there is no ego pose)",
        }

    def as_json(self) -> dict[str, Any]:
        """Lay the diagnosis out as `grae diagnose --json` prints it."""
        causes = {name: {"cost": self.costs[name], "rows": n} for name, n in self.counts.items()}
        withheld = [case.as_json() for case in self.withheld]
        return (
            {"hota": self.hota, "causes": causes, "joint": self.joint, **self.extent}
            | {"notes": self.notes, "min_scores": self.findings.corpus.min_scores}
            | {f"by_{name}": list(map(vars, parts)) for name, parts in self.splits.items()}
            | {"cases": [case.as_json() for case in self.cases]}
            | ({"trust": self.trust, "withheld_cases": withheld} if self.trust else {})
        )


def diagnose_unseen(
    dataset: str, tracked: Tracked, detected: bool, min_score: float | None, case_count: int
) -> Diagnosis:
    """As in `grae evaluate`'s first table, scenes that the weights were trained on are left out."""
    notes, rest = [], tracked.without(tracked.seen)
    if (seen := len(tracked.scenes) - len(rest.scenes)) and rest.scenes:
        notes, tracked = [f"The {seen} scenes that the weights were trained on are left out."], rest
    elif seen:
        notes = [f"No unseen scenes: the weights were trained on all {seen}."]
    notes += [f"These are {later_frames_note(tracked.look_ahead_s)}"] * bool(tracked.look_ahead_s)
    found = diagnose(dataset, tracked.scenes, tracked.tracks, detected, min_score, case_count)
    return replace(found, notes=found.notes + notes)


def diagnose(
    benchmark: Benchmark | str,
    scenes: list[Scene],
    tracks: list[Boxes],
    detected: bool = False,
    min_score: float | None = None,
    case_count: int = 10,
) -> Diagnosis:
    """With `detected`, the scenes hold the detections that the tracks were made from."""
    benchmark = benchmark_of(benchmark)
    if not scenes or not (corpus := corpus_of(benchmark, scenes, tracks, detected)).labels:
        raise GraeError(NO_LABELS)
    names, notes, counted = corpus.class_names, [benchmark.hota_note], benchmark.threshold_rule
    strong = trust.strong_score([trust.marked_detections(corpus)])
    tracked = np.isin(corpus.labels.classes, corpus.rows.classes)
    if benchmark.untracked_note and tracked.any() and not tracked.all():
        corpus = replace(corpus, labels=corpus.labels[tracked])
        notes.append(benchmark.untracked_note)
    if min_score is not None:
        corpus = corpus.above(np.full(len(names), min_score))
        notes.append(f"{counted} of {min_score:g}, and weaker ones are taken as not output.")
    elif benchmark.sweeps_threshold:
        corpus = corpus.above(corpus.best_thresholds())
        chosen = ", ".join(f"{kind} {low:g}" for kind, low in corpus.min_scores.items())
        notes.append(
            f"The benchmark sweeps a threshold, so each class is at its best one. {counted} of: "
            f"{chosen or 'none'}. Weaker ones are taken as not output; see --min-score."
        )
    if not detected:
        notes.append("Without --detections, the detector's misses are among the late starts too.")
    findings = Findings(corpus)
    hota, by_class = corpus.hota(corpus.rows)
    costs, counts, shares, is_counted = {}, {}, {}, np.zeros(len(findings.row), bool)
    for name, faults in findings.faults.items():
        costs[name] = corpus.hota(findings.mended([name]))[0] - hota if faults.any() else 0.0
        shares[name] = faults * costs[name] / (faults.sum() or 1)
        counts[name] = int(np.count_nonzero(faults[~is_counted]))
        is_counted |= faults > 0
    splits = _splits(findings, shares)
    for part in splits["class"]:
        part.hota = float(by_class[names.index(part.name)])
    cases = worst_cases(findings, shares, case_count)
    found = Diagnosis(findings, notes, hota, costs, counts, splits, cases)
    if detected:
        coverage = trust.Coverage(corpus, strong)
        found.trust = trust.figures(coverage.counts(), strong)
        found.withheld = withheld_cases(findings, coverage, case_count)
    return found


def _splits(findings: Findings, shares: dict[str, np.ndarray]) -> dict[str, list[Subset]]:
    """An entry goes by its label, or by its row if it has no label."""
    corpus, boxes = findings.corpus, findings.boxes
    label_count = len(corpus.labels)

    def parts(names: list[str], index: np.ndarray) -> list[Subset]:
        labels = np.bincount(index[:label_count], minlength=len(names))
        costs = {cause: np.bincount(index, share, len(names)) for cause, share in shares.items()}
        return [
            Subset(
                names[part], int(labels[part]), {c: float(own[part]) for c, own in costs.items()}
            )
            for part in np.unique(index)
        ]

    def bands(values: np.ndarray, edges: tuple[int, ...], unit: str) -> list[Subset]:
        names = [f"{low}-{high} {unit}" for low, high in zip((0, *edges), edges, strict=False)]
        index = np.where(np.isnan(values), len(edges) + 1, np.digitize(values, edges))
        return parts([*names, f"{edges[-1]}+ {unit}", "unknown"], index)

    of_labels, of_rows = (label_velocities(b, corpus.times_s) for b in (corpus.labels, corpus.rows))
    speeds = abs(np.concatenate([of_labels, of_rows[findings.row[label_count:]]]))
    return {
        "class": parts(corpus.class_names, boxes.classes),
        "range": bands(abs(as_complex(boxes.xy) - corpus.ego[boxes.frames]), _RANGES_M, "m"),
        "speed": bands(speeds, _SPEEDS_MPS, "m/s"),
    }
