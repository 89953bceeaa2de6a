"""The ledger's pages say how each step went, and lead to all that they name."""

import re
import time
import uuid
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from builders import Claude
from builders.otlp import as_json, forecast
from ledger.support import behind_its_back
from support.credentials import github_token
from web.agents import careless_forecaster, eventful_trader
from web.support import crawl, links, text_of

from tracekeep.ledger import Ledger, LedgerAdmin
from tracekeep.ledger.records import marks

AS_A_BROWSER = {"accept": "text/html,*/*"}


def step_of(served, ack):
    """The classes and the text of a record's row."""
    page = served.get(f"/ledger/records/{ack.record_id}")
    found = re.search(r'<li id="p\d+" class="([^"]* chosen)">(.*?)<details', page.text, re.DOTALL)
    return found[1].split(), " ".join(re.sub("<[^>]*>", " ", found[2]).split())


def test_only_what_went_well_is_drawn_as_good(serve):
    ledger = Ledger()
    cycle = ledger.cycle("ada")
    tones = [
        (cycle.acting("a.b", "Done"), "completed", "confirmed"),
        (cycle.acting("a.b", "Done", status="failed"), "failed", "failed"),
        (cycle.acting("a.b", "Done", outcome="timeout"), "failed", "timed out"),
        (cycle.acting("a.b", "Done", status="simulated"), "neutral", "simulated"),
        (cycle.acting("a.b", "Done", status="cancelled"), "neutral", "cancelled"),
        (cycle.acting("a.b", "Done", status="pending"), "interrupted", "pending"),
        (cycle.attesting("desk", "approve"), "completed", "approved"),
        (cycle.attesting("desk", "reject", reason="No"), "failed", "rejected"),
        (cycle.tool_calling("fetch", {}, "503", outcome="failure"), "failed", "failed"),
    ]
    ledger.close()
    served = serve()
    for ack, tone, word in tones:
        classes, text = step_of(served, ack)
        assert {"completed", "failed", "neutral", "interrupted"} & set(classes) == {tone}, word
        assert word in text


def test_closings_calls_containment_citations_and_what_is_pending(serve):
    with Ledger() as ledger:
        made = eventful_trader(ledger)
    served = serve()
    listed = text_of(served.get("/ledger/trader"))
    assert re.search("5 on away .* pending match/2 2 steps A call began, and its end", listed)
    assert re.search(r"10 on home .* failed match/1 \d+ steps closed", listed)

    whole = served.get(f"/ledger/records/{made.failed.record_id}")
    text = text_of(whole)
    assert "Cycle closed" in text and "written by the agent's own code" in text
    assert re.search(
        r"2 · Call began .* research .* Ended in step 4 .* quote .* → .* Inside step 2", text
    )
    assert "Cites a step of scout" in text
    assert f"{served.url}/ledger/{made.tip.agent_id}/{made.tip.sequence}" in links(whole)
    assert "failed later" in step_of(served, made.placed)[1]
    assert "no end" in step_of(served, made.began)[1]
    assert "may have done more" in text_of(served.get(f"/ledger/records/{made.began.record_id}"))

    targets = links(served.get("/ledger/trader/pending"), "data-row")
    assert [url[-36:] for url in targets] == [made.waiting.record_id, made.began.record_id]
    assert "Nothing is pending" in text_of(served.get("/ledger/scout/pending"))
    crawl(served, "/ledger", each=2)


def test_an_acting_says_how_it_was_settled_in_another_cycle(serve):
    with Ledger() as ledger:
        for metal in ("copper", "gold", "tin"):
            last = ledger.cycle("ada", metal).acting(
                "order.place", f"Buy {metal}", status="pending", execution_id=metal
            )
        cycle = ledger.cycle("ada", "fills")
        guess = cycle.forecast("Will copper rise?", 0.7)
        for number in range(250):
            cycle.nowait.observing("A tick", number)
        cycle.acting("order.place", "Filled", execution_id="copper")
        refused = cycle.acting("order.place", "Refused", status="failed", execution_id="tin")
    served = serve()
    classes, text = step_of(served, last)
    assert "failed" in classes and "failed later" in text and "Settled by a step of another" in text
    page = served.get(f"/ledger/records/{last.record_id}")
    assert f"{served.url}/ledger/{refused.agent_id}/{refused.sequence}" in links(page)
    for query in ("", "buy"):
        listed = text_of(served.get("/ledger/ada", q=query))
        assert listed.count("logged as pending") == 1 and "logged as pending gold" in listed
        assert "failed later tin" in listed
    actings = text_of(served.get("/ledger/ada/pending")).partition("Cycles that did not close")[0]
    assert re.findall(r"Buy \w+", actings) == ["Buy gold"]
    assert "confirmed" not in step_of(served, guess)[1]


