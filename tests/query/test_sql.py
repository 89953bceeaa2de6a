import json

import pytest
from builders import Claude
from make_history import make_history
from support.queries import column, one, rows

from tracekeep import InvalidInputError

COUNTING = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"


@pytest.fixture
def example(synced, home):
    make_history(home)
    return synced()


def test_the_documented_schema_is_the_real_one_and_its_examples_run(example):
    for relation in example.schema().relations:
        assert [c.name for c in relation.columns] == example.sql(
            f"SELECT * FROM {relation.name}"
        ).columns
        assert all(example.sql(each.sql).complete for each in relation.examples)


def test_a_query_in_the_style_of_trace_index(example):
    found = rows(
        example,
        """SELECT s.runtime, search_snippet(b.text, ?1, 30), b.full_bytes, b.estimated_tokens
        FROM item_search(search_query(?1)) JOIN items i ON i.item_id = item_search.rowid
        JOIN sessions s USING (session_id)
        JOIN blobs b ON b.blob_id = json_extract(i.semantic, '$.value.text.blob_id')
        WHERE json_extract(i.semantic, '$.role') = 'human.request' ORDER BY bm25(item_search)""",
        "VACUUM",
    )
    assert found == [("codex", "Now vacuum the whole database.", 30, 8)]


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM items",
        "DELETE FROM _items",
        "CREATE TEMP TABLE t (x)",
        "PRAGMA user_version = 3",
        "ATTACH ':memory:' AS other",
        "VACUUM INTO 'copy.db'",
        "SELECT 1; SELECT 2",
        "BEGIN",
        "-- nothing",
        "INSERT INTO item_search (item_search) VALUES ('delete-all')",
        "SELECT load_extension('x')",
        "SELECT * FROM frames, session_metadata",
        "SELECT :unbound",
        "SELECT search_query('?')",
        "SELECT \0",
    ],
)
def test_anything_but_one_select_is_refused(statement, example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidInputError):
        example.sql(statement)
    assert not (tmp_path / "copy.db").exists()


def test_parameters_are_bound_never_spliced(example, cli):
    result = cli(
        "sql",
        "SELECT :a AS a, :b + 1 AS b, x'00ff' AS c; -- end",
        "-p",
        "a='; DROP--",
        "--params-json",
        '{"b": 1}',
        "--json",
    )
    assert json.loads(result.stdout) == {
        "columns": ["a", "b", "c"],
        "rows": [
            {"a": "'; DROP--", "b": 2, "c": {"encoding": "hex", "byte_length": 2, "value": "00ff"}}
        ],
        "complete": True,
    }


def test_each_bound_says_when_it_cut(example, cli):
    def cut(query, **bounds):
        result = example.sql(f"{COUNTING} {query}", **bounds)
        return len(result.rows), result.complete, result.incomplete_reason

    assert cut("SELECT i FROM n") == (1000, False, "row_limit")
    assert cut("SELECT i FROM n LIMIT 1000") == (1000, True, None)
    assert cut("SELECT zeroblob(1e6) FROM n") == (4, False, "size_limit")
    assert cut("SELECT zeroblob(1e4) FROM n LIMIT 1001", limit=0) == (1001, True, None)
    assert cut("SELECT i FROM n WHERE i < 3", timeout=0.05) == (2, False, "time_limit")
    assert (
        "time limit"
        in cli("sql", f"{COUNTING} SELECT max(i) FROM n", "--timeout", 0.05, code=1).stderr
    )
    assert "row limit" in cli("sql", "SELECT * FROM items", "--limit", 1).stderr


def test_prices_keep_cache_tiers_apart_and_an_unknown_model_has_none(synced):
    trace = Claude(1).turn("One", "1").turn("Two", "2").turn("Three", "3")
    trace.lines[3]["message"]["usage"]["cache_creation"] = {"ephemeral_1h_input_tokens": 100}
    trace.lines[5]["message"]["usage"]["input_tokens"] = 300_000
    trace.model = "house-model"
    costs = column(synced(trace.turn("Four", "4")), "SELECT cost_usd * 1e6 FROM model_calls")
    short = 10 * 3 + 1000 * 0.3 + 20 * 15
    long = 300_000 * 6 + 1000 * 0.6 + 100 * 7.5 + 20 * 22.5
    assert costs == [
        pytest.approx(short + 375),
        pytest.approx(short + 600),
        pytest.approx(long),
        None,
    ]


def test_prices_are_applied_again_when_the_table_changes(example, monkeypatch):
    from genai_prices import data_snapshot

    assert one(example, "SELECT count(cost_usd) FROM model_calls") > 0
    monkeypatch.setattr(
        data_snapshot, "get_snapshot", lambda: data_snapshot.DataSnapshot([], False)
    )
    example.sync()
    assert one(example, "SELECT count(cost_usd) FROM model_calls") > 0
    monkeypatch.setattr("importlib.metadata.version", lambda _package: "another")
    example.sync()
    assert one(example, "SELECT count(cost_usd) FROM model_calls") == 0
