"""A Session's pages: every Item once and in order, and the ways from one to another."""

import re

from builders import Claude, Codex
from hypothesis import given
from hypothesis import strategies as st
from support.corpora import PUBLIC, needs_public
from support.queries import rows
from web.support import item_ids, links, text_of

from tracekeep.export.html.code import _LANGUAGES, pieces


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


def test_a_subagent_opens_on_its_own_work_and_leads_back_to_its_launch(synced, serve):
    parent = Codex("parent").turn("The parent's request", "The parent's answer").ask("Get help")
    helper = parent.subagent("helper", inherits=True).turn("Review the diff", "It is fine")
    synced(parent, helper)
    served = serve()
    page = served.get(f"/s/{helper.id}")
    timeline = page.text.partition('class="timeline"')[2]
    assert "<h1>Review the diff</h1>" in page.text
    assert "It is fine" in timeline and "answer</p>" not in timeline
    assert "The parent's answer" in text_of(served.get(links(page, 'rel="prev"')[0]))

    launcher = Claude("launcher").ask("Count.")
    for number in range(60):
        launcher.run(f"echo {number}")
    counter = launcher.delegate("Count the files", "Seven")
    history = synced(launcher, counter)
    (call,) = (item for item in history.show(launcher.id).items() if item.tool_name == "Agent")
    back, _ = links(served.get(f"/s/{counter.id}"), f"#i{call.item_id}")
    assert call.item_id in item_ids(served.get(back))


def test_code_patches_and_links_to_files(synced, serve):
    patch = "*** Begin Patch\n*** Add File: a.py\n" + "+x = 1\n" * 900 + "+last\n*** End Patch"
    codex = Codex("patch").ask("Go")
    codex.add(
        "response_item", type="custom_tool_call", call_id="c", name="apply_patch", input=patch
    )
    codex.answer("See [a.py:3](/work/my%20shop/a.py#L3), [b](src/b.py:12), [c](https://c.example).")
    claude = Claude("edit").ask("Go")
    claude.use("Edit", "ok", file_path="/a.py", old_string="a", new_string="b\n" * 9000 + "last")
    claude.use("Write", "ok", file_path="/b.py", content="def f(): pass").run("echo 'hi'")
    synced(codex, claude.answer("```python\nreturn '<b>'\n```\n[d](javascript:go.now)"))
    served = serve()

    page = served.get(f"/s/{codex.id}")
    assert '<span class="file" title="/work/my shop/a.py#L3">a.py:3</span>' in page.text
    assert '<span class="file" title="src/b.py:12">b</span>' in page.text
    assert '<a rel="noopener noreferrer nofollow" href="https://c.example">c</a>' in page.text
    whole = served.get(links(page, "data-unfold")[0] + "/text")
    assert '<span class="added">+last</span>' in whole.text

    page = served.get(f"/s/{claude.id}")
    assert '<i class="keyword">return</i> <i class="string">&#x27;&lt;b&gt;&#x27;</i>' in page.text
    assert "[d](javascript:go.now)" in page.text
    unfolded = "".join(served.get(f"/items/{each}/text").text for each in item_ids(page))
    for markup in ('"added">+last<', '"keyword">def<', '"string">&#x27;hi&#x27;<'):
        assert markup in unfolded


@given(st.text("ab \n\t\r'\"`$(){}<>/*#\\=:-1é"), st.sampled_from(sorted(_LANGUAGES)))
def test_colouring_never_changes_code(code, language):
    assert "".join(text for _, text in pieces(code, language)) == code


def test_the_outline_is_paged_and_leads_to_each_request(synced, serve):
    trace = Claude("many")
    for number in range(130):
        trace.turn(f"Request {number}.", "Done.")
    synced(trace)
    served = serve()
    first = served.get(links(served.get("/sessions/1"), "/outline")[0])
    second = served.get(links(first, 'rel="next"')[0])
    assert re.findall(r"Request (\d+)\.\n", first.text + second.text) == list(map(str, range(130)))
    assert "Request 129." in served.get(links(second, "data-row")[-1]).text


def test_continuing_gives_a_command_and_a_brief_and_writes_nothing(
    synced, serve, home, monkeypatch
):
    monkeypatch.setenv("SHELL", "/bin/sh")
    trace = Claude("paused", "/work/my shop").turn("Fix the till", "Fixed")
    synced(trace)
    served = serve()
    (url,) = links(served.get("/sessions/1"), "/continue")
    page = text_of(served.get(url))
    assert f"cd '/work/my shop' && claude --resume {trace.id}" in page
    assert "Fix the till" in page.partition("Hand it to any agent")[2]
    (home / trace.place()).unlink()
    assert f"tracekeep resume {trace.id} --run" in text_of(served.get(url))
    assert not (home / trace.place()).exists()
