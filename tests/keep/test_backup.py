"""A backup never becomes worse, a kill leaves nothing behind, and a lost store is not begun anew."""

import json
import random
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from builders import Claude, Pi
from support import damage
from support.queries import files_under, one, rows

from tracekeep import History, Ledger, MissingStoreError

FIRST_RELEASE = Path(__file__).parents[1] / "formats" / "0.1.0"
# Runs a command, and dies without a word at the Nth time that it renames or removes a file.
KILLED = """
import os, sys
from tracekeep.cli.main import main
left = int(sys.argv.pop(1))
def hook(event, arguments):
    global left
    if event in ("os.rename", "os.remove") and (left := left - 1) < 0:
        os._exit(9)
sys.addaudithook(hook)
main()
"""


def was_killed(step, *arguments):
    done = subprocess.run([sys.executable, "-c", KILLED, str(step), *map(str, arguments)])
    assert done.returncode in (0, 9)
    return bool(done.returncode)


def drafts_in(*folders):
    patterns = (".partial-*", ".restoring-*", ".repairing-*", "*.tmp", "drafts-*")
    return [path for folder in folders for each in patterns for path in folder.rglob(each)]


@pytest.fixture
def traces(synced):
    made = [Claude(n).turn(f"Ask {n}", random.Random(n).randbytes(9000).hex(" ")) for n in range(3)]
    synced(*made).close()
    return made


@pytest.fixture
def backup(traces, history, tmp_path):
    history.backup(tmp_path / "backup")
    return tmp_path / "backup"


def held_by(backup, tmp_path):
    """What a new machine would get from it."""
    shutil.rmtree(tmp_path / "new", ignore_errors=True)
    with History(tmp_path / "new" / "data") as new:
        assert new.import_archive(backup).failed == []
        assert (new.restore(all=True, to=tmp_path / "new" / "out").failed, new.audit().ok) == (
            [],
            True,
        )
    return files_under(tmp_path / "new" / "out")


def test_a_damaged_archive_adds_to_its_backup_and_takes_nothing(
    traces, backup, synced, home, cli, tmp_path
):
    history = synced(Pi(9).turn("Later", "Yes"))
    files = files_under(home)
    shutil.rmtree(home)
    damage.flip_frame(history.folder, traces[0].id)
    for _ in range(2):
        said = cli("backup", backup, code=1).stderr
        assert str(history.folder / "evidence.db") in said and traces[0].id in said
        assert held_by(backup, tmp_path) == files
        history.sync()
    assert not history.status().last_backup.whole
    history.import_archive(backup)
    cli("backup", backup)


@pytest.mark.parametrize("harm", ["body", "page", "header"])
def test_a_damaged_ledger_stops_nothing_else(harm, traces, backup, synced, home, cli, tmp_path):
    with Ledger() as ledger:
        ledger.cycle("ada", "c1").reflecting("A thought that the disk will lose")
    history = synced(Pi(9).turn("Later", "Yes"))
    ledger, good = history.folder / "ledger.db", (backup / "ledger.db").read_bytes()
    if harm == "body":
        damage.flip_in(ledger, b"A thought that the disk will lose")
    else:
        damage.zero_page(ledger, damage.pages_of(ledger, "entries")[0] if harm == "page" else 1)
    assert str(ledger) in cli("backup", backup, code=1).stderr
    assert (backup / "ledger.db").read_bytes() == good
    assert held_by(backup, tmp_path) == files_under(home)
    assert json.loads(cli("secrets", "--json", code=1).stdout)["records"] >= 9
    Pi(10).turn("Latest", "Yes").write(home)
    assert str(ledger) in cli("rebuild", code=1).stderr
    history.sync()
    assert len(history.search("Latest OR thought").hits) == 2
    ledger.rename(tmp_path / "aside")
    assert history.import_archive(backup).ledger
    assert history.audit().ok
    cli("backup", backup)
    assert not (backup / "ledger.db.damaged").exists()


@pytest.mark.parametrize("store", ["evidence.db", "ledger.db"])
def test_a_damaged_backup_is_named_by_import_and_replaced_by_backup(
    store, traces, backup, history, home, cli, tmp_path
):
    if store == "ledger.db":
        damage.flip_in(backup / store, b'"label":"tracekeep.seal"')
    else:
        damage.flip_frame(backup, traces[0].id)
    said = cli("--data", tmp_path / "elsewhere", "import", backup, code=1).stderr
    assert str(backup / store) in said
    with History(tmp_path / "elsewhere") as elsewhere:
        assert elsewhere.search('"Ask 1"').hits
    damage.zero_page(backup / store, 1)
    cli("backup", backup)
    assert held_by(backup, tmp_path) == files_under(home)


def test_restoring_from_an_earlier_releases_backup_leaves_it_as_it_is(cli, tmp_path):
    backup = shutil.copytree(FIRST_RELEASE / "data", tmp_path / "backup")
    (backup / "backup.stamp").write_text("")
    before = (backup / "evidence.db").read_bytes()
    cli("--data", backup, "restore", "--all", "--to", tmp_path / "out")
    assert files_under(tmp_path / "out") == files_under(FIRST_RELEASE / "restored")
    assert (backup / "evidence.db").read_bytes() == before


def test_a_restoring_import_that_was_cut_short_is_finished_by_the_next(backup, tmp_path):
    (tmp_path / "new").mkdir()
    for name in ("ledger.db", "ledger.key"):
        shutil.copy(backup / name, tmp_path / "new")
    with History(tmp_path / "new") as new:
        assert (new.import_archive(backup).ledger, new.audit().failures) == (True, [])


