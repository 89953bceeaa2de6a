import base64
import json
import random
import shutil
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
import zstandard
from builders import Claude, Codex, Cursor, Pi
from support.invariants import check_invariants
from support.queries import column, files_under, one, responses, timeline
from support.remains import files_holding

from tracekeep import History, InvalidInputError, NotFoundError

SECRET = "zq8xk3vw9token"
every_runtime = pytest.mark.parametrize("runtime", [Claude, Codex, Pi])


def try_to_bring_it_back(history, home):
    """Touch, move and compress every file, and rebuild."""
    for path in list(home.rglob("*.jsonl")):
        data = path.read_bytes()
        path.write_bytes(data)
        history.sync()
        path.unlink()
        path.with_name(f"moved-{path.name}.zst").write_bytes(zstandard.compress(data))
        history.sync()
    assert history.sync().records == 0
    history.rebuild()


@every_runtime
def test_a_forgotten_session_leaves_no_byte_and_stays_forgotten(runtime, synced, home):
    gone, kept = runtime(1).turn(SECRET, "1"), runtime(2).turn("Other", "2")
    history = synced(gone, kept)
    history.set_metadata(gone.id, json.dumps(SECRET))
    assert files_holding(history.folder, SECRET) >= {"evidence.db", "index.db"}
    report = history.forget(gone.id)
    assert report.remaining_files == [str(home / gone.place())]
    assert files_holding(history.folder, SECRET) == set()
    synced(gone.turn(SECRET, "again"))
    try_to_bring_it_back(history, home)
    assert column(history, "SELECT native_id FROM sessions") == [kept.id]
    assert not files_holding(history.folder, SECRET) & {"evidence.db", "index.db"}


@every_runtime
def test_a_secret_goes_from_forks_and_earlier_generations(runtime, synced, home):
    parent = runtime(1).turn("Show the key", "Shown", "env", f"KEY={SECRET}")
    fork = parent.fork(2).turn("Go on", "Yes")
    history = synced(parent, fork)
    path = home / parent.place()
    path.write_bytes(parent.data().replace(b"Show the", b"Edit the"))
    synced()
    assert len(history.forget(secret=SECRET).records) == 3
    assert files_holding(history.folder, SECRET) == set()
    check_invariants(history)
    try_to_bring_it_back(history, home)
    assert not files_holding(history.folder, SECRET) & {"evidence.db", "index.db"}
    assert column(history, "SELECT count(*) FROM records WHERE status = 'erased'") == [2]
    assert timeline(history, fork, "text", "role = 'agent.final_answer'") == [("Shown",), ("Yes",)]


@pytest.mark.parametrize(
    "secret", ['pa"ss\\wörd/🙂', "-----BEGIN KEY-----\nabc\n-----END KEY-----"]
)
def test_a_secret_is_found_however_it_was_escaped(secret, synced, home):
    trace = Codex(1).ask(f"Use {secret}").run(f"login {secret}")
    escaped = "".join(json.dumps(line).replace("/", "\\/") + "\n" for line in trace.lines)
    trace.write(home).write_text(
        escaped + '{"type":"event_msg","payload":{"message":' + json.dumps(secret)
    )
    history = synced()
    report = history.forget(secret=secret)
    assert (len(report.records), report.unfinished_lines) == (3, 1)
    assert timeline(history, columns="role") == [("tool.output",)]


def test_a_secret_goes_from_side_files_and_large_values(synced, home):
    image = base64.b64encode(random.Random(1).randbytes(60_000)).decode()
    trace = Claude(1).user(
        [{"type": "text", "text": SECRET}, {"type": "image", "source": {"data": image}}]
    )
    side = trace.write(home).with_suffix("") / "tool-results" / "a.txt"
    side.parent.mkdir(parents=True)
    side.write_text("filler\n" * 400_000 + SECRET)
    history = synced(trace.answer("Seen"))
    history.forget(secret=SECRET)
    assert (
        files_holding(history.folder, SECRET) | files_holding(history.folder, image[:99]) == set()
    )
    side.touch()
    assert history.sync().records == 0


def test_one_record_goes_and_what_repeats_it_is_named(synced):
    trace = Codex(1).turn(f"The key is {SECRET}", "Noted")
    history = synced(trace)
    first, twin = history.search(SECRET).hits[0].record_ids
    assert [ref.record_id for ref in history.forget(records=[first]).remaining_records] == [twin]
    with pytest.raises(NotFoundError, match="forgotten"):
        history.record(first)
    assert synced(trace.turn("More", "Yes")).search(SECRET).hits[0].record_ids == [twin]


