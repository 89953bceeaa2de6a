"""What Windows and macOS do differently, as far as Linux can be made to do it too."""

import os
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest
from builders import Claude
from ledger.support import thought

from tracekeep import Ledger
from tracekeep.cli.main import MODULES
from tracekeep.ledger.client.spool import Line, Spool
from tracekeep.ledger.client.spooled import Spooled

TEXT = "naïve 数据库 🦓 →"
# click expands arguments only if they come from sys.argv, and only on Windows.
AS_ON_WINDOWS = """
import os, types, click.core
click.core.os = types.SimpleNamespace(**{**vars(os), "name": "nt"})
from tracekeep.cli.main import main
main()
"""


def piped(*arguments, encoding="cp1252", start=("-m", "tracekeep"), code=0):
    done = subprocess.run(
        [sys.executable, *start, *arguments],
        env={**os.environ, "PYTHONIOENCODING": encoding},
        capture_output=True,
    )
    assert done.returncode == code, done.stderr
    return (done.stdout + done.stderr).decode("utf-8")


@pytest.mark.parametrize("encoding", ["cp1252", "cp932"])
def test_piped_output_is_utf8_whatever_the_code_page(synced, encoding):
    synced(Claude(1).turn(TEXT, "ok"))
    for command in (
        ("sessions",),
        ("show", "last"),
        ("search", "naïve"),
        ("sql", f"SELECT '{TEXT}'"),
    ):
        assert "数据库 🦓" in piped(*command, encoding=encoding)
    assert "数据库" in piped("show", "数据库", encoding=encoding, code=1)
    with Ledger() as ledger:
        note = ledger.checkpoint("tracekeep.seals")
    assert piped("ledger", "checkpoint", "tracekeep.seals", encoding=encoding) == note


def test_every_help_can_be_piped():
    program = f"""
from tracekeep.cli.main import main
for name in {[*MODULES]}:
    main([name, "--help"], standalone_mode=False)
"""
    assert piped(encoding="cp437", start=("-c", program)).count("Usage: ") == len(MODULES)


@pytest.mark.skipif(os.name == "nt", reason="it needs a pseudo-terminal")
def test_a_terminal_gets_what_its_encoding_can_show(synced):
    synced(Claude(1).turn(TEXT, "ok"))
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "tracekeep", "sql", f"SELECT '{TEXT}' AS text"]
    environment = {**os.environ, "PYTHONIOENCODING": "latin-1"}
    subprocess.run(command, env=environment, stdout=terminal, check=True)
    assert "naïve ??? ? ?" in os.read(screen, 4096).decode("latin-1")
    os.close(screen)
    os.close(terminal)


def test_on_windows_only_paths_are_expanded(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in (1, 2):
        Claude(number).turn("a", "b").write(tmp_path / "made").rename(home / f"{number}.jsonl")
    start = ("-c", AS_ON_WINDOWS)
    piped("sync", "~/*.jsonl", start=start)
    query = "SELECT count(*) || ' $HOME %HOME% ' || '*' AS said FROM sessions"
    assert "2 $HOME %HOME% *" in piped("sql", query, start=start)
    assert "'*'" in piped("show", "*", start=start, code=1)
    (home / "log.key").write_text(piped("ledger", "key"))
    piped("prove", "last", "-o", "~/session.proof", start=start)
    piped("verify", "~/session.proof", "--key", "~/log.key", start=start)
    assert (home / "session.proof").exists()


@pytest.mark.parametrize("supported", [True, False])
def test_on_macos_the_key_and_the_spool_are_flushed_to_the_drive(tmp_path, monkeypatch, supported):
    fcntl = pytest.importorskip("fcntl")
    folder, flushed = tmp_path / "data", []

    def full_flush(descriptor, command):
        assert command == fcntl.F_FULLFSYNC
        if not supported:
            raise OSError
        flushed.append(("full", os.fstat(descriptor).st_ino))

    with Ledger(folder) as ledger, monkeypatch.context() as patch:
        patch.setattr("tracekeep.drafts.sys", SimpleNamespace(platform="darwin"))
        patch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
        patch.setattr(fcntl, "fcntl", full_flush)
        patch.setattr(os, "fsync", lambda fd: flushed.append(("plain", os.fstat(fd).st_ino)))
        ledger.key()
        with closing(Spool(folder).new_file()) as spool:
            spool.write(Line(1, Spooled.of(thought(schema_version="0.5"))))
            spool.sync()
    kind = "full" if supported else "plain"
    paths = (folder / "ledger.key", folder, spool.path, folder)
    assert flushed == [(kind, path.stat().st_ino) for path in paths]
