"""What SQL that was written for Trace Index relies on."""

import pytest
from builders import Claude
from support.queries import column, rows

from tracekeep import History, InvalidInputError

TEXTS = [
    "my package-names differ",
    "repackage-name",
    "Café au lait",
    "用智能体使用x2工具",
    "name package",
]
FOUND = """SELECT text FROM items WHERE item_id IN (SELECT rowid FROM item_search(trigram_query(?)))
    ORDER BY item_id"""


@pytest.fixture
def history_of_texts(synced):
    trace = Claude(1)
    for text in TEXTS:
        trace.ask(text).reply(stop="end_turn")
    return synced(trace)


def test_trigram_query_finds_a_literal_wherever_it_stands(history_of_texts):
    for text in TEXTS:
        for start in range(len(text) - 2):
            for size in (3, 9):
                assert text in column(history_of_texts, FOUND, text[start : start + size])
    assert column(history_of_texts, FOUND, "package-name") == TEXTS[:2]


def test_trigram_query_refuses_what_it_cannot_answer(history_of_texts):
    with pytest.raises(InvalidInputError, match="instr"):
        column(history_of_texts, FOUND, "-->")
    with History(masked=True) as masked, pytest.raises(InvalidInputError, match="masked"):
        masked.sql("SELECT trigram_query('age')")


@pytest.mark.parametrize("masked", [False, True])
def test_calls_are_joined_to_outputs_by_an_index(masked, synced):
    synced(Claude(1).turn("Go", "Done", "make", "broken", 2))
    join = """SELECT json_extract(call.semantic, '$.role'), output.exit_code FROM items AS call
        LEFT JOIN items AS output ON json_extract(output.semantic, '$.value.call_item_id') = call.item_id
        WHERE call.programs NOT NULL"""
    with History(masked=masked) as history:
        assert history.sql(join).rows == [
            {"json_extract(call.semantic, '$.role')": "agent.tool_call.shell", "exit_code": 2}
        ]
        if not masked:
            plan = [step[-1] for step in rows(history, f"EXPLAIN QUERY PLAN {join}")]
            assert any("INDEX (call_item_id=?)" in step for step in plan), plan


@pytest.mark.parametrize(
    "query",
    [
        "SELECT json_extract(semantic, '$.role') FROM (SELECT semantic, 'x' AS role FROM items)",
        "SELECT json_extract(t.semantic, '$.role') FROM (SELECT semantic FROM items) AS t",
        "WITH items AS (SELECT semantic, 1 AS role FROM main.items) SELECT json_extract(semantic, '$.role') FROM items",
        "SELECT (SELECT json_extract(semantic, '$.role') FROM (SELECT 1 AS role)) FROM items",
        "SELECT json_extract(semantic, '$.role') FROM items, (SELECT 1 AS role)",
        "SELECT semantic ->> 'role', -item_id AS role FROM items ORDER BY json_extract(semantic, '$.role') DESC",
    ],
)
def test_another_column_called_role_is_not_taken_for_the_items(query, synced):
    history = synced(Claude(1).turn("Go", "Done"))
    assert column(history, query) == ["human.request", "agent.final_answer"]
