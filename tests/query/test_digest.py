import json
import time
from datetime import UTC, date, datetime, timedelta

import pytest
from builders import Claude
from markdown_it import MarkdownIt

from tracekeep import History, when
from tracekeep.errors import InvalidInputError

MONDAY = datetime(2026, 3, 2, 12, tzinfo=UTC)


def entries(digest):
    return [work for project in digest.projects for day in project.days for work in day.sessions]


def test_only_edits_and_commits_that_succeeded_are_listed(synced):
    trace = Claude(1).ask("Fix the cart")
    trace.use("Edit", "ok", file_path="cart.py").use("Read", "text", file_path="read.py")
    trace.use("Edit", "no match", failed=True, file_path="missed.py")
    trace.run("git commit -m One && git push", "[main (root-commit) 1a2b3c4] One\nrejected", 1)
    trace.run("git -C . commit -qm 'Two\n\nMore'").run("git commit -qm Three", "hook failed", 1)
    trace.run("echo 'git commit'; git log", "[main 9999999] Old").answer("Fixed.")
    (work,) = entries(synced(trace).digest(since="2020"))
    assert (work.title, work.answer, work.unfinished) == ("Fix the cart", "Fixed.", None)
    assert work.files == ["/work/shop/cart.py"]
    assert [(c.hash, c.subject) for c in work.commits] == [("1a2b3c4", "One"), (None, "Two")]


def test_subagents_fold_in_forks_count_once_and_cost_agrees_with_usage(synced):
    parent = Claude(1, start=MONDAY).ask("Go").use("Write", "ok", file_path="/a.py")
    child = parent.delegate("Look", "Seen").use("Write", "ok", file_path="/b.py").answer("Seen")
    fork = parent.answer("Done").fork(2, named=True).turn("Again", "Done again")
    history = synced(parent, child, fork)
    digest = history.digest(since="2020")
    assert {work.session: (work.files, work.total.loops) for work in entries(digest)} == {
        parent.id: (["/a.py", "/b.py"], 1),
        fork.id: ([], 1),
    }
    for seconds in range(12):
        since = MONDAY + timedelta(seconds=seconds)
        spent = history.usage(since=since).total.cost_usd
        assert history.digest(since=since).total.cost_usd == pytest.approx(spent)
    cut = history.digest(since="2020", limit=1)
    assert (len(entries(cut)), cut.complete, cut.total) == (1, False, digest.total)
    assert history.digest().projects == history.digest(since="2020", project="x").projects == []


def test_unfinished_is_what_a_session_never_came_back_to(synced):
    todos = [{"content": "Code", "status": "completed"}, {"content": "Test", "status": "pending"}]
    stopped = Claude(1).ask("Port it").run("make").interrupt()
    resumed = Claude(2).ask("Try").run("make").interrupt().turn("Go on", "Done")
    planned = Claude(3).ask("Plan").use("TodoWrite", "ok", todos=todos).answer("Half done")
    found = entries(synced(stopped, resumed, planned).digest(since="2020"))
    left = {work.session: work.unfinished for work in found if work.unfinished}
    assert {name: (each.reason, each.request, each.steps) for name, each in left.items()} == {
        stopped.id: ("interrupted", "Port it", []),
        planned.id: ("steps left", "Plan", ["Test"]),
    }


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="Windows cannot change a process's zone")
def test_days_are_local_and_waiting_is_not_active(synced, monkeypatch):
    trace = Claude(1).user("Go", timestamp="2026-05-31T18:10:00Z")
    trace.reply("Working", timestamp="2026-05-31T18:17:00Z")
    trace.reply("Done", stop="end_turn", timestamp="2026-05-31T21:00:00Z")
    with monkeypatch.context() as zone:
        zone.setenv("TZ", "NPT-5:45")
        time.tzset()
        (project,) = synced(trace).digest(since="2020").projects
    time.tzset()
    days = [(day.day, day.total.active_ms, day.total.loops) for day in project.days]
    assert days == [("2026-05-31", 300_000, 0), ("2026-06-01", 120_000, 1)]


