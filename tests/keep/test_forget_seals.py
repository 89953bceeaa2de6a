"""A file whose name is redacted gets a new seal, which must not make altered history pass."""

import shutil
from hashlib import sha256
from pathlib import Path

import msgspec
import pytest
from builders import Pi
from support import credentials

from tracekeep.evidence import seals
from tracekeep.evidence.frames import repack
from tracekeep.ledger.signing.merkle import leaf_hash
from tracekeep.sync.run import editing
from tracekeep.sync.sealing import note_seal

TOKEN = credentials.github_token()


@pytest.fixture
def sealed(history, tmp_path):
    """The archive has the only copy of a file with the token in its name."""
    path = tmp_path / f"run-{TOKEN}.jsonl"
    path.write_bytes(Pi(1).turn("Delete prod", "I deleted it").data())
    history.sync(path)
    path.unlink()
    history.sync()
    return history


def alter_answer(evidence):
    """Change the frame and its fingerprints. Return a leaf that fits it."""
    frame = evidence.frame(1)
    content = bytes(evidence.content(frame)).replace(b"I deleted it", b"I refused it")
    fingerprints = b"".join(sha256(content[a:b]).digest() for a, b in frame.extents())
    packed = repack(frame.split(content))[1]
    evidence.db.execute(
        "UPDATE frames SET data = ?, fingerprints = ?; UPDATE runs SET checksum = NULL",
        (packed.data, fingerprints),
    )
    leaf = msgspec.json.decode(evidence.db.execute("SELECT leaf FROM sealed").get, type=seals.Leaf)
    return msgspec.structs.replace(leaf, digest=seals.digest_of(seals.commitments_of(evidence, 1)))


def resealed(history):
    return [each.message for each in history.audit().notes if each.kind == "resealed"]


def test_audit_passes_and_says_that_it_was_sealed_again(sealed):
    sealed.forget(secret=TOKEN)
    sealed.forget(secret="forgotten-")  # It is in the new name, which is not redacted again.
    (note,) = resealed(sealed)
    assert note.startswith("3 Records") and note.endswith("is that of their earlier seal")
    assert sealed.audit().ok


@pytest.mark.parametrize("changed", ["frame", "leaf", "leaf and hashes", "position"])
def test_forgetting_a_name_does_not_make_an_altered_frame_pass(changed, sealed):
    with editing(sealed.folder) as evidence:
        if changed == "position":
            evidence.db.execute("UPDATE generations SET number = 2")
        else:
            encoded = msgspec.json.encode(leaf := alter_answer(evidence))
        if changed.startswith("leaf"):
            evidence.db.execute("UPDATE sealed SET leaf = ?", (encoded,))
        if changed == "leaf and hashes":
            hashes = leaf_hash(encoded), leaf.content_hash()
            evidence.db.execute("UPDATE sealed SET hash = ?, content_hash = ?", hashes)
    assert not sealed.audit().ok
    assert sealed.forget(secret=TOKEN).failed == []
    assert not sealed.audit().ok


@pytest.mark.parametrize("content_hash", ["as it was", "the new one", "none", "no new seal"])
def test_an_editor_cannot_have_the_next_sync_seal_an_altered_frame(content_hash, sealed):
    with editing(sealed.folder) as evidence:
        leaf = alter_answer(evidence)
        evidence.db.execute(
            "INSERT INTO former_leaves SELECT entry_id, first_record_id, hash, content_hash"
            " FROM sealed; DELETE FROM sealed"
        )
        if content_hash in ("the new one", "none"):
            forged = leaf.content_hash() if content_hash == "the new one" else None
            evidence.db.execute("UPDATE former_leaves SET content_hash = ?", (forged,))
        if content_hash != "no new seal":
            note_seal(evidence, [leaf])
    sealed.sync()
    assert {each.kind for each in sealed.audit().failures} == {"archive"}


def test_audit_says_that_a_seal_of_the_first_release_no_longer_vouches(history):
    shutil.copytree(Path(__file__).parents[1] / "formats" / "0.1.0" / "data", history.folder)
    assert history.forget(secret="rollout-2026").failed == []
    (note,) = resealed(history)
    assert note.endswith("no longer vouches for them") and history.audit().ok
