"""Masking raw Records, also those that hold only a piece of a secret."""

from typing import NamedTuple

from tracekeep.evidence import seals
from tracekeep.evidence.store import Evidence
from tracekeep.model.ids import is_ledger_record
from tracekeep.query.masked import parts
from tracekeep.secrets.found import Document
from tracekeep.secrets.known import KnownSecrets
from tracekeep.secrets.masking import mask_parts, mask_record
from tracekeep.secrets.spellings import has_parts, is_streamed, joined_parts

# How many bytes of a stream are read on each side of a piece.
_REACH = 1000


class _Stream(NamedTuple):
    """The pieces in a Source's Records, joined, and where each Record's are."""

    text: bytes
    places: dict[int | None, tuple[int, int]]


class RecordMasker:
    """For the Records of one family."""

    def __init__(self, evidence: Evidence | None, known: KnownSecrets) -> None:
        self._evidence, self.known = evidence, known
        self._stream = _Stream(b"", {})

    def mask(self, record_id: int, content: bytes) -> bytes:
        if self.known and has_parts(content):
            text = content.decode(errors="surrogateescape")
            masked = mask_parts(text, self.known.find, *self._neighbours(record_id, content))
            content = masked.encode(errors="surrogateescape")
        return mask_record(content, self.known.find_any)

    def holders(self, session_id: int) -> dict[int, bytes]:
        """The Session's Records that hold a secret, by id.

        Each has its seal's commitment, which unlike its fingerprint confirms no guess.
        """
        found, evidence = dict[int, bytes](), self._evidence
        if self.known and evidence:
            for frame in evidence.frames(evidence.sources_of(session_id)):
                first = frame.first_record_id
                held = enumerate(parts.records(evidence, first))
                if holding := [at for at, (_, each) in held if self._holds(first + at, each)]:
                    commitments = seals.commitments_of(evidence, first)
                    found |= {first + at: commitments[at] for at in holding}
        return found

    def _holds(self, record_id: int, content: Document) -> bool:
        assert isinstance(content, bytes)
        is_suspect = has_parts(content) or self.known.may_be_in(content.decode(errors="replace"))
        return is_suspect and self.mask(record_id, content) != content

    def _neighbours(self, record_id: int, content: bytes) -> tuple[str, str]:
        if self._evidence is None or is_ledger_record(record_id) or not is_streamed(content):
            return "", ""
        if record_id not in self._stream.places:
            self._stream = _stream_with(self._evidence, record_id)
        text, (start, end) = self._stream.text, self._stream.places[record_id]
        before, after = text[max(start - _REACH, 0) : start], text[end : end + _REACH]
        return before.decode(errors="replace"), after.decode(errors="replace")


def _stream_with(evidence: Evidence, record_id: int) -> _Stream:
    text, places = bytearray(), dict[int | None, tuple[int, int]]()
    source = evidence.source(evidence.frame(record_id).source_id)
    for part in parts.in_sources(evidence, [source]):
        for each, content in part.read():
            if isinstance(content, bytes) and is_streamed(content):
                start = len(text)
                text += joined_parts(content)
                places[each] = start, len(text)
    return _Stream(bytes(text), places)
