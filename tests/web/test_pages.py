import re
import time

from builders import Claude
from hypothesis import given
from hypothesis import strategies as st
from make_history import make_history
from web.support import MARKUP, PNG, checked, crawl, image_part, item_ids, links, plant, text_of

from tracekeep import Ledger
from tracekeep.web.views.ledger import lay_out


def test_every_page_says_what_to_do_when_there_is_nothing(serve, history):
    served = serve()
    assert "Run `tracekeep sync`" in text_of(served.get("/"))
    assert "No agent has written a record" in served.get("/ledger").text
    crawl(served)
    history.sync()
    for path, words in {
        "/": "No history yet",
        "/usage": "No model calls",
        "/stats": "No work to count",
    }.items():
        assert words in served.get(path).text
    crawl(served)


def test_history_is_captured_once_a_page_is_opened(home, serve):
    make_history(home)
    served = serve(sync=True)
    for _ in range(600):
        if "checkout test" in (front := served.get("/").text):
            break
        time.sleep(0.05)
    assert "checkout test" in front


def test_reading_the_example_history(home, history, serve, cli, tmp_path):
    main, helper, fork, *_ = make_history(home)
    history.sync()
    served = serve()
    assert "4 Sessions" in text_of(served.get("/"))
    assert "5 Sessions" in text_of(served.get("/", subagents=1))
    assert "1 Session," in text_of(
        served.get("/", runtime="codex", project="billing", since="2026-03-03", until="2026-03-03")
    )
    assert "No Session fits" in served.get("/", since="2026-04-01").text
    assert '<mark class="hit">handsh</mark>ake' in served.get("/", q="handsh").text

    ref = re.search(r'badge">(i\d+\.\d+)<', served.get("/", q="handshake").text)[1]
    opened = served.get(f"/s/{ref}")
    assert "handshake" in opened.text and served.get("/", q=ref).url == opened.url

    page = served.get(f"/s/{main.id[:8]}")
    assert "<strong>timeout</strong>" in page.text
    assert '<span class="added">+client = shared_client()</span>' in page.text
    assert "Loop 0 completed 2026-03-02 09:00 UTC · 13 s" in text_of(page)
    assert f"subagent {helper.id[:8]}" in text_of(page) and f"fork {fork.id[:8]}" in text_of(page)
    assert 'class="loop inherited"' in served.get(f"/s/{fork.id}").text
    assert "48 passed" not in page.text
    assert any("48 passed" in served.get(f"{url}/text").text for url in links(page, "data-unfold"))

    evidence = served.get(links(page, 'class="record"')[0])
    item = history.show(main.id).sections[0].items[0]
    for fact in (
        item.rule,
        "structural",
        history.record(item.record_ids[0]).fingerprint,
        '"promptSource": "typed"',
    ):
        assert fact in text_of(evidence)
    assert "tracekeep.seal" in served.get(links(evidence, "/ledger/records/")[0]).text
    (tmp_path / "proof").write_bytes(served.get(links(evidence, "download")[0]).content)
    cli("verify", tmp_path / "proof", "--key", served.key)

    usage = served.get("/usage")
    assert f"${history.usage().total.cost_usd:.2f}" in usage.text
    day = served.get(links(usage, "since=2026-03-03")[0])
    assert "Add an index" in day.text and "checkout test" not in day.text
    calls = served.get(links(served.get("/stats"), "program=alembic")[0])
    users = served.get(links(calls, "program=alembic")[0])
    assert "1 Session," in text_of(users) and "Add an index" in users.text
    assert "n 5" in text_of(served.get("/sql", q="SELECT count(*) AS n FROM sessions"))
    assert len(crawl(served, each=3)) > 40


def test_a_page_never_outlives_what_it_shows(synced, serve):
    trace = Claude("changing").turn("First words", "Hi")
    history = synced(trace)
    served = serve()
    for number in range(5):
        assert served.get("/sessions/1").text == served.get("/sessions/1").text
        synced(trace.turn(f"More {number}", "Hi"))
        assert f"More {number}" in served.get("/sessions/1").text
        if number == 2:
            history.rebuild()
    assert "First words" in served.get("/").text
    history.forget(trace.id)
    assert "First words" not in served.get("/").text
    served.get("/sessions/1", 404)


