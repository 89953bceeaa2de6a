"""Timing a command, and weighing all of its processes."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import peers
import psutil


class Run(NamedTuple):
    seconds: float
    # The most that the command's processes held together, sampled 20 times a second.
    memory: int
    cpu: float


def children_cpu():
    return sum(os.times()[2:4])


def run(command, environment, watch=None):
    """`watch` is given the command's processes at each sample."""
    memory, done = 0, threading.Event()

    def sample(process):
        nonlocal memory
        while not done.wait(0.05):
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                memory = max(memory, sum(each.memory_info().rss for each in family))
                if watch:
                    watch(family)

    with tempfile.TemporaryFile() as output:
        started, cpu = time.perf_counter(), children_cpu()
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
        threading.Thread(target=sample, args=(psutil.Process(process.pid),), daemon=True).start()
        process.wait()
        seconds = time.perf_counter() - started
        done.set()
        if process.returncode:
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read().decode()[-2000:]}")
    return Run(seconds, memory, children_cpu() - cpu)


def files_in(folder):
    return [path for path in Path(folder).rglob("*") if path.is_file()]


def size_of(folder):
    return sum(path.stat().st_size for path in files_in(folder))


def warm(folder):
    """Read everything once, so that no tool pays for a cold disk."""
    for path in files_in(folder):
        with path.open("rb", buffering=0) as file:
            while file.read(1 << 20):
                pass


def grow(target, copies):
    """Multiply the public corpus; 14 copies make 1 GB."""
    tool = peers.SHARED / "tools" / "grow-corpus"
    subprocess.run([sys.executable, tool, peers.PUBLIC, target, str(copies)], check=True)
