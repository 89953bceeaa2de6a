"""Builders and launchers that the ledger's tests share."""

import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import apsw
import pytest
from click.testing import CliRunner

from tracekeep.cli.main import main
from tracekeep.ledger import Ledger, VerificationError, verify

TOOLS = Path(__file__).parents[2] / ".tools"
ADMIN_TOKEN = "the admin token"
HOUR = 3600 * 1000
YEAR = 365 * 24 * HOUR


@contextmanager
def clock_off_by(milliseconds):
    true = time.time_ns
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("time.time_ns", lambda: true() + milliseconds * 10**6)
        yield


def new_id():
    return str(uuid.uuid4())


def thought(agent="ada", session="c1", **fields):
    """A Thinking with its payloads inline, as in schema 0.3."""
    base = {"agent_id": agent, "session_id": session, "behavior": "Thinking"}
    return {**base, "prompt": "why?", "output_payload": "because", **fields}


def whole(agent_id, **fields):
    """A record with nothing left to fill in."""
    base = {"schema_version": "0.3", "record_id": new_id(), "client_ts_utc": 1, "inputs": []}
    return thought(agent_id, **{**base, **fields})


def chain(ledger, count, **fields):
    """Append records, each built on the one before, and return their ids."""
    ids = [new_id() for _ in range(count)]
    records = [
        thought(record_id=key, upstream_record_id=ids[max(at - 1, 0) : at], **fields)
        for at, key in enumerate(ids)
    ]
    assert [ack.record_id for ack in ledger.append_many(records)] == ids
    return ids


def proof_of(ledger, *args, **scope):
    return [json.loads(line) for line in ledger.proof(*args, **scope)]


def encoded(lines):
    return b"".join(json.dumps(line).encode() + b"\n" for line in lines)


def unsigned(lines):
    """The proof as release 0.1 wrote it, and as anyone can make it by dropping the signature."""
    header = {
        name: value for name, value in lines[0].items() if name not in ("signature", "records")
    }
    return [header, *lines[1:]]


def as_subtree(entry):
    return {"type": "subtree", "level": 0, "index": entry["position"], "hash": entry["hash"]}


def faults(lines, key, **options):
    """Return the kind and position of each fault of a proof that must fail."""
    with pytest.raises(VerificationError) as caught:
        verify(encoded(lines), key, **options)
    assert not caught.value.report.ok and not caught.value.report.complete
    return [(fault.kind, fault.position) for fault in caught.value.report.faults]


def database_of(folder):
    """The URL of a data folder's ledger, or None if it is embedded."""
    path = folder / "ledger.url"
    return path.read_text().strip() if path.exists() else None


def behind_its_back(folder, sql):
    """Run SQL on a data folder's ledger, and return the rows."""
    if url := database_of(folder):
        from ledger.postgres import execute

        return execute(url, sql)
    with closing(apsw.Connection(str(folder / "ledger.db"))) as connection:
        return connection.execute(sql).fetchall()


def is_untouched(folder):
    return not folder.exists() or (
        [path.name for path in folder.iterdir()] == ["ledger.url"] and not Ledger(folder).agents()
    )


def files_holding(folder, text):
    """Look in a folder and, if its ledger is on PostgreSQL, in that database's files."""
    paths = list(folder.iterdir())
    if database_of(folder):
        behind_its_back(folder, "CHECKPOINT")
        place = "current_setting('data_directory') || '/base/' || oid"
        query = f"SELECT {place} FROM pg_database WHERE datname = current_database()"
        paths += Path(behind_its_back(folder, query)[0][0]).iterdir()
    return [path.name for path in paths if text.encode() in path.read_bytes()]


def run(*arguments, stdin=None, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def installed(name):
    path = TOOLS / name
    if not path.exists():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{path} is missing; `make test` installs it")
    return path


@contextmanager
def serving(data, *options, port=0, admin_token=ADMIN_TOKEN):
    """Run `tracekeep serve` on loopback, and yield the process and its URL."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TRACEKEEP_")}
    environment.update(HOME=str(data), USERPROFILE=str(data), TRACEKEEP_ADMIN_TOKEN=admin_token)
    command = [sys.executable, "-m", "tracekeep", "serve", f"--data={data}", f"--port={port}"]
    with subprocess.Popen(
        [*command, *options], stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()
