"""Who spoke, what was billed and what is stated of the Session, in Claude Code and Pi."""

import pytest
from builders import Claude, Pi
from builders.output import ClaudeStream
from support.queries import column, contents, one, rows, timeline

from tracekeep import History

REFUSAL = "The user doesn't want to proceed with this tool use. The tool use was rejected."
SAID = f"{REFUSAL} To tell you how to proceed, the user said:\n"
OPENED = "<ide_opened_file>The user opened a.py</ide_opened_file>"
PEER = '<cross-session-message from="uds:1">Rebase</cross-session-message>'


@pytest.fixture
def read(synced, tmp_path):
    """Sync a trace whole, and check that a sync after each line ends the same."""

    def sync(trace):
        history, lines = synced(trace), trace.lines
        with History(tmp_path / "pieces") as pieces:
            for count in range(1, len(lines) + 1):
                trace.lines = lines[:count]
                trace.write(tmp_path / "growing")
                pieces.sync(tmp_path / "growing")
            assert contents(pieces) == contents(history)
            assert facts(pieces) == facts(history)
        return history

    return sync


def people(history):
    return timeline(history, where="role LIKE 'human.%'")


def facts(history):
    return rows(history, "SELECT kind, value FROM session_facts ORDER BY session_position")


def calls(history, columns="model, input, output"):
    return sorted(rows(history, f"SELECT {columns} FROM model_calls"), key=str)


def step(kind, tokens_in, tokens_out, model=None):
    return {"type": kind, "input_tokens": tokens_in, "output_tokens": tokens_out, "model": model}


def test_a_slash_command_that_sets_the_agent_to_work_is_the_request(read):
    trace = Claude(1).command("fix", "the <b> tag", origin={"kind": "human"})
    trace.user("Fix it with a test", isMeta=True).answer("Fixed")
    trace.command("goal", "green", local=True)
    trace.user("<local-command-stdout>Goal set</local-command-stdout>")
    trace.user("Work towards the goal", isMeta=True).answer("Green")
    trace.command("cost", local=True).user("<local-command-stdout>$1</local-command-stdout>")
    trace.answer("Unprompted").command("poll", promptSource="system").answer("Nothing new")
    trace.command("exit", local=True).user("Continue from where you left off.", isMeta=True)
    trace.answer("Back")
    history = read(trace)
    assert people(history) == [
        ("human.request", "/fix the <b> tag"),
        ("human.request", "/goal green"),
    ]
    assert one(history, "SELECT count(*) FROM loops") == 5


@pytest.mark.parametrize("fields", [{}, {"promptSource": "typed"}])
@pytest.mark.parametrize(
    "content",
    [
        f"{OPENED} Why?",
        f"Why?\n\n{OPENED}",
        f"<system-reminder>Be brief</system-reminder>\n{OPENED}\nWhy?",
        [{"type": "text", "text": OPENED}, {"type": "text", "text": "Why?"}],
        [{"type": "text", "text": f"{OPENED}Why?"}, {"type": "image"}],
    ],
)
def test_a_prompt_is_taken_out_of_an_editors_wrapper(content, fields, synced):
    history = synced(Claude(1).user(content, **fields).answer("Because"))
    assert people(history) == [("human.request", "Why?")]
    assert ("runtime.context", OPENED) in timeline(history)


@pytest.mark.parametrize("text", [f"What is {OPENED}", "<ide_selection> is never closed", PEER])
def test_a_tag_that_a_person_typed_stays_in_the_prompt(text, synced):
    assert people(synced(Claude(1).ask(text).answer("A tag"))) == [("human.request", text)]


def test_another_agents_message_is_not_a_persons(read):
    lead = '<teammate-message teammate_id="team-lead">Test it</teammate-message>'
    mate = '<teammate-message teammate_id="docs">Done</teammate-message>'
    trace = Claude(1).user(lead).run("make").steer(PEER)
    trace.note("queue-operation", operation="enqueue", content=mate)
    trace.note("queue-operation", operation="remove").answer("Tested").user(mate).answer("Good")
    trace.user("Hello", origin={"kind": "peer"}, isMeta=True).answer("Hi")
    history = read(trace)
    assert timeline(history, where="role IN ('agent.delegation', 'subagent.activity')") == [
        ("agent.delegation", lead),
        *(("subagent.activity", text) for text in (PEER, mate, "Hello")),
    ]
    assert people(history) == []


