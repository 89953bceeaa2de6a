"""A Session that was removed by its project or age, and goes on."""

import json
import random
import shutil
from datetime import UTC, datetime

import pytest
import zstandard
from builders import Antigravity, Claude, Codex, CodexExec, Copilot, Cursor, Gemini, OpenCode, Pi
from support.invariants import check_invariants
from support.queries import column, one, responses, timeline
from support.remains import files_holding

from tracekeep import History

OLD = "zq8xk3vw9"
RUNTIMES = [Antigravity, Claude, Codex, Copilot, Cursor, Gemini, OpenCode, Pi]


def begun(runtime, seed=1):
    return runtime(seed).turn(f"Ask {OLD}", f"Say {OLD}", f"echo {OLD}", OLD)


def texts(history):
    return [text for _, text in timeline(history)]


def remove_all(history):
    """Cursor writes no times, and some runtimes no folder."""
    assert history.forget(origin=history.status().origin).sessions
    assert texts(history) == []


def is_gone(history):
    return not files_holding(history.folder, OLD) & {"evidence.db", "index.db"}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_new_work_is_kept_and_the_old_stays_forgotten(runtime, synced, home, tmp_path):
    trace = begun(runtime)
    history = synced(trace)
    directory = history.session(trace.id).working_directory
    history.set_metadata(trace.id, json.dumps(OLD))
    history.backup(tmp_path / "before")
    remove_all(history)
    assert (
        synced(trace).sessions().total == history.import_archive(tmp_path / "before").sources == 0
    )
    assert texts(synced(trace.turn("New", "Work"))) == ["New", "Work"]
    assert history.session(trace.id).working_directory == directory
    assert responses(history)[trace.id] == (runtime not in (Antigravity, Cursor, Copilot))
    assert history.import_archive(tmp_path / "before").records == 0
    history.rebuild()
    assert texts(synced(trace.turn("New", "Work"))) == ["New", "Work"] * 2
    assert is_gone(history) and history.audit().ok
    with History(tmp_path / "other") as other:
        other.import_archive(history.folder, origin="ada")
        assert other.session(trace.id).working_directory == directory
    remove_all(history)
    assert texts(synced(trace.turn("Third", "Time"))) == ["Third", "Time"]


def reformatted(data):
    lines = enumerate(map(json.loads, data.splitlines()))
    return "".join(json.dumps(line, sort_keys=True) + "\r\n" for _, line in lines).encode()


@pytest.mark.parametrize("seed", range(6))
def test_whatever_happens_to_its_file(seed, synced, home, tmp_path):
    rng = random.Random(seed)
    trace = begun([Claude, Codex, Pi][seed % 3])
    history = synced(trace)
    history.forget(**rng.choice([{"project": "shop"}, {"older_than": "2030-01-01"}]))
    path, expected, written = home / trace.place(), [], bytes
    for step in range(8):
        action = rng.choice(["turn", "turn", "move", "compress", "reformat", "rebuild", "import"])
        path.unlink()
        if action == "turn":
            expected += [f"Ask {step}", f"Say {step}"]
            trace.turn(*expected[-2:])
        elif action == "move":
            path = path.with_name(f"moved-{path.name}")
        elif action == "compress" and path.suffix != ".zst":
            path = path.with_name(f"{path.name}.zst")
        elif action == "reformat":
            written = reformatted
        data = written(trace.data())
        path.write_bytes(zstandard.compress(data) if path.suffix == ".zst" else data)
        history.sync()
        if action == "rebuild":
            history.rebuild()
        elif action == "import":
            with History(tmp_path / f"other{step}") as other:
                other.sync(path)
            history.import_archive(other.folder, origin="ada")
        assert (texts(history), is_gone(history)) == (expected, True), (step, action)
    check_invariants(history)
    assert written is reformatted or history.audit().ok


def test_lines_without_times_may_equal_old_ones_whatever_those_said(synced):
    trace = Cursor(1).ask("Go").message("assistant", type="tool_use", input={"timestamp": 1})
    remove_all(synced(trace.run("npm test").answer("Done")))
    assert texts(synced(trace.turn("Go", "Done", "npm test"))) == ["Go", "npm test", "Done"]


