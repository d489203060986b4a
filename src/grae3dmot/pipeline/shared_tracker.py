"""A tracker that can be sent to workers. Each builds its own, once."""

import logging
import socket
import threading
import uuid
from dataclasses import replace
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.fingerprints import content_of, fingerprint, installation
from grae3dmot.core.scene import Scene
from grae3dmot.core.workers.interface import Unusable, Workers
from grae3dmot.pipeline.track_files import SceneTracks, TrackerRecipe
from grae3dmot.pipeline.tracker_files import files_of
from grae3dmot.tracking.models import SHIPPED
from grae3dmot.tracking.tracker import Tracker

_built = threading.local()  # a Dask worker may have several threads, and a tracker has state


def recipe_fingerprint(recipe: TrackerRecipe) -> str:
    """Weights count by their content, wherever they lie. Our code and the libraries count too."""
    files = {name: content_of(path) for name, path in files_of(str(recipe.model)).items()}
    nameless = replace(recipe, model="") if "weights" in files else recipe
    return fingerprint([nameless, files, installation()])


class SharedTracker:
    """`name` is what outputs call the model. A faulty recipe is refused at once."""

    def __init__(self, recipe: TrackerRecipe, name: str, workers: Workers) -> None:
        if recipe.model not in SHIPPED and Path(recipe.model).is_file():
            recipe = replace(recipe, model=str(workers.path(Path(recipe.model))))
        self.recipe, self.name, self.fingerprint = recipe, name, recipe_fingerprint(recipe)
        self._run = uuid.uuid4()  # a cluster's workers outlive the command
        workers.prepare(self.own if workers.is_here else self._compile)

    def own(self) -> Tracker:
        """This worker's."""
        if getattr(_built, "run", None) != self._run:
            if recipe_fingerprint(self.recipe) != self.fingerprint:
                raise Unusable(
                    f"model '{self.recipe.model}': a worker on {socket.gethostname()} finds it "
                    "missing or changed; every machine must see the same file at the same path"
                )
            _built.tracker, _built.run = self.recipe.build(), self._run
        return _built.tracker

    def track(self, scene: Scene, show_frames: bool = False) -> SceneTracks:
        return self.recipe.track(self.own(), scene, show_frames)

    def _compile(self) -> None:
        """Track a parked car, so that the workers find the kernels in numba's cache."""
        frames = np.arange(5)
        boxes = Boxes.of([(10, 0, 1, 4.5, 1.9, 1.6, 0)] * len(frames), scores=0.9, frames=frames)
        tracker, log = self.own(), logging.getLogger("grae3dmot.tracking")
        level = log.level
        log.setLevel(logging.ERROR)  # what it says of this scene is not about the user's
        try:
            self.recipe.track(tracker, Scene("", "", "", ["car"], frames * 100_000, None, boxes))
        finally:
            log.setLevel(level)
            _built.run = None  # this tracker would never say those things again
