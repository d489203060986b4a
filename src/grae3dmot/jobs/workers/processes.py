"""Workers on this machine, which never outlive the command.

A thread looks after each process. The pools of concurrent.futures and loky lose every task when one
process dies, and cannot say whose fault it was.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from grae3dmot.core.own_process import tune_process
from grae3dmot.jobs.workers.interface import Outcome, WorkerLost, Workers, attempt

_TIDYING_S = 2.0  # that a stopped worker has for removing its scratch files


class Processes(Workers):
    """Up to `count` processes, each started when it is first needed and again if it dies."""

    is_here = False

    def __init__(self, count: int) -> None:
        self._count, self._threads = count, ThreadPoolExecutor(count)
        self._own = threading.local()  # each thread's pipe to its process
        self._processes: list[BaseProcess] = []
        self._starting, self._closed = threading.Lock(), False

    @property
    def count(self) -> int:
        """Return the number of processes."""
        return self._count

    def prepare(self, call: Callable[[], object]) -> None:
        """Run the call in this process, while the workers start."""
        for _ in range(self._count):  # meanwhile they start, and import what `call` needs
            self.send(partial(callable, call))
        call()

    def send(self, call: Callable[[], Any]) -> Future[Outcome]:
        """Queue the call for the next free process."""
        return self._threads.submit(self._hand_over, call)

    def outcome(self, future: Future[Outcome]) -> Outcome | None:
        """Wait for a task, and return None if its process died."""
        return None if isinstance(future.exception(), WorkerLost) else future.result()

    def close(self) -> None:
        """Stop every process, by force if it does not end soon."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._starting:
            self._closed = True
        for process in self._processes:
            process.terminate()
        deadline = time.monotonic() + _TIDYING_S
        for process in self._processes:
            process.join(deadline - time.monotonic())
            process.kill()

    def _hand_over(self, call: Callable[[], Any]) -> Outcome:
        pipe = self._own.pipe = getattr(self._own, "pipe", None) or self._start()
        try:
            pipe.send(call)
            return pipe.recv()
        except (EOFError, OSError):
            self._own.pipe = None
            raise WorkerLost from None

    def _start(self) -> Connection:
        context = multiprocessing.get_context("spawn")  # a fork is unsafe beside threads and CUDA
        ours, theirs = context.Pipe()
        with self._starting, theirs:
            if not self._closed:
                (process := context.Process(target=_serve, args=(theirs,))).start()
                self._processes.append(process)
        return ours


def _serve(pipe: Connection) -> None:
    tune_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        with suppress(EOFError, ConnectionError):  # the parent is gone
            while True:
                pipe.send(attempt(pipe.recv()))
    except SystemExit:
        os._exit(1)  # Python's own way out takes half a second once numba is loaded


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_TIDYING_S)
        os._exit(1)
