import pytest
from builders import Claude, Codex, Pi

from tracekeep import History, lock
from tracekeep.cli import fresh


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setattr(fresh, "on_terminal", lambda: True)


@pytest.mark.parametrize("change", ["resumed", "beside", "new folder", "new runtime"])
def test_any_new_history_is_noticed(change, synced, home, cli):
    old = Claude(1).turn("Old", "Done")
    history = synced(old)
    (home / old.place()).with_name("notes.md").write_text("no trace")
    assert not history.freshness().behind
    assert not cli("usage").stderr
    trace = {
        "resumed": old,
        "beside": Claude(2),
        "new folder": Claude(2, "/work/b"),
        "new runtime": Codex(1),
    }[change]
    trace.turn("Fresh", "Done").write(home)
    for command in (
        ["search", "Fresh"],
        ["sessions"],
        ["usage"],
        ["stats"],
        ["show", old.id],
        ["sql", "SELECT 1"],
    ):
        assert "index is behind" in cli(*command, "--json").stderr
    with History() as other, pytest.warns(UserWarning, match="behind"):
        assert other.search("Fresh").hits == []
    assert not synced().freshness().behind


def test_a_home_that_moved_is_noticed(synced, tmp_path, monkeypatch):
    history = synced(Pi(1).turn("Old", "Done"))
    Codex(1).turn("Fresh", "Done").write(tmp_path)
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / ".codex"))
    assert history.freshness().behind


def test_a_terminal_syncs_first_but_never_waits(synced, home, cli, terminal):
    trace = Pi(1).turn("Old", "Done")
    history = synced(trace)
    trace.turn("Fresh", "Done").write(home)
    with lock.hold(history.folder):
        assert "A sync is at work" in cli("search", "Fresh").stderr
    for command in (["search", "Fresh", "--json"], ["sql", "SELECT 1"]):
        assert "behind" in cli(*command).stderr
    result = cli("search", "Fresh")
    assert ("Fresh" in result.stdout, result.stderr) == (True, "")


def test_the_first_command_on_a_terminal_builds_the_index(home, cli, terminal):
    Pi(1).turn("Hello", "Done").write(home)
    result = cli("search", "hello")
    assert "Hello" in result.stdout
    assert "Indexed 1 Session" in result.stderr


def test_a_backup_or_a_folder_of_other_traces_takes_in_nothing_from_home(
    synced, home, cli, terminal, tmp_path
):
    synced(Pi(1).turn("Old", "Done")).backup(tmp_path / "backup")
    Pi(2).turn("Private", "Done").write(home)
    theirs = Claude(1).turn("Theirs", "Done")
    cli("sync", theirs.write(tmp_path / "given").parent, "--data", tmp_path / "other")
    theirs.turn("Later", "Done").write(tmp_path / "given")
    for name, word in (("backup", "Old"), ("other", "Later")):
        assert word in cli("search", word, "--data", tmp_path / name).stdout
        with History(tmp_path / name) as history:
            assert (history.freshness().behind, history.search("Private").hits) == (False, [])
