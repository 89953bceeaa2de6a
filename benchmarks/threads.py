"""How a cold sync's CPU time is shared among its threads, and what that predicts for more cores.

The prediction cuts the run into short spans. Each would take as long as its busiest thread worked
in it, or as all of its work takes on that many cores, whichever is longer. It assumes cores as fast
as these, and no wait for the disk or for memory.
"""

import argparse
import tempfile
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import peers
import psutil
from measure import run, size_of, warm
from shapes import SHAPES

# CPU seconds in a span. In a shorter one, threads that take turns on few cores would look serial.
SPAN = 1.0


class Threads:
    """The CPU time of each (process, thread), whenever a span has ended."""

    def __init__(self):
        self.used, self.spans, self.command = Counter(), [Counter()], None

    def sample(self, family):
        self.command = family[0].pid
        for process in family:
            with suppress(psutil.Error):
                for thread in process.threads():
                    self.used[process.pid, thread.id] = thread.user_time + thread.system_time
        if self.used.total() - self.spans[-1].total() >= SPAN:
            self.spans.append(self.used.copy())

    def busiest(self):
        """By kind of thread. A process's first thread has its lowest id."""
        found = Counter()
        for (process, thread), seconds in self.used.items():
            is_first = thread == min(each for owner, each in self.used if owner == process)
            kind = "writer" if process == self.command else "worker"
            kind = kind if is_first else f"{kind}'s helper"
            found[kind] = max(found[kind], seconds)
        return found

    def predicted(self, cores, cpu):
        """What the samples missed counts as serial."""
        spans = [after - before for before, after in pairwise([*self.spans, self.used])]
        sampled = sum(max(*span.values(), span.total() / cores) for span in spans if span)
        return sampled + max(cpu - self.used.total(), 0)


def measure(name, home, jobs):
    threads = Threads()
    warm(home)
    with tempfile.TemporaryDirectory() as data:
        command = [peers.TRACEKEEP, "sync", "--jobs", str(jobs)]
        taken = run(command, peers.environment(home, data), threads.sample)
    print(
        f"{name}, {size_of(home) / 1e6:,.0f} MB, {jobs} jobs: {taken.seconds:.1f} s here, "
        f"CPU {taken.cpu:.1f} s, memory {taken.memory / 1e6:,.0f} MB"
    )
    for kind, seconds in threads.busiest().most_common():
        print(f"  busiest {kind:16} {seconds:6.2f} s {seconds / taken.cpu:6.1%}")
    print(f"  predicted for {jobs} cores: {threads.predicted(jobs, taken.cpu):.1f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "inputs", nargs="*", default=["gigabyte", "huge"], help="shapes' names, or home folders"
    )
    parser.add_argument("--jobs", type=int, default=8)
    options = parser.parse_args()
    for name in options.inputs:
        with tempfile.TemporaryDirectory() as folder:
            home = Path(folder, "home") if name in SHAPES else Path(name).resolve(strict=True)
            if name in SHAPES:
                SHAPES[name](home)
            measure(name, home, options.jobs)


if __name__ == "__main__":
    main()
