"""Roles, keys, passwords, versions, restores and anchors where hosts share a ledger."""

import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psycopg
import pytest
from ledger.postgres import PASSWORD, execute
from ledger.services.counterparts import timestamp_authority
from ledger.support import chain, new_id, run, serving, thought
from msgspec.structs import replace

from tracekeep import StoreError
from tracekeep.ledger import (
    Anchors,
    BehindAnchorError,
    Ledger,
    LedgerAdmin,
    SigningKeyError,
    Trust,
    verify,
)

MANUAL = Path(__file__).parents[3] / "docs" / "postgres.md"


def test_the_documented_role_appends_and_cannot_change_the_log(url, local, admin):
    role = f"server_{new_id()[:8]}"
    ref = local.put_content("erased, then brought back")
    admin.erase(content=[ref["sha256"]])
    grants = re.search("```sql\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)[1]
    execute(url, grants.replace("tracekeep_server", role).replace("…", PASSWORD))
    limited = url.replace("//owner:", f"//{role}:")
    with Ledger(limited) as ledger, LedgerAdmin(limited) as lesser:
        ids = chain(ledger, 3, prompt=ledger.put_content("erased, then brought back"))
        ledger.update_agent("ada", description="hers")
        lesser.owners.add("acme")
        lesser.owners.rotate_key("acme")
        for act in (lambda: lesser.erase(ids), lesser.rotate_key):
            with pytest.raises(StoreError, match="role that owns"):
                act()
        assert verify(ledger.proof(agent="ada"), local.key()).complete
    columns = {"entries": "body", "checkpoints": "note", "content": "data", "keys": "verifier_key"}
    for table, column in (columns | {"anchors": "note", "erasures": "entry"}).items():
        for sql in ("UPDATE {} SET {} = NULL", "DELETE FROM {}", "TRUNCATE {}", "DROP TABLE {}"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                execute(limited, sql.format(table, column))
    assert "Erased 1 record" in run("ledger", "erase", ids[0], "--ledger", url).stdout
    admin.erase(content=[ref["sha256"]])
    execute(limited, f"SELECT restore_content(1, '{ref['sha256']}', 'other bytes')")
    assert execute(url, f"SELECT data FROM content WHERE sha256 = '{ref['sha256']}'") == [(None,)]


def test_hosts_that_start_together_make_one_schema_and_one_key(cluster, tmp_path):
    url = cluster.new_database()

    def start(number):
        with Ledger(url, key_file=tmp_path / f"{number}.key") as ledger:
            try:
                return ledger.append(thought()).sequence
            except SigningKeyError as error:
                assert "Copy that file here" in str(error)

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(start, range(6)), key=str) == [0, *[None] * 5]
    assert len(execute(url, "SELECT 1 FROM keys")) == len(list(tmp_path.glob("*.key"))) == 1


def test_a_prepared_rotation_stops_no_host(url, local, admin, key_file, tmp_path):
    chain(local, 1)
    with Ledger(url, key_file=shutil.copy(key_file, tmp_path / "other.key")) as other:
        new = admin.prepare_key()
        chain(other, 1)
        shutil.copy(key_file, tmp_path / "other.key")
        admin.rotate_key(new)
        chain(other, 1)
        assert verify(other.proof(agent="ada"), new).records == 3


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://owner:hun-ter2@127.0.0.1:{port}/postgres",
        "postgres://owner@127.0.0.1:{port}/postgres?password=hun-ter2",
        "postgresql://owner:hun@ter2@127.0.0.1:{port}/postgres",
        "postgresql://owner:hun/ter2@127.0.0.1:{port}/postgres",
        "postgresql://owner:hun%ter2@127.0.0.1:{port}/postgres",
        "postgresql://owner:hun-ter2@127.0.0.1:{port}/postgres?nonsense",
        "postgresql://127.0.0.1:hun-ter2/postgres",
        "postgresql+psycopg://owner:hun-ter2@127.0.0.1:{port}/postgres",
    ],
)
def test_no_message_shows_a_password(cluster, url, caplog):
    url = url.format(port=cluster.port)
    for command in (("serve", "--ledger"), ("ledger", "agents", "--url"), ("ledger", "attach")):
        status = 2 if "psycopg" in url and "--ledger" in command else 1
        shown = run(*command, url, status=status).output + caplog.text
        assert "Error" in shown and "hun" not in shown and "ter2" not in shown


