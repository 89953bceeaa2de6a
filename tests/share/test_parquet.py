import json
import os
import random
import shutil
import subprocess
import sys

import pytest
from builders import Claude, Codex, Gemini, Pi
from make_history import make_history
from support import credentials
from support.corpora import RECORDED, made_up_and_real
from support.parquet import RELATIONS, Parquet, all_values
from support.queries import column, files_under, one, rows

from tracekeep import BusyError, History, InvalidInputError, Ledger, NotFoundError, StoreError
from tracekeep.export.parquet import relations as exporting
from tracekeep.export.parquet import writer


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def traces(home, synced):
    made = make_history(home)
    with Ledger() as ledger:
        cycle = ledger.cycle("forecaster", "c1")
        cycle.observing("The odds moved", "odds 2.1")
        cycle.acting("bet.place", "10 on home")
    synced().set_metadata(made[0].id, '{"label": "shop"}')
    return made


def assert_same(out, history, relations=RELATIONS):
    parquet = Parquet(out)
    for name in relations:
        found, expected = (
            sorted(rows(each, f"SELECT * FROM {name}"), key=repr) for each in (parquet, history)
        )
        assert found == expected, name


def test_every_relation_is_written_whole_and_typed(traces, home, history, cli, out):
    traces[0].turn("Commit.", "Done.", "git commit -am Tidy", "[main 1a2b3c4] Tidy")
    traces[0].write(home)
    history.sync()
    report = json.loads(cli("export", "-f", "parquet", "-o", out, "--no-mask", "--json").stdout)
    assert_same(out, history)
    parquet = Parquet(out)
    assert all(one(parquet, f"SELECT count(*) FROM {name}") for name in RELATIONS)
    assert (report["sessions"], report["items"]) == (6, one(history, "SELECT count(*) FROM items"))
    calls = parquet.types["model_calls"]
    assert [calls[name] for name in ("input", "cost_usd", "inherited", "occurred_at", "model")] == [
        "BIGINT",
        "DOUBLE",
        "BOOLEAN",
        "TIMESTAMP WITH TIME ZONE",
        "VARCHAR",
    ]
    manifest = json.loads((out / "_tracekeep/manifest.json").read_text())
    assert {out / each["path"] for each in manifest["files"]} == set(out.rglob("*.parquet"))
    if os.name == "posix":
        assert {path.stat().st_mode & 0o077 for path in (out, *out.rglob("*.parquet"))} == {0}


def test_an_empty_relation_still_has_its_columns(synced, out):
    synced(Pi(1).turn("a", "b")).export(to=out, format="parquet")
    parquet = Parquet(out)
    assert rows(parquet, "SELECT * FROM trace_edges") == []
    assert list(parquet.types["trace_edges"]) == ["record_id", "upstream_record_id", "kind"]


def test_chosen_sessions_come_with_their_own_rows_alone(traces, history, out):
    parent, helper, _, codex, _ = traces
    for arguments, options, expected in [
        ([parent.id], {}, [parent, helper]),
        ([parent.id], {"subagents": False}, [parent]),
        ([], {"runtime": "codex"}, [codex]),
    ]:
        history.export(*arguments, to=out, format="parquet", **options)
        parquet = Parquet(out)
        assert set(column(parquet, "SELECT native_id FROM sessions")) == {t.id for t in expected}
        assert one(parquet, "SELECT count(*) FROM records") == sum(len(t.lines) for t in expected)
        assert "odds" not in all_values(out)
    with pytest.raises(NotFoundError):
        history.export(to=out, format="parquet", project="nowhere")


def test_credentials_are_masked_as_in_any_answer(leaky, leaks, history, masked, out):
    history.export(to=out, format="parquet", masked=False)
    assert leaky.token in all_values(out)
    history.export(to=out, format="parquet")
    assert leaks(all_values(out)) == []
    assert_same(out, masked)
    with pytest.raises(InvalidInputError, match="masked"):
        masked.export(to=out, format="parquet", masked=False)


_PIECES = [
    credentials.github_token(),
    credentials.aws_key_id(),
    credentials.jwt(),
    "hunter2Xq91zk",
    *credentials.private_key(2).splitlines(),
    "password",
    "--password",
    "Authorization",
    "Bearer",
    "mysql -p",
    "https://ann:",
    "@host/",
    "=",
    ": ",
    " ",
    "\n",
    '"',
    "'",
    "\\",
    "\\n",
    "\x1b[31m",
    "é",
    "x",
]


