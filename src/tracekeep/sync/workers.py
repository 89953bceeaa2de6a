"""Worker processes that run generators, and hand back what those yield in the jobs' order.

They are fresh interpreters. A fork would inherit open SQLite connections, which is unsafe, and
`multiprocessing` would run a caller's script again.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from queue import Empty, Queue, SimpleQueue
from typing import IO, Any, Generic, NamedTuple, Self, TypeVar

from tracekeep.errors import DamagedError, TracekeepError
from tracekeep.runtimes.faults import cause_of
from tracekeep.sync.machine import default_jobs

T = TypeVar("T")
R = TypeVar("R")

JOB_BYTES = 4 << 20
JOB_TASKS = 200
# With less than this to do, starting two workers costs more than it saves.
PARALLEL_FROM_BYTES = 12 << 20
# What a task costs besides its bytes.
TASK_BYTES = 8 << 10

# Enough to keep workers busy while the writer commits. Their replies wait in memory.
_JOBS_AHEAD = 20
_READY = b"tracekeep worker\n"
_PIPE_BYTES = 1 << 20
# glibc would hand each freed buffer back to the kernel, and then fault it in again.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(8 << 20), "MALLOC_TRIM_THRESHOLD_": str(32 << 20)}


class Job(Generic[T]):
    """`function(*arguments, tasks)`."""

    def __init__(self, tasks: list[T]) -> None:
        self.tasks = tasks
        self.request = b""
        self.replies: Queue[bytes | Lost | None] = Queue(2)


class Lost(NamedTuple):
    """A job ended early: its worker died, or it raised."""

    reason: str
    damage: DamagedError | None = None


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


class Workers:
    """Runs jobs in this process until `start` is called, and always if `most` is 1."""

    def __init__(self, most: int | None = None) -> None:
        self.most = most or default_jobs()
        self._jobs: SimpleQueue[Job[Any] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._processes: list[subprocess.Popen[bytes]] = []
        self._sent: deque[Job[Any]] = deque()
        self._closing = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.stop()

    def start(self, work_bytes: int, tasks: int = sys.maxsize) -> None:
        """Start as many as that much work is worth, and no more than there are tasks."""
        wanted = min(self.most, max(2 * work_bytes // PARALLEL_FROM_BYTES, 2), tasks)
        for _ in range(wanted - len(self._threads) if self.most > 1 else 0):
            self._threads.append(threading.Thread(target=self._supervise, daemon=True))
            self._threads[-1].start()

    def preload(self, module: str) -> None:
        """Have the workers import a slow module now. Nobody waits for them."""
        for _ in self._threads:
            job = Job([module])
            job.request = pickle.dumps((_import, (job.tasks,)))
            self._jobs.put(job)

    def stop(self) -> None:
        self._closing = True
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            while thread.is_alive():
                for process in self._processes:
                    process.kill()
                for job in self._sent:
                    with suppress(Empty):
                        job.replies.get_nowait()
                thread.join(0.005)
        self._threads.clear()
        self._processes.clear()
        self._sent.clear()
        self._closing = False

    def run(
        self,
        function: Callable[..., Iterator[Any]],
        arguments: tuple[Any, ...],
        jobs: Iterable[Job[T]],
    ) -> Iterator[tuple[Job[T], Iterator[Any]]]:
        """Each job with its replies, which may end in `Lost`. Read them all before going on."""
        upcoming, sent = iter(jobs), self._sent
        ahead = _JOBS_AHEAD + 2 * len(self._threads)
        while True:
            while len(sent) < (ahead if self._threads else 1) and (job := next(upcoming, None)):
                if self._threads:
                    job.request = pickle.dumps((function, (*arguments, job.tasks)))
                    self._jobs.put(job)
                sent.append(job)
            if not sent:
                return
            job = sent[0]
            replies = _received(job) if job.request else _guarded(function, (*arguments, job.tasks))
            yield job, replies
            sent.popleft()

    def in_batches(
        self,
        function: Callable[..., Iterator[R]],
        arguments: tuple[Any, ...],
        ids: list[int],
        size: int,
    ) -> Iterator[R]:
        """The one reply to each batch of ids, in order. A batch that is lost is run here."""
        jobs = (Job(ids[at : at + size]) for at in range(0, len(ids), size))
        for job, replies in self.run(function, arguments, jobs):
            reply, *_ = replies
            yield next(function(*arguments, job.tasks)) if isinstance(reply, Lost) else reply

    def _supervise(self) -> None:
        """Keep one worker supplied with jobs, and replace it if it dies."""
        while True:
            with self._spawn() as process:
                assert process.stdin is not None and process.stdout is not None
                while not (process.stdout.readline() or _READY).endswith(_READY):
                    pass  # Something that Python runs at start-up has printed.
                while job := self._jobs.get():
                    try:
                        _send(process.stdin, job.request)
                        while reply := _receive(process.stdout):
                            job.replies.put(reply)
                    except (OSError, EOFError):
                        break
                    job.replies.put(None)
                process.kill()
                with suppress(OSError):
                    process.stdin.close()
            if job is None or self._closing:
                return
            job.replies.put(Lost(f"its worker process died (status {process.returncode})"))

    def _spawn(self) -> subprocess.Popen[bytes]:
        program = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import serve; serve()"
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pipesize=_PIPE_BYTES,
            env={**_ALLOCATOR, **os.environ},
        )
        self._processes.append(process)
        return process


def _import(modules: list[str]) -> Iterator[Any]:
    for module in modules:
        import_module(module)
    yield from ()


def _guarded(function: Callable[..., Iterator[Any]], arguments: tuple[Any, ...]) -> Iterator[Any]:
    try:
        yield from function(*arguments)
    except DamagedError as error:
        yield Lost(str(error), error)
    except TracekeepError as error:
        yield Lost(str(error))
    except Exception as error:  # Whatever one file provokes, the others go on.
        yield Lost(f"a fault in tracekeep or in a runtime's code: {cause_of(error)}")


def _received(job: Job[Any]) -> Iterator[Any]:
    while isinstance(reply := job.replies.get(), bytes):
        yield pickle.loads(reply)
    if reply is not None:
        yield reply


def _send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(8))
    pipe.write(message)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes:
    header = pipe.read(8)
    message = pipe.read(int.from_bytes(header))
    if len(header) < 8 or len(message) < int.from_bytes(header):
        raise EOFError
    return message


def serve() -> None:
    """A worker's main loop. It ends when its parent does, which closes the pipes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        os.nice(5)  # The writer is the one that everything waits for.
    # Buffered whatever PYTHONUNBUFFERED says, since a raw write may stop short.
    requests, replies, sys.stdout = sys.stdin.buffer, open(1, "wb"), sys.stderr  # noqa: SIM115
    replies.write(_READY)
    replies.flush()
    gc.disable()  # Rows hold no cycles, and there are millions: once a job is often enough.
    with suppress(EOFError, OSError):
        while True:
            function, arguments = pickle.loads(_receive(requests))
            for reply in _guarded(function, arguments):
                _send(replies, pickle.dumps(reply, 5))
            _send(replies, b"")
            gc.collect()
            gc.freeze()
    os._exit(0)
