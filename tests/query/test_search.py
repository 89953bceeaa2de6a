import json
import random
import re

import pytest
from builders import Claude, Codex, Pi

from tracekeep import InvalidInputError
from tracekeep.query.search import words

WORDS = [
    "red",
    "Reduce",
    "blue",
    "green",
    "café",
    "a.py",
    "foo-bar",
    "can't",
    "支付",
    "付款",
    "ログ",
    "한국",
]


def found(history, query, **options):
    hits = history.search(query, limit=0, **options).hits
    return sorted(hit.snippet for hit in hits if hit.match == "exact")


def tokens(text):
    return re.findall(r"[a-z]+|[^\W_]", text.lower().replace("é", "e"))


def test_search_equals_a_scan_of_every_item(synced):
    chance = random.Random(1)

    def text():
        return "".join(
            chance.choice(WORDS) + chance.choice(" ,\n/") for _ in range(chance.randint(1, 5))
        )

    traces = [kind(seed) for kind in (Claude, Codex, Pi) for seed in range(3)]
    for trace in traces * 4:
        trace.turn(text(), text(), "echo " + text(), text(), chance.randint(0, 1))
    history = synced(*traces, traces[0].fork("copy").turn(text(), text()))
    items = history.sql(
        "SELECT item_id, text, role FROM items WHERE text NOT NULL AND NOT inherited"
    ).rows

    def check(query, holds, role=None, **mode):
        hits = history.search(query, limit=0, role=role, **mode or {"exact": True}).hits
        ranked = history.search(query, limit=0, role=role, **mode).hits
        assert {h.item_id for h in ranked if h.match == "exact"} == {h.item_id for h in hits}
        expected = {
            i["item_id"] for i in items if holds(i["text"]) and i["role"].startswith(role or "")
        }
        assert sorted(hit.item_id for hit in hits) == sorted(expected), query
        assert all(hit.marks for hit in hits), query

    def has(text, term, end=" "):
        return f" {' '.join(tokens(term))}{end}" in f" {' '.join(tokens(text))} "

    for _ in range(40):
        a, b, c = chance.sample(WORDS, 3)
        role = chance.choice([None, "human", "tool.output"])
        check(f"{a} {b}", lambda t, a=a, b=b: has(t, a) and has(t, b), role)
        check(f'"{a} {b}"', lambda t, a=a, b=b: has(t, f"{a} {b}"), role)
        check(
            f"{a} OR {b} NOT {c}",
            lambda t, a=a, b=b, c=c: (has(t, a) or has(t, b)) and not has(t, c),
            role,
        )
        check(f"{a[:2]}*", lambda t, a=a: has(t, a[:2], ""), role)
        piece = chance.choice(items)["text"][1:6]
        check(
            piece.upper(), lambda t, p=piece: p.lower() in t.lower(), role, substring=True
        ) if piece.strip() else None
        pattern = f"^{re.escape(a)}|{re.escape(b)}.{re.escape(c[0])}"
        check(pattern, lambda t, p=pattern: re.search(p, t, re.M), role, regex=True)


def test_parts_of_identifiers_are_found_in_conversation_and_commands(synced):
    history = synced(
        Pi(1).turn(
            "Fix parseHTTPResponse fooBar bazQux", "The user name", "run getUserName sha256", "x"
        )
    )
    assert (
        found(history, "response")
        == found(history, "httpResponse")
        == ["Fix parseHTTPResponse fooBar bazQux"]
    )
    assert found(history, "userName") == found(history, "sha") == ["run getUserName sha256"]
    assert found(history, '"bar baz"') == found(history, "espons") == []
    (hit,) = history.search("http").hits
    assert [hit.snippet[start:end] for start, end in hit.marks] == ["HTTP"]


def test_operators_are_words_unless_between_terms(synced, cli):
    history = synced(Pi(1).turn("NOT NULL failed", "id IS NOT NULL"))
    assert len(found(history, "NOT NULL")) == 2
    assert found(history, '"IS NOT NULL"') == found(history, "is not null") == ["id IS NOT NULL"]
    assert "Left out what has: NULL" in cli("search", "IS NOT NULL").stderr


