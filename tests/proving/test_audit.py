import json
import shutil

import apsw
import pytest
import zstandard
from builders import Claude, Codex, Pi
from support.queries import column

from tracekeep import InvalidInputError, Ledger, StoreError
from tracekeep.evidence.store import Evidence


def failures(history):
    return [(each.kind, each.path, each.line) for each in history.audit().failures]


def forge(folder, statement):
    """As someone would who knows the format, with checksums and spares in step."""
    with Evidence(folder, write=True) as evidence:
        evidence.db.execute(statement)


def execute(path, statement):
    db = apsw.Connection(str(path))
    db.execute(statement)
    db.close()


@pytest.fixture
def trace(synced):
    written = Claude(1).turn("One", "1")
    synced(written)
    synced(written.turn("Two", "2"))
    return written


def test_each_sync_that_captures_adds_one_seal_which_is_no_session(trace, synced):
    history = synced()
    with Ledger() as ledger:
        assert [record["data"]["records"] for record in ledger.trace("tracekeep.seals")] == [2, 2]
    assert column(history, "SELECT native_id FROM sessions") == [trace.id]
    report = history.audit()
    assert (report.ok, report.seals, report.records, report.files, report.notes) == (
        True,
        2,
        4,
        1,
        [],
    )


@pytest.mark.parametrize(
    ("change", "kind", "line"),
    [
        (lambda data: data.replace(b"Two", b"Owt"), "edited", 3),
        (lambda data: data[: data.index(b"Two")], "cut", 3),
        (lambda data: b"".join(data.splitlines(True)[:1]), "cut", 2),
        (lambda data: b"".join(data.splitlines(True)[1:]), "edited", 1),
        (lambda data: b"", "cut", 1),
    ],
    ids=["edited", "cut in a line", "cut at a line", "line removed", "emptied"],
)
def test_tampering_is_reported_through_later_syncs_until_accepted(
    change, kind, line, trace, history, home, cli
):
    path = home / trace.place()
    path.write_bytes(change(trace.data()))
    (before,) = history.audit().failures
    assert (before.kind, before.path, before.line) == (kind, str(path), line)
    for _ in range(2):
        history.sync()
        assert history.audit().failures == [before]
    history.rebuild()
    assert f"{path}, line {line}" in cli("audit", code=1).stdout
    cli("audit", "--accept", path)
    assert history.audit().accepted == [before]
    with Ledger() as ledger:
        assert next(ledger.trace("tracekeep.seals"))["data"] == {"findings": [before.id]}


def test_accepting_one_change_accepts_no_later_one(trace, history, home):
    path = home / trace.place()
    path.write_bytes(trace.data().replace(b"Two", b"Owt"))
    history.accept(all=True)
    assert failures(history) == []
    path.write_bytes(trace.data().replace(b"Two", b"Tow"))
    assert failures(history) == [("edited", str(path), 3)]


def test_an_edit_is_not_hidden_by_moving_the_file_or_by_a_copy(synced, home, tmp_path):
    moved, copied = Codex(1).turn("One", "1"), Pi(1).turn("One", "1")
    history = synced(moved, copied)
    history.sync(copied.write(tmp_path / "copy"))
    (home / copied.place()).write_bytes(copied.data().replace(b"One", b"Eno"))
    old = home / moved.place()
    old.rename(f"{old}.zst").write_bytes(zstandard.compress(moved.data().replace(b"One", b"Eno")))
    assert sorted(failures(synced())) == [
        ("edited", f"{old}.zst", 4),
        ("edited", str(home / copied.place()), 2),
    ]


def test_appends_moves_compression_and_forgetting_are_no_failures(synced, home):
    grown, moved, forgotten, deleted = (
        Codex(seed).turn("One", f"reply {seed}") for seed in range(4)
    )
    grown.write(home).write_bytes(grown.data()[:-1])
    history = synced(moved, forgotten, deleted)
    (home / grown.place()).write_bytes(grown.data()[:-1] + b"\r\n")
    path = home / moved.place()
    path.rename(f"{path}.zst").write_bytes(zstandard.compress(moved.data()))
    (home / deleted.place()).unlink()
    assert failures(history) == []
    history.forget(forgotten.id, secret="reply 1")
    report = synced().audit()
    assert (report.failures, report.forgotten_sources, report.forgotten_records) == ([], 1, 3)
    assert [(note.kind, note.path) for note in report.notes] == [
        ("deleted", str(home / deleted.place()))
    ]


