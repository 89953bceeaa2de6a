"""Damage to the archive is found, named, contained and mended."""

import base64
import json
import os
import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from builders import Claude, Codex, OpenCode, Pi
from support import damage
from support.queries import contents, files_under, rows

from tracekeep import DamagedError, History, TracekeepError
from tracekeep.evidence import stamp
from tracekeep.evidence.store import Evidence

FIRST_RELEASE = Path(__file__).parents[1] / "formats" / "0.1.0"
IDS = "SELECT record_id, fingerprint, status FROM records"


def noise(seed, size):
    return random.Random(seed).randbytes(size).hex(" ", 4)


@pytest.fixture
def traces(synced):
    """Enough for `frames` to have several leaves, and overflow pages."""
    made = [
        (Claude, Codex, Pi)[seed % 3](seed).turn(f"Ask {seed}", "Done", "ls", noise(seed, size))
        for seed, size in enumerate([3000] * 14 + [40_000] * 2)
    ]
    synced(*made).close()
    return made


@pytest.fixture
def archive(history):
    return history.folder / "evidence.db"


@pytest.fixture
def deleted(traces, home):
    """The files as they were. The archive then has the only copy."""
    files = files_under(home)
    for folder in home.iterdir():
        shutil.rmtree(folder)
    return files


def restored(history, tmp_path):
    shutil.rmtree(tmp_path / "out", ignore_errors=True)
    report = history.restore(all=True, to=tmp_path / "out")
    return files_under(tmp_path / "out"), report


def test_a_flipped_bit_is_named_and_no_altered_byte_leaves(traces, deleted, history, cli, tmp_path):
    hit = traces[0]
    before = cli("export", hit.id).stdout
    damage.flip_frame(history.folder, hit.id)
    for command in ("audit", "rebuild", "sync", "secrets"):
        said = cli(command, code=1).output
        assert "evidence.db" in said and hit.id in said and "malformed" not in said
    assert cli("export", hit.id).stdout == before  # The index had the last copy, and keeps it.
    assert hit.id in cli("prove", hit.id, "-o", tmp_path / "proof", code=1).stderr
    assert [hit.id in each.problem for each in history.status().damaged] == [True]


def test_an_index_derived_from_damage_says_what_it_lacks(traces, deleted, history, cli):
    hit = traces[0]
    damage.flip_frame(history.folder, hit.id)
    (history.folder / "index.db").unlink()
    cli("sync", code=1)
    assert history.sessions(limit=0).total == len(traces)
    assert "Answers lack some of 1 file" in cli("usage").stderr
    assert hit.id in cli("export", hit.id, code=1).stderr
    assert cli("export", traces[1].id).stdout
    (lost, *_) = rows(history, "SELECT record_id FROM records WHERE status = 'damaged'")[0]
    with pytest.raises(DamagedError, match=hit.id):
        history.record(lost)


def test_the_sound_lines_of_a_damaged_file_are_restored_on_request(synced, home, cli, tmp_path):
    trace = Pi(1)
    for turn in range(200):
        trace.turn(f"Ask {turn}", noise(turn, 1000))
    history = synced(trace)
    (home / trace.place()).unlink()
    damage.flip_frame(history.folder, trace.id)
    assert trace.id in cli("restore", "--all", "--to", tmp_path / "out", code=1).stderr
    assert files_under(tmp_path / "out") == {}
    (file,) = history.restore(all=True, to=tmp_path / "out", partial=True).written
    lines = enumerate(trace.data().splitlines(keepends=True), 1)
    assert Path(file.path).read_bytes() == b"".join(x for n, x in lines if n not in file.holes)
    assert 0 < len(file.holes) < len(trace.lines) * 0.7


def test_no_page_but_those_of_the_bytes_costs_anything(traces, deleted, history, archive, tmp_path):
    history.sync()
    sound, ids = archive.read_bytes(), rows(history, IDS)
    tables = ("sqlite_schema", "store", "sessions", "sources", "paths", "generations", "runs")
    pages = [damage.pages_of(archive, name)[0] for name in (*tables, "sealed", "spare_frames")]
    for page in [*pages, *damage.pages_of(archive, "frames", "internal")]:
        archive.write_bytes(sound)
        damage.zero_page(archive, page)
        files, report = restored(history, tmp_path)
        assert (files, report.failed) == (deleted, [])
        assert (history.sync().failed, history.audit().ok, rows(history, IDS)) == ([], True, ids)


@pytest.mark.parametrize("kind", ["leaf", "overflow"])
def test_a_zeroed_page_costs_only_its_records(kind, traces, deleted, history, archive, tmp_path):
    before = contents(history)
    damage.zero_page(archive, damage.pages_of(archive, "frames", kind)[0])
    files, report = restored(history, tmp_path)
    assert files.items() < deleted.items()
    assert len(files) + len(report.failed) == len(traces)
    assert 1 <= len(report.failed) <= (4 if kind == "leaf" else 1)
    assert len(history.rebuild().failed) == len(report.failed)
    assert contents(history) == before


