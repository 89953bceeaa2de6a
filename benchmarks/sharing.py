"""What masking costs, and how long `secrets`, exports and MCP calls take, on a synced data folder."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import anyio
import measure
from mcp import Client, StdioServerParameters

from tracekeep import History
from tracekeep.export import FORMATS

ROUNDS = 7
SQL = "SELECT text FROM items WHERE role = 'human.request' LIMIT 100"


def median_ms(function):
    function()
    times = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)


async def through_mcp(command, calls):
    server = StdioServerParameters(
        command=command[0], args=[*command[1:], "mcp", "--no-sync"], env=dict(os.environ)
    )
    medians = {}
    async with Client(server) as client:
        for label, (name, arguments) in calls.items():
            times = []
            for _ in range(ROUNDS + 1):
                started = time.perf_counter()
                assert not (await client.call_tool(name, arguments)).is_error
                times.append(time.perf_counter() - started)
            medians[label] = 1000 * statistics.median(times[1:])
    return medians


def questions(data, command, session):
    asked = {
        "search, common word": (lambda h: h.search("the", limit=10), "search", {"query": "the"}),
        "search, rare word": (
            lambda h: h.search("deadlock", limit=10),
            "search",
            {"query": "deadlock"},
        ),
        "latest Sessions": (lambda h: h.sessions(limit=10), "search", {}),
        "read in 4,000 tokens": (
            lambda h: h.show(session, budget=4000),
            "read",
            {"session": session},
        ),
        "usage by day": (lambda h: h.usage(limit=30), "usage", {}),
        "sql, 100 texts": (lambda h: h.sql(SQL), "sql", {"query": SQL}),
    }
    served = anyio.run(through_mcp, command, {label: each[1:] for label, each in asked.items()})
    print("| Question | Exact | Masked | Through MCP |\n|---|---|---|---|")
    with (
        History(data) as exact,
        History(data, masked=True) as masked,
    ):
        for label, (ask, *_) in asked.items():
            times = [median_ms(lambda h=h, ask=ask: ask(h)) for h in (exact, masked)]
            print(f"| {label} |", *(f"{each:.1f} ms |" for each in (*times, served[label])))


def commands(command, session):
    print("\n| Command | Time | Memory |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        lines = {"secrets": ["secrets"]}
        for name in FORMATS:
            lines[f"export -f {name}"] = ["export", session, "-f", name, "-o", f"{scratch}/out"]
        lines["export --all -f jsonl"] = ["export", "--all", "-f", "jsonl", "-o", os.devnull]
        for label, arguments in lines.items():
            run = measure.run([*command, *arguments], os.environ)
            print(f"| `{label}` | {run.seconds:.2f} s | {run.memory / 1e6:.0f} MB |")


def main():
    History.warn_behind = False
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    measure.warm(data)
    with History(data) as history:
        largest = max(history.sessions(limit=0).sessions, key=lambda each: each.items)
    print(f"The largest Session has {largest.items:,} Items.\n")
    command = [sys.executable, "-m", "tracekeep", "--data", str(data)]
    questions(data, command, largest.native_id)
    commands(command, largest.native_id)


if __name__ == "__main__":
    main()
