"""The data keys of encrypted content, each wrapped under a master key that never comes here.

They are no part of any Trace: their owner replaces them when the master key changes.
"""

from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from tracekeep.errors import NotFoundError
from tracekeep.ledger.accounts.directory import find_agent
from tracekeep.ledger.accounts.owners import checked_name, describe_owner
from tracekeep.ledger.appending.log import Commit, Log
from tracekeep.ledger.model import Name
from tracekeep.ledger.records.ids import now_ms
from tracekeep.ledger.storage.store import OwnerRow, View

_PAGE = 1000


class WrappedKey(Struct, forbid_unknown_fields=True, kw_only=True):
    """`wrapped_key` is a nonce of 12 bytes, the encrypted key of 32, and a tag of 16."""

    wrap_alg: Literal["A256GCM"]
    wrapped_key: Annotated[bytes, Meta(min_length=60, max_length=60)]
    master_key_id: Annotated[str, Meta(pattern="^[0-9a-f]{16}$", max_length=16)]
    agent_id: Name | None = None
    session_id: Annotated[str, Meta(min_length=1)] | None = None


class ContentKey(WrappedKey, kw_only=True):
    key_id: str
    owner_id: str
    created_at: int
    updated_at: int


class ContentKeyPage(Struct):
    keys: list[ContentKey]
    next_after: str | None


_decode = msgspec.json.Decoder(ContentKey).decode


class ContentKeys:
    """The content keys of one owner."""

    def __init__(self, log: Log, owner: OwnerRow) -> None:
        self._log, self._owner = log, owner
        self._prefix = f"content-key/{owner.number}/"

    def put(self, key_id: str, given: WrappedKey) -> tuple[ContentKey, bool]:
        """Add or replace a key. Return it, and whether it is new."""
        name = self._name(key_id)

        def put(commit: Commit) -> tuple[ContentKey, bool]:
            transaction, now = commit.transaction, now_ms()
            earlier = _decode(held) if (held := transaction.setting(name)) else None
            key = ContentKey(
                **msgspec.structs.asdict(given),
                key_id=key_id,
                owner_id=describe_owner(self._owner).owner_id,
                created_at=earlier.created_at if earlier else now,
                updated_at=now,
            )
            if key.agent_id:
                key.agent_id = find_agent(transaction, self._owner.number, key.agent_id).agent_id
            if earlier:  # Wrapping a key anew need not say again what it is for.
                key.agent_id = key.agent_id or earlier.agent_id
                key.session_id = key.session_id or earlier.session_id
            transaction.put_setting(name, msgspec.json.encode(key))
            return key, earlier is None

        return self._log.commit(put, [name])

    def get(self, key_id: str) -> ContentKey:
        with self._log.store.reading() as view:
            held = view.setting(self._name(key_id))
        if held is None:
            raise NotFoundError(f"no content key has the id {key_id!r}")
        return _decode(held)

    def page(
        self, after: str, limit: int, agent_id: str | None, session_id: str | None
    ) -> ContentKeyPage:
        """List keys in the order of their ids: all, or those of an agent or a cycle."""
        keys: list[ContentKey] = []
        agent_id = agent_id and agent_id.lower()
        with self._log.store.reading() as view:
            for key in self._after(view, after):
                if agent_id in (None, key.agent_id) and session_id in (None, key.session_id):
                    if len(keys) == limit:
                        return ContentKeyPage(keys, keys[-1].key_id)
                    keys.append(key)
        return ContentKeyPage(keys, None)

    def _after(self, view: View, key_id: str) -> Iterator[ContentKey]:
        end = f"{self._prefix[:-1]}0"  # The character after the slash.
        while page := view.settings_between(self._prefix + key_id, end, _PAGE):
            yield from map(_decode, page)
            key_id = _decode(page[-1]).key_id

    def _name(self, key_id: str) -> str:
        return self._prefix + checked_name(key_id, "key_id")
