import json
import shutil
from contextlib import closing

import apsw
import pytest
from builders import Claude
from support.credentials import aws_key_id, github_token, noise

from tracekeep import History, InvalidInputError, Ledger


def everything(history, session):
    answers = {
        "status": history.status(),
        "sessions": history.sessions(),
        "show": history.show(session, tree=True),
        "budget": [history.show(session, budget=budget) for budget in range(300, 900, 37)],
        "search": [history.search(word) for word in ("deploy", "please", "done", "login")],
        "regex": history.search(".", regex=True),
        "usage": [history.usage(by) for by in ("project", "session")],
        "stats": [history.stats(limit=0), history.stats(limit=0, runtime="claude")],
        "metadata": history.metadata(session),
        "records": [
            history.record(row["record_id"])
            for row in history.sql("SELECT record_id FROM records").rows
        ],
    }
    for name in ("sources", "sessions", "items", "blobs", "session_metadata"):
        answers[f"sql {name}"] = history.sql(f"SELECT * FROM {name}")
    return answers


def test_no_answer_holds_a_piece_of_a_secret(leaky, history, masked, leaks):
    assert [
        name for name, answer in everything(history, leaky.id).items() if not leaks(answer)
    ] == ["status"]
    assert {
        name: leaks(answer)
        for name, answer in everything(masked, leaky.id).items()
        if leaks(answer)
    } == {}


def test_without_secrets_masking_changes_nothing(synced, masked):
    trace = Claude(1).turn(
        "fix  the\ntimeout é", "fixed", "pytest -k timeout | tail", "1 failed", 1
    )
    history = synced(trace)
    assert everything(masked, trace.id) == everything(history, trace.id)
    for relation in history.schema().relations:
        for example in relation.examples:
            assert masked.sql(example.sql) == history.sql(example.sql)


def test_a_call_keeps_its_shape(leaky, masked):
    (row,) = masked.sql("SELECT semantic FROM items WHERE text LIKE 'mysql%'").rows
    value = json.loads(row["semantic"])["value"]
    command = "mysql -u root -p[masked:command-password] shop"
    (fragment,) = value["shell_fragments"]
    assert value["arguments"] == {"command": command}
    assert fragment["statements"][0]["range"] == {"start": 0, "end": len(command)}
    assert fragment["statements"][0]["invocations"][0]["program"] == "mysql"


def test_sql_computes_on_masked_text(leaky, masked, leaks):
    for expression in (
        "hex(text)",
        "hex(semantic)",
        "substr(text, 190)",
        "blob_text(item_id)",
        "search_snippet(text, 'please', 30)",
    ):
        assert leaks(masked.sql(f"SELECT {expression} FROM items")) == []
    assert masked.sql("SELECT 1 FROM items WHERE instr(text, ?)", [leaky.password[:5]]).rows == []
    assert masked.sql("SELECT DISTINCT fingerprint FROM records").rows == [{"fingerprint": None}]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM _blocks",
        "SELECT opening FROM main._sessions",
        "SELECT files FROM main.items",
        "SELECT name FROM 'main'.\"sessions\"",
        "WITH items AS (SELECT data FROM _blocks) SELECT * FROM items",
        "SELECT _text(1, 5, 10)",
        "SELECT * FROM item_search_data",
        "SELECT term FROM item_search_idx",
        "SELECT rowid FROM main.item_search('ghp')",
        "SELECT * FROM sqlite_dbpage",
        "SELECT * FROM dbstat",
        "SELECT * FROM fts5vocab('main', 'item_search', 'row')",
        "CREATE VIRTUAL TABLE temp.v USING fts5vocab(main, item_search, row)",
        "DROP VIEW temp.items",
        "ATTACH 'index.db' AS raw",
        "SELECT 1; SELECT * FROM _blocks",
        "SELECT rowid FROM item_search('deploy NOT ghp')",
    ],
)
def test_sql_reaches_nothing_private(synced, masked, query):
    synced(Claude(1).turn("deploy", "done"))
    with pytest.raises(
        InvalidInputError, match=r"no such|read-only|one SQL statement|cannot use NOT"
    ):
        masked.sql(query)


