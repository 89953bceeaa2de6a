"""Every feature of the index through every interface, on each size and shape of history.

A question is asked with five different words, Sessions or Records, so no cache has seen it.
"""

import argparse
import json
import os
import shutil
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from urllib.parse import quote

import anyio.from_thread
import peers
from asking import stay_on_loopback, whole
from mcp import Client, StdioServerParameters
from measure import run, size_of, warm
from shapes import SHAPES
from web import TOKEN, fetch, server

from tracekeep import History

SQL = "SELECT text FROM items WHERE role = 'human.request' AND item_id > {} LIMIT 100"
EDITS = "SELECT file, sum(lines_added) FROM edits GROUP BY file ORDER BY 2 DESC LIMIT 20"

# A feature -> what it is asked about, and its command, Python call, MCP call and page.
QUESTIONS = {
    "search": (
        "word",
        lambda w: ["search", w],
        lambda h, w: h.search(w),
        lambda w: ("search", {"query": w}),
        lambda w: f"/?q={quote(w)}",
    ),
    "search --substring": (
        "word",
        lambda w: ["search", "--substring", w],
        lambda h, w: h.search(w, substring=True),
        lambda w: ("search", {"query": w, "mode": "substring"}),
        None,
    ),
    "sessions": (
        "word",
        lambda _: ["sessions"],
        lambda h, _: h.sessions(),
        lambda _: ("search", {}),
        lambda _: "/",
    ),
    "show, one Loop": (
        "session",
        lambda s: ["show", s.native_id, "--loop", "last"],
        lambda h, s: h.show(s.native_id, loops="last"),
        lambda s: ("read", {"session": s.native_id, "loops": "last"}),
        lambda s: f"/sessions/{s.session_id}?at=end",
    ),
    "show, 4,000 tokens": (
        "session",
        lambda s: ["show", s.native_id, "--budget", "4000"],
        lambda h, s: h.show(s.native_id, budget=4000),
        lambda s: ("read", {"session": s.native_id}),
        None,
    ),
    "usage": (
        "word",
        lambda _: ["usage"],
        lambda h, _: h.usage(),
        lambda _: ("usage", {}),
        lambda _: "/usage",
    ),
    "stats": ("word", lambda _: ["stats"], lambda h, _: h.stats(), None, lambda _: "/stats"),
    "digest, of all time": (
        "word",
        lambda _: ["digest", "--since", "2001"],
        lambda h, _: h.digest(since="2001"),
        lambda _: ("digest", {"since": "2001"}),
        None,
    ),
    "brief": (
        "session",
        lambda s: ["show", s.native_id, "--brief"],
        lambda h, s: h.brief(s.native_id),
        lambda s: ("read", {"session": s.native_id, "view": "brief"}),
        lambda s: f"/sessions/{s.session_id}/continue",
    ),
    "outline": (
        "session",
        lambda s: ["show", s.native_id, "--outline"],
        lambda h, s: h.outline(s.native_id),
        lambda s: ("read", {"session": s.native_id, "view": "outline"}),
        lambda s: f"/sessions/{s.session_id}/outline",
    ),
    "changes": (
        "session",
        lambda s: ["changes", s.native_id],
        lambda h, s: h.changes(s.native_id),
        lambda s: ("read", {"session": s.native_id, "view": "changes"}),
        lambda s: f"/sessions/{s.session_id}/changes",
    ),
    "sql, of all edits": (
        "word",
        lambda _: ["sql", EDITS],
        lambda h, _: h.sql(EDITS),
        lambda _: ("sql", {"query": EDITS}),
        None,
    ),
    "status": ("word", lambda _: ["status"], lambda h, _: h.status(), None, lambda _: "/status"),
    "sql": (
        "record",
        lambda r: ["sql", SQL.format(r)],
        lambda h, r: h.sql(SQL.format(r)),
        lambda r: ("sql", {"query": SQL.format(r)}),
        None,
    ),
    "record": (
        "record",
        lambda r: ["record", str(r)],
        lambda h, r: h.record(r),
        lambda r: ("evidence", {"record_id": r}),
        lambda r: f"/records/{r}",
    ),
}


def each_ms(action, subjects):
    times = []
    for subject in subjects:
        started = time.perf_counter()
        action(subject)
        times.append((time.perf_counter() - started) * 1000)
    return median(times)


def syncs(home, scratch, tools):
    commands = peers.sync_commands(home)
    for tool in commands.keys() & {"tracekeep", *tools}:
        environment = peers.environment(home, scratch / tool)
        shutil.rmtree(scratch / tool, ignore_errors=True)
        warm(home)
        cold, again = (run(commands[tool], environment) for _ in range(2))
        yield f"sync, cold (s): {tool}", cold.seconds
        yield f"sync, no change (s): {tool}", again.seconds
        yield f"sync, memory (MB): {tool}", cold.memory / 1e6
        yield f"data folder (MB): {tool}", size_of(scratch / tool) / 1e6
        if tool != "tracekeep":
            shutil.rmtree(scratch / tool)


