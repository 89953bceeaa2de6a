"""The ledger's pages and the lock in a real browser: `make test-browser`."""

import pytest
from builders import Claude
from playwright.sync_api import expect
from support.credentials import github_token
from web.agents import careless_forecaster, eventful_trader
from web.in_chromium import browser, page  # noqa: F401

from tracekeep import Ledger

# ruff: noqa: F811

PHONE, DESK = {"width": 360, "height": 740}, {"width": 1280, "height": 800}


def test_unlocking_keeps_the_filters_and_takes_the_whole_link(synced, serve, page):
    synced(Claude("one").turn("Count the apples", "Seven"))
    served = serve()
    page.goto(wanted := f"{served.url}/?q=apples&runtime=claude#view")
    page.get_by_label("Token").fill("not it")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not this server's token")
    page.get_by_label("Token").fill(f" {served.link} ")
    page.keyboard.press("Enter")
    expect(page.locator("mark.hit")).to_have_text("apples")
    expect(page).to_have_url(wanted)


@pytest.mark.parametrize("screen", [PHONE, DESK], ids=["phone", "desk"])
def test_a_long_cycle_opens_at_its_step_with_the_answers_in_view(serve, page, screen):
    with Ledger() as ledger, ledger.cycle("ada", "long") as cycle:
        for number in range(100):
            cycle.nowait.thinking(f"Musing {number}, " + "at some length " * 8)
            if number == 70:
                acted = cycle.acting("plan.adopt", "Go north")
    served = serve()
    page.set_viewport_size(screen)
    page.goto(served.link)

    def shows(words, number):
        expect(page.locator(".chosen")).to_contain_text(words)
        expect(page.locator(".chosen .step > p").first).to_be_in_viewport()
        expect(page.get_by_role("heading", name=f"Why step {number}?")).to_be_in_viewport()

    page.goto(f"{served.url}/ledger/records/{acted.record_id}")
    shows("Go north", 72)
    page.goto(f"{served.url}/ledger/ada")
    page.get_by_text("Go north").click()
    shows("Go north", 72)
    page.goto(f"{served.url}/ledger/ada")
    page.get_by_label("Search the cycles").fill("musing 33,")
    page.get_by_text("Musing 33,").click()
    shows("Musing 33,", 34)
    page.get_by_text("Later steps").click()
    shows("Musing 40,", 41)
    page.get_by_text("Earlier steps").click()
    shows("Musing 39,", 40)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_failures_are_red_and_a_phone_cuts_nothing(serve, page, scheme):
    with Ledger() as ledger:
        made, forecasts = eventful_trader(ledger), careless_forecaster(ledger)
    served = serve()
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme=scheme)
    page.goto(served.link)

    def is_red(ack):
        page.goto(f"{served.url}/ledger/records/{ack.record_id}")
        fill = page.locator(".chosen circle").evaluate("dot => getComputedStyle(dot).fill")
        red, green, _ = map(int, fill.removeprefix("rgb(").removesuffix(")").split(","))
        return red > green + 50

    assert [is_red(ack) for ack in (made.failed, made.rejected, forecasts.late)] == [1, 1, 0]
    for path in ("trader/4", "trader/pending", "oracle/score", "oracle"):
        page.goto(f"{served.url}/ledger/{path}")
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], path
    title = page.get_by_text("12% for yes")
    assert title.evaluate("t => t.scrollWidth <= t.clientWidth && t.scrollHeight <= t.clientHeight")


def test_a_proof_downloads_at_once_unless_it_withholds(synced, serve, page, cli):
    secret = github_token(3)
    synced(trace := Claude("leaky").turn(f"Use {secret}", "Done"))
    with Ledger() as ledger:
        ledger.cycle("ada", "leaky").thinking(f"Use {secret}")
        ledger.cycle("ada", "clean").thinking("Nothing to hide")
    served = serve()
    page.goto(served.link)
    page.goto(f"{served.url}/ledger/ada/1")
    with page.expect_download() as whole:
        page.get_by_text("Download a proof of this step").click()
    cli("verify", whole.value.path(), "--key", served.key)

    for path, link in (("/ledger/ada/0", "of this step"), (f"/s/{trace.id}", "A proof of its")):
        page.goto(served.url + path)
        page.get_by_text(link).click()
        expect(page.get_by_role("alert")).to_contain_text("likely secret")
        with page.expect_download() as partial:
            page.get_by_text("Download it anyway").click()
        cli("verify", partial.value.path(), "--key", served.key, code=1)
        cli("verify", partial.value.path(), "--key", served.key, "--partial")


def test_a_long_cycles_answers_follow_its_page(serve, page):
    with Ledger() as ledger, ledger.cycle("ada", "long") as cycle:
        for number in range(500):
            cycle.nowait.thinking(f"Thought {number}")
        cycle.thinking("At last", alternatives=["Give up"])
    served = serve()
    assert "signature checked" not in served.get("/ledger/ada/500").text
    page.goto(f"{served.url}/ledger/ada/500?token={served.token}")
    expect(page.locator("#why")).to_contain_text("signature checked")
    expect(page.locator("#why")).to_contain_text("Give up")
