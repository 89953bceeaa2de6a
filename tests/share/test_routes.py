"""One decision for each secret, on every route. `tests/web/test_secrets.py` has the pages."""

import io
import json
import random
import shutil
from contextlib import closing

import apsw
import pytest
from builders import Claude, ClaudeStream, Codex
from support.credentials import PASSWORDS
from support.parquet import RELATIONS, Parquet, all_values
from support.planted import families, password, pieces_in
from support.queries import column, one, rows
from support.syntaxes import cases, samples

from tracekeep import History, InvalidInputError, Ledger, StoreError, TracekeepError
from tracekeep.batch import index_traces
from tracekeep.export import FORMATS
from tracekeep.mcp.tools import Tools
from tracekeep.secrets import find

PASSWORD = password(random.Random(0))
MARK = "[masked:assigned-password]"


def answers(history):
    """To every question, by its name."""
    found = {f"sql {name}": history.sql(f"SELECT * FROM {name}", limit=0) for name in RELATIONS}
    sessions = history.sessions(limit=0).sessions
    names = [f"{each.runtime}:{each.native_id}" for each in sessions]
    return found | {
        "sessions": sessions,
        "show": [history.show(name, tree=True) for name in names],
        "budget": [history.show(name, budget=400) for name in names],
        "outline": [history.outline(name) for name in names],
        "search": [history.search(word, limit=0) for word in ("try", "tried", "saw", "and")],
        "regex": history.search("saw.+|tried", regex=True, limit=0),
        "usage": [history.usage(by) for by in ("model", "project", "origin", "session")],
        "calls": history.model_calls(),
        "tool_calls": [history.tool_calls(limit=0), history.tool_calls(limit=0, failed=True)],
        "stats": [history.stats(limit=0), history.stats(limit=0, session=names[0])],
        "status": history.status(),
        "metadata": [history.metadata(name) for name in names],
        "records": list(map(history.record, column(history, "SELECT record_id FROM records"))),
    }


def replies(masked):
    tools, sessions = Tools(masked), masked.sessions(limit=0).sessions
    return {
        "search": [tools.search(limit=40), tools.search("tried"), tools.search("saw", "substring")],
        "read": [tools.read(f"{each.runtime}:{each.native_id}") for each in sessions],
        "brief": [tools.read(f"{e.runtime}:{e.native_id}", view="brief") for e in sessions],
        "sql": tools.sql("SELECT hex(text), programs, files FROM items WHERE text LIKE './%'"),
        "usage": [tools.usage(by) for by in ("model", "project", "session")],
        "evidence": list(map(tools.evidence, column(masked, "SELECT record_id FROM records"))),
    }


def exported(history, format, folder):
    report = history.export(all=True, to=f"{folder}/", format=format)
    return "".join(path.read_text(errors="replace") for path in map(folder.joinpath, report.files))


def proven(history, session):
    """The proof, and how many Records it withholds."""
    summary = history.prove(session, proof := io.BytesIO())
    return proof.getvalue(), summary.withheld


