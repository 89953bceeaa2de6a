"""Rebuilding, backing up, importing, and users' metadata."""

import json
import shutil
import subprocess
import sys
from contextlib import closing, suppress

import apsw
import pytest
from builders import Claude, Pi
from make_history import make_history
from support.invariants import check_invariants
from support.queries import column, contents, files_under, one, rows, timeline

from tracekeep import History, InvalidInputError, NoIndexError
from tracekeep.database import connect, transaction


def execute(path, statement):
    db = apsw.Connection(str(path))
    db.execute(statement)
    db.close()


def scribble(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 3)
        file.write(b"\x55" * (path.stat().st_size // 3))


@pytest.fixture
def example(synced, home):
    make_history(home)
    history = synced()
    history.close()
    return history


@pytest.mark.parametrize(
    "harm",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b"not a database" * 999),
        lambda path: path.write_bytes(path.read_bytes()[:20_000]),
        scribble,
        lambda path: execute(path, "PRAGMA user_version = 1"),
    ],
    ids=["missing", "junk", "cut", "scribbled on", "other schema"],
)
def test_the_next_sync_derives_a_bad_index_anew_from_the_archive(harm, example, home):
    before, ids = contents(example), rows(example, "SELECT record_id, fingerprint FROM records")
    for folder in home.iterdir():
        shutil.rmtree(folder)
    harm(example.folder / "index.db")
    assert example.sync().rebuilt
    assert (contents(example), rows(example, "SELECT record_id, fingerprint FROM records")) == (
        before,
        ids,
    )


def test_a_query_on_a_bad_index_says_what_to_do_and_repairs_nothing(example):
    (example.folder / "index.db").write_bytes(b"junk" * 999)
    with pytest.raises(NoIndexError, match="rebuild"):
        example.search("timeout")
    assert (example.folder / "index.db").read_bytes() == b"junk" * 999


def test_readers_see_the_old_index_throughout_a_rebuild(example):
    before, seen = example.search("timeout"), []
    with History() as reader:
        example.rebuild(progress=lambda *_: seen.append(reader.search("timeout")))
        assert len(seen) > 1
        assert all(result == before for result in [*seen, reader.search("timeout")])


@pytest.mark.parametrize("command", ["sync", "rebuild", "status"])
def test_a_store_from_a_newer_release_is_refused_untouched(command, example, cli):
    execute(example.folder / "evidence.db", "PRAGMA user_version = 99")
    before = {
        name: data for name, data in files_under(example.folder).items() if name.suffix == ".db"
    }
    assert "newer release" in cli(command, code=1).stderr
    assert before.items() <= files_under(example.folder).items()


def test_an_archive_put_back_from_a_backup_resets_the_index(example, synced, home, tmp_path):
    example.backup(tmp_path / "backup")
    gone = Pi(7).turn("Later", "Yes")
    synced(gone).close()
    (home / gone.place()).unlink()
    shutil.copy(tmp_path / "backup" / "evidence.db", example.folder)
    history = synced(Pi(8).turn("Other", "Yes"))
    assert (len(history.search("Later").hits), len(history.search("Other").hits)) == (0, 1)


def test_a_backup_restores_everything_with_the_same_record_ids(example, home, tmp_path, cli):
    example.set_metadata(example.sessions().sessions[0].native_id, "[1]")
    for _ in range(2):
        cli("backup", tmp_path / "backup")
    with History(tmp_path / "new") as new:
        new.import_archive(tmp_path / "backup")
        for query in (
            "SELECT * FROM records",
            "SELECT * FROM items",
            "SELECT * FROM session_metadata",
        ):
            assert rows(new, query) == rows(example, query)
        assert new.import_archive(tmp_path / "backup").records == new.sync().records == 0
        with pytest.raises(InvalidInputError, match="not a backup of this one"):
            new.backup(tmp_path / "backup")
    cli("--data", tmp_path / "backup", "restore", "--all", "--to", tmp_path / "out")
    assert files_under(tmp_path / "out") == files_under(home)


