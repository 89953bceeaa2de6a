"""How a masked reader shows each column of the index. One that is not listed here reads as NULL.

To class a column, add its name to its table's `_plain`, or add a line with its treatment.
"""

from collections.abc import Iterator

import apsw

from tracekeep.model.ids import STRIDE
from tracekeep.query.totals.sums import SESSION_OF_CHUNK

# A treatment is SQL, in which `{}` stands for the column.
HIDDEN = "NULL"


def _plain(names: str) -> dict[str, str]:
    """Numbers, ids and tracekeep's own words: nothing that a trace or a user wrote freely."""
    return dict.fromkeys(names.split(), "{}")


def _masked(function: str, session: str) -> str:
    return f"iif({{0}} IS NULL, NULL, {function}({{0}}, {session}))"


def _text(session: str = "session_id") -> str:
    """Text, masked by the secrets of that Session's family."""
    return _masked("_masked_name", session)


def _texts(session: str = "session_id") -> str:
    """A JSON array of such texts."""
    return _masked("_masked_names", session)


def _json(session: str = "session_id") -> str:
    return _masked("_masked_json", session)


_OF_CYCLE = "_session_of_cycle(agent_id, cycle)"
_OF_ITEM = f"item_id / {STRIDE}"
_COUNTS = "count judged failed timed duration_ms"
_TOKENS = "input cached cache_write cache_write_1h output reasoning cost_usd"

COLUMNS: dict[str, dict[str, str]] = {
    "_progress": {
        **_plain("whole readers begun finished price_version own_prices"),
        "store_id": HIDDEN,  # It salts the ids that `secrets` gives.
    },
    "_sources": {
        **_plain("source_id session_id runtime kind missing records size revision reader extent"),
        "locator": _masked("_masked_path", "session_id"),
        "problem": _text(),
        "origin": _masked("_masked_origin", "session_id"),
    },
    "_records": {
        **_plain("record_id source_id source_position start size occurred_at"),
        # With the rest of a line known, its hash would confirm a guess at a password.
        "fingerprint": "zeroblob(32)",
    },
    "_oddities": {
        **_plain("record_id status"),
        "kind": _masked("_masked_in_record", "record_id"),
    },
    "_sessions": {
        **_plain("session_id runtime key native_id identity_record_id created_at last_active_at"),
        **_plain("loops items was_copied forked_key forked_record_id forked_heuristic"),
        **_plain("delegated_key delegated_record_id delegated_heuristic"),
        "rule": _text(),
        "forked_rule": _text(),
        "delegated_rule": _text(),
        "name": _text(),
        "generated_title": _text(),
        "working_directory": _text(),
        "opening": _masked("_masked_opening", "session_id"),
        "origin": _text(),
        "branch": _text(),
        "git_commit": _text(),
        "remote": _text(),
        "repository": _text(),
        "permission_mode": _text(),
        "project": _text(),
    },
    "_session_facts": {
        **_plain("session_id step record_id occurred_at kind position"),
        "value": _text(),
    },
    "_statements": {
        **_plain("source_id position record_id occurred_at kind"),
        "subject": HIDDEN,
        "value": HIDDEN,  # It is shown as a fact, once it has a Session to be masked by.
    },
    "_subjects": {**_plain("session_id"), "subject": HIDDEN},
    "_imports": _plain(
        "session_id imported_through retells original_id record_id heuristic duplicated_through"
    ),
    "_loops": {
        **_plain("loop_id session_id step start_record_id started_at heuristic end_record_id"),
        **_plain("ended_at outcome context_window inherited active"),
        "native_id": _text(),
        "rule": _text(),
        "model": _text(),
        "effort": _text(),
    },
    "_items": {
        **_plain("item_id session_id loop_id loop_position step occurred_at record_id role"),
        **_plain("heuristic block_id text_start text_bytes detail_bytes witnesses has_images"),
        **_plain("call_item_id failed exit_code duration_ms truncated output_tokens"),
        **_plain("other_session risks inherited active"),
        **_plain("digest"),  # Search only compares it. No relation may show it.
        "rule": _text(),
        "variant": _text(),
        "tool_name": _text(),
        "programs": _texts(),
        "files": _texts(),
    },
    "_edits": {
        **_plain("item_id position kind lines_added lines_removed exact form rule"),
        **_plain("if_passed if_failed output_id"),
        **dict.fromkeys(("file", "new_file"), _text(_OF_ITEM)),
        # In lower case, a secret would not be recognised.
        **dict.fromkeys(("name", "old_name"), HIDDEN),
    },
    "_commits": {
        **_plain("item_id position action output_id"),
        **dict.fromkeys(("hash", "branch", "subject"), _text(_OF_ITEM)),
    },
    "_blocks": {**_plain("block_id"), "data": HIDDEN},
    "_model_calls": {
        **_plain(f"call_id session_id loop_id step record_id occurred_at inherited {_TOKENS}"),
        **_plain("web_searches charged_usd is_total undercounted lower_bound"),
        **dict.fromkeys(("provider", "speed", "service_tier", "region"), _text()),
        "model": _text(),
    },
    "_spending": {
        **_plain(f"chunk quarter loop_id calls unpriced_calls lower_bound_calls {_TOKENS}"),
        "model": _text(SESSION_OF_CHUNK),
    },
    "_tallies": {**_plain(f"chunk quarter kind {_COUNTS}"), "name": _text(SESSION_OF_CHUNK)},
    # A row is of no one Session. `tally_names` finds one.
    "_totals": {**_plain(f"kind {_COUNTS}"), "name": HIDDEN},
    "_prices": {"model": HIDDEN, "schedule": HIDDEN},
    "_states": {**_plain("session_id"), "header": HIDDEN, "data": HIDDEN},
    "_history": {**_plain("session_id"), "data": HIDDEN},
    "_family_keys": _plain("key session_id"),
    "_ledger_progress": _plain("sequence leaf_hash"),
    "_trace_records": {
        **_plain("record_id uuid agent_id cycle position logged_at behavior occurred_at"),
        "agent": _text(_OF_CYCLE),
        "body": _json(_OF_CYCLE),
    },
    "_trace_edges": _plain("record_id upstream_record_id kind"),
    # Not in the index: `add_metadata` copies it from the archive.
    "session_metadata": {
        **_plain("session_id runtime native_id version updated_at"),
        "metadata": _json(),
    },
}


