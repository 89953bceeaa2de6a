"""A secret goes however it is spelled and wherever it stands, and stays out."""

import base64
import json
import random
import shutil
import textwrap
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

import pytest
from builders import Claude, ClaudeStream, Codex, Gemini, OpenCode, Pi
from support import credentials, damage, planted
from support.invariants import check_invariants
from support.queries import column, timeline
from support.remains import files_holding
from support.syntaxes import cases, samples

from tracekeep import History, StoreError
from tracekeep.evidence import journal
from tracekeep.evidence.store import Evidence
from tracekeep.evidence.tombstones import EVERYWHERE, from_format_1
from tracekeep.ledger import Ledger, LedgerAdmin

TOKEN = credentials.github_token()
PASSWORD = "tr0ub&dor/?"
KEY = credentials.private_key()


def in_base64(text, before="", encode=base64.b64encode):
    return encode(f"{before}{text}?>?~".encode()).decode()


def coloured(text):
    return f"{text[:3]}\x1b[01;31m\x1b[K{text[3:7]}\x1b[m\x1b[K{text[7:]}"


def numbered(text, form):
    return "\n".join(form.format(*each) for each in enumerate(text.splitlines(), 8))


SPELLINGS = {
    "plain": lambda text: text,
    "coloured": coloured,
    "reset by tput": lambda text: f"{text[:5]}\x1b(B\x1b[m\x1b[38:5:1m{text[5:]}",
    "in a link": lambda text: f"{text[:5]}\x1b]8;;http://h/a\x07{text[5:]}\x1b]8;;\x1b\\",
    "as a link": lambda text: f"\x1b]8;;http://h/{quote(text, safe='')}\x1b\\h\x1b]8;;\x07",
    "base64": in_base64,
    "base64 after one byte": lambda text: in_base64(text, "a"),
    "base64 after two": lambda text: in_base64(text, "a:"),
    "base64 for URLs": lambda text: in_base64(text, "~~~?", base64.urlsafe_b64encode),
    "base64 wrapped": lambda text: "\r\n".join(textwrap.wrap(in_base64(text, "user:"), 10)),
    "base64 of JSON": lambda text: in_base64(json.dumps({"key": text})),
    "in a URL": lambda text: f"https://h/?k={quote(text, safe='')}&x=1",
    "all percent": lambda text: "".join(f"%{byte:02x}" for byte in text.encode()),
    "percent twice": lambda text: quote(quote(text, safe="")),
    "JSON in JSON": lambda text: json.dumps(json.dumps({"key": text})),
    "all escaped": lambda text: "".join(f"\\u{ord(each):04x}" for each in text),
    "after a backslash": lambda text: f"C:\\keys\\{text}",
    "in upper case": str.upper,
    "cat -n": lambda text: numbered(text, "{:6}\t{}"),
    "arrows": lambda text: numbered(text, "{:6}→{}"),
    "bars": lambda text: numbered(text, "{:05}| {}"),
}


def texts(history, where="1"):
    return [text for _, text in timeline(history, where=where)]


def outputs(history):
    return texts(history, "role = 'tool.output'")


def showing(seed, spelled):
    trace = Claude(seed).ask("Show it")
    for number, each in enumerate(spelled):
        trace.run(f"show {number}", each)
    return trace.answer("Shown")


@pytest.mark.parametrize("secret", [TOKEN, PASSWORD, KEY, "naïve pässwörd\n2nd"], ids=range(4))
def test_every_spelling_goes_and_stays_out(secret, synced, home):
    spelled = [spell(secret) for spell in SPELLINGS.values()]
    history = synced(showing(1, [*spelled, "harmless"]))
    report = history.forget(secret=secret)
    assert (outputs(history), len(report.records), report.failed) == (
        ["harmless"],
        len(spelled),
        [],
    )
    path = showing(2, [*spelled, "also harmless"]).write(home)
    (kept_out,) = history.sync().kept_out
    assert (kept_out.path, kept_out.reason, kept_out.lines) == (str(path), "secret", len(spelled))
    assert outputs(history) == ["harmless", "also harmless"]
    assert not any(files_holding(history.folder, each[-12:-4]) for each in (secret, spelled[2]))
    assert history.audit().ok


