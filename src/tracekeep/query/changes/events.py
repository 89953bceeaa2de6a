"""What traces hold about files: edits, whole reads and backups, in the order of time."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import groupby
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tracekeep.evidence.store import Evidence, Source
from tracekeep.index.edit_relations import edits_where
from tracekeep.model.edits import DELETE, FOLDER_REMOVAL, MOVE, Edit
from tracekeep.model.facts import REFUSED
from tracekeep.model.ids import STRIDE, id_range, is_ledger_record
from tracekeep.model.places import spelling
from tracekeep.query.connection import IndexReader, record_ids
from tracekeep.query.edits import read_edits
from tracekeep.query.substitutions import is_one_plain_sed
from tracekeep.runtimes.contents import Report, Sight
from tracekeep.runtimes.edits import forms, plans
from tracekeep.runtimes.edits.paths import resolved
from tracekeep.runtimes.edits.results import says_created
from tracekeep.runtimes.registry import contents_of, reading_tools
from tracekeep.runtimes.tables import quoted

READ, BACKUP, EDIT = "read", "backup", "edit"
_FRAMES_KEPT = 8
_ITEM = """SELECT record_id, witnesses, block_id, text_start, text_bytes, detail_bytes
    FROM main._items WHERE item_id = ?"""
_READS = """SELECT i.item_id, i.loop_id, i.occurred_at, i.inherited, (
        SELECT max(o.item_id) FROM main._items AS o
        WHERE o.item_id BETWEEN i.item_id AND i.item_id + 200 AND +o.call_item_id = i.item_id)
    FROM main._items AS i WHERE i.files NOT NULL
        AND i.tool_name IN ({tools})"""
_IS_WHOLE = f"""SELECT 1 FROM main._items WHERE item_id = ? AND failed IS NOT 1
    AND truncated IS NOT 1 AND has_images IS NOT 1 AND variant IS NOT '{REFUSED}'"""


class Event(Struct):
    kind: str
    item_id: int
    # Among its Item's events. What was there before the Item has -1.
    position: int
    loop_id: int | None
    occurred_at: int | None
    inherited: bool
    path: str
    runtime: str
    origin: str
    edit: Edit | None = None
    # Whether the trace shows that the edit was made.
    is_sure: bool = True
    is_rewound: bool = False
    # Whether it counts only for files that other events show.
    is_of_folder: bool = False
    # For a read or a backup, `after` is what it shows.
    report: Report = Report()
    # A command whose search and replace can be made again.
    sed: str | None = None

    @property
    def session_id(self) -> int:
        return self.item_id // STRIDE

    @property
    def last_path(self) -> str:
        return (self.edit and self.edit.new_path) or self.path


class Gatherer:
    """Nothing that it reads is masked."""

    def __init__(self, db: IndexReader, evidence: Evidence) -> None:
        self.db, self._evidence = db, evidence
        self._frame = lru_cache(_FRAMES_KEPT)(lambda id_: evidence.records(evidence.frame(id_)))
        self._edits = lru_cache(1)(lambda item_id: read_edits(db, item_id))

    def _session(self, item_id: int) -> tuple[str, str, str | None]:
        query = "SELECT runtime, origin, working_directory FROM main._sessions WHERE session_id = ?"
        found: tuple[str, str, str | None] = self.db.execute(query, (item_id // STRIDE,)).get
        return found

    def _arguments(self, item_id: int) -> Any:
        place = self.db.execute(_ITEM, (item_id,)).get[2:]
        return IndexReader.arguments(self.db, *place) if place[-1] else None

    def _text(self, item_id: int) -> str:
        place = self.db.execute(_ITEM, (item_id,)).get[2:5]
        return "" if place[-1] is None else self.db.exact_text(*place)

    def _line(self, item_id: int) -> Any:
        """The latest Record that shows an Item, decoded."""
        record_id = max(record_ids(*self.db.execute(_ITEM, (item_id,)).get[:2]))
        if is_ledger_record(record_id):
            return None
        first = self._evidence.frame(record_id).first_record_id
        return _decoded(self._frame(first)[record_id - first])

    def edits(
        self, condition: str, *bindings: Any, wanted: Callable[[str], bool] = bool
    ) -> Iterator[Event]:
        """Those that may have been made, for a condition as `edits_where` takes it."""
        query = f"""SELECT item_id, position, loop_id, occurred_at, inherited, file, new_file,
            succeeded, output_item_id, rule, active FROM ({edits_where(condition)})
            WHERE succeeded IS NOT 0 ORDER BY item_id, position"""
        for row in list[Any](self.db.execute(query, bindings)):
            item_id, position, *marks, path, new_path, succeeded, output_id, rule, active = row
            if not (wanted(path) or (new_path and wanted(new_path))):
                continue
            runtime, origin, _ = self._session(item_id)
            loop_id, at, inherited = marks
            event = Event(EDIT, item_id, position, loop_id, at, inherited, path, runtime, origin)
            event.edit, event.is_sure = self._edits(item_id)[position], bool(succeeded)
            event.is_rewound, event.is_of_folder = not active, rule == FOLDER_REMOVAL
            if succeeded:
                event.report = self._report(event.edit, item_id, output_id, rule, runtime)
            if rule == plans.IN_PLACE and is_one_plain_sed(script := self._text(item_id)):
                event.sed = script
            yield event

    def _report(self, edit: Edit, call_id: int, output_id: int, rule: str, runtime: str) -> Report:
        report = Report()
        if edit.old_text is not None:
            return Report(Sight(edit.old_text))
        if rule in (forms.WRITE, forms.REPLACE, forms.EDITOR) or forms.owner_of(rule):
            line = partial(self._line, output_id)
            report = contents_of(runtime).report(self._arguments(call_id), line)
            if says_created(self._text(output_id)):
                return report._replace(before=Sight(None))
        return report

    def reads(
        self, condition: str, *bindings: Any, wanted: Callable[[str], bool]
    ) -> Iterator[Event]:
        """The whole reads, for a condition on the call, `i`."""
        query = _READS.format(
            tools=", ".join(quoted(tool, "'") for tool in sorted(reading_tools()))
        )
        for row in list[Any](self.db.execute(f"{query} AND {condition}", bindings)):
            item_id, loop_id, at, inherited, output_id = row
            runtime, origin, folder = self._session(item_id)
            contents, arguments = contents_of(runtime), self._arguments(item_id)
            path = resolved(contents.path_read(arguments) or "", folder)
            if not (wanted(path) and self.db.execute(_IS_WHOLE, (output_id,)).get):
                continue
            line = partial(self._line, output_id)
            if sight := contents.whole_read(arguments, self._text(output_id), line):
                seen = Event(READ, item_id, 0, loop_id, at, inherited, path, runtime, origin)
                yield replace(seen, report=Report(after=sight))

    def backups(self, session_id: int, wanted: Callable[[str], bool]) -> Iterator[Event]:
        evidence, traces = self._evidence, []
        copies: dict[str, Source] = {}
        runtime, origin, folder = self._session(session_id * STRIDE)
        contents = contents_of(runtime)
        if contents.backup_folder is None:
            return
        for source in evidence.sources_of(session_id):
            paths = [each.path.replace("\\", "/") for each in evidence.places(source.source_id)]
            kept = {p.rpartition("/")[2]: source for p in paths if contents.backup_folder in p}
            copies |= kept
            traces += [] if kept else [source]
        records = (r for frame in evidence.frames(traces) for r in evidence.records(frame))
        named = {
            backup.name: backup
            for record in (records if copies else ())
            if contents.backup_mark in record
            for backup in contents.backups(_decoded(record))
        }
        for name, backup in named.items():
            path = resolved(backup.path, folder)
            if name not in copies or not wanted(path):
                continue
            text, item = self._copy(copies[name].source_id), self._next(session_id, backup.made_at)
            if text is not None and item:
                seen = Event(BACKUP, *item, path, runtime, origin)  # type: ignore[call-arg]
                yield replace(seen, report=Report(after=Sight(text)))

    def _copy(self, source_id: int) -> str | None:
        """None if it is not text, was rewritten, or is partly forgotten."""
        evidence, content = self._evidence, b""
        generations = evidence.generations(source_id)
        if len(generations) != 1:
            return None
        generation_id = generations[0].generation_id
        for frame, indexes in map(evidence.run_frame, evidence.runs(generation_id)):
            if frame.holes:
                return None
            content += b"".join(evidence.records(frame)[indexes.start : indexes.stop])
        try:
            return (content + evidence.tail(generation_id)).decode()
        except UnicodeDecodeError:
            return None

    def _next(self, session_id: int, moment: int) -> Any:
        """The first Item that had not ended by then: a copy is made while its edit runs."""
        query = """SELECT c.item_id, -1, c.loop_id, c.occurred_at, c.inherited FROM main._items AS i
            JOIN main._items AS c ON c.item_id = coalesce(i.call_item_id, i.item_id)
            WHERE i.item_id BETWEEN ? AND ? AND i.occurred_at >= ? ORDER BY i.item_id LIMIT 1"""
        last = """SELECT item_id, 1000000, loop_id, occurred_at, inherited FROM main._items
            WHERE item_id BETWEEN ? AND ? ORDER BY item_id DESC LIMIT 1"""
        ids = id_range(session_id)
        return self.db.execute(query, (*ids, moment)).get or self.db.execute(last, ids).get


def _decoded(record: bytes) -> Any:
    try:
        return msgspec.json.decode(record)
    except (ValueError, RecursionError):
        return None


def in_order(events: Iterable[Event]) -> list[Event]:
    """By time, though a Session's own order stands whatever its clock did."""
    timed = []
    ordered = sorted(events, key=lambda each: (each.item_id, each.position))
    for _, own in groupby(ordered, lambda each: each.session_id):
        latest = 0
        for event in own:
            latest = max(latest, event.occurred_at or 0)
            timed.append((latest, event))
    return list(_file_by_file(event for _, event in sorted(timed, key=lambda each: each[0])))


def _file_by_file(events: Iterable[Event]) -> Iterator[Event]:
    """To delete or move a folder is to do so to each file that is known to be in it."""
    present: dict[tuple[str, str], str] = {}
    for event in events:
        edit, parts = event.edit, [event]
        if edit and edit.kind in (DELETE, MOVE):
            folder = f"{spelling(event.path)}/"
            inner = [
                p
                for (at, key), p in present.items()
                if at == event.origin and key.startswith(folder)
            ]
            if inner or (event.is_of_folder and (event.origin, folder[:-1]) not in present):
                parts = [_within(event, edit, path, folder.count("/")) for path in inner]
        for part in parts:
            present.pop((part.origin, spelling(part.path)), None)
            if not (edit and edit.kind == DELETE):
                present[part.origin, spelling(part.last_path)] = part.last_path
            yield part


def _within(event: Event, edit: Edit, path: str, depth: int) -> Event:
    below = spelling(path).count("/") - depth + 1
    new_path = edit.new_path and "/".join([edit.new_path, *path.split("/")[-below:]])
    return replace(event, path=path, edit=replace(edit, path=path, new_path=new_path))