@pytest.mark.parametrize("way", ["sync", "moved file", "backup", "other machine"])
@pytest.mark.parametrize("harm", ["bit", "leaf", "edit"])
def test_mending_gives_the_same_ids_and_a_clean_audit(
    harm, way, traces, history, archive, home, tmp_path
):
    files, ids = files_under(home), rows(history, IDS)
    history.backup(tmp_path / "backup")
    with History(tmp_path / "other machine") as other:
        other.sync(home)
    if harm == "bit":
        damage.flip_frame(history.folder, traces[0].id)
    elif harm == "leaf":
        damage.zero_page(archive, damage.pages_of(archive, "frames", "leaf")[0])
    else:
        damage.with_plain_sqlite(archive, "UPDATE frames SET data = x'00' WHERE rowid = 1")
    (history.folder / "index.db").unlink()
    if way == "sync":
        report = history.sync()
    else:
        home.rename(tmp_path / "moved file")
        assert history.sync().failed
        source = tmp_path / way
        report = history.sync(source) if way == "moved file" else history.import_archive(source)
    assert (report.failed, report.mended > 0, report.records) == ([], True, 0)
    assert (history.audit().failures, rows(history, IDS)) == ([], ids)
    assert restored(history, tmp_path)[0] == files


def test_a_databases_rows_and_a_shared_image_are_mended_too(synced, archive, home):
    image = base64.b64encode(random.Random(1).randbytes(30_000)).decode()
    block = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": image},
    }
    rows_of = OpenCode(1).turn("Ask", noise(1, 2000))
    history = synced(rows_of, Claude(2).user([block]), Claude(3).user([block]))
    before = contents(history)
    damage.flip_frame(history.folder, rows_of.id)
    damage.zero_page(archive, damage.pages_of(archive, "large_values", "overflow")[0])
    report = history.rebuild()
    assert (report.failed, report.mended > 2, history.audit().ok) == ([], True, True)
    assert contents(history) == before


def test_mending_brings_back_nothing_forgotten(traces, deleted, history, tmp_path):
    history.backup(tmp_path / "backup")
    history.forget(secret="Ask 0")
    history.forget(traces[1].id)
    damage.flip_frame(history.folder, traces[0].id)
    assert history.import_archive(tmp_path / "backup").failed == []
    assert (history.search('"Ask 0" OR "Ask 1"').hits, history.audit().failures) == ([], [])


def test_rot_that_leaves_the_files_times_is_mended_once_anything_meets_it(
    traces, history, monkeypatch, tmp_path
):
    monkeypatch.setattr(stamp, "signature", lambda _stat: "as it was")
    history.sync()
    damage.flip_frame(history.folder, traces[-1].id)
    assert history.sync().mended == 0
    assert not history.audit().ok
    assert history.sync().mended
    damage.flip_frame(history.folder, traces[-2].id)
    monkeypatch.setattr(stamp, "_CHECK_SECONDS", -1)  # A week later.
    assert history.sync().mended
    assert history.audit().ok


def test_a_loss_fails_every_sync_until_it_is_accepted(traces, deleted, history, cli):
    damage.flip_frame(history.folder, traces[0].id)
    cli("sync", code=1)
    cli("sync", code=1)
    cli("audit", "--accept-all")
    cli("sync")


def test_another_program_that_folds_the_log_in_costs_nothing(traces, history, archive, synced):
    """It writes those pages without checksums."""
    with Evidence(history.folder):  # While a reader is there, the log stays as it is.
        synced(traces[0].turn("More", "Yes"))
    damage.with_plain_sqlite(archive, "PRAGMA wal_checkpoint(TRUNCATE)")
    report = history.sync()
    assert (report.repaired, report.failed, history.audit().ok) == (True, [], True)


def test_what_a_repair_cannot_bring_along_is_set_aside_and_comes_back_from_a_backup(
    traces, deleted, history, archive, tmp_path, cli
):
    ids = rows(history, IDS)
    history.backup(tmp_path / "backup")
    for table in ("runs", "spare_runs"):
        damage.with_plain_sqlite(archive, f"DELETE FROM {table} WHERE generation_id = 1")
    (failure,) = history.sync().failed
    assert Path(failure.path).parent == history.folder
    assert len(restored(history, tmp_path)[0]) == len(traces) - 1
    cli("backup", tmp_path / "backup", code=1)
    assert history.import_archive(tmp_path / "backup").mended
    Path(failure.path).unlink()
    assert (history.sync().failed, history.audit().ok, rows(history, IDS)) == ([], True, ids)
    assert restored(history, tmp_path)[0] == deleted


def test_a_file_cut_short_keeps_its_start(traces, deleted, history, archive, tmp_path):
    archive.write_bytes(archive.read_bytes()[: -3 * 16384 - 100])
    files, report = restored(history, tmp_path)
    assert files.items() < deleted.items() and len(files) >= len(traces) - 3 and report.failed


