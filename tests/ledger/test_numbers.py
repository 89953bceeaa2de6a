"""A number is read back as it was signed."""

import json
from decimal import Decimal

import pytest
from ledger.support import new_id, run, whole

from tracekeep.ledger import ConflictError

LONG = "0.123456789012345678901"


def record_with(ledger, number):
    cycle = ledger.cycle("ada", "c1")
    call = cycle.tool_calling("quote", {"at": number}, {"price": number})
    return call, cycle.acting("order.place", "Buy", {"price": number, "probability": number})


@pytest.mark.parametrize("number", [Decimal(LONG), Decimal("1e-400"), 10**30 + 1, 0.1, 2.0])
def test_python_reads_it_back(ledger, number):
    call, act = record_with(ledger, number)
    why = ledger.why(act.record_id)
    found = [
        ledger.record(act.record_id)["parameters"]["price"],
        ledger.session("ada", "c1")[1]["parameters"]["price"],
        next(ledger.trace("ada"))["parameters"]["price"],
        ledger.value(ledger.record(call.record_id)["output_payload"])["price"],
        why.data[0].value["output_payload"]["price"],
        why.confidence[0].value,
    ]
    assert [(one, type(one)) for one in found] == [(number, type(number))] * 6


def test_a_record_that_differs_in_a_late_digit_is_no_duplicate(ledger):
    record = whole(ledger.register("ada").agent_id, record_id=new_id())
    act = {key: record[key] for key in ("agent_id", "session_id", "record_id", "client_ts_utc")}
    text = json.dumps(act | {"behavior": "Other", "label": "n", "data": {"n": 0}})
    ledger.append(text.replace('"n": 0', f'"n": {LONG}'))
    assert ledger.append(ledger_copy(ledger, act["record_id"])).is_duplicate
    with pytest.raises(ConflictError):
        ledger.append(text.replace('"n": 0', f'"n": {LONG}2'))


def ledger_copy(ledger, record_id):
    read = ledger.record(record_id)
    return {name: read[name] for name in read if name not in ("server_ts_utc", "sequence")}


def test_no_command_rounds_it(local, tmp_path):
    _, act = record_with(local, Decimal(LONG))
    local.export("ada", tmp_path / "public")
    run("sync")
    said = [(tmp_path / "public/records.jsonl").read_text()]
    for command in (
        ["ledger", "records", "ada", "--json"],
        ["ledger", "why", act.record_id],
        ["ledger", "why", act.record_id, "--json"],
        ["record", act.record_id],
        ["show", "c1"],
        ["show", "c1", "--json"],
        ["sql", "SELECT body -> '$.parameters.price' FROM trace_records"],
        ["sql", "SELECT * FROM items", "--json"],
        *(["export", "c1", "-f", name] for name in ("markdown", "html", "jsonl", "atif", "otlp")),
    ):
        said.append(run(*command).stdout)
    assert [text for text in said if LONG not in text or str(float(LONG)) in text] == []
    assert not any(f'"{LONG}"' in text for text in said[:4])