@pytest.mark.parametrize("seed", range(4))
def test_every_route_masks_the_same(seed, synced, masked, home, tmp_path):
    planted = families(seed)
    traces = [trace for family in planted for trace in family.members]
    passwords = [each for family in planted for each in family.passwords]
    for trace in traces:
        trace.write(home)
    history = synced()
    history.sync(home)  # Also what is in no runtime's own folder.
    for members, (name, *_) in planted:
        history.set_metadata(members[0].id, json.dumps({"note": f"it was {name}"}))
    sessions = [f"{each.runtime}:{each.native_id}" for each in history.sessions(limit=0).sessions]
    assert len(sessions) == len(traces)
    quiet = [name for name, answer in answers(history).items() if not pieces_in(answer, passwords)]
    assert quiet == ["sql records", "sql trace_records", "sql trace_edges"]

    routes = {
        f"{format} export": exported(history, format, tmp_path / format) for format in FORMATS
    }
    history.export(to=tmp_path / "parquet", format="parquet")
    index_traces(home, tmp_path / "batch", part_bytes=30_000)
    proofs = {name: proven(history, name) for name in sessions}
    (history.folder / "findings.db").unlink()
    routes |= answers(masked) | {f"mcp {name}": reply for name, reply in replies(masked).items()}
    routes |= {each: all_values(tmp_path / each) for each in ("parquet", "batch")}
    routes |= {"proofs": proofs, "secrets": history.secrets()}
    for name in sessions:
        history.publish(name)
    with Ledger() as ledger:
        routes["publish"] = [list(ledger.trace(agent.name)) for agent in ledger.agents()]
    assert {
        name: found for name, each in routes.items() if (found := pieces_in(each, passwords))
    } == {}

    # They also agree on what stays, and on each mark.
    query = "SELECT text, tool_name, programs, files FROM items"
    items = sorted(rows(masked, query), key=repr)
    for folder in ("parquet", "batch"):
        assert sorted(rows(Parquet(tmp_path / folder), query), key=repr) == items
    lines = [json.loads(line) for line in routes["jsonl export"].split("\n") if line]
    texts = dict(rows(masked, "SELECT item_id, text FROM items"))
    assert {line["item_id"]: line["text"] for line in lines if line["type"] == "item"} == texts
    assert (
        sum(
            text.startswith("tried [masked:") or "…[masked:" in text
            for text in filter(None, texts.values())
        )
        > len(traces) / 2
    )
    changed = [each for each in routes["records"] if not each.fingerprint]
    for name, (_, withheld) in proofs.items():
        assert withheld == sum(f"{each.runtime}:{each.session}" == name for each in changed)
    listed = [each.value for each in history.secrets(reveal=True).secrets]
    assert [each for each in passwords if not any(each in value for value in listed)] == []


def test_a_family_is_joined_at_any_depth_and_strangers_are_not(synced, masked):
    def subagent(seed, parent_id):
        source = {"subagent": {"thread_spawn": {"parent_thread_id": parent_id}}}
        return Codex(seed, source=source).turn("work", f"tried {PASSWORD}")

    line = [subagent(0, "never-indexed")]
    for seed in range(1, 40):
        line.append(subagent(seed, line[-1].id) if seed % 2 else line[-1].fork(seed).turn("a", "b"))
    sibling, stranger = subagent(50, "never-indexed"), subagent(51, "another")
    synced(*line, sibling, stranger)
    assert PASSWORD in str(masked.show(sibling.id))
    synced(line[-1].turn("settings", f"DB_PASSWORD={PASSWORD}"))
    holding = (
        "SELECT DISTINCT native_id FROM items JOIN sessions USING (session_id) WHERE instr(text, ?)"
    )
    assert column(masked, holding, PASSWORD) == [stranger.id]
    for mode in ({}, {"substring": True}, {"regex": True}):
        assert [hit.session for hit in masked.search(PASSWORD, limit=0, **mode).hits] == [
            stranger.id
        ]


@pytest.mark.parametrize("where", ["metadata", "side file", "earlier generation", "last line"])
def test_a_secret_is_learned_outside_the_items(where, synced, masked, home):
    named, trace = f"DB_PASSWORD={PASSWORD}", Claude(1).turn("log in", f"tried {PASSWORD}")
    if where == "earlier generation":
        synced(Claude(1).turn("which", named))
    history = synced(trace)
    assert (PASSWORD in str(masked.show(trace.id))) == (where != "earlier generation")
    path = home / trace.place()
    if where == "metadata":
        history.set_metadata(trace.id, json.dumps({"password": PASSWORD}))
    elif where == "side file":
        (folder := path.with_suffix("") / "tool-results").mkdir(parents=True)
        (folder / "out.txt").write_text(named)
    elif where == "last line":
        path.write_bytes(trace.data() + f'{{"text":"{named} and'.encode())
    history.sync()
    assert f"tried {MARK}" in str(masked.show(trace.id))
    assert [each.value for each in history.secrets(reveal=True).secrets] == [PASSWORD]


