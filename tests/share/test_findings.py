"""The file in which masking keeps where it has found secrets."""

import os
import random
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import apsw
import pytest
from builders import Claude
from msgspec import msgpack
from support.planted import password
from support.queries import files_under
from support.remains import files_holding
from support.waiting import eventually

import tracekeep
from tracekeep.api.refresher import Refresher
from tracekeep.compression import decompress

PASSWORD = password(random.Random(0))
PLAIN_USER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
FINDING_ZEBRAS = """
_earlier = _matches
def _matches(data, whole=True):
    at = data.find(b"zebra-41-crossing")
    return _earlier(data, whole) + [(at, at + 17, True, "zebra")] * (at >= 0)
"""


@pytest.fixture
def kept(synced):
    """The file's path, for a history in which only a subagent gives the password away."""
    parent = Claude(1).ask(f"try {PASSWORD} or zebra-41-crossing")
    child = parent.delegate("look", "seen").answer(f"DB_PASSWORD={PASSWORD}")
    return synced(parent, child).folder / "findings.db"


def exported(*before, **variables):
    """By a new process, which remembers nothing."""
    command = [*before, sys.executable, "-m", "tracekeep", "export", "--all", "--no-subagents"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 0, done.stderr
    assert "try [masked:assigned-password] or" in done.stdout
    return done.stdout


def test_it_holds_no_secret_and_no_store_is_written(kept, masked):
    def stores():
        return {k: v for k, v in files_under(kept.parent).items() if k.suffix in (".db", ".db-wal")}

    before = stores()
    masked.search("try")
    written = kept.read_bytes()
    assert stores() == before | {Path(kept.name): written}
    assert kept.name not in files_holding(kept.parent, PASSWORD)
    assert kept.stat().st_mode & 0o077 == 0
    exported()
    assert kept.read_bytes() == written  # Nothing was searched again.


def test_forgetting_removes_it(kept, history, masked):
    masked.search("try")
    assert history.forget(secret=PASSWORD).failed == []
    assert not kept.exists()
    assert masked.search("seen").hits
    assert files_holding(kept.parent, PASSWORD) == set()


@pytest.mark.parametrize("is_there", [False, True])
def test_a_read_only_folder_is_masked_too(is_there, kept, synced, masked):
    if is_there:
        masked.search("try")
    synced(Claude(2).turn("more", "work"))
    for path in (*kept.parent.iterdir(), kept.parent):
        path.chmod(0o500)
    exported(*PLAIN_USER)
    assert kept.exists() == is_there


def test_damage_to_it_unmasks_nothing(kept):
    expected, sound, chance = exported(), kept.read_bytes(), random.Random(0)
    rows = sound.index(b"\x28\xb5\x2f\xfd")
    flipped = bytearray(sound)
    for at in chance.sample(range(rows, len(sound)), 12):
        flipped[at] ^= 1
    for damaged in (flipped, sound[: len(sound) // 2], b"no database" * 99):
        kept.write_bytes(damaged)
        assert exported() == expected
    assert not kept.exists() or kept.read_bytes().startswith(b"SQLite")


def test_a_new_rule_applies_to_what_was_searched_before(kept, tmp_path):
    assert "zebra-41-crossing" in exported()
    package = shutil.copytree(Path(tracekeep.__file__).parent, tmp_path / "newer/tracekeep")
    with (package / "secrets/rules.yaml").open("a") as rules:
        rules.write(
            "\n  - id: custom.zebra\n    name: A zebra\n    pattern: '(zebra-[0-9]+-crossing)'\n"
            "    confidence: medium\n"
        )
    assert "or [masked:zebra]" in exported(PYTHONPATH=str(package.parent))


# It loads the package, lets a command change the package's files, and only then exports.
OUTLIVING_AN_UPGRADE = """
import io, subprocess, sys, tracekeep
history = tracekeep.History(masked=True)
subprocess.run(sys.argv[1:], check=True)
history.export(all=True, to=io.BytesIO())
"""


def test_a_process_that_outlives_an_upgrade_hides_nothing_from_the_new_release(kept, tmp_path):
    package = shutil.copytree(Path(tracekeep.__file__).parent, tmp_path / "newer/tracekeep")
    newer = tmp_path / "detection.py"
    newer.write_text((package / "secrets/detection.py").read_text() + FINDING_ZEBRAS)
    upgrade = ["cp", newer, package / "secrets/detection.py"]
    variables = {"PYTHONPATH": str(package.parent)}
    command = [sys.executable, "-c", OUTLIVING_AN_UPGRADE, *upgrade]
    subprocess.run(command, check=True, env=os.environ | variables)
    assert kept.exists()
    assert "or [masked:zebra]" in exported(**variables)


def test_it_has_no_hash_that_would_confirm_a_guess(synced, masked):
    """Beside the digest of a whole part, all that it says is where to look."""
    synced(Claude(1).turn("which", f"DB_PASSWORD={PASSWORD}"))
    masked.search("which")
    with closing(apsw.Connection(str(masked.folder / "findings.db"))) as db:
        rows = [
            msgpack.decode(decompress(data)) for (data,) in db.execute("SELECT data FROM parts")
        ]
    assert sorted(places for _digest, places in rows) == [[], [1], [1]]


def test_a_server_searches_ahead_of_the_questions(kept, history):
    with Refresher(history):
        eventually(lambda: kept.exists() and b"frame" in kept.read_bytes())
    exported()
