"""How many worker processes this machine has room for."""

import math
import os
import sys
from pathlib import Path

_WORKER_BYTES = 80 << 20
_MEMORY_BUDGET = 1 << 30


def default_jobs() -> int:
    """One for each core that this process may use, as far as the memory budget goes."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    budget = _MEMORY_BUDGET
    # A container sees all of its host's cores, whatever its own limits are.
    if quota := _container_limit("cpu.max"):
        cores = min(cores, math.ceil(quota[0] / quota[1]))
    if memory := _container_limit("memory.max"):
        budget = min(budget, memory[0] // 2)
    return max(min(cores, budget // _WORKER_BYTES), 1)


def _container_limit(name: str) -> list[int]:
    try:
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    except (OSError, ValueError):  # There is no such file, or it says "max".
        return []
