"""Where a visitor lands, and what the pages add up."""

from datetime import UTC, datetime, timedelta

from builders import Claude
from make_history import make_history
from web.support import links, text_of

from tracekeep import History, Ledger
from tracekeep.web.chart import chart_of

BROWSER = {"accept": "text/html,*/*;q=0.8"}


def test_a_browser_gets_the_error_page_and_a_program_gets_json(serve):
    served = serve()
    page = served.client.get("/nope", headers=BROWSER)
    assert (page.status_code, "Back to the Sessions" in page.text) == (404, True)
    assert served.stranger.get("/nope", headers=BROWSER).status_code == 401
    assert served.get("/nope", 404).json()
    for path in ["/openapi.json", *served.get("/openapi.json").json()["paths"]]:
        answer = served.stranger.get(path, headers=BROWSER)
        # The public log has a page of its own, which needs no token.
        assert ("html" in answer.headers["content-type"]) == (path == "/public"), path
        assert "This history is private" not in answer.text, path


def test_cycles_have_their_own_list_and_tabs(synced, home, serve):
    make_history(home)
    with Ledger() as ledger:
        for _ in range(40):
            ledger.cycle("deep_field").observing("The odds moved")
    synced()
    served = serve()
    front = served.get("/")
    assert "4 Sessions, the latest first. The ledger has 40 decision cycles" in text_of(front)
    week, listed = text_of(front).split("the latest first")
    assert (week.count("deep_field"), listed.count("deep_field")) == (6, 0)
    of_the_week, of_all_time = links(front, "runtime=ledger")
    for cycles in (of_the_week, of_all_time):
        assert served.get(cycles).text.count("deep_field/") == 30
    for path, tab in {"/ledger/deep_field": "Cycles", "/ledger/deep_field/score": "Score"}.items():
        assert f'aria-current="page">{tab}<' in served.get(path).text


def test_the_chart_agrees_with_usage_in_each_unit(synced):
    start = datetime(2025, 12, 20, 12, tzinfo=UTC)
    history = synced(
        *(Claude(n, "/work/a", start + timedelta(n * n)).turn("Go", "Done") for n in range(10))
    )
    days = history.usage("day").rows
    assert (chart_of(days, None).by, chart_of(days, "day").complete) == ("week", False)
    for by in ("week", "month"):
        columns = chart_of(days, by).columns
        assert [
            (f"{c.first}", c.calls, c.input, round(c.cost_usd, 9)) for c in columns if c.calls
        ] == [
            (f"{r.key}-01"[:10], r.calls, r.input, round(r.cost_usd, 9))
            for r in history.usage(by).rows
        ]
        assert [c.last + timedelta(1) for c in columns[:-1]] == [c.first for c in columns[1:]]


def test_the_costliest_agree_with_usage(synced, home):
    make_history(home)
    unpriced = Claude("odd")
    unpriced.model = "house-model"
    history = synced(unpriced.turn("Go", "Done"))
    pages = {"model": range(10), "project": range(10), "session": range(1, 4)}
    for filters in (
        {"model": None},
        {"model": "claude"},
        {"model": None, "since": "2026-03-02T09:00:10Z", "project": "shop"},
    ):
        with History(masked=True) as masked:
            found = masked.costliest(pages, **filters)
        assert all(found.values())
        for by, places in pages.items():
            expected = history.usage(by, **filters).rows[places.start : places.stop]
            assert list(map(figures_of, found[by])) == list(map(figures_of, expected))


def figures_of(row):
    return (
        row.session or row.key,
        row.input,
        row.output,
        row.cost_usd and round(row.cost_usd, 9),
        row.unpriced_calls,
    )
