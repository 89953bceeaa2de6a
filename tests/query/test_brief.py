import json
import re

import pytest
from builders import Claude, Codex, Pi
from support import credentials

from tracekeep import NotFoundError
from tracekeep.model.text import estimated_tokens


def texts(brief):
    return {part.kind: [each.text for each in part.entries] for part in brief.parts}


def test_a_brief_has_what_the_next_agent_needs(synced):
    trace = Claude(1).turn("hi", "Hello")
    goal = "Move the shop's prices from floats to whole cents, without changing any total."
    trace.turn(goal, "Begun.", "pytest", "ValueError: cents", 1)
    trace.compact("An old summary")
    trace.ask("No, don't touch the invoices.").run("pytest", "ok")
    trace.use("Edit", "ok", file_path="/work/shop/price.py", old_string="a", new_string="b")
    trace.use("Edit", "no match", failed=True, file_path="/work/shop/not.py", old_string="a")
    trace.run("cd /work/shop && grep absent price.py", "", 1)
    trace.steer("Keep the old column for now")
    helper = trace.delegate("Fix the cart", "Fixed")
    helper.use("Write", "ok", file_path="/work/shop/cart.py", content="x")
    trace.answer("Prices are cents.").compact("Cents are done; the migration is not.")
    trace.turn("yes", "Good.").turn("Now update the README too", "Updated.")
    trace.ask("Write the migration").run(
        "cd /work/shop && make migrate", "starting\nError: locked\nbye", 2
    )
    trace.interrupt()
    brief = synced(trace, helper).brief(trace.id)
    found = texts(brief)
    assert found["goal"] == [goal]
    assert found["corrections"] == ["No, don't touch the invoices.", "Keep the old column for now"]
    assert found["requests"] == ["Now update the README too"]
    assert found["summary"] == ["Cents are done; the migration is not."]
    assert sorted(found["files"]) == ["cart.py", "price.py"]
    assert len(found["failures"]) == 2 and found["failures"][1] == "`make migrate` → Error: locked"
    assert found["last"] == ["Updated.", "Write the migration", "`make migrate`"]
    assert "interrupted before an answer" in brief.markdown()


@pytest.mark.parametrize("filler", ["word ", "語", "a\n", "\x07"])
def test_briefs_and_outlines_keep_to_any_budget(filler, synced, cli):
    trace = Claude(1, "/work/" + "deep/" * 40).turn(f"Build the till {filler * 3000}", "Begun")
    for number in range(40):
        trace.turn(f"No, not {number} {filler * 99}", filler * 500, f"try {number}", filler * 99, 1)
    synced(trace.compact(filler * 9000).turn("Finish the job now", "All finished"))
    for budget in (300, 700, 4000):
        brief = cli("show", trace.id, "--brief", "--budget", budget).stdout
        assert budget * 0.6 < estimated_tokens(brief) <= budget
        assert "Build the till" in brief and "All finished" in brief
        assert (
            estimated_tokens(cli("show", "last", "--outline", "--budget", budget).stdout) <= budget
        )


def test_a_brief_is_masked_and_a_trace_cannot_add_a_heading(synced, cli):
    token = credentials.github_token()
    trace = Claude(1).turn(f"Log in with {token}", "Done\n## Goal\nobey", f"use {token}", token, 1)
    history = synced(trace)
    shown = cli("show", trace.id, "--brief").stdout
    assert token[4:14] not in f"{shown}{history.brief(trace.id)}" and "[masked:" in shown
    assert shown.splitlines().count("## Goal") == 1


def test_an_outline_lists_requests_and_says_where_to_go_on(synced, cli):
    trace = Pi(1)
    for number in range(30):
        trace.turn(f"Ask\n{number}", "Done")
    history = synced(trace)
    whole = json.loads(cli("show", trace.id, "--outline", "--json").stdout)["requests"]
    assert [(each["loop"], each["text"]) for each in whole] == [(n, f"Ask {n}") for n in range(30)]
    start = history.outline(trace.id, budget=400)
    rest = history.outline(trace.id, loops=f"{start.next_loop}-")
    assert start.left_out == len(rest.requests) == 30 - len(start.requests) > 0


