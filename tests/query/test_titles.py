"""Titles, the facts of a Session, and how Loops and refusals are counted."""

import io
import random

from builders import Claude, Codex
from support.planted import password
from support.queries import column, one, rows

from tracekeep import History


def titles(history):
    return {each.native_id: each.title for each in history.sessions().sessions}


def test_a_name_comes_before_a_generated_title_and_that_before_the_request(synced, cli):
    trace = Claude(1).turn("mend the cart", "done")
    query = "SELECT name, title FROM sessions"
    assert rows(synced(trace), query) == [(None, "mend the cart")]
    assert rows(synced(trace.note("ai-title", aiTitle="Cart fix")), query) == [(None, "Cart fix")]
    assert "Title: Cart fix\n" in cli("show", trace.id).stdout
    trace.note("custom-title", customTitle="Mine").note("ai-title", aiTitle="Later")
    assert rows(synced(trace), query) == [("Mine", "Mine")]
    assert "Mine" in cli("sessions").stdout
    assert rows(synced(trace.note("custom-title", customTitle=" ")), query) == [(None, "Later")]


def test_forks_and_subagents_are_titled_by_their_own_request(synced):
    parent = Claude(1).turn("mend the cart", "done")
    fork, helper = parent.fork(2).turn("now the till", "done"), parent.delegate("count", "3")
    synced(fork)
    history = synced(parent, helper)
    expected = {parent.id: "mend the cart", fork.id: "now the till", helper.id: "count"}
    assert titles(history) == expected
    assert titles(synced(fork.turn("and more", "done"))) == expected
    history.forget(parent.id)
    assert titles(history)[fork.id] is not None


def test_titles_and_branches_are_masked_and_forgotten(synced):
    secret = password(random.Random(0))
    parent = Claude(1).turn("log in", f"DB_PASSWORD={secret}")
    fork = parent.fork(2).turn(f"try {secret}", "done")
    parent.note("ai-title", aiTitle=f"Use {secret}").user("go", gitBranch=f"fix/{secret}")
    history, query = synced(parent, fork), "SELECT * FROM sessions, session_facts"
    assert secret in repr(rows(history, query))
    with History(masked=True) as masked:
        assert titles(masked)[fork.id] == "try [masked:assigned-password]"
        assert secret not in repr([rows(masked, query), masked.sessions(), masked.names("branch")])
    history.forget(secret=secret)
    assert secret not in repr(rows(history, query))


def test_a_session_is_found_by_every_branch_that_it_was_on(synced, cli):
    moved = Claude(1).user("a", gitBranch="main").answer("b").user("c", gitBranch="cart")
    helper = moved.delegate("count", "3")
    stayed = Codex(2, git={"branch": "main", "commit_hash": "ab12"}).turn("a", "b")
    history = synced(moved, helper, stayed)
    query = """SELECT value, source_position FROM session_facts JOIN records USING (record_id)
        JOIN sessions USING (session_id) WHERE kind = 'branch' AND runtime = 'claude'"""
    assert rows(history, query) == [("main", 0), ("cart", 2)]
    assert {each.native_id for each in history.sessions(branch="cart").sessions} == {
        moved.id,
        helper.id,
    }
    assert history.sessions(branch="main").total == 3
    assert history.usage(branch="mai").total.calls == 0
    assert history.stats(branch="cart").sessions == 2
    assert "Branch: main\nCommit: ab12\n" in cli("show", stayed.id).stdout


def test_every_loop_is_accounted_for(synced, cli):
    stated = Codex(1).turn("a", "b").ask("c").interrupt()
    unstated, running = Claude(2).ask("a").reply("b"), Claude(3).ask("a").run("ls")
    stats = synced(stated, unstated, running).stats()
    counts = stats.completed, stats.interrupted, stats.failed, stats.answered, stats.unanswered
    assert (stats.loops, counts) == (4, (1, 1, 0, 1, 1))
    assert "2 with no stated outcome (1 of them answered)" in cli("stats").stdout
    assert " · answered" in cli("show", unstated.id).stdout
    assert " · no end seen" in cli("show", running.id).stdout


def test_a_refusal_is_no_failure(synced, cli):
    words = "The user doesn't want to proceed with this tool use. The tool use was rejected."
    trace = (
        Claude(1).ask("clean").use("Bash", words, True, "User rejected tool use", command="rm x")
    )
    history = synced(trace)
    assert one(history, "SELECT count(*) FROM items WHERE refused") == 1
    assert column(history, "SELECT item_id FROM items WHERE failed") == []
    stats = history.stats()
    assert (stats.refused, stats.tools[0].failed or 0) == (1, 0)
    assert "1 tool call (1 refused)" in cli("stats").stdout
    assert "Output, refused" in cli("show", trace.id).stdout
    for format in ("markdown", "html", "atif", "otlp"):
        history.export(trace.id, to=(out := io.BytesIO()), format=format)
        assert b"refused" in out.getvalue(), format
