"""Run the SQL in Trace Index's own manual on its index and on ours, and compare the results.

The statements come from the installed program, and any more from files named on the command line.
Each runs unchanged. Most name a placeholder, such as Session 1, so each runs a second time with
things that the corpus has.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import peers

from tracekeep import History, TracekeepError

STATEMENTS = re.compile(r"```sql\n(.*?)```|<<'SQL'\n(.*?)\nSQL|query run \\\n\s*\"(.*?)\"\n", re.S)
# Opaque ids differ between any two indexes, and fingerprints are another hash.
OPAQUE = re.compile(r"(?<!native)_ids?$|^(fingerprint|semantic|end|\w+_from)$").search
PLACEHOLDERS = {
    r"(?<=session_id = )1\b|(?<=session_id IN \()1, 2": "session_id",
    r"(?<=loop_id = )1\b": "loop_id",
    r"(?<=item_id = )\d+|(?<=VALUES \()123": "item_id",
    r"(?<=record_id = )\d+": "record_id",
    r"/path/to/project": "working_directory",
}
TEXTS = {"needle phrase": "go test", "package-name": "git-sync", "publish failed": "ests pass"}


class Peer:
    def __init__(self, folder):
        self.environment = peers.environment(folder, folder)

    def run(self, *arguments, sql=None):
        command = peers.offline([peers.TRACE_INDEX, *arguments])
        done = subprocess.run(
            command, input=sql, env=self.environment, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(done.stderr.strip())
        return done.stdout

    def statements(self):
        for topic in json.loads(self.run("docs", "list"))["data"]["topics"]:
            found = STATEMENTS.findall(self.run("docs", "get", topic["name"]))
            for number, groups in enumerate(found, 1):
                yield f"{topic['name']} {number}", "".join(groups)

    def rows(self, sql):
        bounds = ("--limit", "10000", "--max-output-bytes", str(16 << 20))
        return json.loads(self.run("query", "run", "--stdin", *bounds, sql=sql))["data"]["rows"]


def examples(rows, native_id):
    """The ids, in one index, of a Session's first request."""
    return rows(
        "SELECT session_id, loop_id, item_id, record_ids ->> 0 AS record_id, working_directory"
        f" FROM items JOIN sessions USING (session_id) WHERE native_id = '{native_id}'"
        " AND semantic ->> 'role' = 'human.request' ORDER BY item_id LIMIT 1"
    )[0]


def filled_in(sql, example):
    for pattern, name in PLACEHOLDERS.items():
        sql = re.sub(pattern, lambda _, name=name: str(example[name]), sql)
    for placeholder, text in TEXTS.items():
        sql = sql.replace(placeholder, text)
    return sql


def comparable(rows):
    return Counter(str({k: v for k, v in sorted(row.items()) if not OPAQUE(k)}) for row in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="more SQL, one statement in each")
    parser.add_argument("--show", action="store_true", help="print a differing row of each side")
    options = parser.parse_args()
    if not peers.TRACE_INDEX.exists():
        sys.exit("Trace Index is not installed. See `make peers`.")
    folders, failures = [peers.PUBLIC / name for name in peers.FOLDERS], 0
    with tempfile.TemporaryDirectory() as folder, History(Path(folder, "ours")) as history:
        peer = Peer(folder)
        peer.run("index", "sync", "--progress", "off", *folders)
        command = [peers.TRACEKEEP, "sync", *folders]
        environment = peers.environment(folder, history.folder)
        subprocess.run(command, env=environment, check=True, capture_output=True)

        def ours(sql):
            return history.sql(sql, limit=0).rows

        native_id = peer.rows(
            "SELECT s.native_id FROM sessions AS s JOIN loops USING (session_id)"
            " WHERE runtime = 'claude' GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 1"
        )[0]["native_id"]
        their_ids, our_ids = examples(peer.rows, native_id), examples(ours, native_id)
        statements = [*peer.statements(), *((p.stem, p.read_text()) for p in options.files)]
        print(f"{'':30} {'theirs':>7} {'ours':>7} {'same':>7} {'our s':>6}")
        for name, sql in statements:
            try:
                ours(sql)
                started = time.perf_counter()
                mine = comparable(ours(filled_in(sql, our_ids)))
                seconds = time.perf_counter() - started
            except TracekeepError as error:
                failures += 1
                print(f"{name:30} FAILS: {error}")
                continue
            try:
                theirs = comparable(peer.rows(filled_in(sql, their_ids)))
            except RuntimeError as error:
                print(
                    f"{name:30} {'fails':>7} {mine.total():7} {'':7} {seconds:6.2f} {error!s:.40}"
                )
                continue
            same = (theirs & mine).total()
            print(f"{name:30} {theirs.total():7} {mine.total():7} {same:7} {seconds:6.2f}")
            for side, rows in (("theirs", theirs - mine), ("ours", mine - theirs)):
                for row in list(rows)[: options.show]:
                    print(f"    only {side}: {row[:260]}")
    print(f"{len(statements) - failures} of {len(statements)} statements run unchanged.")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