def test_bad_requests_name_their_cause(synced, serve):
    synced(Claude("one").turn("Hello", "Hi"))
    served = serve()
    cases = {
        "/?since=soon": (400, "is not a time"),
        "/?offset=-1": (400, "whole number"),
        "/?q=(&mode=regex": (400, "regular expression"),
        "/?q=a&role=boss": (400, "is no role"),
        "/usage?by=year": (400, "day, week, month"),
        "/stats?sort=size": (400, "sorted by"),
        "/sql?q=DELETE+FROM+items": (400, "read-only"),
        "/sql?q=SELECT+*+FROM+_blocks": (400, "no such table"),
        f"/items/{'9' * 5000}": (414, "too long"),
        "/sessions/9": (404, "no Session 9"),
        "/sessions/1?item=5": (404, "no Item 5"),
        "/sessions/1?loop=7": (404, "no Loop 7"),
        f"/sessions/{10**30}": (404, "so large"),
        f"/sessions/{10**17}": (404, "no Session"),
        "/items/7": (404, "no Item 7"),
        "/items/100000000/images/0": (404, "does not hold it"),
        "/records/999": (404, "999"),
        "/ledger/nobody": (404, "nobody"),
        "/ledger/tracekeep.seals/5": (404, "position 5"),
        "/ledger/records/zz": (404, "zz"),
        "/sessions/nowhere": (404, "Not found"),
    }
    for path, (status, words) in cases.items():
        assert words in text_of(served.get(path, status)), path
    for value in ("%00", "%ff", "%ed%a0%80", "9" * 18, '"', "-", "*", "~nobody"):
        for name in (
            "q",
            "project",
            "until",
            "offset",
            "after",
            "before",
            "item",
            "loop",
            "parent",
            "file",
            "model",
        ):
            for path in ("/", "/usage", "/sessions/1"):
                assert served.client.get(f"{path}?{name}={value}").status_code < 500, (
                    path,
                    name,
                    value,
                )


def test_a_long_session_is_paged_with_every_item_once(synced, serve):
    trace = Claude("long").ask("Begin.")
    slow = trace.tool_use("Bash", command="sleep 999")
    trace.reply(slow)
    for number in range(300):
        calls = [
            trace.tool_use("Read", file_path=f"/{number}/{each}") for each in range(number % 3)
        ]
        trace.reply("Reading.", *calls)
        for call in calls:
            trace.result(call, "line\n" * 2000, failed=number % 50 == 1)
        if number % 7 == 6:
            trace.answer("word " * 5000 if number == 6 else "Done.").ask(f"Go on, {number}.")
    history = synced(trace.result(slow, "late").answer("The last word."))
    expected = sorted(
        item.item_id for section in history.show(trace.id).sections for item in section.items
    )
    served = serve()
    pages = [served.get("/sessions/1")]
    while later := links(pages[-1], 'rel="next"'):
        pages.append(served.get(later[0]))
    assert sorted(each for page in pages for each in item_ids(page)) == expected
    assert len(pages) > 10 and max(len(page.content) for page in pages) < 100_000

    page = served.get("/sessions/1", at="end")
    assert "The last word." in page.text
    backwards = set(item_ids(page))
    while earlier := links(page, 'rel="prev"'):
        backwards.update(item_ids(page := served.get(earlier[0])))
    assert sorted(backwards) == expected
    for item_id in expected[::41]:
        assert item_id in item_ids(served.get("/sessions/1", item=item_id))
    assert "Go on, 209." in served.get("/sessions/1", loop=30).text


def test_huge_text_many_relatives_and_many_sessions_make_no_huge_page(synced, serve):
    trace = Claude("wide").ask("start " + "ab " * 100_000 + "finish")
    helpers = [trace.delegate(f"Task {number}", "Done.") for number in range(70)]
    synced(trace, *helpers)
    served = serve()
    page = served.get(f"/s/{trace.id}")
    assert len(page.content) < 100_000 and "finish" not in page.text
    parts = [served.get(links(page, "data-unfold")[0])]
    while later := links(parts[-1], 'rel="next"'):
        parts.append(served.get(later[0]))
    assert len(parts) == 4 and "finish" in parts[-1].text
    lists = [served.get(links(page, "parent=")[0])]
    while later := links(lists[-1], 'rel="next"'):
        lists.append(served.get(later[0]))
    listed = [links(each, "data-row") for each in lists]
    assert [len(each) for each in listed] == [30, 30, 10] and len(
        {*listed[0], *listed[1], *listed[2]}
    ) == 70


