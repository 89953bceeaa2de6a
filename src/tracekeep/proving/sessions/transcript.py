"""The transcript of a proof's Records: they are indexed alone, in a scratch folder."""

import tempfile
from contextlib import closing
from itertools import groupby
from math import inf
from pathlib import Path

import msgspec

from tracekeep.errors import InvalidInputError
from tracekeep.evidence import scratch
from tracekeep.evidence.archive import Archive, Label
from tracekeep.evidence.store import Evidence
from tracekeep.model import roles
from tracekeep.proving.sessions.scope import span
from tracekeep.proving.sessions.verifier import ProvenLine, SessionReport
from tracekeep.query.connection import IndexReader
from tracekeep.query.reading.transcript import Item, Section, Transcript, read_transcript
from tracekeep.query.sessions import select_sessions
from tracekeep.runtimes.registry import runtimes
from tracekeep.sync.indexing import check_index, update_index
from tracekeep.sync.report import Tracker
from tracekeep.sync.workers import Workers


def proven_transcript(report: SessionReport, proven: list[ProvenLine]) -> Transcript:
    if report.runtime not in runtimes():
        raise InvalidInputError(
            f"the proof verifies, but no reader of {report.runtime} is installed"
        )
    if not proven:
        raise InvalidInputError("the proof verifies, but shows no Record")
    with tempfile.TemporaryDirectory() as name:
        folder, tracker = Path(name), Tracker()
        with Evidence(folder, write=True) as evidence:
            with evidence.transaction():
                _archive(Archive(evidence), report.session, proven)
            check_index(folder, evidence, tracker)
            update_index(folder, evidence, Workers(1), tracker)  # One Session has one reader.
        with closing(IndexReader(folder)) as index:
            if not (sessions := select_sessions(index, "1")):
                raise InvalidInputError("the proof verifies, but its Records cannot be read")
            transcript = read_transcript(index, sessions[0])
    _add_gap_notices(transcript, report, proven)
    return transcript


def _add_gap_notices(
    transcript: Transcript, report: SessionReport, proven: list[ProvenLine]
) -> None:
    """Put a notice where lines are missing, so that what is left cannot pass for the whole."""
    ids = {
        (leaf.source_id, leaf.position + offset + 1): leaf.first_record_id + offset
        for leaf, offset, _ in proven
    }
    gaps = sorted(
        (
            ids.get((source.source_id, last + 1), inf),
            f"Not in this proof: {span(first, last)} of {source.name}",
        )
        for source in report.sources
        for first, last in source.gaps()
    )[::-1]
    for section in transcript.sections:
        items = []
        for item in section.items:
            while gaps and gaps[-1][0] <= min(item.record_ids):
                items.append(_notice(gaps.pop()[1]))
            items.append(item)
        section.items = items
    if gaps:
        transcript.sections.append(Section(None, [_notice(text) for _, text in gaps[::-1]]))


def _notice(text: str) -> Item:
    blank = dict.fromkeys(Item.__struct_fields__)
    known = {
        "item_id": 0,
        "role": roles.NOTICE,
        "text": text,
        "record_ids": [],
        "rule": "proof.gap",
    }
    flags = dict.fromkeys(("heuristic", "has_images", "inherited", "refused"), False)
    return msgspec.convert(blank | known | flags | {"active": True, "tokens_cut": 0}, Item)


def _archive(archive: Archive, session: str, proven: list[ProvenLine]) -> None:
    """Each Record keeps its id, so that the transcript cites what the prover's does."""
    proven.sort(key=lambda line: (line.leaf.source_id, line.leaf.position + line.offset))
    for order, (_, of_source) in enumerate(groupby(proven, key=lambda line: line.leaf.source_id)):
        records = list(of_source)
        leaf = records[0].leaf
        label = Label(leaf.runtime, session, leaf.kind, leaf.framing, leaf.name, order)
        numbered = ((line.leaf.first_record_id + line.offset, line.content) for line in records)
        scratch.add_source(archive, label, str(order), numbered)
