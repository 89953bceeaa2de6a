"""What `read` gives for a Session's changes, and for a file's versions."""

import json

from tracekeep import wording
from tracekeep.api import History
from tracekeep.errors import InvalidInputError
from tracekeep.mcp import replies
from tracekeep.mcp.replies import Reply

_VERSIONS = 50


def changes_reply(
    history: History,
    session: str,
    loops: str | int | None,
    file: str,
    item: str | int | None,
    offset: int,
    *,
    before: bool,
) -> Reply:
    given = {"view": "before" if before else "changes", "session": session, "loops": loops}
    given |= {"file": file, "item": item}
    call = "read(" + ", ".join(f"{k}={json.dumps(v)}" for k, v in given.items() if v)
    if file and item is not None:
        version = history.file_version(file, item, before=before)
        state = "did not exist" if version.deleted else "content"
        head = f"{version.file} | {state}: {version.certainty}. {version.note or ''}"
        return replies.page(version.text or "", offset, head.strip(), call)
    if before or not (session or file):
        raise InvalidInputError('"changes" needs a session or a file, and "before" file and item')
    if session:
        changes = history.changes(session, file or None, loops=loops)
        head = f"Files changed: {len(changes.files)}. {'Exact' if changes.exact else 'Not exact'}."
        return replies.page(changes.patch(), offset, head, call)
    found = history.file_history(file, limit=_VERSIONS, offset=offset)
    lines = [
        f"{'before ' * each.before}{each.ref} | {wording.local_time(each.occurred_at)} | "
        f"{each.short_id} | {each.source} | {each.certainty} | {each.file}"
        for each in found.versions
    ]
    more = "" if found.complete else f" More: offset={offset + _VERSIONS}."
    return Reply("\n".join(lines), f'Add item=ID for one, with view="before" if so marked.{more}')