@pytest.mark.parametrize("syncs_first", [True, False])
def test_a_backup_mends_a_file_cut_short_and_is_never_made_worse_by_it(
    syncs_first, synced, history, archive, home, tmp_path
):
    for batch in range(4):
        synced(*(Claude(f"{batch} {n}").turn("Ask", noise(n, 6000)) for n in range(40)))
    files, ids, calls = files_under(home), rows(history, IDS), history.usage().total.calls
    history.backup(tmp_path / "backup")
    history.close()
    shutil.rmtree(home)
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size * 6 // 10])
    if syncs_first:
        assert history.sync().failed
        history.forget(history.sessions(limit=0).sessions[0].native_id, dry_run=True)
        assert (history.rebuild().failed != [], history.usage().total.calls) == (True, calls)
        next(history.folder.glob("*.damaged")).unlink()
        assert history.backup(tmp_path / "backup").failed
    history.import_archive(tmp_path / "backup")
    for aside in history.folder.glob("*.damaged"):
        aside.unlink()
    assert (history.sync().failed, history.audit().failures, rows(history, IDS)) == ([], [], ids)
    assert restored(history, tmp_path)[0] == files


def test_an_archive_that_its_log_has_rolled_back_stops_the_sync(traces, history, synced, home, cli):
    later = Pi("later").turn("Only here", "Yes")
    with Evidence(history.folder):  # While a reader is there, the commit stays in the log.
        synced(later)
    (home / later.place()).unlink()
    damage.flip(history.folder / "evidence.db-wal", 5000)
    (history.folder / "evidence.db-shm").unlink()
    assert "lacks history that the index has" in cli("sync", code=1).stderr
    assert history.status().damaged and "Only here" in cli("export", later.id).stdout
    cli("sync", "--start-over")
    assert history.sessions(limit=0).total == len(traces)


def test_a_write_that_the_disk_dropped_is_not_repaired_in_silence(traces, history, archive):
    history.set_metadata(traces[0].id, "1")
    (page,) = damage.pages_of(archive, "spare_session_metadata")
    stale = archive.read_bytes()[(page - 1) * 16384 : page * 16384]
    history.set_metadata(traces[0].id, "2")
    damage.overwrite(archive, (page - 1) * 16384, stale)
    assert [Path(each.path).suffix for each in history.sync().failed] == [".damaged"]


def test_no_piece_of_a_mended_record_outlives_its_forgetting(synced, archive):
    trace = Pi(1).turn("Go", noise(1, 8_500_000))
    history = synced(trace, Pi(2).turn("Stay", "Yes"))
    damage.zero_page(archive, damage.pages_of(archive, "large_values", "overflow")[9])
    assert history.sync().mended == 1
    history.forget(trace.id)
    assert archive.stat().st_size < 1_500_000


@pytest.mark.parametrize("seed", range(int(os.environ.get("DAMAGES", 6))))
def test_no_bit_flipped_before_the_upgrade_makes_a_backup_fail(seed, tmp_path, cli):
    """Format 1 has no checksums: a changed name or path cannot be seen, and is not looked for."""
    folder = shutil.copytree(FIRST_RELEASE / "data", tmp_path / "data")
    cli("backup", tmp_path / "backup")
    chance, path = random.Random(seed), folder / "evidence.db"
    table = ("runs", "journal", "sealed", "generations", "sources", "store")[seed % 6]
    start = (damage.pages_of(path, table)[0] - 1) * 16384
    page = path.read_bytes()[start : start + 16384]
    damage.flip(
        path, start + chance.choice([n for n, b in enumerate(page) if b]), chance.randrange(8)
    )
    with History(folder) as history, History(tmp_path / "new") as new:
        with suppress(TracekeepError):
            history.backup(tmp_path / "backup")
        history.sync()
        new.import_archive(tmp_path / "backup")
        assert new.audit().ok
        assert len(restored(new, tmp_path)[0]) == len(files_under(FIRST_RELEASE / "restored"))


def test_junk_in_its_place_is_refused_untouched(traces, history, archive, cli):
    archive.write_bytes(b"junk" * 9999)
    assert "import BACKUP" in cli("sync", code=1).stderr
    assert archive.read_bytes() == b"junk" * 9999
    assert len(json.loads(cli("sessions", "--json").stdout)["sessions"]) == len(traces)


@pytest.mark.parametrize("column", ["data", "fingerprints", "sizes", "salts", "page"])
def test_damage_done_before_the_upgrade_is_found_and_mended(column, tmp_path, cli):
    folder = shutil.copytree(FIRST_RELEASE / "data", tmp_path / "data")
    hit = next((FIRST_RELEASE / "restored/.codex").rglob("*.jsonl")).stem[-36:]
    if column == "page":
        damage.zero_page(
            folder / "evidence.db", damage.pages_of(folder / "evidence.db", "frames", "leaf")[0]
        )
    else:
        damage.flip_in(folder / "evidence.db", damage.frame_of(folder, hit, column))
    with History(folder) as history:
        assert not history.audit().ok
        files, report = restored(history, tmp_path)
        assert files.items() <= files_under(FIRST_RELEASE / "restored").items()
        assert bool(report.failed) == (column in ("data", "page"))
        good = shutil.copytree(FIRST_RELEASE / "data", tmp_path / "good")
        assert history.import_archive(good).failed == []
        assert history.audit().failures == []
        assert restored(history, tmp_path)[0] == files_under(FIRST_RELEASE / "restored")