def test_a_trace_of_spans_reads_as_steps_with_the_spans_beside_them(serve):
    with Ledger() as ledger:
        ledger.spans.append(as_json(forecast().spans))
    served = serve()
    page = served.get(links(served.get("/ledger/ada"), "data-row")[0])
    text = text_of(page)
    assert "they were made from OpenTelemetry spans" in text and "· Span" not in text
    assert "What should I pack?" in text and "Looking → asks for weather, weather" in text
    assert "5 spans as received" in text and "Cites" not in text
    span = re.search(r'Made from <a href="([^"#]*)', page.text)[1]
    assert text_of(served.get(span)).count("· Span") == 5


@pytest.mark.parametrize("odd", [None, [None], {"tool_calls": [1], "text": {}}, b"\xff"])
def test_any_value_in_a_free_field_still_gives_a_page(serve, odd):
    labels = [
        "commentary",
        "call_without_result",
        "mine",
        marks.CLOSED,
        marks.CALL_BEGAN,
        marks.SPAN,
    ]
    names = ("text", "tool", "call", "name", "paused", "arguments", "question", "outcome")
    held = {} if isinstance(odd, bytes) else dict.fromkeys((*names, "actual_outcome"), odd)
    with Ledger() as ledger, LedgerAdmin() as admin:
        cycle = ledger.cycle("ada")
        for label in labels:
            cycle.other(label, held)
        cycle.observing("Seen", held or odd, trigger_type="human_trigger")
        cycle.tool_calling("fetch", odd, odd)
        cycle.thinking(held or odd, sources=[{"kind": "record", "ref": str(uuid.uuid4())}])
        cycle.planning("A goal", ["One"])
        cycle.escalating(held or odd)
        cycle.delegating(held or odd)
        for probability in (held.get("text"), Decimal("1e-400")):
            cycle.acting("forecast.state", "Odd", held | {"probability": probability})
        admin.erase([cycle.reflecting("Gone").record_id])
        last = cycle.acting("a.b", "Last")
    served = serve()
    page = served.get(f"/ledger/records/{last.record_id}")
    assert "which this ledger does not hold" in page.text and "0" * 50 not in page.text
    for path in ("", "?q=e", "/pending", "/score"):
        served.get(f"/ledger/ada{path}")


def test_the_score_explains_itself_and_names_what_it_leaves_out(serve):
    with Ledger() as ledger:
        made = careless_forecaster(ledger)
    served = serve()
    page = served.get("/ledger/oracle/score")
    assert "0.014 The mean squared error" in text_of(page)
    left_out = {"never resolved": made.unresolved} | vars(made)
    for why in ("never resolved", "late", "replaced", "conflicting"):
        assert re.search(rf"1 {why}\. [^.]*\. {left_out[why].record_id[:8]}", text_of(page))
    bars = re.findall(r'class="share" href="([^"#]*).*?(\d) of 2<', page.text, re.DOTALL)
    assert len(bars) == 6
    for target, passed in bars:
        assert served.get(target).text.count('class="row"') == 2 - int(passed)
    assert "12% for yes: Will it rain" in step_of(served, made.counted)[1]
    assert "The answer was yes: Will it rain" in step_of(served, made.conflicting)[1]
    assert "60% for home: Who wins" in text_of(served.get("/ledger/oracle"))


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE entries SET body = CAST(replace(body, '0.12', '0.02') AS BLOB)",
        "UPDATE content SET data = x'00'",
        "DELETE FROM entries WHERE position = 2",
    ],
)
def test_no_score_outlives_damage(serve, history, damage):
    with Ledger() as ledger:
        careless_forecaster(ledger)
    served = serve()
    served.get("/ledger/oracle/score")
    behind_its_back(history.folder, damage)
    text = text_of(served.get("/ledger/oracle/score", 500))
    assert "damaged" in text and "Brier" not in text