def test_screening_lets_nothing_by_that_masking_would_catch(synced, masked, out):
    chance = random.Random(0)

    def text():
        return "".join(chance.choices(_PIECES, k=chance.randrange(5)))

    def value(depth=0):
        members = range(chance.randrange(4))
        kind = chance.randrange(3) if depth < 2 else 0
        if kind == 0:
            return text()
        return (
            [value(depth + 1) for _ in members]
            if kind == 1
            else {text(): value(depth + 1) for _ in members}
        )

    traces = [
        Claude(n).ask(text()).run(text(), text()).use("Tool", text(), value=value())
        for n in range(300)
    ]
    synced(*traces).export(to=out, format="parquet")
    query = "SELECT text, semantic, programs, files FROM items ORDER BY item_id"
    pairs = list(zip(rows(Parquet(out), query), rows(masked, query), strict=True))
    assert sum("[masked:" in str(answered) for _, answered in pairs) > 300
    assert [pair for pair in pairs if pair[0] != pair[1]] == []


@made_up_and_real
def test_whole_histories_are_masked_as_in_any_answer(real, history, masked, home, out):
    make_history(home)
    history.sync(RECORDED if real else home)
    history.export(to=out, format="parquet")
    assert_same(out, masked)


def test_without_text_no_planted_string_is_left(synced, cli, out):
    word = "zqplanted"
    claude = Claude(1, cwd=f"/{word}")
    claude.model = f"claude-sonnet-4-5-{word}"
    claude.turn(word, word, f"{word} {word}.txt", word).use(word, word, file_path=word, **{word: 1})
    child = claude.delegate(word, word, agent_id=word)
    claude.note("custom-title", customTitle=word).note(word)
    codex, pi, gemini = (kind(1, cwd=f"/{word}") for kind in (Codex, Pi, Gemini))
    codex.id = codex.model = word
    for trace in (codex, pi, gemini):
        trace.turn(word, word, word, word)
    gemini.message(word, word)
    pi.lines.append(
        {
            "type": "custom_message",
            "id": "c1",
            "parentId": pi.lines[-1]["id"],
            "customType": word,
            "content": word,
        }
    )
    with Ledger() as ledger:
        cycle = ledger.cycle(word, word)
        cycle.thinking(
            word,
            model_invocation={
                "provider": word,
                "model_name": word,
                "tokens_in": 1,
                "tokens_out": 1,
            },
        )
        cycle.acting(f"{word}.{word}", word)
    history = synced(claude, child, codex, pi, gemini)
    history.set_metadata(claude.id, json.dumps({word: word}))
    assert any(word in rule for rule in column(history, "SELECT rule FROM items"))
    cli("export", "-f", "parquet", "-o", out)
    assert word in all_values(out)
    assert "All text is left out" in cli("export", "-f", "parquet", "-o", out, "--no-text").stdout
    assert word not in all_values(out)
    parquet = Parquet(out)
    for totals in (
        "SELECT count(*), sum(input), sum(output), round(sum(cost_usd), 6) FROM model_calls",
        "SELECT role, count(*) FROM items GROUP BY role ORDER BY role",
        "SELECT sum(full_bytes), sum(estimated_tokens) FROM blobs",
    ):
        assert rows(parquet, totals) == rows(history, totals)
    assert {"claude-sonnet-4-5", None} <= set(column(parquet, "SELECT model FROM model_calls"))


def test_a_second_export_replaces_our_files_and_no_others(traces, history, masked, synced, out):
    theirs = [
        out / "notes.txt",
        out / "items/README.md",
        out / "items/tracekeep-mine.parquet.bak",
        out / "mine/a.parquet",
    ]
    history.export(to=out, format="parquet")
    for path in theirs:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    synced(Pi(7).turn("more", "rows")).export(to=out, format="parquet")
    assert_same(out, masked)
    (stranger := out / "items/part-0.parquet").write_text("mine")
    history.export(to=out, format="parquet")
    assert {path.read_text() for path in (*theirs, stranger)} == {"mine"}


