"""Messages between agents, and news of a Session's subagents."""

import re

from msgspec import Struct

from tracekeep.model import roles
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.codex.lines import Payload
from tracekeep.runtimes.content import text_and_images
from tracekeep.runtimes.timeline import Timeline, remember

_AGENT_PATH = re.compile(r'"agent_(?:path|id)"\s*:\s*"([^"]+)"').search
_CIPHERTEXT = re.compile(r"[\w=+/-]*").fullmatch


class Subagents(Struct):
    # An agent's path, such as `/root/audit` -> its thread id.
    threads: dict[str, str] = {}

    def spawned(self, timeline: Timeline, call_id: str | None, thread_id: str | None) -> None:
        if thread_id and (call := timeline.call_item(call_id)):
            timeline.amend(call, other_session=thread_id)

    def activity(self, timeline: Timeline, event: Payload) -> None:
        if event.agent_path and event.agent_thread_id:
            remember(self.threads, event.agent_path, event.agent_thread_id, 1000)
        self.spawned(timeline, event.event_id or event.id, event.agent_thread_id)
        text = f"{event.agent_path or event.agent_thread_id}: {event.kind}"
        item = timeline.add(roles.SUBAGENT_ACTIVITY, text, "codex.subagent_activity")
        item.other_session = event.agent_thread_id

    def notified_by(self, text: str) -> str | None:
        """The child that a `<subagent_notification>` names."""
        named = _AGENT_PATH(text)
        return self.threads.get(named[1], named[1]) if named else None

    def message(self, timeline: Timeline, payload: Payload) -> None:
        rule = "codex.agent_message"
        text = text_and_images(payload.content)[0]
        # Providers that do not encrypt leave the message itself under this name.
        for part in payload.content if isinstance(payload.content, list) else []:
            sealed = string_at(part, "encrypted_content")
            if sealed and not _CIPHERTEXT(sealed):
                text += sealed
        if (payload.recipient or "").startswith(f"{payload.author}/"):
            inward = timeline.header.delegated_from is not None and timeline.loop is not None
            if inward:
                timeline.input_role(text.partition("Payload:")[2] or text, delegated=True)
            item = timeline.add(roles.DELEGATION, text, rule)
            item.other_session = self.threads.get(payload.recipient or "")
            return
        reports = text.startswith("Message Type: FINAL_ANSWER")
        role = roles.SUBAGENT_REPORT if reports else roles.SUBAGENT_ACTIVITY
        item = timeline.add(role, text, rule, text.startswith("Message Type:"))
        item.other_session = self.threads.get(payload.author or "")
