"""Reading a Session in a real browser: `make test-browser`."""

from datetime import UTC, datetime

import pytest
from builders import Claude
from playwright.sync_api import expect
from web.in_chromium import browser, page  # noqa: F401

# ruff: noqa: F811
LINES = "".join(f"line {number}\n" for number in range(300))
# The marked words that nothing covers, clips or scrolls away.
MARKS_IN_VIEW = """() => [...CSS.highlights.get("match") ?? []].filter((range) => {
    const { x, y, height } = range.getClientRects()[0] ?? {};
    return x && document.elementFromPoint(x + 1, y + height / 2)?.contains(range.startContainer);
}).map(String)"""


def test_a_hit_opens_with_its_match_marked_and_in_view(synced, serve, page):
    trace = Claude("hits").turn("Begin.", f"{LINES * 7}\nthe **aardvarks** left")
    trace.ask("Go on.").run("make", f"{LINES}badger\n{LINES}").run("make all", f"{LINES * 50}civet")
    trace.run(f"cat <<END\n{LINES * 2}END\necho 'dingo'")
    trace.use("Edit", "ok", file_path="/echidna.py", old_string="a", new_string="b")
    synced(trace.answer(f"{LINES}See [this](https://ferret.example)."))
    served = serve()
    page.goto(served.link)
    for query, word in {
        "aardvark": "aardvarks",
        "badger": "badger",
        "civet": "civet",
        "din.o&mode=regex": "dingo",
        "echidna": "echidna",
        "ferret": "ferret",
    }.items():
        page.goto(f"{served.url}/?q={query}")
        page.locator(".match").first.click()
        page.wait_for_function(f"(word) => ({MARKS_IN_VIEW})().includes(word)", arg=word)
    page.get_by_role("link", name="Outline").click()
    page.get_by_role("link", name="Loop 1").click()
    expect(page.locator(".message:target")).to_be_in_viewport()


def test_updates_leave_the_reader_alone_and_say_when_they_stop(synced, serve, page):
    trace = Claude("live", start=datetime.now(UTC)).ask(LINES[:600]).run("seq 300", LINES)
    synced(trace.reply(LINES[:600]))
    served = serve()
    page.goto(served.link)
    page.goto(f"{served.url}/sessions/1?at=end#end")
    page.locator(".call summary .gist").click()
    output = page.locator(".output pre")
    output.evaluate("(pre) => { pre.scrollIntoView(); pre.scrollTop = 500 }")
    page.locator("#q").fill("half a wo")
    state = "(pre) => [pre.scrollTop, Math.round(pre.getBoundingClientRect().top), document.activeElement.value]"
    before = output.evaluate(state)
    assert before[::2] == [500, "half a wo"]
    # Enough for the timeline to appear above the text, and then for the page to fill up.
    for turns, sign in ((10, ".strip"), (30, "[rel=next]")):
        for _ in range(turns):
            trace.turn("Again.", "Done.")
        synced(trace)
        expect(page.locator(sign)).to_be_attached()
        assert output.evaluate(state) == pytest.approx(before, abs=1)

    page.get_by_text("follow live").click()
    expect(page.locator(".live")).to_be_visible()
    served.stop()
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    expect(page.locator(".live")).to_be_hidden()
    expect(page.get_by_text("follow live")).to_be_hidden()


def test_back_returns_to_the_place_as_it_was_left(synced, serve, page):
    synced(Claude("back").ask(LINES * 6).run("seq 300", LINES).answer(LINES))
    served = serve()
    page.goto(served.link)
    page.goto(f"{served.url}/sessions/1")
    page.get_by_text("Show all of it").click()
    expect(page.get_by_text("Show all of it")).to_have_count(0)
    page.locator(".call summary .gist").click()
    output = page.locator(".output pre")
    output.evaluate("(pre) => { pre.scrollIntoView({ block: 'center' }); pre.scrollTop = 500 }")
    state = "(pre) => [pre.scrollTop, Math.round(pre.getBoundingClientRect().top)]"
    before = output.evaluate(state)
    # A click of Playwright's would scroll first.
    page.locator(".output a.record").dispatch_event("click")
    expect(page.get_by_text("Made by the rule")).to_be_visible()
    page.evaluate("history.back()")
    expect(output).to_be_in_viewport()
    assert output.evaluate(state) == before


def test_a_phone_shows_a_whole_command_and_a_way_to_copy(synced, serve, page):
    synced(
        Claude("phone").ask("Go.").run("git log --oneline --since=yesterday -- src/shop/till.py")
    )
    served = serve()
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(served.link)
    page.goto(f"{served.url}/sessions/1")
    command = page.locator(".call .gist")
    command.click()
    assert command.evaluate("(code) => code.scrollWidth <= code.clientWidth")
    page.get_by_role("link", name="Continue").click()
    page.get_by_role("button", name="Copy").first.click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
