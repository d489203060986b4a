"""A tracker that can be sent to workers. Each builds its own, once."""

import socket
import threading
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

from grae3dmot.core.io.fingerprints import content_of, fingerprint, installation
from grae3dmot.core.scene import Scene
from grae3dmot.core.shipped import JUDGES, SHIPPED
from grae3dmot.jobs.track_files import SceneTracks, TrackerRecipe
from grae3dmot.jobs.tracker_files import files_of
from grae3dmot.jobs.workers.interface import Unusable, Workers

_built = threading.local()  # a Dask worker may have several threads, and a tracker has state


def recipe_fingerprint(recipe: TrackerRecipe) -> str:
    """Weights count by their content, wherever they lie. Our code and the libraries count too."""
    files = {name: content_of(path) for name, path in files_of(str(recipe.model)).items()}
    judges = list(map(content_of, JUDGES)) if recipe.offline else []
    nameless = replace(recipe, model="") if "weights" in files else recipe
    return fingerprint([nameless, files, judges, installation()])


class SharedTracker:
    """`name` is what outputs call the model. A faulty recipe is refused at once."""

    def __init__(self, recipe: TrackerRecipe, name: str, workers: Workers) -> None:
        if recipe.model not in SHIPPED and Path(recipe.model).is_file():
            recipe = replace(recipe, model=str(workers.path(Path(recipe.model))))
        self.recipe, self.name, self.fingerprint = recipe, name, recipe_fingerprint(recipe)
        self._run = uuid.uuid4()  # a cluster's workers outlive the command
        workers.prepare(self.own if workers.is_here else self._compile)

    def own(self) -> Any:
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
        """So that the workers find the kernels in numba's cache."""
        self.own()
        self.recipe.build(warm_up=True)
