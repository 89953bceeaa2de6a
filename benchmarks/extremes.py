"""Time and memory at the extremes of shape, and what `watch` costs."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import peers
import psutil
from long_session import Claude, LongSession, real_outputs
from measure import run, size_of

from tracekeep import History


def one_file(home):
    LongSession(home, 5_000_000_000)


def long_lines(home):
    text = "\n".join(real_outputs()) + "🙂"
    for seed in range(3):
        Claude(seed).turn("Dump it.", "Done.", "cat log", (text * 20)[-47_000_000:]).write(home)


def watching(home, data):
    session = LongSession(home, 200_000_000)
    environment = peers.environment(home, data)
    run([peers.TRACEKEEP, "sync"], environment)
    watcher = psutil.Popen([peers.TRACEKEEP, "watch"], env=environment, stdout=subprocess.DEVNULL)
    time.sleep(3)
    before = sum(watcher.cpu_times()[:2])
    time.sleep(20)
    print(f"watch, idle: {(sum(watcher.cpu_times()[:2]) - before) / 20:.2%} of a core")
    delays = []
    with History(data) as history:
        for number in range(10):
            session.trace.turn(f"fresh{number}", "Yes.")
            session.add_turn()
            written = time.perf_counter()
            while not history.search(f"fresh{number}").hits:
                time.sleep(0.01)
            delays.append(time.perf_counter() - written)
    print(f"watch, a 200 MB Session: searchable after {min(delays):.2f} to {max(delays):.2f} s")
    watcher.terminate()
    watcher.wait()


def main(names):
    for shape in (one_file, long_lines, watching):
        if names and shape.__name__ not in names:
            continue
        with tempfile.TemporaryDirectory() as folder:
            home, data = Path(folder, "home"), Path(folder, "data")
            if shape is watching:
                watching(home, data)
                continue
            shape(home)
            first, again = (
                run([peers.TRACEKEEP, "sync"], peers.environment(home, data)) for _ in range(2)
            )
            print(
                f"{shape.__name__}, {size_of(home) / 1e6:,.0f} MB: {first.seconds:.1f} s, memory "
                f"{first.memory / 1e6:,.0f} MB; with no change {again.seconds:.2f} s",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
