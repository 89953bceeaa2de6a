"""Sharing tasks out as jobs, so that one that kills its worker takes no other with it."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tracekeep.sync.workers import Job

T = TypeVar("T")

JOB_BYTES = 4 << 20
JOB_TASKS = 200
# With less than this to do, starting workers costs more than it saves.
PARALLEL_FROM_BYTES = 12 << 20
# What a task costs besides its bytes.
TASK_BYTES = 8 << 10


def grouped(tasks: Iterable[T], size_of: Callable[[T], int], alone: bool) -> Iterator[Job[T]]:
    """Jobs of a few megabytes each, in order. When retrying, each task goes `alone`."""
    group: list[T] = []
    size = 0
    for task in tasks:
        if group and (alone or size >= JOB_BYTES or len(group) >= JOB_TASKS):
            yield Job(group)
            group, size = [], 0
        group.append(task)
        size += size_of(task)
    if group:
        yield Job(group)