@pytest.mark.parametrize("saved", ["beside it", "over it", "after it", "with another Session"])
def test_a_new_run_is_kept_though_it_begins_as_an_old_one_did(saved, history, tmp_path):
    trace, folder = CodexExec(1).turn("", OLD, "pytest", "ok"), tmp_path / "ci"
    folder.mkdir()
    (folder / "old.log").write_bytes(old := trace.data())
    history.sync(folder)
    remove_all(history)
    trace.lines = []
    new = trace.turn("", "Passed", "pytest", "ok").data()
    name, before = {
        "beside it": ("new.log", b""),
        "over it": ("old.log", b""),
        "after it": ("old.log", old),
        "with another Session": ("all.log", CodexExec(2).ask("").data() + old),
    }[saved]
    (folder / "copy.log").write_bytes(old)
    (folder / name).write_bytes(before + new)
    history.sync()
    assert (texts(history), is_gone(history)) == (["pytest", "ok", "Passed"], True)
    assert history.usage().total.input == 2 * 1110


def test_a_new_step_that_thinks_as_an_old_one_did_is_kept(synced, home):
    def reply(text):
        return trace.step("MODEL", "PLANNER_RESPONSE", content=text, thinking="Tools come first.")

    trace = Antigravity(1).ask("Go")
    remove_all(history := synced(reply(OLD)))
    trace.lines[-1]["status"] = "CANCELED"
    trace.ask("Again")
    reply("New").write(home)
    assert [each.lines for each in history.sync().kept_out] == [2]
    assert (texts(history), is_gone(history)) == (["Again", "Tools come first.", "New"], True)


@pytest.mark.parametrize("runtime", [Gemini, OpenCode])
def test_sync_names_a_changed_file_that_has_only_old_lines(runtime, synced, home):
    trace = runtime(1).turn("Run the tests and fix them", "All of the tests pass now.")
    remove_all(history := synced(trace))
    assert history.sync().kept_out == []
    if runtime is Gemini:
        trace.turn("Run the tests and fix them", "All of the tests pass now.")
    else:
        trace.title = "Another title"
        trace.tick()
    trace.write(home)
    assert [each.reason for each in history.sync().kept_out] == ["old"]


def test_running_totals_do_not_bring_forgotten_calls_back(synced, tmp_path):
    codex, copilot = Codex(1), begun(Copilot).shut_down()
    codex.message("user", "Go")
    codex.message("assistant", "Done")
    codex.count()
    remove_all(history := synced(codex, copilot))
    codex.lines.append(codex.lines[-1] | {"timestamp": codex.tick()})  # A turn repeats the last.
    codex.message("user", "Again")
    codex.message("assistant", "Done again")
    codex.count()
    synced(codex, copilot.turn("New", "Work").shut_down()).rebuild()
    with History(tmp_path / "team") as team:
        team.import_archive(history.folder, origin="ada")
        for each in (history, team):
            assert column(each, "SELECT input FROM model_calls") == [1110, 1110]


def test_a_session_that_was_active_since_the_last_sync_is_not_old(synced, home):
    trace = Pi(1, start=datetime(2020, 1, 1, tzinfo=UTC)).turn("Old", "1")
    history = synced(trace)
    trace.turn("Today", "2").lines[-1]["timestamp"] = "2022-01-01T00:00:00Z"
    trace.write(home)
    assert history.forget(older_than="2021-01-01").is_empty
    assert texts(history) == ["Old", "1", "Today", "2"]


def test_sync_names_a_new_fork_that_has_forgotten_history(synced, home, cli):
    parent = begun(Claude)
    remove_all(history := synced(parent))
    (fork := parent.fork(2).turn("New", "Work")).write(home)
    assert f"{fork.id} is a fork" in cli("sync").stderr
    fork.turn("More", "Work").write(home)
    assert history.sync().forgotten_copies == []


def test_lines_that_are_written_again_stay_out(synced, home):
    claude, gemini = begun(Claude), begun(Gemini)
    remove_all(history := synced(claude, gemini))
    claude.lines += [line | {"slug": "again"} for line in claude.lines]
    gemini.add(**{"$set": {"messages": gemini.messages()}})
    synced(claude.turn("One", "1"), gemini.turn("Two", "2"))
    assert (sorted(texts(history)), is_gone(history)) == (["1", "2", "One", "Two"], True)


