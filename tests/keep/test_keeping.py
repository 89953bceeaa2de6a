"""All that a runtime keeps of its Sessions is archived, no credential is, and the rest is named."""

import json
import os
import sqlite3
from base64 import b64encode
from contextlib import closing

import pytest
from builders import Antigravity, Claude, Codex, Copilot, Cursor, Gemini, OpenCode, Pi
from support.credentials import github_token
from support.queries import column

from tracekeep import History
from tracekeep.runtimes.registry import runtimes

SECRET = "planted-login-7f3a9c"
OTHER_ID = "0b6f7c1e-52d4-4c3a-9e0f-7a1d2b3c4d5e"
needs_links = pytest.mark.skipif(os.name != "posix", reason="symbolic links")


def put(path, text="kept\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def run_sql(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def dump(path):
    with closing(sqlite3.connect(path)) as db:
        return sorted(db.iterdump()), db.execute("PRAGMA user_version").fetchone()


def restored(history, to, *sessions):
    report = history.restore(*sessions, to=to, all=not sessions)
    assert report.failed == []
    files = (path for path in to.rglob("*") if path.is_file())
    return {path.relative_to(to).as_posix(): path.read_bytes() for path in files}


@pytest.mark.parametrize(
    ("builder", "place"),
    [
        (Claude, ".claude/file-history/{}/3a1f@v1"),
        (Claude, ".claude/todos/{}-agent-1.json"),
        (Claude, ".claude/projects/p/{}/new/steps.jsonl"),
        (Claude, ".claude/not-yet-invented/{}/state.bin"),
        (Codex, ".codex/sessions/2026/{}.notes"),
        (Gemini, ".gemini/tmp/auth/{}/plans/plan.md"),
        (Pi, ".pi/agent/artifacts/{}.txt"),
        (Cursor, ".cursor/projects/p/agent-transcripts/{}.txt"),
        (Copilot, ".copilot/session-state/{}/checkpoints/1.md"),
        (Antigravity, ".gemini/antigravity-cli/brain/{}/task.md"),
    ],
)
def test_a_sessions_unknown_file_is_kept_restored_and_forgotten(
    builder, place, synced, home, tmp_path
):
    trace = builder(1).turn("Go", "Done")
    path = put(home / (place := place.format(trace.id)))
    history = synced(trace)
    put(path, "rewritten\n")
    report = history.sync()
    assert (report.rewritten, report.left_out, history.audit().failures) == (1, [], [])
    assert restored(history, tmp_path / "one", trace.id)[place] == b"rewritten\n"
    history.forget(trace.id)
    put(path, "again\n")
    history.sync()
    assert column(history, "SELECT locator FROM sources WHERE kind = 'kept'") == []


def test_a_file_waits_for_its_session(synced, home, tmp_path):
    trace = Claude(1).turn("Go", "Done")
    put(home / (place := f".claude/file-history/{trace.id}/a@v1"))
    assert synced().sessions().total == 0
    assert place in restored(synced(trace), tmp_path / "out", trace.id)


def test_a_plan_belongs_to_the_session_of_its_slug(synced, home, tmp_path):
    trace, other = Claude(1).turn("Go", "Done"), Claude(2).turn("Go", "Done")
    with trace.write(home).open("a") as file:
        print(json.dumps({"type": "tag", "sessionId": trace.id, "slug": "fix-auth"}), file=file)
    put(home / (place := ".claude/plans/fix-auth.md"))
    history = synced(other)
    assert place in restored(history, tmp_path / "one", trace.id)
    assert place not in restored(history, tmp_path / "other", other.id)


def test_forgetting_takes_a_sessions_lines_from_the_prompt_history(synced, home, tmp_path):
    trace = Claude(1).turn("Go", "Done")
    lines = [json.dumps({"display": "Go", "sessionId": each}) for each in (trace.id, OTHER_ID)]
    put(home / ".claude/history.jsonl", "\n".join(lines) + "\n")
    history = synced(trace)
    history.forget(trace.id)
    assert restored(history, tmp_path / "out") == {
        ".claude/history.jsonl": f"{lines[1]}\n".encode()
    }


def test_credentials_settings_and_caches_are_neither_kept_nor_named(synced, home, tmp_path):
    trace = Claude(1).turn("Go", "Done")
    for place in (
        ".claude/.credentials.json",
        ".claude/settings.json",
        f".claude/session-env/{trace.id}/hook.sh",
        f".claude/projects/p/{trace.id}/.env",
        f".claude/projects/p/{trace.id}/cache/blob",
        f".claude/new/{trace.id}/oauth_token.json",
        f".claude/projects/p/{trace.id}/sessionToken.json",
        f".claude/projects/p/{trace.id}/client_secret_12.apps.json",
        f".claude/projects/p/{trace.id}/auth.json.tmp12",
        f".claude/projects/p/{trace.id}/.config/gh/hosts.yml",
        ".codex/auth.json",
        ".codex/sessions/credentials.jsonl",
        ".cursor/projects/p/mcp-auth.json",
        ".gemini/oauth_creds.json",
        ".local/share/opencode/storage/share/ses_1.json",
    ):
        put(home / place, f'{{"key": "{SECRET}"}}\n')
    history = synced(trace)
    assert len(restored(history, tmp_path / "out")) == 1
    assert (history.sync().left_out, history.status().left_out) == ([], [])


@pytest.mark.parametrize("folder", ["projects/p", "not-yet-invented"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("bridge.json", json.dumps({"remote": {"accessToken": SECRET}})),
        ("hosts.yml", f"example.com:\n  oauth_token: {SECRET}\n"),
    ],
)
def test_a_login_of_any_name_is_left_out_and_named(folder, name, text, synced, home, tmp_path):
    trace = Claude(1).turn("Go", "Done")
    login = put(home / ".claude" / folder / trace.id / name, text)
    counts = put(login.with_name("usage.json"), '{"input_tokens": "12", "api_key": null}')
    history = synced(trace)
    assert set(restored(history, tmp_path / "out").values()) == {trace.data(), counts.read_bytes()}
    assert len(history.status().left_out) == 1


@pytest.mark.parametrize(
    "place",
    [
        ".gemini/tmp/shop/checkpoint-auth.json",
        ".copilot/history-session-state/session_1.json",
        ".local/share/opencode/project/shop/storage/session/info/1.json",
    ],
)
def test_saved_and_early_chats_are_kept_whatever_they_are_called(place, synced, home, tmp_path):
    put(home / place, "[]")
    assert place in restored(synced(), tmp_path / "out")


def test_what_is_left_out_is_named_when_it_appears_or_grows(synced, home, cli):
    history = synced(Codex(1).turn("Go", "Done"))
    put(home / ".codex/threads-v2/one.bin")
    lone = put(home / ".codex/unknown.json", "[]")
    assert "threads-v2" in cli("sync").stderr
    assert "Left out" not in cli("sync").stderr
    assert "threads-v2" in cli("status").stdout
    put(lone, "[1, 2]")
    named = [(os.path.basename(each.path), each.grew) for each in history.sync().left_out]
    assert named == [("threads-v2", False), ("unknown.json", True)]
    assert len(json.loads(cli("status", "--json").stdout)["left_out"]) == 2


@pytest.mark.parametrize("aside_is_newer", [False, True])
def test_a_transcript_that_is_set_aside_is_no_tampering(aside_is_newer, synced, home, tmp_path):
    history = synced(old := Claude(1).turn("One", "1").turn("Two", "2"))
    path = old.write(home)
    aside = path.rename(f"{path}.superseded-1794304868000")
    Claude(1).turn("One", "1").turn("Three", "3").write(home)
    os.utime(path if aside_is_newer else aside, (1, 1))
    assert history.audit().failures == []
    assert synced().audit().failures == []
    files = restored(history, tmp_path / "out", old.id)
    assert files == {each.relative_to(home).as_posix(): each.read_bytes() for each in (path, aside)}


def test_an_edit_is_not_excused_by_a_file_that_looks_set_aside(synced, home):
    history = synced(trace := Claude(1).turn("One", "1"))
    path = trace.write(home)
    for each in (f"{path}.superseded-1794304868000", path):
        path.parent.joinpath(each).write_bytes(trace.data().replace(b"One", b"Two"))
    assert [each.kind for each in history.audit().failures] == ["edited"]


def test_coworks_folder_goes_back_to_the_app(synced, home, tmp_path):
    runtime, trace = runtimes()["claude"], Claude(1).turn("Go", "Done")
    app = runtime.app_folders[0]
    task = home / runtime.home_of(f"{app}/") / app / OTHER_ID / OTHER_ID / f"local_{OTHER_ID}"
    files = [
        trace.write(task),
        put(task.with_suffix(".json"), json.dumps({"cliSessionId": trace.id})),
        put(task / "audit.jsonl", json.dumps({"type": "user", "session_id": OTHER_ID}) + "\n"),
    ]
    for place in (".claude/.credentials.json", ".claude/.claude.json", ".audit-key", "../rpm/a"):
        put(task / place, SECRET)
    history = synced()
    assert history.sessions().total == 1
    expected = {each.relative_to(home).as_posix(): each.read_bytes() for each in files}
    assert restored(history, tmp_path / "out", trace.id) == expected
    assert len(restored(history, tmp_path / "all")) == len(expected)


@needs_links
def test_links_lead_to_projects_and_never_to_credentials(synced, home, tmp_path):
    trace = Claude(1).turn("Go", "Done")
    project = trace.write(home).parent
    project.symlink_to(moved := project.rename(tmp_path / "disk"))
    login = put(home / ".aws/sso/login.txt", SECRET)
    (moved / trace.id).mkdir()
    (moved / trace.id / "tool-results").symlink_to(login.parent)
    (moved / f"{OTHER_ID}.jsonl").symlink_to(login)
    (moved / OTHER_ID).symlink_to(login.parent)
    for name, target in (("loop", moved), ("up", home), ("self", "self"), ("gone", "nowhere")):
        (moved / name).symlink_to(target)
    history = synced()
    assert list(restored(history, tmp_path / "out").values()) == [trace.data()]
    assert not history.freshness().behind
    trace.turn("More", "Done").write(home)
    assert history.freshness().behind


def test_a_sessions_own_database_is_made_again(synced, home, tmp_path):
    trace = Antigravity(1).turn("Go", "Done")
    history = synced(trace)
    [note] = history.restore(trace.id, to=tmp_path / "before").incomplete
    assert "may not resume" in note.problem
    path = home / (place := f".gemini/antigravity-cli/conversations/{trace.id}.db")
    run_sql(
        path,
        """PRAGMA user_version = 3; CREATE TABLE unused (a TEXT);
        CREATE TABLE `steps` (idx INTEGER PRIMARY KEY, status TEXT, payload BLOB);
        CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;
        CREATE INDEX by_status ON steps (status); INSERT INTO meta VALUES ('0', '{"a": 1}');
        INSERT INTO steps VALUES (0, 'open', x'0aff0080'), (1, 'open', NULL);""",
    )
    synced()
    run_sql(path, "UPDATE steps SET status = 'done'; DELETE FROM steps WHERE idx = 1")
    assert synced().restore(trace.id, to=tmp_path / "out").incomplete == []
    assert dump(tmp_path / "out" / place) == dump(path)
    assert history.restore(trace.id, to=home).failed == history.audit().failures == []


@pytest.mark.parametrize(
    ("builder", "place"),
    [
        (Codex, ".codex/state_5.sqlite"),
        (OpenCode, ".local/share/opencode/opencode.db"),
        (Claude, ".claude/not-yet-invented.db"),
        (Pi, ".pi/agent/new/store.sqlite"),
    ],
)
def test_unknown_tables_are_kept_by_session(builder, place, synced, home, tmp_path):
    trace = builder(1).turn("Go", "Done")
    history = synced(trace)
    run_sql(
        home / place,
        f"""CREATE TABLE goal (id, thread_id, aim, tokens_used, api_key);
        INSERT INTO goal VALUES (1, '{trace.id}', 'its-own', 5, '{SECRET}');
        CREATE TABLE remark (goal_id, text); INSERT INTO remark VALUES (1, 'its-remark');
        CREATE TABLE odd (aggregate_id, a); INSERT INTO odd VALUES ('{trace.id}', 'its-event');
        CREATE TABLE "loose one" (text); INSERT INTO "loose one" VALUES ('of-nobody');
        CREATE TABLE oauth_state (a); INSERT INTO oauth_state VALUES ('{SECRET}');
        CREATE TABLE hosts (url, refreshToken); INSERT INTO hosts VALUES ('x', '{SECRET}');
        CREATE TABLE link (session_id, data, more); INSERT INTO link VALUES
            ('{trace.id}', '{{"a": "its-link", "apiKey": "{SECRET}"}}',
            CAST('{{"a": {{"type": "oauth", "refresh": "{SECRET}"}}}}' AS BLOB));
        CREATE TABLE server (name, headers); INSERT INTO server VALUES ('x', '{SECRET}');
        CREATE TABLE kv (key, value); INSERT INTO kv VALUES ('login', '{SECRET}');""",
    )
    own = b"".join(restored(synced(), tmp_path / "own", trace.id).values())
    assert all(each in own for each in (b"its-own", b"its-remark", b"its-event", b"tokens_used"))
    assert b"its-link" in own
    assert (history.sync().missing, history.status().left_out) == (0, [])
    assert SECRET.encode() not in b"".join(restored(history, tmp_path / "all").values())
    assert "kv" in history.status().skipped[0].problem
    history.forget(trace.id)
    rest = b"".join(restored(synced(), tmp_path / "rest").values())
    assert (b"of-nobody" in rest, b"its-" in rest) == (True, False)


def test_a_credential_in_what_is_kept_is_masked_and_can_be_forgotten(synced, home, tmp_path):
    trace, tokens = Antigravity(1).turn("Go", "Done"), [github_token(1), github_token(2)]
    folder, blob = home / ".gemini/antigravity-cli", b"\x0a\xff\x28%b\x00" % tokens[0].encode()
    put(folder / "brain" / trace.id / "task.md", f"Use {tokens[1]}")
    script = f"CREATE TABLE steps (payload); INSERT INTO steps VALUES (x'{blob.hex()}')"
    run_sql(folder / "conversations" / f"{trace.id}.db", script)
    history = synced(trace)
    with History(masked=True) as masked:
        ids = column(history, "SELECT record_id FROM records")
        shown = " ".join(str(masked.record(each).content) for each in ids)
    assert "steps" in shown
    assert not any(each in shown for each in (*tokens, b64encode(blob).decode()))
    for token in tokens:
        history.forget(secret=token)
    left = b"".join(restored(history, tmp_path / "out").values())
    assert not any(each.encode() in left for each in tokens)


def test_forgetting_takes_a_loose_file_that_the_session_names(synced, home, tmp_path):
    folder = home / ".codex/attachments"
    named, other = (put(folder / f"pasted-text-{n}.txt", f"paste {n}") for n in (1, 2))
    history = synced(trace := Codex(1).turn(f"Read {named}.", "Done"))
    history.forget(trace.id)
    left = restored(synced(), tmp_path / "out").values()
    assert list(filter(None, left)) == [other.read_bytes()]


def test_a_forgotten_sessions_later_prompts_stay_out_of_the_prompt_history(synced, home, tmp_path):
    history = synced(trace := Claude(1).turn("Go", "Done"))
    lines = [json.dumps({"display": "Go", "sessionId": each}) for each in (trace.id, OTHER_ID)]
    put(home / ".claude/history.jsonl", "\n".join(lines) + "\n")
    history.forget(trace.id)
    assert list(restored(synced(), tmp_path / "out").values()) == [f"{lines[1]}\n".encode()]


def test_a_list_of_prompts_is_kept_and_forgotten_entry_by_entry(synced, home, tmp_path):
    trace, place = Gemini(1).turn("Go", "Done"), ".gemini/tmp/shop/logs.json"
    entries = [
        {"sessionId": each, "message": "Half an emoji: \ud83d\n"} for each in (trace.id, OTHER_ID)
    ]
    put(home / ".gemini/tmp/other/logs.json", "[]")
    path = put(home / place, json.dumps(entries[:1], indent=2))
    history = synced(trace)
    put(path, json.dumps(entries, indent=2))
    report = history.sync()
    assert (report.records, report.failed, report.skipped, report.left_out) == (1, [], [], [])
    assert restored(history, tmp_path / "all")[place] == path.read_bytes()
    assert history.restore(to=home, all=True).failed == history.audit().failures == []

    put(path, "[{")
    assert "half written" in history.sync().failed[0].problem
    history.forget(trace.id)
    put(path, json.dumps([*entries, {"sessionId": trace.id, "message": "More"}]))
    assert json.loads(restored(synced(), tmp_path / "rest")[place]) == entries[1:]


@pytest.mark.parametrize("forgotten", [0, 1])
def test_forgetting_takes_a_session_from_the_list_of_imports(forgotten, synced, home, tmp_path):
    pair = Claude(1).turn("Go", "Done"), Codex(2).turn("Go", "Done")
    own = {"source_path": f"/secret/{pair[0].id}.jsonl", "imported_thread_id": pair[1].id}
    other = {"source_path": "/plain/x.jsonl", "imported_thread_id": OTHER_ID}
    place = ".codex/external_agent_session_imports.json"
    put(home / place, json.dumps({"version": 1, "records": [own, other]}))
    synced(*pair).forget(pair[forgotten].id)
    left = restored(synced(), tmp_path / "out")[place]
    assert json.loads(left) == {"version": 1, "records": [other]}


def test_forgetting_takes_a_saved_copy_of_the_conversation(synced, home, tmp_path):
    said = ['Why is the "total" wrong?', "It is rounded twice,\nin two places."]
    for name, texts in (("own", said), ("other", [said[0], "Another Session's answer"])):
        chat = [{"parts": [{"text": each}]} for each in texts]
        path = put(home / f".gemini/tmp/shop/checkpoint-{name}.json", json.dumps(chat))
    synced(trace := Gemini(1).turn(*said)).forget(trace.id)
    left = restored(synced(), tmp_path / "out").values()
    assert list(filter(None, left)) == [path.read_bytes()]