def test_a_database_that_cannot_be_used_is_refused_by_cause(cluster, url, local, monkeypatch):
    chain(local, 1)
    execute(url, "UPDATE format SET version = 2")
    assert "newer release" in run("ledger", "agents", status=1).stderr
    latin = cluster.new_database("ENCODING LATIN1 TEMPLATE template0")
    assert "needs UTF8" in run("ledger", "agents", "--ledger", latin, status=1).stderr
    monkeypatch.setitem(sys.modules, "tracekeep.ledger.storage.postgres.store", None)
    assert "extra `postgres`" in run("ledger", "agents", status=1).stderr


def test_a_database_that_went_back_in_time_is_refused_by_every_host(url, local, data):
    chain(local, 2)
    chain(local, 2)
    execute(url, "DELETE FROM entries WHERE position >= 2; DELETE FROM checkpoints WHERE size > 2")
    with Ledger(data) as unaware:
        for ledger in (local, unaware):
            with pytest.raises(BehindAnchorError, match="4 records that were signed"):
                ledger.append(thought())
    new = run("anchor", "new-log").stdout.strip()
    assert local.append(thought()).sequence == 3
    assert verify(local.proof(agent="ada"), new).records == 4


def test_of_several_hosts_one_anchors_and_a_restore_is_noticed(url, local, data, tmp_path):
    chain(local, 2)
    (tmp_path / "tsa").mkdir()
    with timestamp_authority(tmp_path / "tsa") as tsa, Anchors(url) as anchors:
        anchors.add(replace(tsa.endpoint, every=3600))

        def tick(_):
            with Anchors(url) as theirs:
                return len(theirs.anchor_due())

        with ThreadPoolExecutor(4) as pool:
            assert sorted(pool.map(tick, range(4))) == [0, 0, 0, 1]
        trust = Trust(tsa_cert=tsa.root, level="timestamped")
        assert verify(local.proof(agent="ada"), local.key(), trust=trust).ok
    execute(url, "DELETE FROM anchors; DELETE FROM anchor_leaves")
    with Ledger(data) as restarted, pytest.raises(BehindAnchorError):
        restarted.append(thought())


def test_commands_and_pages_follow_the_url(url, tmp_path, monkeypatch):
    folder = tmp_path / "host"
    with Ledger(folder) as embedded:
        embedded.append(thought("stays-embedded"))
    monkeypatch.setenv("TRACEKEEP_DATA", str(folder))
    monkeypatch.setenv("TRACEKEEP_LEDGER", url)
    api_key = run("ledger", "owner", "add", "acme").stdout.strip()
    with serving(folder, "--ledger", url, "--no-sync") as (process, address):
        key, link = (process.stdout.readline().split()[-1] for _ in range(2))
        with Ledger(address, api_key=api_key) as client:
            ack = client.cycle("on-postgres").acting("bet.place", "10 on home")
        # On a fresh machine the first page waits while the rules for secrets are compiled.
        with httpx.Client(follow_redirects=True, timeout=120) as browser:
            browser.get(link)
            for path in ("ledger", f"ledger/{ack.agent_id}"):
                page = browser.get(f"{address}/{path}").text
                assert "on-postgres" in page and "stays-embedded" not in page
    run("prove", ack.record_id, "-o", tmp_path / "proof")
    run("verify", tmp_path / "proof", "--key", key)
    assert "10 on home" in run("ledger", "why", ack.record_id).stdout
    run("score", "on-postgres")
    run("anchor", "list")
    with Ledger(folder) as embedded:
        assert embedded.key() != key and embedded.append(thought("stays-embedded")).sequence == 1
