"""No term of a deleted row stays in the search index, whatever state its merges are in."""

import random

import apsw
import pytest

from tracekeep.index import segments
from tracekeep.index.schema import ITEM_SEARCH

COMMAND = "INSERT INTO item_search (item_search, rank) VALUES (?, ?)"


def pages(db):
    return dict(db.execute("SELECT id, block FROM item_search_data WHERE id > 10"))


@pytest.mark.parametrize("seed", range(12))
def test_only_the_words_of_rows_that_stay_are_left(seed):
    chance, db = random.Random(seed), apsw.Connection(":memory:")
    db.execute(ITEM_SEARCH)
    db.executemany(COMMAND, [("pgsz", 100), ("automerge", 0), ("usermerge", 3)])
    held, gone = {}, []
    for _ in range(60):
        with db:
            for row in chance.sample(sorted(held), min(len(held), chance.choice([0, 0, 1, 9]))):
                db.execute("DELETE FROM item_search WHERE rowid = ?", (row,))
                gone.append(held.pop(row))
            new = {row: chance.randbytes(12).hex() for row in chance.sample(range(400), 6)}
            rows = [(row, f"all {word}", None) for row, word in new.items() if row not in held]
            held = new | held
            if rows and chance.random() < 0.5:
                segments.add(db, segments.build(rows))
            else:
                db.executemany("INSERT INTO item_search (rowid, text, parts) VALUES (?,?,?)", rows)
        db.execute(COMMAND, ("merge", 1))  # This leaves most merges unfinished.
        if chance.random() < 0.3:
            with db:
                segments.purge(db)
            stored = b"".join(pages(db).values())
            # Terms share their starts, and pages never cut them.
            assert [word for word in gone if word[8:].encode() in stored] == []
            assert all(word[8:].encode() in stored for word in held.values())
            assert db.pragma("integrity_check") == "ok"
            found = "SELECT rowid FROM item_search(?)"
            assert [row for (row,) in db.execute(found, ("all",))] == sorted(held)
            assert all(db.execute(found, (word,)).get == row for row, word in held.items())


def test_a_segment_with_no_deleted_row_is_left_alone():
    db = apsw.Connection(":memory:")
    db.execute(ITEM_SEARCH)
    with db:
        segments.add(db, segments.build([(1, "first", None)]))
        first = pages(db)
        segments.add(db, segments.build([(2, "erased", None)]))
        db.execute("DELETE FROM item_search WHERE rowid = 2")
        segments.purge(db)
    assert pages(db) == first
