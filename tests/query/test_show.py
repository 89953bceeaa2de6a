import base64
import csv
import io
import json
import random

import pytest
from builders import Claude, Pi
from make_history import make_history

from tracekeep.model.text import estimated_tokens


def texts(sections):
    return [item.text for section in sections for item in section.items]


def test_the_tree_has_subagents_and_what_forks_added(synced, home, cli):
    parent, helper, fork, *_ = make_history(home)
    grandchild = fork.fork("again").turn("Once more", "Done")
    tree = synced(grandchild).show(parent.id, tree=True)
    assert [(each.session.native_id, each.relation, each.depth) for each in tree.branches] == [
        (helper.id, "subagent", 1),
        (fork.id, "fork", 1),
        (grandchild.id, "fork", 2),
    ]
    assert texts(tree.branches[2].sections) == ["Once more", "Done"]
    assert "│ │   Once more" in cli("show", parent.id, "--tree").stdout


@pytest.mark.parametrize(
    ("choice", "loops"),
    [(1, [1]), ("0,2-3", [0, 2, 3]), ("3-", [3, 4]), ("last", [4]), ([-2], [3])],
)
def test_loops_are_chosen(choice, loops, synced, cli):
    trace = Pi(1)
    for number in range(5):
        trace.turn(f"Ask {number}", "Done")
    assert [
        each.loop.position for each in synced(trace).show(trace.id, loops=choice).sections
    ] == loops
    assert "has Loops 0 to 4" in cli("show", trace.id, "--loop", 9, code=1).stderr


def test_what_is_printed_fits_the_budget_and_says_what_is_left_out(synced, cli):
    chance, trace = random.Random(3), Claude(1).turn("The first request", "Yes")
    for _ in range(20):
        trace.turn(
            *(chance.choice(["word ", "x\n", "支付"]) * chance.randint(1, 900) for _ in range(4))
        )
    history = synced(trace.turn("And now?", "The last answer"))
    whole = texts(history.show(trace.id).sections)
    middle = history.show(trace.id, loops=9).sections[0].items[2].item_id
    for budget in (400, 1000, 5000, 20000):
        shown = cli("show", trace.id, "--budget", budget).stdout
        assert budget / 3 < estimated_tokens(shown) <= budget
        assert all(part in shown for part in ("The first request", "The last answer", "Left out"))
        fitted = history.show(trace.id, budget=budget)
        assert len(texts(fitted.sections)) + sum(fitted.left_out.items.values()) == len(whole)
        around = cli("show", trace.id, "--budget", budget, "--around", middle, "-C", 30).stdout
        assert "this Item\nOutput" in around
        assert estimated_tokens(around) <= budget
    assert history.show(trace.id, budget=10**6) == history.show(trace.id)


def test_record_extracts_images(synced, cli, tmp_path):
    png, jpeg = b"\x89PNG\r\n\x1a\n" + random.Random(1).randbytes(30000), b"\xff\xd8\xff\xe0 small"
    block = {"type": "image", "source": {"type": "base64", "data": base64.b64encode(png).decode()}}
    url = {
        "type": "text",
        "text": f"See data:image/jpeg;base64,{base64.b64encode(jpeg).decode()} there",
    }
    synced(Claude(1).user([block, url, block]).answer("Seen"))
    saved = json.loads(cli("record", 1, "--images", tmp_path / "out", "--json").stdout)["images"]
    assert [(tmp_path / path).read_bytes() for path in saved] == [png, jpeg]
    assert "holds no" in cli("record", 2, "--images", tmp_path, code=1).stderr


def test_sql_as_csv_and_tsv(synced, cli):
    synced(Pi(1).turn('a,"b"\n\tc\\', "=1+1"))
    query = "SELECT text, -1 AS n, NULL AS absent FROM items"
    rows = list(csv.reader(io.StringIO(cli("sql", query, "--format", "csv").stdout)))
    assert rows == [["text", "n", "absent"], ['a,"b"\n\tc\\', "-1", ""], ["'=1+1", "-1", ""]]
    assert cli("sql", query, "--tsv", "--verbatim").stdout.splitlines()[1:] == [
        'a,"b"\\n\\tc\\\\\t-1\t',
        "=1+1\t-1\t",
    ]


def test_named_queries_are_shipped_or_the_users_own(synced, home, cli):
    make_history(home)
    history = synced()
    for query in history.named_queries():
        assert history.sql(query.sql, {"program": "pytest", "file": "gateway.py"}).rows, query.name
    (history.folder / "queries").mkdir()
    (history.folder / "queries" / "Mine.SQL").write_bytes(
        b"\xef\xbb\xbf-- Mine: all\r\nSELECT :word AS a, ':no';\r\n\r\n"
    )
    assert (history.named_query("mine").about, history.named_query("mine").parameters) == (
        "Mine: all",
        ["word"],
    )
    assert "hello" in cli("sql", "mine", "-p", "word=hello").stdout
    assert "failed-commands" in cli("sql", "--list").stdout
    assert "no query is named" in cli("sql", "yours", code=1).stderr


def test_a_budget_accounts_for_every_item_of_a_long_session(synced):
    trace = Claude(7)
    for number in range(200):
        trace.turn(f"Request {number}.", f"Answer {number}.", f"make {number}", "ok " * 50)
    fitted = synced(trace).show(trace.id, budget=1000)
    kept = [item.text for section in fitted.sections for item in section.items]
    assert (kept[0], kept[-1]) == ("Request 0.", "Answer 199.")
    assert len(kept) + sum(fitted.left_out.items.values()) == 800
    assert len(fitted.sections) + fitted.left_out.loops == 200
    assert fitted.left_out.items["tool.output"] == 200


def test_last_names_the_latest_session_except_where_it_would_be_erased(synced, cli):
    first = Claude(1).turn("Earlier.", "Yes.")
    history = synced(first, first.later(2).turn("Later.", "Yes."))
    assert "Later." in cli("export", "last").stdout
    assert history.search("Earlier", session="last").hits == []
    assert "by its id" in cli("forget", "last", "--yes", code=1).stderr
    assert history.sessions().total == 2
