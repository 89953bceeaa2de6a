"""The pages in a real browser: `make test-browser`."""

import os
import re
import shutil
from datetime import UTC, datetime

import pytest
from builders import Claude
from make_history import make_history
from playwright.sync_api import expect, sync_playwright
from web.support import MARKUP, checked, crawl, image_part, plant

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
expect.set_options(timeout=30_000)


def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "Chromium is not on PATH or in CHROMIUM"
        )
    return path


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Chromium, or the Firefox that `make test-firefox` names in IN_FIREFOX."""
    scratch = {"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("browser"))}
    with sync_playwright() as playwright:
        if firefox := os.environ.get("IN_FIREFOX"):
            options = {"channel": "moz-firefox", "executable_path": firefox}
            launched = playwright.firefox.launch(env=scratch, **options)
        else:
            launched = playwright.chromium.launch(
                executable_path=chromium(), args=QUIET, env=scratch
            )
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """A script's error, or anything that the content security policy had to stop, fails the test."""
    faults = []
    with browser.new_context(locale="en-GB", timezone_id="Asia/Tokyo") as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "console", lambda line: "Content Security" in line.text and faults.append(line.text)
        )
        yield page
    assert faults == []


@pytest.fixture
def example(home, history, serve, page):
    make_history(home)
    history.sync()
    served = serve()
    page.goto(served.link)
    return served


def test_the_link_leaves_a_cookie_and_no_token(example, page):
    assert page.url == f"{example.url}/"
    assert page.evaluate("document.cookie") == "tracekeep-zone=Asia/Tokyo"
    assert page.reload().status == 200
    page.context.clear_cookies()
    assert page.goto(f"{example.url}/usage").status == 401
    page.get_by_label("Token").fill(example.token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Usage")).to_be_visible()


def test_from_typing_to_evidence_by_keyboard(example, page):
    page.keyboard.press("/")
    page.keyboard.type("48 pas")
    expect(page.locator("mark.hit").first).to_be_visible()
    page.keyboard.type("sed 3.1s")
    expect(page).to_have_url(f"{example.url}/?q=48+passed+3.1s")
    page.keyboard.press("ArrowDown")
    page.keyboard.type("jk")
    page.keyboard.press("Enter")
    expect(page.locator(".output:target")).to_contain_text("48 passed in 3.1s")
    expect(page.locator(".output:target")).to_be_in_viewport()
    expect(page.locator(".loop > header").first).to_contain_text("2 Mar 2026, 18:00")
    page.keyboard.press("j")
    page.keyboard.press("e")
    expect(page.get_by_text("Made by the rule")).to_be_visible()
    page.wait_for_load_state()
    page.keyboard.type("gq")
    page.wait_for_url("**/sql")
    page.get_by_label("Query").fill("SELECT 6 * 7")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".result td")).to_have_text("42")


def test_charts_filters_and_checks(example, page):
    page.goto(f"{example.url}/usage")
    page.locator(".chart a").nth(1).click()
    expect(page.locator(".row .title")).to_have_text(["Add an index on invoices.customer_id."])
    page.goto(example.url)
    page.get_by_label("Runtime").select_option("pi")
    expect(page.locator(".row")).to_have_count(1)
    page.get_by_label("Since").fill("soon")
    expect(page.get_by_role("alert")).to_contain_text("is not a time")
    page.goto(f"{example.url}/status")
    page.get_by_role("button", name="Audit").click()
    expect(page.locator("#audit")).to_contain_text("Passed")


def test_a_running_session_updates_and_keeps_what_was_unfolded(home, serve, page):
    trace = Claude("live", start=datetime.now(UTC)).user(
        [{"type": "text", "text": "Count."}, image_part()]
    )
    trace.run("seq 3", "one two three").write(home)
    page.goto(serve(sync=True).link)
    page.locator("#running").get_by_text("Count.").click()
    page.wait_for_function("() => document.querySelector('.picture img')?.naturalWidth === 1")
    page.locator(".call summary .gist").click()
    expect(page.get_by_text("one two three")).to_be_visible()
    trace.answer("Counted.").write(home)
    expect(page.get_by_text("Counted.")).to_be_visible()
    expect(page.get_by_text("one two three")).to_be_visible()
    page.keyboard.press("End")
    page.wait_for_function("() => innerHeight + scrollY >= document.body.scrollHeight - 1")
    for number in range(40):
        trace.turn(f"Again {number}.", f"Counted {number}.")
    trace.write(home)
    expect(page.get_by_text("Counted 39.")).to_be_in_viewport()


def test_hostile_history_runs_nothing_fetches_nothing_and_fits_a_phone(home, history, serve, page):
    plant(home, history, MARKUP)
    served, requested = serve(), []
    checked(served, "audit")
    found = crawl(served, "/?q=needle", "/sql?q=SELECT+*+FROM+items", each=2)
    page.on("request", lambda request: requested.append(request.url))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(served.link)
    urls = [url for url, response in found.items() if "content-disposition" not in response.headers]
    assert len(urls) > 25
    for url in urls:
        page.goto(url)
        page.evaluate(
            "document.querySelectorAll('details').forEach((each) => { each.open = true })"
        )
        expect(page.locator("[data-unfold=opened], .output > .rest")).to_have_count(0)
        overflow = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
        state = f"[window.ran, document.querySelector('.planted'), {overflow}]"
        assert page.evaluate(state) == [None, None, 0], url
    own = re.compile(re.escape(served.url) + "/(?!bait)")
    assert [url for url in requested if not own.match(url)] == []
