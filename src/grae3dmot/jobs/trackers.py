"""Trackers as the commands run them: from a recipe, in any worker."""

import os
import socket
import sys
import threading
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from msgspec import UNSET

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.io.fingerprints import (
    content_of,
    fingerprint,
    installation,
    sha256_of,
    version_of,
)
from grae3dmot.core.scene import Scene
from grae3dmot.core.settings import merge
from grae3dmot.core.shipped import REFINERS, REVISERS, SHIPPED
from grae3dmot.formats import load_format
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import Provenance
from grae3dmot.jobs.progress import progress
from grae3dmot.jobs.tracker_files import code_of, files_of
from grae3dmot.jobs.workers.interface import Unusable, Workers
from grae3dmot.tracking.settings import Method
from grae3dmot.tracking.storage.weights import Weights
from grae3dmot.tracking.tracker import Tracker

_built = threading.local()  # a Dask worker may have several threads, and a tracker has state
_building = threading.Lock()
_imported: dict[Path, str] = {}  # the digest of each file of an associator that a worker has run


@dataclass
class SceneTracks:
    """All that a tracker has to say of one scene."""

    boxes: Boxes
    left_out: dict[str, int]  # detections, by the reason
    was_trained_on: bool


@dataclass(frozen=True)
class TrackerRecipe:
    """All that defines a tracker, as plain data. Each field reaches workers and fingerprints."""

    dataset: str
    model: str | Path
    rules: dict[str, Any] = field(default_factory=dict)
    device: str = "cpu"
    threads: int = 1
    segment_ops: str = "torch"
    offline: bool = False
    details: bool = False  # covariances, ages and yaw rates
    lag_s: float | None = None  # by which each frame's tracks may wait for later frames

    def provenance(self, model: str = "") -> Provenance:
        """Say what makes the tracks, where the model is called `model`."""
        uses_later = self.offline or bool(self.lag_s)
        return Provenance(model=model, offline=uses_later or UNSET, lag_s=self.lag_s or UNSET)

    def build(self, warm_up: bool = False) -> Any:
        """The tracker, online, delayed or offline, with `rules` over those of the data set.

        Without `warm_up`, a bad file is refused before anything is compiled.
        """
        Method().with_rules(self.rules)  # so that no rule is taken for another keyword
        kind: Any = Tracker
        if self.offline:  # it is slow to import
            from grae3dmot.tracking.offline.tracker import OfflineTracker as kind
        elif self.lag_s is not None:
            from grae3dmot.tracking.lag.tracker import LagTracker

            kind = partial(LagTracker, self.lag_s)
        tracker = kind(
            self.model,
            device=self.device,
            threads=self.threads,
            segment_ops=self.segment_ops,
            warm_up=warm_up,
            check_units=False,  # the readers do, and --no-check-units speaks to them
            **merge(load_format(self.dataset).rules, self.rules),
        )
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(self.threads)
        return tracker

    @property
    def gains_from_groups(self) -> bool:
        """Whether scenes that are tracked together share calls of a network."""
        weights = files_of(str(self.model)).get("weights")
        return self.lag_s is None and weights is not None and _shares_calls(weights)

    def track(self, tracker: Any, scene: Scene) -> SceneTracks:
        """Track one scene with a `tracker` that `build` gave."""
        return next(self.track_all(tracker, [scene]))

    def track_all(
        self, tracker: Any, scenes: Sequence[Scene], show_frames: bool = False
    ) -> Iterator[SceneTracks]:
        """Yield what `track` gives for each of a few scenes, which are tracked together."""
        frames: Any = partial(progress, what="tracking", unit=" frames") if show_frames else iter
        details = {"details": True} if self.details else {}  # only the online tracker knows it
        found = tracker.track_scenes(scenes, progress=frames, **details)
        for scene, boxes in zip(scenes, found, strict=True):
            yield SceneTracks(boxes, tracker.left_out, scene.key in tracker.trained_on)


@cache
def _shares_calls(weights: Path) -> bool:
    """Other networks are slow, and in a group no scene would be saved until the last is done."""
    model = Weights.load(weights).card.model
    return model.family == "grae" and not model.has_complete_graphs


def recipe_fingerprint(recipe: TrackerRecipe) -> str:
    """Digest the recipe, the files of its model and format, our code and the libraries."""
    files = {name: content_of(path) for name, path in files_of(str(recipe.model)).items()}
    files |= {name: content_of(path) for name, path in code_of(recipe.dataset)[0].items()}
    shipped = REFINERS if recipe.offline else () if recipe.lag_s is None else REVISERS
    judges = list(map(content_of, shipped))
    nameless = replace(recipe, model="") if "weights" in files else recipe
    libraries = {name: version_of(name) for name in code_of(str(recipe.model))[1]}
    return fingerprint([nameless, files, judges, libraries, installation()])


def _forget_if_edited(recipe: TrackerRecipe) -> None:
    """Have Python import an associator or format anew, since a cluster's worker outlives edits."""
    code = code_of(str(recipe.model))[0] | code_of(recipe.dataset)[0]
    digests = {file: sha256_of(file) for file in code.values()}
    if not digests.items() <= _imported.items():
        tops = {Path(name).parts[0].partition(".")[0] for name in code}
        for name in [name for name in list(sys.modules) if name.partition(".")[0] in tops]:
            del sys.modules[name]
        _imported.clear()  # another associator may hold on to a module that is now forgotten
        _imported.update(digests)


class SharedTracker:
    """A recipe that each worker turns into a tracker. A faulty one is refused at once.

    `name` is what outputs call the model.
    """

    def __init__(self, recipe: TrackerRecipe, name: str, workers: Workers) -> None:
        if recipe.model not in SHIPPED and Path(recipe.model).is_file():
            recipe = replace(recipe, model=str(workers.path(Path(recipe.model))))
        self.recipe, self.name, self.fingerprint = recipe, name, recipe_fingerprint(recipe)
        self._run = uuid.uuid4()  # a cluster's workers outlive the command
        self._command = socket.gethostname(), os.getpid()
        workers.prepare(self.own if workers.is_here else self._compile)

    def settings(self, reading: ReadSettings) -> str:
        """Return a fingerprint of all that an output depends on apart from its input."""
        return fingerprint([reading, self.fingerprint, self.name])

    def own(self) -> Any:
        """Return the tracker of this worker's thread, which is built at its first task."""
        if getattr(_built, "run", None) != self._run:
            if recipe_fingerprint(self.recipe) != self.fingerprint:
                raise Unusable(
                    f"model '{self.recipe.model}': a worker on {socket.gethostname()} finds it "
                    "missing or changed; every machine must see the same file at the same path"
                )
            with _building:
                if self._command != (socket.gethostname(), os.getpid()):
                    _forget_if_edited(self.recipe)
                _built.tracker, _built.run = self.recipe.build(), self._run
        return _built.tracker

    def track(self, scenes: Sequence[Scene], show_frames: bool = False) -> list[SceneTracks]:
        """Track a few scenes here, with a bar of their frames if `show_frames`."""
        return list(self.recipe.track_all(self.own(), scenes, show_frames))

    def _compile(self) -> None:
        """Run a tracker once, so that the workers find the kernels in numba's cache."""
        self.own()
        self.recipe.build(warm_up=True)
