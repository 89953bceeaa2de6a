import json
from hashlib import sha256

import pytest
from builders import Claude, Codex, Pi
from make_history import make_history

import tracekeep
from tracekeep import InvalidInputError
from tracekeep.cli.main import MODULES


@pytest.fixture
def traces(synced, home):
    written = make_history(home)
    synced()
    return written


def test_sessions_are_filtered_by_runtime_project_and_time(traces, cli, monkeypatch):
    def listed(*options):
        return [
            each["native_id"]
            for each in json.loads(cli("sessions", "--json", *options).stdout)["sessions"]
        ]

    parent, helper, fork, codex, pi = (trace.id for trace in traces)
    assert listed() == [pi, codex, parent, fork, helper]
    assert (
        listed("--runtime", "Codex")
        == listed("--project", "BILL")
        == listed("--project", "/work/billing/")
        == [codex]
    )
    assert listed("--since", "2026-03-03T00:00Z", "--until", "2026-03-04T00:00Z") == [codex]
    assert listed("--since", "1d") == listed("--project", "/work/bill") == []
    assert "Showing 2 of 5" in cli("sessions", "-n", 2).stderr
    assert "not a time" in cli("sessions", "--since", "01/02/2026", code=2).stderr
    assert "codex, copilot" in cli("sessions", "--runtime", "clod", code=2).stderr


def test_a_session_is_named_by_a_unique_prefix(synced, cli):
    first, second = Codex(1).turn("One", "1"), Codex(1).later(2).turn("Two", "2")
    history = synced(first, second)
    assert (
        history.session(f"codex:{history.session(first.id.upper()).short_id}").native_id == first.id
    )
    assert second.id in cli("show", first.id[:2], code=1).stderr
    assert "no Session" in cli("show", "zzz", code=1).stderr


def test_show_reads_loop_by_loop_with_record_ids(synced, cli, monkeypatch):
    trace = (
        Claude(1)
        .turn("Build it", "It fails", "make", "no rule", exit_code=2)
        .ask("Stop")
        .interrupt()
    )
    synced(trace)
    lines = [line for line in cli("show", trace.id).stdout.splitlines()[4:] if line]
    assert lines[0].endswith("completed · claude-sonnet-4-5 · 2,220 in, 40 out · $0.0020")
    assert lines[1:10] == [
        "User #1",
        "  Build it",
        "Shell #2",
        "  make",
        "Output, failed, exit 2 #3",
        "  Exit code 2",
        "  no rule",
        "Answer #4",
        "  It fails",
    ]
    assert lines[10].endswith("interrupted")


@pytest.mark.parametrize(
    "query",
    [
        "src/a.py",
        "foo-bar",
        "error:",
        "can't",
        "NOT",
        '"a.py failed"',
        "支付",
        "付",
        "Zoë",
        "zoe",
        "fail*",
    ],
)
def test_queries_are_literal_words(query, synced):
    text = "error: src/a.py failed, foo-bar can't NOT run 支付模块Zoë"
    history = synced(
        Pi(1).turn("Go", "Done", "make", text),
        Pi(2).turn("bar foo py a", "付 支" * (query == "支付") or "x"),
    )
    (hit,) = history.search(query).hits
    assert (hit.role, hit.snippet) == ("tool.output", text)


def test_search_ranks_cuts_and_says_so(synced, cli):
    history = synced(Pi(1).turn("hay " * 500 + "needle " + "hay " * 500, "needle needle"))
    best, worse = history.search("needle").hits
    assert best.snippet == "needle needle"
    assert (worse.snippet[0], worse.snippet[-1], "needle" in worse.snippet) == ("…", "…", True)
    assert len(worse.snippet) <= 200
    assert json.loads(cli("search", "needle", "-n", 1, "--json").stdout)["complete"] is False
    with pytest.raises(InvalidInputError, match="no letter or digit"):
        history.search("?!")


def test_record_gives_the_exact_bytes(traces, cli, history):
    line = traces[0].data().splitlines()[0]
    record_id = history.show(traces[0].id).sections[0].items[0].record_ids[0]
    assert cli("record", record_id).stdout_bytes == line + b"\n"
    assert (
        json.loads(cli("record", record_id, "--json").stdout)["fingerprint"]
        == sha256(line).hexdigest()
    )
    assert "no Record" in cli("record", 10**30, code=1).stderr


def test_trace_text_cannot_drive_the_terminal(synced, cli):
    hostile = "danger \x1b]0;title\x07\x9b2J\r"
    trace = Claude(1, cwd=f"/work/{hostile}".replace("\r", "")).turn(hostile, hostile).note(hostile)
    synced(trace)
    for command in (
        ["sessions"],
        ["show", trace.id],
        ["search", "danger"],
        ["status"],
        ["sql", "SELECT text FROM items"],
    ):
        output = cli(*command).stdout
        assert "\\x1b" in output
        assert not set(output) & set("\x1b\x07\x9b\r")


def test_before_any_sync_queries_say_so_and_write_nothing(cli, history):
    assert "tracekeep sync" in cli("search", "x", code=1).stderr
    assert "Nothing is indexed" in cli("status").stdout
    assert not history.folder.exists()


@pytest.mark.parametrize("name", MODULES)
def test_every_command_has_help(name, cli):
    assert name in cli("--help").stdout
    assert len(cli(name, "--help").stdout.splitlines()) > 4


def test_every_exported_name_loads():
    assert all(getattr(tracekeep, name) for name in tracekeep.__all__)
