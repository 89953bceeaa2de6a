"""Where tasks run: on a Ray cluster, on a Ray of this machine's own, or, if small, right here."""

import contextlib
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypeVar

from tracekeep.batch.job import Job, check_worker
from tracekeep.errors import InvalidInputError, TracekeepError
from tracekeep.sync.workers import Lost

T = TypeVar("T")
R = TypeVar("R")

# With less than this to do, starting Ray costs more than it saves.
RAY_FROM_BYTES = 64 << 20
# How often Ray runs a task again after its worker or node has died.
_RETRIES = 2


class Cluster:
    """It starts or joins Ray when that is first needed."""

    def __init__(self, address: str | None, cpus: int | None) -> None:
        self._address = address or os.environ.get("RAY_ADDRESS") or "local"
        self._joined = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        self._is_given = self._joined or self._address != "local"
        if cpus is not None and self._is_given:
            raise InvalidInputError("cpus is for a Ray that tracekeep starts, not for a cluster")
        self._cpus = cpus
        self._ready = False
        self._open = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._open.close()

    def prepare(self, job: Job, size: int) -> None:
        """Get ready for tasks that read about this many bytes."""
        wanted = self._is_given or self._cpus is not None or size >= RAY_FROM_BYTES
        if self._ready or not wanted:
            return
        if not self._joined:
            self._connect()
        self._ready = True
        for _, result in self.run(check_worker, job, [None]):
            if isinstance(result, Lost):
                raise InvalidInputError(
                    f"Ray's workers cannot run tracekeep: {result.reason}. "
                    "Every node needs this release, with the extra `ray`."
                )

    def _connect(self) -> None:
        from tracekeep.batch.loopback import NODE_OPTIONS, on_loopback

        options: dict[str, Any] = {}
        if not self._is_given:
            self._open.enter_context(on_loopback())
            options = {**NODE_OPTIONS, "num_cpus": self._cpus}
        import ray

        self._open.callback(ray.shutdown)
        try:
            # Workers import from the folder that Ray starts in, which must hold no user's modules.
            with contextlib.chdir(Path(logging.__file__).parents[1]):
                # Ray would print its workers' logs on stdout, amid the caller's own output.
                ray.init(self._address, log_to_driver=False, logging_level=logging.ERROR, **options)
        except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            action = f"join Ray at {self._address}" if self._is_given else "start Ray"
            raise InvalidInputError(f"cannot {action}: {error}") from error

    def cpus(self) -> int:
        if not self._ready:
            return 1
        import ray

        return max(int(ray.cluster_resources().get("CPU", 0)), 1)

    def run(
        self, function: Callable[[Job, T], R], job: Job, tasks: Iterable[T]
    ) -> Iterator[tuple[T, R | Lost]]:
        """Each task with its result, as they finish. A `TracekeepError` ends them all."""
        if self._ready:
            yield from self._on_ray(function, job, iter(tasks))
            return
        for task in tasks:
            result: R | Lost
            try:
                result = function(job, task)
            except Exception as error:
                result = _lost(error)
            yield task, result

    def _on_ray(
        self, function: Callable[[Job, T], R], job: Job, tasks: Iterator[T]
    ) -> Iterator[tuple[T, R | Lost]]:
        import ray

        remote = ray.remote(num_cpus=1, max_retries=_RETRIES)(function)
        running: dict[Any, T] = {}
        try:
            while True:
                # Twice what can run: no core waits, and an autoscaler sees demand.
                for task in islice(tasks, max(2 * self.cpus() - len(running), 0)):
                    running[remote.remote(job, task)] = task
                if not running:
                    return
                (done,), _ = ray.wait(list(running))
                result: R | Lost
                try:
                    result = ray.get(done)
                except ray.exceptions.RayTaskError as error:
                    result = _lost(error.cause)
                except ray.exceptions.RayError as error:
                    result = Lost(f"its worker died ({type(error).__name__})")
                yield running.pop(done), result
        finally:
            for unfinished in running:
                ray.cancel(unfinished)


def _lost(error: BaseException) -> Lost:
    """Whatever a file provokes, the others go on. A fault of the set-up or output ends all."""
    if isinstance(error, TracekeepError):
        raise error
    last_line = str(error).strip().rpartition("\n")[2]  # Ray may put a traceback before it.
    return Lost(f"{type(error).__name__}: {last_line}")