@pytest.mark.parametrize(
    ("result", "failed", "refused", "steering"),
    [
        (REFUSAL, None, 1, []),
        (f"{SAID}Use Decimal\n\nNote: The user's next message may help.", None, 1, ["Use Decimal"]),
        (f"{SAID}The user wants to clarify these questions.\n  Answer: Red", None, 1, ["Red"]),
        (f"{REFUSAL} Yet this call was stopped while running, not refused.", None, 0, []),
        (f"Exit code 1\n{SAID}Quoted", 1, 0, []),
    ],
)
def test_a_refusal_is_no_failure(result, failed, refused, steering, synced):
    history = synced(Claude(1).ask("Go").use("ExitPlanMode", result, True, plan="Floats"))
    assert timeline(history, None, "failed, refused", "role = 'tool.output'") == [(failed, refused)]
    assert people(history)[1:] == [("human.steering", text) for text in steering]


def test_answers_to_the_agents_questions_are_steering(read):
    notes = {"answers": {"Colour?": "Red"}, "annotations": {"Colour?": {"notes": "but dark"}}}
    trace = Claude(1).ask("Go").use("AskUserQuestion", "Answered", notes=notes)
    trace.use("AskUserQuestion", 'The user answered: "Size?"="Big", "When?"="Now". Go on.')
    trace.use("mcp__forum__read", "Answered", notes=notes)
    assert [text for _, text in people(read(trace))] == ["Go", "Red\nbut dark", "Big\nNow"]


@pytest.mark.parametrize(("compacts", "active"), [(True, [1, 1, 1, 1]), (False, [1, 0, 0, 1])])
def test_lines_appended_again_after_a_compaction_are_no_rewind(compacts, active, read):
    trace = Claude(1).turn("One", "1")
    again, leaf = trace.copied_lines(), trace.leaf
    trace.turn("Two", "2")
    if compacts:
        trace.compact("So far")
    trace.turn("Three", "3")
    trace.lines += again
    trace.leaf = leaf
    assert column(read(trace.turn("Four", "4")), "SELECT active FROM loops") == active


@pytest.mark.parametrize(
    ("steps", "others"),
    [
        ([step("message", 1110, 20)], []),
        (
            [
                step("message", 110, 5),
                step("advisor_message", 9, 7, "o"),
                step("message", 1000, 15),
            ],
            [("o", 9, 7)],
        ),
        ([step("compaction", 900, 70), step("message", 1110, 20)], [(Claude.model, 900, 70)]),
        (
            [
                step("message", 500, 0, "declined at once"),
                step("message", 500, 3, "declined later"),
                step("fallback_message", 1110, 20, Claude.model),
            ],
            [("declined later", 500, 3)],
        ),
    ],
)
def test_each_request_behind_a_response_counts_once(steps, others, read):
    trace = Claude(1).ask("Go").reply("A", "B", stop="end_turn", tokens={"iterations": steps})
    assert calls(read(trace)) == sorted([(Claude.model, 1110, 20), *others], key=str)


def test_counts_that_include_the_advisor_do_not_count_it_twice(synced):
    steps = [step("message", 1010, 15), step("advisor_message", 100, 5, "o")]
    history = synced(Claude(1).ask("Go").reply("A", tokens={"iterations": steps}))
    assert calls(history) == [(Claude.model, 1010, 15), ("o", 100, 5)]


@pytest.mark.parametrize(("geo", "region"), [("us", "us"), ("not_available", None), ("", None)])
def test_the_region_is_kept(geo, region, read):
    trace = Claude(1).ask("Go").reply("A", tokens={"inference_geo": geo})
    assert calls(read(trace), "region") == [(region,)]


def test_speed_tier_provider_and_searches_are_kept(read):
    tokens = {"speed": "fast", "service_tier": "priority"}
    tokens["server_tool_use"] = {"web_search_requests": 3}
    trace = Claude(1).ask("Go").reply("A", message_id="msg_bdrk_01", tokens=tokens)
    assert calls(read(trace), "provider, speed, service_tier, web_searches") == [
        ("amazon-bedrock", "fast", "priority", 3)
    ]


@pytest.mark.parametrize(
    "notes", [{"searchCount": 2}, {"results": [{"content": []}, "Prose", {"content": []}]}, None]
)
def test_searches_are_counted_from_the_tools_result(notes, read):
    text = "Found" if notes else "Results\n\nLinks: [1]\n\nLinks: [2]"
    trace = Claude(1).ask("Go").use("WebSearch", text, notes=notes).run("cat log", text)
    query = "SELECT web_searches, cost_usd FROM model_calls WHERE web_searches"
    assert rows(read(trace), query) == [(2, pytest.approx(0.02))]


def test_the_lines_of_a_response_together_show_that_its_count_is_too_low(read):
    trace = Claude(1).ask("Go").reply("word " * 20, "word " * 20).ask("More").answer("word " * 20)
    trace.ask("Edit").use("MultiEdit", "Done", edits=[{"new_string": "word " * 100}])
    assert column(read(trace), "SELECT lower_bound FROM model_calls ORDER BY record_id") == [
        1,
        0,
        1,
    ]


