"""Bytes a second of each runtime's cold sync, on the public corpus grown to the same size."""

import argparse
import itertools
import json
import re
import shutil
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

import peers
from measure import files_in, run, size_of, warm

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from builders import OpenCode

FOLDERS = {
    "claude": ".claude",
    "claude, small": ".claude",
    "antigravity": ".gemini/antigravity-cli",
    "copilot": ".copilot",
    "cursor": ".cursor",
    "gemini": ".gemini/tmp",
    "opencode export": "opencode-export",
}
# The other runtimes' published Sessions are mostly this small, and every file has its cost.
SMALL_BYTES = 20_000
IDS = re.compile(
    rb"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{7})[0-9a-f]{5}|\b((?:ses|msg|prt)_\w{15,21})\w{5}\b"
    rb"|\b(a(?:[0-9a-f]{11}|[0-9a-f]))[0-9a-f]{5}\b"  # Claude Code's subagents
)
CREATED = re.compile(rb'("(?:created|completed)": ?)(\d{13})')


def distinct(data, copy):
    """With ids and times of its own, so that it is neither the same Session nor a fork."""
    data = IDS.sub(lambda found: b"%s%05x" % (found[found.lastindex], copy), data)
    return CREATED.sub(lambda found: b"%s%d" % (found[1], int(found[2]) + copy), data)


def grow_files(folder, home, size, small):
    files = [
        (path.relative_to(peers.PUBLIC), path.read_bytes())
        for path in files_in(peers.PUBLIC / folder)
    ]
    files = [(name, data) for name, data in files if not small or len(data) < SMALL_BYTES]
    for copy in itertools.count():
        for name, data in files:
            path = home / distinct(bytes(name), copy).decode()
            path = path.with_stem(f"{path.stem}-{copy}") if path.exists() else path
            path.parent.mkdir(parents=True, exist_ok=True)
            size -= path.write_bytes(distinct(data, copy))
        if size <= 0:
            return


def grow_database(exports, home):
    with closing(OpenCode(0).connect(home)) as db:
        db.execute("PRAGMA synchronous = OFF")
        for path in files_in(exports):
            export, session = json.loads(path.read_bytes()), OpenCode(0)
            session.id, session.created = export["info"]["id"], export["info"]["time"]["created"]
            session.lines = export["messages"]
            session.save(db)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=100, help="for each runtime")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder to grow the inputs in, and reuse")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data")
        homes = {name: (options.keep or Path(folder)) / name for name in [*FOLDERS, "opencode"]}
        if not homes["opencode"].exists():
            for name, origin in FOLDERS.items():
                grow_files(origin, homes[name], options.megabytes * 10**6, name.endswith("small"))
            grow_database(homes["opencode export"], homes["opencode"])
        speeds = {name: [] for name in homes}
        for _, (name, home) in itertools.product(range(options.rounds), homes.items()):
            shutil.rmtree(data, ignore_errors=True)
            warm(home)
            command = [sys.executable, "-m", "tracekeep", "--data", data, "sync", home]
            speeds[name].append(size_of(home) / 1e6 / run(command, {"HOME": folder}).seconds)
        for name, home in homes.items() if options.rounds else ():
            speed = median(speeds[name])
            print(
                f"{name:16} {len(files_in(home)):7,} files {speed:6.1f} MB/s {speed / median(speeds['claude']):5.2f}x"
            )


if __name__ == "__main__":
    main()
