"""The format of `evidence.db`. Users' only copy may be here: change it only with a migration."""

from tracekeep.database import Format
from tracekeep.folder import EVIDENCE_FILE, EVIDENCE_STAMP, INDEX_FILE

# `spares.py` adds a second copy of these tables. An earlier format is upgraded by copying its rows
# into this one, so a column that is new must allow NULL.
_SCHEMA = """
CREATE TABLE store (
    store_id TEXT NOT NULL,
    -- Counts changes to Sources, so that the index can tell how far it got.
    revision INTEGER NOT NULL,
    -- The revision at which a Source was last removed.
    removed_at INTEGER NOT NULL,
    next_record_id INTEGER NOT NULL,
    -- Whether free pages, logs or the index may still hold bytes that were erased.
    unscrubbed INTEGER NOT NULL,
    -- The origin of what is captured here.
    origin TEXT,
    -- If a repair left rows behind, `next_record_id` as it was then. Until a backup is imported,
    -- earlier Records get no second seal, and a new backup keeps all that the one before it has.
    incomplete_before INTEGER
);
INSERT INTO store VALUES (lower(hex(randomblob(16))), 0, 0, 1, 0, NULL, NULL);

CREATE TABLE sessions (
    session_id INTEGER PRIMARY KEY AUTOINCREMENT,
    runtime TEXT NOT NULL,
    key TEXT NOT NULL,
    -- Of a Session that was removed and then resumed, since its new lines may not name it.
    working_directory TEXT,
    UNIQUE (runtime, key)
);

CREATE TABLE sources (
    source_id INTEGER PRIMARY KEY AUTOINCREMENT,
    runtime TEXT NOT NULL,
    session_id INTEGER,
    kind TEXT NOT NULL,
    -- How the bytes were cut into Records.
    framing TEXT NOT NULL,
    name TEXT NOT NULL,
    started_at INTEGER,
    generation_id INTEGER,
    revision INTEGER NOT NULL,
    -- The machine or person that it first came from.
    origin TEXT
);
CREATE INDEX sources_by_session ON sources (session_id, name);
CREATE INDEX sources_by_revision ON sources (revision);

-- Where Sources are or were, and the files that were passed over, which have no Source.
CREATE TABLE paths (
    path BLOB NOT NULL,
    source_id INTEGER,
    -- The path under the runtime's home, if the file was in its native place.
    place BLOB,
    -- The file's size, times and inode when it was last read whole.
    signature TEXT,
    -- How many Records of the current generation the file held.
    records INTEGER NOT NULL DEFAULT 0,
    -- 0 while the file is there, 1 once it is gone, 2 once another file has its path.
    missing INTEGER NOT NULL DEFAULT 0,
    problem TEXT,
    path_id INTEGER PRIMARY KEY
);
CREATE UNIQUE INDEX paths_in_use ON paths (path) WHERE missing < 2;
CREATE INDEX paths_by_source ON paths (source_id);

-- The same for other origins. Their paths say nothing about this machine's files.
CREATE TABLE imported_paths (
    source_id INTEGER NOT NULL,
    -- Whose archive it was imported from.
    origin TEXT NOT NULL,
    path BLOB NOT NULL,
    place BLOB,
    records INTEGER NOT NULL,
    -- 1 once it is gone there or merely not here, 2 once another file has its path there.
    missing INTEGER NOT NULL,
    PRIMARY KEY (source_id, origin, path)
) WITHOUT ROWID;

-- A generation only grows. Any other change to a file starts a new one.
CREATE TABLE generations (
    generation_id INTEGER PRIMARY KEY AUTOINCREMENT,
    source_id INTEGER NOT NULL,
    number INTEGER NOT NULL,
    captured_at INTEGER NOT NULL,
    records INTEGER NOT NULL DEFAULT 0,
    -- The Records' bytes, counting a newline after each.
    size INTEGER NOT NULL DEFAULT 0,
    -- Whether the file lacks the last of those newlines.
    unterminated INTEGER NOT NULL DEFAULT 0,
    erasures INTEGER NOT NULL DEFAULT 0,
    -- A half-written last line, as a zstd frame.
    tail BLOB,
    UNIQUE (source_id, number)
);
CREATE INDEX generations_with_tail ON generations (source_id) WHERE tail NOT NULL;

-- A generation's Records in order. Each run lies in one frame; generations share Records.
CREATE TABLE runs (
    generation_id INTEGER NOT NULL,
    position INTEGER NOT NULL,
    start INTEGER NOT NULL,
    size INTEGER NOT NULL,
    first_record_id INTEGER NOT NULL,
    records INTEGER NOT NULL,
    -- XXH3 of the bytes: a quick way to see that a file still begins with them.
    checksum BLOB,
    PRIMARY KEY (generation_id, position)
) WITHOUT ROWID;

-- Records with consecutive ids. The lists are MessagePack.
CREATE TABLE frames (
    first_record_id INTEGER PRIMARY KEY,
    source_id INTEGER NOT NULL,
    -- Each Record's length as captured.
    sizes BLOB NOT NULL,
    -- The indexes of Records whose bytes, fingerprint and salt were dropped.
    erased BLOB,
    -- [offset in the decoded data, digest] of each large value to put back.
    splices BLOB,
    -- 32 bytes a Record: SHA-256.
    fingerprints BLOB NOT NULL,
    -- 16 random bytes a Record, so that a seal says nothing of content.
    salts BLOB NOT NULL,
    -- MessagePack: an erased Record's index -> its commitment, which seals still need.
    kept BLOB,
    -- The indexes of Records whose bytes were damaged. They keep their fingerprints, to be mended.
    lost BLOB,
    -- One zstd frame: each Record, then a newline. An erased or lost Record is empty there.
    data BLOB NOT NULL
);
CREATE INDEX frames_by_source ON frames (source_id);
CREATE INDEX frames_with_losses ON frames (source_id) WHERE lost NOT NULL;

-- What a damaged frame's `data` was. It is never read, and goes with the next erasure.
CREATE TABLE remains (first_record_id INTEGER PRIMARY KEY, data BLOB NOT NULL);

-- Damaged frames that the user has given up.
CREATE TABLE accepted_losses (first_record_id INTEGER PRIMARY KEY);

CREATE TABLE large_values (digest BLOB NOT NULL UNIQUE, data BLOB NOT NULL);

-- Tombstones. Each row adds to its Session's, and Session 0 stands for every Session.
CREATE TABLE forgotten (
    part_id INTEGER PRIMARY KEY,
    -- Who forgot it: '' for this archive, or else an origin that was imported.
    origin TEXT NOT NULL,
    session_id INTEGER NOT NULL,
    -- MessagePack: a `Tombstone` of `tombstones.py`.
    data BLOB NOT NULL
);
CREATE INDEX forgotten_by_session ON forgotten (origin, session_id);

-- The origin under which each other archive was last imported.
CREATE TABLE imported_archives (
    store_id TEXT PRIMARY KEY,
    -- Of its first journal entry, which a restored backup of it has too.
    first_nonce BLOB,
    origin TEXT NOT NULL
) WITHOUT ROWID;

-- MessagePack: [when it began, the ids that relate it to others], as erased Records said.
CREATE TABLE kept_lineage (session_id INTEGER PRIMARY KEY, data BLOB NOT NULL);

-- The ids in forgotten history and of its family, so that a fork's copy is still not counted.
CREATE TABLE forgotten_marks (mark TEXT PRIMARY KEY) WITHOUT ROWID;

-- Seals, and what else an audit must know, to be signed into the ledger.
CREATE TABLE journal (
    entry_id INTEGER PRIMARY KEY AUTOINCREMENT,
    nonce BLOB NOT NULL DEFAULT (randomblob(16)),
    at INTEGER NOT NULL DEFAULT (CAST(unixepoch('subsec') * 1000 AS INTEGER)),
    kind TEXT NOT NULL,
    -- JSON of ids and hashes only, since the ledger keeps it for good.
    data TEXT NOT NULL,
    logged INTEGER NOT NULL DEFAULT 0,
    -- The file that it is about. This stays here, and goes when its Source is forgotten.
    path BLOB
);
CREATE INDEX journal_unlogged ON journal (entry_id) WHERE NOT logged;

CREATE TRIGGER note_rewriting AFTER UPDATE OF generation_id ON sources
WHEN old.generation_id != new.generation_id BEGIN
    INSERT INTO journal (kind, data) VALUES ('rewritten', json_object(
        'source_id', new.source_id, 'from', old.generation_id, 'to', new.generation_id));
END;
CREATE TRIGGER note_displacing AFTER UPDATE OF missing ON paths
WHEN new.missing = 2 AND new.records > 0 BEGIN
    INSERT INTO journal (kind, data, path) VALUES ('displaced', json_object(
        'source_id', new.source_id,
        'from', (SELECT generation_id FROM sources WHERE source_id = new.source_id)), new.path);
END;

-- A frame's leaf in a seal. Of a forgotten Source only the leaf's hashes stay.
CREATE TABLE sealed (
    first_record_id INTEGER PRIMARY KEY,
    entry_id INTEGER NOT NULL,
    source_id INTEGER NOT NULL,
    hash BLOB NOT NULL,
    leaf BLOB,
    -- The hash of the leaf without its names. Release 0.1.0 made none.
    content_hash BLOB
);
CREATE INDEX sealed_by_entry ON sealed (entry_id);

-- Leaves that named a forgotten secret. Their seals still need the hashes. The frames have new
-- leaves in `sealed`.
CREATE TABLE former_leaves (
    entry_id INTEGER NOT NULL,
    first_record_id INTEGER NOT NULL,
    hash BLOB NOT NULL,
    content_hash BLOB,
    PRIMARY KEY (entry_id, first_record_id)
) WITHOUT ROWID;

CREATE TABLE roots (path BLOB PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE session_metadata (
    runtime TEXT NOT NULL,
    native_id TEXT NOT NULL,
    metadata TEXT,
    version INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    PRIMARY KEY (runtime, native_id)
);
"""

WAYS_ON = (
    "To go on without it, first save the text that the index still holds, with "
    "`tracekeep export --all -o DIR/`. Then `tracekeep import BACKUP` goes on from a backup, "
    "and `tracekeep sync --start-over` from the runtimes' files alone."
)

FORMAT = Format(
    EVIDENCE_FILE,
    application_id=int.from_bytes(b"tkEV"),
    version=2,
    schema=_SCHEMA,
    signs_of_use=(EVIDENCE_STAMP, INDEX_FILE),
    if_missing=f"If you have the file, put it back. {WAYS_ON}",
    page_size=16384,
    checksums=True,
)
