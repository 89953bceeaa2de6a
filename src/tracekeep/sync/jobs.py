"""Sharing tasks out as jobs, so that one that kills its worker takes no other with it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from tracekeep.sync.workers import Job, Lost, Workers

T = TypeVar("T")
R = TypeVar("R")

JOB_BYTES = 4 << 20
JOB_TASKS = 200
# With less than this to do, starting workers costs more than it saves.
PARALLEL_FROM_BYTES = 12 << 20
# What a task costs besides its bytes.
TASK_BYTES = 8 << 10


def in_batches(
    workers: Workers,
    function: Callable[..., Iterator[R]],
    arguments: tuple[Any, ...],
    tasks: list[T],
    size: int,
) -> Iterator[R]:
    """The one reply to each batch of tasks, in order. A batch that is lost is run here."""
    jobs = (Job(tasks[at : at + size]) for at in range(0, len(tasks), size))
    for job, replies in workers.run(function, arguments, jobs):
        reply, *_ = replies
        yield next(function(*arguments, job.tasks)) if isinstance(reply, Lost) else reply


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