@pytest.mark.parametrize("title", ["# a <b>b</b> ![c](d) *e* `f`", "1. one", "--- x", "> \x1b[2Jq"])
def test_text_stays_text(title, synced, cli):
    synced(Claude(1).turn(title, title))
    page = cli("digest", "--since", "2020", "--markdown").stdout
    tokens = [
        each for block in MarkdownIt().parse(page) for each in (block, *(block.children or ()))
    ]
    assert {each.tag for each in tokens} == {"", "h1", "h2", "h3", "ul", "li", "p"}
    assert [each.type for each in tokens].count("heading_open") == 3
    assert "\x1b" not in page + cli("digest", "--since", "2020").stdout
    assert json.loads(cli("digest", "--since", "2020", "--json").stdout)["total"]["loops"] == 1
    assert "latest activity" in cli("digest").stderr


def test_markdown_to_paste_is_masked(synced, cli):
    secret = "vT7qLm2xRw9zKp"
    synced(Claude(1).turn(f"Log in with DB_PASSWORD={secret}", f"I used {secret}."))
    page = cli("digest", "--since", "2020", "--markdown").stdout
    assert "Log in with" in page
    assert secret not in page


def test_a_secret_is_masked_everywhere(synced):
    secret = "vT7qLm2xRw9zKp"
    trace = Claude(1).ask(f"Use {secret}").run("cat settings", f"DB_PASSWORD={secret}")
    trace.use("Write", "ok", file_path=f"/srv/{secret}.txt").run(f"git commit -qm {secret}")
    trace.run("git commit -a", f"[main 1a2b3c4] {secret}").run(f"rm -r /{secret}", "x" * 50_000)
    trace.use("TodoWrite", "ok", todos=[{"content": secret, "status": "pending"}]).answer(secret)
    history = synced(trace)
    with History(masked=True) as masked:
        for question in ("digest", "stats"):
            exact, shown = (
                str(getattr(each, question)(since="2020")) for each in (history, masked)
            )
            assert exact.count(secret) == shown.count("[masked:") > 0 and secret not in shown


def test_work_that_is_only_counted_is_not_searched_for_secrets(synced):
    traces = [Claude(seed, f"/work/shop{seed}").ask("Fix it") for seed in (1, 2, 3)]
    for trace in traces:
        trace.use("Edit", "ok", file_path="cart.py").run("git commit", "[main 1a2b3c4] The cart")
        trace.use("TodoWrite", "ok", todos=[{"content": "Test", "status": "pending"}]).answer("Ok")
    history = synced(*traces)
    with History(masked=True) as masked:
        assert masked.digest(since="2020", limit=1) == history.digest(since="2020", limit=1)
    assert (history.folder / "findings.db").read_bytes().count(b"names ") == 1


@pytest.mark.parametrize(
    ("text", "first", "after"),
    [
        ("monday", "2026-01-05", "2026-01-06"),
        ("Wed", "2026-01-07", "2026-01-08"),
        ("last wednesday", "2025-12-31", "2026-01-01"),
        ("thursday", "2026-01-01", "2026-01-02"),
        ("this week", "2026-01-05", "2026-01-12"),
        ("last week", "2025-12-29", "2026-01-05"),
        ("last-month", "2025-12-01", "2026-01-01"),
        ("this month", "2026-01-01", "2026-02-01"),
        ("last year", "2025-01-01", "2026-01-01"),
        ("yesterday", "2026-01-06", "2026-01-07"),
    ],
)
def test_periods_by_name(text, first, after, monkeypatch):
    class Wednesday(date):
        @classmethod
        def today(cls):
            return cls(2026, 1, 7)

    monkeypatch.setattr(when, "date", Wednesday)
    assert (when.moment(text), when.moment(text, end=True)) == tuple(
        map(when.moment, (first, after))
    )


def test_ages_in_words(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 2e9)
    ages = {"a week ago": "7d", "last 3 days": "3d", "past week": "7d", "last hour": "1h"}
    assert list(map(when.moment, ages)) == list(map(when.moment, ages.values()))
    with pytest.raises(InvalidInputError, match="last week"):
        when.moment("next week")


def test_an_amended_commit_counts_once(synced):
    trace = Claude(1).ask("Fix the cart").run("git commit -m One", "[main 1111111] One")
    trace.run("git commit -m One", "[main 2222222] One")
    trace.run("git commit --amend --no-edit", "[main 3333333] One").answer("Fixed.")
    (work,) = entries(synced(trace).digest(since="2020"))
    assert ([c.hash for c in work.commits], work.total.commits) == (["1111111", "3333333"], 2)
