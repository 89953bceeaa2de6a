"""OpenCode 2's messages, each of which holds its content, as the messages and parts of 1."""

from msgspec.structs import replace

from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.content import decoded
from tracekeep.runtimes.opencode.lines import Attachment, Data, Times

_SUBAGENT_PREFACE = "You are a subagent spawned by another session.\n"


def split(message: Data) -> tuple[Data, list[Data]]:
    """The message, with its type as its role, and its parts."""
    head = replace(message, role=message.type, content=None, files=None)
    if tokens := head.tokens:  # It has no total, and always counts reasoning beside the output.
        cache = tokens.cache.read, tokens.cache.write
        tokens.total = sum(filter(None, (tokens.input, tokens.output, tokens.reasoning, *cache)))
    head.model_id, head.variant = string_at(head.model, "id"), string_at(head.model, "variant")
    head.provider_id = string_at(head.model, "providerID")
    if message.type == "user":
        text = (message.text or "").removeprefix(_SUBAGENT_PREFACE)
        files = (each for each in message.files or () if isinstance(each, Attachment))
        parts = [Data(type="file", mime=each.mime, filename=each.name) for each in files]
        return head, [Data(type="text", text=text), *parts] if text else parts
    if message.type == "assistant":
        changed = message.snapshot.get("files") if isinstance(message.snapshot, dict) else None
        patch = [Data(type="patch", files=changed)] if isinstance(changed, list) and changed else []
        return head, [*map(content_part, message.content or ()), *patch]
    if message.type == "compaction":
        summary = decoded(message.summary)
        head.text = summary if isinstance(summary, str) else None
    return head, []


def content_part(content: Data) -> Data:
    times = content.time or Times()
    content.time = Times(start=times.ran or times.created, end=times.completed)
    if content.type == "tool" and content.state is not None:
        content.tool, content.state.time = content.name, content.time
    return content