@pytest.mark.parametrize("seed", range(4))
def test_no_random_secret_is_left_and_no_near_miss_goes(seed, synced, home):
    rng = random.Random(seed)
    alphabet = credentials.ALPHANUMERIC + "nrtu0123456789" + '-_/+=.:@&\\%" é'
    secrets = [f"k{''.join(rng.choices(alphabet, k=rng.randint(8, 50)))}X" for _ in range(3)]
    secrets += [credentials.noise(rng.randint(8, 40), seed, "0123456789abcdef")]

    def near(secret):
        at = len(secret) // 2
        return secret[:at] + "Qq" + secret[at:]

    def traces(first):
        lines = [
            (spell(each), spell(near(each)))
            for each in secrets
            for spell in rng.sample([*SPELLINGS.values()], 6)
        ]
        runtime = rng.choice([Claude, Codex, Pi])
        trace = runtime(first).ask("Go")
        for number, (held, other) in enumerate(lines):
            trace.run("a", f"gone {held} .").run("b", f"kept {number} {other} .")
        return trace, len(lines)

    before, count = traces(1)
    history = synced(before)
    for secret in secrets:
        assert history.forget(secret=secret).failed == []
    synced(traces(2)[0])
    assert [text[:4] for text in outputs(history)] == ["kept"] * 2 * count


def test_whatever_secrets_lists_can_be_forgotten(synced, cli):
    other = credentials.github_token(1)
    spelled = [numbered(KEY, "{:6}→{}"), KEY, coloured(TOKEN), in_base64(f"GITHUB_TOKEN={other} ")]
    history = synced(showing(1, spelled))
    assert len(history.secrets().secrets) >= 3
    forget_all_that_is_listed(history, cli)
    assert outputs(history) == []


def forget_all_that_is_listed(history, cli):
    """Return how many were. Forgetting one may take others along, or leave part of another."""
    count = 0
    while listed := history.secrets().secrets:
        revealed = cli("secrets", listed[0].id, "--reveal").stdout_bytes
        assert "Forgot" in cli("forget", "--secret", "--yes", input=revealed).stdout
        assert listed[0].id not in {each.id for each in history.secrets().secrets}
        count += 1
    return count


@pytest.mark.parametrize("seed", range(2))
def test_whatever_secrets_lists_in_any_syntax_can_be_forgotten(seed, synced, cli):
    rng = random.Random(seed)
    generators = credentials.TOKENS | credentials.PASSWORDS
    syntaxes = rng.sample(cases("passwords") + cases("secrets"), 20)
    shown = rng.sample(list(samples(syntaxes, generators, rounds=1, seed=seed)), 20)
    history = synced(showing(1, ["harmless", *map("".join, shown)]))
    places = {at.record_id for each in history.secrets().secrets for at in each.occurrences}
    assert forget_all_that_is_listed(history, cli) >= 15
    assert len(outputs(history)) == 1 + len(shown) - len(places)
    assert "harmless" in outputs(history) and history.audit().ok


