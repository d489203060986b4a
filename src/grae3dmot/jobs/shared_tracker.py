"""A tracker that can be sent to workers. Each builds its own, once."""

import os
import socket
import sys
import threading
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

from grae3dmot.core.io.fingerprints import (
    content_of,
    fingerprint,
    installation,
    sha256_of,
    version_of,
)
from grae3dmot.core.scene import Scene
from grae3dmot.core.shipped import REFINERS, SHIPPED
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.jobs.track_files import SceneTracks, TrackerRecipe
from grae3dmot.jobs.tracker_files import code_of, files_of
from grae3dmot.jobs.workers.interface import Unusable, Workers

_built = threading.local()  # a Dask worker may have several threads, and a tracker has state
_building = threading.Lock()
_imported: dict[Path, str] = {}  # the digest of each file of an associator that a worker has run


def recipe_fingerprint(recipe: TrackerRecipe) -> str:
    """Digest the recipe, the content of its weights or associator, our code and the libraries."""
    files = {name: content_of(path) for name, path in files_of(str(recipe.model)).items()}
    judges = list(map(content_of, REFINERS)) if recipe.offline else []
    nameless = replace(recipe, model="") if "weights" in files else recipe
    libraries = {name: version_of(name) for name in code_of(str(recipe.model))[1]}
    return fingerprint([nameless, files, judges, libraries, installation()])


def _forget_if_edited(model: str) -> None:
    """Have Python import an associator anew, since a cluster's worker outlives an edit of it."""
    code = code_of(model)[0]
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
                    _forget_if_edited(str(self.recipe.model))
                _built.tracker, _built.run = self.recipe.build(), self._run
        return _built.tracker

    def track(self, scene: Scene, show_frames: bool = False) -> SceneTracks:
        """Track one scene here, with a bar of its frames if `show_frames`."""
        return self.recipe.track(self.own(), scene, show_frames)

    def _compile(self) -> None:
        """Run a tracker once, so that the workers find the kernels in numba's cache."""
        self.own()
        self.recipe.build(warm_up=True)
