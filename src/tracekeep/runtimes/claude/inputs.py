"""What reaches the agent in the user's name: prompts, results and the runtime's own text."""

from tracekeep.model import roles
from tracekeep.model.facts import INTERRUPTED
from tracekeep.runtimes.blocks import Block
from tracekeep.runtimes.claude.lines import INTERRUPTION, SUMMARY, Line
from tracekeep.runtimes.claude.speakers import (
    AGENT_ORIGINS,
    ENCLOSURES,
    command_in,
    is_from_agent,
    is_from_lead,
    is_from_program,
)
from tracekeep.runtimes.claude.state import Command, State
from tracekeep.runtimes.markers import Marker, marker_of
from tracekeep.runtimes.reader import SideFiles, add_injected

_TYPED = ("typed", "queued", "suggestion_accepted")
_STOPPED_BY_HOOK = "Operation stopped by hook:"


def read_input(state: State, line: Line, content: str | list[Block], side_files: SideFiles) -> None:
    if isinstance(content, str):
        _text(state, line, content, False)
        return
    texts, images, results = [], False, False
    for block in content:
        if block.type == "tool_result":
            results = True
            if state.timeline.loop is None:
                state.open_loop(line, "claude.tool_result")
            state.follow_response()
            state.outputs.result(state.timeline, line, block, side_files)
            state.outputs.count_searches(state.timeline, line, block)
        elif block.text:
            # An editor puts what is open or selected in a block before the prompt's.
            if len(content) > 1 and not line.is_meta and _is_injected(block.text):
                _text(state, line, block.text, False, beside=True)
            else:
                texts.append(block.text)
        elif block.type == "image":
            images = True
    if texts or images:
        _text(state, line, "\n".join(texts), images, beside=results and not line.origin)


def _is_injected(text: str) -> bool:
    """Whether a block holds nothing that a person wrote."""
    inner = ENCLOSURES.part(text)[1]
    return not inner or (marker_of(inner) is not None and command_in(inner) is None)


def _text(state: State, line: Line, text: str, images: bool, beside: bool = False) -> None:
    """Classify a user line's text; `beside` if it only accompanies other blocks."""
    timeline = state.timeline
    origin = line.origin.kind if line.origin else None
    typed = not beside and (origin == "human" or line.prompt_source in _TYPED)
    enclosures, inner = ENCLOSURES.part(text)
    marker = None if typed else marker_of(inner)
    if enclosures and not (inner or images):  # They enclose no prompt.
        marker = None if typed else enclosures[0][0]
        enclosures, inner = [], text
    by_hand = origin == "human" or line.prompt_source == "typed"
    if origin == "task-notification" or (marker and marker[0] == roles.SUBAGENT_REPORT):
        state.start_or_join(line, "claude.task_notification")
        state.outputs.notification(timeline, text, heuristic=origin is None)
    elif origin in AGENT_ORIGINS or (not by_hand and is_from_agent(inner)):
        state.start_or_join(line, "claude.agent_message")
        add_agent_message(state, line, text, heuristic=origin is None)
    elif inner.startswith(INTERRUPTION) and not typed:
        stated = bool(line.interrupted_message_id or line.interrupted_by_cancel)
        timeline.add(roles.NOTICE, text, "claude.interrupt", not stated)
        state.follow_response()
        state.stop(line, INTERRUPTED)
    elif line.is_compact_summary or (inner.startswith(SUMMARY) and not typed):
        timeline.leave_ended_loop()
        guessed = not line.is_compact_summary
        timeline.add(roles.COMPACTION_SUMMARY, text, "claude.compact_summary", guessed)
    elif line.is_meta:
        _meta(state, line, text, images)
    elif command := command_in(inner):
        _command(state, line, text, command, images)
    elif marker:
        _marked(state, text, marker)
    elif inner.startswith(_STOPPED_BY_HOOK) and not typed:
        timeline.add(roles.NOTICE, text, "claude.hook", heuristic=True)
    elif state.is_inline_subagent(line):
        if line.parent_uuid is not None:  # Its first line repeats the delegation.
            timeline.add(roles.SUBAGENT_ACTIVITY, text, "claude.inline_subagent")
    elif _is_automatic(line) or (not typed and is_from_program(inner)):
        state.start_or_join(line, "claude.system_prompt")
        timeline.add(roles.NOTICE, text, "claude.system_prompt", not _is_automatic(line))
    elif text or images:
        state.start_or_join(line, "claude.prompt")
        for enclosure in enclosures:
            add_injected(timeline, *enclosure)
        delegated = bool(line.is_sidechain) and origin != "human"
        timeline.ask(inner, "claude.prompt", images, delegated).heuristic = not (typed or delegated)


def _is_automatic(line: Line) -> bool:
    origin = line.origin.kind if line.origin else None
    return not line.is_sidechain and (
        origin not in (None, "human") or line.prompt_source == "system"
    )


def add_agent_message(state: State, line: Line, text: str, heuristic: bool) -> None:
    """A message from the agent that leads this one is a task. Any other only informs it."""
    timeline, rule = state.timeline, "claude.agent_message"
    is_subagent = timeline.header.delegated_from is not None
    if is_subagent or is_from_lead(text):
        timeline.ask(text, rule, delegated=True).heuristic = heuristic
    else:
        timeline.add(roles.SUBAGENT_ACTIVITY, text, rule, heuristic)


def _command(state: State, line: Line, text: str, command: str, images: bool) -> None:
    timeline, rule = state.timeline, "claude.slash_command"
    # One that prompts the agent names its message first. Of any other, what follows will tell.
    if "<command-message>" not in text.partition("<command-name>")[0]:
        _marked(state, text, (roles.CONTEXT, "internal"))
        state.command = Command(command, timeline.record_id, timeline.at, line.prompt_id)
        return
    state.start_or_join(line, rule)
    if _is_automatic(line):
        timeline.add(roles.NOTICE, command, rule)
    else:
        timeline.ask(command, rule, images, delegated=bool(line.is_sidechain))


def _meta(state: State, line: Line, text: str, images: bool) -> None:
    if text.startswith("Stop hook feedback:"):
        state.send_back()
    elif text.startswith(("<local-command-caveat>", "Caveat: The messages below")):
        state.timeline.leave_ended_loop()
    elif text.startswith("Continue from where you left off"):  # The Session was resumed.
        state.command = None
    elif state.command is not None:
        is_its_prompt = line.prompt_id == state.command.prompt_id and not _is_automatic(line)
        state.command.answered = not is_its_prompt
    item = state.timeline.add(roles.NOTICE, text, "claude.meta")
    tool = state.outputs.followed.get(line.source_tool_use_id or "")
    if tool == "Skill" or text.startswith("Base directory for this skill:"):
        item.role, item.variant = roles.INSTRUCTIONS, "skill"
    elif images:
        item.role, item.variant, item.has_images = roles.CONTEXT, "file", True


def _marked(state: State, text: str, marker: Marker) -> None:
    if marker[1] == "internal":
        state.timeline.leave_ended_loop()
        if state.command is not None:
            state.command.answered = True
    add_injected(state.timeline, marker, text)
