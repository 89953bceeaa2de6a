"""Tracekit's side of benchmarks/ledger.py. It runs in Tracekit's own environment.

Its signer is called in-process, which spares it the socket that its users go through.
"""

import json
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tracekit import bundle_v2
from tracekit.signer.quotas import Limits
from tracekit.signer.service import SignerService, read_vkeys
from tracekit.verify import v2

UNLIMITED = Limits(events_per_s=1e9, burst=10**9)


def open_signer(folder, durability):
    return SignerService(str(folder), limits=UNLIMITED, durability=durability)


def write_run(signer, count):
    run = signer.register_run({"request_id": uuid.uuid4().hex, "agent": {"name": "bench"}})
    common = {"run_id": run["run_id"], "run_token": run["run_token"]}
    for number in range(count):
        event = {"request_id": uuid.uuid4().hex, "stream": "main", "client_seq": number}
        value = f"{number:08} " + "reasoning " * 100
        signer.observe({**common, **event, "source": "bench", "trust": "trusted", "value": value})
    return common


def append(folder, count):
    """Return durable events a second with 1 and with 8 callers."""
    rates = {}
    for callers in (1, 8):
        signer = open_signer(folder / str(callers), "ack-on-fsync")
        started = time.perf_counter()
        with ThreadPoolExecutor(callers) as pool:
            list(pool.map(write_run, [signer] * callers, [count // callers] * callers))
        rates[callers] = count / (time.perf_counter() - started)
        signer.close()
    return rates


def bundle(folder, count):
    signer = open_signer(folder / "signer", "ack-on-write")
    run = write_run(signer, count)
    signer.checkpoint()
    storage = signer.log.storage
    note = storage.checkpoint_latest()[1]
    bundle_v2.export(storage, "default", run["run_id"], note, str(folder / "run.tkb"))
    trust = {"logs": read_vkeys(str(folder / "signer")), "algs": ["ed25519"]}
    (folder / "trust.json").write_text(json.dumps(trust))
    signer.close()


def verify(folder, _count):
    started = time.perf_counter()
    report, status = v2.verify(str(folder / "run.tkb"), str(folder / "trust.json"))
    seconds = time.perf_counter() - started
    if status:
        v2.print_report(report, status, sys.stderr)
        raise SystemExit(status)
    return seconds


if __name__ == "__main__":
    task = {"append": append, "bundle": bundle, "verify": verify}[sys.argv[1]]
    print(json.dumps(task(Path(sys.argv[2]), int(sys.argv[3]))))
