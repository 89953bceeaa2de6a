"""A reader whose text is masked before anything can cut, compare or encode it."""

from collections.abc import Callable
from contextlib import closing
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from tracekeep.database import snapshot
from tracekeep.index.openings import opening_item
from tracekeep.model.ids import STRIDE, is_ledger_record
from tracekeep.model.numbers import passing_number
from tracekeep.model.text import first_words
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader, define
from tracekeep.query.masked.columns import masking_views, shown_columns
from tracekeep.query.masked.families import Families, joined
from tracekeep.query.masked.matching import Matcher, Shown
from tracekeep.query.masked.records import RecordMasker
from tracekeep.query.masked.results import mask_error
from tracekeep.query.records import Record, read_record
from tracekeep.query.sessions import LATEST_FIRST
from tracekeep.query.totals.sums import SESSION_OF_CHUNK
from tracekeep.secrets.detection import MARK
from tracekeep.secrets.known import KnownSecrets
from tracekeep.secrets.masking import mask, mask_json

_MARK_START = MARK.partition("{")[0]
_SHORTEST_SECRET = 6
_MOST_UNMASKED_NAMES = 100_000
_FRAGMENTS = "shell_fragments"
_decode = msgspec.json.Decoder(float_hook=passing_number).decode
# Every start of a server searches these again, so their number is bounded.
_SESSIONS_AHEAD = 5000
# Sessions for each snapshot of the index. `forget` has to wait for one to end.
_AT_ONCE = 20


