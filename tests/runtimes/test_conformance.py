"""Every registered runtime, written by its builder, through the same invariants."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.builders import BUILDERS
from support.invariants import check_invariants
from support.queries import column, facts, files_under, one, parents, responses, rows, timeline
from support.remains import files_holding

from tracekeep import History
from tracekeep.database import connect, tables_of
from tracekeep.evidence.files import is_sqlite
from tracekeep.model.ids import LEDGER
from tracekeep.runtimes.registry import runtimes, unloadable

every_builder = pytest.mark.parametrize("builder", BUILDERS, ids=lambda each: each.__name__)
SAID = "role IN ('human.request', 'agent.commentary', 'agent.final_answer')"
TEXTS = ["First needle", "One", "Second", "Two", "Third", "Three"]


def steps(trace):
    yield trace.ask("First needle")
    yield trace.answer("One")
    yield trace.ask("Second")
    yield trace.run("make test", "broken", 2)
    yield trace.answer("Two")
    yield trace.turn("Third", "Three")


def whole(trace):
    return list(steps(trace))[-1]


def sync(history, trace, home):
    """A runtime that writes into projects is found only through a path."""
    report = history.sync(home) if "home" in trace.lacks else history.sync()
    assert (report.failed, report.skipped) == ([], [])
    return report


def said(history):
    return [text for (text,) in timeline(history, columns="text", where=SAID)]


def test_every_runtime_has_a_builder_and_a_row_in_the_manual():
    assert unloadable() == {}
    names = set(runtimes()) - {LEDGER}
    assert {each.runtime for each in BUILDERS} == names
    manual = (Path(__file__).parents[2] / "docs" / "runtimes.md").read_text("utf-8")
    assert [name for name in names if f"\n| `{name}` | " not in manual] == []


@every_builder
def test_it_is_found_and_read(builder, history, home):
    trace = whole(builder(1))
    trace.write(home)
    before = files_under(home)
    assert sync(history, trace, home).odd_records == {}
    assert files_under(home) == before
    check_invariants(history)
    assert rows(history, "SELECT runtime, native_id FROM sessions") == [(trace.runtime, trace.id)]
    assert (said(history), one(history, "SELECT count(*) FROM loops")) == (TEXTS, 3)
    shell = timeline(history, columns="text", where="role = 'agent.tool_call.shell'")
    assert shell == [("make test",)]
    failures = column(history, "SELECT call_item_id > 0 FROM items WHERE failed")
    assert failures == ([] if "failures" in trace.lacks else [1])
    if "tokens" not in trace.lacks:
        assert one(history, "SELECT sum(input), sum(output) FROM model_calls") == (4440, 80)
    if "folder" not in trace.lacks:
        assert one(history, "SELECT working_directory FROM sessions") == trace.cwd
    assert len(history.search("needle").hits) == 1
    assert sync(history, trace, home).sessions == 0


@every_builder
def test_a_copy_of_its_home_is_its_own_under_any_name(builder, history, tmp_path):
    trace = whole(builder(1))
    trace.write(tmp_path / "staged")
    folder = tmp_path / "staged" / ("" if "home" in trace.lacks else runtimes()[trace.runtime].home)
    assert history.sync(folder.rename(tmp_path / "copy")).failed == []
    assert rows(history, "SELECT runtime, native_id FROM sessions") == [(trace.runtime, trace.id)]
    assert said(history) == TEXTS


@every_builder
def test_each_of_its_variables_moves_its_home(builder, home, tmp_path, monkeypatch):
    runtime = runtimes()[builder.runtime]
    for variable, inside in runtime.home_variables.items():
        whole(builder(1)).write(home)
        (moved := tmp_path / variable / inside).parent.mkdir(parents=True, exist_ok=True)
        (home / runtime.home).rename(moved)
        with monkeypatch.context() as patch, History(tmp_path / f"{variable}.data") as history:
            patch.setenv(variable, str(tmp_path / variable))
            history.sync()
            assert (column(history, "SELECT runtime FROM sessions"), said(history)) == (
                [runtime.name],
                TEXTS,
            )


@every_builder
def test_pieces_equal_the_whole(builder, history, home, tmp_path):
    for trace in steps(builder(1)):
        trace.write(home)
        sync(history, trace, home)
    check_invariants(history)
    with History(tmp_path / "whole") as at_once:
        sync(at_once, trace, home)
        assert facts(history) == facts(at_once)
    history.rebuild()
    assert said(history) == TEXTS
    assert history.audit().ok


def _stored(folder):
    """Every row of the index that its Records decide, and each place of each search term."""
    with closing(connect(folder / "index.db", write=False)) as db:
        db.execute("CREATE VIRTUAL TABLE temp.terms USING fts5vocab(main, item_search, instance)")
        tables = {each for each in tables_of(db) if each.startswith("_")} - {"_progress", "_states"}
        return {
            table: sorted(db.execute(f"SELECT * FROM {table}"), key=repr)
            for table in (*tables, "terms")
        }


@pytest.mark.parametrize(
    "builder",
    [each for each in BUILDERS if runtimes()[each.runtime].reader().folds],
    ids=lambda each: each.__name__,
)
def test_a_session_that_is_read_again_writes_only_what_changed(
    builder, history, home, tmp_path, monkeypatch
):
    monkeypatch.setattr("tracekeep.index.differences.STRETCH", 4)

    def written(turns, odd=None, command="touch odd"):
        trace = builder(1)
        for n in range(turns):
            said = ("Odd", command, "no", 1) if n == odd else ("Done", f"echo {n} > {n}.txt", "ok")
            trace.turn(f"Task {n}", *said)
        trace.write(home)
        return sync(history, trace, home).items

    def check():
        history.close()
        shutil.rmtree(tmp_path / "fresh", ignore_errors=True)
        with History(shutil.copytree(history.folder, tmp_path / "fresh")) as fresh:
            fresh.rebuild()
        assert _stored(history.folder) == _stored(fresh.folder)

    written(10), written(11)  # A small Session's state is saved only once it has changed.
    assert 0 < written(12) <= 16 < one(history, "SELECT count(*) FROM items") / 2
    check()
    for change in [(12, 5), (12, 2, None), (7,), (13,)]:
        written(*change)
        check()
    history.forget(records=[one(history, "SELECT max(record_ids ->> 0) FROM items")])
    check()


@every_builder
def test_order_does_not_matter(builder, home, tmp_path):
    parent = whole(builder(1))
    traces, found = [parent, builder(2).turn("Other", "Done")], []
    if hasattr(parent, "fork"):
        traces.append(parent.fork(3).turn("Else", "Forked"))
    for number, order in enumerate([traces, traces[::-1]]):
        shutil.rmtree(home)
        with History(tmp_path / f"order{number}") as history:
            for trace in order:
                trace.write(home)
                sync(history, trace, home)
            check_invariants(history)
            found.append(facts(history))
            links = {child: link[0] for child, link in parents(history).items()}
            assert links == {fork.id: parent.id for fork in traces[2:]}
            assert all(responses(history)[fork.id] <= 1 for fork in traces[2:])
    assert found[0] == found[1]


@every_builder
def test_restore_is_exact(builder, history, home, tmp_path):
    trace = whole(builder(1))
    trace.write(home)
    sync(history, trace, home)
    files = {name: data for name, data in files_under(home).items() if not is_sqlite(home / name)}
    before = timeline(history)
    shutil.rmtree(home)
    history.sync()
    assert history.restore(all=True, to=tmp_path / "out").failed == []
    restored = files_under(tmp_path / "out")
    if "home" in trace.lacks:
        assert sorted(restored.values()) == sorted(files.values())
    else:
        assert {name: restored.get(name) for name in files} == files
    with History(tmp_path / "again") as again:
        again.sync(tmp_path / "out")
        assert (timeline(again), one(again, "SELECT runtime FROM sessions")) == (
            before,
            trace.runtime,
        )


@every_builder
def test_it_is_forgotten_and_no_login_is_kept(builder, history, home):
    trace, other = whole(builder(1)), builder(2).turn("Other", "Done")
    trace.write(home), other.write(home)
    runtime = runtimes()[trace.runtime]
    logins = [home / end for end in runtime.login_files if end.startswith(f"{runtime.home}/")]
    for path in (*logins, home / runtime.home / "auth.json"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text('{"value": "planted-login"}')
    history.sync(home)
    history.forget(trace.id)
    history.sync(home)
    assert said(history) == ["Other", "Done"]
    assert history.audit().ok
    history.close()
    assert files_holding(history.folder, "planted-login") == set()
    assert files_holding(history.folder, "First needle") == set()


@pytest.mark.parametrize("builder", [each for each in BUILDERS if "lines" not in each.lacks])
def test_no_one_bad_line_costs_its_session(builder, home, tmp_path):
    trace = whole(builder(1))
    path = trace.write(home)
    damages = _rows if is_sqlite(path) else _lines
    with History(tmp_path / "data") as history:
        for number, _ in enumerate(damages(path)):
            # Each damage gets an empty archive, and one copy is quicker than making one.
            if not number:
                history.sync(_empty(tmp_path))
                history.close()
            shutil.rmtree(folder := tmp_path / "damaged", ignore_errors=True)
            with History(shutil.copytree(history.folder, folder)) as damaged:
                assert damaged.sync(home).failed == [], number
                check_invariants(damaged)
                assert column(damaged, "SELECT runtime FROM sessions") == [trace.runtime], number
                texts = "\n".join(filter(None, column(damaged, "SELECT text FROM items")))
                assert sum(text in texts for text in TEXTS) >= len(TEXTS) - 2, number
    assert number > 1


def _empty(folder):
    (folder / "empty").mkdir()
    return folder / "empty"


def _some(things):
    """The first two, which often name the Session, the middle one and the last."""
    return sorted({0, 1, len(things) // 2, len(things) - 1} & set(range(len(things))))


def _lines(path):
    """Cut a line short. In one JSON object, put a number in the place of an entry instead."""
    data = path.read_bytes()
    try:
        document = json.loads(data)
    except ValueError:
        lines = data.splitlines(keepends=True)
        for at in _some(lines):
            cut = lines[at][: len(lines[at]) // 2] + b"\n"
            yield path.write_bytes(b"".join([*lines[:at], cut, *lines[at + 1 :]]))
        return
    members = document.values() if isinstance(document, dict) else [document]
    entries = max((each for each in members if isinstance(each, list)), key=len)
    for at in _some(entries):
        entry, entries[at] = entries[at], 7
        yield path.write_text(json.dumps(document, indent=2))
        entries[at] = entry


def _rows(path):
    """Cut short a value that holds JSON or, where none does, what was said."""
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        tables = db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        cells = [
            (f'UPDATE "{table}" SET "{name}" = ? WHERE "{name}" = ?', value)
            for (table,) in tables
            for _, name, *_ in db.execute(f'PRAGMA table_info("{table}")').fetchall()
            for (value,) in db.execute(f'SELECT "{name}" FROM "{table}"').fetchall()
            if isinstance(value, str | bytes) and (value[:1] in ("{", b"{") or value in TEXTS)
        ]
        for update, value in (cells[at] for at in _some(cells)):
            cut = value[: len(value) // 2]
            yield db.execute(update, (cut, value))
            db.execute(update, (value, cut))


def test_an_absent_runtime_is_only_asked_where_it_would_be(home, tmp_path):
    """Its package's first module is all that a sync or a question imports."""
    present = next(each for each in BUILDERS if each.runtime == "codex")
    whole(present(1)).write(home)
    script = """if True:
        import sys
        from tracekeep import History
        with History() as history:
            history.sync(), history.sync(), history.search("needle"), history.usage()
        print(*sys.modules)"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, env=os.environ)
    assert run.returncode == 0, run.stderr
    packages = {type(each).__module__ for name, each in runtimes().items() if name != "codex"}
    modules = [name.rpartition(".") for name in run.stdout.decode().split()]
    assert [(top, name) for top, _, name in modules if top in packages] == []