def test_a_newer_backup_is_not_replaced(traces, backup, synced, cli, tmp_path):
    history = synced(Pi(9).turn("Later", "Yes"))
    history.backup(tmp_path / "newer")
    shutil.copy(backup / "evidence.db", history.folder)
    assert "is newer than this archive" in cli("backup", tmp_path / "newer", code=1).stderr


def test_status_says_when_the_last_backup_was_made(traces, history, cli, tmp_path):
    assert "Last backup: none" in cli("status").stdout
    history.backup(tmp_path / "backup")
    last = history.status().last_backup
    assert (last.folder, last.whole) == (str(tmp_path / "backup"), True)
    assert f"to {tmp_path / 'backup'}" in cli("status").stdout


def test_a_full_disk_is_named_and_leaves_the_backup(traces, backup, history):
    before = files_under(backup)

    for size in (60_000, 400_000):

        def limit(size=size):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

        command = [sys.executable, "-m", "tracekeep", "backup", backup]
        done = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True)
        assert (done.returncode, str(backup) in done.stderr, "full" in done.stderr) == (
            1,
            True,
            True,
        )
        assert str(history.folder) not in done.stderr
        assert files_under(backup) == before


def test_a_backup_killed_at_any_step_is_a_backup_still(traces, backup, synced, home, tmp_path):
    earlier, step = files_under(home), 0
    history = synced(Pi(9).turn("Later", "Yes"))
    shutil.copytree(backup, tmp_path / "earlier")
    while was_killed(step, "backup", backup):
        history.sync()
        assert drafts_in(backup, history.folder) == []
        assert held_by(backup, tmp_path) in (earlier, files_under(home))
        assert history.backup(backup).failed == []
        shutil.rmtree(backup)
        shutil.copytree(tmp_path / "earlier", backup)
        step += 3
    assert step > 6


def test_a_killed_restore_leaves_no_draft(traces, history, home, tmp_path):
    out = tmp_path / "out"
    assert was_killed(0, "restore", "--all", "--to", out) and drafts_in(out)
    history.forget(traces[0].id)
    assert drafts_in(out, history.folder) == []
    assert was_killed(0, "restore", "--all", "--to", out)
    assert len(history.restore(all=True, to=out).written) == 2
    assert drafts_in(out, history.folder) == []


def test_an_upgrade_killed_at_any_step_loses_nothing(tmp_path):
    step = 0
    while was_killed(
        step, "--data", shutil.copytree(FIRST_RELEASE / "data", tmp_path / str(step)), "sync"
    ):
        with History(tmp_path / str(step)) as history:
            assert (history.sync().failed, history.audit().ok) == ([], True)
            history.restore(all=True, to=tmp_path / f"out{step}")
        assert files_under(tmp_path / f"out{step}") == files_under(FIRST_RELEASE / "restored")
        assert drafts_in(tmp_path / str(step)) == []
        step += 2
    assert step > 4


def remove(path, how):
    for file in path.parent.glob(f"{path.name}*"):
        file.unlink()
    if how == "emptied":
        path.touch()


@pytest.mark.parametrize("how", ["deleted", "emptied"])
@pytest.mark.parametrize("store", ["evidence.db", "ledger.db"])
def test_a_store_that_has_gone_stops_every_writer(store, how, traces, history, cli, tmp_path):
    remove(history.folder / store, how)
    before = files_under(history.folder)
    for command in (
        ["sync"],
        ["rebuild"],
        ["forget", traces[0].id, "-y"],
        ["backup", tmp_path / "b"],
        ["audit"],
    ):
        said = cli(*command, code=1).stderr
        assert store in said and "import BACKUP" in said and "--start-over" in said
    assert "Ask 0" in cli("export", traces[0].id).stdout
    after = files_under(history.folder)
    changed = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
    assert {name.suffix for name in changed} <= {".db-shm"}


def test_no_agent_begins_a_new_log_in_place_of_a_lost_one(history):
    with Ledger() as ledger:
        ledger.cycle("ada", "c1").reflecting("One")
    remove(history.folder / "ledger.db", "deleted")
    with Ledger() as ledger, pytest.raises(MissingStoreError):
        ledger.cycle("ada", "c1").reflecting("Two")


def test_a_folder_of_the_first_release_misses_its_ledger_too(cli, tmp_path):
    folder = shutil.copytree(FIRST_RELEASE / "data", tmp_path / "data")
    (folder / "ledger.db").unlink()
    assert "ledger.db is missing" in cli("sync", code=1).stderr
    cli("restore", "--all", "--to", tmp_path / "out")
    assert not (folder / "ledger.db").exists()


@pytest.mark.parametrize("way", ["import", "start over"])
@pytest.mark.parametrize("store", ["evidence.db", "ledger.db"])
def test_each_way_on_works_and_reuses_no_record_id(store, way, traces, backup, synced, home, cli):
    later = Pi(9).turn("Later", "Yes")
    history = synced(later)
    used = set(rows(history, "SELECT record_id, fingerprint FROM records"))
    key = cli("ledger", "key").stdout
    (home / later.place()).unlink()
    history.close()
    remove(history.folder / store, "deleted")
    cli(*(["import", backup] if way == "import" else ["sync", "--start-over"]))
    synced(Pi(10).turn("Latest", "Yes"))
    now = set(rows(history, "SELECT record_id, fingerprint FROM records"))
    assert len(dict(used | now)) == len(used | now)
    assert one(history, "SELECT count(*) FROM sessions") == (5 if store == "ledger.db" else 4)
    assert history.audit().ok == (store == "ledger.db")  # Else its ledger shows what is lost.
    assert (cli("ledger", "key").stdout != key) == ((store, way) == ("ledger.db", "start over"))
    assert "no store" in cli("sync", "--start-over", code=1).stderr
