"""The transcript of a proof's Records: they are indexed alone, in a scratch folder."""

import tempfile
from contextlib import closing
from itertools import groupby
from pathlib import Path

from tracekeep.database import transaction
from tracekeep.errors import InvalidInputError
from tracekeep.evidence.archive import Archive, Label
from tracekeep.evidence.frames import pack
from tracekeep.evidence.store import Evidence
from tracekeep.keep.indexing import check_index, update_index
from tracekeep.keep.report import Effort
from tracekeep.keep.workers import Workers
from tracekeep.proving.session_verifier import ProvenLine, SessionReport
from tracekeep.query.connection import IndexReader
from tracekeep.query.sessions import select_sessions
from tracekeep.query.transcript import Transcript, read_transcript
from tracekeep.runtimes.registry import runtimes


def proven_transcript(report: SessionReport, proven: list[ProvenLine]) -> Transcript:
    if report.runtime not in runtimes():
        raise InvalidInputError(
            f"the proof verifies, but no reader of {report.runtime} is installed"
        )
    if not proven:
        raise InvalidInputError("the proof verifies, but shows no Record")
    with tempfile.TemporaryDirectory() as name:
        folder, effort = Path(name), Effort()
        with Evidence(folder, write=True) as evidence:
            with transaction(evidence.db):
                _archive(Archive(evidence), report.session, proven)
            check_index(folder, evidence, effort)
            update_index(folder, evidence, Workers(), effort)
        with closing(IndexReader(folder)) as index:
            return read_transcript(index, select_sessions(index, "1")[0])


def _archive(archive: Archive, session: str, proven: list[ProvenLine]) -> None:
    """Each Record keeps its id, so that the transcript cites what the prover's does."""
    proven.sort(key=lambda line: (line.leaf.source_id, line.leaf.position + line.offset))
    for order, (_, of_source) in enumerate(groupby(proven, key=lambda line: line.leaf.source_id)):
        records = list(of_source)
        leaf = records[0].leaf
        label = Label(leaf.runtime, session, leaf.kind, leaf.framing, leaf.name, order)
        source = archive.add_source(label, archive.session(label)[0])
        archive.db.execute(
            "INSERT INTO paths (path, source_id) VALUES (?, ?)", (b"%d" % order, source.source_id)
        )
        for line in records:
            archive.db.execute(
                "UPDATE store SET next_record_id = ?", (line.leaf.first_record_id + line.offset,)
            )
            source = archive.append(source, pack(line.content + b"\n", [len(line.content)]))
