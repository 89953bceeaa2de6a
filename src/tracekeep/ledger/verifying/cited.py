"""Whether an upstream proof encloses all that its records cite, and nothing else. No I/O."""

from tracekeep.ledger.records.checking import links_of
from tracekeep.ledger.records.content import Fields
from tracekeep.ledger.records.ids import id_text
from tracekeep.ledger.records.marks import checked_citations, citations
from tracekeep.ledger.signing.leaf import NOTICE, Leaf
from tracekeep.ledger.verifying.reader import ProofReader


class Citations:
    """Sees the entries of the proof itself, and then those of each proof that it encloses."""

    def __init__(self) -> None:
        self.is_enclosed = False
        self._authors: dict[str, str] = {}
        self._enclosed: list[str] = []
        self._named: set[str] = set()
        # Each by the record that it leads to, with the record that it leads from.
        self._links: dict[str, str] = {}
        self._checked: dict[tuple[str, str | None], str] = {}

    def read(self, agent_id: str, leaf: Leaf, fields: Fields | None) -> None:
        record_id = id_text(leaf.record_id)
        self._authors[record_id] = agent_id
        if self.is_enclosed and leaf.kind != NOTICE:  # A notice may be here for what it erases.
            self._enclosed.append(record_id)
        if fields is None:
            return
        self._named.update(key for key, _ in citations(fields))
        self._checked.update(dict.fromkeys(checked_citations(fields).items(), record_id))
        if self.is_enclosed:
            self._links.update((link.lower(), record_id) for link in links_of(fields))

    def finish(self, reader: ProofReader, *, has_withheld: bool) -> None:
        for link, citing in self._links.items():
            if link not in self._authors:
                reader.fault("removed", f"record {citing} is built on {link}, which is missing")
        for (key, author), citing in self._checked.items():
            if key not in self._authors:
                reader.missing(f"it cites {key}, which is not in the proof", None, citing)
            elif author not in (None, self._authors[key]):
                reader.fault("wrong_log", f"record {citing} cites {key} as another agent's")
        for key in () if has_withheld else self._enclosed:
            if key not in self._named and key not in self._links:
                reader.fault("inserted", f"no record in the proof cites {key}")
