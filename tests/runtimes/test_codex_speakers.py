"""Who spoke in a Codex Session, how its calls were billed, and the facts that it states."""

import json

import pytest
from builders import Codex
from support.queries import column, outcomes, rows, timeline

HUMAN = "role LIKE 'human.%'"


def said(history):
    return timeline(history, where=HUMAN)


@pytest.mark.parametrize("event_first", [False, True])
@pytest.mark.parametrize(
    "wrapper",
    [
        "# Context from my IDE setup:\n\n## Active file: a.py\n\n## My request for Codex:",
        "# Files mentioned by the user:\n\n## a.py: /work/a.py\n\n## My request:",
    ],
)
def test_a_prompt_is_taken_out_of_an_editors_wrapper(wrapper, event_first, synced):
    trace = Codex(1).ask(f"{wrapper}\nFix the login\n")
    if event_first:
        trace.lines[-2:] = trace.lines[:-3:-1]
    history = synced(trace.answer("Done"))
    assert said(history) == [("human.request", "Fix the login")]
    assert "a.py" in column(history, "SELECT text FROM items WHERE role = 'runtime.context'")[0]
    assert column(history, "SELECT title FROM sessions") == ["Fix the login"]


def test_a_persons_own_headings_stay(synced):
    text = "# Bug\nIt fails.\n## My request:\nFix it"
    assert said(synced(Codex(1).turn(text, "Done"))) == [("human.request", text)]


def test_commands_are_the_requests_of_their_loops(synced):
    trace = Codex(1).event("entered_review_mode", user_facing_hint="current changes").start()
    for _ in range(2):
        trace.event("user_message", message="Review the current code changes.")
    trace.event("exited_review_mode").answer("No findings")
    for used in (0, 5):
        goal = {"objective": "Pass the tests", "status": "active", "tokensUsed": used}
        trace.event("thread_goal_updated", goal=goal)
    trace.start().message("user", "<goal_context>Go on</goal_context>").answer("They pass")
    trace.start().message("user", "<user_shell_command>\n<command>\nls\n</command>")
    trace.event("task_complete", turn_id=trace.turn_id).start()
    skill = {"type": "UserMessage", "content": [{"type": "skill", "name": "deploy"}]}
    history = synced(trace.event("item_completed", item=skill).answer("Deployed"))
    typed = ["/review current changes", "/goal Pass the tests", "!ls", "$deploy"]
    assert said(history) == [("human.request", text) for text in typed]
    assert outcomes(history) == ["completed"] * 4
    assert timeline(history, where="role = 'runtime.state'") == [
        ("runtime.state", "Goal (active): Pass the tests")
    ]


def test_other_agents_and_hooks_are_not_people(synced):
    letter = "<codex_delegation><source_thread_id>x</source_thread_id><input>{}</input>"
    trace = Codex(1).turn(letter.format("a &lt; b"), "Yes").start()
    trace.item("function_call_output", name="send_message", output=letter.format("More"))
    trace.steer("<heartbeat>Check the build</heartbeat>")
    trace.message("user", '<hook_prompt hook_run_id="1">Run the tests</hook_prompt>')
    orphan = Codex(2, source={"subagent": "review"}).turn("Review it", "Fine")
    history = synced(trace.answer("Done"), orphan)
    assert said(history) == []
    tasks = column(history, "SELECT text FROM items WHERE role = 'agent.delegation' ORDER BY 1")
    assert tasks == ["More", "Review it", "a < b"]
    assert column(history, "SELECT count(*) FROM items WHERE role = 'runtime.notice'") == [2]


def test_answers_to_questions_are_steering(synced):
    trace = Codex(1).ask("Go")
    answers = {"answers": {"db": {"answers": ["Postgres", "user_note: version 16"]}}}
    call_id = trace.call("request_user_input", questions=[])
    trace.item("function_call_output", call_id=call_id, output=json.dumps(answers))
    tag = "send_user_message_question_reply"
    trace.steer(f'<{tag}>\n[{{"question":"Tabs?","answer":"Spaces"}}]\n</{tag}>')
    assert said(synced(trace))[1:] == [
        ("human.steering", "Postgres\nversion 16"),
        ("human.steering", "Spaces"),
    ]


