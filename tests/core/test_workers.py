"""The interface to workers: order, bounded work in flight, and messages."""

import logging
from functools import partial

from grae3dmot.jobs.workers import started

NOTE = partial(logging.getLogger("grae3dmot.tracking").info, "%s is odd")


def test_items_are_drawn_as_results_are_used_and_messages_are_not_repeated(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("grae3dmot"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("grae3dmot"), "propagate", False)
    caplog.set_level(logging.INFO, "grae3dmot")
    with started(2) as workers:
        items = iter(range(100))
        assert next(workers.map(str, items)) == "0" and next(items) < 10
        assert next(workers.as_finished(str, items)) and next(items) < 20
        assert list(workers.map(str, range(100))) == list(map(str, range(100)))
        list(workers.map(NOTE, "aabcadefd"))
    assert caplog.messages == ["a is odd", "b is odd", "c is odd", "d is odd (and 2 more like it)"]


def test_groups_keep_the_order_and_their_bound_and_start_small_for_several_workers():
    with started() as workers:
        assert list(workers.grouped([3, 4, 5, 20, 1, 9, 1], lambda size: size / 10)) == [
            *([3, 4], [5], [20], [1, 9], [1])
        ]
        assert list(map(len, workers.grouped(range(40), lambda _: 0))) == [16, 16, 8]
    with started(2) as workers:
        sizes = list(map(len, workers.grouped(range(200), lambda _: 0)))
    assert sizes[:4] == [1] * 4 and max(sizes) == 16 and sum(sizes) == 200