@pytest.mark.parametrize(
    "member",
    [
        [{"name": "DB_PASSWORD", "value": PASSWORD}],
        {"db_password": {"sensitive": True, "type": "string", "value": PASSWORD}},
        {"name": "DB_PASSWORD", "spec": {"value": PASSWORD}},
        {"api_keys": [PASSWORD, ""]},
    ],
)
def test_a_name_in_another_member_of_a_record_counts_on_every_route(member, synced, masked):
    trace = Claude(1).turn("log in", f"tried {PASSWORD}").turn("look", "seen")
    trace.lines[-1]["environment"] = member
    history = synced(trace)
    assert [each.value for each in history.secrets(reveal=True).secrets] == [PASSWORD]
    assert "tried [masked:" in str(masked.show(trace.id))
    assert proven(history, trace.id)[1] == 2


def test_every_route_masks_whatever_the_rules_find_in_a_text(synced, masked):
    made = samples(cases("passwords") + cases("secrets"), PASSWORDS, rounds=1)
    texts = ["".join(each) for each in made][::3]
    texts += ["设置password=hunter2请", r'{"a":"password=\u0022a1b2c3\u0022"}']
    trace = Claude(1)
    for text in texts:
        trace.turn("show", text)
    synced(trace)
    query = "SELECT text FROM items WHERE role = 'agent.final_answer' ORDER BY item_id"
    shown = zip(texts, column(masked, query), strict=True)
    found = [(text[start:end], each) for text, each in shown for _, start, end in find(text)]
    assert len(found) > len(texts) / 2
    assert [(value, text) for value, text in found if value in text] == []


def test_a_short_password_is_found_again_between_words_that_have_no_spaces(synced, masked):
    synced(Claude(1).turn("用hunter2登录 as hunter23", "DB_PASSWORD=hunter2"))
    request = one(masked, "SELECT text FROM items WHERE role = 'human.request'")
    assert request == f"用{MARK}登录 as hunter23"


def test_a_record_that_is_archived_and_not_yet_indexed_is_masked(synced, masked):
    trace = Claude(1).turn("begin", "begun")
    synced(trace).close()
    index = {path: path.read_bytes() for path in masked.folder.glob("index.db*")}
    assert masked.show(trace.id)
    masked.close()
    synced(trace.turn(f"try {PASSWORD}", f"DB_PASSWORD={PASSWORD}")).close()
    for path, content in index.items():  # As if the sync had been stopped between its commits.
        path.write_bytes(content)
    assert f"try {MARK}".encode() in masked.record(3).content


def test_a_record_that_the_index_has_dropped_is_masked(synced, masked):
    synced(Claude(1).turn("first", f"tried {PASSWORD}"))
    synced(Claude(1).turn("second", f"DB_PASSWORD={PASSWORD}"))
    assert f"tried {MARK}".encode() in masked.record(2).content


def test_a_streamed_secret_is_masked_in_each_piece(history, masked, home):
    trace = ClaudeStream(1).ask("")
    for piece in [
        "it ",
        "is ",
        *(PASSWORD[at : at + 2] for at in range(0, len(PASSWORD), 2)),
        " now",
    ]:
        trace.event("stream_event", event={"delta": {"type": "text_delta", "text": piece}})
    history.sync(trace.answer(f"DB_PASSWORD={PASSWORD}").write(home))
    lines = [
        json.loads(masked.record(each).content)
        for each in column(masked, "SELECT record_id FROM records")
    ]
    said = "".join(line["event"]["delta"]["text"] for line in lines if "event" in line)
    assert said.replace(MARK, "") == "it is  now"


def test_a_plain_word_is_secret_only_after_the_word_that_gave_it_away(synced, masked):
    trace = Claude(1).turn("run postgres", "done", "env", 'password = "postgres"')
    synced(trace.user([{"type": "text", "text": each} for each in ("password", "postgres")]))
    assert column(masked, "SELECT text FROM items WHERE text LIKE '%p%' ORDER BY item_id") == [
        "run postgres",
        f'password = "{MARK}"',
        f"password\n{MARK}",
    ]
    assert b"postgres" not in masked.record(len(trace.lines)).content


