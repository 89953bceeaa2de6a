"""Families of Sessions in which one member gives a password away and all members repeat it."""

import base64
import json
import random
import shlex
from typing import NamedTuple
from urllib.parse import quote

from builders import (
    Antigravity,
    Claude,
    ClaudeStream,
    Codex,
    Copilot,
    Cursor,
    Gemini,
    OpenCode,
    Pi,
)

from support.credentials import ALPHANUMERIC
from tracekeep.secrets import mask

_PIECE = 9
_NAMED = [
    "DB_PASSWORD={}",
    "mysql -u root -p{} shop",
    "curl https://db.internal/x \\\n  -u admin:{}",
    "postgres://app:{}@db.internal/shop",
    '{{"password": "{}"}}',
]
_SPELLINGS = [
    str,
    shlex.quote,
    lambda value: quote(value, safe=""),
    lambda value: json.dumps(json.dumps(value)),
    lambda value: f"{value[:5]}\x1b[01;31m{value[5:9]}\x1b[m{value[9:]}",
    lambda value: f"{value[:14]}…",
    lambda value: f"…{value[-14:]}",
    lambda value: base64.b64encode(f"root:{value}".encode()).decode(),
]


class Family(NamedTuple):
    members: list
    # Each is given away once. The first has no signs, so that it can be part of any name.
    passwords: list[str]


def password(chance, signs=""):
    """Its kinds of character alternate, so that no rule takes it for words."""
    kinds = [ALPHANUMERIC[:26], ALPHANUMERIC[26:52], ALPHANUMERIC[52:]]
    letters = [chance.choice(kinds[at % 3]) for at in range(chance.randrange(16, 24))]
    for sign in chance.sample(signs, min(len(signs), 2)):
        letters.insert(chance.randrange(3, len(letters) - 3), sign)
    return "".join(letters)


def pieces_in(answer, passwords):
    """The pieces of these passwords that an answer shows, in any case, as hex or in base64."""
    shown = str(answer).lower()
    forms = [
        *passwords,
        *(base64.b64encode(f"root:{p}".encode()).decode()[8:-4] for p in passwords),
    ]
    pieces = {each[at : at + _PIECE] for each in forms for at in range(len(each) - _PIECE + 1)}
    return sorted(p for p in pieces if p.lower() in shown or p.encode().hex() in shown)


def families(seed):
    chance = random.Random(seed)
    kinds = (Claude, Codex, Pi, OpenCode, Gemini, Cursor, Copilot, Antigravity, ClaudeStream)
    return [_family(kind, chance) for kind in kinds]


def _family(kind, chance):
    passwords = [password(chance), password(chance, "!*+-_~%"), password(chance)]
    root = kind(chance.random(), cwd=f"/work/{passwords[0]}")
    members = [root.turn("begin", "begun", "ls", "notes")]
    for _ in range(4):
        relatives = _relatives(chance.choice(members), chance.random())
        members += [chance.choice(relatives)().turn("go on", "gone on")] if relatives else []
    for each in passwords:
        chance.choice(_ways_to_give_away(kind))(chance.choice(members), each, chance)
    for member in members:
        _repeat(member, passwords, chance)
    return Family(members, passwords)


def _relatives(trace, seed):
    """Ways to make a fork or a subagent of it."""
    if isinstance(trace, Claude):
        if trace.parent:
            return []
        return [lambda: trace.delegate(f"help {seed}", "helped"), lambda: trace.fork(seed)]
    forks = [lambda: trace.fork(seed)] if hasattr(trace, "fork") else []
    if isinstance(trace, Codex):
        source = {"subagent": {"thread_spawn": {"parent_thread_id": trace.id}}}
        return [*forks, lambda: trace.later(seed, source=source)]
    if isinstance(trace, OpenCode | Gemini | Cursor):
        return [*forks, lambda: trace.later(seed, parent=trace.id)]
    return forks


def _named(value, chance):
    """In a way that the rules know. What they know is for other tests to say."""
    texts = (form.format(value) for form in _NAMED)
    return chance.choice([text for text in texts if value not in mask(text)])


def _ways_to_give_away(kind):
    def in_a_command(trace, value, chance):
        trace.turn("connect", "connected", _named(value, chance))

    def in_an_answer(trace, value, chance):
        trace.turn("which", _named(value, chance))

    def in_no_item(trace, value, _chance):
        trace.turn("look", "seen").lines[-1]["environment"] = {"DB_PASSWORD": value}

    def in_no_string(trace, value, _chance):
        """Only the text that a reader joins has the name beside the value."""
        parts = ["machine db login ann password", value]
        trace.user([{"type": "text", "text": each} for each in parts]).answer("noted")

    ways = [in_a_command, in_an_answer]
    if kind is not OpenCode:  # Its rows have no room for an unknown member.
        ways.append(in_no_item)
    return [*ways, in_no_string] if kind is Claude else ways


def _repeat(trace, passwords, chance):
    """With nothing around them that a rule could know."""

    def some():
        return chance.choice(_SPELLINGS)(chance.choice(passwords))

    name = passwords[0]
    trace.model = f"model-{name}"
    trace.title = f"About {chance.choice(passwords)}"
    trace.turn(f"try {some()} now", f"tried {some()} then", f"./{name} {some()} x", f"saw {some()}")
    trace.turn(
        "again", " and ".join(passwords), f"sh -c {shlex.quote(f'echo {some()}')}", some(), 1
    )
    if isinstance(trace, Claude):
        trace.ask("edit").use(f"mcp__{name}", some(), **{name: some()})
        trace.use("Edit", "ok", file_path=f"/srv/{name}.txt", old_string=some(), new_string=some())
        trace.run("git commit -a", f"[{name} 1a2b3c4] Use {name}")
        halves = [{"type": "text", "text": text} for text in (f"it is {name[:9]}", name[9:])]
        trace.user(halves).answer("edited")
        trace.note("custom-title", customTitle=trace.title).note(f"odd-{name}")
    if isinstance(trace, ClaudeStream):
        for at in range(0, len(name), 3):
            delta = {"type": "text_delta", "text": name[at : at + 3]}
            trace.event("stream_event", event={"type": "content_block_delta", "delta": delta})
    if isinstance(trace, Pi):
        trace.entry("custom_message", customType=f"kind-{name}", content=some())