def test_whatever_secrets_lists_in_any_field_of_any_runtime_can_be_forgotten(synced, cli):
    """Some are in the names of models, tools and folders."""
    families = planted.families(1)
    history = synced(*(member for family in families for member in family.members))
    listed = {each.value for each in history.secrets(reveal=True).secrets}
    assert len(listed) >= 2 * len(families)
    for value in sorted(listed):
        cli("forget", "--secret", "--yes", input=value)
    assert not any(files_holding(history.folder, value) for value in listed)
    assert history.secrets().secrets == [] and history.audit().ok


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize(
    ("shown", "inner"),
    [
        (encoded(f"token: {TOKEN}"), TOKEN),
        (coloured(encoded(f"token: {TOKEN}")), TOKEN),
        (json.dumps(encoded(f"??? token: {TOKEN} ")).replace("/", "\\/"), TOKEN),
        (f"Authorization: Basic {encoded('bob:Tr0ub:4dor9')}", "Tr0ub:4dor9"),
        (f"kind: Secret\ndata:\n  password: {encoded('Tr0ub4dorXy9')}", "Tr0ub4dorXy9"),
    ],
    ids=["plain", "coloured", "escaped", "HTTP", "Kubernetes"],
)
def test_a_credential_that_was_found_in_base64_stays_out_plainly_too(shown, inner, synced):
    history = synced(showing(1, [shown, f"saw {inner}"]))
    history.forget(secret=max((s.value for s in history.secrets(reveal=True).secrets), key=len))
    assert outputs(synced(showing(2, [f"export T={inner}", "bob"]))) == ["bob"]


def test_a_common_word_in_place_of_a_password_is_not_forgotten_with_its_base64(synced):
    header = encoded("1971800d4d82861d:api_token")
    history = synced(showing(1, [header, "set api_token"]))
    history.forget(secret=header)
    assert outputs(history) == ["set api_token"]


@pytest.mark.parametrize("form", ["conf.yml:{}:{}", "etc/my-app.yml-{}-{}"])
def test_a_secret_of_several_lines_goes_as_grep_prints_it(form, synced):
    secret = "user: bob\npass: Tr0ub4dor\nhost: db9.internal"
    synced(showing(1, [numbered(secret, form)])).forget(secret=secret)
    assert outputs(synced(showing(2, [numbered(secret, form), "user: bob"]))) == ["user: bob"]


@pytest.mark.parametrize("text", ["codes\n905113\talice", "codes\n905113:bob", "at\n905113. Go"])
def test_a_secret_that_looks_like_a_line_number_goes(text, synced):
    synced(showing(1, [text])).forget(secret="905113")
    assert outputs(synced(showing(2, [text]))) == []


@pytest.mark.parametrize(
    ("written", "given"),
    [
        ("Секретныйпароль", "секретныйпароль"),
        ("İstanbul2024", "istanbul2024"),
        ("Müller-Straße7", "muller-straße7"),
        ("Grüße-Aus-KÖLN-2024", "grüße-aus-köln-2024"),
        ("matkhau2024", "MậtKhẩu2024"),
    ],
)
def test_it_goes_whatever_its_case_and_accents(written, given, synced):
    history = synced(showing(1, [written]))
    assert len(history.search(given).hits) == 1
    assert history.forget(secret=given).failed == []
    assert outputs(synced(showing(2, [written]))) == []


def test_a_key_goes_where_only_some_of_its_lines_stand(synced):
    lines = KEY.splitlines()
    other = "\n".join([lines[0], credentials.noise(64, "other"), lines[-1]])
    partial = [f"id_rsa:3:{lines[2]}", "\n".join(lines[:3]), numbered(KEY, "a.pem-{}-+{}")]
    history = synced(showing(1, [*partial, other]))
    history.forget(secret=KEY)
    assert outputs(synced(showing(2, partial))) == [other]


def test_base64_within_base64_goes(synced):
    config = json.dumps({"auth": in_base64(TOKEN, "user:")})
    history = synced(showing(1, [in_base64(config)]))
    history.forget(secret=TOKEN)
    assert outputs(synced(showing(2, [in_base64(config, "x")]))) == []


def streamed(trace, text):
    for start in range(0, len(text), 7):
        delta = {"type": "text_delta", "text": text[start : start + 7]}
        yield trace.event("stream_event", event={"type": "content_block_delta", "delta": delta})


