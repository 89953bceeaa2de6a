"""Attached data folders: how the database is named, and what happens when it cannot be used."""

import json
import shutil
import sys
from urllib.parse import quote

import psycopg
import pytest
from builders import Claude
from ledger.postgres import PASSWORD, execute
from ledger.support import chain, files_holding, run, thought

from tracekeep import History, InvalidInputError
from tracekeep.ledger import Ledger, LedgerAdmin, SigningKeyError


def talk(home, text):
    trace = Claude(text)
    trace.ask(text)
    trace.write(home)


@pytest.fixture
def host(url, home, tmp_path):
    folder = tmp_path / "host"
    run("ledger", "attach", url, "--data", folder)
    talk(home, "first words")
    run("sync", "--data", folder)
    return folder


def test_every_spelling_reaches_the_database(cluster, url, local, key_file, tmp_path, monkeypatch):
    chain(local, 1)
    password, name, port = "p@ss/w rd%#?:é", url.rpartition("/")[2], cluster.port
    role = f"odd_{name}"
    execute(url, f"CREATE ROLE {role} LOGIN SUPERUSER PASSWORD '{password}'")
    monkeypatch.chdir(tmp_path)
    before = set(tmp_path.iterdir())
    for where in (
        f" POSTGRES://{role}:{quote(password, safe='')}@127.0.0.1:{port}/{name}\n",
        f"postgresql:///{name}?host=127.0.0.1&port={port}&user=owner&password={PASSWORD}",
        f"user={role} password='{password}' host = 127.0.0.1 port={port} dbname={name}",
    ):
        with Ledger(where, key_file=key_file) as ledger:
            assert ledger.append(thought()).sequence > 0
        assert "ada" in run("ledger", "agents", "--ledger", where).stdout
    with pytest.raises(InvalidInputError, match="settings cannot be read") as caught:
        Ledger("HOST=127.0.0.1 PASSWORD=hun ter2")
    assert "hun" not in str(caught.value)
    shown = run("sync", "--data", url, status=1).stderr
    assert "cannot be a database's URL" in shown and PASSWORD not in shown
    assert set(tmp_path.iterdir()) == before


def test_status_and_audit_name_the_database(host, url):
    name = f"postgresql://{url.partition('@')[2]}"
    (host / "ledger.url").write_bytes(f"\ufeff{url}\r\n\r\n".encode())
    assert f"Ledger: on PostgreSQL, at {name}\n" in run("status", "--data", host).stdout
    execute(url, "UPDATE entries SET body = body || ' '::bytea")
    report = json.loads(run("audit", "--data", host, "--json", status=1).stdout)
    paths = {failure["path"] for failure in report["failures"]}
    assert name in paths and not any(path.endswith("ledger.db") for path in paths)


@pytest.mark.parametrize("fault", ["refused", "no extra", "bad URL", "no URL"])
def test_a_ledger_that_cannot_be_used_stops_no_indexing(host, url, home, fault, monkeypatch):
    talk(home, "quokka")
    with monkeypatch.context() as patch:
        if fault == "no extra":
            patch.setitem(sys.modules, "tracekeep.ledger.storage.postgres.store", None)
        else:
            texts = {"refused": url.replace(PASSWORD, "wrong"), "bad URL": f"{url}?nonsense"}
            (host / "ledger.url").write_text(texts.get(fault, "junk"))
        shown = run("sync", "--data", host, status=1).output
        assert "not yet sealed" in shown and "ledger.db" not in shown and PASSWORD not in shown
        assert "quokka" in run("search", "quokka", "--data", host).stdout
        assert "on PostgreSQL" in run("status", "--data", host).stdout
        # The ledger may hold a published copy that the index has not seen.
        run("forget", "--data", host, "--yes", "--older-than", "2100-01-01", status=1)
        assert "quokka" in run("search", "quokka", "--data", host).stdout
    for command in (("ledger", "attach", url), ("sync",), ("audit",)):
        run(*command, "--data", host)


def test_a_question_does_not_wait_for_a_locked_database(host, url, home):
    talk(home, "quokka")
    with psycopg.connect(url) as rewriting, History(host) as history:
        rewriting.execute("LOCK tracekeep.entries")
        assert history.freshness().behind
        [failure] = history.catch_up().failed
        assert "has not answered" in failure.problem
        assert "quokka" in run("search", "quokka", "--data", host).stdout


def test_hosts_that_were_given_the_url_file_seal_apart(data, home, tmp_path):
    talk(home, "first words")
    run("sync", "--data", data)
    other = tmp_path / "other"
    other.mkdir()
    for name in ("ledger.url", "postgres.key"):
        shutil.copy(data / name, other)
    talk(home, "later words")
    run("sync", "--data", other)
    for folder in (data, other):
        run("audit", "--data", folder)


def test_attach_leaves_no_seals_behind(host, url, cluster):
    other = cluster.new_database()
    assert "another ledger" in run("ledger", "attach", other, "--data", host, status=1).stderr
    run("ledger", "attach", f"{url}?application_name=renamed", "--data", host)
    run("audit", "--data", host)
    with LedgerAdmin(url) as admin, pytest.raises(InvalidInputError, match="on a data folder"):
        admin.move(other)


def test_a_restored_host_cannot_fork_the_ledger_and_rejoins_it(host, url, home, tmp_path):
    backup, restored = tmp_path / "backup", tmp_path / "restored"
    with Ledger(host) as ledger:
        chain(ledger, 2)
        run("backup", backup, "--data", host)
        chain(ledger, 1)
    run("import", backup, "--data", restored)
    with Ledger(restored) as ledger, pytest.raises(SigningKeyError, match="ledger attach"):
        ledger.append(thought())
    run("ledger", "attach", url, "--data", restored)
    shutil.copy(host / "postgres.key", restored)
    talk(home, "later words")
    run("sync", home, "--data", restored)
    run("audit", "--data", restored)
    with Ledger(restored) as ledger:
        assert ledger.append(thought()).sequence == 3


def test_a_copy_that_has_gone_its_own_way_cannot_rejoin(host, url, tmp_path):
    copy = tmp_path / "copy"
    with Ledger(host) as ledger:
        chain(ledger, 1)
        run("backup", "--key", copy, "--data", host)
        chain(ledger, 1)
    with Ledger(copy) as ledger:
        chain(ledger, 1)
    assert "of its own" in run("ledger", "attach", url, "--data", copy, status=1).stderr


def test_a_sync_takes_another_hosts_erasure_out_of_the_frozen_file(url, tmp_path):
    moved = tmp_path / "moved"
    with Ledger(moved) as ledger:
        ids = chain(ledger, 2, prompt="a secret")
    run("ledger", "move", url, "--data", moved)
    run("sync", "--data", moved)
    for doomed, left in ((ids[:1], True), (ids[1:], False)):
        with LedgerAdmin(url, key_file=moved / "postgres.key") as elsewhere:
            elsewhere.erase(doomed)
        run("sync", "--data", moved)
        assert bool(files_holding(moved, "a secret")) == left
