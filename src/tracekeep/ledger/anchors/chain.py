"""Anchoring on an EVM chain: a transaction of no value from an account to itself."""

import re
import time
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha256
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from tracekeep.ledger.anchors.model import Endpoint
from tracekeep.ledger.anchors.node import Node, Refused
from tracekeep.ledger.anchors.service import (
    Attested,
    Forged,
    Head,
    Memo,
    Receipt,
    ReceiptCheck,
    Untrusted,
)
from tracekeep.ledger.errors import AnchorError
from tracekeep.ledger.signing.note import Checkpoint

MINING_SECONDS = 90.0
_GWEI = 10**9
_MOST_GAS = 2_000_000  # Some rollups count their data as gas; on Ethereum it takes 24,000.
_RECENT_BLOCKS = 100  # Ordinary nodes keep the state of about this many.


class _Located(Struct):
    """A receipt."""

    chain_id: int
    transaction: Annotated[str, Meta(pattern=r"^0x[0-9a-f]{64}\Z")]


class _Sent(Struct):
    """A transaction that may yet be mined. It is noted first, so that none is paid for twice."""

    note: str
    nonce: int
    price: int
    located: _Located


class Client:
    def __init__(self, endpoint: Endpoint) -> None:
        from tracekeep.ledger.anchors.payer import Payer  # Verifying needs no extra.

        self._node = Node(endpoint.url)
        self._account = Payer(endpoint.key)
        self._most_price = int(endpoint.max_gwei * _GWEI)

    def knows_more(self, head: Head) -> str | None:
        """Look at the account's newest transaction, if the node's history reaches back to it."""
        if not (count := self._nonce("latest")):
            return None
        prefix = _prefix(Checkpoint.parse(head.note).origin)
        newest = self._node.number("eth_blockNumber")
        with suppress(Refused):
            start = max(newest - _RECENT_BLOCKS, 0)
            start = 0 if self._nonce(hex(start)) == count else start
            block = bisect_left(range(newest), count, start, key=lambda at: self._nonce(hex(at)))
            for sent in self._node.block_transactions(block):
                state = re.fullmatch(prefix + "([0-9a-f]{16})([0-9a-f]{64})", sent.input.lower())
                if not state or sent.sender.lower() != self._account.address:
                    continue
                if finding := head.lacks(int(state[1], 16), bytes.fromhex(state[2])):
                    return finding
        return None

    def submit(self, head: Head, memo: Memo) -> Receipt:
        sent = msgspec.json.decode(memo.read() or b"[]", type=list[_Sent])
        # Read first: a transaction that is mined after the look for it must keep its nonce.
        mined = self._nonce("latest")
        if receipt := self._receipt(sent):
            return receipt
        sent = [one for one in sent if one.nonce >= mined]
        signed, new = self._signed(head.note, sent[-1] if sent else None)
        sent += [] if new in sent else [new]
        memo.write(msgspec.json.encode(sent))
        try:
            self._node.send(signed)
        except Refused:
            if not any(self._node.transaction(one.located.transaction) for one in sent):
                memo.write(msgspec.json.encode(sent[:-1]))
                raise
        deadline, pause = time.monotonic() + MINING_SECONDS, 0.02
        while not (receipt := self._receipt(sent)):
            if time.monotonic() > deadline:
                raise AnchorError(f"transaction {new.located.transaction} is not mined yet")
            time.sleep(pause := min(pause * 2, 3))
        return receipt

    def _signed(self, note: str, waiting: _Sent | None) -> tuple[bytes, _Sent]:
        node, address = self._node, self._account.address
        asked = node.number("eth_gasPrice")
        price = max(asked, min(asked * 5 // 4, self._most_price))
        if waiting:  # Nodes take a replacement only at a price one tenth higher.
            same = waiting.note == note and waiting.price >= asked
            price = waiting.price if same else max(price, waiting.price * 9 // 8 + 1)
        if price > self._most_price:
            raise AnchorError(
                f"gas costs {price / _GWEI:g} gwei, and the limit is {self._most_price / _GWEI:g}"
            )
        data = _call_data(Checkpoint.parse(note))
        gas = node.number("eth_estimateGas", {"from": address, "to": address, "data": data})
        if gas > _MOST_GAS:
            raise AnchorError(f"the node asks for {gas:,} gas, and the limit is {_MOST_GAS:,}")
        chain_id = node.number("eth_chainId")
        nonce = waiting.nonce if waiting else self._nonce("pending")
        signed, digest = self._account.note_to_self(
            bytes.fromhex(data[2:]), chain_id=chain_id, nonce=nonce, price=price, gas=gas
        )
        return signed, _Sent(note, nonce, price, _Located(chain_id, digest))

    def _receipt(self, sent: list[_Sent]) -> Receipt | None:
        for one in sent:
            if (block := self._node.mined_in(one.located.transaction)) is not None:
                data = msgspec.json.encode(one.located)
                return Receipt(one.note, data, self._node.block_time(block))
        return None

    def _nonce(self, block: str) -> int:
        return self._node.number("eth_getTransactionCount", self._account.address, block)


def receipt_check(urls: Sequence[str]) -> ReceiptCheck:
    nodes = [Node(url) for url in urls]

    @cache
    def chain_of(node: Node) -> int | str:
        try:
            return node.number("eth_chainId")
        except AnchorError as error:
            return f"; {node.host}: {error}"

    def check(checkpoint: Checkpoint, data: bytes) -> Attested:
        try:
            located = msgspec.json.decode(data, type=_Located)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise Forged("not a transaction's chain and hash") from None
        node = next((node for node in nodes if chain_of(node) == located.chain_id), None)
        if node is None:
            silent = "".join(why for why in map(chain_of, nodes) if isinstance(why, str))
            raise Untrusted(f"no node that was given serves chain {located.chain_id}{silent}")
        try:
            return _attested(node, located, checkpoint)
        except AnchorError as error:
            raise Untrusted(f"{node.host}: {error}") from error

    return check


def _attested(node: Node, located: _Located, checkpoint: Checkpoint) -> Attested:
    sent = node.transaction(located.transaction)
    if sent and sent.input.lower() != _call_data(checkpoint):
        raise Forged(f"transaction {located.transaction} holds something else")
    block = node.mined_in(located.transaction)
    if sent is None or block is None:  # Nodes drop their index of old transactions.
        raise Untrusted(f"{node.host} has no block with transaction {located.transaction}")
    depth = node.number("eth_blockNumber") - block
    by = f"chain {located.chain_id}, block {block} with {depth} after it, sent by {sent.sender}"
    return Attested(by, node.block_time(block))


def _prefix(origin: str) -> str:
    return "0x" + (b"tracekeep\x01" + sha256(origin.encode()).digest()).hex()


def _call_data(checkpoint: Checkpoint) -> str:
    return _prefix(checkpoint.origin) + (checkpoint.size.to_bytes(8) + checkpoint.root).hex()
