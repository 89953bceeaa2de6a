"""Scoring, exporting and verifying a Trace, at a usual size and ten times that: `make bench-public`."""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

import measure

from tracekeep.ledger import Ledger


def record(data, cycles):
    with Ledger(data) as ledger:
        for number in range(cycles):
            cycle = ledger.cycle("ada")
            cycle.observing("A reading", {"number": number})
            cycle.tool_calling("history", number, {"days": number})
            cycle.thinking(f"Thought {number}", alternatives=["even odds"])
            cycle.forecast(f"Day {number}?", number % 100 / 100)
            cycle.resolve(f"Day {number}?", number % 3 == 0)
            cycle.reflecting(f"Reflection {number}")
        return ledger.key()


def main(folder):
    os.environ.update(HOME=str(folder), XDG_STATE_HOME=str(folder))
    for cycles in (1000, 10_000):
        data, public = folder / f"data-{cycles}", folder / f"public-{cycles}"
        key = record(data, cycles)
        commands = {
            "score": ["score", "ada", "--data", data],
            "export": ["ledger", "export", "ada", public, "--data", data],
            "verify the folder": ["verify", public, "--key", key],
            "verify its proof": ["verify", public / "trace.proof", "--key", key],
        }
        for name, arguments in commands.items():
            command = [sys.executable, "-m", "tracekeep", *arguments]
            runs = [measure.run(command, os.environ) for _ in range(3)]
            seconds, memory = median(one.seconds for one in runs), max(one.memory for one in runs)
            print(f"{name}, {cycles:,} cycles: {seconds:.2f} s, {memory / 1e6:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
