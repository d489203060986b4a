"""What all workers offer. `Workers` itself does each task at once, in this process."""

import logging
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from grae3dmot.core.errors import GraeError, interruptible
from grae3dmot.jobs.workers.notices import collected

T = TypeVar("T")
R = TypeVar("R")
_LARGEST_GROUP = 16


class WorkerLost(GraeError):
    """A task's worker died, and so did the next one that tried it."""


class Unusable(GraeError):
    """The workers are at fault and not the task, so no other task is worth trying."""


@dataclass
class Outcome:
    """What comes back from a task: its value or its error, and what it logged."""

    value: Any = None
    error: Exception | None = None
    notices: list[logging.LogRecord] = field(default_factory=list)


def attempt(call: Callable[[], Any]) -> Outcome:
    """Run a task in a worker's process, and catch all that the command must hear of."""
    with collected() as notices:
        try:
            with interruptible():
                return Outcome(call(), None, notices)
        except (GraeError, OSError) as error:
            return Outcome(None, error, notices)
        except Exception:  # of a kind that might not survive the way back
            return Outcome(None, RuntimeError(traceback.format_exc().strip()), notices)


@dataclass
class Task(Generic[R]):
    """A call that has been sent to the workers. It is sent once more if its worker dies."""

    workers: "Workers"
    call: Callable[[], R]
    future: Future[Outcome]

    def result(self) -> R:
        """Wait for it, log what it logged, and raise what it raised."""
        outcome = self.workers.outcome(self.future)
        if outcome is None:  # perhaps by chance, or through the fault of another task
            outcome = self.workers.outcome(self.workers.send(self.call))
        if outcome is None:
            raise WorkerLost("a worker died and so did the next, perhaps for lack of memory")
        for notice in outcome.notices:
            if (log := logging.getLogger(notice.name)).isEnabledFor(notice.levelno):
                log.handle(notice)
        if outcome.error is not None:
            raise outcome.error
        return outcome.value


class Workers:
    """Functions and items must be picklable, and a task must be safe to run twice.

    Items are drawn only a little ahead of the results, so memory doesn't grow with their number.
    """

    is_here = True  # whether tasks run in this very process
    is_remote = False  # whether they may run on another machine

    @property
    def count(self) -> int:
        """Return how many tasks can run at once."""
        return 1

    def submit(self, function: Callable[[T], R], item: T) -> Task[R]:
        """Start `function(item)`, whose errors are raised only when its result is asked for."""
        return Task(self, call := partial(function, item), self.send(call))

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Yield the results in the items' order."""
        return (task.result() for task in self.ahead(self.submit(function, i) for i in items))

    def as_finished(
        self, function: Callable[[T], R], items: Iterable[T]
    ) -> Iterator[tuple[T, Task[R]]]:
        """Yield each item with its task once that ends, so that a slow one holds up no other."""
        running: dict[Future[Outcome], tuple[T, Task[R]]] = {}

        def finish(most: int) -> Iterator[tuple[T, Task[R]]]:
            while len(running) > most:
                yield from map(running.pop, wait(running, return_when=FIRST_COMPLETED).done)

        for item in items:
            task = self.submit(function, item)
            running[task.future] = item, task
            yield from finish(self._in_flight)
        yield from finish(0)

    def ahead(self, submitted: Iterable[T]) -> Iterator[T]:
        """Pass on what a generator of tasks yields, but draw enough to keep the workers busy."""
        drawn: deque[T] = deque()
        for one in submitted:
            drawn.append(one)
            if len(drawn) > self._in_flight:
                yield drawn.popleft()
        while drawn:
            yield drawn.popleft()

    def grouped(self, items: Iterable[T], share: Callable[[T], float]) -> Iterator[list[T]]:
        """Cut the items, in their order, into lists that are a task each.

        The shares of a list's items add up to at most 1, unless it has only one. For several
        workers the lists start short and grow, so that few items still keep all of them busy.
        """
        group, taken = list[T](), 0.0
        for drawn, item in enumerate(items):
            if taken + (own := share(item)) > 1 and group:
                yield group
                group, taken = [], 0.0
            group, taken = [*group, item], taken + own
            most = _LARGEST_GROUP if self.is_here else 1 + drawn // (2 * self.count)
            if taken >= 1 or len(group) >= min(most, _LARGEST_GROUP):
                yield group
                group, taken = [], 0.0
        if group:
            yield group

    @property
    def _in_flight(self) -> int:
        return 0 if self.is_here else 4 * self.count

    def path(self, path: Path) -> Path:
        """Spell a path for a worker, which on a cluster has another working directory."""
        return path.absolute() if self.is_remote else path

    # The rest is what each kind of workers does in its own way.

    def prepare(self, call: Callable[[], object]) -> None:
        """Call once on each machine, for what its workers should not all do at the same time."""
        call()

    def send(self, call: Callable[[], Any]) -> Future[Outcome]:
        """Hand a call to a worker."""
        future: Future[Outcome] = Future()
        try:
            with interruptible():
                future.set_result(Outcome(call()))
        except Exception as error:
            future.set_result(Outcome(error=error))
        return future

    def outcome(self, future: Future[Outcome]) -> Outcome | None:
        """Wait for a task, and return None if its worker died."""
        return future.result()

    def close(self) -> None:
        """Give up the unfinished tasks."""
