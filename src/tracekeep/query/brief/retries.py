"""Whether a call that failed was made again in other words, and passed."""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from tracekeep.model import roles
from tracekeep.query.connection import IndexReader
from tracekeep.query.results import results_of
from tracekeep.runtimes import shell

# Of a Session's commands, only this many of the latest are read.
_MOST_READ = 200
# In words, or as compilers do by line and column. A count of none is no fault.
names_a_fault = re.compile(
    r"(?<!\b0 )(?<!\bno )(?:error|fail)|fatal|panic|exception|denied|not found|no such|cannot"
    r"|\.\w+:\d+:\d+: ",
    re.I,
).search


class _Script(NamedTuple):
    # Each program with its arguments, but not those that only filter another's output.
    steps: frozenset[tuple[str, ...]]
    # Whether it fails if any step does.
    is_strict: bool

    def folders(self) -> set[tuple[str, ...]]:
        return {step for step in self.steps if step[0] == "cd"}


class Retries:
    """`text_of` gives an Item's text, without a `cd` to the Session's own folder."""

    def __init__(self, db: IndexReader, span: tuple[int, int], text_of: Callable[[int], str]):
        self._db, self._span, self._text_of = db, span, text_of
        self._script_of = cache(lambda call_id: _script(text_of(call_id)))

    def mended(self, call_id: int) -> bool:
        """As `make lint && make test` mends `make lint 2>&1`. The last such run decides."""
        failed = self._script_of(call_id)
        if not failed.steps:
            return False
        for later_id in self._commands_after(call_id):
            later = self._script_of(later_id)
            if failed.steps <= later.steps and failed.folders() == later.folders():
                return self._passed(later_id, later)
        return False

    def edited_after_all(self, call_id: int) -> bool:
        """Whether the call was an edit, and a later one succeeded for each of its files."""
        return bool(
            self._db.execute(
                """SELECT min(EXISTS (SELECT 1 FROM edits AS later
                    WHERE later.item_id > ?1 AND later.item_id <= ?2 AND later.file = tried.file
                        AND later.succeeded AND later.active))
                FROM edits AS tried WHERE item_id = ?1""",
                (call_id, self._span[1]),
            ).get
        )

    def _commands_after(self, call_id: int) -> list[int]:
        rows = self._db.execute(
            f"""SELECT item_id FROM main._items WHERE item_id > ? AND item_id <= ? AND active
                AND role = '{roles.SHELL_CALL}' ORDER BY item_id DESC LIMIT {_MOST_READ}""",
            (call_id, self._span[1]),
        )
        return [item_id for (item_id,) in rows]

    def _passed(self, call_id: int, script: _Script) -> bool:
        result = results_of(self._db, [call_id]).get(call_id)
        if result is None or result.failed or result.refused:
            return False
        # A pipe into `tail` succeeds whatever went before it, so only the output can tell.
        outputs = map(self._text_of, result.output_ids)
        return script.is_strict or not any(map(names_a_fault, outputs))


def _script(text: str) -> _Script:
    fragment = shell.parse(text)[0]
    statements = fragment.statements if fragment.completeness == "complete" else []
    steps = frozenset(
        (run.program, *run.argv)
        for each in statements
        if each.pipeline is None or each.pipeline.position == 0
        for run in each.invocations
    )
    is_strict = all(each.connector in (None, "&&") and not each.pipeline for each in statements)
    return _Script(steps, is_strict)
