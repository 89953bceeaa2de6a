"""Which history a Session copied, and from whom.

It is worked out anew for a whole family from its members' own Records, so that it cannot depend
on who was indexed first. Readers supply two things: each *entry* of history that a fork would copy,
and *family keys*, which only related Sessions share.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import apsw
import msgspec
from msgspec.structs import astuple

from tracekeep.compression import decompress
from tracekeep.index import handovers, imports
from tracekeep.index.relations import DUPLICATE, ONLY_COPY, OWN
from tracekeep.model import roles
from tracekeep.model.facts import Header, Parent
from tracekeep.model.ids import id_range

_NEVER = 2**62
_WasForgotten = Callable[[str], bool] | None
_KEY_AND_HEADER = """SELECT key, header, delegated_key NOT NULL
FROM _sessions JOIN _states USING (session_id) WHERE session_id = ?"""
_SET_PARENTS = """UPDATE _sessions SET created_at = ?, was_copied = was_copied OR ?,
    forked_key = ?, forked_record_id = ?, forked_rule = ?, forked_heuristic = ?,
    delegated_key = ?, delegated_record_id = ?, delegated_rule = ?, delegated_heuristic = ?
WHERE session_id = ?"""
_WAS_COPIED = "SELECT was_copied FROM _sessions WHERE session_id = ?"
# A subagent whose own Records do not say that it is one seems to be asked by a person at first.
_AS_LAUNCHED = f"""UPDATE _items SET role = '{roles.DELEGATION}', rule = rule || '+launched'
WHERE loop_id = ? AND role = '{roles.REQUEST}'"""
_AS_READ = f"""UPDATE _items SET role = '{roles.REQUEST}', rule = replace(rule, '+launched', '')
WHERE loop_id = ? AND rule GLOB '*+launched'"""


class HistoryEntry(NamedTuple):
    key: str
    step: int
    record_id: int
    at: int | None


class _Member(NamedTuple):
    session_id: int
    key: str
    header: Header
    had_launcher: bool


_decode_entries = msgspec.msgpack.Decoder(list[HistoryEntry]).decode


def history_of(db: apsw.Connection, session_id: int) -> Iterator[HistoryEntry]:
    query = "SELECT data FROM _history WHERE session_id = ? ORDER BY rowid"
    for (data,) in db.execute(query, (session_id,)):
        yield from _decode_entries(decompress(data))


def family_keys_of(db: apsw.Connection, session_id: int) -> list[str]:
    """The Session's family keys, each after its runtime's name."""
    query = "SELECT key FROM _family_keys WHERE session_id = ?"
    return [key for (key,) in db.execute(query, (session_id,))]


def owned(key: str, entry: str) -> str:
    """The key that records, among forgotten ones, that the Session made this entry itself."""
    return f"{key} owns {entry}"


def header_of(db: apsw.Connection, session_id: int) -> Header:
    stored = db.execute("SELECT header FROM _states WHERE session_id = ?", (session_id,)).get
    return msgspec.msgpack.decode(stored, type=Header) if stored else Header()


def reported_totals(db: apsw.Connection, session_id: int) -> bytes:
    """The running totals in its header, encoded, to outlive the Records that reported them."""
    totals = header_of(db, session_id).totals
    return msgspec.msgpack.encode(totals) if totals else b""


def kept_lineage(db: apsw.Connection, session_id: int) -> bytes:
    """What places the Session in its family, to outlive the Records that say it."""
    began = header_of(db, session_id).own_time
    return msgspec.msgpack.encode(
        [began, [k.partition(" ")[2] for k in family_keys_of(db, session_id)]]
    )


def relatives(db: apsw.Connection, session_id: int) -> set[int]:
    query = """SELECT other.session_id
        FROM _family_keys AS own JOIN _family_keys AS other USING (key)
        WHERE own.session_id = ?1 AND other.session_id != ?1"""
    return {other for (other,) in db.execute(query, (session_id,))}


def family(db: apsw.Connection, session_id: int) -> set[int]:
    """Every Session that is related to this one, however distantly, and itself."""
    rows = db.execute(
        "WITH RECURSIVE reached (session_id, key) AS (SELECT ?, NULL"
        " UNION SELECT NULL, _family_keys.key FROM reached JOIN _family_keys USING (session_id)"
        " UNION SELECT _family_keys.session_id, NULL FROM reached JOIN _family_keys USING (key))"
        " SELECT session_id FROM reached WHERE session_id NOT NULL",
        (session_id,),
    )
    return {member for (member,) in rows}


def link(
    db: apsw.Connection,
    changed: Iterable[int],
    was_forgotten: _WasForgotten,
    recount: handovers.Recount,
) -> dict[int, str]:
    """Settle the lineage of the Sessions that changed, and of their families.

    Return the ids and keys of those that have a copy of forgotten history.
    """
    waiting, forgotten_copies = set(changed), dict[int, str]()
    waiting |= imports.find_originals(db, waiting)
    while waiting:
        ids = family(db, waiting.pop())
        waiting -= ids
        members = [
            _Member(each, key, msgspec.msgpack.decode(header, type=Header), had_launcher)
            for each in ids
            for key, header, had_launcher in db.execute(_KEY_AND_HEADER, (each,))
        ]
        # Some keys, such as a short answer's checksum, mean something only within a family.
        has_losses = was_forgotten and any(
            was_forgotten(k) for i in ids for k in family_keys_of(db, i)
        )
        settled = _Family(db, members, was_forgotten if has_losses else None)
        settled.settle()
        headers = {member.key: member.header for member in members}
        handovers.name_children(db, headers)
        for member in members:
            handovers.share_folder(db, member.session_id, member.header, headers)
            handovers.count_own_share(member.session_id, member.header, headers, recount)
        forgotten_copies |= settled.forgotten_copies
    return forgotten_copies


class _Family:
    def __init__(
        self, db: apsw.Connection, members: list[_Member], was_forgotten: _WasForgotten
    ) -> None:
        self.db, self.members, self.was_forgotten = db, members, was_forgotten
        # An entry's key -> the earliest Session that has it, and whether that one made it itself.
        self.owners: dict[str, tuple[_Member, bool]] = {}
        self.forgotten_copies: dict[int, str] = {}
        self.launchers = {
            child: link
            for member in sorted(members, key=lambda each: each.key, reverse=True)
            for child, link in member.header.launched.items()
            if child != member.key
        }

    def settle(self) -> None:
        ordered = self._in_order_of_starting() if len(self.members) > 1 else self.members
        for member in ordered:
            self._settle(member, has_successors=member is not ordered[-1])

    def _entries(self, member: _Member) -> Iterator[HistoryEntry]:
        return history_of(self.db, member.session_id)

    def _is_forgotten_copy(self, member: _Member, entry: HistoryEntry) -> bool:
        forgotten = self.was_forgotten
        return bool(
            forgotten and forgotten(entry.key) and not forgotten(owned(member.key, entry.key))
        )

    def _in_order_of_starting(self) -> list[_Member]:
        holders = Counter(
            key for member in self.members for key in {e.key for e in self._entries(member)}
        )
        by_key = {member.key: member for member in self.members}
        starts = {member.key: self._start(member, holders) for member in self.members}
        ordered: dict[str, _Member] = {}
        for member in sorted(self.members, key=lambda each: starts[each.key]):
            # Whatever the clocks say, a named parent came first.
            line: dict[str, _Member] = {}
            ancestor: _Member | None = member
            while ancestor is not None and ancestor.key not in ordered and ancestor.key not in line:
                line[ancestor.key] = ancestor
                named = ancestor.header.forked_from or ancestor.header.delegated_from
                ancestor = by_key.get(named.key) if named else None
            ordered |= reversed(line.items())
        return list(ordered.values())

    def _start(self, member: _Member, holders: Counter[str]) -> tuple[int, int, int, int, str]:
        """A sort key: when it began, then what separates an original from a copy of equal times.

        The original has bookkeeping lines amid the shared history, where a copy is written in
        one go. Failing that, the one that first went its own way is earlier.
        """
        header, first, alone, count, step, amid = member.header, None, None, 0, 0, _NEVER
        for entry in self._entries(member):
            shared = holders[entry.key] > 1
            if shared and step and entry.step > step + 1:
                amid = min(amid, count)
            step = entry.step
            if self._is_forgotten_copy(member, entry):
                continue
            count += 1
            if entry.step > header.copied_through:
                first = first or entry.at
                alone = alone or (None if shared else entry.at)
        began = _earliest(header.own_time, first) or _NEVER
        return began, amid, _earliest(header.own_time, alone) or 0, count, member.key

    def _settle(self, member: _Member, has_successors: bool) -> None:
        header, last_shared = member.header, None
        if self.owners:
            for entry in self._entries(member):
                if self._is_forgotten_copy(member, entry):  # It would look like the member's own.
                    continue
                if header.copied_no_more and entry.step > header.copied_through:
                    break
                if entry.key in self.owners:
                    last_shared = entry
                elif entry.step > header.copied_through:
                    break
        shared = last_shared.step if last_shared else 0
        if header.imported_through:
            shared = max(shared, imports.duplicated_through(self.db, member.session_id))
        uncounted = max(shared, self._forgotten_through(member, shared))
        if uncounted > shared:
            self.forgotten_copies[member.session_id] = member.key
        copied = max(uncounted, header.copied_through)
        own = next((e for e in self._entries(member) if e.step > copied), None) if copied else None
        created = _earliest(header.own_time, (own and own.at) if copied else header.first_time)
        parent = self._parent(member, last_shared)
        launcher = header.delegated_from or self.launchers.get(member.key)
        values = (created, bool(copied), *_columns(parent), *_columns(launcher), member.session_id)
        self.db.execute(_SET_PARENTS, values)
        if self.db.execute(_WAS_COPIED, (member.session_id,)).get:
            self._flag("items", member.session_id, shared, copied)
            self._flag("loops", member.session_id, shared, copied)
            self._flag("model_calls", member.session_id, uncounted, copied)
        if header.delegated_from is None and (launcher or member.had_launcher):
            self.db.execute(_AS_LAUNCHED if launcher else _AS_READ, id_range(member.session_id)[:1])
        if has_successors:
            for entry in self._entries(member):
                self.owners.setdefault(entry.key, (member, entry.step > copied))

    def _forgotten_through(self, member: _Member, shared: int) -> int:
        """The last step that is a copy of a forgotten Session's history."""
        if self.was_forgotten is None:
            return 0
        lost = partial(self._is_forgotten_copy, member)
        known = max(shared, member.header.copied_through)
        entries = takewhile(lambda e: e.step <= known or lost(e), self._entries(member))
        return max((e.step for e in entries if e.step > shared and lost(e)), default=0)

    def _parent(self, member: _Member, last_shared: HistoryEntry | None) -> Parent | None:
        named, through = member.header.forked_from, member.header.named_through
        if last_shared is None or (named and (through is None or last_shared.step <= through)):
            return named
        # The first Session to have the last shared entry has the longest shared history. If it
        # too had only a copy, the two are siblings whose parent is not here.
        owner, made_it = self.owners[last_shared.key]
        if not made_it:
            return named
        return Parent(owner.key, last_shared.record_id, "shared_history", heuristic=True)

    def _flag(self, table: str, session_id: int, duplicates: int, copies: int) -> None:
        value = f"iif(step = 0 OR step > ?4, {OWN}, iif(step > ?3, {ONLY_COPY}, {DUPLICATE}))"
        self.db.execute(
            f"UPDATE _{table} SET inherited = {value}"
            f" WHERE rowid BETWEEN ?1 AND ?2 AND inherited != {value}",
            (*id_range(session_id), duplicates, copies),
        )


def _columns(parent: Parent | None) -> tuple[object, ...]:
    return (None,) * 4 if parent is None else astuple(parent)


def _earliest(*times: int | None) -> int | None:
    return min(filter(None, times), default=None)
