import io
import random
import sys
from contextlib import closing
from pathlib import Path

import apsw
import pytest
from builders import Claude
from support.queries import facts

from tracekeep import History, InvalidInputError
from tracekeep.evidence import files
from tracekeep.index import search_writer
from tracekeep.sync import archiving, index_scheduler

WORDS = [f"w{number}" for number in range(300)] + ["parseHttp", "größe", "缓存", "...", "a\\nb"]


def search_index(history):
    """Every word's place and every score, once FTS5 has checked its own tables."""
    with closing(apsw.Connection(str(history.folder / "index.db"))) as db:
        db.execute("INSERT INTO item_search (item_search) VALUES ('integrity-check')")
        db.execute("CREATE VIRTUAL TABLE temp.places USING fts5vocab(main, item_search, instance)")
        places = db.execute("SELECT * FROM places").fetchall()
        return places, db.execute("SELECT rowid, rank FROM item_search('w1 OR w2')").fetchall()


@pytest.mark.parametrize("seed", range(3))
def test_segments_built_apart_give_the_index_that_rows_give(seed, home, tmp_path, monkeypatch):
    draw = random.Random(seed)
    traces = {}

    def text():
        return " ".join(draw.choices(WORDS, k=draw.choice([1, 5, 400])))

    with History(tmp_path / "rows") as plain, History(tmp_path / "apart") as apart:
        for _ in range(25):
            for name in draw.sample("abcdef", 2):
                if name not in traces or draw.random() < 0.2:  # Its earlier rows are then deleted.
                    traces[name] = Claude(name)
                traces[name].turn(text(), text()).write(home)
            plain.sync()
            with monkeypatch.context() as patch:
                patch.setattr(search_writer, "_BUILT_APART_FROM_BYTES", draw.choice([1, 1, 3000]))
                patch.setattr(search_writer, "_SEGMENT_BYTES", 2000)
                apart.sync()
        places, scores = search_index(apart)
        assert len(places) > 1000 and scores
        assert (places, scores) == search_index(plain)


def test_text_without_a_word_is_no_segment(synced, monkeypatch):
    monkeypatch.setattr(search_writer, "_BUILT_APART_FROM_BYTES", 1)
    trace = Claude("dots").ask("Wait")
    call = trace.tool_use("Read", file_path="a")
    synced(trace.reply(call))
    assert synced(trace.result(call, "...")).search("...", substring=True).hits


@pytest.mark.parametrize("ending", [b"", b"{}", b'{"half', b"x" * 900])
def test_threads_cut_a_file_into_the_same_pieces(ending, monkeypatch):
    monkeypatch.setattr(files, "FRAME_BYTES", 100)
    monkeypatch.setattr(files, "LONG_RECORD_BYTES", 300)
    draw = random.Random(0)
    lines = [draw.randbytes(draw.choice([0, 9, 60, 400])).hex().encode() for _ in range(200)]
    data = b"\n".join([*lines, ending])
    alone, together = (list(files.cut(io.BytesIO(data), files.LINES, n)) for n in (1, 3))
    assert together == alone
    sizes = [size for piece in together if isinstance(piece, files.Frame) for size in piece.sizes]
    assert sizes[:200] == [*map(len, lines)]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts what a process writes")
def test_a_small_file_costs_few_writes(home, tmp_path):
    def written():
        return int(Path("/proc/self/io").read_text().split()[3])

    for number in range(100):
        Claude(f"s{number}").turn(f"Ask {number}", "Done").write(home)
    before = written()
    with History(tmp_path / "data") as history:
        assert history.sync(jobs=1).sessions == 100
    assert written() - before < 15 << 20  # Statements' journals on disk would add 50 MB.


def test_any_number_of_jobs_gives_the_same_facts(home, tmp_path, monkeypatch, cli):
    for module in (archiving, index_scheduler):
        monkeypatch.setattr(module, "PARALLEL_FROM_BYTES", 1)
    for number in range(5):
        Claude(f"s{number}").turn(f"Ask {number}", "Done").write(home)
    with History(tmp_path / "one") as one, History(tmp_path / "eight") as eight:
        one.sync(jobs=1)
        eight.sync(jobs=8)
        assert facts(one) == facts(eight) and len(one.sessions().sessions) == 5
        with pytest.raises(InvalidInputError, match="jobs must be from 1"):
            one.sync(jobs=0)
    assert "5 Sessions" in cli("sync", "--jobs", "3").stdout
    assert "5 Sessions" in cli("rebuild", "-j", "1").stdout
