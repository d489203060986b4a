"""One interface to this process, to this machine's cores and to a Dask cluster.

with started(jobs, scheduler) as workers:
    results = list(workers.map(function, items))
"""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

from grae3dmot.core.errors import GraeError, require
from grae3dmot.jobs.workers.interface import Workers
from grae3dmot.jobs.workers.notices import said_once


@contextmanager
def started(jobs: int = 1, scheduler: str | None = None) -> Iterator[Workers]:
    """Yield workers for the block. With one job and no scheduler, they are this process."""
    workers = Workers()
    if scheduler is not None:
        if jobs > 1:
            raise GraeError("give --jobs or --scheduler, not both")
        require("cluster", "distributed")
        from grae3dmot.jobs.workers.cluster import Cluster

        workers = Cluster(scheduler)
    elif jobs > 1:
        from grae3dmot.jobs.workers.processes import Processes

        workers = Processes(jobs)
    with said_once(), closing(workers):
        yield workers


def core_count() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
