"""Questions as whole commands, from Python and through MCP, beside agentsview's warm daemon."""

import argparse
import fcntl
import os
import socket
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import anyio.from_thread
import peers
import psutil
from mcp import Client, StdioServerParameters
from measure import grow, warm

from tracekeep import History

WORDS = {"very common": "the", "middling": "timeout", "rare": "quadratic", "a miss": "zqxjkvbw"}
EVERY_SESSION = ["--include-children", "--include-automated", "--include-one-shot"]
FLOOR = [sys.executable, "-c", "import apsw, click"]
_SET_INTERFACE_FLAGS = 0x8914


def stay_on_loopback():
    """Run again with no network but loopback, where this user may: the daemon fetches prices."""
    if os.environ.get("BENCHMARK_IS_OFFLINE"):
        with socket.socket() as handle:
            fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", 1))
    elif (command := peers.offline([sys.executable, *sys.argv]))[0] == "unshare":
        os.execvpe(command[0], command, {**os.environ, "BENCHMARK_IS_OFFLINE": "1"})


def whole(command, environment):
    return lambda: subprocess.run(command, env=environment, capture_output=True, check=True)


def timed(rounds, *actions):
    """Each one's median in milliseconds, taking turns, after a round that is not counted."""
    taken = [[] for _ in actions]
    for _ in range(rounds + 1):
        for times, action in zip(taken, actions, strict=True):
            started = time.perf_counter()
            action()
            times.append((time.perf_counter() - started) * 1000)
    return [median(times[1:]) for times in taken]


@contextmanager
def daemon(environment):
    command = [peers.AGENTSVIEW, "serve", "--no-browser", "--no-update-check", "--port", "0"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, env=environment, **quiet)
    try:
        status = whole([peers.AGENTSVIEW, "serve", "status"], environment)
        while b"http://" not in status().stdout:
            if process.poll() is not None:
                sys.exit("agentsview's daemon did not start")
            time.sleep(0.5)
        wait_until_idle(process.pid)
        yield
    finally:
        process.terminate()
        process.wait()


def wait_until_idle(pid):
    family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    while sum(each.cpu_percent(1) for each in family) > 10:
        pass


def compare(ours, theirs, history, call, rounds):
    print(
        f"\n{'ms, and times as fast':22}{'agentsview':>11}{'its --fts':>11}{'command':>15}{'Python':>15}{'MCP':>15}"
    )
    search = [peers.AGENTSVIEW, "session", "search", "--json", "--limit", "20", *EVERY_SESSION]
    for kind, word in WORDS.items():
        times = timed(
            rounds,
            whole([*search, word], theirs),
            whole([*search, word, "--fts"], theirs),
            whole([peers.TRACEKEEP, "search", word, "--json"], ours),
            lambda word=word: history.search(word),
            lambda word=word: call("search", {"query": word, "limit": 20}),
        )
        row(f"search, {kind}", *times)
    peer, *times = timed(
        rounds,
        whole(
            [peers.AGENTSVIEW, "usage", "daily", "--all", "--json", "--offline", "--no-sync"],
            theirs,
        ),
        whole([peers.TRACEKEEP, "usage", "--json"], ours),
        history.usage,
        lambda: call("usage", {"by": "day"}),
    )
    row("usage by day", peer, None, *times)


def row(title, peer, conversation, *ours):
    cells = "".join(f"{each:8.1f}{peer / each:6.1f}x" for each in ours)
    print(
        f"{title:22}{peer:11.0f}{f'{conversation:.0f}' if conversation else '':>11}{cells}",
        flush=True,
    )


def against_the_floor(ours, rounds):
    questions = [["search", word] for word in WORDS.values()]
    questions += [
        ["sessions"],
        ["sessions", "--runtime", "codex"],
        ["usage"],
        ["stats"],
        ["status"],
    ]
    commands = [FLOOR, *([peers.TRACEKEEP, *each] for each in questions)]
    floor, *times = timed(rounds, *(whole(each, ours) for each in commands))
    print(f"Importing apsw and click takes {floor:.1f} ms")
    for question, taken in zip(questions, times, strict=True):
        print(
            f"  {' '.join(question):28}{taken:7.1f} ms {taken / floor:5.2f} times that", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, help="A home folder; by default the corpus is grown.")
    parser.add_argument("--copies", type=int, default=14)
    parser.add_argument("--scratch", type=Path, help="Keep the tools' data folders here.")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--alone", action="store_true", help="Leave agentsview out.")
    options = parser.parse_args()
    stay_on_loopback()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = options.scratch or Path(temporary)
        home = options.home or scratch / "home"
        if not home.exists():
            grow(home, options.copies)
        ours, theirs = (
            peers.environment(home, scratch / name) for name in ("tracekeep", "agentsview")
        )
        os.environ.clear()
        os.environ.update(ours)
        whole([peers.TRACEKEEP, "sync"], ours)()
        warm(scratch / "tracekeep")
        against_the_floor(ours, options.rounds)
        if options.alone or not peers.AGENTSVIEW.exists():
            print("agentsview is left out. `make peers` installs it.")
            return
        whole([peers.AGENTSVIEW, "sync"], theirs)()
        warm(scratch / "agentsview")
        warm(scratch / "tracekeep")
        del theirs["AGENTSVIEW_NO_DAEMON"]
        server = StdioServerParameters(command=str(peers.TRACEKEEP), args=["mcp"], env=ours)
        with (
            daemon(theirs),
            History() as history,
            anyio.from_thread.start_blocking_portal() as portal,
            portal.wrap_async_context_manager(Client(server)) as client,
        ):

            def call(tool, arguments):
                assert not portal.call(client.call_tool, tool, arguments).is_error

            compare(ours, theirs, history, call, options.rounds)


if __name__ == "__main__":
    main()
