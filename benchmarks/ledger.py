"""The ledger beside Tracekit: `make bench-ledger`, or name some of its parts.

The parts are append, commits, verify, scale and start.
Records are 1 KB, each linked to the one before, in cycles of ten. Every commit is durable.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import mean, median

from ledger_load import drive, drive_with_httpx, post

from tracekeep.ledger import Ack, Ledger, LedgerAdmin, verify

HERE = Path(__file__).parent
TRACEKIT = HERE.parent / ".tools" / "tracekit" / "bin" / "python"
PUBLISHED_RATE = 5356
ROUNDS = 3


def records(agent_id):
    upstream = []
    while True:
        session_id = str(uuid.uuid4())
        for _ in range(10):
            record_id = str(uuid.uuid4())
            yield {
                "schema_version": "0.3",
                "agent_id": agent_id,
                "session_id": session_id,
                "record_id": record_id,
                "behavior": "Thinking",
                "client_ts_utc": time.time_ns() // 10**6,
                "upstream_record_id": upstream,
                "inputs": [],
                "prompt": os.urandom(130).hex(),
                "output_payload": os.urandom(220).hex(),
            }
            upstream = [record_id]


def batches(source, count, size=50):
    return [list(islice(source, size)) for _ in range(count // size)]


def timed(function, *args, **kwargs):
    started = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - started


def append_all(ledger, work):
    for batch in work:
        assert all(type(result) is Ack for result in ledger.append_many(batch))


def grow(ledger, source, count):
    """Append records quickly, and return a sample of their ids."""
    sample = []
    for _ in range(count // 1000):
        batch = list(islice(source, 1000))
        append_all(ledger, [batch])
        sample += [record["record_id"] for record in random.sample(batch, 20)]
    return sample


def tracekit(task, folder, count):
    folder.mkdir(exist_ok=True)
    command = [TRACEKIT, HERE / "ledger_tracekit.py", task, folder, str(count)]
    return json.loads(subprocess.check_output(command))


@contextmanager
def running(*arguments):
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as child:
        try:
            yield child.stdout.readline().split()[-1]
        finally:
            child.terminate()


def encoded(value):
    return json.dumps(value, separators=(",", ":")).encode()


def single_rates(name, url, api_key, agents):
    """Eight clients, each with an agent of its own: the most that a commit can have to sign."""

    def bodies(count):
        return [list(map(encoded, islice(records(agent_id), count))) for agent_id in agents]

    ordinary = 8 * 500 / drive_with_httpx(url, api_key, bodies(500))
    requests = [[post("/v1/records", api_key, body) for body in mine] for mine in bodies(2000)]
    return {f"{name}, httpx": ordinary, f"{name}, bare sockets": 8 * 2000 / drive(url, requests)}


def threads_rate(ledger, count):
    work = [batches(records("bench"), count // 8, size=1) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        return count / timed(lambda: list(pool.map(partial(append_all, ledger), work)))


def append_round(folder):
    folder.mkdir()
    theirs = tracekit("append", folder / "tracekit", 4000)
    rates = {f"Tracekit, {callers} callers": rate for callers, rate in theirs.items()}
    with Ledger(folder / "embedded") as ledger:
        work = batches(records("bench"), 30_000)
        rates["embedded batches"] = 30_000 / timed(append_all, ledger, work)
        work = batches(records("bench"), 3000, size=1)
        rates["embedded singles"] = 3000 / timed(append_all, ledger, work)
        rates["embedded singles, 8 threads"] = threads_rate(ledger, 4000)

    with LedgerAdmin(folder / "served") as admin:
        _, api_key = admin.owners.add("bench")
    serve = ("serve", "--data", folder / "served", "--port", "0", "--rate-limit", "1000000")
    with running("-m", "tracekeep", *serve) as url, Ledger(url, api_key=api_key) as ledger:
        agents = [ledger.register(f"agent-{number}").agent_id for number in range(8)]

        work = batches(records(agents[0]), 30_000)
        requests = [post("/v1/records/batch", api_key, encoded({"records": b})) for b in work]
        rates["HTTP batches"] = 30_000 / drive(url, [requests])
        work = batches(records(agents[0]), 10_000)
        rates["HTTP batches, Python API"] = 10_000 / timed(append_all, ledger, work)
        rates |= single_rates("HTTP singles", url, api_key, agents)
    with running(HERE / "ledger_load.py") as url:
        rates |= single_rates("empty handler", url, api_key, agents)
    return rates


def bench_append(folder):
    rounds = [append_round(folder / str(number)) for number in range(ROUNDS)]
    rates = {name: median(one[name] for one in rounds) for name in rounds[0]}
    best = max(rate for name, rate in rates.items() if name.startswith("Tracekit"))
    for name, rate in rates.items():
        line = f"{name:29}{rate:9,.0f} a second"
        if "batches" in name or name.startswith("embedded"):
            line += f"  {rate / best:5.1f}x Tracekit, {rate / PUBLISHED_RATE:.1f}x as published"
        elif name.startswith("HTTP"):
            empty = rates[name.replace("HTTP singles", "empty handler")]
            line += f"  {rate / empty:5.2f}x the empty handler"
        print(line)


def bench_commits(folder, rounds=15):
    """Short rounds in turns, so that a busy machine leaves each side some quiet ones."""
    rates = {}
    with Ledger(folder / "embedded") as ledger:
        source = records("bench")
        grow(ledger, source, 30_000)
        for number in range(rounds):
            theirs = tracekit("append", folder / str(number), 600)
            found = {f"Tracekit, {callers} callers": rate for callers, rate in theirs.items()}
            found["ledger, 1 caller"] = 1200 / timed(append_all, ledger, batches(source, 1200, 1))
            found["ledger, 8 callers"] = threads_rate(ledger, 1200)
            for name, rate in found.items():
                rates.setdefault(name, []).append(rate)
    for name, found in rates.items():
        print(f"{name:21} median {median(found):7,.0f} a second, best {max(found):7,.0f}")


def bench_verify(folder, count=100_000):
    with Ledger(folder / "data") as ledger:
        grow(ledger, records("bench"), count)
        proving = timed(ledger.prove, folder / "trace.proof", agent="bench", reveal_secrets=True)
        key = ledger.key()
    ours = median(timed(verify, folder / "trace.proof", key) for _ in range(ROUNDS))
    tracekit("bundle", folder / "tracekit", count)
    theirs = tracekit("verify", folder / "tracekit", count)
    megabytes = (folder / "trace.proof").stat().st_size / 1e6
    print(f"prove {count:,} records, with --reveal-secrets: {proving:.2f} s, {megabytes:.0f} MB")
    print(f"verify: {ours:.2f} s; Tracekit {theirs:.1f} s; {theirs / ours:.1f}x")


def scale_round(ledger, file, source, sample):
    """Yield the name and seconds of each operation on one ledger."""

    def prove(record_id):
        return timed(lambda: list(ledger.proof(record_id, reveal_secrets=True)))

    for batch in batches(source, 1000):
        yield "append 50", timed(append_all, ledger, [batch])
    for record in list(islice(source, 100)):
        yield "append 1", timed(ledger.append, record)
    for record_id in random.sample(sample, 10) if hasattr(os, "posix_fadvise") else ():
        ledger.append(next(source))  # A commit makes SQLite drop its own cache.
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        yield "prove, from disk", prove(record_id)
    file.seek(0)
    while file.read(1 << 24):
        pass
    for record_id in random.sample(sample, 100):
        yield "prove, cached", prove(record_id)


def bench_scale(folder):
    """Two ledgers, measured in turns, so that the machine's moods fall on both."""
    sizes, times, rounds = (10_000, 1_000_000), {}, {}
    for size in sizes:
        ledger, source = Ledger(folder / str(size)), records("bench")
        sample = grow(ledger, source, size)
        ledger.close()  # Folds the write-ahead log into the file.
        # Left open to the end, because closing it would drop SQLite's locks on the file.
        rounds[size] = ledger, (folder / str(size) / "ledger.db").open("rb"), source, sample
    for _ in range(8):
        for size in sizes:
            for name, seconds in scale_round(*rounds[size]):
                times.setdefault(name, {}).setdefault(size, []).append(seconds)
    for name, by_size in times.items():
        small, large = (1000 * mean(found) for found in by_size.values())
        print(f"{name:17}{small:6.3f} ms at 10k {large:6.3f} ms at 1M {large / small:5.2f}x")
    print(f"ledger.db: {os.path.getsize(rounds[sizes[1]][1].name) / 1e6:,.0f} MB")


_START = """
import sys, time
started = time.perf_counter()
from tracekeep.ledger import Ledger
imported = time.perf_counter()
with Ledger(sys.argv[1]) as ledger:
    ledger.append({"agent_id": "a", "session_id": "s", "behavior": "Other", "label": "start"})
print(imported - started, time.perf_counter() - imported)
"""


def bench_start(folder):
    runs = [subprocess.check_output([sys.executable, "-c", _START, folder]) for _ in range(11)]
    importing, using = (1000 * median(float(run.split()[at]) for run in runs) for at in (0, 1))
    print(f"import: {importing:.0f} ms; open, append and close: {using:.1f} ms")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("append", "commits", "verify", "scale", "start"):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ.update(HOME=scratch, USERPROFILE=scratch)
            os.environ.pop("TRACEKEEP_LEDGER_KEY", None)
            globals()[f"bench_{name}"](Path(scratch))