def test_a_right_guess_looks_like_a_wrong_one(leaky, history, masked):
    def answers(source, guess):
        found = [
            source.search(f"{guess}*"),
            source.search(f"mysql NOT p{guess}*"),
            source.search(f"deploy {guess}*"),
            source.search(guess, substring=True),
            source.search(f"-p{guess}", regex=True),
        ]
        matched = source.sql(
            "SELECT count(*) FROM item_search WHERE item_search MATCH ?", [f'"{guess}"*']
        )
        return [*(([hit.item_id for hit in each.hits], each.complete) for each in found), matched]

    right, wrong = leaky.password[:5], "qqqqq"
    assert all(
        a != b for a, b in zip(answers(history, right), answers(history, wrong), strict=True)
    )
    assert answers(masked, right) == answers(masked, wrong) == answers(history, wrong)
    assert masked.search("mysql NOT shop").hits == []
    assert (
        history.sessions(project=leaky.cwd[6:12]).total,
        masked.sessions(project=leaky.cwd[6:12]).total,
    ) == (2, 0)


def test_a_masked_record_is_json_without_its_fingerprint(leaky, history, masked):
    (hit,) = masked.search("Deployed", exact=True).hits
    record = masked.record(hit.record_ids[0])
    assert (
        json.loads(record.content)["message"]["content"][0]["text"]
        == "Deployed with `[masked:github-pat]`."
    )
    assert record.fingerprint == ""
    assert leaky.token.encode() in history.record(hit.record_ids[0]).content


def test_a_masked_history_cannot_be_unmasked(leaky, masked, tmp_path):
    with pytest.raises(InvalidInputError, match="masked"):
        masked.secrets(reveal=True)
    with pytest.raises(InvalidInputError, match="masked"):
        masked.export(leaky.id, to=tmp_path / "a.md", masked=False)


def test_secrets_lists_each_with_every_record_that_holds_it(leaky, history, cli, leaks):
    found = {each.value: each for each in history.secrets(reveal=True).secrets}
    for value in (leaky.token, leaky.password):
        holding = history.forget(secret=value, dry_run=True).records
        assert {place.record_id for place in found[value].occurrences} == {
            each.record_id for each in holding
        }
    assert (found[leaky.token].rule, found[leaky.token].hint) == ("github-pat", "ghp_")
    assert found[leaky.key].rule == "private-key"
    for arguments in ([], ["--json"], [found[leaky.token].id]):
        assert leaks(cli("secrets", *arguments).output) == []


def test_a_secret_that_no_item_shows_is_found_and_forgotten(synced, home, cli):
    rewritten, unread, cut = (aws_key_id(seed) for seed in range(3))
    synced(Claude(1).turn("first", f"it is\n{rewritten}"))
    trace = (
        Claude(1)
        .turn("other", "words")
        .note("novel-kind", nested=json.dumps({"out": f"\n{unread}"}))
    )
    trace.write(home).write_bytes(trace.data() + f'{{"text":"{cut} and'.encode())
    cli("sync")
    listed = json.loads(cli("secrets", "--json").stdout)["secrets"]
    values = [cli("secrets", each["id"], "--reveal").stdout for each in listed]
    assert values == [f"{value}\n" for value in (rewritten, unread, cut)]
    for value in values:
        cli("forget", "--secret", "--yes", input=value)
    assert cli("secrets").stdout.startswith("No likely credential")
    assert "no secret has that id" in cli("secrets", "abc", code=1).output
    assert "needs the ID" in cli("secrets", "--reveal", code=2).output


def test_the_ledger_is_scanned_and_masked(synced, masked):
    said, cited = aws_key_id(1), aws_key_id(2)
    with Ledger() as ledger:
        ledger.cycle("bot", "c1").observing(f"found {said}", "padding " * 20_000 + cited)
    history = synced(Claude(1).turn("a", "b"))
    found = history.secrets(reveal=True).secrets
    assert [(each.value, each.occurrences[0].runtime) for each in found] == [
        (said, "ledger"),
        (cited, "ledger"),
    ]
    (place,) = found[0].occurrences
    shown = str([masked.show(place.session), masked.record(place.record_id)])
    assert "found [masked:" in shown and said not in shown and cited not in shown


def test_secrets_without_an_archive_is_no_all_clear(cli):
    assert "tracekeep sync" in cli("secrets", code=1).output


