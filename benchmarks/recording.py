"""What `@tool` adds to a call, while a real server is up, frozen and dead. Needs POSIX.

Run it with `python benchmarks/recording.py`.
"""

import logging
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tracekeep.ledger import Ledger, LedgerAdmin, tool

PROSE = "Rain is likely in Oslo on 12 May, says https://example.com/forecast. "


def row(label, call, calls=200, pause=0.005):
    wall, cpu = [], []
    for number in range(calls):
        started, used = time.perf_counter(), time.thread_time()
        call(number)
        cpu.append((time.thread_time() - used) * 1000)
        wall.append((time.perf_counter() - started) * 1000)
        time.sleep(pause)
    figures = statistics.median(wall), sorted(wall)[calls * 95 // 100], statistics.median(cpu)
    print(f"| {label} | " + " | ".join(f"{one:.2f}" for one in figures) + " |", flush=True)


def measure(server, ledger):
    @tool
    def fetch(query, size=200, **headers):
        return {"query": query, "text": (PROSE * (size // len(PROSE) + 1))[:size]}

    print("| Calls | Median, ms | 95th percentile | CPU, median |\n|---|---:|---:|---:|")
    with ledger.cycle("ada") as cycle:
        row("The first of a process", fetch, 1)
        row("While the rules for secrets load", fetch, 40)
        for label, call in {
            "Small": fetch,
            "With a result of 1.8 KB": lambda number: fetch(number, 1800),
            "With a result of 40 KB": lambda number: fetch(number, 40_000),
            "With a new secret each": lambda number: fetch(number, api_key=os.urandom(16).hex()),
        }.items():
            cycle.flush(120)
            row(label, call, 100)
        cycle.flush(120)
        row("After a pause of 1.2 s", fetch, 5, 1.2)
        server.send_signal(signal.SIGSTOP)
        row("Server frozen", fetch)
        server.kill()
        row("Server dead", fetch)


def main():
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, LedgerAdmin(folder) as admin:
        command = [sys.executable, "-m", "tracekeep", "serve", f"--data={folder}", "--port=0"]
        environment = os.environ | {"HOME": folder}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as server:
            try:
                url, key = server.stdout.readline().decode().split()[-1], admin.owners.add("me")[1]
                with Ledger(url, api_key=key, spool=Path(folder, "spool")) as ledger:
                    measure(server, ledger)
            finally:
                server.kill()


if __name__ == "__main__":
    main()
