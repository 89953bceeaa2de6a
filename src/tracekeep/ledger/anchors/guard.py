"""Refusing to sign in a ledger that is behind one of its own anchors.

Three things can show that: the *saved checkpoint*, a copy of the newest anchored one that is kept
outside the database and so outlives a restore; the anchor log's own leaves; and a *finding* that an
endpoint or a proof has later history, which is kept in the store so that every process stops.
"""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec
from platformdirs import user_state_dir

from tracekeep.drafts import replacing
from tracekeep.errors import InvalidInputError, StoreError
from tracekeep.ledger.anchors.tree import AnchorLog, still_holds
from tracekeep.ledger.errors import BehindAnchorError
from tracekeep.ledger.signing.key_texts import read_checkpoint
from tracekeep.ledger.signing.note import Checkpoint
from tracekeep.ledger.storage.store import Transaction, View
from tracekeep.ledger.storage.tree import StoredTree

FINDINGS = "anchors.behind"


def findings(view: View) -> dict[str, str]:
    """Return what each source knows that this ledger does not."""
    stored = view.setting(FINDINGS)
    return msgspec.json.decode(stored, type=dict[str, str]) if stored else {}


def put_findings(transaction: Transaction, found: dict[str, str]) -> None:
    transaction.put_setting(FINDINGS, msgspec.json.encode(found) if found else None)


def store_finding(transaction: Transaction, error: BehindAnchorError) -> None:
    """Store the finding, so that other hosts stop signing too."""
    if not findings(transaction):
        put_findings(transaction, {"server": f"found that {error.finding}"})


def check_findings(view: View) -> None:
    for source, finding in findings(view).items():
        raise BehindAnchorError(f"{source} {finding}")


def check_saved_checkpoint(view: View, key_file: Path, name: str) -> None:
    for path in filter(os.path.exists, checkpoint_files(key_file, name)):
        try:
            saved = Checkpoint.parse(read_checkpoint(path))
        except InvalidInputError as error:
            raise StoreError(
                f"cannot tell whether the ledger is behind its anchors, because {path} is damaged "
                f"({error}). If the ledger was not restored from a backup, delete that file."
            ) from error
        if finding := AnchorLog(view, name).lacks_note(saved):
            raise BehindAnchorError(f"{path} {finding}")


def check_trace(trace: StoredTree, name: str) -> None:
    row = trace.view.last_anchor_leaf(name, trace.agent.number)
    if row and not still_holds(trace, row):
        raise BehindAnchorError(
            f"the Trace of {trace.agent.name} no longer has the {row.size} records that were "
            "anchored"
        )


def save_checkpoint(key_file: Path, name: str, note: str) -> bool:
    """Return whether any copy was written. A read-only mount must not stop anchoring."""
    saved = False
    for path in checkpoint_files(key_file, name):
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(path) as draft:
                draft.write_bytes(note.encode())
            saved = True
    return saved


def checkpoint_files(key_file: Path, name: str) -> list[Path]:
    """One copy is beside the key. The other survives a restore of the whole data folder."""
    folders = (key_file.parent, Path(user_state_dir("tracekeep-anchors", appauthor=False)))
    file_name = f"anchored-{sha256(name.encode()).hexdigest()[:16]}.checkpoint"
    return [folder / file_name for folder in folders if folder.is_absolute()]
