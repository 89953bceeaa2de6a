"""What people type on their first day, and what they are told."""

import json
import re
import sys
from datetime import datetime

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st
from make_history import make_history

from tracekeep import InvalidInputError, Ledger, NotFoundError
from tracekeep.cli import fresh
from tracekeep.errors import lacking_extra
from tracekeep.when import moment


@pytest.fixture
def kept(synced, home):
    make_history(home)
    return synced()


MISTAKES = [
    ("serach x", 2, "Did you mean 'search'?"),
    ("ls", 2, "Did you mean 'sessions'?"),
    ("--json sessions", 2, "--json goes after the command"),
    ("sessions -n -1", 2, "give 0 or more, not -1"),
    ("search x --timeout nan", 2, "give 0 or more"),
    ("search --force", 2, "search -- --force"),
    ("search --failed --role user", 2, "--role needs a QUERY"),
    ("search --file a.py", 2, "tracekeep sql file-history -p file=a.py"),
    ("show 8a69 --around #3", 2, "A #number is a Record"),
    ("show 8a69 --around 3", 2, "is no Item's id"),
    ("show 8a69 --around x", 2, "is no Item's id"),
    ("sql select 1", 2, "put the whole query in quotes"),
    ("sql .tables", 2, "`schema` lists the relations"),
    ("sql report.sql", 2, "sql - < FILE"),
    ("sql shell-calls", 2, "needs -p program=TEXT"),
    ("restore 8a69", 2, "--to ~"),
    ("watch --dry-run", 2, "--dry-run needs --install"),
    ("forget --older-than 3m --yes", 2, "Write 3min or 3mo"),
    ("sessions --since 6M", 2, "Write 6min or 6mo"),
    ("usage --records 2026-03", 1, "more than a day"),
    ("sessions --project nope", 0, "No project has that path"),
    ("stats --runtime gemini", 0, "None is of that runtime"),
    ("usage --model nope", 0, "No model has that name"),
    ("search timeout --tool bsh", 0, "No tool has that name"),
    ("search timeout --file way.py", 0, "No file tool or patch names that file"),
    ("search zzz --tool bash", 0, "--substring also looks inside words"),
    ("usage --since 2026-04", 0, "The latest activity was at 2026-03-0"),
    ("sessions --since 2026-04 --until 2026-02", 0, "--until is not after --since"),
]


def test_each_mistake_is_told_what_to_do(kept, cli):
    for line, code, advice in MISTAKES:
        assert advice in cli(*line.split(), code=code).stderr, line
    assert kept.sessions().total == 5


def test_what_can_mean_only_one_thing_works(kept, cli):
    assert cli("help", "search").stdout == cli("search", "--help").stdout
    assert cli("help").stdout == cli("--help").stdout
    assert cli("show", "last").stdout == cli("show", kept.sessions().sessions[0].native_id).stdout
    assert {hit.role for hit in kept.search("timeout", role="user").hits} == {"human.steering"}
    day = datetime.fromtimestamp(kept.model_calls().calls[0].occurred_at / 1000)
    for by in ("day", "week", "month"):
        spelled = kept.model_calls(by, f"{day.year}-{day.month}-{day.day}")
        assert spelled.calls
        assert spelled in [kept.model_calls(by, row.key) for row in kept.usage(by).rows]


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("2026", "2026-01-01", "2027-01-01"),
        ("2024", "2024-01-01", "2025-01-01"),
        ("2026-2", "2026-02-01", "2026-03-01"),
        ("2026/12", "2026-12-01", "2027-01-01"),
        (" 2026.3.2 ", "2026-03-02", "2026-03-03"),
        ("20260302", "2026-03-02", "2026-03-03"),
        ("2026-3-2 9:30", "2026-03-02T09:30", "2026-03-02T09:30"),
        ("2026-03-02t09:30:05z", "2026-03-02T09:30:05Z", "2026-03-02T09:30:05Z"),
    ],
)
def test_a_period_has_a_start_and_an_end(text, start, end):
    edges = [datetime.fromisoformat(each).timestamp() * 1000 for each in (start, end)]
    assert [moment(text), moment(text, end=True)] == edges


