"""A Session's rows as the JSON of `opencode export`, which the same release can import."""

import json
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from tracekeep.errors import InvalidInputError
from tracekeep.runtimes.base import listed
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.decoding import integer

# The Session's columns, each with its place in the export if that has another name.
_COLUMNS = """
    id slug project_id=projectID workspace_id=workspaceID directory path parent_id=parentID title
    agent model version metadata summary_additions=summary.additions
    summary_deletions=summary.deletions summary_files=summary.files summary_diffs=summary.diffs
    cost tokens_input=tokens.input tokens_output=tokens.output tokens_reasoning=tokens.reasoning
    tokens_cache_read=tokens.cache.read tokens_cache_write=tokens.cache.write share_url=share.url
    revert permission time_created=time.created time_updated=time.updated
    time_compacting=time.compacting time_archived=time.archived
"""
_SECOND_COLUMNS = """
    id parent_id=parentID project_id=projectID title agent model metadata permission=permissions
    directory=location.directory fork_session_id=fork.sessionID fork_boundary=fork.boundary revert
    cost tokens_input=tokens.input tokens_output=tokens.output tokens_reasoning=tokens.reasoning
    tokens_cache_read=tokens.cache.read tokens_cache_write=tokens.cache.write idle_outcome=outcome
    time_created=time.created time_updated=time.updated time_idle=time.idle
    time_viewed=time.viewed time_archived=time.archived
"""
_HASH_DIGITS = 64
_SUMS = ("input", "output", "reasoning", "cache_read", "cache_write")
_JSON_COLUMNS = ("model", "metadata", "summary_diffs", "revert", "permission", "fork_boundary")
_REPLY_PARTS = ("step-start", "step-finish", "reasoning", "tool")


def export(key: str, records: Iterable[bytes]) -> bytes:
    try:
        text = json.dumps(_document(key, records), indent=2, ensure_ascii=False)
    except RecursionError as error:
        raise InvalidInputError("one of its rows is nested too deep to be exported") from error
    return f"{text}\n".encode(errors="backslashreplace")  # A lone surrogate becomes its escape.


def _document(key: str, records: Iterable[bytes]) -> dict[str, Any]:
    """A row that was forgotten gets a blank stand-in, if the rows that remain need it."""
    tables: dict[str, dict[str, Any]] = defaultdict(dict)
    deleted = False
    files: dict[str, str] = {}
    for record in records:
        version = json.loads(record.decode(errors="replace"), parse_int=integer)
        if version["table"] == "session_v2":  # Its frozen copy outlives a deleted Session.
            deleted = "row" not in version
        if version["table"] == "blob" and "row" in version:
            files[version["id"]] = _base64_of(version)
        elif "row" in version or not deleted:
            tables[version["table"]][version["id"]] = version.get("row")
    if tables["session_v2"] or (tables["session_message"] and not tables["session"]):
        return _second_document(key, tables, files)
    parts = defaultdict(list)
    for row in sorted(_sound(tables["part"]), key=lambda row: str(row["id"])):
        parts[row.get("message_id")].append(row)
    rows = list(_sound(tables["message"]))
    rows += [_blank_message(parts[each]) for each in parts if each not in tables["message"]]
    rows.sort(key=lambda row: (_created(row), str(row["id"])))
    messages = [{"info": _entity(r), "parts": list(map(_part, parts[r["id"]]))} for r in rows]
    session = next(filter(None, tables["session"].values()), None) or _blank_session(key, rows)
    return {"info": _info(session, _COLUMNS), "messages": messages}


def _second_document(
    key: str, tables: dict[str, dict[str, Any]], files: dict[str, str]
) -> dict[str, Any]:
    """OpenCode 2's export."""
    parts = defaultdict(list)
    for row in sorted(_sound(tables["session_part"]), key=lambda row: _number(row, "ordinal")):
        parts[row.get("message_id")].append(row["data"])
    rows = sorted(_sound(tables["session_message"]), key=lambda row: _number(row, "seq"))
    messages = [{**row["data"], "id": row["id"], "type": row.get("type")} for row in rows]
    for message in messages:
        if own := parts.get(message["id"]):
            message["content"] = own + listed(message, "content")
        _put_back(files, message)
    session = next(filter(None, tables["session_v2"].values()), None) or _blank_session(key, rows)
    required = dict.fromkeys(("cost", *(f"tokens_{name}" for name in _SUMS)), 0)
    return {"info": _info(required | session, _SECOND_COLUMNS), "messages": messages}


def _base64_of(version: dict[str, Any]) -> str:
    exact = version.get("blobs", {}).get("data")
    return str(exact or b64encode(str(version["row"].get("data")).encode()).decode())


def _put_back(files: dict[str, str], message: dict[str, Any]) -> None:
    """A row may name an attachment by its hash. An export holds the bytes."""
    for attached in listed(message, "files"):
        if data := files.get(_hash_in(attached)):
            del attached["uri"]
            attached["data"] = data
    for part in listed(message, "content"):
        for result in listed(part.get("state") if isinstance(part, dict) else None, "content"):
            if data := files.get(_hash_in(result)):
                result["uri"] = f"data:{result.get('mime')};base64,{data}"


def _hash_in(file: Any) -> str:
    return (string_at(file, "uri") or "")[-_HASH_DIGITS:]


def _sound(rows: dict[str, Any]) -> Iterable[dict[str, Any]]:
    return (row for row in rows.values() if row and isinstance(row.get("data"), dict))


def _entity(row: dict[str, Any]) -> dict[str, Any]:
    return {**row["data"], "id": row["id"], "sessionID": row["session_id"]}


def _part(row: dict[str, Any]) -> dict[str, Any]:
    return {**_entity(row), "messageID": row.get("message_id")}


def _created(row: dict[str, Any]) -> int:
    return _number(row, "time_created")


def _number(row: dict[str, Any], column: str) -> int:
    return whole if isinstance(whole := row.get(column), int) else 0


def _blank_session(key: str, messages: list[dict[str, Any]]) -> dict[str, Any]:
    times = list(map(_created, messages)) or [0]
    row = {"id": key, "slug": key, "project_id": "global", "directory": "", "title": "Untitled"}
    return row | {"version": "", "time_created": times[0], "time_updated": times[-1]}


def _blank_message(parts: list[dict[str, Any]]) -> dict[str, Any]:
    first, created = parts[0], _created(parts[0])
    data: dict[str, Any] = {"time": {"created": created}, "agent": "build"}
    if any(part["data"].get("type") in _REPLY_PARTS for part in parts):
        tokens = {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}}
        data |= {"role": "assistant", "parentID": first.get("message_id"), "mode": "build"}
        data |= {"cost": 0, "providerID": "", "modelID": "", "path": {"cwd": "", "root": ""}}
        data["tokens"] = tokens
    else:
        data |= {"role": "user", "model": {"providerID": "", "modelID": ""}}
    return {**first, "id": first.get("message_id"), "data": data}


def _info(session: dict[str, Any], columns: str) -> dict[str, Any]:
    info: dict[str, Any] = {}
    for column, _, place in (each.partition("=") for each in columns.split()):
        if (value := session.get(column)) is None:
            continue
        if column in _JSON_COLUMNS and isinstance(value, str):
            with suppress(json.JSONDecodeError, RecursionError):
                value = json.loads(value, parse_int=integer)
        *parents, last = (place or column).split(".")
        holder = info
        for name in parents:
            holder = holder.setdefault(name, {})
        holder[last] = value
    return info