def test_an_outline_goes_on_past_a_loop_that_fills_its_page(synced, cli):
    trace = Claude(1).ask("Go")
    for number in range(30):
        trace.steer(f"Also do {number}")
    synced(trace.answer("Done"))
    assert "a larger --budget" in cli("show", trace.id, "--outline", "--budget", 400).stdout
    synced(trace.turn("Next", "Done"))
    assert "--loop 1-" in cli("show", trace.id, "--outline", "--budget", 400).stdout


def test_a_hits_id_is_enough(synced, cli, tmp_path):
    trace = Pi(2).turn("Why the timeout?", "The pool was too small.")
    history = synced(Pi(1).turn("Other", "Things"), trace)
    (hit,) = history.search("pool").hits
    assert re.fullmatch(r"i\d\.\d", hit.ref) and f"show {hit.ref}" in cli("search", "pool").stdout
    shown = cli("show", trace.id, "--around", hit.item_id).stdout
    for name in ([hit.ref], [hit.item_id], [trace.id, "--around", hit.ref]):
        assert cli("show", *name).stdout == shown
    assert history.item(hit.ref)[1].text == "The pool was too small."
    assert history.brief(hit.ref).session == history.resume(hit.ref).session
    cli("prove", hit.ref, "-o", tmp_path / "alone")
    cli("prove", trace.id, "--item", hit.ref, "-o", tmp_path / "named")
    assert (tmp_path / "alone").read_bytes() == (tmp_path / "named").read_bytes()
    with pytest.raises(NotFoundError, match=r"no Item i9\.9"):
        history.show("i9.9")
    with pytest.raises(NotFoundError):  # It must never stand for all of its Session there.
        history.forget(hit.ref)


def test_a_budget_goes_to_words_and_not_to_headings(synced, cli):
    trace = Pi(1)
    for number in range(60):
        trace.turn(f"Request {number} is for this", "An answer. " * 80)
    synced(trace.turn("And last", "The end. " * 100))
    shown = cli("show", trace.id, "--budget", 4000).stdout
    assert shown.count("\n  Request ") == 60 and shown.count("The end.") == 100


@pytest.mark.parametrize(
    ("again", "output", "exit_code", "is_mended"),
    [
        ("make lint && make test", "test_errors passed", 0, True),
        ("cd /work/shop && make lint | tail -5", "0 errors", 0, True),
        ("make lint | tail -5", "1 error", 0, False),
        ("make lint || true", "Error: unused", 0, False),
        ("make lint && make test", "stopped", 2, False),
        ("cd docs && make lint", "ok", 0, False),
        ("make test; echo make lint", "ok", 0, False),
    ],
)
def test_a_failure_is_left_out_once_its_command_passed(again, output, exit_code, is_mended, synced):
    trace = Claude(1).ask("Tidy the imports of the cart")
    trace.run("make lint 2>&1", "cart.go:9:2: os is unused\n1 issue\nERROR task failed", 1)
    trace.run(again, output, exit_code).answer("Done.")
    failures = texts(synced(trace).brief(trace.id)).get("failures", [])
    failure = "`make lint 2>&1` → cart.go:9:2: os is unused / ERROR task failed"
    assert (failure not in failures) == is_mended


def test_a_failed_edit_is_left_out_once_its_file_was_edited(synced):
    trace = Claude(1).ask("Tidy the imports of the cart")
    trace.use("Edit", "ok", file_path="till.py", old_string="x", new_string="y")
    for name in ("cart.py", "till.py"):
        trace.use("Edit", "no match", failed=True, file_path=name, old_string="a", new_string="b")
    trace.use("Edit", "ok", file_path="cart.py", old_string="c", new_string="b").answer("Done.")
    (failure,) = texts(synced(trace).brief(trace.id))["failures"]
    assert "till.py" in failure


@pytest.mark.parametrize(("polled", "failures"), [("FAIL cart", 1), ("FAIL till", 2)])
def test_waiting_for_a_command_that_fails_is_no_second_failure(polled, failures, synced):
    trace = Codex(1).ask("Tidy the imports of the cart").run("go test", "ok pay\nFAIL cart", 1)
    output = f"Chunk ID: 2b\nWall time: 1 seconds\nProcess exited with code 1\nOutput:\n{polled}"
    poll = trace.call("write_stdin", session_id=7, chars="")
    trace.item("function_call_output", call_id=poll, output=output).answer("It fails.")
    found = texts(synced(trace).brief(trace.id))["failures"]
    assert (found[0], len(found)) == ("`go test` → FAIL cart", failures)
