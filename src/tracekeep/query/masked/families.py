"""The secrets of a Session's family: what one member gives away is secret in all of them."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, lru_cache
from itertools import chain
from os.path import commonprefix
from pathlib import Path
from typing import Any

import apsw

from tracekeep.database import is_damage
from tracekeep.errors import DamagedError, MissingStoreError
from tracekeep.evidence.metadata import metadata_state
from tracekeep.evidence.store import Evidence
from tracekeep.model.ids import FIRST_LEDGER_RECORD, FIRST_LEDGER_SESSION
from tracekeep.model.names import published_cycles
from tracekeep.query.masked import parts
from tracekeep.query.masked.findings import FindingsCache
from tracekeep.query.sessions import Session
from tracekeep.secrets.found import FoundValue
from tracekeep.secrets.known import NOTHING, KnownSecrets

# A link names a key and not a Session, so siblings are joined even if their parent is not indexed.
_MEMBERS = """WITH RECURSIVE reached (id, key) AS (SELECT ?, NULL
    UNION SELECT NULL, k.key FROM reached JOIN main._family_keys AS k ON session_id = id
    UNION SELECT NULL, runtime || ' ' || delegated_key
        FROM reached JOIN main._sessions ON session_id = id WHERE delegated_key NOT NULL
    UNION SELECT session_id, NULL FROM reached JOIN main._family_keys USING (key)
    UNION SELECT session_id, NULL FROM reached JOIN main._sessions
        ON delegated_key = substr(reached.key, instr(reached.key, ' ') + 1)
        AND runtime || ' ' || delegated_key = reached.key)