def test_another_machines_archive_merges_and_doubles_nothing(synced, tmp_path):
    shared, theirs = Claude(1).turn("One", "1"), Pi(2).turn("Secret", "s").turn("Theirs", "t")
    history = synced(shared, Pi(3).turn("Ours", "o"))
    elsewhere = tmp_path / "elsewhere"
    with History(tmp_path / "other") as other:
        shared.turn("Two", "2").write(elsewhere)
        path = theirs.write(elsewhere)
        other.sync(elsewhere)
        path.write_bytes(theirs.data().replace(b"Theirs", b"Edited"))
        other.sync(elsewhere)
        other.forget(secret="Secret")
        other.set_metadata(theirs.id, '"noted"')
    shutil.rmtree(elsewhere)
    assert history.import_archive(tmp_path / "other").sources == 1
    merged = contents(history)
    assert history.import_archive(tmp_path / "other" / "evidence.db").records == 0
    check_invariants(history)
    assert contents(history) == merged
    assert sorted(timeline(history, columns="text", where="role = 'human.request'")) == [
        ("Edited",),
        ("One",),
        ("Ours",),
        ("Two",),
    ]
    assert history.metadata(theirs.id).metadata == '"noted"'
    history.restore(theirs.id, to=tmp_path / "out", generation=1)
    del theirs.lines[1]
    assert (tmp_path / "out" / theirs.place()).read_bytes() == theirs.data()
    assert one(synced(shared.turn("Three", "3")), "SELECT count(*) FROM sources") == 3


def test_importing_what_is_no_archive(cli, tmp_path):
    (tmp_path / "x.db").write_text("hello" * 999)
    assert "x.db" in cli("import", tmp_path / "x.db", code=1).stderr
    assert "no archive" in cli("import", tmp_path / "nowhere", code=1).stderr


def test_metadata_is_kept_verbatim_and_survives_the_index(synced, cli):
    trace = Pi(1).turn("Go", "Done")
    cli("meta", "set", f"pi:{trace.id}", "-", input='\ufeff{"label":  "early"}\r\n'.encode())
    history = synced(trace)
    (history.folder / "index.db").unlink()
    history.sync()
    assert cli("meta", "get", trace.id[:8]).stdout == '{"label":  "early"}\n'
    assert column(
        history,
        "SELECT metadata ->> 'label' FROM session_metadata JOIN sessions USING (session_id)",
    ) == ["early"]
    assert "not JSON" in cli("meta", "set", trace.id, "{oops", code=1).stderr
    assert "version 1, not 0" in cli("meta", "set", trace.id, "1", "--if-version", 0, code=1).stderr
    assert json.loads(cli("meta", "delete", trace.id, "--json").stdout)["version"] == 2
    cli("meta", "get", trace.id, code=1)


@pytest.mark.filterwarnings("ignore:.*index is behind")
def test_questions_during_the_first_sync_are_refused_or_answered_whole(home, tmp_path):
    """The index is an empty file for a moment, with neither a page size nor checksums yet."""
    Claude(1).turn("first", "1").write(home)
    for number in range(3):
        folder = tmp_path / str(number)
        command = [sys.executable, "-m", "tracekeep", "--data", str(folder), "sync"]
        answers = []
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as syncing:
            while syncing.poll() is None or not answers:
                with suppress(NoIndexError), History(folder) as history:
                    answers.append(len(history.search("first").hits))
        assert syncing.returncode == 0 and set(answers) == {1}


def test_one_statement_may_change_megabytes(tmp_path):
    with closing(connect(tmp_path / "any.db", write=True)) as db, transaction(db):
        db.execute("CREATE TABLE t (number NOT NULL UNIQUE, data)")
        db.executemany("INSERT INTO t VALUES (?, zeroblob(2000))", zip(range(2000)))
        db.execute("UPDATE t SET number = -number - 1")
        assert db.execute("SELECT min(number) FROM t").get == -2000
