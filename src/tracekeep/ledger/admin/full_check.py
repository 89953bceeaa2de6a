"""Checking all of an embedded ledger, before it is trusted to take another's place."""

from contextlib import closing, suppress
from pathlib import Path

from tracekeep.database import is_sound
from tracekeep.errors import DamagedError, InvalidInputError
from tracekeep.ledger.signing.merkle import HASH_BYTES, Frontier, leaf_hash
from tracekeep.ledger.signing.note import Checkpoint, Verifier
from tracekeep.ledger.storage.sqlite_checks import CheckedTables
from tracekeep.ledger.storage.sqlite_store import SqliteStore
from tracekeep.ledger.storage.tree import all_entries


def check_copy(copy: Path, original: Path) -> None:
    """Damage is reported as the original's."""
    try:
        with closing(SqliteStore(copy)) as store, store.reading() as tables:
            _check(tables)
    except DamagedError as error:
        raise DamagedError(original, error.how) from error


def _check(tables: CheckedTables) -> None:
    if not is_sound(tables.connection):
        raise tables.damaged("one of its pages is not what was written")
    for content in tables.all_content():
        tables.content_data(content.sha256, content.owner)
    keys = list(map(Verifier.parse, tables.keys()))
    trees = {agent.number: Frontier() for agent in tables.agents()}
    for entry in all_entries(tables):
        tree = trees[entry.agent]
        if tree.size != entry.position or tree.push(entry.hashes[:HASH_BYTES]) != entry.hashes:
            raise tables.damaged(f"its entry {entry.sequence} does not fit its Trace")
        signed = tables.checkpoint(entry.agent, tree.size)
        if signed and not _signs(signed[1], tree, keys):
            raise tables.damaged(f"the checkpoint after its entry {entry.sequence} does not hold")
    for agent, tree in trees.items():
        if (tables.checkpoint(agent) or (0, ""))[0] != tree.size:
            raise tables.damaged(f"the Trace of {tables.agent(agent).name} is not all signed")
    logs: dict[str, Frontier] = {}
    for log, position, _, _, leaf, hashes in tables.all_rows("anchor_leaves"):
        tree = logs.setdefault(log, Frontier())
        if tree.size != position or tree.push(leaf_hash(leaf)) != hashes:
            raise tables.damaged(f"leaf {position} of its anchor log does not fit")


def _signs(note: str, tree: Frontier, keys: list[Verifier]) -> bool:
    with suppress(InvalidInputError):
        checkpoint = Checkpoint.parse(note)
        return checkpoint[1:3] == (tree.size, tree.root()) and bool(checkpoint.signed_by(keys))
    return False
