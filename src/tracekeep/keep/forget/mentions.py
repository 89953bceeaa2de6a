"""What there is of a Session in files that belong to none, such as a list of prompts."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from tracekeep.evidence.files import WHOLE
from tracekeep.evidence.finding import records_holding
from tracekeep.evidence.store import Source
from tracekeep.keep.forget.plan import Plan
from tracekeep.model import roles
from tracekeep.query.sessions import Session
from tracekeep.runtimes.base import KEPT, LOG
from tracekeep.runtimes.decoding import objects_in
from tracekeep.secrets.matching import Matcher
from tracekeep.text_hash import TextHash, hash_text

# A shorter name, such as `output.txt`, may be any file's.
_FILE_NAME = re.compile(rb"[/\\]([\w.@-]{15,}\w)")
# Windows' is escaped once in JSON, and again in a call's arguments.
_SEPARATORS = (b"/", b"\\" * 2, b"\\" * 4)
_NAMES_A_SESSION = re.compile(rb'"session_?id": ?"[^"]', re.IGNORECASE).search
_JSON_STRINGS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.S).findall
_TEXTS = "SELECT text FROM items WHERE session_id = ? AND role IN {}"
_TYPED = _TEXTS.format((roles.REQUEST, roles.STEERING))
_SAID = _TEXTS.format((roles.REQUEST, roles.STEERING, roles.FINAL_ANSWER))
_SHORTEST_TELLING_TEXT = 16


def names_of(sessions: Iterable[Session]) -> set[TextHash]:
    """How JSON names a Session: by its id, or by the path of its trace."""
    ids = [session.native_id.encode() for session in sessions]
    forms = (b'"%b"', b'/%b.jsonl"', b'\\%b.jsonl"')
    return {hash_text(form % each, anchors=[each[-4:]]) for each in ids for form in forms}


def mentions(plan: Plan) -> set[int]:
    """The Records that name the plan's Sessions, or repeat their prompts and name no Session."""
    shared = plan.evidence.sources_without_session() if plan.sessions else []
    loose = [s for s in shared if s.kind in (LOG, KEPT) and s.source_id not in plan.sources]
    if not loose:
        return set()
    matcher = Matcher(names_of(plan.sessions))
    found = set(records_holding(plan.evidence, matcher, list(plan.evidence.frames(loose))))
    files = [each for each in loose if each.framing == WHOLE]
    for frame in plan.evidence.frames(
        {*_named_by_the_sessions(plan, files), *_copies(plan, files)}
    ):
        found.update([] if frame.erased else [frame.first_record_id])
    logs = [each for each in loose if each.framing != WHOLE]
    for runtime in {each.runtime for each in logs}:
        sessions = [(each.session_id,) for each in plan.sessions if each.runtime == runtime]
        unnamed = list(
            _unnamed(plan, [each for each in logs if each.runtime == runtime and sessions])
        )
        if unnamed:
            typed = {text for (text,) in plan.index.executemany(_TYPED, sessions) if text}
            found.update(record_id for record_id, texts in unnamed if not typed.isdisjoint(texts))
    return found


def _named_by_the_sessions(plan: Plan, files: list[Source]) -> list[Source]:
    """Such as a long output or an attachment, of which a trace has only the path."""
    by_name: dict[bytes, list[Source]] = defaultdict(list)
    for source in files:
        by_name[source.name.rpartition("/")[2].encode()].append(source)
    named: list[Source] = []
    for frame in plan.evidence.frames(plan.sources.values()) if by_name else ():
        for record in plan.evidence.records(frame):
            for name in by_name.keys() & _FILE_NAME.findall(record):
                named += [each for each in by_name[name] if _has_path_of(each, record)]
    return named


def _has_path_of(source: Source, record: bytes) -> bool:
    """With its folder, since any project may have a file of the same name."""
    parts = source.name.encode().split(b"/")[-2:]
    return any(separator.join(parts) in record for separator in _SEPARATORS)


def _copies(plan: Plan, files: list[Source]) -> Iterator[Source]:
    """Such as a saved chat, which has a Session's conversation and not its id."""
    for runtime in {each.runtime for each in plan.sessions}:
        documents = [f for f in files if f.runtime == runtime and f.name.endswith(".json")]
        speakers: dict[str, set[int]] = defaultdict(set)
        for session in (each for each in plan.sessions if each.runtime == runtime and documents):
            for (text,) in plan.index.execute(_SAID, (session.session_id,)):
                if len(text or "") >= _SHORTEST_TELLING_TEXT:
                    speakers[text.strip()].add(session.session_id)
        for source in documents if speakers else ():
            shared = speakers.keys() & _texts_in(plan, source)
            by_session = Counter(each for text in shared for each in speakers[text])
            if max(by_session.values(), default=0) > 1:  # One prompt may be typed in many Sessions.
                yield source


def _texts_in(plan: Plan, source: Source) -> Iterator[str]:
    for frame in plan.evidence.frames([source]):
        for written in _JSON_STRINGS(b"".join(plan.evidence.records(frame))):
            with suppress(ValueError):
                yield json.loads(written).strip()


def _unnamed(plan: Plan, logs: list[Source]) -> Iterator[tuple[int, list[str]]]:
    """The Records that state nothing of any Session, each with its texts."""
    query = "SELECT record_id FROM _statements WHERE source_id = ?"
    named = {each for log in logs for (each,) in plan.index.execute(query, (log.source_id,))}
    for frame in plan.evidence.frames(logs):
        for record_id, record in enumerate(plan.evidence.records(frame), frame.first_record_id):
            if record and record_id not in named and not _NAMES_A_SESSION(record):
                values = (value for line in objects_in(record) for value in line.values())
                yield record_id, [value.strip() for value in values if isinstance(value, str)]
