"""Holds an index against a recorded scenario's `expected.json`."""

import json

from support.queries import column, one, parents
from tracekeep.model import roles

COUNTERS = ("input", "cached", "cache_write", "output", "reasoning")
# What the recordings' manual says that a runtime does not write.
ONLY_SUMS = ("hermes", "droid")
NO_REASONING_COUNT = ("kimi-code", "cline", "droid")


def check_scenario(history, expected):
    native = {session["key"]: session["native_id"] for session in expected["sessions"]}
    for session in expected["sessions"]:
        if session["native_id"] is None:  # The script does not learn it: its task tells it apart.
            native[session["key"]] = one(
                history,
                "SELECT native_id FROM items JOIN sessions USING (session_id) WHERE role ="
                " 'agent.delegation' AND tool_name IS NULL AND instr(text, ?)",
                session["loops"][0]["inputs"][0]["marker"],
            )
    assert sorted(column(history, "SELECT native_id FROM sessions")) == sorted(native.values())
    for link in ("forked_from", "delegated_from"):
        found = {child: parent for child, (parent, _) in parents(history, link).items()}
        assert found == {native[s["key"]]: native[s[link]] for s in expected["sessions"] if s[link]}
    assert usage(history, "1") == _written(expected, expected["usage_written"])
    for session in expected["sessions"]:
        _check_session(history, expected, session, native)


def _written(expected, tokens):
    return tokens | {"reasoning": 0} if expected["runtime"] in NO_REASONING_COUNT else tokens


def usage(history, where, *parameters):
    sums = ", ".join(f"coalesce(sum({name}), 0) AS {name}" for name in COUNTERS)
    return history.sql(f"SELECT {sums} FROM model_calls WHERE {where}", parameters).rows[0]


def _check_session(history, expected, session, native):
    session_id = one(
        history, "SELECT session_id FROM sessions WHERE native_id = ?", native[session["key"]]
    )
    assert usage(history, "session_id = ?", session_id) == _written(
        expected, session["usage_written"]
    )
    items = history.sql("SELECT * FROM items WHERE session_id = ?", [session_id], limit=0).rows
    copied = [
        i["text"] for i in items if i["inherited"] and i["active"] and i["role"] == roles.REQUEST
    ]
    assert all(any(marker in text for marker in session["inherited_requests"]) for text in copied)
    own = [item for item in items if not item["inherited"]]
    summaries = "".join(i["text"] or "" for i in own if i["role"] == roles.COMPACTION_SUMMARY)
    for compaction in session["compactions"]:
        written = set(compaction["summary_markers"]) - set(expected["markers_not_written"])
        assert all(marker in summaries for marker in written) or not summaries
    query = "SELECT * FROM loops WHERE session_id = ? AND NOT inherited ORDER BY session_position"
    loops = history.sql(query, [session_id]).rows
    assert [(loop["outcome"], not loop["active"]) for loop in loops] == [
        (loop["outcome"], loop["rewound"]) for loop in session["loops"]
    ]
    for position, (loop, truth) in enumerate(zip(loops, session["loops"], strict=True)):
        held = sorted(
            (i for i in own if i["loop_id"] == loop["loop_id"]), key=lambda i: i["loop_position"]
        )
        _check_messages(held, truth, expected["markers_not_written"], session["delegated_from"])
        _check_calls(history, held, truth, expected["markers_not_written"], native)
        calls = [
            call["usage"]
            for call in expected["model_calls"]
            if (call["session"], call["loop"], call["purpose"])
            == (session["key"], position, "turn")
            and call["usage_written_in"]
        ]
        written = {name: sum(call[name] for call in calls) for name in COUNTERS}
        counted = usage(history, "loop_id = ?", loop["loop_id"])
        # A sum for a whole Session may be no Loop's.
        is_unplaced = expected["runtime"] in ONLY_SUMS and not any(counted.values())
        assert is_unplaced or counted == _written(expected, written)


def _check_messages(items, truth, unwritten, delegated):
    def check(role, markers):
        texts = [
            item["text"] or "" for item in items if item["role"] == role and not item["tool_name"]
        ]
        markers = [marker for marker in markers if marker and marker not in unwritten]
        assert len(texts) == len(markers), (role, texts)
        assert all(marker in text for marker, text in zip(markers, texts, strict=True))

    for kind, role in (
        ("request", roles.REQUEST),
        ("steering", roles.STEERING),
        ("delegation", roles.DELEGATION),
    ):
        check(role, [given["marker"] for given in truth["inputs"] if given["kind"] == kind])
    check(roles.REASONING, truth["reasoning"])
    check(roles.COMMENTARY, truth["commentary"])
    check(roles.FINAL_ANSWER, [truth["final_answer"]])
    humans = [item for item in items if item["role"] in (roles.REQUEST, roles.STEERING)]
    assert [json.loads(item["semantic"])["value"]["has_images"] for item in humans] == [
        bool(given["images"]) for given in truth["inputs"] if given["kind"] != "delegation"
    ]
    assert all(
        item["active"] != truth["rewound"] for item in items if item["role"] in roles.CONVERSATION
    )


def _check_calls(history, items, truth, unwritten, native):
    calls = [item for item in items if item["role"] in roles.CALLS and item["tool_name"]]
    for call in truth["tool_calls"]:
        found = _the_call(calls, call)
        if (
            found is None
        ):  # A script that failed, or a release that does not write what scripts ran.
            assert call["via"] == "exec"
            scripts = [c for c in calls if c["tool_name"] == "exec"]
            found = [c for c in scripts if (call["command"] or call["path"]) in c["text"]][-1]
        calls.remove(found)
        outputs = [item for item in items if item["call_item_id"] == found["item_id"]]
        assert outputs
        if call["child"]:
            child = json.loads(found["semantic"])["value"]["child_session_id"]
            assert (
                one(history, "SELECT native_id FROM sessions WHERE session_id = ?", child)
                == native[call["child"]]
            )
        if call["interrupted"]:
            continue
        (output,) = outputs
        assert bool(output["failed"]) == call["failed"]
        if call["exit_code"] or output["exit_code"]:
            assert output["exit_code"] == call["exit_code"]
        if call["output_marker"] not in (None, *unwritten):
            assert call["output_marker"] in output["text"]
        if found["tool_name"] == "exec":
            calls.append(found)
    assert [call["text"] for call in calls if call["tool_name"] != "exec"] == []


def _the_call(calls, call):
    if call["kind"] == "shell":
        return next(
            (c for c in calls if c["role"] == roles.SHELL_CALL and c["text"] == call["command"]),
            None,
        )
    if call["kind"] == "delegate":
        return next(c for c in calls if c["role"] == roles.DELEGATION)
    named = (
        c for c in calls if c["tool_name"] == call["name"] and (call["path"] or "") in c["text"]
    )
    return next(named, None)