@pytest.mark.parametrize("runtime", [Gemini, OpenCode])
def test_a_document_is_kept_with_its_new_messages(runtime, history, tmp_path):
    trace, folder = begun(runtime), tmp_path / "saved"
    folder.mkdir()

    def saved(name):
        whole = json.loads(trace.document() if runtime is Gemini else trace.data())
        (whole.get("info") or whole)["title"] = OLD
        (folder / name).write_text(json.dumps(whole, indent=2))
        return history.sync(folder)

    saved("a.json")
    remove_all(history)
    assert saved("a.json").records == 0
    trace.turn("New", "Work")
    assert [each.reason for each in saved("a.json").kept_out] == ["old"]
    assert saved("a.json").records == saved("b.json").records == 0
    with History(tmp_path / "other") as other:
        other.sync(folder)
    assert history.import_archive(other.folder, origin="ada").records == 0
    assert (texts(history), is_gone(history)) == (["New", "Work"], True)
    assert history.audit().ok
    (folder / "b.json").unlink()
    trace.turn("More", "Yes")
    saved("a.json")
    assert texts(history) == ["New", "Work", "More", "Yes"]


def test_its_subagents_and_side_files(synced, home):
    parent = begun(Claude)
    child, idle = (parent.delegate(f"{OLD} {n}", OLD).answer(OLD) for n in range(2))
    results = parent.write(home).with_suffix("") / "tool-results"
    results.mkdir(parents=True)
    (results / "old.txt").write_text(OLD)
    history = synced(child, idle)
    assert len(history.forget(project="shop").sessions) == 3
    (results / "old.txt").write_text(f"{OLD}, changed")
    (results / "new.txt").write_text("A new result")
    late = parent.ask("Again").delegate("Task", "Report").answer("Late")
    synced(parent, child.user("Go on").answer("Went on"), idle, late)
    found = [history.session(each) for each in column(history, "SELECT native_id FROM sessions")]
    assert {each.native_id: each.delegated_from for each in found} == {
        parent.id: None,
        child.id: parent.id,
        late.id: parent.id,
    }
    assert is_gone(history) and files_holding(history.folder, "A new result")


def test_a_line_that_was_half_written_stays_out(synced, home):
    trace = Pi(1).turn("Go", f"{OLD} and so on")
    trace.write(home).write_bytes(trace.data()[:-9])
    remove_all(history := synced())
    assert (texts(synced(trace.turn("New", "Work"))), is_gone(history)) == (["New", "Work"], True)


def test_confirming_at_the_prompt_is_the_same(synced, cli):
    trace = begun(Claude)
    history = synced(trace)
    assert "Forgot 1 Session" in cli("forget", "--project", "shop", input="y\n").stdout
    assert texts(synced(trace.turn("New", "Work"))) == ["New", "Work"]
    shown = [each.session_id for each in history.forget(project="shop", dry_run=True).sessions]
    synced(Claude(2).turn("Not shown", "Stays")).forget(project="shop", among=shown)
    assert texts(history) == ["Not shown", "Stays"]


@pytest.mark.parametrize("runtime", [Claude, OpenCode])
def test_sync_says_that_a_session_named_by_its_id_stays_out(runtime, synced, home, cli):
    trace = begun(runtime)
    history = synced(trace)
    history.forget(trace.id)
    assert history.sync().kept_out == []
    trace.turn("New", "Work").write(home)
    result = cli("sync")
    assert "Nothing new" not in result.stdout and "forgotten for good" in result.stderr
    assert one(history, "SELECT count(*) FROM records") == 0


def test_a_restored_backup_keeps_the_old_lines_out_too(synced, home, tmp_path):
    trace = begun(Pi)
    remove_all(history := synced(trace))
    history.backup(tmp_path / "backup")
    history.close()
    shutil.rmtree(history.folder)
    history.import_archive(tmp_path / "backup")
    assert (texts(synced(trace.turn("New", "Work"))), is_gone(history)) == (["New", "Work"], True)
