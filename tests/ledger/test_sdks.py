"""The published `reasoning-ledger` SDKs work unchanged, and what they write can be proved."""

import json
import subprocess
from pathlib import Path

import pytest
from ledger.support import installed

from tracekeep.ledger import Ledger, verify


@pytest.mark.parametrize(("version", "records"), [("0.3.0", 7), ("1.0.0", 8)])
def test_a_published_sdk(server, version, records):
    python = installed(f"sdk-{version}/installed").with_name("bin") / "python"
    api_key = server.new_key()
    command = [python, Path(__file__).with_name("sdk_client.py"), server.url, api_key, version]
    behaviors = [
        "Thinking",
        "Observing",
        "ToolCalling",
        "Planning",
        "Acting",
        "Reflecting",
        "Other",
    ]
    assert json.loads(subprocess.check_output(command)) == {
        "prompt": "qué?",
        "duplicate": [False, True],
        "codes": [None, None, None, "validation_failed", None, None, None],
        "session": behaviors,
        "paged": records,
        "refusals": ["IdempotencyConflictError", "ValidationError", "NotFoundError", "AuthError"],
    }
    with Ledger(server.url, api_key=api_key) as ledger:
        report = verify(ledger.proof(agent="deep field"), ledger.key())
    assert (report.records, report.complete, report.content_withheld) == (records, True, 0)
