"""Owners and their API keys, of which only a hash is stored."""

import os
from hashlib import sha256
from typing import Any

import msgspec

from tracekeep.errors import NotFoundError
from tracekeep.ledger.errors import AuthError, InvalidRecordError
from tracekeep.ledger.model import Name, NewOwner, Owner, OwnerChanges
from tracekeep.ledger.records.checking import check_shape
from tracekeep.ledger.records.ids import new_id, now_ms
from tracekeep.ledger.storage.store import OwnerRow, Store, Transaction, View

# The owner of what is written without a server. It has no API key until one is asked for.
LOCAL = "local"


class Owners:
    def __init__(self, store: Store) -> None:
        self._store = store

    def all(self) -> list[Owner]:
        with self._store.reading() as view:
            return [describe_owner(row) for row in view.owners()]

    def add(self, name: str, details: NewOwner | None = None) -> tuple[Owner, str | None]:
        """Return the owner of that name, and its API key if it did not have one before."""
        details = details or NewOwner()
        if details.wallet_mode == "byow" and not details.owner_wallet_address:
            raise InvalidRecordError("required for wallet_mode byow", "owner_wallet_address")
        with self._store.writing() as transaction:
            row = ensure_owner(transaction, name, details)
            return describe_owner(row), None if row.key_hash else _issue_key(transaction, row)

    def rotate_key(self, name: str) -> str:
        """Return a new API key. The old one stops working at once."""
        with self._store.writing() as transaction:
            return _issue_key(transaction, named_owner(transaction, name))

    def update(self, name: str, changes: OwnerChanges) -> Owner:
        with self._store.writing() as transaction:
            row = named_owner(transaction, name)
            profile = changed_profile(row.profile, msgspec.to_builtins(changes))
            return describe_owner(transaction.put_owner(row._replace(profile=profile)))

    def authenticate(self, api_key: str) -> OwnerRow:
        with self._store.reading(snapshot=False) as view:
            row = view.owner_with_key(_hashed(api_key))
        if row is None:
            raise AuthError("the x-api-key header is missing or not a valid API key")
        return row


def describe_owner(row: OwnerRow) -> Owner:
    return Owner(name=row.name, **msgspec.json.decode(row.profile))


def named_owner(view: View, name: str) -> OwnerRow:
    row = view.owner_named(name)
    if row is None:
        raise NotFoundError(f"no owner is named {name!r}")
    return row


def ensure_owner(transaction: Transaction, name: str, details: NewOwner | None = None) -> OwnerRow:
    if row := transaction.owner_named(checked_name(name, "owner")):
        return row
    fields = {"owner_id": new_id(), **msgspec.to_builtins(details or NewOwner())}
    return transaction.put_owner(OwnerRow(0, name, None, changed_profile(b"{}", fields)))


def changed_profile(profile: bytes, changes: dict[str, Any]) -> bytes:
    now = now_ms()
    return msgspec.json.encode(
        {"created_at": now, **msgspec.json.decode(profile), **changes, "updated_at": now}
    )


def checked_name(name: str, field: str) -> str:
    try:
        check_shape(name, Name).encode()
    except (InvalidRecordError, UnicodeEncodeError):
        raise InvalidRecordError("expected a name of 1 to 128 characters", field) from None
    return name


def _issue_key(transaction: Transaction, row: OwnerRow) -> str:
    api_key = f"sl_{os.urandom(32).hex()}"
    transaction.put_owner(row._replace(key_hash=_hashed(api_key)))
    return api_key


def _hashed(api_key: str) -> bytes:
    return sha256(api_key.encode()).digest()