class MaskedReader(IndexReader):
    """`columns.py` says how it shows each column. Only `main.TABLE` leads past that."""

    masked = True

    def __init__(self, folder: Path, *, exporting: bool = False) -> None:
        """Unless `exporting`, a name that many families share is looked up once: see `_name`."""
        self._folder, self._exporting = folder, exporting
        self._families: Families | None = None
        self._unmasked_names: set[str] = set()
        super().__init__(folder)
        define(
            self,
            _masked_name=self._name,
            _masked_names=partial(self._name, masking=_masked_names),
            _masked_json=lambda text, session: mask_json(text, self.known(session).find_any),
            _masked_opening=self._opening,
            _masked_path=partial(self._name_of_source, Families.of_path),
            _masked_origin=partial(self._name_of_source, Families.of_origin),
            _masked_in_record=lambda name, record: self.families.of_record(record).mask_name(name),
            _session_of_cycle=lambda *cycle: self.families.session_of_cycle(*cycle),
        )
        self.execute("".join(masking_views(self)))

    @property
    def families(self) -> Families:
        if self._families is None:
            self._families = Families(self, self._folder)
        return self._families

    def known(self, session_id: int | None) -> KnownSecrets:
        return self.families.of(session_id)

    def end_question(self) -> None:
        self._unmasked_names.clear()
        if self._families is not None:
            self._families.close()
            self._families = None
        super().end_question()

    def close(self, force: bool = False) -> None:
        self.end_question()
        super().close(force)

    def text(self, block_id: int, start: int, size: int | None) -> str | None:
        text = super().text(block_id, start, size)
        return (
            mask(text, known.find) if text and (known := self.known(block_id // STRIDE)) else text
        )

    def detail(
        self, block_id: int, start: int, text_size: int | None, size: int | None
    ) -> str | None:
        detail = super().detail(block_id, start, text_size, size)
        return detail and _mask_detail(detail, self.known(block_id // STRIDE))

    def arguments(self, block_id: int, start: int, text_size: int | None, size: int) -> Any:
        arguments = super().arguments(block_id, start, text_size, size)
        return _mask_arguments(arguments, self.known(block_id // STRIDE))

    def shown(self, item_id: int) -> Shown:
        role, *place = self.execute(
            "SELECT role, block_id, text_start, text_bytes FROM _items WHERE item_id = ?",
            (item_id,),
        ).get
        masked = self.text(*place) or ""
        return Shown(role, masked, masked != (super().text(*place) or ""))

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self)

    def record_masker(self, session_id: int) -> RecordMasker:
        return RecordMasker(self.families.evidence, self.known(session_id))

    def shown_record(self, record_id: int) -> Record:
        families = self.families
        known = families.of_record(record_id)  # First, since an error may name its file.
        record = read_record(self._folder, record_id)
        if is_ledger_record(record_id):  # The index may have its cycle and not yet the record.
            agent_id, _, cycle = (record.session or "").partition("/")
            known = families.of_cycle(agent_id, cycle)
        content = RecordMasker(families.evidence, known).mask(record.record_id, record.content)
        # With the rest of the line known, its hash would confirm a guess at a password.
        fingerprint = record.fingerprint if content == record.content else ""
        locator = known.mask_name(record.locator)
        return replace(record, content=content, fingerprint=fingerprint, locator=locator)

    def mask_error(self, error: Exception) -> None:
        mask_error(error, joined(self._families.used if self._families else ()))

    def add_view(self, name: str, table: str) -> None:
        names = [row[1] for row in self.execute(f"PRAGMA table_info({table})")]
        self.execute(f"CREATE TEMP VIEW {name} AS SELECT {shown_columns(name, names)} FROM {table}")

    def shown_name(self, name: str, session_id: int) -> str:
        return self.known(session_id).mask_name(name)

    def tally_names(self, kind: str, names: list[str], sessions: Conditions) -> list[str]:
        where = Conditions()
        listed = Conditions.listed(name for name in names if len(name) >= _SHORTEST_SECRET)
        where.add("kind = ? AND name IN (SELECT value FROM json_each(?))", kind, listed)
        where.of_sessions(SESSION_OF_CHUNK, sessions)
        query = f"SELECT DISTINCT name, {SESSION_OF_CHUNK} FROM main._tallies WHERE {where}"
        shown: dict[str, str] = {}
        for name, session_id in list[Any](self.execute(query, where.bindings)):
            if shown.get(name, name) == name:
                shown[name] = self._name(name, session_id)
        return [shown.get(name, name) for name in names]

    def tally_is(self, name: str, collation: str) -> tuple[str, tuple[str, ...]]:
        start, masked, _ = name.partition(_MARK_START)
        same = f"= ? COLLATE {collation}"
        near = "instr(name, ?) = 1" if masked else f"name {same}"  # Only these are searched.
        return f"iif({near}, _masked_name(name, {SESSION_OF_CHUNK}) {same}, 0)", (start, name)

    def _name(
        self,
        name: str,
        session_id: int | None,
        masking: Callable[[KnownSecrets, str], str] = KnownSecrets.mask_name,
    ) -> str:
        """Models, tools and folders recur in most Sessions, too many to search for one total.

        So a name that this question has read unmasked from one family is not looked up in others.
        """
        if len(name) < _SHORTEST_SECRET:
            return name
        known = self.families.if_searched(session_id or 0)
        must_look = self._exporting if known is None else bool(known)
        if name in self._unmasked_names and not must_look:
            return name
        shown = masking(self.known(session_id), name)
        has_room = len(self._unmasked_names) < _MOST_UNMASKED_NAMES
        if shown == name and session_id is not None and has_room:
            self._unmasked_names.add(name)
        return shown

    def _name_of_source(
        self, nearest: Callable[[Families, str], KnownSecrets], name: str, session_id: int | None
    ) -> str:
        if session_id is None:
            return nearest(self.families, name).mask_name(name)
        return self._name(name, session_id)

    def _opening(self, stored: str, session_id: int) -> str | None:
        """Made anew from the masked request: the stored one may end inside a secret."""
        if not (known := self.known(session_id)):
            return stored
        if (item_id := opening_item(self, session_id)) is None:
            return None
        item = self.shown(item_id)
        return first_words(item.text) if item.changed else mask(stored, known.find)


def as_masked(db: object) -> MaskedReader:
    assert isinstance(db, MaskedReader)
    return db


def _masked_names(known: KnownSecrets, names: str) -> str:
    return msgspec.json.encode(list(map(known.mask_name, msgspec.json.decode(names)))).decode()


def _mask_detail(detail: str, known: KnownSecrets) -> str:
    """A call's arguments and shell structure: the members of a JSON object, without its braces."""
    if not known.may_be_in(detail):
        return detail
    members: dict[str, Any] = {}
    for name, raw in msgspec.json.decode(f"{{{detail}}}", type=dict[str, msgspec.Raw]).items():
        if name == _FRAGMENTS:
            members[name] = [_masked_fragment(each, known) for each in msgspec.json.decode(raw)]
        else:
            members[name] = msgspec.Raw(mask_json(bytes(raw).decode(), known.find))
    return msgspec.json.encode(members).decode()[1:-1]


def _mask_arguments(arguments: Any, known: KnownSecrets) -> Any:
    if known and known.may_be_in(text := msgspec.json.encode(arguments).decode()):
        return _decode(mask_json(text, known.find))
    return arguments


def _masked_fragment(fragment: dict[str, Any], known: KnownSecrets) -> Any:
    """Words are unquoted and split, so only those of the masked script are surely clean."""
    from tracekeep.runtimes import shell

    script = fragment["text"]["value"]
    if (masked := mask(script, known.find)) == script:
        return fragment
    return (shell.parse if fragment["statements"] else shell.unparsed)(masked)[0]


def search_ahead(folder: Path) -> None:
    """Search the latest Sessions for secrets before any question needs them."""
    with closing(MaskedReader(folder)) as db:
        latest = f"SELECT session_id FROM _sessions {LATEST_FIRST} LIMIT {_SESSIONS_AHEAD}"
        session_ids = [session_id for (session_id,) in db.execute(latest)]
        for start in range(0, len(session_ids), _AT_ONCE):
            with snapshot(db):
                for session_id in session_ids[start : start + _AT_ONCE]:
                    db.known(session_id)
            db.end_question()