def test_a_published_session_and_its_cycles_lead_to_each_other(synced, serve):
    trace = Claude("told").turn("First request", "First answer")
    trace.ask("Second request").reply("Let me look first.", stop="tool_use")
    history = synced(
        trace.run("ls", "a.py").answer("Second answer"), Claude("other").turn("a", "b")
    )
    history.publish(trace.id)
    with Ledger() as ledger, ledger.cycle("ada", "own") as cycle:
        cycle.thinking("Mine")
    history.sync()
    served = serve()
    session = served.get(f"/s/{trace.id}")
    (listing,) = [url for url in links(session) if url.endswith("/cycles")]
    _, second = links(served.get(listing), "data-row")
    graph = served.get(second)
    assert "<p>Let me look first.</p>" in graph.text and "<p>Second request</p>" in graph.text
    assert "published from a runtime's trace" in text_of(graph)
    assert "trace_record" not in text_of(graph).partition("Why step")[2]
    (back,) = links(graph, "/s/")
    assert str(served.get(back).url).startswith(f"{session.url}?loop=1")
    assert not links(served.get(f"/s/{Claude('other').id}"), "/cycles")

    (own,) = history.sessions(runtime="ledger").sessions
    (listing,) = links(served.get(f"/sessions/{own.session_id}"), "/cycles")
    assert "Why step 1?" in text_of(served.get(listing))


def test_cycles_are_found_by_words_and_by_date_but_not_by_a_secret(serve):
    secret = github_token(1)
    with Ledger() as ledger:
        for number in range(90):
            with ledger.cycle("ada", f"day/{number}") as cycle:
                cycle.nowait.observing("Reading", {"sky": "Grüne Wolke" if number % 2 else "klar"})
                cycle.nowait.acting("log.write", f"Entry {number}")
        time.sleep(0.01)
        between = datetime.now(UTC).isoformat()
        time.sleep(0.01)
        with ledger.cycle("ada", "last") as cycle:
            cycle.thinking(f"Use {secret} today")
    served = serve()
    first = served.get("/ledger/ada", q="wolke GRÜNE")
    rest = served.get(links(first, 'rel="next"')[0])
    names = re.findall(r"day/(\d+)", first.text + rest.text)
    assert names == [str(number) for number in range(89, 0, -2)]
    assert not links(rest, 'rel="next"')
    for query, found in (("day/17", 1), ("use today", 1), (secret[:14], 0), ("nowhere", 0)):
        assert len(links(served.get("/ledger/ada", q=query), "data-row")) == found, query
    assert "Entry 17" in text_of(served.get("/ledger/ada", q="day/17"))
    assert "Entry 89" in text_of(earlier := served.get("/ledger/ada", until=between))
    assert "today" not in text_of(earlier)
    assert "No cycle was logged that early" in text_of(
        served.get("/ledger/ada", until="2001-01-01")
    )
    served.get("/ledger/ada", 400, until="soon")


def test_a_person_is_warned_before_a_proof_that_withholds(synced, serve):
    secret = github_token(2)
    history = synced(trace := Claude("leaky").turn(f"Use {secret}", "Done"))
    (item,) = history.sql("SELECT item_id FROM items WHERE text LIKE 'Use %'").rows
    with Ledger() as ledger:
        ledger.cycle("ada", "leaky").thinking(f"Use {secret}")
        ledger.cycle("ada", "clean").thinking("Nothing to hide")
    served, session = serve(), f"/sessions/{history.session(trace.id).session_id}"
    warnings = {
        "/ledger/ada/proof?position=0": "would show nothing",
        "/ledger/ada/proof": "would withhold 1 of its 2 records",
        f"{session}/proof?item={item['item_id']}": "would show nothing",
        f"{session}/proof": "would withhold 1 of its",
    }
    for path, words in warnings.items():
        warning = served.client.get(path, headers=AS_A_BROWSER)
        assert words in text_of(warning), path
        anyway = served.client.get(links(warning, "download")[0], headers=AS_A_BROWSER)
        for file in (anyway, served.get(path)):
            assert "-secrets-withheld.proof" in file.headers["content-disposition"]
            assert secret not in file.text
    clean = served.client.get("/ledger/ada/proof?position=1", headers=AS_A_BROWSER)
    assert clean.headers["content-disposition"].endswith('record-1.proof"')
