"""Every page and download masks what the other routes do."""

import random
from datetime import UTC, datetime, timedelta

from builders import Claude
from support.planted import families, password, pieces_in
from support.queries import column
from web.support import checked, crawl, links, text_of

from tracekeep import Ledger


def test_no_page_or_download_shows_a_familys_secret(serve, history, home):
    planted = families(9)
    for trace in (each for family in planted for each in family.members):
        trace.write(home)
    assert history.sync(home).failed == []
    starts = [f"/records/{each}" for each in column(history, "SELECT record_id FROM records")[::7]]
    starts += [f"/sessions/{each}" for each in column(history, "SELECT session_id FROM sessions")]
    starts += ["/?q=tried", "/?q=saw&mode=regex", "/sql?q=SELECT * FROM sessions, sources"]
    served = serve()
    pages = crawl(served, *starts, each=40) | {
        name: checked(served, name) for name in ("secrets", "audit")
    }
    passwords = [each for family in planted for each in family.passwords]
    assert [url for url, page in pages.items() if pieces_in(page.text, passwords)] == []
    for kind in (
        "/proof",
        "/export",
        "/items/",
        "/usage",
        "/stats",
        "/status",
        "calls=1",
        "/project?",
        "/projects",
        "/outline",
        "/changes",
        "/continue",
    ):
        assert any(kind in url for url in pages), kind
    assert sum("[masked:" in page.text for page in pages.values()) > len(pages) / 2


def test_a_cycles_secret_is_masked_in_all_of_its_records_before_any_sync(serve):
    secret = password(random.Random(0))
    with Ledger() as ledger:
        cycle = ledger.cycle("bot", "first")
        cycle.observing(f"tried {secret}", "padding " * 9000 + secret)
        cycle.thinking("padding " * 9000 + f"DB_PASSWORD={secret}")
        cycle.acting("user.login", f"with {secret}")
        agent = ledger.agent("bot").agent_id
    pages = crawl(serve(), "/ledger", f"/ledger/{agent}/proof?position=0")
    assert [url for url, page in pages.items() if pieces_in(page.text, [secret])] == []
    assert (
        sum(
            "with <mark>[masked:" in page.text or "with [masked:" in page.text
            for page in pages.values()
        )
        >= 4
    )


def test_a_secret_is_masked_in_a_running_sessions_folder_files_and_failures(synced, serve):
    secret = password(random.Random(1))
    trace = Claude(1, cwd=f"/work/{secret}", start=datetime.now(UTC) - timedelta(minutes=2))
    trace.ask(f"Log in with {secret}").run("env", f"DB_PASSWORD={secret}")
    for _ in range(4):
        trace.run(f"{secret} --force && rm -rf /{secret}", f"{secret} is refused", 1)
    path = f"/work/{secret}/{secret}.py"
    trace.use("Write", f"File created successfully at: {path}", file_path=path, content=secret)
    synced(trace.answer(f"See [it]({path}):\n```python\nkey = '{secret}'\n```"))
    served = serve()
    pages = crawl(served, "/?failed=1", "/projects", "/sessions/1/continue", each=2)
    assert [url for url, page in pages.items() if pieces_in(page.text, [secret])] == []
    for kind in ("/outline", "/changes", "/continue", "/project?", "/files?", "failed=1"):
        assert any(kind in url and "[masked:" in page.text for url, page in pages.items()), kind
    assert f"tracekeep resume {trace.id} --run" in text_of(served.get("/sessions/1/continue"))
    # The right guess at the folder opens no more than a wrong one.
    assert links(served.get("/projects"), "/project?")
    served.get("/project", 404, folder=f"/work/{secret}")
