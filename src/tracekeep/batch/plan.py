"""The driver's account of which file is in which group. It is on disk, as it can be large."""

from collections.abc import Iterable, Iterator
from itertools import groupby, starmap
from pathlib import Path

from tracekeep.batch.job import InputFile
from tracekeep.batch.receipts import Group, Receipt
from tracekeep.batch.report import MOST_LISTED
from tracekeep.database import connect
from tracekeep.sync.report import FileProblem
from tracekeep.sync.workers import TASK_BYTES

GIVEN_UP = 0
_SCHEMA = """
PRAGMA journal_mode = off;
PRAGMA synchronous = off;
PRAGMA cache_size = -32000;
BEGIN;
CREATE TABLE files (
    digest BLOB NOT NULL UNIQUE,
    name TEXT NOT NULL,
    size INTEGER NOT NULL,
    signature TEXT NOT NULL,
    -- NULL while it waits, and 0 if this run has given it up.
    group_id INTEGER,
    -- If it must be indexed with others, the first of their names.
    bundle TEXT
);
CREATE INDEX files_by_group ON files (group_id);
-- The groups whose rows stand. `part` is its first id, and `position` is in its receipt.
CREATE TABLE groups (group_id INTEGER PRIMARY KEY, part INTEGER, position INTEGER);
CREATE INDEX groups_by_part ON groups (part);
CREATE TABLE parts (part INTEGER PRIMARY KEY, groups INTEGER NOT NULL, size INTEGER NOT NULL);
CREATE TABLE links (link INTEGER, group_id INTEGER, PRIMARY KEY (link, group_id)) WITHOUT ROWID;
CREATE INDEX links_by_group ON links (group_id);
CREATE TABLE problems (failed, path, problem, PRIMARY KEY (failed, path)) WITHOUT ROWID;
CREATE TABLE queue (bundle, name, size, signature);
CREATE TABLE shared (link INTEGER PRIMARY KEY);
CREATE TABLE related (group_id INTEGER PRIMARY KEY);
"""
_REGROUP = """
DELETE FROM related;
INSERT INTO related WITH RECURSIVE reached (link, group_id) AS (SELECT ?, NULL
    UNION SELECT NULL, links.group_id FROM reached JOIN links USING (link)
    UNION SELECT links.link, NULL FROM reached JOIN links USING (group_id))
    SELECT group_id FROM reached WHERE group_id NOT NULL;
UPDATE files SET group_id = NULL, bundle = (SELECT min(name) FROM files WHERE group_id IN related)
    WHERE group_id IN related;
DELETE FROM links WHERE group_id IN related;
DELETE FROM groups WHERE group_id IN related;
"""


class Plan:
    def __init__(self, folder: Path) -> None:
        self._db = connect(folder / "plan.db", write=True)
        self._db.execute(_SCHEMA).fetchall()

    def close(self) -> None:
        self._db.close(force=True)

    def add_files(self, files: Iterable[InputFile]) -> None:
        insert = "INSERT OR IGNORE INTO files (digest, name, size, signature) VALUES (?, ?, ?, ?)"
        for file in files:
            self._db.execute(insert, (file.digest, *file))

    def waiting(self) -> tuple[int, int]:
        """How many files are in no group, and their size."""
        query = "SELECT count(*), coalesce(sum(size), 0) FROM files WHERE group_id IS NULL"
        found: tuple[int, int] = self._db.execute(query).get
        return found

    def accept(self, receipt: Receipt, *, earlier: bool) -> None:
        """Of an `earlier` run's part, only the groups stand that are whole and as they were."""
        db, size = self._db, sum(file.size for file in receipt.files)
        db.execute(
            "INSERT INTO parts VALUES (?, ?, ?)", (receipt.first_id, len(receipt.groups), size)
        )
        for position, group in enumerate(receipt.groups):
            if earlier and not self._stands(group):
                continue
            db.execute("INSERT INTO groups VALUES (NULL, ?, ?)", (receipt.first_id, position))
            group_id = db.last_insert_rowid()
            self.assign(group.files, group_id)
            db.executemany("INSERT INTO links VALUES (?, ?)", [(k, group_id) for k in group.links])

    def _stands(self, group: Group) -> bool:
        query = "SELECT 1 FROM files WHERE digest = ? AND group_id IS NULL"
        return not group.failed and all(self._db.execute(query, (d,)).get for d in group.files)

    def assign(self, digests: list[bytes], group_id: int) -> None:
        update = "UPDATE files SET group_id = ? WHERE digest = ?"
        self._db.executemany(update, [(group_id, digest) for digest in digests])

    def regroup(self) -> None:
        """Dissolve the groups that share a link. Their files wait again, as one bundle."""
        db = self._db
        db.execute(
            "DELETE FROM shared;"
            "INSERT INTO shared SELECT link FROM links GROUP BY link HAVING count(*) > 1"
        )
        for (link,) in db.execute("SELECT link FROM shared"):
            db.execute(_REGROUP, (link,))

    def regrouped(self) -> int:
        return int(self._db.execute("SELECT count(bundle) FROM files").get)

    def parts_to_index(self, part_bytes: int) -> Iterator[list[list[InputFile]]]:
        """The waiting bundles, in the order of their names, where most relatives are neighbours."""
        self._db.execute(
            "DELETE FROM queue; INSERT INTO queue SELECT coalesce(bundle, name), name, size,"
            " signature FROM files WHERE group_id IS NULL ORDER BY 1, 2"
        )
        part: list[list[InputFile]] = []
        size = 0
        for _, rows in groupby(self._db.execute("SELECT * FROM queue"), lambda row: row[0]):
            part.append([InputFile(*row[1:]) for row in rows])
            size += sum(file.size + TASK_BYTES for file in part[-1])
            if size >= part_bytes:
                yield part
                part, size = [], 0
        if part:
            yield part

    def parts_to_trim(self) -> list[tuple[int, int]]:
        """The first id and the written size of each part in which some group no longer stands."""
        return list(
            self._db.execute(
                "SELECT part, size FROM parts"
                " WHERE parts.groups > (SELECT count(*) FROM groups WHERE part = parts.part)"
            )
        )

    def standing(self, part: int) -> set[int]:
        """The positions in the part's receipt of the groups that stand."""
        rows = self._db.execute("SELECT position FROM groups WHERE part = ?", (part,))
        return {position for (position,) in rows}

    def note(self, path: str, problem: str, *, failed: bool = True) -> None:
        self._db.execute("REPLACE INTO problems VALUES (?, ?, ?)", (failed, path, problem))

    def problems(self, *, failed: bool) -> tuple[int, list[FileProblem]]:
        """How many there are, and the first."""
        rows = "FROM problems WHERE failed = ?"
        count = self._db.execute(f"SELECT count(*) {rows}", (failed,)).get
        first = self._db.execute(f"SELECT path, problem {rows} LIMIT ?", (failed, MOST_LISTED))
        return count, list(starmap(FileProblem, first))
