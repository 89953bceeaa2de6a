"""Erasure, backup, and what the index reads."""

import json
import threading
from random import Random

import pytest
from ledger.support import chain, encoded, files_holding, new_id, proof_of, thought, whole
from support.queries import column

from tracekeep import History, InvalidInputError, NotFoundError
from tracekeep.ledger import (
    ConflictError,
    ErasedError,
    InvalidRecordError,
    Ledger,
    LedgerAdmin,
    LedgerReader,
    verify,
)

SECRET = "hunter2-the-secret"


def test_an_erased_record_is_in_no_file_and_all_else_verifies(local, admin, data):
    before = chain(local, 200)
    padding = Random(0).randbytes(4000).hex()  # Too long for one page, and incompressible.
    record = whole(
        "ada",
        prompt=f"{SECRET} {padding} {SECRET} {padding[::-1]} {SECRET}",
        upstream_record_id=before[-1:],
    )
    local.append(record)
    after = local.append(thought(upstream_record_id=[record["record_id"]])).record_id
    chain(local, 200)
    key, kept = local.key(), local.checkpoint("ada")
    assert files_holding(data, SECRET)

    assert admin.erase([record["record_id"]], reason="leak").record_ids == [record["record_id"]]
    assert files_holding(data, SECRET) == []
    notice = next(local.trace("ada"))
    assert notice["data"] == {"record_ids": [record["record_id"]], "content": [], "reason": "leak"}
    report = verify(local.proof(agent="ada"), key, checkpoint=kept)
    assert (report.records, report.erased, report.withheld, report.complete) == (403, 1, 0, True)
    assert verify(local.proof(before[5]), key).records == 1
    assert verify(local.proof(record["record_id"]), key).erased == 1
    report = verify(local.proof(after, upstream=True), key)
    assert (report.records, report.erased, report.complete) == (2, 1, False)
    assert local.session("ada", "c1")[200]["erased"] is True
    with pytest.raises(ErasedError):
        local.record(record["record_id"])
    with pytest.raises(ConflictError, match="was erased"):
        local.append(record)
    assert admin.erase([record["record_id"]]).record_ids == []
    with pytest.raises(InvalidInputError, match="own notices"):
        admin.erase([notice["record_id"]])


def test_without_its_notice_a_missing_body_counts_as_withheld(local, admin):
    ids = chain(local, 2)
    admin.erase(ids[:1])
    lines = proof_of(local, agent="ada")
    del lines[2]["body"]
    report = verify(encoded(lines), local.key(), partial=True)
    assert (report.erased, report.withheld, report.complete) == (1, 1, False)


def test_a_record_takes_its_own_content_along_but_not_what_others_cite(local, admin, data):
    doomed = local.append(thought(prompt=SECRET * 10_000)).record_id
    local.append(thought(duration_ms=1))
    refs = local.record(doomed)
    erased = admin.erase([doomed])
    assert erased.content == [refs["prompt"]["sha256"]]
    assert erased.shared_content == [refs["output_payload"]["sha256"]]
    assert files_holding(data, SECRET) == []
    assert local.value(refs["output_payload"]) == "because"


def test_erased_content_is_logged_in_each_trace_that_cites_it(local, admin, data):
    ref = local.put_content(SECRET)
    loose = local.put_content(f"never cited: {SECRET}")
    ids = [local.append(thought(agent, prompt=ref)).record_id for agent in ("ada", "bob")]
    assert admin.find(SECRET).content == [ref["sha256"], loose["sha256"]]
    admin.erase(content=admin.find(SECRET).content)
    assert files_holding(data, SECRET) == []
    for record_id in ids:
        report = verify(local.proof(record_id), local.key())
        assert (report.erased, report.content, report.content_erased) == (0, 1, 1)
    assert next(local.trace("tracekeep"))["data"]["content"] == [loose["sha256"]]
    assert [gap.state for gap in local.why(ids[0]).missing] == ["erased"]
    with pytest.raises(InvalidRecordError, match=r"prompt: content .* was erased"):
        local.append(thought(prompt=ref))


def test_text_is_found_however_json_escaped_it(local, admin):
    text = 'pä/ss"word\n'
    record = whole(local.register("ada").agent_id, prompt=text)
    escaped = local.append(json.dumps(record).replace("/", "\\/").encode())
    twice = local.append(thought(output_payload=json.dumps({"key": text})))
    ref = local.put_content({"nested": [text]})
    local.append(thought())
    found = admin.find(text)
    assert found.record_ids == [escaped.record_id, twice.record_id]
    assert found.content == [ref["sha256"]]


def test_one_unknown_id_erases_nothing(local, admin):
    ids = chain(local, 1)
    with pytest.raises(NotFoundError):
        admin.erase([*ids, "0" * 32])
    assert local.record(ids[0])["prompt"] == "why?"


