"""Where one Session ends and another begins: absent parents, joined files and imports."""

import json
from datetime import UTC, datetime
from itertools import permutations

import pytest
from builders import Claude, Codex, Copilot, Gemini, Pi
from support.queries import column, contents, one, rows

from tracekeep import History

IMPORTS = ".codex/external_agent_session_imports.json"
OWN_REQUESTS = "SELECT text FROM items WHERE role = 'human.request' AND NOT inherited ORDER BY 1"


@pytest.mark.parametrize("runtime", [Claude, Codex, Copilot, Gemini, Pi])
@pytest.mark.parametrize("in_pieces", [False, True])
def test_a_second_session_in_a_file_is_reported(runtime, in_pieces, history, home):
    first, second = runtime(1).turn("alpha", "a"), runtime(2).turn("beta", "b")
    path = first.write(home)
    for line in second.data().splitlines(keepends=True):
        if in_pieces:
            history.sync()
        with path.open("ab") as file:
            file.write(line)
    assert "it holds a second Session from line" in str(history.sync().failed)
    assert rows(history, OWN_REQUESTS) == [("alpha",)]
    assert one(history, "SELECT count(*) FROM items WHERE NOT active") == 0
    assert (
        one(history, "SELECT status FROM records ORDER BY record_id DESC LIMIT 1")
        == "other_session"
    )


def test_a_parent_is_unresolved_until_it_is_indexed(synced):
    parent = Codex(1).turn("alpha", "a")
    fork = parent.fork(2).turn("beta", "b")
    link = f"""SELECT forked_from ->> 'native_id', forked_from ->> 'unresolved',
        forked_from ->> 'session_id' NOT NULL FROM sessions WHERE native_id = '{fork.id}'"""
    assert rows(synced(fork), link) == [(parent.id, 1, 0)]
    assert rows(synced(parent), link) == [(parent.id, None, 1)]


def imported(*requests, day=1):
    trace = Codex(8 + day, start=datetime(2026, 12, day, tzinfo=UTC))
    for number, request in enumerate(requests, 1):
        turn = f"external-import-turn-{number}"
        trace.event("task_started", turn_id=turn).event("user_message", message=request)
        trace.message("user", request).message("assistant", "told").count()
        trace.event("task_complete", turn_id=turn)
    return trace.turn("own", "work")


@pytest.mark.parametrize("strength", ["structural", "heuristic"])
def test_an_imported_session_counts_once_in_any_order(strength, tmp_path, home):
    original = Claude(1).turn("alpha", "a").turn("beta", "b").turn("later", "c")
    copy = imported("alpha", "beta")
    paths = [original.write(home), copy.write(home)]
    if strength == "structural":
        paths.append(home / IMPORTS)
        entry = {"source_path": str(paths[0]), "imported_thread_id": copy.id}
        paths[-1].write_text(json.dumps({"records": [entry]}, indent=2))
    results = []
    for order in permutations(paths):
        with History(tmp_path / str(len(results))) as history:
            for path in order:
                history.sync(path)
            assert rows(history, OWN_REQUESTS) == [("alpha",), ("beta",), ("later",), ("own",)]
            assert one(history, "SELECT count(*) FROM loops WHERE NOT inherited") == 4
            assert one(history, "SELECT count(*) FROM model_calls") == 4
            link = "SELECT max(imported_from ->> 'evidence_strength') FROM sessions"
            assert one(history, link) == strength
            results.append(contents(history))
    assert all(each == results[0] for each in results)


def test_an_import_counts_while_its_original_is_absent(synced):
    original, stranger = Claude(1).turn("alpha", "a"), Claude(2, "/work/other").turn("alpha", "a")
    history = synced(imported("alpha"), stranger)
    assert rows(history, OWN_REQUESTS) == [("alpha",), ("alpha",), ("own",)]
    synced(original).forget(original.id)
    assert rows(history, OWN_REQUESTS) == [("alpha",), ("alpha",), ("own",)]


@pytest.mark.parametrize(("originals", "times"), [("", 1), ("xx", 1), ("xy", 2)])
def test_imports_of_one_absent_original_count_once(originals, times, tmp_path, home):
    copies = imported("alpha"), imported("alpha", "beta", day=2)
    paths = [*(each.write(home) for each in copies), home / IMPORTS]
    entries = [
        {"source_path": f"{name}.jsonl", "imported_thread_id": copy.id}
        for name, copy in zip(originals, copies, strict=False)
    ]
    paths[-1].write_text(json.dumps({"records": entries}))
    for number, order in enumerate(permutations(paths)):
        with History(tmp_path / str(number)) as history:
            for path in order:
                history.sync(path)
            assert column(history, OWN_REQUESTS) == ["alpha"] * times + ["beta", "own", "own"]
            history.forget(copies[0].id)
            assert column(history, OWN_REQUESTS) == ["alpha", "beta", "own"]


def test_show_and_the_api_say_that_a_parent_is_unresolved(synced, cli):
    parent = Codex(1).turn("alpha", "a")
    fork = parent.fork(2).turn("beta", "b")
    assert synced(fork).session(fork.id).unresolved_parents == [parent.id]
    assert f"Forked from: {parent.id} (unresolved: not indexed)" in cli("show", fork.id).output
    assert synced(parent).session(fork.id).unresolved_parents == []
    assert "unresolved" not in cli("show", fork.id).output
