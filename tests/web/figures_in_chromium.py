"""Filters and figures in a real browser: `make test-browser`."""

from datetime import UTC, datetime

from builders import Claude
from playwright.sync_api import expect
from web.in_chromium import browser, page  # noqa: F401


def test_removing_a_chip_keeps_what_was_typed(synced, serve, page):  # noqa: F811
    synced(Claude("one").ask("apples").run("ls").answer("pears"))
    served = serve()
    page.goto(f"{served.link}&q=apples&tool=Bash")
    page.get_by_label("Search", exact=True).fill("pears")
    page.get_by_label("Since").fill("2026-01")
    page.get_by_text("tool: Bash").click()
    expect(page).to_have_url(f"{served.url}/?q=pears&since=2026-01")
    expect(page.locator("mark.hit")).to_have_text("pears")
    expect(page.locator(".chip")).to_be_hidden()


def test_a_list_of_calls_has_no_box_for_subagents(synced, serve, page):  # noqa: F811
    synced(Claude("one").turn("Go", "Done"))
    page.goto(serve().link)
    expect(page.get_by_label("Subagents")).to_be_visible()
    page.get_by_label("Failed calls").check()
    expect(page.get_by_label("Subagents")).to_be_hidden()


def test_dates_mean_the_browsers_days(synced, serve, page):  # noqa: F811
    synced(Claude("late", start=datetime(2026, 3, 2, 20, tzinfo=UTC)).turn("Go", "Done"))
    served = serve()
    page.goto(f"{served.link}&since=2026-03-03&until=2026-03-03")
    expect(page.locator(".row time")).to_have_text("3 Mar 2026, 05:00")
    expect(page.locator(".zone")).to_contain_text("Asia/Tokyo")
    page.goto(f"{served.url}/usage")
    expect(page.locator(".chart title")).to_contain_text("2026-03-03")
    page.locator(".chart a").click()
    expect(page.locator(".row .title")).to_have_text("Go")


def test_each_red_bar_lands_on_a_failure(synced, serve, page):  # noqa: F811
    trace = Claude("long").ask("Go")
    for number in range(900):
        trace.run(f"step {number}", "output", number % 230 == 69)
    synced(trace)
    served = serve()
    page.goto(served.link)
    page.goto(f"{served.url}/sessions/1")
    expect(page.locator(".strip a.bad")).to_have_count(4)
    for index in range(4):
        page.locator(".strip a.bad").nth(index).click()
        expect(page.locator(":target")).to_contain_text(f"step {69 + 230 * index}")
        expect(page.locator(":target")).to_be_in_viewport()
