"""Vibe's JSON files as rows.

It writes them again at each step, with the same prompt and tools and with all its settings.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from tracekeep.runtimes.base import members

# The members of `meta.json`, and the two parts of Vibe 1's single file.
META, OLD_META, MESSAGES = "meta", "metadata", "messages"
_SETTINGS = ("config", "agent_config", "agent_profile")
# All that is kept of settings. A server's address, arguments or headers may hold a credential.
_NAMING_THE_MODEL = ("active_model", "name", "provider", "alias")


def rows_in(document: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
    about, messages = document.get(OLD_META), document.get(MESSAGES)
    table = OLD_META if isinstance(about, dict) and isinstance(messages, list) else META
    for name, value in (document[OLD_META] if table == OLD_META else document).items():
        yield table, name, _model_in(value) if name in _SETTINGS else value
    if table == OLD_META:
        yield from ((MESSAGES, str(at), each) for at, each in enumerate(document[MESSAGES]))


def _model_in(settings: Any) -> dict[str, Any] | None:
    if not isinstance(settings, dict):
        return None
    kept: dict[str, Any] = dict(members(settings, *_NAMING_THE_MODEL))
    if isinstance(models := settings.get("models"), dict):
        kept["models"] = {alias: _model_in(each) for alias, each in models.items()}
    elif isinstance(models, list):
        kept["models"] = list(map(_model_in, models))
    return kept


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