@pytest.mark.parametrize(
    ("output", "status", "failed"),
    [
        ("exec command rejected by user", "declined", None),
        ('exec_command failed: CreateProcess { "Rejected(\\"rejected by user\\")" }', None, None),
        ("writing outside of the project; rejected by user approval settings", "declined", 1),
    ],
)
def test_a_persons_refusal_is_no_failure(output, status, failed, synced):
    trace = Codex(1).ask("Go")
    call_id = trace.call("exec_command", cmd="rm -r build")
    if status:
        trace.event("exec_command_end", call_id=call_id, status=status, exit_code=-1, stderr=output)
    history = synced(trace.item("function_call_output", call_id=call_id, output=output))
    query = "SELECT failed, variant FROM _items WHERE role = 'tool.output'"
    assert rows(history, query) == [(failed, None if failed else "refused")]


def test_extensions_goals_and_undo_are_known(synced):
    trace = Codex(1).ask("Go")
    search = {"kind": "web.search", "id": "exec-1", "action": {"type": "search", "query": "VAT"}}
    image = {"kind": "image_gen.generation", "id": "exec-2", "revisedPrompt": "A square"}
    for item in (search, image, {"kind": "clock.sleep"}, {"kind": "not.yet"}):
        trace.event("item_completed", item={"type": "Extension", **item})
    history = synced(trace.event("undo_completed", success=True))
    assert column(history, "SELECT tool_name FROM items WHERE tool_name NOT NULL") == [
        "web_search",
        "image_generation",
    ]
    assert timeline(history)[-1] == ("runtime.notice", "Undo completed.")
    assert column(history, "SELECT count(*) FROM records WHERE status = 'unknown'") == [1]


def test_tier_searches_and_provider_change_the_cost(synced):
    trace = Codex(1, model_provider="openai").ask("Go").count()
    for action in ("search", "open_page"):
        trace.item("web_search_call", action={"type": action})
    trace.count().event("thread_settings_applied", thread_settings={"service_tier": "priority"})
    trace.count().event("thread_settings_applied", thread_settings={}).count()
    trace.event("thread_settings_applied", thread_settings={"model_provider_id": "ollama"}).count()
    costs = column(synced(trace), "SELECT cost_usd FROM model_calls ORDER BY occurred_at")
    plain = costs[0]
    assert costs == pytest.approx([plain, plain + 0.01, plain * 2, plain, 0])


def test_git_and_permissions_are_facts(synced):
    git = {"branch": "fix", "commit_hash": "ab12", "repository_url": "https://example.com/shop"}
    trace = Codex(1, git=git).ask("Go")
    trace.add("turn_context", approval_policy="on-request", sandbox_policy={"mode": "read-only"})
    trace.add("turn_context", approval_policy="never", permission_profile={"type": "disabled"})
    trace.event("thread_name_updated", thread_name="Login")
    assert sorted(rows(synced(trace), "SELECT kind, value FROM session_facts")) == [
        ("branch", "fix"),
        ("commit", "ab12"),
        ("name", "Login"),
        ("permission_mode", "never, danger-full-access"),
        ("permission_mode", "on-request, read-only"),
        ("remote", "https://example.com/shop"),
    ]


def test_a_review_that_never_ended_hides_no_later_request(synced):
    trace = Codex(1).event("entered_review_mode", user_facing_hint="main").start()
    history = synced(trace.event("user_message", message="Review it.").turn("Go on", "Done"))
    assert said(history) == [("human.request", "/review main"), ("human.request", "Go on")]


def test_a_refusal_in_exec_output_is_no_failure(history, tmp_path):
    command = {"id": "item_0", "type": "command_execution", "command": "rm -r build"}
    ending = {"status": "declined", "aggregated_output": "exec command rejected by user"}
    events = [
        {"type": "thread.started", "thread_id": Codex(1).id},
        {"type": "turn.started"},
        {"type": "item.completed", "item": command | ending},
    ]
    path = tmp_path / "run.jsonl"
    path.write_text("".join(f"{json.dumps(event)}\n" for event in events), encoding="utf-8")
    history.sync(path)
    query = "SELECT failed, variant FROM _items WHERE role = 'tool.output'"
    assert rows(history, query) == [(None, "refused")]
