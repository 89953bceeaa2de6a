"""Whose history it is."""

import json
import platform
import shutil

import pytest
from builders import Claude, Pi
from support import credentials
from support.queries import rows

from tracekeep import History, InvalidInputError


@pytest.fixture
def backup_of(tmp_path, monkeypatch):
    """A backup made on another host. Every host keeps its traces at the same paths."""

    def make(host, *traces):
        with monkeypatch.context() as there, History(tmp_path / host) as history:
            there.setattr(platform, "node", lambda: host)
            for trace in traces:
                trace.write(tmp_path / "traces")
            history.sync(tmp_path / "traces")
            history.backup(tmp_path / f"{host}.backup")
        shutil.rmtree(tmp_path / "traces")
        return tmp_path / f"{host}.backup"

    return make


def test_every_question_is_filtered_by_origin_and_usage_adds_up(synced, backup_of, cli, tmp_path):
    token = credentials.github_token()
    history = synced(Claude(1).turn("A cache", "Ours", "ls"))
    history.import_archive(
        backup_of("laptop", Claude(2).turn("A cache", "Its").turn("More", "Yes"))
    )
    cli(
        "import",
        backup_of("desk", Claude(3).turn("A cache", f"password={token}")),
        "--origin",
        "Ada",
    )
    usage = history.usage("origin")
    assert {row.key: row.calls for row in usage.rows} == {platform.node(): 2, "laptop": 2, "Ada": 1}
    assert usage.total == history.usage().total

    def asked(*command):
        return json.loads(cli(*command, "--origin", "ada", "--json").stdout)

    assert [each["origin"] for each in asked("sessions")["sessions"]] == ["Ada"]
    assert len(asked("search", "cache")["hits"]) == asked("usage")["total"]["calls"] == 1
    assert len(asked("usage", "--records", "total")["calls"]) == 1
    assert asked("stats")["tools"] == []
    assert asked("export", "-o", tmp_path / "ada.md")["sessions"] == 1
    assert (len(asked("secrets")["secrets"]), history.secrets(origin="laptop").secrets) == (1, [])
    with pytest.raises(InvalidInputError, match="not one of Ada, "):
        history.sessions(origin="eve")


def test_two_origins_may_have_the_same_path(history, backup_of, tmp_path):
    class Fixed(Pi):
        def place(self):
            return "run.jsonl"

    for seed, host in enumerate(["a", "b"]):
        history.import_archive(backup_of(host, Fixed(seed).turn(host, "Done")), merge=True)
    Fixed(2).turn("ours", "Done").write(tmp_path / "traces")
    assert history.sync(tmp_path / "traces").failed == []
    path = str(tmp_path / "traces" / "run.jsonl")
    assert rows(history, "SELECT origin, locator, missing FROM sources") == [
        ("a", path, 1),
        ("b", path, 1),
        (platform.node(), path, 0),
    ]
    report = history.audit()
    assert (report.failures, report.notes) == ([], [])


def test_history_keeps_its_origin_through_another_archive(history, backup_of, tmp_path):
    with History(tmp_path / "team") as team:
        team.import_archive(backup_of("a", Pi(1).turn("One", "1")), origin="Ada")
    history.import_archive(tmp_path / "team", origin="team")
    assert history.import_archive(tmp_path / "team", origin="team").records == 0
    assert [each.origin for each in history.sessions().sessions] == ["Ada"]


@pytest.mark.parametrize("options", [[], ["--merge"], ["--origin", "Ada"]])
def test_only_a_restore_takes_over_the_ledger_and_its_key(options, history, backup_of, cli):
    backup = backup_of("a", Pi(1).turn("One", "1"))
    report = json.loads(cli("import", backup, *options, "--json").stdout)
    has_its_key = (history.folder / "ledger.key").read_bytes() == (
        backup / "ledger.key"
    ).read_bytes()
    assert report["ledger"] == has_its_key == (not options)
    assert history.audit().ok
    assert history.status().origin == platform.node()


@pytest.mark.parametrize("name", ["", " a", "a\nb", "a" * 101])
def test_an_origin_is_a_plain_name(name, backup_of, cli):
    assert (
        "an origin is"
        in cli("import", backup_of("a", Pi(1).ask("One")), "--origin", name, code=1).stderr
    )
