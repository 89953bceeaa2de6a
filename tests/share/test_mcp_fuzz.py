"""Odd arguments to every tool: an answer or an error that names its cause, never a crash."""

import anyio
from builders import Claude
from mcp import Client
from support.mutation import ODD_VALUES, mutated_field, mutated_text, rounds

from tracekeep.mcp.server import build_server

ODD_TEXTS = [
    "last",
    "0-99999999999999999999",
    "9" * 30,
    "9" * 5000,
    "²",
    "٣",
    "-1",
    "2-1",
    "9999999999d",
    "0001-01-01",
    "9999-12-31",
    "0001-01-01T00:00+14:00",
    "%",
    "_",
    "*",
    "[",
    "(a*)*b",
    "~nobody",
    "claude:",
    ":",
    "a" * 60_000,
    "/" * 3000,
    "regex",
    "substring",
    "session",
    "week",
]


def test_no_argument_crashes_a_tool(synced, masked):
    trace = Claude(1).turn("Why the timeout?", "The pool \x1b[2J was small.", "pytest", "failed", 1)
    (hit,) = synced(trace).search("pool").hits
    scope = {"project": "shop", "since": "2001-01-01", "until": "today", "runtime": "claude"}
    calls = [
        ("search", {"query": "pool OR timeout", "mode": "words", "limit": 5, "offset": 0, **scope}),
        ("search", {"query": "po+l", "mode": "regex", "session": trace.id, "role": "conversation"}),
        ("search", {"query": "fail", "tool": "Bash", "model": "claude", "failed": True}),
        ("search", {"file": "a.py", "offset": 1, **scope}),
        ("read", {"session": trace.id, "loops": "0-1", "budget": 300}),
        ("read", {"session": trace.id, "around": hit.item_id}),
        ("read", {"session": trace.id, "item": hit.item_id, "offset": 2}),
        ("sql", {"query": "SELECT :a, text FROM items", "parameters": {"a": 1}, "limit": 2}),
        ("sql", {"query": "SELECT json_extract('{}', text) FROM items WHERE text LIKE 'The%'"}),
        ("read", {"around": hit.ref, "budget": 300}),
        ("read", {"item": hit.ref, "view": "brief"}),
        ("read", {"session": hit.ref, "view": "outline", "loops": "0"}),
        ("digest", {"limit": 2, **scope}),
        ("schema", {"relations": ["items"]}),
        ("usage", {"by": "day", "session": trace.id, "model": "claude", "limit": 3, **scope}),
        ("evidence", {"record_id": 1, "offset": 0}),
    ]
    crashes = []

    async def converse():
        async with Client(build_server(masked)) as client:
            for dice in rounds(800):
                name, arguments = dice.choice(calls)
                key, value = dice.choice(list(arguments.items()))
                odd = dice.choice([*ODD_TEXTS, *ODD_VALUES, mutated_text(dice, str(value))])
                arguments = dice.choice([{**arguments, key: odd}, mutated_field(dice, arguments)])
                if "\\ud" in ascii(arguments):  # Half a surrogate pair is not for the SDK's client.
                    continue
                text = (await client.call_tool(name, arguments)).content[0].text
                assert len(text.encode()) < 40_000 and "\x1b" not in text
                if text == f"Error executing tool {name}":  # All that the SDK says of a crash.
                    crashes.append((name, ascii(arguments)[:200]))

    anyio.run(converse)
    assert crashes == []