def test_a_secret_that_was_streamed_in_pieces_goes_and_stays_out(history, tmp_path):
    said, path = f"Your token is {TOKEN} as of today", tmp_path / "runs"
    first = ClaudeStream(1).ask("")
    list(streamed(first, said))
    first.answer(said).write(path)
    history.sync(path)
    assert len(history.forget(secret=TOKEN).records) == 6 + 2
    for trace in streamed(ClaudeStream(2).ask(""), said):  # A sync for each piece.
        trace.write(path)
        history.sync(path)
    assert not any(files_holding(history.folder, TOKEN[at : at + 7]) for at in range(0, 35, 7))
    assert files_holding(history.folder, "Your to") and history.audit().ok


def test_a_secret_that_a_reader_joins_goes(synced, home):
    parts = [{"text": TOKEN[:9]}, {"text": TOKEN[9:]}]
    typed = ({"type": "text", **part} for part in parts)
    document = Gemini(3).message("user", parts)
    path = (home / document.place()).with_suffix(".json")
    Gemini(1).message("user", parts).answer("Seen").write(home)
    path.write_bytes(document.document())
    history = synced(OpenCode(2).message("user", *typed).answer("Seen"))
    assert len(history.search(TOKEN).hits) > 0
    assert history.forget(secret=TOKEN).failed == []
    assert texts(synced(Gemini(4).message("user", parts).answer("Seen"))) == ["Seen"] * 3
    assert files_holding(history.folder, TOKEN[9:]) == set()


def test_it_stays_out_of_forks_subagents_side_files_and_imports(synced, home, tmp_path, cli):
    parent = Claude(1).turn(f"Use {TOKEN}", "Yes")
    history = synced(parent)
    history.forget(secret=TOKEN)
    child = parent.delegate(f"Try {TOKEN}", "Works").answer("Tried")
    side = parent.write(home).with_suffix("") / "tool-results" / "a.txt"
    side.parent.mkdir(parents=True)
    side.write_text("filler\n" * 300_000 + TOKEN)
    for trace in (child, parent.fork(2).turn("Go on", "On"), OpenCode(3).turn(TOKEN, "Row")):
        trace.write(home)
    Pi(4).write(home).write_bytes(Pi(4).turn("Half", TOKEN + " and more").data()[:-9])
    result = cli("sync")
    assert "kept what was forgotten out of 6 files" in result.stdout
    assert "1 line with a forgotten secret" in result.stderr and TOKEN not in result.output
    with History(tmp_path / "other") as other:
        other.sync(Pi(5).turn(TOKEN, "Theirs").write(tmp_path / "theirs"))
        other.set_metadata(Pi(5).id, json.dumps(TOKEN))
    assert history.import_archive(tmp_path / "other", origin="ada").kept_out == 1
    assert files_holding(history.folder, TOKEN[4:]) == set()
    assert {"Tried", "On", "Row", "Half", "Theirs"} <= set(texts(history))
    assert history.audit().ok and history.sync().kept_out == []


def test_what_is_kept_out_is_never_written(synced, monkeypatch):
    history = synced(Pi(1).turn("Go", "Done"))
    history.forget(secret=TOKEN)
    image = in_base64(TOKEN, credentials.noise(30_000))
    monkeypatch.setattr("tracekeep.sync.scrub.rewrite", lambda _: pytest.fail("it was written"))
    assert texts(synced(Pi(2).turn(TOKEN, "One").turn(image, "Two"))) == [
        "Go",
        "Done",
        "One",
        "Two",
    ]
    assert files_holding(history.folder, image[:40]) == set()


def test_a_short_secret_is_kept_out_only_as_a_word(synced):
    history = synced(Pi(1).turn("The PIN is 4711", "Noted"))
    history.forget(secret="4711")
    synced(Pi(2).turn("PIN:\n4711", "Build a4711b took 147113 ms"))
    assert texts(history) == ["Noted", "Build a4711b took 147113 ms"]


@pytest.mark.parametrize("secret", ["s3cr3t", "hunter2"])
def test_a_short_secret_goes_from_base64_too(secret, synced):
    spelled = [in_base64(secret, before) for before in ("", "a", "a:")]
    synced(showing(1, spelled)).forget(secret=secret)
    assert outputs(synced(showing(2, spelled))) == []


