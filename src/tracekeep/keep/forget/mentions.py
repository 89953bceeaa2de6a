"""Lines about Sessions in files that belong to none, such as a list of titles or of prompts."""

import re
from collections import defaultdict
from collections.abc import Iterator

from tracekeep.evidence.files import WHOLE
from tracekeep.evidence.finding import records_holding
from tracekeep.evidence.store import Source
from tracekeep.keep.forget.plan import Plan
from tracekeep.model import roles
from tracekeep.runtimes.base import KEPT, LOG
from tracekeep.runtimes.decoding import objects_in
from tracekeep.secrets.matching import Matcher
from tracekeep.text_hash import hash_text

# A shorter name, such as `output.txt`, may be any file's.
_FILE_NAME = re.compile(rb"[/\\]([\w.@-]{15,}\w)")
_NAMES_A_SESSION = re.compile(rb'"session_?id": ?"[^"]', re.IGNORECASE).search
_TYPED = f"SELECT text FROM items WHERE session_id = ? AND role IN {roles.REQUEST, roles.STEERING}"


def mentions(plan: Plan) -> set[int]:
    """The Records that name the plan's Sessions, or repeat their prompts and name no Session."""
    shared = plan.evidence.sources_without_session() if plan.sessions else []
    loose = [s for s in shared if s.kind in (LOG, KEPT) and s.source_id not in plan.sources]
    if not loose:
        return set()
    names = [session.native_id.encode() for session in plan.sessions]
    matcher = Matcher(hash_text(b'"%b"' % name, anchors=[name[-4:]]) for name in names)
    found = set(records_holding(plan.evidence, matcher, list(plan.evidence.frames(loose))))
    found |= _named_by_the_sessions(plan, [each for each in loose if each.framing == WHOLE])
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


def _named_by_the_sessions(plan: Plan, files: list[Source]) -> set[int]:
    """Such as a long output or an attachment, of which a trace has only the path."""
    by_name: dict[bytes, list[Source]] = defaultdict(list)
    for source in files:
        by_name[source.name.rpartition("/")[2].encode()].append(source)
    named: list[Source] = []
    for frame in plan.evidence.frames(plan.sources.values()) if by_name else ():
        for record in plan.evidence.records(frame):
            for name in by_name.keys() & _FILE_NAME.findall(record):
                named += by_name.pop(name)
    return {frame.first_record_id for frame in plan.evidence.frames(named) if not frame.erased}


def _unnamed(plan: Plan, logs: list[Source]) -> Iterator[tuple[int, list[str]]]:
    """The Records that state nothing of any Session, each with its texts."""
    query = "SELECT record_id FROM _statements WHERE source_id = ?"
    named = {each for log in logs for (each,) in plan.index.execute(query, (log.source_id,))}
    for frame in plan.evidence.frames(logs):
        for record_id, record in enumerate(plan.evidence.records(frame), frame.first_record_id):
            if record and record_id not in named and not _NAMES_A_SESSION(record):
                values = (value for line in objects_in(record) for value in line.values())
                yield record_id, [value.strip() for value in values if isinstance(value, str)]
