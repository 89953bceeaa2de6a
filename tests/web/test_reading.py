"""A Session's pages: every Item once and in order, and the ways from one to another."""

import re

from builders import Claude
from support.corpora import PUBLIC, needs_public
from support.queries import rows
from web.support import links, text_of


def item_ids(response):
    return [int(found) for found in re.findall(r' id="i(\d+)"', response.text)]


def reading_order(history, session_id):
    """As they were written, but each output after its call."""
    query = f"""SELECT item_id FROM main._items WHERE session_id = {session_id}
        ORDER BY coalesce(call_item_id, item_id), call_item_id NOT NULL, item_id"""
    with history._reading() as db:
        return [item_id for (item_id,) in db.execute(query)]


@needs_public
def test_every_item_of_the_corpus_is_on_one_page_in_order(history):
    history.sync(PUBLIC)
    for (session_id,) in rows(history, "SELECT session_id FROM sessions"):
        forwards = [history.page(session_id, after=0)[0]]
        while forwards[-1].later:
            forwards.append(history.page(session_id, after=forwards[-1].last)[0])
        backwards = [history.page(session_id, end=True)[0]]
        while backwards[0].earlier:
            backwards.insert(0, history.page(session_id, before=backwards[0].first)[0])
        expected = reading_order(history, session_id)
        for windows in (forwards, backwards):
            assert [i.item_id for each in windows for i in each.transcript.items()] == expected


def test_outputs_stay_with_their_calls_and_notices_in_their_place(synced, serve):
    trace = Claude("astray").ask("Begin.")
    early, slow = (trace.tool_use("Bash", command=name) for name in ("early", "slow"))
    trace.result(early, "came first").reply(early, slow)
    for number in range(130):
        trace.run(f"echo {number}", "out")
        if number % 40 == 0:
            trace.note("queue-operation", operation="enqueue", content=f"Wait {number}")
    history = synced(trace.result(slow, "came last").answer("Done."))
    served, expected = serve(), reading_order(history, 1)
    for start, rel, step in (({}, "next", 1), ({"at": "end"}, "prev", -1)):
        pages = [served.get("/sessions/1", **start)]
        while onward := links(pages[-1], f'rel="{rel}"'):
            pages.append(served.get(onward[0]))
        assert [each for page in pages[::step] for each in item_ids(page)] == expected
        assert not any("no output seen" in page.text for page in pages)
    assert item_ids(served.get("/sessions/1/export")) == expected
    for words in ("came first", "came last"):
        (hit,) = history.search(f'"{words}"').hits
        assert words in text_of(served.get(f"/s/{hit.ref}"))