def subjects_in(history, words):
    """The largest Sessions, and Records from all over."""
    sessions = history.sql("SELECT native_id FROM _sessions ORDER BY items DESC LIMIT 5").rows
    last = history.sql("SELECT max(record_id) AS id FROM records").rows[0]["id"]
    return {
        "word": words,
        "session": [history.session(row["native_id"]) for row in sessions],
        "record": [last * part // 6 for part in range(1, 6)],
    }


def questions(environment, history, subjects):
    mcp = StdioServerParameters(
        command=str(peers.TRACEKEEP), args=["mcp", "--no-sync"], env=environment
    )
    serving = {**environment, "TRACEKEEP_WEB_TOKEN": TOKEN}
    with (
        anyio.from_thread.start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(mcp)) as client,
        server([peers.TRACEKEEP, "serve"], serving) as web,
    ):

        def call(tool, arguments):
            reply = portal.call(client.call_tool, tool, arguments)
            assert not reply.is_error, reply

        call("sql", {"query": "SELECT name FROM sessions LIMIT 1"})  # Loads the rules for secrets.
        fetch(web, ["/status"])
        interfaces = {
            "CLI": lambda how, s: whole([peers.TRACEKEEP, *how(s)], environment)(),
            "Python": lambda how, s: how(history, s),
            "MCP": lambda how, s: call(*how(s)),
            "web": lambda how, s: fetch(web, [how(s)]),
        }
        for feature, (about, *hows) in QUESTIONS.items():
            for (interface, ask), how in zip(interfaces.items(), hows, strict=True):
                web.close()  # The server drops a connection that was idle for long.
                if how:
                    taken = each_ms(lambda s, ask=ask, how=how: ask(how, s), subjects[about])
                    yield f"{feature} (ms): {interface}", taken


def jobs(environment, scratch, subjects, only):
    session, out = subjects["session"][0].native_id, scratch / "out"
    key = whole([peers.TRACEKEEP, "ledger", "key"], environment)().stdout.decode().strip()
    commands = {
        "export, a Session": ["export", session, "-o", out / "session.md"],
        "prove, a Session": ["prove", session, "--reveal-secrets", "-o", out / "proof"],
        "verify": ["verify", out / "proof", "--key", key],
        "restore, a Session": ["restore", session, "--to", out / "home"],
        "audit": ["audit"],
        "secrets": ["secrets"],
        "backup": ["backup", out / "backup"],
        "rebuild": ["rebuild"],
        "forget, a Record": ["forget", "--record", str(subjects["record"][0]), "--yes"],
    }
    out.mkdir()
    for job, arguments in commands.items():
        if only is None or job.partition(",")[0] in only:
            yield f"{job} (s): CLI", run([peers.TRACEKEEP, *arguments], environment).seconds
    shutil.rmtree(out)


def measure_shape(name, scratch, options):
    home, noted = scratch / "home", scratch / "words"
    if not noted.exists():
        noted.write_text(json.dumps(SHAPES[name](home)))
    yield "input (MB)", size_of(home) / 1e6
    if not options.synced:
        yield from syncs(home, scratch, options.peers)
    environment = peers.environment(home, scratch / "tracekeep")
    environment["KF_RULE_CACHE_DIR"] = str(scratch.parent / "rules")
    os.environ.update(environment)
    warm(scratch / "tracekeep")
    with History() as history:
        subjects = subjects_in(history, json.loads(noted.read_text()))
        yield from questions(environment, history, subjects)
    yield from jobs(environment, scratch, subjects, options.jobs)


def shown(value):
    return "" if value is None else f"{value:,.{0 if value >= 10 else 1 if value >= 1 else 2}f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=f"default: {' '.join(SHAPES)}")
    parser.add_argument("--peers", nargs="*", default=["agentsview", "Trace Index"])
    parser.add_argument("--jobs", nargs="*", help="of the longer commands; default: all")
    parser.add_argument("--scratch", type=Path, help="Keep the inputs and data folders here.")
    parser.add_argument("--synced", action="store_true", help="Use the data folders kept there.")
    options = parser.parse_args()
    stay_on_loopback()
    History.warn_behind = False
    names, table = options.shapes or list(SHAPES), defaultdict(dict)
    with tempfile.TemporaryDirectory() as temporary:
        for name in names:
            scratch = (options.scratch or Path(temporary)) / name
            scratch.mkdir(parents=True, exist_ok=True)
            for row, value in measure_shape(name, scratch, options):
                table[row][name] = value
                print(f"{name}: {row}: {shown(value)}", flush=True)
            if not options.scratch:
                shutil.rmtree(scratch)
    print(f"\n| | {' | '.join(names)} |\n|---|{'---:|' * len(names)}")
    for row, values in table.items():
        print(f"| {row} | {' | '.join(shown(values.get(name)) for name in names)} |")


if __name__ == "__main__":
    main()