def test_many_secrets_are_all_masked(synced, masked):
    chance = random.Random(1)
    passwords = [password(chance, "!*+-_~") for _ in range(1500)]
    settings = "\n".join(f"DB_PASSWORD={each}" for each in passwords)
    synced(
        Claude(1).turn(
            "list",
            " ".join(f"{'x' * (at % 50)}.{each}" for at, each in enumerate(passwords)),
            "env",
            settings,
        )
    )
    answer = one(masked, "SELECT text FROM items WHERE role = 'agent.final_answer'")
    assert [each.lstrip("x.") for each in answer.split(" ")] == [MARK] * len(passwords)


def test_origins_paths_and_errors_are_masked(masked, home, tmp_path):
    trace = Claude(1, cwd=f"/work/{PASSWORD}").turn("which", f"DB_PASSWORD={PASSWORD}")
    path = trace.write(home)
    with History(tmp_path / "other") as other:
        other.sync()
    masked.import_archive(tmp_path / "other", origin=f"host-{PASSWORD}")
    assert column(masked, "SELECT origin FROM sessions") == [f"host-{MARK}"]
    (path.parent / "empty.jsonl").write_text('{"type": "summary"}\n{"half')
    masked.sync(home / ".claude/projects", path.parent)
    path.write_bytes(trace.data().replace(b"which", b"WHICH"))
    said = [masked.sync(), masked.status(), masked.audit(), masked.forget(trace.id, dry_run=True)]
    said.append(masked.forget(records=[1], dry_run=True))
    for ask, error in (
        (lambda: masked.sessions(origin="nowhere"), InvalidInputError),
        (lambda: masked.secrets(origin="nowhere"), InvalidInputError),
        (lambda: masked.prove(trace.id, io.BytesIO()), StoreError),
        (lambda: masked.publish(trace.id), StoreError),
    ):
        with pytest.raises(error) as raised:
            ask()
        said.append(raised.value)
    assert [each for each in said if pieces_in(each, [PASSWORD])] == []
    assert all(MARK in str(each) for each in said[1:])


def test_a_proof_refuses_to_name_a_file_whose_name_is_secret(synced, home):
    trace = Claude(1).turn("which", f"DB_PASSWORD={PASSWORD}")
    (folder := trace.write(home).with_suffix("") / "tool-results").mkdir(parents=True)
    (folder / f"{PASSWORD}.txt").write_text("plain")
    history = synced()
    with pytest.raises(InvalidInputError, match=r"masked:assigned-password\].txt"):
        history.prove(trace.id, io.BytesIO())
    history.prove(trace.id, proof := io.BytesIO(), loop=0)
    assert PASSWORD.encode() not in proof.getvalue()


def test_publishing_gives_no_hash_of_a_secret_and_nothing_twice(synced, masked):
    trace = Claude(1).turn("first", f"tried {PASSWORD}")
    history = synced(trace)
    assert history.publish(trace.id).new == 2
    synced(trace.turn("second", f"DB_PASSWORD={PASSWORD}"))
    later = history.publish(trace.id)
    assert (later.new, later.already_there, later.changed_since) == (2, 1, 1)
    assert history.publish(trace.id).new == 0
    bodies = str(synced().sql("SELECT body FROM trace_records"))
    assert history.record(3).fingerprint in bodies and history.record(4).fingerprint not in bodies
    assert len(history.forget(records=[4], dry_run=True).ledger_records) == 1
    # What was published before it was known to be secret is masked when it is read.
    assert PASSWORD in bodies and PASSWORD not in str(masked.sql("SELECT body FROM trace_records"))


def outcome(ask):
    try:
        return ask()
    except TracekeepError as error:
        return type(error)


