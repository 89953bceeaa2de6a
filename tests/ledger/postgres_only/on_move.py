"""Moving an embedded ledger, and data folders whose ledger is in the database."""

import json
import shutil

import pytest
from builders import Claude
from ledger.postgres import execute
from ledger.support import chain, files_holding, run, thought

from tracekeep import History, InvalidInputError, StoreError
from tracekeep.ledger import Anchors, Endpoint, Ledger, LedgerAdmin, verify
from tracekeep.ledger.admin import move
from tracekeep.ledger.storage.postgres.tables import PostgresTables
from tracekeep.ledger.storage.sqlite_store import SqliteStore


@pytest.fixture
def old(tmp_path):
    """An embedded ledger with a little of everything."""
    folder = tmp_path / "old"
    with Ledger(folder) as ledger, LedgerAdmin(folder) as admin:
        ledger.use_agent_key("bob", tmp_path / "bob.key")
        chain(ledger, 3, agent="bob", session="nul\0cycle", duration_ms=1)
        ids = chain(ledger, 20, prompt="a secret")
        admin.erase(ids[:1])
        admin.rotate_key()
        chain(ledger, 5)
    return folder


def proofs(folder):
    with Ledger(folder) as ledger:
        return [b"".join(ledger.proof(agent=name)) for name in ("ada", "bob")]


def test_a_moved_ledger_gives_the_same_proofs_and_goes_on(old, url):
    before = proofs(old)
    with Ledger(old) as running, LedgerAdmin(old) as admin:
        api_key = admin.owners.add("acme")[1]
        keys, kept = running.keys(), running.checkpoint("ada")
        for _ in range(2):
            assert json.loads(run("ledger", "move", url, "--data", old, "--json").stdout) == {
                "records": 30,
                "key_file": str(old / "postgres.key"),
            }
        with pytest.raises(StoreError, match="was moved"):
            running.append(thought())
    assert proofs(old) == before and not (old / "ledger.key").exists()
    with Ledger(url, key_file=old / "postgres.key") as moved, LedgerAdmin(url) as admin:
        assert admin.owners.authenticate(api_key).name == "acme"
        chain(moved, 2)
        chain(moved, 1, agent="new")
        assert verify(
            moved.proof(agent="ada", checkpoint=kept), keys, checkpoint=kept
        ).grew_from == [26]
    run("ledger", "move", url, "--data", old)
    assert execute(url, "SELECT count(*) FROM entries") == [(33,)]


def test_the_old_ledger_cannot_sign_again(old, url, cluster):
    key = (old / "ledger.key").read_bytes()
    run("ledger", "move", url, "--data", old)
    (old / "ledger.url").unlink()
    (old / "ledger.key").write_bytes(key)
    with Ledger(old) as ledger, pytest.raises(StoreError, match="was moved"):
        ledger.append(thought())
    assert "was moved" in run("ledger", "rotate-key", "--data", old, status=1).stderr
    second = cluster.new_database()
    assert "another database" in run("ledger", "move", second, "--data", old, status=1).stderr
    # Nor does its key start another ledger, of either kind.
    with Ledger(url) as moved:
        name = moved.key().partition("+")[0]
    for where in (second, old / "empty"):
        with Ledger(where, key_file=old / "postgres.key") as ledger:
            assert name not in ledger.key()


@pytest.mark.parametrize("step", ["copying", "committing", "handing over"])
def test_a_move_that_is_cut_short_can_be_repeated(old, url, step, monkeypatch):
    before, writing = proofs(old), SqliteStore.writing

    def stop(*_):
        raise KeyboardInterrupt

    class ThenStop:
        def __init__(self, store):
            self.inner = writing(store)

        def __enter__(self):
            return self.inner.__enter__()

        def __exit__(self, *outcome):
            stop(self.inner.__exit__(*outcome))

    place = {
        "copying": (PostgresTables, "resume_numbering", stop),
        "committing": (SqliteStore, "writing", lambda store: ThenStop(store)),
        "handing over": (move, "_hand_over", stop),
    }
    with (
        monkeypatch.context() as patch,
        LedgerAdmin(old) as admin,
        pytest.raises(KeyboardInterrupt),
    ):
        patch.setattr(*place[step])
        admin.move(url)
    assert bool(execute(url, "SELECT 1 FROM entries")) == (step == "handing over")
    run("ledger", "owner", "add", "acme", "--data", old, status=int(step != "copying"))
    run("ledger", "move", url, "--data", old)
    assert proofs(old) == before
    with Ledger(old) as ledger:
        assert ledger.append(thought()).sequence == 26


def test_ledgers_are_never_merged(old, url, local):
    local.append(thought())
    with LedgerAdmin(old) as admin:
        with pytest.raises(InvalidInputError, match="holds another ledger"):
            admin.move(url)
        with pytest.raises(InvalidInputError, match="ledger of its own"):
            admin.attach(url)
    with Ledger(old) as ledger:
        assert ledger.append(thought()).sequence == 26


def test_erasing_reaches_the_file_that_was_left_behind(old, url):
    run("ledger", "move", url, "--data", old)
    assert "ledger.db" in files_holding(old, "a secret")
    with History(old) as history:
        history.sync()
    with LedgerAdmin(old) as admin:
        doomed = admin.find("a secret").record_ids
    run("forget", "--data", old, "--yes", *(f"--record={one}" for one in doomed))
    assert files_holding(old, "a secret") == []


def test_archives_that_share_a_ledger_each_pass_their_audit(url, home, tmp_path):
    def talk(text):
        trace = Claude(text)
        trace.ask(text)
        trace.write(home)

    first, second = tmp_path / "first", tmp_path / "second"
    talk("sealed before the move")
    run("sync", "--data", first)
    run("ledger", "move", url, "--data", first)
    run("ledger", "attach", url, "--data", second)
    shutil.copy(first / "postgres.key", second)
    talk("sealed after it")
    for folder in (first, second, first):
        run("sync", "--data", folder)
        run("audit", "--data", folder)
    # A question notices what another host has appended.
    with Ledger(second) as ledger:
        ledger.append(thought(output_payload="quokka"))
    assert "index is behind" in run("search", "quokka", "--data", first).stderr
    run("sync", "--data", first)
    assert "quokka" in run("search", "quokka", "--data", first).stdout
    run("backup", tmp_path / "copy", "--data", second)
    run("audit", "--data", tmp_path / "copy")


def endpoints(where, *schedules):
    """Remember these, without contacting them, and give the schedules of all."""
    with Anchors(where) as anchors:
        for every in schedules:
            anchors.add(Endpoint("timestamp", f"http://127.0.0.1:9/{every}", every=every))
        return {each.name: each.every for each in anchors.status()}


def test_a_move_keeps_the_endpoints_of_both_sides(old, url):
    endpoints(old, 60, 70)
    endpoints(url, 70, 80)
    for _ in range(2):
        run("ledger", "move", url, "--data", old)
        assert sorted(endpoints(url).values()) == [60, 70, 80]


def test_attaching_brings_a_folders_endpoints_once(url, tmp_path):
    endpoints(folder := tmp_path / "new", 60, 70)
    endpoints(url, 70, 80)
    run("ledger", "attach", url, "--data", folder)
    assert sorted(endpoints(folder).values()) == [60, 70, 80]
    run("anchor", "remove", "http://127.0.0.1:9/60", "--data", folder)
    run("ledger", "attach", url, "--data", folder)
    assert sorted(endpoints(url).values()) == [70, 80]