@every_runtime
def test_forgetting_a_parent_never_makes_a_fork_grow(runtime, synced):
    parent = runtime(1).turn("One", "1")
    fork = parent.fork(2).turn("Two", "2")
    history = synced(parent, fork)
    assert [each.native_id for each in history.forget(parent.id).remaining_forks] == [fork.id]
    late = parent.fork(3).turn("Three", "3")
    synced(late).rebuild()
    assert responses(history) == {fork.id: 1, late.id: 1}


@every_runtime
def test_forgetting_a_fork_leaves_its_parent_whole(runtime, synced):
    parent = runtime(1).turn("One", "1")
    fork = parent.fork(2).turn("Two", "2")
    history = synced(parent, fork)
    history.forget(fork.id)
    history.rebuild()
    assert responses(history) == {parent.id: 1}


def test_erasing_a_parents_record_never_makes_a_fork_grow(synced):
    parent = Claude(1).turn("One", "1").turn("Two", "2")
    fork = parent.fork(2).turn("Three", "3")
    history = synced(parent, fork)
    history.forget(records=history.search("One").hits[0].record_ids)
    assert responses(history) == {parent.id: 2, fork.id: 1}
    history.forget(records=history.search("2").hits[0].record_ids)
    assert responses(history) == {parent.id: 1, fork.id: 1}


@every_runtime
@pytest.mark.parametrize("line", range(3))
def test_erasing_what_links_a_family_never_makes_it_grow(runtime, line, synced):
    parent = runtime(1).turn("One", "1").turn("Two", "2")
    fork = parent.fork(2).turn("Three", "3")
    history = synced(parent, fork)
    for record_id in column(
        history, f"SELECT record_id FROM records WHERE source_position = {line}"
    ):
        history.forget(records=[record_id])
        history.rebuild()
        assert responses(history)[fork.id] == 1


def test_a_stranger_with_the_same_answer_and_tokens_keeps_its_calls(synced):
    def old_rollout(seed):
        trace = Codex(seed)
        trace.message("user", "Go")
        trace.message("assistant", "Done.")
        trace.count()
        return trace

    gone, stranger = old_rollout(1), old_rollout(2)
    history = synced(gone, stranger)
    history.forget(gone.id)
    history.rebuild()
    assert responses(history) == {stranger.id: 1}


def test_by_project_and_age(synced):
    old = datetime(2020, 1, 1, tzinfo=UTC)
    traces = [Pi(1, "/work/shop", old), Pi(2, "/work/shop/api"), Pi(3, "/work/shopping", old)]
    history = synced(*(trace.turn("Go", "Done") for trace in traces))

    def chosen(**selection):
        return {each.native_id for each in history.forget(**selection, dry_run=True).sessions}

    assert chosen(project="shop") == chosen(project="/work/shop") == {traces[0].id, traces[1].id}
    assert chosen(older_than="2021-01-01") == {traces[0].id, traces[2].id}
    assert chosen(project="shop", older_than="2021-01-01") == {traces[0].id}
    assert history.sessions().total == 3


def test_sessions_that_a_filter_cannot_judge_are_named(synced, cli):
    unknown, other = Cursor(1).turn("Go", "Done"), Pi(2, "/work/other").turn("Go", "Done")
    history = synced(unknown, other)
    project, age = {"project": Path("/work/shop")}, {"older_than": "2001-01-01"}
    for selection in (project, age, project | age):
        report = history.forget(**selection)
        assert [each.native_id for each in report.undecided_sessions] == [unknown.id]
    assert unknown.id in cli("forget", "--project", "shop", "--yes").stdout
    with pytest.raises(InvalidInputError, match="not as bytes"):
        history.forget(secret=b"abcdefgh")


@pytest.mark.parametrize("moment", ["sync.run.seal", "index.segments._ids", "sync.scrub.rewrite"])
def test_the_next_forget_finishes_one_that_was_killed(moment, synced, monkeypatch):
    trace = Pi(1).turn(SECRET, "1")
    history = synced(trace, Pi(2).turn("Other", "2"))
    with monkeypatch.context() as killed, pytest.raises(SystemExit):
        killed.setattr(f"tracekeep.{moment}", lambda *_: sys.exit(9))
        history.forget(trace.id)
    assert "index.db" in " ".join(files_holding(history.folder, SECRET))
    with pytest.raises(NotFoundError):
        history.forget(trace.id)
    assert files_holding(history.folder, SECRET) == set()


