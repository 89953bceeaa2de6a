"""A figure equals the list or the total that stands behind it."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from builders import Claude
from make_history import make_history

START = datetime(2026, 3, 2, 14, 50, tzinfo=UTC)


@pytest.fixture
def busy(synced, home):
    make_history(home)
    traces = [Claude(n, "/work/a", START + timedelta(minutes=7 * n)).ask("Go") for n in range(4)]
    for trace in traces:
        for n in range(6):
            trace.run(f"git status && git diff {n}", f"fatal {n}", n % 2)
        trace.use("bash", "fine", command="ls").answer("Done")
    return synced(*traces)


@pytest.mark.parametrize("filters", [{}, {"since": "2026-03-02T14:57:05Z", "runtime": "claude"}])
def test_every_count_of_stats_has_as_many_calls(busy, filters):
    stats = busy.stats(limit=0, **filters)
    assert busy.tool_calls(**filters).total == stats.tool_calls
    assert stats.sessions == busy.sessions(**filters).total
    for by, rows in {"tool": stats.tools, "program": stats.programs, "edited": stats.files}.items():
        for row in rows:
            for failed, count in ((False, row.count), (True, row.failed or 0)):
                found = busy.tool_calls(limit=0, failed=failed, **{by: row.name}, **filters)
                assert found.total == len(found.calls) == count, (by, row, failed)


def test_calls_are_paged_with_each_once(busy):
    whole = busy.tool_calls(limit=0).calls
    pages = [busy.tool_calls(limit=4, offset=n) for n in range(0, len(whole), 4)]
    assert [call for page in pages for call in page.calls] == whole
    assert [page.complete for page in pages] == [False] * (len(pages) - 1) + [True]
    times = [call.occurred_at for call in whole]
    assert times == sorted(times, reverse=True)


def test_failures_are_listed_without_a_word(busy, cli):
    latest = busy.tool_calls(failed=True, project="a").calls[0]
    assert (latest.text, "fatal 5" in latest.error) == ("git status && git diff 5", True)
    assert latest.ref in cli("search", "--failed", "--project", "a").stdout


def test_a_file_tools_call_is_named_by_its_file(busy):
    assert busy.tool_calls(tool="edit").calls[0].text.endswith("gateway.py")


def test_a_tool_is_one_in_any_case(busy):
    for names in (busy.names("tool"), [each.name for each in busy.stats(limit=0).tools]):
        assert [name for name in names if name.lower() == "bash"] == ["Bash"]


def test_the_lists_of_stats_go_on(busy):
    whole, later = busy.stats(limit=0), busy.stats(limit=2, offset=1)
    for name in ("tools", "programs", "files", "costliest_loops"):
        assert getattr(later, name) == getattr(whole, name)[1:3]


def test_a_session_costs_what_usage_says(busy):
    rows = busy.usage("session").rows
    spent = busy.spent(*(row.session.session_id for row in rows))
    assert any(each.subagents_usd for each in spent.values())
    for row in rows:
        own = spent[row.session.session_id]
        assert (own.cost_usd, own.input) == (pytest.approx(row.cost_usd), row.input)


def test_a_project_alone_leaves_out_those_under_it(synced):
    folders = ("/work", "/work/a", "/work/a", "/else")
    history = synced(*(Claude(n, each).turn("Go", "Done") for n, each in enumerate(folders)))
    assert history.usage(project="/work").total.calls == 3
    for row in history.usage("project").rows:
        assert history.usage(project=f"={row.key}").total.calls == row.calls


def test_days_begin_at_midnight_in_the_given_zone(busy):
    def days(zone):
        return [row.key for row in busy.usage(project="a", zone=ZoneInfo(zone)).rows]

    assert days("Asia/Tokyo") == ["2026-03-02", "2026-03-03"]
    assert days("America/New_York") == ["2026-03-02"]


def test_the_largest_are_ranked_by_their_measure(busy):
    for sort, field in {"cost": "cost_usd", "input": "input", "output": "output"}.items():
        rows = busy.costliest({"session": range(9)}, sort=sort)["session"]
        figures = [getattr(row, field) or 0 for row in rows]
        assert figures == sorted(figures, reverse=True)