SELECT id FROM reached WHERE id NOT NULL"""
_PUBLISHED = published_cycles("", "").rstrip("/") + "/"

_known = lru_cache(1024)(KnownSecrets)


def members_of(index: apsw.Connection, session_id: int) -> list[int]:
    return [each for (each,) in index.execute(_MEMBERS, (session_id,))]


def joined(several: Iterable[KnownSecrets]) -> KnownSecrets:
    return _known(frozenset(chain.from_iterable(each.found_values for each in several)))


class _Memory:
    """What this process has learned of one data folder. Threads share it."""

    def __init__(self) -> None:
        # A state of the stores, and by Session, its family's secrets in that state.
        self.families: tuple[object, dict[int, KnownSecrets]] = None, {}
        # A Session's own secrets, for as long as its state is the same.
        self.sessions: dict[int, tuple[int, frozenset[FoundValue]]] = {}


@lru_cache(8)
def _memory_of(_folder: Path, _store_id: str) -> _Memory:
    return _Memory()


class Families:
    """For one snapshot of the index. Close it after that."""

    def __init__(self, index: apsw.Connection, folder: Path) -> None:
        self._index, self._folder, self._opened = index, folder, ExitStack()
        store_id, is_settled, *state = index.execute(
            "SELECT store_id, begun = finished AND readers NOT NULL, finished, readers, sequence,"
            " leaf_hash FROM main._progress, main._ledger_progress"
        ).get
        self.evidence: Evidence | None = None
        self._losses = 0
        with self._unless_lost(), ExitStack() as stack:
            evidence = stack.enter_context(Evidence(folder))
            stack.enter_context(evidence.snapshot())
            state += evidence.header, metadata_state(evidence)
            self.evidence, self._opened = evidence, stack.pop_all()
        self._memory = _memory_of(folder, store_id)
        # While a sync is at work the index changes under one state, so nothing is shared then.
        noted, self._families = self._memory.families
        if noted != state or not is_settled:
            self._families = {}
            self._memory.families = state if is_settled else None, self._families
        # The families that this question has read. Their secrets mask its errors.
        self.used: set[KnownSecrets] = set()

    def close(self) -> None:
        self._opened.close()

    def if_searched(self, session_id: int) -> KnownSecrets | None:
        """The family's secrets, or None if that would take a search."""
        return self._families.get(session_id)

    def of(self, session_id: int | None) -> KnownSecrets:
        if session_id is None:
            return NOTHING
        if (known := self._families.get(session_id)) is None:
            members = members_of(self._index, session_id)
            try:
                known = _known(frozenset(self._of_members(members)))
            finally:
                self._kept.save()
            self._families.update(dict.fromkeys(members, known))
        self.used.add(known)
        return known

    def of_record(self, record_id: int) -> KnownSecrets:
        """It asks the archive, since the index lacks the Records of earlier generations."""
        if not 0 < record_id < 2**63:
            return NOTHING
        if record_id > FIRST_LEDGER_RECORD:
            query = "SELECT agent_id, cycle FROM main._trace_records WHERE record_id = ?"
            cycle = self._index.execute(query, (record_id,)).get
            return self.of_cycle(*cycle) if cycle else NOTHING
        if not (self.evidence and (source := self.evidence.source_of_record(record_id))):
            return NOTHING
        if source.session_id is not None:
            return self.of(source.session_id)
        return _known(frozenset(self._in_records(parts.in_sources(self.evidence, [source]))))

    def of_path(self, path: str) -> KnownSecrets:
        """The secrets of the Session whose file has this path, or else the most similar one."""
        at = bisect_left(self._locators, (path,))
        near = self._locators[max(at - 1, 0) : at + 1][::-1]
        shared = {each: len(commonprefix([locator, path])) for locator, each in near}  # noqa: RUF071
        return self.of(max(shared, key=shared.__getitem__, default=None))

    def of_places(self, origin: str, paths: list[str]) -> KnownSecrets:
        return joined([self.of_origin(origin), *map(self.of_path, paths)])

    def of_origin(self, origin: str) -> KnownSecrets:
        """The secrets of its smallest Session, which is the quickest to search."""
        query = "SELECT session_id FROM main._sessions WHERE origin = ? ORDER BY items LIMIT 1"
        return self.of(self._index.execute(query, (origin,)).get)

    def of_session(self, runtime: str, native_id: str) -> KnownSecrets:
        return self.of(self._session_named(runtime, native_id))

    def of_sessions(self, sessions: list[Session], *paths: list[str]) -> KnownSecrets:
        """Also those of the Sessions at these paths."""
        named = (self.of(each.session_id) for each in sessions)
        return joined(chain(named, map(self.of_path, chain(*paths))))

    def of_cycle(self, agent_id: str, cycle: str) -> KnownSecrets:
        return self.of(self.session_of_cycle(agent_id, cycle))

    def session_of_cycle(self, agent_id: str, cycle: str) -> int | None:
        """The cycle as a Session or, if it was published, the Session that it came from."""
        if cycle.startswith(_PUBLISHED):
            runtime, _, rest = cycle.removeprefix(_PUBLISHED).partition("/")
            return self._session_named(runtime, rest.rpartition("/")[0])
        return self._session_named("ledger", f"{agent_id}/{cycle}")

    def _session_named(self, runtime: str, native_id: str) -> int | None:
        query = "SELECT min(session_id) FROM main._sessions WHERE runtime = ? AND native_id = ?"
        found: int | None = self._index.execute(query, (runtime, native_id)).get
        return found

    @cached_property
    def _locators(self) -> list[Any]:
        query = "SELECT locator, session_id FROM main._sources WHERE session_id NOT NULL"
        return sorted(self._index.execute(query))

    @cached_property
    def _kept(self) -> FindingsCache:
        return self._opened.enter_context(closing(FindingsCache(self._folder)))

    def _of_members(self, members: list[int]) -> set[FoundValue]:
        found: set[FoundValue] = set()
        unindexed = set(members)
        for session_id, key, names in parts.described(self._index, self.evidence, members):
            unindexed.remove(session_id)
            state, own = self._memory.sessions.get(session_id, (None, frozenset()))
            if state != hash(names.state):
                losses, own = self._losses, frozenset(self._of_member(session_id, key, names))
                if self.evidence and self._losses == losses:
                    self._memory.sessions[session_id] = hash(names.state), own
            found |= own
        return found.union(*map(self._in_archive, unindexed))

    def _of_member(self, session_id: int, key: str, names: parts.Part) -> set[FoundValue]:
        if session_id >= FIRST_LEDGER_SESSION:
            found = self._in_records(parts.logged(self._index, self._folder, key))
        else:
            found = self._in_archive(session_id)
        others = chain([names], parts.indexed(self._index, session_id))
        return found.union(*map(self._kept.found_values, others))

    def _in_archive(self, session_id: int) -> set[FoundValue]:
        with self._unless_lost():
            if evidence := self.evidence:
                return self._in_records(parts.in_sources(evidence, evidence.sources_of(session_id)))
        return set()

    def _in_records(self, held: Iterable[parts.Part]) -> set[FoundValue]:
        found: set[FoundValue] = set()
        with self._unless_lost():
            for part in held:
                with self._unless_lost():
                    found |= self._kept.found_values(part)
        return found

    @contextmanager
    def _unless_lost(self) -> Iterator[None]:
        """An index can be exported without its archive. Secrets are then learned from Items."""
        try:
            yield
        except (DamagedError, MissingStoreError, apsw.Error) as error:
            if isinstance(error, apsw.Error) and not is_damage(error):
                raise
            self._losses += 1
