"""Spans a second through `POST /v1/traces`, in batches of 512, as an exporter sends them.

Each trace is an agent's run with two model turns and two tool calls, and no two share a text.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psutil
from ledger import running

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))

from builders.otlp import Trace, as_json, as_protobuf

from tracekeep.ledger import Ledger, LedgerAdmin

BATCH = 512
FORMS = {"application/x-protobuf": as_protobuf, "application/json": as_json}


def spans_of_run(number):
    trace, towns = Trace(), (f"north {number}", f"south {number}")
    run = trace.agent("ada", None, 0, 9, f"What should I pack for trip {number}?", f"Coat {number}")
    trace.chat(run, 1, 2, "I will look up the weather in both towns. " * 5, calls=towns)
    for town in towns:
        trace.tool(run, 3, 4, town, result=f"Light rain in {town}, clearing later. " * 5)
    trace.chat(run, 5, 6, f"Coat {number}", heard=towns)
    return trace.spans[::-1]


def measure(media_type, batches):
    spans = [
        span
        for _ in range(BATCH * (batches + 1) // 5)
        for span in spans_of_run(int.from_bytes(os.urandom(3)))
    ]
    warm_up, *bodies = (
        FORMS[media_type](spans[at : at + BATCH]) for at in range(0, len(spans), BATCH)
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        running("-m", "tracekeep", "serve", "--data", folder, "--port", "0") as url,
    ):
        with LedgerAdmin(folder) as admin:
            api_key = admin.owners.add("benchmark")[1]
        with httpx.Client(
            base_url=url, headers={"x-api-key": api_key, "content-type": media_type}, timeout=60
        ) as client:
            client.post("/v1/traces", content=warm_up).raise_for_status()
            (server,) = psutil.Process().children()
            started, used = time.perf_counter(), sum(server.cpu_times()[:2])
            for body in bodies:
                client.post("/v1/traces", content=body).raise_for_status()
            seconds, cpu = time.perf_counter() - started, sum(server.cpu_times()[:2]) - used
        with Ledger(folder) as ledger:
            records = ledger.agent("ada").records / len(spans)
    sent = len(spans) - BATCH
    print(
        f"{media_type}: {sent / seconds:,.0f} spans a second, {sent / cpu:,.0f} a CPU second; "
        f"{len(warm_up) // BATCH} bytes and {records:.1f} records a span"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=20)
    for media_type in FORMS:
        measure(media_type, parser.parse_args().batches)