@pytest.mark.parametrize(
    "form",
    [
        "DB_PASSWORD={}",
        "docker login -u me -p {} host",
        "redis-cli -h db -a {} ping",
        '{{"name":"DB_PASSWORD","value":"{}"}}',
        '{{"command":["psql","--password","{}"]}}',
    ],
)
def test_a_password_is_masked_wherever_it_recurs(form, synced, masked, leaks, tmp_path):
    password = noise(14, "password")
    trace = Claude(1).turn(f"please try {password}", "done", f"./login admin {password}", "in")
    history = synced(trace)
    assert leaks(masked.show(trace.id))
    synced(trace.turn("deploy", f"It is `{password}`.", "cat settings", form.format(password)))
    assert [name for name, answer in everything(masked, trace.id).items() if leaks(answer)] == []
    assert len(history.secrets().secrets) == 1
    history.prove(trace.id, tmp_path / "proof")
    history.publish(trace.id)
    assert not leaks((tmp_path / "proof").read_text())
    assert not leaks(synced().sql("SELECT body FROM trace_records"))


def test_no_relation_gives_a_secret_of_the_ledger(synced, masked, leaks):
    with Ledger() as ledger:
        cycle = ledger.cycle("ada", "c1")
        cycle.observing("db", f"{'word ' * 35}postgres://admin:{noise(14, 'password')}@host/db")
        cycle.acting("user.login", f"with {github_token()}")
    assert leaks(synced().sql("SELECT body FROM trace_records"))
    names = [each.name for each in masked.schema().relations if each.name != "item_search"]
    assert [name for name in names if leaks(masked.sql(f"SELECT * FROM {name}"))] == []


def test_markdowns_escapes_hide_no_token(synced, masked, leaks):
    trace = Claude(1).turn("Which?", github_token().replace("_", "\\_"))
    synced(trace)
    assert not leaks(masked.show(trace.id)) and not leaks(masked.record(2))


@pytest.mark.parametrize(
    ("form", "after"),
    [
        ("mysql -p{}", "ok"),
        ("curl -u ann:{} host", "ok"),
        ("DB_PASSWORD={};make", "ok"),
        ("machine db login ann password {}", "ok"),
        ('"out":"ok\\nmysql -p{}"', "ok"),
        ("DB_\x1b[31mPASSWORD\x1b[0m={}", " "),
        ("DB\\_PASS\x1b[m={}", " "),
    ],
)
def test_a_password_is_learned_at_a_texts_edge_and_behind_escapes(
    form, after, synced, masked, leaks, tmp_path
):
    password = noise(14, "password")
    trace = Claude(1).ask(f"try {password}").run("cat notes", form.format(password)).answer(after)
    trace.run(f"./login {password}", "in").use("Nothing", "")
    history = synced(trace.note("custom-title", customTitle=f"Log in with {password}"))
    assert [name for name, answer in everything(masked, trace.id).items() if leaks(answer)] == []
    for format in ("md", "html", "jsonl", "atif", "otlp"):
        history.export(trace.id, to=tmp_path / format, format=format)
        assert "try [masked:" in (written := (tmp_path / format).read_text())
        assert not leaks(written)


def test_a_rebuilt_index_is_served_no_marks_of_the_last(synced, home, masked, leaks):
    """Each index has a block of the same id and size."""
    for seed in range(3):
        password = noise(14, f"password{seed}")
        trace = Claude(1).ask(f"try {password}").answer(f"DB_PASSWORD={password}")
        trace.write(home)
        with History(home / "other") as other:
            other.sync()
        synced()
        with (
            closing(apsw.Connection(str(home / "other/index.db"))) as new,
            closing(apsw.Connection(str(masked.folder / "index.db"))) as old,
            old.backup("main", new, "main") as copying,
        ):
            copying.step()
        shutil.rmtree(home / "other")
        for shown in (masked.show(trace.id), masked.sql("SELECT text FROM items")):
            assert "try [masked:" in str(shown) and password not in str(shown)


@pytest.mark.parametrize("filters", [{}, {"runtime": "claude"}, {"since": "2020-01-01 0:07"}])
def test_a_password_is_masked_in_the_names_that_stats_adds_up(filters, synced, masked, leaks):
    password = noise(14, "password")
    trace = Claude(1).ask("deploy").run("cat settings", f"DB_PASSWORD={password}")
    trace.run(f"./run.{password}.sh")
    for path in (f"/srv/{password}.txt", f"/srv/{github_token()}/{password}", "/srv/notes.txt"):
        trace.use("Write", "ok", file_path=path, content="")
    assert leaks(synced(trace).stats(**filters))
    stats = masked.stats(**filters)
    assert not leaks(stats)
    names = {each.name for each in stats.files}
    assert len(names) == 3 and {"/srv/notes.txt", "/srv/[masked:assigned-password].txt"} < names
    for name in (*names, f"/srv/{password}.txt"):
        assert masked.sessions(edited=name).total == (name in names), name
