"""Search from memory: what is close, in which order, and what a masked search keeps to itself."""

import json
import random

import pytest
from builders import Claude, Pi
from support.remains import files_holding

from tracekeep import History, InvalidInputError
from tracekeep.query.connection import IndexReader
from tracekeep.query.scope import Scope
from tracekeep.query.search.hits import search

COMMIT = "9fceb02d0ae598e95dc970b74767f19372d61af8"


def shown(result):
    return [(hit.match, hit.snippet) for hit in result.hits]


def first_session(history, query, **options):
    return history.search(query, **options).sessions[0].native_id


def titled(trace, title):
    return trace.note("ai-title", aiTitle=title)


@pytest.fixture
def others():
    topics = ("invoices", "login page", "release notes", "flaky build")
    return [Pi(n).turn(f"Look at the {t}", f"The {t} were fixed") for n, t in enumerate(topics, 10)]


def test_a_question_finds_the_loop_that_has_its_words_in_other_forms(synced, others, cli):
    wanted = Pi(1).turn("The uploader hangs", "It retried without a deadline.")
    history = synced(wanted, *others)
    result = history.search("why was the upload hanging and retrying?")
    assert (shown(result), result.weak) == ([("close", "The uploader hangs")], False)
    (hit,) = result.hits
    assert [hit.snippet[start:end] for start, end in hit.marks] == ["uploader", "hangs"]
    assert history.search("why was the upload hanging and retrying?", exact=True).hits == []
    assert "close" in cli("search", "hanging upload").stdout
    assert json.loads(cli("search", "--exact", "--json", "hanging upload").stdout)["hits"] == []
    with pytest.raises(InvalidInputError, match="choose one"):
        history.search("upload", exact=True, regex=True)


def test_a_page_with_little_of_the_query_is_weak(synced, others, cli):
    assert synced(*others).search("kafka consumer lag in invoices").weak
    assert "weak" in cli("search", "kafka consumer lag in invoices").stderr
    assert "weak" not in cli("search", "invoices").stderr


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("pagiantion", "Add pagination"),
        ("bagination", "Add pagination"),
        ("pagina", "Add pagination"),
        ("colours", "Change the color"),
        ("dry-run", "Try a dryrun"),
        ("refreshTokenCache", "Clear the refresh token cache"),
        ("load_user_profiles", "See loadUserProfile"),
        ("src/billing/tax/rates.py", "Open billing/tax/rates.py"),
        ("миграцию", "Запусти миграции"),
        ("数据库连接为什么失败", "连接数据库失败了"),
        (COMMIT[:5], f"Revert {COMMIT}"),
        (COMMIT, f"Revert {COMMIT[:7]}"),
    ],
)
def test_what_is_nearly_remembered_is_a_close_hit(query, text, synced, others):
    history = synced(Pi(1).turn(text, "Done"), *others)
    result = history.search(query)
    assert shown(result) == [("close", text)]
    assert result.hits[0].marks


def test_another_number_or_id_is_no_match(synced):
    history = synced(Pi(1).turn(f"Ticket 48213 in job-7731-west at {COMMIT[:9]}", "Done"))
    for query in ("48214", "job-9902-east", COMMIT[:8] + "f"):
        assert history.search(query).hits == []


def test_a_pasted_line_comes_before_talk_about_its_words(synced, others):
    line = "could not open the lock file"
    log = Pi(1).turn("Go", "Done", "make", "noise " * 2000 + line)
    history = synced(log, Pi(2).turn("Open the file, could it not be the lock?", "Done"), *others)
    assert first_session(history, line) == log.id
    assert first_session(history, "opening locked files") != log.id


def test_phrases_and_operators_stay_exact(synced):
    history = synced(Pi(1).turn("red apples", "green pear"), Pi(2).turn("apples red", "an apple"))
    assert shown(history.search('"red apples"')) == [("exact", "red apples")]
    assert shown(history.search('"red apples" pears')) == [("close", "red apples")]
    assert shown(history.search("apple OR pears")) == [("exact", "an apple")]
    assert shown(history.search("apple NOT red")) == [("exact", "an apple")]
    assert history.search('"red apple"').hits == []


def test_filters_hold_for_close_hits(synced):
    shop = Pi(1).turn("Deploying now", "Done", "make deploys", "deployed")
    history = synced(shop, Pi(2, "/work/other").turn("Deployed twice", "Done"))
    assert shown(history.search("deploy", project="other")) == [("close", "Deployed twice")]
    assert shown(history.search("deploy", role="output")) == [("close", "deployed")]
    assert history.search("deploy", until="2001-01-01").hits == []


def test_an_old_session_is_found_behind_many_newer_matches(synced):
    old, new = Pi(1).turn("Cache cache: the cache is stale", "Done"), Pi(2)
    for number in range(900):
        new.turn(f"Step {number} goes on for a while, and mentions a cache in passing", "Done")
    synced(old)
    history = synced(old, new)
    assert first_session(history, "cache") == first_session(history, "stale caches") == old.id
    pages = [history.search("cache", limit=10, offset=at).hits for at in (0, 10, 20)]
    assert len({hit.item_id for page in pages for hit in page}) == 30


def test_what_runtimes_repeat_never_crowds_out_work(synced):
    rules = "Rule {}: ask why the exit of a command was so slow."
    noisy = [Claude(n).user(rules.format(n), isMeta=True).turn("Go", "Done") for n in range(2, 30)]
    work = Claude(1).turn("Exiting takes a second", "The flush was slow.")
    result = synced(work, *noisy).search("why was the exit of a command so slow")
    assert result.sessions[0].native_id == work.id
    assert {hit.role.split(".")[0] for hit in result.hits[1:]} == {"runtime"}