def test_erasing_under_a_running_server(server, http):
    record = whole(http.agent, prompt=SECRET)
    http.post("/v1/records", json=record)
    with Ledger(server.url, api_key=http.headers["x-api-key"]) as ledger:
        path = f"/v1/content/{ledger.put_content(SECRET)['sha256']}"
    found = server.admin.find(SECRET)
    server.admin.erase(found.sequences, found.content)
    assert files_holding(server.data, SECRET) == []
    assert http.get(f"/v1/records/{record['record_id']}").status_code == 410
    assert http.get(path).status_code == 410
    assert http.put(path, content=SECRET).status_code == 201
    assert http.get(path).text == SECRET


def test_a_backup_taken_while_writing_is_a_whole_ledger(local, admin, tmp_path):
    chain(local, 50)
    stop = threading.Event()

    def write():
        while not stop.is_set():
            chain(local, 5)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        backups = [admin.backup(tmp_path / str(number), include_key=True) for number in range(3)]
    finally:
        stop.set()
        writer.join()
    for backup in backups:
        folder = backup.files[0].parent
        assert backup.holds_key and sorted(folder.iterdir()) == backup.files
        with Ledger(folder) as restored:
            assert verify(restored.proof(agent="ada"), local.key()).records == backup.records
            assert restored.append(thought()).sequence == backup.records
    with pytest.raises(InvalidInputError, match="never overwrites"):
        admin.backup(tmp_path / "0")


def test_a_key_that_lives_elsewhere_stays_out_of_a_backup(data, tmp_path):
    key_file = tmp_path / "vault.key"
    with Ledger(data, key_file=key_file) as ledger, LedgerAdmin(data, key_file=key_file) as admin:
        ledger.append(thought())
        assert not admin.backup(tmp_path / "a").holds_key
        assert admin.backup(tmp_path / "b", include_key=True).holds_key
    assert [path.name for path in (tmp_path / "a").iterdir()] == ["ledger.db"]


@pytest.mark.embedded_only
def test_looking_at_no_ledger_creates_none(admin, local, data, tmp_path):
    with LedgerReader(data) as reader:
        assert (reader.last_sequence, list(reader.records()), reader.erasures()) == (0, [], [])
    assert admin.find("x").record_ids == admin.erase().record_ids == []
    assert admin.backup(tmp_path / "copy").files == []
    assert local.append(thought(), dry_run=True).sequence == 0
    assert not data.exists() and not (tmp_path / "copy").exists()


def test_a_reader_follows_records_and_erasures(local, admin, data):
    ids = [*chain(local, 2), *chain(local, 1, agent="bob", duration_ms=1)]
    bob, ref = local.agent("bob").agent_id, local.record(ids[2])["prompt"]
    with LedgerReader(data) as reader:
        local.append(thought())
        assert [(one.sequence, one.agent_name, one.record_id) for one in reader.records(1)] == [
            (2, "ada", ids[1]),
            (3, "bob", ids[2]),
        ]
        assert reader.content(bob, ref["sha256"]) == b"why?"
        assert json.loads(reader.cycle(bob, "c1")[0].body)["prompt"] == ref
        mark = reader.leaf_hash_at(reader.last_sequence)
    admin.erase(ids[:1], [ref["sha256"]])
    with LedgerReader(data) as reader:
        losses = [(one.record.record_id, one.sha256) for one in reader.erasures(4)]
        assert losses == [(ids[0], None), (ids[2], ref["sha256"])]
        assert [one.is_notice for one in reader.records(3)] == [False, True, True]
        assert next(reader.records()).body is reader.content(bob, ref["sha256"]) is None
        assert reader.erasures(reader.last_sequence) == []
        assert (reader.leaf_hash_at(3), reader.leaf_hash_at(7)) == (mark, None)


def test_owners_who_use_one_id_stay_apart_in_the_index_and_in_erasure(server, connect):
    clients, first, second = [connect(), connect()], new_id(), new_id()
    for client in clients:
        client.post("/v1/records", json=whole(client.agent, record_id=first))
        linked = whole(client.agent, record_id=second, upstream_record_id=[first])
        client.post("/v1/records", json=linked)
    with History(server.data) as history:
        history.sync()
        query = f"SELECT record_id FROM trace_records WHERE uuid = '{second}'"
        assert len(column(history, f"SELECT 1 FROM trace_edges WHERE record_id IN ({query})")) == 2
        with pytest.raises(InvalidInputError, match="several records"):
            history.forget(records=[second])
        history.forget(records=[min(column(history, query))])
    assert [each.get(f"/v1/records/{second}").status_code for each in clients] == [410, 200]


def test_no_client_can_write_a_seal(http):
    forged = whole(http.agent, session_id="tracekeep.seals")
    assert "reserved" in http.post("/v1/records", json=forged).text
    assert "reserved" in http.post("/v1/records/batch", json={"records": [forged]}).text
