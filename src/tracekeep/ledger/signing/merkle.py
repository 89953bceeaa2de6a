"""The Merkle tree of RFC 9162, section 2.1. No I/O.

A *subtree* `(level, index)` is the perfect tree over leaves `index << level` up to, but not
including, `(index + 1) << level`. Its hash never changes once its last leaf is there, so every
root and proof is a fold of a few stored subtree hashes.
"""

from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256

HASH_BYTES = 32
EMPTY_ROOT = sha256().digest()

SubtreeReader = Callable[[int, int], bytes]


def leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\x00" + leaf).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def subtrees(start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Yield the fewest subtrees that cover leaves `start` to `stop - 1`, left to right."""
    while start < stop:
        level = (stop - start).bit_length() - 1
        if start:
            level = min(level, (start & -start).bit_length() - 1)
        yield level, start >> level
        start += 1 << level


class Frontier:
    """The right edge of a tree: all that is needed to extend it and to compute its root."""

    def __init__(self, size: int = 0, hashes: Sequence[bytes] = ()) -> None:
        self.size = size
        self._hashes = list(hashes)

    @classmethod
    def read(cls, size: int, reader: SubtreeReader) -> "Frontier":
        return cls(size, [reader(*subtree) for subtree in subtrees(0, size)])

    def copy(self) -> "Frontier":
        return Frontier(self.size, self._hashes)

    def push(self, digest: bytes, level: int = 0) -> bytes:
        """Add the next subtree. Return its hash, then that of each subtree that it completes."""
        index = self.size >> level
        assert index << level == self.size, "a subtree starts at a multiple of its width"
        self.size += 1 << level
        completed = digest
        while index & 1:
            digest = node_hash(self._hashes.pop(), digest)
            completed += digest
            index >>= 1
        self._hashes.append(digest)
        return completed

    def root(self) -> bytes:
        return _fold(self._hashes)


def prove_inclusion(position: int, size: int, reader: SubtreeReader) -> list[bytes]:
    """Return the audit path of one leaf (section 2.1.3.1)."""
    if not 0 <= position < size:
        raise ValueError(f"a tree of {size} leaves has no position {position}")
    path = []
    start, stop = 0, size
    while stop - start > 1:
        start, stop, sibling = _descend(start, stop, position, reader)
        path.append(sibling)
    return path[::-1]


def check_inclusion(
    digest: bytes, position: int, size: int, path: Sequence[bytes], root: bytes
) -> bool:
    """Tell whether `path` leads from the leaf hash `digest` to `root` (section 2.1.3.2)."""
    if not 0 <= position < size:
        return False
    index, last = position, size - 1
    for sibling in path:
        if last == 0 or len(sibling) != HASH_BYTES:
            return False
        if index & 1 or index == last:
            digest = node_hash(sibling, digest)
            while not index & 1:
                index, last = index >> 1, last >> 1
        else:
            digest = node_hash(digest, sibling)
        index, last = index >> 1, last >> 1
    return last == 0 and digest == root


def prove_consistency(old_size: int, size: int, reader: SubtreeReader) -> list[bytes]:
    """Return the proof that the first `old_size` leaves are unchanged (section 2.1.4.1)."""
    if not 0 <= old_size <= size:
        raise ValueError(f"a tree of {size} leaves did not grow from one of {old_size}")
    path = []
    start, stop = 0, size
    while old_size and stop != old_size:
        start, stop, sibling = _descend(start, stop, old_size - 1, reader)
        path.append(sibling)
    if start:  # Otherwise this subtree is the old root, which the verifier has.
        path.append(_range_hash(start, stop, reader))
    return path[::-1]


def _descend(start: int, stop: int, position: int, reader: SubtreeReader) -> tuple[int, int, bytes]:
    """Return the child range that holds `position`, and the hash of the other child."""
    middle = start + (1 << ((stop - start - 1).bit_length() - 1))
    if position < middle:
        return start, middle, _range_hash(middle, stop, reader)
    return middle, stop, _range_hash(start, middle, reader)


def _range_hash(start: int, stop: int, reader: SubtreeReader) -> bytes:
    return _fold([reader(*subtree) for subtree in subtrees(start, stop)])


def _fold(hashes: Sequence[bytes]) -> bytes:
    if not hashes:
        return EMPTY_ROOT
    digest = hashes[-1]
    for left in hashes[-2::-1]:
        digest = node_hash(left, digest)
    return digest