def test_no_question_tells_a_right_guess_from_a_wrong_one(synced, history, masked):
    parent = Claude(1, cwd=f"/work/{PASSWORD}").turn("deploy the shop", f"DB_PASSWORD={PASSWORD}")
    parent.model = f"model-{PASSWORD}"
    child = parent.delegate("deploy", "deployed").use(PASSWORD, "ok", file_path=f"/{PASSWORD}")
    for number in range(520):
        child.answer(f"deploy step {number} with={PASSWORD} on {'the host ' * (number % 7)}")
    others = Claude(2)
    for number in range(30):
        others.turn(f"deploy {'it ' * number}", f"step {number} with=care")
    synced(parent, child, others)

    def asked(source, guess, whole):
        def hits(query, **options):
            found = source.search(query, **options)
            return [(hit.item_id, hit.repeats) for hit in found.hits], found.incomplete_reason

        def matches(expression):
            query = "SELECT rowid, rank FROM item_search(?) ORDER BY rank, rowid LIMIT 50"
            return rows(source, query, expression)

        questions = [
            lambda: hits(f"{guess}*"),
            lambda: hits(f"shop OR {guess}*"),
            lambda: hits(f"deploy OR {guess}*", limit=5),
            lambda: hits(f"masked OR assigned OR {guess}*"),
            lambda: hits(f"step OR with={guess}*"),
            lambda: hits(f"step NOT {guess}*"),
            lambda: hits(f"with={guess}", substring=True),
            lambda: hits(rf"with=({guess}|\[masked)", regex=True),
            lambda: hits(rf"=(?={guess}|\[)", regex=True),
            lambda: hits("ok", tool=whole),
            lambda: hits("deploy", model=guess),
            lambda: matches(f'masked OR "{guess}"*'),
            lambda: matches(f'"with \ue002" OR "{guess}"*'),
            lambda: matches(f'shop OR "{guess}"*'),
            lambda: source.sessions(project=guess).total,
            lambda: source.sessions(file=whole).total,
            lambda: source.usage(model=guess).total.calls,
            lambda: rows(source, "SELECT count(*) FROM items WHERE instr(semantic, ?)", guess),
        ]
        return list(map(outcome, questions))

    right, wrong = (PASSWORD[:4], PASSWORD), ("q9Zq", "q9Zq" * 4)
    assert all(a != b for a, b in zip(asked(history, *right), asked(history, *wrong), strict=True))
    assert asked(masked, *wrong) == asked(masked, *right)
    with pytest.raises(InvalidInputError, match=PASSWORD.lower()):  # An echo confirms nothing.
        masked.show(parent.id, loops=PASSWORD)


@pytest.mark.parametrize(
    "pattern",
    [
        "colou?r",
        "gr[ae]y|blue",
        "(?i)RED",
        r"\x72ed",
        r"re\144",
        "(?x) r e d",
        "bl(u|e)+ sky",
        "a{0}red",
        r"(?:skx){e<=1}",
        "[[:alpha:]]ed",
        r"\bsky\b",
        "^the",
        "red(?#a)?x?",
        "x|",
        r"(?<=gr)ey",
        "r[|]?ed",
    ],
)
def test_a_regular_expression_finds_the_same_under_masking(pattern, synced, masked):
    history = synced(Claude(1).turn("the color red", "a grey colour", "ls", "blue sky"))
    assert masked.search(pattern, regex=True) == history.search(pattern, regex=True)
    assert history.search(pattern, regex=True).hits


def test_secrets_are_listed_from_the_archive_when_the_index_is_damaged(synced):
    history = synced(Claude(1).turn("which", f"DB_PASSWORD={PASSWORD}"))
    with closing(apsw.Connection(str(history.folder / "index.db"))) as index:
        index.execute("UPDATE _blocks SET data = x'0707070707070707'")
    report = history.secrets(reveal=True)
    assert [each.value for each in report.secrets] == [PASSWORD]
    assert [each.path for each in report.failed] == [str(history.folder / "index.db")]


def test_an_index_without_its_archive_is_still_masked(synced, masked):
    trace = Claude(1).turn(f"try {PASSWORD}", f"DB_PASSWORD={PASSWORD}")
    synced(trace).close()
    for path in masked.folder.glob("evidence.db*"):
        shutil.move(path, masked.folder.parent)
    masked.export(trace.id, to=(written := io.BytesIO()))
    assert f"try {MARK}" in written.getvalue().decode()
