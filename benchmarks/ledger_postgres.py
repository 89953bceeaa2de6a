"""The server on PostgreSQL beside the embedded one: `make bench-postgres`, or name ratio or growth.

The records are those of ledger.py. PostgreSQL has its default settings, and runs on this machine.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from runpy import run_path
from statistics import median
from types import SimpleNamespace

import psutil
from ledger_load import drive, post

from tracekeep.ledger import Ledger, LedgerAdmin

HERE = Path(__file__).parent
embedded = SimpleNamespace(**run_path(HERE / "ledger.py"))
postgres = SimpleNamespace(**run_path(HERE.parent / "tests" / "ledger" / "postgres.py"))
ROUNDS = 5


@contextmanager
def servers(where, count=1):
    """Yield an API key, and the URLs of servers on one ledger."""
    with LedgerAdmin(where) as admin:
        _, api_key = admin.owners.add("bench")
    place = ("--data" if isinstance(where, Path) else "--ledger", where)
    serve = ("-m", "tracekeep", "serve", *place, "--port", "0", "--rate-limit", "1000000")
    with ExitStack() as stack:
        yield api_key, [stack.enter_context(embedded.running(*serve)) for _ in range(count)]


def load(api_key, urls, clients, agents, size, count):
    """Return a function that sends `count` records, and returns how many went in a second."""
    with Ledger(urls[0], api_key=api_key) as ledger:
        ids = [ledger.register(f"agent-{number}").agent_id for number in range(agents)]
    work = []
    for client in range(clients):
        source = embedded.records(ids[client % agents])
        parts = embedded.batches(source, count // clients, size)
        path = "/v1/records/batch" if size > 1 else "/v1/records"
        bodies = [{"records": part} if size > 1 else part[0] for part in parts]
        work.append([post(path, api_key, embedded.encoded(body)) for body in bodies])

    def send():
        with ThreadPoolExecutor(len(urls)) as pool:
            shares = [work[at :: len(urls)] for at in range(len(urls))]
            return size * sum(map(len, work)) / max(pool.map(drive, urls, shares))

    return send


def bench_ratio(folder, cluster):
    """The two stores take turns, so that the machine's moods fall on both."""
    shapes = {
        "batches of 50, 1 client": (1, 1, 50, 20_000),
        "batches of 50, 8 clients": (8, 8, 50, 20_000),
        "singles, 8 clients": (8, 8, 1, 4000),
    }
    with servers(folder / "embedded") as ours, servers(cluster.new_database()) as shared:
        for name, shape in shapes.items():
            rounds = [[load(*one, *shape)() for one in (ours, shared)] for _ in range(ROUNDS)]
            here, there = map(median, zip(*rounds, strict=True))
            print(f"{name:26} embedded {here:7,.0f}  PostgreSQL {there:7,.0f}  {there / here:.2f}x")


def cpu_seconds(processes):
    """Of these processes, with their children that have ended."""
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def bench_growth(folder, cluster, count=64_000):
    pid = int((cluster.files / "postmaster.pid").read_text().split()[0])
    print(
        "servers clients agents records/s | CPU us a record: servers, database | bytes: tables, WAL"
    )
    shapes = (
        (1, 1, 1),
        (1, 4, 4),
        (1, 16, 16),
        (1, 64, 64),
        (2, 16, 16),
        (4, 16, 16),
        (1, 16, 1),
        (2, 16, 1),
    )
    for processes, clients, agents in shapes:
        url = cluster.new_database()
        with servers(url, processes) as (api_key, urls):
            send = load(api_key, urls, clients, agents, 50, count)

            def used(url=url):
                sizes = "SELECT pg_database_size(current_database()), pg_current_wal_lsn() - '0/0'"
                stored = map(int, postgres.execute(url, sizes)[0])
                time.sleep(0.1)  # For that query's process to end.
                database = psutil.Process(pid)
                groups = psutil.Process().children(), [database, *database.children()]
                return [*(1e6 * cpu_seconds(one) for one in groups), *stored]

            before, rate, after = used(), send(), used()
        costs = "".join(f"{(b - a) / count:9,.0f}" for a, b in zip(before, after, strict=True))
        print(f"{processes:7}{clients:8}{agents:7}{rate:10,.0f}{costs}", flush=True)
        postgres.execute(cluster.url("postgres"), f"DROP DATABASE {url.rpartition('/')[2]} (FORCE)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, postgres.running_cluster() as cluster:
        for variable in [name for name in os.environ if name.startswith(("TRACEKEEP_", "XDG_"))]:
            del os.environ[variable]
        os.environ.update(HOME=scratch, USERPROFILE=scratch)
        for name in sys.argv[1:] or ("ratio", "growth"):
            globals()[f"bench_{name}"](Path(scratch), cluster)
