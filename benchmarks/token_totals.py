"""Compare each Session's tokens with ccusage's: `token_totals.py [HOME]`."""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import peers

from tracekeep import History

# ccusage adds a Claude Code subagent to its parent, even if the parent's file is absent.
OURS = """
SELECT runtime, native_id, sum(input) AS input, sum(output) AS output,
    (SELECT locator FROM sources WHERE session_id = sessions.session_id) AS path
FROM sessions JOIN model_calls USING (session_id) GROUP BY session_id
"""


def our_totals(home, data):
    totals = Counter()
    with History(data) as history:
        history.sync(*(home / name for name in peers.FOLDERS))
        for row in history.sql(OURS, limit=0).rows:
            path = Path(row["path"])
            name = row["native_id"]
            if row["runtime"] == "claude":
                name = path.parents[1].name if path.parent.name == "subagents" else path.stem
            totals.update({(row["runtime"], name, side): row[side] for side in ("input", "output")})
    return totals


def their_totals(home, data):
    totals = Counter()
    for runtime in ("claude", "codex", "pi"):
        command = peers.offline([peers.CCUSAGE, runtime, "session", "--json", "--offline"])
        printed = subprocess.check_output(command, env=peers.environment(home, data))
        for session in json.loads(printed)["sessions"]:
            name = session["sessionId"][-36:] if runtime == "codex" else session["sessionId"]
            parts = ("inputTokens", "cacheReadTokens", "cacheCreationTokens")
            totals[runtime, name, "input"] += sum(session[part] for part in parts)
            totals[runtime, name, "output"] += session["outputTokens"]
    return totals


def main(home):
    with tempfile.TemporaryDirectory() as data:
        ours, theirs = our_totals(home, data), their_totals(home, data)
    sessions = sorted({key[:2] for key in ours | theirs})
    differing = Counter()
    for session in sessions:
        pairs = [(ours[*session, side], theirs[*session, side]) for side in ("input", "output")]
        if any(a != b for a, b in pairs):
            differing[session[0]] += 1
            print(
                *session,
                "input {:,} against {:,}".format(*pairs[0]),
                "output {:,} against {:,}".format(*pairs[1]),
            )
    for runtime, count in Counter(runtime for runtime, _ in sessions).items():
        print(f"{runtime}: {count - differing[runtime]} of {count} agree")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve() if sys.argv[1:] else peers.PUBLIC)
