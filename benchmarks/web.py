"""Pages beside agentsview's matching requests, on 1 GB with one Session of 10,000 Items.

agentsview answers with JSON that its script has still to draw; tracekeep answers with the page.
So requests are timed, and then the same screens in Chromium. Neither syncs while it is measured.
"""

import argparse
import os
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

import measure
import peers
from long_session import LongSession

from tracekeep import History

TOKEN = "a token for the benchmark alone"
TURNS = 455  # Of 22 Items each.
WORDS = ("error", "timeout", "pytest", "migration", "connection+refused")
ROUNDS = 30
CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium")
LOOPBACK_ONLY = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-gpu",
    "--disable-quic",
]
SHOWN = """(function look() {
    if (document.querySelector("SELECTOR")) setTimeout(() => { window.shownAt = performance.now() });
    else requestAnimationFrame(look);
})()"""
# Notes when the query is entered. The request starts later, since both tools wait for more typing.
ENTERED = "addEventListener('input', () => { window.enteredAt = performance.now() }, true)"
SEARCHED = """() => window.shownAt && [window.shownAt - window.enteredAt, window.shownAt -
    performance.getEntriesByType("resource").findLast((each) => each.name.includes("?q=")).startTime]"""


def prepare(work, corpus):
    """Return the long Session's native id. What an earlier run left in `work` is used again."""
    home, named = work / "home", work / "long-session"
    if not named.exists():
        if corpus:
            shutil.copytree(corpus, home)
        else:
            measure.grow(home, 14)
        session = LongSession(home, 0)
        for _ in range(TURNS):
            session.add_turn()
        named.write_text(session.trace.id)
    for name, command in peers.sync_commands(home).items():
        if name != "Trace Index":
            measure.run(command, peers.environment(home, work / name))
            measure.warm(work / name)
    return named.read_text()


@contextmanager
def server(command, environment):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [*map(str, command), "--no-sync", "--port", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, **quiet) as process:
        try:
            while process.poll() is None:
                with suppress(OSError):
                    socket.create_connection(("127.0.0.1", port)).close()
                    break
                time.sleep(0.1)
            yield HTTPConnection("127.0.0.1", port)
        finally:
            process.terminate()


def fetch(connection, paths, anew=True):
    """The milliseconds and bytes of these requests, one after another."""
    headers = {
        "authorization": f"Bearer {TOKEN}",
        **({"cache-control": "no-cache"} if anew else {}),
    }
    started, size = time.perf_counter(), 0
    for path in paths:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        body = response.read()
        assert response.status == 200, (path, response.status, body[:300])
        size += len(body)
    return (time.perf_counter() - started) * 1000, size


def cases(ours, theirs):
    """A screen -> the requests that each tool needs for it, asked for as many rows."""
    messages = f"/api/v1/sessions/{theirs}/messages?limit=50"
    return {
        "Front page": (["/"], None),
        "List": (["/?subagents=0"], ["/api/v1/sessions?limit=30"]),
        "List, one runtime": (["/?runtime=codex"], ["/api/v1/sessions?limit=30&agent=codex"]),
        **{f"Search {w}": ([f"/?q={w}"], [f"/api/v1/search?q={w}&limit=20"]) for w in WORDS},
        "Long Session, start": ([f"/sessions/{ours}"], [f"/api/v1/sessions/{theirs}", messages]),
        "Long Session, end": (
            [f"/sessions/{ours}?at=end"],
            [f"/api/v1/sessions/{theirs}", f"{messages}&direction=desc"],
        ),
        "Usage": (["/usage"], None),
        "Statistics": (["/stats"], None),
        "Failed calls": (["/?failed=1"], None),
        "Projects": (["/projects"], None),
        "Health": (["/status"], None),
    }


def time_requests(connections, ours, theirs):
    print(
        "| Request | tracekeep, made anew | asked again | Size | agentsview | Ratio anew | again |"
    )
    print("|---" * 7 + "|")
    for name, (own, peer) in cases(ours, theirs).items():
        runs = [(connections[0], own), (connections[0], own, False)]
        runs += [(each, peer) for each in connections[1:] if peer]
        rounds = [[fetch(*run) for run in runs] for _ in range(ROUNDS)]
        anew, again, *other = (
            statistics.median(ms for ms, _ in each) for each in zip(*rounds, strict=True)
        )
        ratios = (
            f"{other[0]:.1f} ms | {other[0] / anew:.1f}x | {other[0] / again:.1f}x"
            if other
            else "| |"
        )
        print(
            f"| {name} | {anew:.1f} ms | {again:.1f} ms | {rounds[0][0][1] / 1000:.0f} kB | {ratios} |"
        )