def test_a_change_to_a_mutable_source_is_only_listed(trace, synced, home):
    title = home / trace.folder() / trace.id / "custom-title.json"
    title.parent.mkdir()
    title.write_text('{"customTitle": "a"}')
    history = synced()
    title.write_text('{"customTitle": "b"}')
    for report in (history.audit(), synced().audit()):
        assert (report.ok, [(note.kind, note.path) for note in report.notes]) == (
            True,
            [("changed", str(title))],
        )


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE frames SET data = (SELECT data FROM frames WHERE first_record_id = 1)",
        "UPDATE frames SET data = x'00' WHERE first_record_id = 3",
        "UPDATE frames SET (data, fingerprints, sizes) = (SELECT data, fingerprints, sizes FROM frames LIMIT 1)",
        "UPDATE frames SET salts = zeroblob(32)",
        "UPDATE frames SET erased = x'9100'",
        "DELETE FROM frames WHERE first_record_id = 3",
        "DELETE FROM runs WHERE position = 2",
        "UPDATE runs SET position = 9 WHERE position = 2",
        "UPDATE sources SET framing = 'whole'",
        "DELETE FROM paths",
        "UPDATE journal SET data = '{}'",
        "UPDATE sessions SET key = 'another'",
        "UPDATE sealed SET leaf = NULL",
        "DELETE FROM sealed WHERE first_record_id = 1",
        "DELETE FROM sealed WHERE first_record_id = 3; DELETE FROM journal WHERE entry_id = 2",
        "UPDATE journal SET data = json_set(data, '$.records', 9)",
    ],
)
def test_any_change_to_the_archive_fails(statement, trace, history):
    forge(history.folder, statement)
    assert "archive" in {kind for kind, _, _ in failures(history)}


def test_a_ledger_that_lost_seals_fails_until_they_are_logged_again(
    trace, history, synced, tmp_path
):
    history.backup(tmp_path / "earlier")
    synced(trace.turn("Three", "3"))
    shutil.copy(tmp_path / "earlier" / "ledger.db", history.folder)
    assert [kind for kind, _, _ in failures(synced())] == ["ledger"]
    history.accept(all=True)
    assert failures(history) == []


def test_only_a_checkpoint_kept_elsewhere_exposes_putting_everything_back(
    trace, history, synced, home, tmp_path, cli
):
    history.backup(tmp_path / "earlier")
    original = trace.data()
    synced(trace.turn("Three", "3")).close()
    (tmp_path / "held").write_text(cli("ledger", "checkpoint", "tracekeep.seals").stdout)
    shutil.rmtree(history.folder)
    shutil.copytree(tmp_path / "earlier", history.folder)
    (home / trace.place()).write_bytes(original)
    assert history.audit().ok
    assert (
        json.loads(cli("audit", "--checkpoint", tmp_path / "held", "--json", code=1).stdout)[
            "failures"
        ][0]["kind"]
        == "ledger"
    )


def test_an_edited_ledger_fails_and_cannot_be_accepted(trace, history):
    execute(
        history.folder / "ledger.db",
        "UPDATE entries SET body = CAST(replace(body, 'leaves', 'leafes') AS BLOB)",
    )
    assert [kind for kind, _, _ in failures(history)] == ["ledger"]
    with pytest.raises(InvalidInputError, match="cannot be accepted"):
        history.accept(all=True)


def test_without_its_key_a_sync_still_archives_and_seals_later(trace, history, home, tmp_path, cli):
    key = history.folder / "ledger.key"
    key.rename(tmp_path / "key")
    trace.turn("Three", "3").write(home)
    assert "archived, but not yet sealed" in cli("sync", code=1).stderr
    assert history.search("Three").hits
    (tmp_path / "key").rename(key)
    cli("sync")
    assert (history.audit().ok, history.audit().seals) == (True, 3)


def test_seals_that_nobody_signed_do_not_pass(trace, history):
    for path in history.folder.glob("ledger.*"):
        path.unlink()
    for statement in ("UPDATE journal SET logged = 0", "DELETE FROM journal; DELETE FROM sealed"):
        forge(history.folder, statement)
        report = history.audit()
        assert ([each.id for each in report.failures], report.seals) == (["unsigned"], 0)


def test_accepting_damage_accepts_no_more_of_it(trace, history, tmp_path):
    forge(history.folder, "UPDATE frames SET salts = zeroblob(32)")
    with pytest.raises(StoreError, match="damaged"):
        history.prove(trace.id, tmp_path / "proof")
    history.accept(all=True)
    assert failures(history) == []
    forge(history.folder, "UPDATE frames SET data = x'00'")
    assert len(failures(history)) == 2


@pytest.mark.parametrize("forgotten", [[2], [2, 3], [4]])
def test_restoring_with_holes_is_no_failure_and_hides_none(forgotten, trace, history, home):
    history.forget(records=forgotten)
    path = home / trace.place()
    path.unlink()
    history.restore(all=True, to=home)
    restored = path.read_bytes()
    assert failures(history) == []
    path.write_bytes(restored.replace(b"One", b"Eno"))
    assert failures(history) == [("edited", str(path), 1)]
    path.write_bytes(restored)
    history.sync()
    assert failures(history) == []


def test_edited_history_is_proved_only_once_accepted_and_then_says_so(
    trace, history, home, tmp_path, cli
):
    (home / trace.place()).write_bytes(trace.data().replace(b"Two", b"Owt"))
    history.sync()
    proof = tmp_path / "proof"
    for command in (("prove", trace.id, "-o", proof), ("publish", trace.id)):
        assert "line 3: sealed history was edited" in cli(*command, code=1).stderr
    history.accept(all=True)
    key = history.prove(trace.id, proof).key
    assert "rewritten  before line 3" in cli("verify", proof, "--key", key).stdout