def shown_columns(table: str, names: list[str]) -> str:
    """What to select in place of these columns."""
    treatments = COLUMNS.get(table, {})
    quoted = {name: '"{}"'.format(name.replace('"', '""')) for name in names}
    return ", ".join(
        f"{treatments.get(name, HIDDEN).format(column)} AS {column}"
        for name, column in quoted.items()
    )


def masking_views(db: apsw.Connection) -> Iterator[str]:
    """A temporary view for each table and view. Those come first wherever a name is looked up."""
    for table, names in tables(db).items():
        yield f"CREATE TEMP VIEW {table} AS SELECT {shown_columns(table, names)} FROM main.{table};"
    for (view,) in db.execute("SELECT sql FROM main.sqlite_schema WHERE type = 'view'"):
        yield f"CREATE TEMP {view.removeprefix('CREATE')};"


def tables(db: apsw.Connection) -> dict[str, list[str]]:
    """The columns of all but SQLite's own tables and the full-text index: see `sandbox.py`."""
    found: dict[str, list[str]] = {}
    for table, column in db.execute(
        """SELECT t.name, c.name
        FROM main.sqlite_schema AS t, pragma_table_xinfo(t.name, 'main') AS c
        WHERE t.type = 'table' AND t.name NOT GLOB 'sqlite_*' AND t.name NOT GLOB 'item_search*'"""
    ):
        found.setdefault(table, []).append(column)
    return found
