"""The fields of each version of the record schema, and the types that check them."""

from functools import cache
from typing import Any

import msgspec

from tracekeep.ledger.records.shapes import CHANGES, GONE, OPEN, Part, Shapes

VERSIONS = tuple(CHANGES)
INLINE_VERSION, LATEST = VERSIONS[0], VERSIONS[-1]


@cache
def behaviors(version: str) -> tuple[str, ...]:
    names = (name for changes in _history(version) for name in changes if name[0].isupper())
    return tuple(dict.fromkeys(names))


@cache
def fields(version: str, name: str) -> dict[str, tuple[Any, bool]]:
    """Return each field of a shape with its type, and whether it is required."""
    found = dict(fields(version, "common")) if name[0].isupper() else {}
    for changes in _history(version):
        for key, kind in changes.get(name, {}).items():
            found[key.rstrip("*")] = (kind, key.endswith("*"))
    return {key: field for key, field in found.items() if field[0] is not GONE}


@cache
def struct(version: str, name: str) -> type[msgspec.Struct]:
    """Return the type that checks one shape. It is built on first use, to keep start-up short."""
    members: list[Any] = []
    for key, (kind, required) in fields(version, name).items():
        if isinstance(kind, Part):
            kind = kind.wrap(struct(version, kind.name))
        members.append((key, kind) if required else (key, kind, msgspec.UNSET))
    return msgspec.defstruct(
        f"{name}_{version.replace('.', '_')}",
        members,
        kw_only=True,
        forbid_unknown_fields=name not in OPEN,
    )


def _history(version: str) -> list[Shapes]:
    return list(CHANGES.values())[: VERSIONS.index(version) + 1]
