"""Who spoke, and what is stated, in the traces of Gemini CLI, Cursor and Antigravity."""

import pytest
from builders import Antigravity, Cursor, Gemini
from support.queries import one, rows

SAID = "SELECT role, text FROM items WHERE role LIKE 'human.%' ORDER BY item_id"
OUTPUTS = "SELECT refused, failed FROM items WHERE role = 'tool.output'"


@pytest.mark.parametrize("written", [None, "", 7, {}, "lost"])
def test_a_gemini_session_outlives_its_header(synced, written):
    trace = Gemini(1).turn("alpha", "a")
    trace.lines[0]["sessionId"] = written
    if written == "lost":
        del trace.lines[0]
    history = synced(trace)
    assert rows(history, SAID) == [("human.request", "alpha")]
    assert one(history, "SELECT native_id FROM sessions") == trace.id[-8:]


def test_gemini_s_summary_is_the_title_and_context_hides_no_prompt(synced):
    context = "Here is the user's editor context as a JSON object.\n```json\n{}\n```\n"
    trace = Gemini(1).turn(f"{context}alpha", "a").add(**{"$set": {"summary": "The cart"}})
    history = synced(trace)
    assert rows(history, SAID) == [("human.request", "alpha")]
    assert history.session(trace.id).title == "The cart"


def test_a_gemini_subagent_s_result_is_not_its_title(synced):
    parent = Gemini(1).turn("alpha", "a")
    helper = Gemini(2, parent=parent.id).turn("Audit the cart", "Done")
    helper.add(**{"$set": {"summary": '{"response": "Done"}'}})
    assert synced(parent, helper).session(helper.id).title == "Audit the cart"


def gemini_call(name, status, **response):
    trace = Gemini(1).ask("alpha")
    result = [{"functionResponse": {"id": "c", "name": name, "response": response}}]
    call = {"id": "c", "name": name, "args": {}, "status": status, "result": result}
    return trace.add(**trace.answer("").last, toolCalls=[call]).message("user", result)


def test_a_denied_gemini_call_is_no_failure(synced):
    denial = "[Operation Cancelled] Reason: User denied execution."
    assert rows(synced(gemini_call("write_file", "cancelled", error=denial)), OUTPUTS) == [
        (1, None)
    ]


@pytest.mark.parametrize(
    ("tool", "output", "steering"),
    [
        ("ask_user", '{"answers":{"0":"Blue","1":"No"}}', ["Blue\nNo"]),
        (
            "exit_plan_mode",
            "Plan rejected. User feedback: Less\n\nThe plan is stored at: /p",
            ["Less"],
        ),
        ("read_file", '{"answers":{"0":"Blue"}}', []),
    ],
)
def test_what_is_typed_into_a_gemini_result_is_steering(synced, tool, output, steering):
    history = synced(gemini_call(tool, "success", output=output))
    assert rows(history, SAID)[1:] == [("human.steering", each) for each in steering]


def test_a_gemini_search_is_billed_with_its_response(synced):
    history = synced(gemini_call("google_web_search", "success", output="found"))
    assert rows(history, "SELECT web_searches FROM model_calls") == [(1,)]


@pytest.mark.parametrize(
    ("text", "request_"),
    [
        (
            "<attached_files><user_query>x</user_query></attached_files><user_query>a</user_query>",
            "a",
        ),
        ("<user_query>\ncut short", "cut short"),
        ("<user_info>OS</user_info>\nbare", "bare"),
        (
            "<cursor_commands>\n--- Cursor Command: fix ---\n</cursor_commands><user_query></user_query>",
            "/fix",
        ),
        ("<b>markup</b> is text", "<b>markup</b> is text"),
        ("<user_query>Briefly inform the user about the task result.</user_query>", None),
        ("<timestamp>Monday, Nov 23, 2026, 8:51 PM (UTC+8)</timestamp>", None),
    ],
)
def test_cursor_s_wrappers(synced, text, request_):
    history = synced(Cursor(1).message("user", type="text", text=text).answer("a"))
    assert rows(history, SAID) == ([("human.request", request_)] if request_ else [])


@pytest.mark.parametrize(
    ("path", "folder"),
    [("/work.shop/a.py", "/work.shop"), ("/work/shopping/a.py", None), ("/work/shop/店/a", None)],
)
def test_cursor_s_folder_is_known_only_if_a_path_confirms_it(synced, path, folder):
    trace = Cursor(1).ask("alpha", "<git_status>\n## dev...origin/dev\n</git_status>")
    trace.message("assistant", type="tool_use", name="Read", input={"path": path})
    assert rows(synced(trace), "SELECT working_directory, branch FROM sessions") == [
        (folder, "dev")
    ]


def test_antigravity_s_title_messages_answers_and_refusals(synced):
    trace, child = Antigravity(1).ask("alpha"), Antigravity(2).id
    trace.step(
        "SYSTEM", "CHECKPOINT", content="{{ CHECKPOINT 0 }}\n# USER Objective:\n### Cart\n\nx"
    )
    trace.use("invoke_subagent", f'"conversationId": "{child}"', Subagents=[{"Prompt": "go"}])
    sent = f"[Message] timestamp=0 sender={child} priority=HIGH content=done\n</SYSTEM_MESSAGE>"
    trace.step("SYSTEM", "SYSTEM_MESSAGE", content=sent).use(
        "ask_question", "Created At: 0\nA1: Blue"
    )
    trace.use("run_command", "User denied permission to run it").lines[-1]["status"] = "ERROR"
    history = synced(trace)
    assert history.session(trace.id).title == "Cart"
    assert rows(history, SAID) == [("human.request", "alpha"), ("human.steering", "Blue")]
    assert one(history, "SELECT text FROM items WHERE role = 'subagent.report'") == "done"
    assert rows(history, OUTPUTS)[-1] == (1, None)


def test_a_subagent_s_task_is_no_person_s_request(synced):
    child = Antigravity(2).turn("go", "done")
    parent = Antigravity(1).ask("alpha")
    parent.use("invoke_subagent", f'"conversationId": "{child.id}"', Subagents=[{"Prompt": "go"}])
    assert rows(synced(child), SAID) == [("human.request", "go")]
    history = synced(parent)
    assert rows(history, SAID) == [("human.request", "alpha")]
    history.forget(parent.id)
    assert rows(history, SAID) == [("human.request", "go")]
