"""The secrets of a decision cycle, also of records that the index does not have yet."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, lru_cache

from tracekeep.ledger.proofs.withholding import payloads
from tracekeep.ledger.records.ids import id_bytes
from tracekeep.ledger.storage.store import Entry, Store, View
from tracekeep.query.masked.families import joined
from tracekeep.query.masked.results import Owners
from tracekeep.secrets.found import FoundValue, found_values_by_document
from tracekeep.secrets.known import KnownSecrets

_ENTRIES_AT_ONCE = 200


class CycleSecrets:
    def __init__(self, store: Store, indexed: Callable[[], AbstractContextManager[Owners]]) -> None:
        self._store, self._indexed = store, indexed
        self._logged = lru_cache(1024)(self._read)

    @contextmanager
    def owners(self) -> Iterator[Owners]:
        """The only kind of owner is a record of the ledger, given by its id."""
        with self._indexed() as indexed:

            @cache
            def of_cycle(agent_id: str, agent: int, name: str, steps: int) -> KnownSecrets:
                return joined([self._logged(agent, name, steps), indexed("cycle", agent_id, name)])

            def owner(_kind: str, record_id: str) -> KnownSecrets:
                with self._store.reading() as view:
                    wanted = id_bytes(record_id)
                    cycles = [
                        _cycle(view, each) for each in view.entries_with_id(wanted, wanted, None)
                    ]
                return joined(of_cycle(*cycle) for cycle in cycles)

            yield cache(owner)

    def _read(self, agent: int, name: str, _steps: int) -> KnownSecrets:
        """A cycle only grows, so its length dates what was found."""
        found: set[FoundValue] = set()
        with self._store.reading() as view:
            entries = view.cycle(agent, name)
            for start in range(0, len(entries), _ENTRIES_AT_ONCE):
                chosen = entries[start : start + _ENTRIES_AT_ONCE]
                held = [data for entry in chosen for data in payloads(view, entry)]
                found.update(*found_values_by_document(held).values())
        return KnownSecrets(found)


def _cycle(view: View, entry: Entry) -> tuple[str, int, str, int]:
    steps = view.cycle_length(entry.agent, entry.session_id)
    return view.agent(entry.agent).agent_id, entry.agent, entry.session_id, steps
