"""Which columns are written, and as which types."""

from functools import cache
from typing import NamedTuple

import pyarrow as pa

from tracekeep.model.text import wordset
from tracekeep.query.sql.schema import Column, describe

# Its columns read as NULL: there is nothing to write.
_SEARCH = "item_search"
_FLAGS = wordset("active erased exact failed inherited missing refused succeeded")
_NUMBERS = {"INTEGER": pa.int64(), "REAL": pa.float64()}

# Without text, numbers are written, and these. Their values are tracekeep's own words, and
# `model` is replaced by the price list's name for it. A `rule` may quote a trace, so it is absent.
_WITHOUT_CONTENT = {
    "sources": ("runtime", "kind"),
    "records": ("status",),
    "sessions": ("runtime",),
    "session_facts": ("kind",),
    "loops": ("evidence_strength", "outcome"),
    "items": ("role", "evidence_strength"),
    "edits": ("kind", "outcome", "rule"),
    "commits": ("action",),
    "model_calls": ("model",),
    "session_metadata": ("runtime",),
    "trace_records": ("behavior",),
    "trace_edges": ("kind",),
}


class Content(NamedTuple):
    """How much of what was said and done is written."""

    text: bool = True
    masked: bool = True


@cache
def schemas(text: bool) -> dict[str, pa.Schema]:
    """By relation."""
    return {
        relation.name: pa.schema(
            (column.name, _type(column))
            for column in relation.columns
            if text
            or column.type.rstrip("?") in _NUMBERS
            or column.name in _WITHOUT_CONTENT.get(relation.name, ())
        )
        for relation in describe().relations
        if relation.name != _SEARCH
    }


def _type(column: Column) -> pa.DataType:
    declared = column.type.rstrip("?")
    if declared == "INTEGER" and column.name in _FLAGS:
        return pa.bool_()
    if declared == "INTEGER" and column.name.endswith("_at"):
        return pa.timestamp("ms", "UTC")
    return _NUMBERS.get(declared, pa.string())