def test_a_secret_of_a_few_words_needs_its_punctuation(synced):
    history = synced(Pi(1).turn("Use Admin-Password", "The admin password is set"))
    report = history.forget(secret="admin-password")
    assert [each.record_id for each in report.similar_records] == [3]
    assert texts(history) == ["The admin password is set"]


def test_a_short_secret_renames_nothing_that_has_it_within_a_word(synced, home):
    earlier, later = Pi(1, "/work/a8fe3b").turn("One", "1"), Claude(2).turn("Two", "2")
    assert "8fe3" in later.id
    history = synced(earlier)
    assert history.forget(secret="8fe3").failed == []
    Pi(3).write(home).write_bytes(Pi(3).turn("Three", "Build a8fe3b took long").data()[:-9])
    later.write(home)
    assert history.sync().kept_out == []
    assert history.session(later.id).native_id == later.id
    assert not any("forgotten-" in each for each in column(history, "SELECT locator FROM sources"))


def test_seals_are_no_match_for_a_secret(synced):
    history = synced(Pi(1).turn("Go", "Done"))
    with Evidence(history.folder) as evidence:
        root = journal.entries(evidence)[0].data["root"]
    for secret in (root[10:14], "Leaves", "records", "root", "seals", "lines"):
        report = history.forget(secret=secret)
        assert (report.ledger_records, report.failed) == ([], []), secret
    assert history.audit().ok


def test_a_secret_that_matches_nothing_is_kept_out_once_confirmed(synced, cli, monkeypatch):
    synced(Pi(1).turn("Go", "Done"))
    assert "--yes" in cli("forget", "--secret", input=TOKEN, code=1).stderr
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda _: True)
    assert "Checked" in cli("forget", "--secret", input=f"{TOKEN}\ny\n").stdout
    assert texts(synced(Pi(2).turn(TOKEN, "Later"))) == ["Go", "Done", "Later"]


def test_it_says_that_model_calls_leave_the_totals(synced):
    history = synced(Claude(1).turn("One", "1").turn("The key?", TOKEN))
    assert history.forget(secret=TOKEN).model_calls == 1 == history.usage().total.calls


def test_a_backups_name_does_not_bring_it_back(synced, tmp_path):
    history = synced(Pi(1).turn("Go", "Done"))
    history.forget(secret=TOKEN)
    history.backup(tmp_path / f"backup-{TOKEN}")
    assert files_holding(history.folder, TOKEN) == set()
    assert "forgotten-" in history.status().last_backup.folder


def test_many_secrets_keep_nothing_else_out(synced):
    history = synced(Pi(1).turn("Go", "Done"))
    for seed in range(5):
        history.forget(secret=credentials.github_token(seed))
    tokens = [credentials.github_token(seed) for seed in range(5, 300)]
    image = base64.b64encode(random.Random(1).randbytes(1 << 20)).decode()
    assert len(outputs(synced(showing(2, [*tokens, image])))) == len(tokens) + 1


def test_a_secret_in_paths_goes_and_their_files_are_still_followed(history, home, tmp_path, cli):
    root = tmp_path / f"traces-{TOKEN}"
    trace, working = Pi(1).turn("One", "1"), Claude(2, f"/work/{TOKEN}").turn("In it", "Yes")
    root.mkdir()
    (path := root / f"run-{TOKEN}.jsonl").write_bytes(Pi(3).turn("Displaced", "Yes").data())
    working.write(home)
    Pi(4).turn("Sealed beside it", "Yes").write(home)
    history.sync(root, home)
    path.write_bytes(trace.data())
    history.sync()
    history.accept(all=True)
    history.backup(before := tmp_path / f"backup-{TOKEN}")
    ids = column(history, "SELECT record_id FROM records")
    result = cli("forget", "--secret", "--yes", input=TOKEN)
    assert "the secret in these paths" in result.stdout and "Checked" in result.stdout
    assert column(history, "SELECT record_id FROM records") == ids
    path.write_bytes(trace.turn("Two", "2").data())
    assert history.freshness().behind
    (root / f"new-{TOKEN}.jsonl").write_bytes(Pi(5).turn("New", "Yes").data())
    report = history.sync()
    assert (report.appended, report.new, report.missing) == (1, 1, 0)
    assert history.import_archive(before).sources == 0
    assert (history.sync().records, history.freshness().behind) == (0, False)
    assert [text for _, text in timeline(history, trace)] == ["One", "1", "Two", "2"]
    assert files_holding(history.folder, TOKEN[4:]) == set()
    assert TOKEN[4:] not in result.output + cli("status").output + cli("sync", "--json").output
    assert history.audit().ok and not history.session(trace.id).missing
    for each in (trace, Pi(4)):
        key = history.prove(each.id, tmp_path / "proof").key
        cli("verify", tmp_path / "proof", "--key", key)
    history.remove_folder(root)
    assert history.status().folders == [str(home)]


