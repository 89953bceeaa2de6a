"""Every linked figure is on the page that it opens, and every list goes on to its end."""

import html
import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from urllib.parse import urljoin

import pytest
from builders import Claude
from make_history import make_history
from support.corpora import PUBLIC, needs_public
from web.support import links, text_of

from tracekeep import Ledger, lock

START = datetime(2026, 3, 1, 12, tzinfo=UTC)
# A link's own figure: in a tile, a tally, a chart's column, or a row that may give a part first.
FIGURES = {
    "tile": r'<dd><a href="([^"]*)">([\d$][^<]*)</a>',
    "count": r'<a (?:class="bad" )?href="([^"]*)"[^>]*>([\d,]+(?: failed)?)</a>',
    "column": r'<a href="([^"]*)"><title>[\d-]+: (\S+),',
    "row": r'<a class="(?:row|share)" href="([^"]*)"(?:(?!</a>).)*?class="figure[^>]*>'
    r'(?:[^<]*?(?:<span class="quiet">)?of )?([\d$][^ <]*)',
}


@pytest.fixture
def served(home, synced, serve):
    """Projects inside projects, subagents, and work on both sides of a month's end."""
    make_history(home)
    traces = []
    for n, folder in enumerate(["/work", "/work/a", "/work/b"] * 5):
        trace = Claude(
            n, folder, START + timedelta(days=n * 7 // 3, hours=11, minutes=59, seconds=52)
        )
        trace.ask(f"Task {n}")
        for call in range(n + 1):
            trace.run(f"tool{call} --now", "no", call % 2)
        traces += [trace, trace.delegate("Look", "Seen").answer("Seen")]
        trace.answer("Done")
    with Ledger() as ledger:
        ledger.cycle("forecaster").observing("The odds moved")
    synced(*traces)
    return serve()


def heading_of(response):
    """Where a page states its own totals."""
    parts = r'<dl class="(?:tiles|facts)">.*?</dl>|role="status">.*?[,<] '
    return re.search(parts, response.text, re.DOTALL)[0]


def check_figures(served, path):
    response, checked = served.get(path), Counter()
    for kind, pattern in FIGURES.items():
        for target, figure in re.findall(pattern, response.text, re.DOTALL):
            url = urljoin(str(response.url), html.unescape(target))
            if "loop=" in url:
                continue
            heading = heading_of(served.get(url))
            assert re.search(rf"(?<![\d.,]){re.escape(figure)}(?![\d+]|[.,]\d)", heading), (
                url,
                figure,
            )
            checked[kind] += 1
    return checked


def test_each_linked_figure_is_on_the_page_that_it_opens(served):
    served.client.cookies.set("tracekeep-zone", "America/St_Johns")
    checked = Counter()
    for path in (
        "/",
        "/usage?since=2026-03-04&until=2026-03&by=week",
        "/usage?measure=input&project=/work/a",
        "/stats",
        "/stats?since=2026-03-15T23:59:58Z&runtime=claude",
        "/projects",
        "/project?folder=/work",
    ):
        checked += check_figures(served, path)
    assert checked.keys() == FIGURES.keys() and checked.total() > 100


def test_a_long_list_leads_on_to_all_of_its_rows(synced, serve):
    traces = [Claude(n, f"/work/p{n}").ask("Go").run(f"tool{n}").answer("Done") for n in range(35)]
    synced(*traces)
    served = serve()
    for path, name in (("/stats", "program"), ("/stats", "loops"), ("/usage", "project")):
        pages = [served.get(links(served.get(path), f"list={name}")[0])]
        while later := links(pages[-1], 'rel="next"'):
            pages.append(served.get(later[0]))
        rows = [row for page in pages for row in links(page, "data-row")]
        assert len(rows) == len(set(rows)) == 35, name


def test_no_filter_is_passed_over_in_silence(served):
    for path in ("/", "/usage", "/stats", "/projects"):
        assert "no filter 'projcet'" in text_of(served.get(path, 400, projcet="a"))
    for path in ("/?q=a&mode=fuzzy", "/usage?measure=size", "/?failed=maybe", "/?tool=a&tool=b"):
        served.get(path, 400)
    assert "does not go by role" in text_of(served.get("/", role="human"))
    assert "does not go by program" in text_of(served.get("/", q="task", program="git"))
    assert "Sessions, the latest" in text_of(served.get("/", failed=0))


def test_failures_are_listed_without_a_word(served, history):
    session = history.sessions(project="=/work/b", subagents=False).sessions[0]
    found = served.get("/", failed=1, session=session.native_id)
    assert "7 failed calls" in text_of(found) and len(links(found, "data-row")) == 7


def test_the_front_page_starts_the_day(synced, serve, history):
    now = datetime.now(UTC)
    earlier = Claude("earlier", "/work/b", now - timedelta(2)).ask("Move the cart").interrupt()
    synced(Claude("now", start=now).turn("Fix the test", "It passes."), earlier)
    served = serve()
    front = text_of(served.get("/"))
    running, week = re.search("Running now(.*)The last 7 days(.*)the latest first", front).groups()
    assert "Fix the test" in running and "Move the cart" not in running
    assert all(each in week for each in ("It passes.", "Move the cart", "Left unfinished 1"))
    assert "Nothing is capturing" in front
    with lock.hold(history.folder, lock.WATCHER):
        assert "Nothing is capturing" not in served.get("/?q=").text
    assert "Move the cart" in served.get(links(served.get("/"), "folder=%2Fwork%2Fb")[0]).text
    served.get("/project", 404, folder="/nowhere")


def test_statistics_has_waste_and_risk(synced, serve):
    trace = Claude("rash").ask("Ship it").run("make", "no", 1).run("make", "no", 1)
    synced(trace.run("git push --force").answer("Done"))
    served = serve()
    page = served.get("/stats")
    assert re.search(r"Repeated failures \$\S+ 1 time in 1 Session", text_of(page))
    assert "forced push: 1" in page.text
    assert "git push --force" in served.get(links(page, "call-row")[0]).text


@needs_public
def test_the_figures_of_published_traces_hold_too(history, serve):
    history.sync(PUBLIC)
    served = serve()
    for path in ("/usage?since=2026-04&until=2026-04&by=week", "/stats?runtime=codex"):
        assert check_figures(served, path).total() > 30


def test_the_front_page_lists_unfinished_cycles_beside_a_full_week(synced, serve):
    with Ledger() as ledger:
        ledger.cycle("buyer", "stuck").observing("A late order")
        for number in range(7):
            with ledger.cycle("buyer", f"idle-{number}") as cycle:
                cycle.observing("No orders")
    synced(*(Claude(n, start=datetime.now(UTC)).turn("Fix it", "Done") for n in range(6)))
    served = serve()
    front = served.get("/")
    assert re.search("Left unfinished 1 .*Unfinished decision cycles buyer ", text_of(front))
    assert "idle-" not in front.text
    assert "late order" in served.get(links(front, "stuck")[0]).text
    assert len(links(served.get(links(front, "runtime=ledger")[0]), "data-row")) == 8
