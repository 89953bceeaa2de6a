"""A Session that was removed by its project or age, and goes on."""

import json
import random
import shutil

import pytest
import zstandard
from builders import Antigravity, Claude, Codex, Copilot, Cursor, Gemini, OpenCode, Pi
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