def test_no_export_replaces_the_rows_of_another_data_folder(traces, history, out, tmp_path):
    history.export(to=out, format="parquet")
    shutil.copytree(out / "items", tmp_path / "gathered/items")
    before = files_under(out), files_under(tmp_path / "gathered")
    with History(tmp_path / "colleague") as other:
        other.sync()
        with pytest.raises(InvalidInputError, match="another data folder"):
            other.export(to=out, format="parquet")
    with pytest.raises(InvalidInputError, match="copied from other results"):
        history.export(to=tmp_path / "gathered", format="parquet")
    assert (files_under(out), files_under(tmp_path / "gathered")) == before
    history.rebuild()
    history.export(to=out, format="parquet")


def test_a_failed_export_leaves_the_last_one_whole(traces, history, out, monkeypatch):
    history.export(to=out, format="parquet")
    before, add = files_under(out), writer.RelationWriter.add

    def fill_the_disk(self, row):
        if "tool.output" in row:
            raise OSError("No space left on device")
        add(self, row)

    monkeypatch.setattr(writer.RelationWriter, "add", fill_the_disk)
    with pytest.raises(StoreError, match="No space left"):
        history.export(to=out, format="parquet")
    after = files_under(out)
    assert [path.name for path in before | after if before.get(path) != after.get(path)] == [
        "claim.json"
    ]


def test_of_two_exports_at_once_the_later_stands(traces, history, masked, out, monkeypatch):
    write = exporting.write_relations

    def overtaken(*arguments):
        monkeypatch.setattr(exporting, "write_relations", write)
        history.export(to=out, format="parquet")
        return write(*arguments)

    monkeypatch.setattr(exporting, "write_relations", overtaken)
    with pytest.raises(BusyError, match="taken"):
        history.export(to=out, format="parquet", masked=False)
    assert_same(out, masked)


def test_a_large_relation_is_cut_into_groups_and_files(traces, history, out, monkeypatch):
    for name, value in (("GROUP_BYTES", 1), ("_WAITING_ROWS", 10), ("_FILE_BYTES", 4000)):
        monkeypatch.setattr(writer, name, value)
    history.export(to=out, format="parquet", masked=False)
    assert len(list(out.glob("items/*"))) > 1
    assert_same(out, history)


def test_memory_does_not_grow_with_the_number_of_huge_texts(synced, out):
    program = """if True:
        import sys, tracemalloc, pyarrow, tracekeep
        tracemalloc.start()
        tracekeep.History().export(to=sys.argv[1], format="parquet")
        print(tracemalloc.get_traced_memory()[1] + pyarrow.default_memory_pool().max_memory())"""
    trace, text = Claude(1).ask("go"), ("-" * 999 + "\n") * 4000
    for _ in range(60):
        trace.run("cat log", text)
    synced(trace)
    peak = int(subprocess.check_output([sys.executable, "-c", program, out]))
    assert one(Parquet(out), "SELECT count(*) FROM blobs WHERE length(text) = 4000000") == 60
    assert peak < 150 << 20  # Both relations' texts are 480 MB.


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["-f", "parquet"], 2, "give --output"),
        (["--all", "--no-text"], 2, "needs --format parquet"),
        (["--all", "-o", "all.parquet"], 1, "folder of relations"),
        (["-f", "parquet", "-o", "file"], 1, "cannot use"),
        (["-f", "parquet", "-o", "nowhere://ann:hunter2@bucket/x"], 1, "cannot use nowhere://"),
        (["-f", "parquet", "-o", "s3://ann:/hunter2@bucket/x"], 1, "percent-encode"),
        (["-f", "parquet", "-o", "s3://ann:12/hunter2@bucket/x"], 1, "percent-encode"),
        (["-f", "parquet", "-o", "s3:/ann:hunter2@bucket/x"], 1, "begins with s3://"),
        (["-f", "parquet", "-o", "nowhere://ann:hunter2@bucket/\udcff"], 1, "not UTF-8"),
        (["--all", "-o", "s3://ann:hunter2@bucket/all.md"], 1, "only the format parquet"),
        (["--all", "-o", "s3://ann:hunter2@bucket/x/"], 1, "only the format parquet"),
    ],
)
def test_misuse_is_named(arguments, code, message, synced, cli, tmp_path, monkeypatch):
    synced(Pi(1).turn("a", "b"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text("mine")
    said = cli("export", *arguments, code=code).stderr
    assert message in said and "hunter2" not in said
    assert (tmp_path / "file").read_text() == "mine"
