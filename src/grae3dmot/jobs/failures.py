"""The files that could not be used, in work that goes on without them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from grae3dmot.core.errors import GraeError, interruptible, listing
from grae3dmot.jobs.workers.interface import Unusable
from grae3dmot.jobs.workers.notices import EVERY_TIME

log = logging.getLogger(__name__)


class Failures(list[Path]):
    """The files that failed so far. Each is reported when it is added."""

    @contextmanager
    def of(self, path: Path) -> Iterator[None]:
        """Report an error of the block as this file's, and carry on."""
        try:
            with interruptible():
                yield
        except Unusable:
            raise
        except (GraeError, OSError) as error:
            self.add(path, str(error))
        except Exception as error:
            self.add(path, f"{type(error).__name__}: {error}")

    def add(self, path: Path, cause: str) -> None:
        """Log the cause under the file's name, and remember the file."""
        named = cause.startswith((f"{path}:", f"{path.absolute()}:"))
        log.error("error: %s", cause if named else f"{path}: {cause}", extra=EVERY_TIME)
        self.append(path)

    def stop_if_any(self, what: str) -> None:
        """Raise an error that lists the files after the words `what`, if there are any."""
        if self:
            raise GraeError(f"{what} {listing(sorted(self))}")
