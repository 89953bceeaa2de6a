"""Asking an EVM node over JSON-RPC."""

import re
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from tracekeep.ledger.anchors.service import LAST_SECOND
from tracekeep.ledger.anchors.transport import host_of, post
from tracekeep.ledger.errors import AnchorError
from tracekeep.ledger.records.limits import MIB

T = TypeVar("T")


class Refused(AnchorError):
    """The node understood the call and would not do it."""


class Transaction(Struct):
    sender: str = field(name="from")
    input: str = ""


class Mined(Struct, rename="camel"):
    block_number: str | None
    status: str


class _Block(Struct):
    timestamp: str


class _FullBlock(Struct):
    transactions: list[Transaction]


class _Error(Struct):
    message: str = ""


class _Reply(Struct):
    result: Any = None
    error: _Error | None = None


class Node:
    def __init__(self, url: str) -> None:
        self.host = host_of(url)
        self._url = url

    def number(self, method: str, *params: object) -> int:
        return quantity(self._typed(str, method, *params))

    def send(self, signed: bytes) -> None:
        self._call("eth_sendRawTransaction", f"0x{signed.hex()}")

    def transaction(self, digest: str) -> Transaction | None:
        found = self._call("eth_getTransactionByHash", digest)
        return None if found is None else _converted(found, Transaction)

    def mined_in(self, digest: str) -> int | None:
        """Return the number of the block in which a transaction succeeded."""
        found = self._call("eth_getTransactionReceipt", digest)
        mined = None if found is None else _converted(found, Mined)
        if mined and mined.block_number and quantity(mined.status):
            return quantity(mined.block_number)
        return None

    def block_time(self, number: int) -> int:
        block = self._typed(_Block, "eth_getBlockByNumber", hex(number), False)
        if (seconds := quantity(block.timestamp)) > LAST_SECOND:
            raise AnchorError(f"the node gives block {number} no real time")
        return seconds * 1000

    def block_transactions(self, number: int) -> list[Transaction]:
        return self._typed(_FullBlock, "eth_getBlockByNumber", hex(number), True).transactions

    def _typed(self, expected: type[T], method: str, *params: object) -> T:
        return _converted(self._call(method, *params), expected)

    def _call(self, method: str, *params: object) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        answer = post(self._url, msgspec.json.encode(request), "application/json", limit=64 * MIB)
        try:
            reply = msgspec.json.decode(answer.body, type=_Reply)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise answer.refusal() from None
        if reply.error and answer.status != 429:
            raise Refused(f"the node refused {method}: {reply.error.message[:200]}")
        if answer.status != 200:
            raise answer.refusal()
        return reply.result


def quantity(text: str) -> int:
    if not re.fullmatch("0x[0-9a-fA-F]{1,15}", text):
        raise AnchorError(f"the node sent {text!r:.40} in place of a number")
    return int(text, 16)


def _converted(value: object, expected: type[T]) -> T:
    try:
        return msgspec.convert(value, expected)
    except msgspec.ValidationError as error:
        raise AnchorError(f"it does not answer as an EVM node: {error}") from None
