"""Whether a proof of raw Records shows all that its scope claims. No I/O.

Seals do not say which Records make up a Session, a Loop or an Item, so the log signs that when a
proof is made. Release 0.1 did not, so in its proofs only gaps in a whole Session can be found.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from operator import itemgetter

from tracekeep.figures import count
from tracekeep.ledger.signing.note import Verifier
from tracekeep.ledger.signing.statement import ForgedStatement, signer_of
from tracekeep.ledger.verifying.reader import ProofReader
from tracekeep.ledger.verifying.verifier import withheld_for
from tracekeep.proving.sessions import lines

_CHOSEN = r"chosen Items \(proof ([0-9]{1,9}) of ([0-9]{1,9})\)"


def chosen_items_scope(number: int, total: int, runtime: str, session: str) -> str:
    """It is signed, so none of a file's several proofs can be taken out unnoticed."""
    return f"chosen Items (proof {number} of {total}) of {runtime} Session {session}"


def place_in_file(scope: str) -> tuple[int, int]:
    """The proof's number, and how many its file has."""
    found = re.match(_CHOSEN, scope)
    return (int(found[1]), int(found[2])) if found else (1, 1)


class Ranges(list[tuple[int, int]]):
    """Rising numbers, as the first and last of each range."""

    @property
    def last(self) -> int:
        return self[-1][1] if self else 0

    def add(self, number: int) -> None:
        if self and self.last == number - 1:
            self[-1] = (self[-1][0], number)
        else:
            self.append((number, number))

    def holds(self, number: int) -> bool:
        after = bisect_right(self, number, key=itemgetter(0))
        return after > 0 and number <= self[after - 1][1]

    def gaps(self, up_to: int) -> Iterator[tuple[int, int]]:
        """Yield the ranges from 1 `up_to` a number that are not among these."""
        done = 0
        for first, last in (*self, (up_to + 1, up_to + 1)):
            if first > done + 1:
                yield done + 1, first - 1
            done = last


class SessionScope:
    def __init__(self, header: lines.Header, keys: Iterable[Verifier], reader: ProofReader) -> None:
        self._reader = reader
        self._chosen = Ranges(header.records or ())
        try:
            self.signer = signer_of(header.statement(self._chosen), header.signature, keys)
        except ForgedStatement:
            message = "the proof's scope was changed after it was signed"
            raise reader.fatal("bad_signature", message) from None
        # Newer seals also demand a signature, so that removing it makes the proof partial.
        self.needs_signature = header.signature is not None
        whole = re.escape(f"{header.runtime} Session {header.session}")
        self._is_whole = not re.fullmatch(
            f"((Loop|Item) [0-9]+|{_CHOSEN}) of {whole}", header.scope
        )
        self.noted_as_forgotten: set[int] = set()
        self.forgotten = self.withheld = 0
        self._accounted_for = 0

    def shown(self, record_id: int) -> None:
        if self.signer and not self._chosen.holds(record_id):
            raise self._reader.fatal("inserted", "this Record is not in the proof's scope")
        self._accounted_for += 1

    def hidden(self, record_id: int, reason: str | None, place: str) -> bool:
        """Tell whether a Record that is not shown is in scope."""
        if not (self._chosen.holds(record_id) if self.signer else reason is not None):
            return False
        self._accounted_for += 1
        if record_id in self.noted_as_forgotten:
            self.forgotten += 1
            return True
        self.withheld += 1
        unnoted = "said to be forgotten, but no signed note in the proof names it"
        how = unnoted if reason == lines.FORGOTTEN else withheld_for(reason)
        self._reader.missing(f"{place} is {how}")
        return True

    def file(self, name: str, covered: Ranges, known: int) -> None:
        """Judge a file that has `known` lines, of which those in `covered` are accounted for."""
        # A file may have been cut since its last lines were sealed, which only a signature tells.
        for first, last in (
            covered.gaps(covered.last if self.signer else known) if self._is_whole else ()
        ):
            self._reader.missing(f"the proof does not show {span(first, last)} of {name}")

    def finish(self) -> None:
        if self.signer:
            if (
                absent := sum(last - first + 1 for first, last in self._chosen)
                - self._accounted_for
            ):
                self.withheld += absent
                self._reader.missing(f"the proof lacks {count(absent, 'Record')} of its scope")
        elif self.needs_signature:
            self._reader.missing("no pinned key signed its scope, so any Record may be left out")


def span(first: int, last: int) -> str:
    return f"line {first}" if first == last else f"lines {first} to {last}"