def test_a_sessions_id_can_be_the_secret(synced):
    trace = Pi(1).turn("One", "1")
    history = synced(trace)
    assert history.forget(secret=trace.id).failed == []
    assert texts(synced(trace.turn("Two", "2"))) == ["One", "1", "Two", "2"]
    assert files_holding(history.folder, trace.id) == set() and history.audit().ok


def test_it_goes_from_the_ledger_in_any_spelling(synced):
    history = synced(Pi(1).turn("Go", "Done"))
    with Ledger(history.folder) as ledger, ledger.cycle("ada", "c1") as cycle:
        for text in (coloured(TOKEN), in_base64(TOKEN, "x" * 9000), "harmless"):
            cycle.thinking(text)
    report = history.forget(secret=TOKEN)
    assert (len(report.ledger_records) + len(report.ledger_content), report.failed) == (2, [])
    with LedgerAdmin(history.folder) as admin:
        assert admin.find(TOKEN).content == [] != admin.find("harmless").content


def test_what_is_left_is_named(synced, cli):
    history = synced(Pi(1).turn(TOKEN, "Done"))
    with Ledger(history.folder) as ledger, ledger.cycle("ada", f"run-{TOKEN}") as cycle:
        cycle.thinking("harmless")
    (history.folder / "notes.txt").write_text(in_base64(TOKEN))
    left = {Path(each.path).name for each in history.forget(secret=TOKEN).failed}
    assert left == {"ledger.db", "index.db", "notes.txt"}
    result = cli("forget", "--secret", "--yes", input=TOKEN, code=1)
    assert "a cycle's id" in result.stderr and "Checked" not in result.stdout


def test_a_damaged_copy_of_the_archive_fails_any_forget(synced, cli):
    trace = Pi(1).turn("Go", "Done")
    history = synced(trace)
    (history.folder / "evidence.db.20260101-000000.damaged").write_bytes(b"anything")
    assert ".damaged" in cli("forget", trace.id, "--yes", code=1).stderr
    assert texts(history) == []


def test_a_damaged_ledger_does_not_keep_it_in_the_archive(synced, cli):
    trace = Pi(2).turn("Other", "Gone")
    history = synced(Pi(1).turn(TOKEN, "Done"), trace)
    ledger = history.folder / "ledger.db"
    damage.zero_page(ledger, damage.pages_of(ledger, "entries")[0])
    assert "ledger.db" in cli("forget", "--secret", "--yes", input=TOKEN, code=1).stderr
    assert "ledger.db" in cli("forget", trace.id, "--yes", code=1).stderr
    assert texts(history) == ["Done"]