def test_images_are_served_by_what_their_bytes_are(synced, serve):
    drawing = image_part(b"<svg xmlns='http://www.w3.org/2000/svg' onload='alert(1)'/>")
    synced(Claude("seen").user([image_part(media_type="text/html"), drawing]))
    served = serve()
    image = served.get(re.search(r'<img src="(/items[^"]*)', served.get("/sessions/1").text)[1])
    assert (image.content, image.headers["content-type"]) == (PNG, "image/png")
    served.get("/items/100000000/images/1", 404)


def test_markup_and_escapes_stay_text(home, history, serve):
    plant(home, history, MARKUP)
    served = serve()
    pages = crawl(served, "/?q=needle", "/sql?q=SELECT+text+FROM+items")
    html = {
        url: page.text for url, page in pages.items() if "content-disposition" not in page.headers
    }
    assert sum("&lt;script&gt;" in text for text in html.values()) > 30
    for url, text in html.items():
        assert not re.search(
            r'<script>|<\w+ class=planted|(src|href)="(javascript|/bait)|[\x1b\x07\u202e]', text
        ), url


def test_health_shows_what_is_missing_unknown_and_tampered_with(home, synced, serve):
    gone, edited = (
        Claude("gone").turn("One", "Two").note("hologram"),
        Claude("edited").turn("Three", "Four"),
    )
    history = synced(gone, edited)
    served = serve()
    assert "Passed" in text_of(checked(served, "audit"))
    (home / gone.place()).unlink()
    history.sync()
    (home / edited.place()).write_bytes(edited.data().replace(b"Four", b"Five"))
    text = text_of(checked(served, "audit"))
    assert "Files only in the archive 1" in text and f"{gone.id}.jsonl" in text
    assert "1 Record of claude, of the kind hologram" in text
    assert "1 failure" in text and f"{edited.id}.jsonl:2" in text


def test_the_ledger_pages(serve, cli, tmp_path):
    with Ledger() as ledger:
        for number in range(45):
            with ledger.cycle("oracle", f"day/{number}") as cycle:
                cycle.observing("Reading", {"humidity": number}, source="gauge")
                cycle.thinking(f"Thought {number}", alternatives=["even odds"])
                acted = cycle.forecast(f"Rain {number}?", 0.75)
                cycle.resolve(f"Rain {number}?", number % 3 > 0, source="gauge")
        with ledger.cycle("talker", "long") as cycle:
            for number in range(90):
                cycle.reflecting(f"Musing {number}.")
        brier = ledger.score("oracle").forecasts.brier
    served = serve()
    first = served.get("/ledger/oracle")
    older = served.get(links(first, 'rel="next"')[0])
    assert (len(links(first, "data-row")), len(links(older, "data-row"))) == (40, 5)

    page = served.get(links(first, "data-row")[0])
    assert page.text == served.get(f"/ledger/records/{acted.record_id[:8]}").text
    why = text_of(page).partition("Why step 3?")[2]
    assert re.search(
        'Data consumed .*"humidity": 44.* Alternatives considered even odds .*Confidence claimed 0.75 .*Committed to .*Rain 44',
        why,
    )
    for url in links(page, "download"):
        (tmp_path / "proof").write_bytes(served.get(url).content)
        cli("verify", tmp_path / "proof", "--key", served.key)
    score = served.get("/ledger/oracle/score")
    assert (
        f"Brier score {brier:.3f}" in text_of(score)
        and "45 forecasts: 75% stated, 67% happened" in score.text
    )

    middle = served.get("/ledger/talker/50")
    assert re.findall(r"<p>Musing (\d+)", middle.text) == [str(number) for number in range(40, 80)]

    cli("anchor", "--tsa", f"{served.url}/v1/no-authority", code=1)
    assert "failing timestamp:127.0.0.1" in text_of(served.get("/ledger"))
    cli("forget", "--record", acted.record_id, "--yes")
    assert "This record was erased" in served.get(str(page.url)).text
    assert "for yes: Rain 44?" not in served.get("/ledger/oracle").text
    served.get("/ledger/oracle/score")


@given(st.lists(st.sets(st.integers(0, 30), max_size=3), max_size=30))
def test_every_link_of_a_graph_is_an_unbroken_line_of_its_own(drawn):
    sources = [[each for each in some if each < row] for row, some in enumerate(drawn)]
    rows = lay_out(sources)
    for row, built_on in enumerate(sources):
        assert rows[row].incoming == sorted(rows[each].lane for each in built_on)
        assert rows[row].lane not in rows[row].passing
        for source in built_on:
            assert rows[source].continues
            assert all(rows[source].lane in between.passing for between in rows[source + 1 : row])
