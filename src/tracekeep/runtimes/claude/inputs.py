"""What reaches the agent in the user's name: prompts, results and the runtime's own text."""

from tracekeep.model import roles
from tracekeep.model.facts import INTERRUPTED
from tracekeep.runtimes.claude import attachments
from tracekeep.runtimes.claude.lines import INTERRUPTION, SUMMARY, Attachment, Block, Line
from tracekeep.runtimes.claude.state import State
from tracekeep.runtimes.content import text_and_images
from tracekeep.runtimes.items import add_marked
from tracekeep.runtimes.markers import Marker, marker_of
from tracekeep.runtimes.reader import SideFiles

_TYPED = ("typed", "queued", "suggestion_accepted")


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
        elif block.text:
            # An editor puts what is open or selected in a block before the prompt's.
            if len(content) > 1 and not line.is_meta and marker_of(block.text):
                _text(state, line, block.text, False, beside=True)
            else:
                texts.append(block.text)
        elif block.type == "image":
            images = True
    if texts or images:
        _text(state, line, "\n".join(texts), images, beside=results and not line.origin)


def _text(state: State, line: Line, text: str, images: bool, beside: bool = False) -> None:
    """Classify a user line's text; `beside` if it only accompanies other blocks."""
    timeline = state.timeline
    origin = line.origin.kind if line.origin else None
    typed = not beside and (origin == "human" or line.prompt_source in _TYPED)
    marker = None if typed else marker_of(text)
    if origin == "task-notification" or (marker and marker[0] == roles.SUBAGENT_REPORT):
        state.start_or_join(line, "claude.task_notification")
        state.outputs.notification(timeline, text, heuristic=origin is None)
    elif text.startswith(INTERRUPTION) and not typed:
        stated = bool(line.interrupted_message_id or line.interrupted_by_cancel)
        timeline.add(roles.NOTICE, text, "claude.interrupt", not stated)
        state.follow_response()
        state.stop(line, INTERRUPTED)
    elif line.is_compact_summary or (text.startswith(SUMMARY) and not typed):
        timeline.leave_ended_loop()
        guessed = not line.is_compact_summary
        timeline.add(roles.COMPACTION_SUMMARY, text, "claude.compact_summary", guessed)
    elif line.is_meta:
        _meta(state, line, text, images)
    elif marker:
        _marked(state, line, text, marker)
    elif state.is_inline_subagent(line):
        if line.parent_uuid is not None:  # Its first line repeats the delegation.
            timeline.add(roles.SUBAGENT_ACTIVITY, text, "claude.inline_subagent")
    elif not line.is_sidechain and (
        origin not in (None, "human") or line.prompt_source == "system"
    ):
        state.start_or_join(line, "claude.system_prompt")
        timeline.add(roles.NOTICE, text, "claude.system_prompt")
    elif text or images:
        state.start_or_join(line, "claude.prompt")
        delegated = bool(line.is_sidechain)
        timeline.ask(text, "claude.prompt", images, delegated).heuristic = not (typed or delegated)


def _meta(state: State, line: Line, text: str, images: bool) -> None:
    if text.startswith("Stop hook feedback:"):
        state.send_back()
    elif text.startswith(("<local-command-caveat>", "Caveat: The messages below")):
        state.timeline.leave_ended_loop()
    item = state.timeline.add(roles.NOTICE, text, "claude.meta")
    if line.source_tool_use_id in state.skill_calls:
        item.role, item.variant = roles.INSTRUCTIONS, "skill"
    elif images:
        item.role, item.variant, item.has_images = roles.CONTEXT, "file", True


def _marked(state: State, line: Line, text: str, marker: Marker) -> None:
    if text.startswith("<command-message>"):  # A slash command that prompts the agent.
        state.start_or_join(line, "claude.slash_command")
    elif marker[1] == "internal":
        state.timeline.leave_ended_loop()
    add_marked(state.timeline, marker, text)


def read_attachment(state: State, line: Line, attachment: Attachment) -> str | None:
    """Return its kind if that is unknown."""
    kind = attachment.type
    if kind == "queued_command" and _queued(state, line, attachment):
        return None
    if kind == "goal_status" and attachment.met is False and not attachment.sentinel:
        state.send_back()
    role, category = attachments.ROLES.get(kind, (roles.UNKNOWN, None))
    if text := attachments.text_of(attachment, line.rendered):
        state.timeline.add(role, text, "claude.attachment").variant = category
    return f"attachment/{kind}" if role == roles.UNKNOWN else None


def _queued(state: State, line: Line, attachment: Attachment) -> bool:
    """Add it and say so, if it is a person's prompt or a notification."""
    timeline, rule = state.timeline, "claude.queued_command"
    text, images = text_and_images(attachment.prompt)
    origin = attachment.origin.kind if attachment.origin else None
    notifies = "task-notification" in (attachment.command_mode, origin)
    human = attachment.command_mode == "prompt" and origin in (None, "human")
    if not notifies and (not human or attachment.is_meta):
        return False
    if not timeline.running:
        state.open_loop(line, rule)
    if notifies:
        state.outputs.notification(timeline, text, heuristic=False)
    elif not state.queue.deliver(timeline, text):
        timeline.ask(text, rule, images, delegated=bool(line.is_sidechain) and origin is None)
    return True
