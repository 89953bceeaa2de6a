"""What nobody has classed as safe is denied."""

import inspect
import pkgutil
import runpy
import sys
import typing
from contextlib import closing

import apsw
import pytest
from builders import Claude
from msgspec import Struct, defstruct

from tracekeep import History, InvalidInputError
from tracekeep.api.traces import Traces
from tracekeep.query import status
from tracekeep.query.masked import columns, fields
from tracekeep.query.masked.results import DENIED, types_in
from tracekeep.query.opening import open_reader
from tracekeep.query.reading import transcript
from tracekeep.query.sql.running import add_metadata

WITHOUT_TEXT = {int, float, bool, type(None), Ellipsis}


def test_a_new_column_table_or_view_reads_as_null_until_it_is_classed(synced, monkeypatch):
    history = synced(Claude(1).turn("a", "b"))
    with closing(apsw.Connection(str(history.folder / "index.db"))) as db:
        db.execute(
            """ALTER TABLE _sessions ADD title TEXT DEFAULT 'words';
            CREATE TABLE _remarks AS SELECT session_id, 'words' AS message FROM _sessions;
            DROP VIEW sessions;
            CREATE VIEW sessions AS SELECT title AS name, (SELECT message FROM _remarks) AS rule
            FROM _sessions"""
        )
    query = "SELECT name, rule FROM sessions"
    assert history.sql(query).rows == [{"name": "words", "rule": "words"}]
    with History(masked=True) as masked:
        assert masked.sql(query).rows == [{"name": None, "rule": None}]
        with pytest.raises(InvalidInputError, match="no such table"):
            masked.sql("SELECT message FROM _remarks")
        monkeypatch.setitem(
            columns.COLUMNS["_sessions"], "title", columns.COLUMNS["_sessions"]["name"]
        )
        assert masked.sql(query).rows == [{"name": "words", "rule": None}]


def with_field(kind):
    """The same type, under the same name, with one more field."""
    return defstruct(
        kind.__name__, [("blame", str, "words")], bases=(kind,), module=kind.__module__
    )


def test_a_new_field_is_denied_in_answers_and_exports(synced, masked, monkeypatch, tmp_path):
    history = synced(trace := Claude(1).turn("a", "b"))
    monkeypatch.setattr(status, "Status", with_field(status.Status))
    monkeypatch.setattr(transcript, "Item", with_field(transcript.Item))
    assert (history.status().blame, masked.status().blame) == ("words", DENIED)
    assert masked.show(trace.id).sections[0].items[0].blame == DENIED
    history.export(trace.id, to=tmp_path / "a.jsonl")
    assert f'"blame":"{DENIED}"' in (tmp_path / "a.jsonl").read_text()


def test_a_new_question_gives_only_numbers_until_it_is_classed():
    class Digest(Struct):
        lines: int
        title: str
        authors: list[str]
        by_file: dict[str, int]
        diff: bytes
        where: object

    class Extended(History):
        def digest(self):
            return Digest(3, "words", ["words"], {"words": 1}, b"words", self.folder)

        def title(self):
            return "words"

    with Extended(masked=True) as masked:
        assert masked.digest() == Digest(3, DENIED, [DENIED], {}, b"", None)
        assert masked.title() == DENIED
    assert Extended().title() == "words"


def test_every_column_is_classed(synced):
    history = synced(Claude(1).turn("a", "b"))
    with closing(open_reader(history.folder, masked=False)) as db:
        add_metadata(db, history.folder)
        present = columns.tables(db)
        present["session_metadata"] = [
            row[1] for row in db.execute("PRAGMA table_info(session_metadata)")
        ]
    assert {name: set(each) for name, each in present.items()} == {
        name: set(each) for name, each in columns.COLUMNS.items()
    }, "class it in query/masked/columns.py"


@pytest.mark.parametrize("name", fields.FIELDS)
def test_each_classed_type_and_its_owner_exist(name):
    """A report whose type has moved would be masked without its Sessions' secrets."""
    hints = typing.get_type_hints(pkgutil.resolve_name(f"tracekeep.{name}"))
    treatments, owner = fields.FIELDS[name]
    assert {*treatments, *(each.partition(".")[0] for each in owner[1:])} <= set(hints)


def result_of(method, monkeypatch):
    """Its module imports the types of results only for the type checker."""
    with monkeypatch.context() as patch:
        patch.setattr(typing, "TYPE_CHECKING", True)
        names = runpy.run_path(sys.modules[method.__module__].__file__)
    hint = inspect.get_annotations(method)["return"]
    return eval(hint, names) if isinstance(hint, str) else hint


def test_every_field_of_every_answer_is_classed(monkeypatch):
    unclassed, seen = [], set()

    def check(name, hint, treatment):
        for kind in set(types_in(type(None) if hint is None else hint)) - WITHOUT_TEXT:
            if not (hasattr(kind, "__struct_fields__") or hasattr(kind, "_fields")):
                unclassed.extend([] if treatment else [name])
            elif kind not in seen and treatment is not fields.Treatment.REPORT:
                seen.add(kind)
                hints, classed = typing.get_type_hints(kind), fields.fields_of(kind).treatments
                assert set(classed) <= set(hints), kind
                for field, each in hints.items():
                    check(f"{kind.__module__}.{kind.__name__}.{field}", each, classed.get(field))

    for asked in (History, Traces):
        for name, method in inspect.getmembers(asked, inspect.isfunction):
            if not name.startswith("_") and method is not Traces.proof:
                check(name, result_of(method, monkeypatch), fields.RESULTS.get(name))
    assert len(seen) > 50
    assert unclassed == [], "class it in query/masked/fields.py"