def test_titles_are_searched_as_they_change(synced, others):
    trace = titled(Claude(1).turn("Have a look", "Done"), "Ledger reconciliation")
    history = synced(trace, *others)
    (hit,) = history.search("reconciliation").hits
    assert (hit.snippet, hit.match, hit.in_title) == ("Ledger reconciliation", "exact", True)
    assert b"reconciliation" in history.record(hit.record_ids[0]).content
    assert shown(history.search("reconcilation ledgers")) == [("close", "Ledger reconciliation")]
    history = synced(titled(trace, "Payroll export"), *others)
    assert history.search("reconciliation").hits == []
    assert first_session(history, "payroll") == trace.id


def test_titles_are_found_though_their_sessions_open_alike(synced):
    traces = [titled(Claude(n).turn("Continue", "Done"), f"Payroll part {n}") for n in range(6)]
    assert len(synced(*traces).search("payroll").sessions) == 6


@pytest.mark.parametrize("whole_session", [False, True])
def test_a_forgotten_title_leaves_no_word_behind(whole_session, synced):
    word = "quetzalcoatlus"
    trace = titled(Claude(1).turn("Have a look", "Done"), f"About {word}")
    history = synced(trace, titled(Claude(2).turn("Go", "Done"), "Another title"))
    assert history.search(word[:-1]).hits
    history.forget(trace.id) if whole_session else history.forget(secret=word)
    assert history.search(word[:-1]).hits == []
    assert not files_holding(history.folder, word)


def test_a_masked_search_tells_no_right_guess_from_a_wrong_one(synced, others):
    password = "marmaladeQx"
    leak = Claude(1)
    leak.turn(f"Deploy with DB_PASSWORD={password}7!", "Done", "env", f"DB_PASSWORD={password}7!")
    leak.turn("And again", "Done", "env", f"db_password={password}7!")
    leak = titled(leak, f"Use {password}7!")
    history = synced(leak, Pi(2).turn("Deploy it", "Done"), *others)

    def asked(source, guess):
        queries = (
            guess,
            guess[:6],
            f"deploy {guess}7",
            f"deploying invoices {guess}",
            f"use {guess}",
        )
        results = map(source.search, queries)
        return [([(h.item_id, h.match, h.marks) for h in r.hits], r.weak) for r in results]

    right, wrong = asked(history, password), asked(history, "butterscotQx")
    assert all(one != other for one, other in zip(right, wrong, strict=True))
    with History(history.folder, masked=True) as masked:
        assert asked(masked, password) == asked(masked, "butterscotQx")


def test_another_ranking_is_fused_by_loop_and_filtered(synced, others):
    by_meaning = Pi(1, "/work/other").turn("Bills are wrong", "Done")
    history = synced(by_meaning, *others)
    (near,) = history.search("bills").hits
    db = IndexReader(history.folder)

    def fused(query, **filters):
        return shown(search(db, query, Scope(filters), limit=5, others=[[near.item_id]]))

    assert set(fused("invoice")) == {("close", "Look at the invoices"), ("close", near.snippet)}
    assert fused("invoices")[-1] == ("close", near.snippet)
    assert fused("invoice", project="shop") == [("close", "Look at the invoices")]
    assert fused('"invoice"') == []
    db.close()


@pytest.mark.parametrize("masked", [False, True])
def test_pages_neither_repeat_nor_skip_a_hit(synced, masked):
    words, chance = ["gateway", "timeout", "retry", "socket"], random.Random(1)
    traces = [Pi(number) for number in range(40)]
    for number in range(280):
        request = f"{' '.join(chance.sample(words, chance.randint(1, 2)))} {'and so ' * number}"
        chance.choice(traces).turn(request, "Done")
    with History(synced(*traces).folder, masked=masked) as history:
        query = " ".join(words)
        pages = [history.search(query, offset=offset) for offset in range(0, 300, 20)]
        paged = sorted(hit.ref for page in pages for hit in page.hits)
        assert paged == sorted(hit.ref for hit in history.search(query, limit=0).hits)
        assert [page.complete for page in pages] == [False] * 13 + [True] * 2


def test_a_secret_in_very_many_items_is_still_nowhere(synced, others):
    leak = Pi(1)
    for number in range(350):
        leak.turn(f"DB_PASSWORD=7-marmalade-Qx {number}", f"Tried 7-marmalade-Qx {number}")
    with History(synced(leak, Pi(2).turn("Marmalades", "Done"), *others).folder, masked=True) as db:
        right, wrong = (db.search(f"invoices {word}") for word in ("marmalade-Qx", "marmalade-Qy"))
        assert (shown(right), right.weak) == (shown(wrong), wrong.weak)
        assert ("close", "Marmalades") in shown(right)


def test_not_goes_by_masked_text_however_much_it_rules_out(synced):
    trace = titled(Claude(1), "Test passed")
    for number in range(200):
        trace.turn(f"Test {number} passed", "Done")
    trace.turn("This test, with DB_PASSWORD=7-passed-Qx9z, broke", "Done")
    other = titled(Claude(2).turn("It passed", "Done"), "Test plan")
    with History(synced(trace, other).folder, masked=True) as masked:
        result = masked.search("test NOT passed")
    assert sorted(hit.snippet[:9] for hit in result.hits) == ["Test plan", "This test"]
    assert result.complete
