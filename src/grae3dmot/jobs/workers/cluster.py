"""The workers of a Dask cluster. This process is only its client, and listens on no port."""

import logging
import pickle
import socket
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from distributed import Client, KilledWorker

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.fingerprints import installation
from grae3dmot.jobs.workers.interface import Outcome, Task, Unusable, Workers, attempt

log = logging.getLogger(__name__)
_PATIENCE_S = 5


class Cluster(Workers):
    """The workers of the scheduler at `address`, which may be on other machines."""

    is_here, is_remote = False, True

    def __init__(self, address: str) -> None:
        self._address = address
        if not address.strip():  # Dask would start a cluster of its own, with a dashboard
            raise GraeError("--scheduler is empty; give an address such as tcp://HOST:8786")
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # we report its errors
        try:
            self._client = Client(address, timeout=_PATIENCE_S, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise GraeError(
                f"--scheduler {address}: found no Dask scheduler there ({error})"
            ) from None
        self._executor = self._client.get_executor(pure=False)
        with self._faults():
            if not self._client.nthreads():
                log.info("%s has no worker yet; waiting for one", address)
                self._client.wait_for_workers(1)

    @property
    def count(self) -> int:
        """Count the workers' threads at present, since workers come and go."""
        with self._faults():
            return max(sum(self._client.nthreads().values()), 1)

    def prepare(self, call: Callable[[], object]) -> None:
        """Run the call on one worker of each host, and wait for them all."""
        with self._faults():
            by_host = {address.rpartition(":")[0]: address for address in self._client.nthreads()}
        futures = [self.send(call, workers=[w], allow_other_workers=True) for w in by_host.values()]
        for future in futures:
            Task(self, call, future).result()

    def send(self, call: Callable[[], Any], **where: Any) -> Future[Outcome]:
        """Submit the call. `where` holds Dask's keywords that choose its worker."""
        with self._faults(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a long scene is one
            return self._executor.submit(_attempt, installation(), pickle.dumps(call), **where)

    def outcome(self, future: Future[Outcome]) -> Outcome | None:
        """Wait for a task, and return None if Dask gave up on it for killing workers."""
        with self._faults():
            return None if isinstance(future.exception(), KilledWorker) else future.result()

    def close(self) -> None:
        """Disconnect, which cancels the unfinished tasks and leaves the cluster running."""
        self._client.close()

    @contextmanager
    def _faults(self) -> Iterator[None]:
        """A task's own errors are in its outcome, so whatever Dask raises is the cluster's."""
        try:
            yield
        except Exception as error:
            cause = " ".join(f"{type(error).__name__} {error}".split())
            raise Unusable(
                f"--scheduler {self._address}: the scheduler is gone, or it or a worker lacks this "
                f"installation of grae3dmot ({cause})"
            ) from None


def _attempt(expected: dict[str, str], call: bytes) -> Outcome:
    """Every task checks, since a worker may join at any time. Only then is the task unpickled."""
    for name, version in expected.items():
        if (found := installation().get(name)) != version:
            cause = f"a worker on {socket.gethostname()} has {name} {found}, and not {version}"
            return Outcome(error=Unusable(f"{cause}; start the workers from this installation"))
    return attempt(lambda: pickle.loads(call)())
