"""The agent's lines: prose, reasoning, calls and tokens."""

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, FAILED
from tracekeep.runtimes.blocks import Block
from tracekeep.runtimes.claude.billing import billing_of, is_one_request, requests_in
from tracekeep.runtimes.claude.lines import SYNTHETIC, TOOLS, Line, Message
from tracekeep.runtimes.claude.state import State
from tracekeep.runtimes.content import text_and_images
from tracekeep.runtimes.reader import known_usage
from tracekeep.runtimes.undercounts import characters_in, is_undercount

_TOOL_USES = ("tool_use", "server_tool_use", "mcp_tool_use")


def read_reply(state: State, line: Line, message: Message) -> None:
    timeline, generated = state.timeline, message.model != SYNTHETIC
    if not (generated or line.is_virtual):
        _stand_in(state, line, message)
        return
    inline, loop = state.is_inline_subagent(line), timeline.loop
    if loop is not None and loop.outcome == FAILED:
        timeline.reopen_loop()
    elif loop is None or not (message.id == state.response or inline or timeline.running):
        state.open_unprompted(line)
    if message.id != state.response or message.id is None:
        state.shown = 0
    state.response, state.sent_back = message.id, False
    state.copied_response = line.request_session_id not in (None, line.session_id)
    state.follow_response()
    stop = message.stop_reason
    ended = stop in ("end_turn", "stop_sequence", "refusal") and not line.is_virtual
    final = True if ended else False if stop or line.is_aborted_mid_stream else None
    for block in message.blocks():
        kind = block.type
        if kind in _TOOL_USES:
            _call(state, block)
        elif kind == "text" and block.text and not block.text.isspace():
            state.shown += len(block.text)
            if inline:
                timeline.add(roles.SUBAGENT_ACTIVITY, block.text, "claude.inline_subagent")
            else:
                timeline.say(block.text, "claude.assistant_text", final)
        elif kind in ("thinking", "redacted_thinking"):
            state.shown += len(block.thinking or "")
            timeline.reason(block.thinking, "full", "claude.thinking")
        elif kind == "compaction" and isinstance(block.content, str):
            timeline.add(roles.COMPACTION_SUMMARY, block.content, "claude.server_compaction")
        elif block.tool_use_id:
            text = text_and_images(block.content)[0]
            timeline.output(block.tool_use_id, text, "claude.server_tool_result")
    if generated:
        _count(state, line, message, inline)
    if ended and not inline:
        timeline.end_loop(COMPLETED)


def _call(state: State, block: Block) -> None:
    call = state.timeline.use_tool(block.id, block.name, block.input, "claude.tool_use", TOOLS)
    if block.id in state.outputs.early:
        state.outputs.pair_early(state.timeline, block.id, call)
    state.outputs.follow(block)
    state.shown += characters_in(block.input)


def _count(state: State, line: Line, message: Message, inline: bool) -> None:
    timeline, loop = state.timeline, state.timeline.loop
    if loop is not None and loop.model is None and message.model and not inline:
        loop.model, loop.effort = message.model, line.effort
    tokens = message.usage
    if tokens is None:
        return
    usage = known_usage(tokens)
    # Gateways and mocks give one id to many responses, but not across Loops or requests.
    response = message.id and f"{message.id} {timeline.loop_count} {line.request_id or ''}"
    billing = billing_of(tokens, message.id, is_undercount(usage.output, state.shown))
    if is_one_request(tokens):
        timeline.count(response, message.model, usage, True, billing)
        return
    for each in requests_in(tokens, message.model, usage, billing):
        key = response and response + each.part
        timeline.count(key, each.model, each.usage, each.in_loop, each.billing)


def _stand_in(state: State, line: Line, message: Message) -> None:
    """A reply that the runtime wrote itself: an API error, or a placeholder on resuming."""
    if text := message.text():
        rule = "claude.api_error" if line.is_api_error_message else "claude.synthetic_reply"
        state.timeline.add(roles.NOTICE, text, rule)
    state.stop(line, FAILED if line.is_api_error_message else None)
