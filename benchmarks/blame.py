"""How often `blame --commit` names the right Session, and how long a file's blame takes.

usage: blame.py CLONES [COPIES]

CLONES has a clone of each repository in the shared `commits.tsv`, under the repository's name.
With COPIES, a file is also timed on that many copies of the public corpus; 14 make 1 GB.
"""

import csv
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import peers
from measure import grow

from tracekeep import History
from tracekeep.errors import NotFoundError

QUESTIONS = peers.SHARED / "corpus" / "questions" / "commits.tsv"
# A Session's last line may be a little older than a commit that its user made by hand.
GRACE_MS = 10 * 60_000


def git(clone, *arguments):
    return subprocess.run(["git", *arguments], cwd=clone, check=True, capture_output=True).stdout


def synced(home, data):
    os.environ["HOME"] = os.environ["USERPROFILE"] = str(home)
    history = History(data)
    history.warn_behind = False
    history.sync()
    return history


def last_active(history, native_id):
    try:
        return history.session(native_id).last_active_at or 0
    except NotFoundError:
        return 0


def accuracy(history, clones):
    verdicts = {"trace reaches the commit": Counter(), "trace ends before it": Counter()}
    with QUESTIONS.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    for row in rows:
        clone, right = clones / row["repo"].partition("/")[2], row["sessions"].split(",")
        found = [each.session for each in history.blame_commit(row["commit"], clone).sessions]
        authored = int(git(clone, "log", "-1", "--format=%at", row["commit"])) * 1000
        is_cut = max(last_active(history, each) for each in right) < authored - GRACE_MS
        counts = verdicts["trace ends before it" if is_cut else "trace reaches the commit"]
        verdict = "unknown" if not found else "right" if found[0] in right else "wrong"
        counts.update(["commits", verdict, *["unlabelled"] * bool(set(found) - set(right))])
        if set(found) - set(right) or not (found or is_cut):
            print(f"{verdict}: {row['repo']} {row['commit'][:10]} {found}", file=sys.stderr)
    columns = ("commits", "right", "wrong", "unknown", "unlabelled")
    print("| | Commits | Right | Wrong | Unknown | Also names a Session that is not labelled |")
    print("|---|---:|---:|---:|---:|---:|")
    for name, counts in {**verdicts, "all": sum(verdicts.values(), Counter())}.items():
        print(f"| {name} | {' | '.join(str(counts[each]) for each in columns)} |")


def speed(history, clones):
    """The files nearest to 1,000 lines."""
    files = [
        clone / os.fsdecode(name)
        for clone in sorted(clones.iterdir())
        for name in git(clone, "ls-files", "-z").split(b"\0")[:-1]
    ]
    texts = {path: path.read_bytes() for path in files if path.is_file()}
    lengths = {path: text.count(b"\n") for path, text in texts.items() if b"\0" not in text}
    print("\n| File | Lines | Traced | Own CPU s | git's CPU s |\n|---|---:|---:|---:|---:|")
    for path in sorted(lengths, key=lambda each: abs(lengths[each] - 1000))[:5]:
        own, children = time.process_time(), resource.getrusage(resource.RUSAGE_CHILDREN)
        blame = history.blame(path)
        own, after = time.process_time() - own, resource.getrusage(resource.RUSAGE_CHILDREN)
        gits = sum(after[:2]) - sum(children[:2])
        print(f"| {blame.target} | {blame.lines} | {blame.traced} | {own:.2f} | {gits:.2f} |")


def main(clones, copies="0"):
    clones = Path(clones).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        with synced(peers.PUBLIC, Path(scratch, "public")) as history:
            accuracy(history, clones)
            speed(history, clones)
        if int(copies):
            grow(Path(scratch, "home"), int(copies))
            with synced(Path(scratch, "home"), Path(scratch, "grown")) as history:
                speed(history, clones)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