def test_facts_are_kept_when_they_change(read):
    worktree = {
        "originalCwd": "/work/shop/src",
        "worktreePath": "/work/shop/.claude/worktrees/7",
        "worktreeBranch": "seven",
        "originalHeadCommit": "abc1234",
    }
    url = "https://example.com/shop/pull/1"
    trace = Claude(1).user("Go", gitBranch="main", permissionMode="plan")
    trace.note("worktree-state", worktreeSession=worktree).reply("A", gitBranch="next")
    trace.note("worktree-state", worktreeSession=worktree).reply("B", gitBranch="HEAD")
    trace.note("permission-mode", permissionMode="plan").note("pr-link", prUrl=url)
    trace.note("ai-title", aiTitle="Made").note("custom-title", customTitle="Given")
    history = read(trace.note("relocated", relocatedCwd="/work/till").note("isolation-latch"))
    assert facts(history) == [
        ("branch", "main"),
        ("permission_mode", "plan"),
        ("repository", "/work/shop"),
        ("branch", "seven"),
        ("commit", "abc1234"),
        ("branch", "next"),
        ("pull_request", url),
        ("title", "Made"),
        ("name", "Given"),
    ]
    assert one(history, "SELECT working_directory FROM sessions") == "/work/till"
    assert "unknown" not in str(rows(history, "SELECT * FROM records"))


def test_a_summary_is_the_title_only_of_the_session_that_it_sums_up(read):
    trace = Claude(1).turn("Go", "Done").note("summary", summary="Another's", leafUuid="elsewhere")
    trace.lines.insert(0, {"type": "summary", "summary": "Its own", "leafUuid": trace.leaf})
    assert one(read(trace), "SELECT title FROM sessions") == "Its own"


def test_an_empty_name_takes_the_name_away(synced):
    claude, pi = Claude(1).ask("Go"), Pi(2).ask("Go")
    for name in ("Given", ""):
        claude.note("custom-title", customTitle=name)
        pi.entry("session_info", name=name)
    assert column(synced(claude, pi), "SELECT title FROM sessions") == ["Go", "Go"]


def test_printed_output_has_searches_refusals_and_a_lower_bound_if_it_is_cut(history, home):
    trace = ClaudeStream(1).ask("Go").event("system", subtype="status", permissionMode="plan")
    trace.reply(type="tool_use", id="1", name="Edit", input={})
    result = {"type": "tool_result", "tool_use_id": "1", "content": f"{SAID}No", "is_error": True}
    trace.event("user", message={"content": [result]}).answer("Done")
    total = {"inputTokens": 2220, "outputTokens": 40, "webSearchRequests": 2}
    trace.lines[-1]["modelUsage"] = {trace.model: total}
    trace.ask("More").run("make").write(home)
    history.sync(home / "ci")
    assert people(history) == [("human.steering", "No")]
    assert facts(history) == [("permission_mode", "plan")]
    assert calls(history, "output, web_searches, lower_bound") == [
        (0, 2, 0),
        (1, 0, 0),
        (1, 0, 1),
        (39, 0, 0),
    ]


def test_pi_states_the_provider_the_model_served_and_what_was_charged(read):
    def costing(**cost):
        return {**Pi.tokens(), "cost": cost}

    trace = Pi(1).ask("Go").reply("A", "stop", provider="ollama", usage=costing(total=9))
    trace.entry("compaction", summary="So far", usage=Pi.tokens()).ask("More")
    charged = costing(total=0.5, totalFromProvider=True)
    trace.reply("B", "stop", provider="openrouter", model="auto", responseModel="m", usage=charged)
    trace.ask("Long").reply("word " * 100, "stop", provider="anthropic")
    assert calls(read(trace), "provider, model, charged_usd, lower_bound") == [
        ("anthropic", Pi.model, None, 1),
        *[("ollama", Pi.model, None, 0)] * 2,
        ("openrouter", "m", 0.5, 0),
    ]


def test_who_spoke_in_pi(read):
    trace = Pi(1).ask('<file name="/work/a.py">\npass\n</file>\nExplain').answer("It passes")
    trace.ask('<skill name="tidy" location="/skills">\nTidy up\n</skill>')
    trace.message("toolResult", "Blocked by user: keep it", toolName="bash", isError=True)
    trace.message("toolResult", "User wrote: Red", toolName="question", details={"answer": "Red"})
    trace.message("toolResult", "User wrote: a book", toolName="read")
    history = read(trace.run("login", "User denied access", 1))
    assert people(history) == [
        ("human.request", "Explain"),
        ("human.request", "/skill:tidy"),
        ("human.steering", "keep it"),
        ("human.steering", "Red"),
    ]
    assert one(history, "SELECT sum(refused), sum(failed) FROM items") == (1, 1)
