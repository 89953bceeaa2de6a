"""Every tree up to 100 leaves, against the RFC's recursive definitions."""

from functools import cache
from hashlib import sha256

import pytest

from tracekeep.ledger.signing import merkle

LEAVES = [b"leaf %d" % number for number in range(100)]


def split(count):
    return max(2**power for power in range(8) if 2**power < count)


@cache
def root(start, stop):
    if stop - start == 1:
        return sha256(b"\0" + LEAVES[start]).digest()
    middle = start + split(stop - start)
    return sha256(b"\1" + root(start, middle) + root(middle, stop)).digest()


def reader(level, index):
    return root(index << level, (index + 1) << level)


def spoiled(path):
    for at, digest in enumerate(path):
        yield [*path[:at], bytes([digest[0] ^ 1]) + digest[1:], *path[at + 1 :]]
        yield path[:at] + path[at + 1 :]
    yield [*path, root(0, 1)]


def test_the_frontier_gives_each_root_and_each_completed_subtree():
    frontier = merkle.Frontier()
    assert frontier.root() == sha256(b"").digest()
    for size, leaf in enumerate(LEAVES, 1):
        widths = [2**level for level in range(7) if size % 2**level == 0]
        completed = b"".join(root(size - width, size) for width in widths)
        assert frontier.push(merkle.leaf_hash(leaf)) == completed
        assert frontier.root() == root(0, size) == merkle.Frontier.read(size, reader).root()


def test_every_inclusion_proof_holds_and_no_spoiled_one_does():
    wrong = root(99, 100)[::-1]
    for size in range(1, 101):
        top = root(0, size)
        for position in range(size):
            digest = root(position, position + 1)
            path = merkle.prove_inclusion(position, size, reader)
            assert merkle.check_inclusion(digest, position, size, path, top)
            assert not merkle.check_inclusion(wrong, position, size, path, top)
            assert not merkle.check_inclusion(digest, position, size, path, wrong)
            assert not merkle.check_inclusion(digest, position + 1, size, path, top)
            for bad in spoiled(path):
                assert not merkle.check_inclusion(digest, position, size, bad, top)


def subproof(old, start, stop, known):
    if old == stop:
        return [] if known else [root(start, stop)]
    middle = start + split(stop - start)
    if old <= middle:
        return [*subproof(old, start, middle, known), root(middle, stop)]
    return [*subproof(old, middle, stop, False), root(start, middle)]


def test_every_consistency_proof_is_the_one_that_the_rfc_defines():
    for size in range(1, 101):
        assert merkle.prove_consistency(0, size, reader) == []
        for old in range(1, size + 1):
            assert merkle.prove_consistency(old, size, reader) == subproof(old, 0, size, True)


def test_a_place_outside_the_tree_has_no_proof():
    with pytest.raises(ValueError, match="no position 5"):
        merkle.prove_inclusion(5, 5, reader)
    with pytest.raises(ValueError, match="did not grow"):
        merkle.prove_consistency(6, 5, reader)


def test_the_proofs_are_those_of_the_rfcs_example_of_seven_leaves():
    spans = {
        "b": (1, 2),
        "c": (2, 3),
        "d": (3, 4),
        "f": (5, 6),
        "g": (0, 2),
        "h": (2, 4),
        "i": (4, 6),
        "j": (6, 7),
        "k": (0, 4),
        "l": (4, 7),
    }
    for prove, cases in (
        (merkle.prove_inclusion, {0: "bhl", 3: "cgl", 4: "fjk", 6: "ik"}),
        (merkle.prove_consistency, {3: "cdgl", 4: "l", 6: "ijk"}),
    ):
        for number, nodes in cases.items():
            assert prove(number, 7, reader) == [root(*spans[node]) for node in nodes]