def test_filters(synced, cli):
    edits = Claude(1).ask("mark one").use("Edit", "mark edited", file_path="/work/shop/src/a.py")
    edits.run("mark bad", "mark broke", 1).answer("Done")
    history = synced(
        edits, Codex(1, "/work/other").turn("mark two", "Done", "mark good", "mark fine")
    )
    assert found(history, "mark", failed=True) == ["Exit code 1 mark broke", "mark bad"]
    assert found(history, "mark", tool="edit") == ["mark edited"]
    assert found(history, "mark", model="GPT-5", role=["human", "shell"]) == [
        "mark good",
        "mark two",
    ]
    for file in ("a.py", "src/a.py", "/work/shop/src/a.py", "src\\a.py"):
        assert found(history, "mark", file=file, role="conversation") == ["mark one"]
    assert (
        found(history, "mark", file="rc/a.py")
        == found(history, "ark", substring=True, since="7d")
        == []
    )
    assert found(history, "ark t", substring=True, project="other") == ["mark two"]
    assert len(found(history, "mark", session=edits.id)) == 4
    assert "is no role" in cli("search", "mark", "--role", "robot", code=2).stderr


def test_conversation_comes_first_repeats_collapse_and_hits_lead_to_show(synced, cli):
    noisy = [Pi(n).turn("Go", "Done", "make", "leak leak leak") for n in range(5)]
    talk = Pi(9).turn("Why does it " + "really " * 80 + "leak?", "Done", "grep leak", "none")
    history = synced(talk, *noisy)
    result = history.search("leak")
    assert [(hit.role, hit.repeats) for hit in result.hits] == [
        ("human.request", 0),
        ("agent.tool_call.shell", 0),
        ("tool.output", 4),
    ]
    assert [each.native_id for each in result.sessions] == [talk.id, result.hits[2].session]
    assert len(found(history, "leak")) == 7
    assert history.search("leak", limit=1, offset=1).hits == result.hits[1:2]
    suggested = cli("search", "leak").stdout.splitlines()[-1].split("tracekeep ")[1]
    assert "this Item\nUser" in cli(*suggested.split()).stdout


def test_punctuation_puts_a_hit_first(synced):
    history = synced(Pi(1).turn("Plan c", "Done", "make", "error in the C++ part"))
    assert [hit.role for hit in history.search("C++").hits] == ["tool.output", "human.request"]


def test_a_very_common_word_ranks_recent_matches_and_old_conversation(synced, cli, monkeypatch):
    monkeypatch.setattr(words, "MOST_RANKED", 10)
    trace = Pi(1).ask("Where is the noise from?")
    for number in range(40):
        trace.run("make", f"noise {number}")
    history = synced(trace)
    result = history.search("noise", limit=1, exact=True)
    assert (result.hits[0].role, result.complete, result.incomplete_reason) == (
        "human.request",
        False,
        "common",
    )
    assert "only recent matches" in cli("search", "noise", "--exact", "-n", 1).stderr
    assert len(found(history, "noise")) == 41


def test_a_scan_that_is_stopped_says_so(synced, cli):
    history = synced(Pi(1).turn("a" * 5000 + "!", "Done"))
    stopped = cli("search", "--regex", "(a|aa)+$", "--timeout", 0.05, "--json")
    assert json.loads(stopped.stdout)["incomplete_reason"] == "time_limit"
    with pytest.raises(InvalidInputError, match="not a regular expression"):
        history.search("(", regex=True)


@pytest.mark.parametrize(
    ("output", "word"),
    [
        ("\x1b[31mzebra\x1b[0m", "zebra"),
        ('{"log": "ok\\nzebra"}', "zebra"),
        ('{"log": "\\u9000\\u6b3e"}', "退款"),
        ("C:\\temp", "C:\\temp"),
    ],
)
def test_escapes_hide_no_word(output, word, synced):
    history = synced(Claude(1).turn("Go", "Done", "run", output))
    assert [hit.role for hit in history.search(word).hits] == ["tool.output"]


def test_punctuation_is_found_behind_many_matches_without_it(synced):
    trace = Claude(1).turn("Go", "Done", "run", "built with C++")
    for number in range(600):
        trace.turn(f"option C of {number}", "Done")
    history = synced(trace)
    assert history.search("C++").hits[0].snippet == "built with C++"
    with pytest.raises(InvalidInputError, match="not one of"):
        history.search("C++", runtime="claude-code")
