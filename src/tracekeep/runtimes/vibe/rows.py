"""Vibe's JSON files as rows.

It writes them again at each step, with the same prompt and tools and with all its settings.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any

# The members of `meta.json`, and the two parts of Vibe 1's single file.
META, OLD_META, MESSAGES = "meta", "metadata", "messages"
_SETTINGS = ("config", "agent_config", "agent_profile")
# In settings, what is sent to a server or given to a program may be a credential.
_PASSED_ON = ("headers", "extra_headers", "env", "api_key")


def rows_in(document: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
    about, messages = document.get(OLD_META), document.get(MESSAGES)
    table = OLD_META if isinstance(about, dict) and isinstance(messages, list) else META
    for name, value in (document[OLD_META] if table == OLD_META else document).items():
        yield table, name, _without_credentials(value) if name in _SETTINGS else value
    if table == OLD_META:
        yield from ((MESSAGES, str(at), each) for at, each in enumerate(document[MESSAGES]))


def _without_credentials(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_credentials(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        name: type(each)() if name in _PASSED_ON else _without_credentials(each)
        for name, each in value.items()
    }


def document_of(records: Iterable[bytes]) -> bytes:
    """The file as Vibe would write it."""
    tables: dict[str, dict[str, Any]] = {META: {}, OLD_META: {}, MESSAGES: {}}
    for record in map(json.loads, records):
        rows = tables.setdefault(record["table"], {})
        if "row" in record:
            rows[record["id"]] = record["row"]["value"]
        else:
            rows.pop(record["id"], None)
    older = {OLD_META: tables[OLD_META], MESSAGES: list(tables[MESSAGES].values())}
    text = json.dumps(tables[META] or older, indent=2, ensure_ascii=False)
    return text.encode(errors="backslashreplace")
