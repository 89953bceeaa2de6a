"""A Session's rows as the JSON of `opencode export`, which `opencode import` takes."""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from tracekeep.errors import TracekeepError

# A column of the Session -> its place in the export.
_PLACES = {
    "id": "id", "slug": "slug", "project_id": "projectID", "workspace_id": "workspaceID",
    "directory": "directory", "path": "path", "parent_id": "parentID", "title": "title",
    "agent": "agent", "model": "model", "version": "version", "metadata": "metadata",
    "summary_additions": "summary.additions", "summary_deletions": "summary.deletions",
    "summary_files": "summary.files", "summary_diffs": "summary.diffs", "cost": "cost",
    "tokens_input": "tokens.input", "tokens_output": "tokens.output",
    "tokens_reasoning": "tokens.reasoning", "tokens_cache_read": "tokens.cache.read",
    "tokens_cache_write": "tokens.cache.write", "share_url": "share.url", "revert": "revert",
    "permission": "permission", "time_created": "time.created", "time_updated": "time.updated",
    "time_compacting": "time.compacting", "time_archived": "time.archived",
}  # fmt: skip
_JSON_COLUMNS = ("model", "metadata", "summary_diffs", "revert", "permission")


def export(records: Iterable[bytes]) -> bytes:
    tables: dict[str, dict[str, Any]] = defaultdict(dict)
    for record in records:
        version = json.loads(record.decode(errors="replace"))
        tables[version["table"]][version["id"]] = version.get("row")
    session = next(filter(None, tables["session"].values()), None)
    if session is None:
        raise TracekeepError("the Session's own row was forgotten, and an export needs it")
    parts = defaultdict(list)
    for row in sorted(_sound(tables["part"]), key=lambda row: row["id"]):
        parts[row["message_id"]].append({**_entity(row), "messageID": row["message_id"]})
    ordered = sorted(
        _sound(tables["message"]), key=lambda row: (row.get("time_created") or 0, row["id"])
    )
    messages = [{"info": _entity(row), "parts": parts[row["id"]]} for row in ordered]
    text = json.dumps({"info": _info(session), "messages": messages}, indent=2, ensure_ascii=False)
    return f"{text}\n".encode(errors="backslashreplace")  # A lone surrogate becomes its escape.


def _sound(rows: dict[str, Any]) -> Iterable[dict[str, Any]]:
    return (row for row in rows.values() if row and isinstance(row.get("data"), dict))


def _entity(row: dict[str, Any]) -> dict[str, Any]:
    return {**row["data"], "id": row["id"], "sessionID": row["session_id"]}


def _info(session: dict[str, Any]) -> dict[str, Any]:
    info: dict[str, Any] = {}
    for column, place in _PLACES.items():
        if (value := session.get(column)) is None:
            continue
        if column in _JSON_COLUMNS:
            with suppress(ValueError, TypeError):
                value = json.loads(value)
        *parents, last = place.split(".")
        holder = info
        for name in parents:
            holder = holder.setdefault(name, {})
        holder[last] = value
    return info
