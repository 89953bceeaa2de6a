"""The API's filters and exported names, and what the front ends derive from them."""

import ast
import inspect
import json
import subprocess
import sys

import pytest
from builders import Claude

from tracekeep import NotFoundError, api
from tracekeep.api.filters import filters_of
from tracekeep.cli.main import main


def test_every_name_that_the_type_checker_sees_loads_from_the_same_module():
    (block,) = (each for each in ast.parse(inspect.getsource(api)).body if isinstance(each, ast.If))
    for line in block.body:
        module = __import__(line.module, fromlist=["*"])
        for name in line.names:
            assert getattr(api, name.name) is getattr(module, name.name)
    assert not hasattr(api, "Scope")


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("sessions", api.ListFilters),
        ("search", api.SearchFilters),
        ("usage", api.UsageFilters),
        ("stats", api.Filters),
        ("export", api.Filters),
    ],
)
def test_a_command_has_an_option_for_each_filter(command, kind):
    with main.make_context("tracekeep", [command]) as context:
        options = {each.name for each in main.get_command(context, command).params}
    assert options >= filters_of(kind).keys() >= api.Filters.__annotations__.keys()


def test_a_filter_that_a_question_does_not_take_is_refused(synced):
    history = synced(Claude(1).turn("a", "b"))
    with pytest.raises(TypeError, match="'role'"):
        history.usage(role="human")
    with pytest.raises(TypeError, match="'hidden_items'"):
        history.search("a", hidden_items=[1])


def test_a_file_is_read_or_edited_in_every_question(synced, cli):
    reader = Claude(1).ask("look").use("Read", "text", file_path="/srv/a.py")
    writer = Claude(2).ask("change").use("Write", "ok", file_path="/srv/a.py", content="")
    history = synced(reader, writer, other := Claude(3).turn("build", "done", "make all", "ok"))

    def listed(**filters):
        return {each.native_id for each in history.sessions(**filters).sessions}

    assert listed(file="a.py") == {reader.id, writer.id}
    assert listed(edited="/srv/a.py") == listed(tool="Write") == listed(tool="write") == {writer.id}
    assert listed(program="make") == listed(session=other.id) == {other.id}
    assert {row.key for row in history.usage("session", file="a.py").rows} == listed(file="a.py")
    assert json.loads(cli("stats", "--file", "a.py", "--json").stdout)["sessions"] == 2
    pages = [history.sessions(limit=2, offset=offset) for offset in (0, 2)]
    assert [(len(each.sessions), each.complete) for each in pages] == [(2, False), (1, True)]


def test_show_gives_nothing_that_only_exports_read(synced, cli):
    synced(trace := Claude(1).turn("a", "b", "make", "ok"))
    shown = json.loads(cli("show", trace.id, "--json").stdout)
    assert list(shown) == ["session", "sections", "relatives", "branches", "left_out"]


def test_the_python_names_in_the_first_release_s_manual_stay():
    from tracekeep.proving.verify import open_session, verify_session

    assert callable(open_session) and callable(verify_session)


def test_a_star_import_gives_the_public_names_alone():
    names = {}
    exec("from tracekeep.api import *", names)
    assert {"History", "Session", "Filters"} <= names.keys()
    assert not {"Asking", "TYPE_CHECKING", "key_file"} & names.keys()


def test_an_id_too_large_for_the_index_is_not_found(synced):
    history = synced(Claude(1).turn("a", "b"))
    for question in (history.session, history.page, history.item):
        with pytest.raises(NotFoundError):
            question(2**70)


def test_reading_a_record_loads_neither_the_ledger_nor_the_sync(synced):
    history = synced(Claude(1).turn("a", "b"))
    program = (
        "import sys, tracekeep; tracekeep.History(sys.argv[1]).record(1);"
        "print({'tracekeep.ledger', 'tracekeep.sync.sealing'} & sys.modules.keys())"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program, history.folder]).strip() == b"set()"
    )
