from make_history import make_history
from web.support import links, text_of

from tracekeep import Ledger


def test_every_id_of_every_relation_is_a_link_that_answers(home, history, serve):
    make_history(home)
    with Ledger() as ledger, ledger.cycle("ada") as cycle:
        cycle.observing("Rain", {})
        cycle.acting("umbrella.take", "Take it")
    history.sync()
    served, asked = serve(), set()
    for relation in history.schema().relations:
        for column in relation.columns:
            if column.name.endswith(("_id", "_ids", "uuid")) and column.name != "native_id":
                query = f"SELECT {column.name} FROM {relation.name} WHERE {column.name} NOT NULL"
                if column.name in asked or not history.sql(query, limit=1).rows:
                    continue
                asked.add(column.name)
                page = served.get("/sql", q=f"{query} LIMIT 1")
                cell = page.text.partition("<tbody>")[2].partition("</tbody>")[0]
                assert "<a " in cell, query
                served.get(links(page)[-1])
    assert asked >= {"loop_id", "output_item_id", "record_ids", "source_id", "uuid", "agent_id"}
    twice = served.get("/sql", q="SELECT min(item_id), item_id, item_id, count(item_id) FROM items")
    assert sum("/items/" in url for url in links(twice)) == 3


def test_an_error_points_to_the_page_and_the_command_to_itself(home, history, serve, cli):
    make_history(home)
    history.sync()
    served = serve()
    for query, meant in (("SELECT * FROM sesions", "sessions"), ("SELECT rol FROM items", "role")):
        text = text_of(served.get("/sql", 400, q=query))
        assert f"Did you mean {meant}?" in text and "tracekeep schema" not in text
        assert "`tracekeep schema`" in cli("sql", query, code=1).stderr