def time_screens(browser, connections, ours, theirs):
    """From the start of a navigation to the frame that has the content, with scripts and styles cached."""
    screens = {
        "List": (("/", ".row .title"), ("/", ".session-item")),
        "Long Session": (
            (f"/sessions/{ours}", ".message .prose"),
            (f"/sessions/{theirs}", ".message-list-scroll .message"),
        ),
    }
    for name, tools in screens.items():
        pages, taken = [browser.new_page() for _ in tools], ([], [])
        for page, (_, selector) in zip(pages, tools, strict=True):
            page.add_init_script(SHOWN.replace("SELECTOR", selector))
        for number in range(11):
            for page, connection, (path, _), times in zip(
                pages, connections, tools, taken, strict=True
            ):
                # A new address each time, which tracekeep has no page for.
                query = (
                    urlencode({"token": TOKEN, f"round{number}": ""}) if page is pages[0] else ""
                )
                page.goto(f"http://127.0.0.1:{connection.port}{path}?{query}", wait_until="commit")
                times.append(
                    page.wait_for_function("() => window.shownAt", polling=50).json_value()
                )
                page.goto("about:blank")
        print_screen(name, *(times[1:] for times in taken))


def time_search(browser, connections):
    """On the open list, from entering a query to the frame that has its hits."""
    # The list's rows, the key that opens search, its field, and a hit.
    tools = [
        (".row .title", "/", "#q", "mark.hit"),
        (".session-item", "Control+k", ".palette-input", ".item-snippet mark"),
    ]
    pages, taken = [browser.new_page() for _ in tools], ([], [])
    pages[0].set_extra_http_headers({"cache-control": "no-cache"})
    for words in (WORDS[0], *WORDS, *WORDS):
        for page, connection, (row, key, field, hit), times in zip(
            pages, connections, tools, taken, strict=True
        ):
            query = urlencode({"token": TOKEN}) if page is pages[0] else ""
            page.goto(f"http://127.0.0.1:{connection.port}/?{query}")
            page.wait_for_selector(row)
            page.wait_for_timeout(2000)  # Until its other requests are answered.
            page.keyboard.press(key)
            page.wait_for_selector(f"{field}:focus")
            page.evaluate(f"{ENTERED}; {SHOWN.replace('SELECTOR', hit)}")
            page.keyboard.insert_text(words.replace("+", " "))
            times.append(page.wait_for_function(SEARCHED, polling=50).json_value())
            page.goto("about:blank")
    for column, name in enumerate(("Search, from the last key", "Search, from the request")):
        print_screen(name, *([each[column] for each in times[1:]] for times in taken))


def print_screen(name, *taken):
    own, peer = map(statistics.median, taken)
    print(f"| {name} | {own:.0f} ms | {peer:.0f} ms | {peer / own:.1f}x |")


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as home:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=LOOPBACK_ONLY, env={"HOME": home}
        )


def compare(work, native_id):
    with History(work / "tracekeep") as history:
        session, total = history.session(native_id), history.sessions(limit=1).total
    print(f"{total:,} Sessions; the long one has {session.items:,} Items\n")
    commands = {"tracekeep": [peers.TRACEKEEP, "serve"]}
    if peers.AGENTSVIEW.exists():
        commands["agentsview"] = [peers.AGENTSVIEW, "serve", "--no-browser", "--no-update-check"]
    with ExitStack() as stack:
        connections = []
        for name, command in commands.items():
            environment = peers.environment(work / "home", work / name) | {
                "TRACEKEEP_WEB_TOKEN": TOKEN
            }
            connections.append(stack.enter_context(server(command, environment)))
        time_requests(connections, session.session_id, native_id)
        if CHROMIUM and len(connections) == 2:
            print("\n| Screen in Chromium | tracekeep, made anew | agentsview | Ratio |")
            print("|---" * 4 + "|")
            browser = stack.enter_context(chromium())
            time_screens(browser, connections, session.session_id, native_id)
            time_search(browser, connections)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, help="a grown corpus to copy")
    parser.add_argument("--work", type=Path, help="a folder in which to keep the indexes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.work or Path(scratch)
        folder.mkdir(exist_ok=True)
        compare(folder, prepare(folder, options.home))