def test_an_age_may_be_spelled_out(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 10**9)
    ages = {"now": 0, "30m": 1800, "30 min": 1800, "2 Days ago": 172800, "1 month": 2592000}
    assert {text: 10**9 - moment(text) // 1000 for text in ages} == ages


@given(st.text("0123456789-/.: TtZ+mMdoy", max_size=22), st.booleans())
def test_any_text_is_a_time_or_refused(text, end):
    try:
        assert isinstance(moment(text, end=end), int)
    except InvalidInputError as error:
        assert text.strip() in str(error)


def test_a_mistyped_data_folder_gets_no_copy_of_the_history(kept, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(fresh, "on_terminal", lambda: True)
    typo = tmp_path / "dtaa"
    assert f"`tracekeep --data {typo} sync`" in cli("sessions", "--data", typo, code=1).stderr
    assert not typo.exists()


def test_a_query_file_that_cannot_be_read_is_listed_with_the_others(kept, cli):
    (kept.folder / "queries" / "folder.sql").mkdir(parents=True)
    (kept.folder / "queries" / "old.sql").write_bytes("-- Café\nSELECT 1".encode("cp1252"))
    listed = cli("sql", "--list").stdout
    assert re.search(r"^old +cannot be read: save it as UTF-8", listed, re.MULTILINE)
    assert "shell-calls" in listed
    assert "old.sql cannot be read: save it as UTF-8" in cli("sql", "old", code=1).stderr


def test_decision_cycles_are_listed_only_when_asked_for(kept, cli):
    with Ledger() as ledger:
        for _ in range(3):
            ledger.cycle("deep_field").observing("The odds moved")
    kept.sync()
    listed = cli("sessions")
    assert ("deep_field" in listed.stdout, "3 decision cycles" in listed.stderr) == (False, True)
    cycle = cli("sessions", "--runtime", "ledger").stdout.splitlines()[1].split()[0]
    assert "The odds moved" in cli("show", cycle).stdout
    found = json.loads(cli("sessions", "--runtime", "ledger", "--json").stdout)
    assert (found["total"], found["cycles"]) == (3, 0)


def test_a_service_that_cannot_start_is_not_left_behind(cli, home, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "`tracekeep watch`" in cli("watch", "--install", code=1).stderr
    assert not [path for path in home.rglob("*tracekeep*") if path.is_file()]


@pytest.mark.parametrize("columns", [80, 160])
def test_output_fits_the_terminal(columns, kept, cli, monkeypatch):
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda _: True)
    monkeypatch.setenv("COLUMNS", str(columns))
    for line in (
        "sessions",
        "usage --by project",
        "usage --records",
        "search connection",
        "sql failed-commands",
    ):
        assert max(map(len, click.unstyle(cli(*line.split()).stdout).splitlines())) <= columns, line
    wide = cli("sql", "SELECT * FROM items LIMIT 2").stdout.splitlines()
    assert max(map(len, wide)) <= columns
    assert sum(line.startswith("item_id ") for line in wide) == 2
    assert re.search(r"8a6945b5 +claude +2026-03-0\d( \d\d:\d\d)? ", cli("sessions").stdout)
    assert len(cli("usage", "--records", "-n", 3).stdout.splitlines()) == 4
    snippet = kept.search("connection").hits[0].snippet
    assert snippet in " ".join(cli("search", "connection").stdout.split())


@pytest.mark.parametrize("name", ["3", "#3", " 3\n"])
def test_a_records_number_may_be_text(kept, cli, name):
    assert kept.record(name) == kept.record(3)
    assert kept.images(name) == []
    assert kept.forget(records=[name], dry_run=True) == kept.forget(records=[3], dry_run=True)
    assert json.loads(cli("record", name, "--json").stdout)["record_id"] == 3


def test_forget_takes_no_other_record_for_the_one_named(kept):
    with pytest.raises(InvalidInputError, match="as lists"):
        kept.forget(records="12")
    with pytest.raises(NotFoundError):
        kept.forget(records=["00000012"])
    assert kept.record(1) and kept.record(2) and kept.record(12)


def test_a_missing_key_is_told_where_keys_come_from(cli):
    for command in (["verify"], ["score", "--proof"]):
        assert "tracekeep ledger key" in cli(*command, __file__, code=2).stderr


def test_no_help_shows_a_range(cli):
    def walk(*words):
        text = cli(*words, "--help").stdout
        assert not re.search(r"x[<>]=?\d|RANGE", text), words
        return text

    names = re.findall(r"^  ([a-z][a-z-]+)  ", walk(), re.M)
    assert {"anchor", "batch"} < set(names)
    for name in names:
        walk(name)


@pytest.mark.parametrize("asked", ["ledger public", "anchor list"])
def test_advice_names_the_data_folder_once(kept, cli, asked):
    Ledger(kept.folder).cycle("a").observing("Rain")
    said = cli(*asked.split(), "--data", kept.folder).output
    assert said.count(f"tracekeep --data {kept.folder} ") == said.count("--data") > 0


def test_the_command_that_adds_an_extra_needs_no_pip_where_there_is_none(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my tools/python")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: name)
    assert '"/my tools/python" -m pip install "tracekeep[ray]"' in str(lacking_extra("ray", "It"))
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert 'uv pip install --python "/my tools/python"' in str(lacking_extra("ray", "It"))