def test_it_goes_from_what_only_the_index_has_and_is_not_mended_back(synced, home, tmp_path):
    trace = Pi(1).turn(TOKEN, "Done")
    history = synced(trace, Pi(2).turn("Other", "Stays"))
    history.backup(tmp_path / "before")
    (home / trace.place()).unlink()
    damage.flip_frame(history.folder, trace.id)
    report = history.forget(secret=TOKEN)
    assert ([each.native_id for each in report.damaged_sessions], report.failed) == ([trace.id], [])
    assert files_holding(history.folder, TOKEN) == set()
    assert history.import_archive(tmp_path / "before").failed == []
    assert sorted(texts(history)) == ["Done", "Other", "Stays"]
    assert files_holding(history.folder, TOKEN) == set()
    check_invariants(history)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_what_the_first_release_forgot_stays_out_of_all_lines(is_damaged, history, home):
    shutil.copytree(Path(__file__).parents[1] / "formats" / "0.1.0" / "data", history.folder)
    if is_damaged:
        archive = history.folder / "evidence.db"
        damage.zero_page(archive, damage.pages_of(archive, "frames_by_source")[0])
    trace = Pi(1, start=datetime(2027, 1, 1, tzinfo=UTC)).turn("erased-passphrase", "Again")
    trace.write(home)
    Claude("forgotten").turn("A forgotten request.", "Gone.").write(home)
    assert sorted(each.reason for each in history.sync().kept_out) == ["secret", "session"]
    assert files_holding(history.folder, "erased-passphrase") == set()


def test_the_first_releases_secrets_are_told_from_its_ids():
    def rows(table, *_):
        starts = [b'"u', b'{"', b"{\\", b'\\"', b"gh"]
        return [(1, each, 20, b"", each) for each in starts] if table == "erased_texts" else []

    everywhere = from_format_1(rows)[EVERYWHERE].format_1_secrets
    assert {each.anchor for each in everywhere} == {b"{\\", b'\\"', b"gh"}


def test_nothing_is_erased_without_room_to_finish(synced, monkeypatch):
    history = synced(Pi(1).turn(TOKEN, "Done"))
    usage = shutil.disk_usage(history.folder)
    size = (history.folder / "evidence.db").stat().st_size
    monkeypatch.setenv("SQLITE_TMPDIR", str(history.folder.parent))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=size * 3 // 2))
    with pytest.raises(StoreError, match=r"nothing was erased.* needs .* free"):
        history.forget(secret=TOKEN)
    with pytest.raises(StoreError, match="nothing was erased"):  # However much is to go.
        history.forget(project="shop")
    assert len(history.forget(secret=TOKEN, dry_run=True).records) == 1
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=size * 3))
    assert len(history.forget(secret=TOKEN).records) == 1


def test_it_stays_out_of_a_sync_with_workers_and_of_a_huge_record(synced, home):
    history = synced(Pi(0).turn("Go", "Done"))
    history.forget(secret=TOKEN)
    trace = Claude(1).turn("Go", "Done")
    side = trace.write(home).with_suffix("") / "tool-results" / "a.txt"
    side.parent.mkdir(parents=True)
    side.write_bytes(random.Random(1).randbytes(34 << 20) + TOKEN.encode())
    for seed in range(1, 4):
        Pi(seed).turn(TOKEN if seed == 2 else "Go", "Done").write(home)
    assert [(each.reason, each.lines) for each in history.sync().kept_out] == [("secret", 1)] * 2
    assert (history.folder / "evidence.db").stat().st_size < 4 << 20
    assert files_holding(history.folder, TOKEN) == set() and history.audit().ok


def test_it_goes_from_the_index_of_a_session_that_the_archive_has_lost(synced, home):
    lost = Pi(1).turn(TOKEN, "Done")
    history = synced(lost, Pi(2).turn("Other", "Stays"))
    (home / lost.place()).unlink()
    for table in ("generations", "spare_generations"):
        statement = f"DELETE FROM {table} WHERE source_id = 1"
        damage.with_plain_sqlite(history.folder / "evidence.db", statement)
    history.sync()
    assert len(history.search(TOKEN).hits) == 1
    (left,) = history.forget(secret=TOKEN).failed
    Path(left.path).unlink()
    assert (left.path.endswith(".damaged"), texts(history)) == (True, ["Other", "Stays"])
    assert files_holding(history.folder, TOKEN) == set()