def test_subagents_stay_unless_asked_for(synced):
    parent = Claude(1).ask("Go")
    child = parent.delegate("Audit", "Clean")
    history = synced(parent, child)
    assert [s.native_id for s in history.forget(parent.id, dry_run=True).remaining_subagents] == [
        child.id
    ]
    history.forget(parent.id, subagents=True)
    assert one(history, "SELECT count(*) FROM records") == 0


def test_a_sessions_title_goes_from_the_list_of_titles(synced, home):
    trace = Codex(1).turn("Go", "Done")
    trace.write(home)
    (home / ".codex" / "session_index.jsonl").write_text(
        json.dumps({"id": trace.id, "thread_name": SECRET}) + "\n"
    )
    history = synced()
    history.forget(trace.id)
    assert files_holding(history.folder, SECRET) == set()


def test_nothing_goes_without_confirmation(synced, cli, home):
    trace = Pi(1).turn(SECRET, "1")
    history = synced(trace)
    original = files_under(home)
    assert (
        "Would forget 1 Record"
        in cli("forget", "--secret", "--dry-run", input=f"{SECRET}\r\n").stdout
    )
    assert "--yes" in cli("forget", "--secret", input=SECRET, code=1).stderr
    cli("forget", trace.id, input="n\n", code=1)
    cli("forget", trace.id, input="", code=1)
    cli("forget", code=2)
    cli("forget", "--project", "", "--yes", code=1)
    assert len(history.search(SECRET).hits) == 1
    assert SECRET not in cli("forget", "--secret", "--yes", input=SECRET).output
    assert "Forgot 1 Session" in cli("forget", trace.id, input="y\n").stdout
    assert files_under(home) == original


def test_an_older_backup_does_not_bring_it_back(synced, home, tmp_path):
    gone, redacted = Pi(1).turn("One", "1"), Pi(2).turn(SECRET, "2")
    history = synced(gone, redacted)
    history.backup(tmp_path / "before")
    history.forget(gone.id, secret=SECRET)
    shutil.rmtree(home / ".pi")
    history.import_archive(tmp_path / "before")
    assert timeline(history, columns="text") == [("2",)]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda data: data[:-9], lambda data: data),
        (lambda data: data[:-9], lambda data: data[:-4]),
        (lambda data: data[:-1], lambda data: data[:-1] + b"{}\n"),
        (lambda data: data, lambda data: data.replace(b"\n", b"\r\n")),
        (lambda data: data.replace(b"\n", b"\r\n"), lambda data: data),
    ],
    ids=["finished", "still half written", "glued to the next", "to CRLF", "from CRLF"],
)
def test_an_erased_line_stays_erased_when_it_changes_shape(before, after, synced, home):
    trace = Pi(1).turn("Key?", SECRET)
    path = trace.write(home)
    path.write_bytes(before(trace.data()))
    history = synced()
    history.forget(secret=SECRET)
    path.write_bytes(after(trace.data()))
    assert not files_holding(synced().folder, SECRET) & {"evidence.db", "index.db"}
    assert timeline(history, columns="text") == [("Key?",)]


def test_a_secret_that_no_sync_has_seen_yet_is_kept_out(synced, home, cli):
    trace = Claude(1).turn("One", "1")
    synced(trace)
    key = f"BEGIN\r\n{SECRET}\r\nEND"
    trace.turn("Key?", key).write(home)
    Claude(2).turn(key, "Seen").write(home)
    assert (
        "Forgot 2 Records" in cli("forget", "--secret", "--yes", input=key.replace("\r", "")).stdout
    )
    assert synced().search(SECRET).hits == []


def test_imported_tombstones_and_metadata_change_nothing_unasked(synced, tmp_path):
    trace = Pi(1).turn("One", "uno")
    history = synced(trace)
    history.set_metadata(trace.id, json.dumps(SECRET))
    with History(tmp_path / "other") as other:
        other.import_archive(history.folder)
        other.forget(records=[3])
    history.forget(secret=SECRET)
    history.import_archive(tmp_path / "other")
    history.forget(records=[2])
    assert (timeline(history, columns="text"), history.metadata(trace.id).metadata) == (
        [("uno",)],
        None,
    )
