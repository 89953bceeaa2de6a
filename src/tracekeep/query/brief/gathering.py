"""What goes into a brief. However long the Session is, few of its texts are read."""

import json
import re
from collections import Counter
from typing import Any

from tracekeep.control_codes import plain
from tracekeep.model import roles
from tracekeep.model.facts import FAILED, INTERRUPTED, REFUSED
from tracekeep.model.ids import id_range
from tracekeep.model.item_refs import item_ref
from tracekeep.model.text import first_words
from tracekeep.query.brief.fitting import fitted
from tracekeep.query.brief.model import Brief, Entry, Part
from tracekeep.query.brief.retries import Retries, names_a_fault
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.digest.changes import files_changed
from tracekeep.query.digest.endings import PLANNING_TOOLS
from tracekeep.query.reading.budget import check_budget, shortened
from tracekeep.query.reading.outline import IS_INPUT, line_within
from tracekeep.query.sessions import Session, with_subagents

_FIRST_INPUTS, _LAST_INPUTS, _FAILURES, _FILES, _LAST_CALLS = 100, 400, 12, 200, 3
_FAILURES_READ = 50
# How many characters of two outputs are compared, and with how many commands'.
_ECHO, _RUNNING_AT_ONCE = 200, 3
# In bytes. A greeting or a "go on" is shorter, and so is a goal that does not explain itself.
_SAYS_SOMETHING, _WHOLE_GOAL = 16, 60
# When a command of only these fails, something was not there. No work failed.
_ONLY_LOOK = (
    "cd",
    "ls",
    "cat",
    "grep",
    "rg",
    "find",
    "head",
    "tail",
    "which",
    "wc",
    "test",
    "echo",
)
# English only. In any language, steering and what follows an interrupt or a refusal count too.
_CORRECTS = re.compile(
    r"^\W*(no|nope|wait|stop|actually|but|hm+|not)\b(?!\s+(worries|problem))"
    r"|\b(don'?t|do not|never|always|instead|rather than|wrong|incorrect|revert|undo|i (said|meant"
    r"|told|asked)|(should|must)(n'?t| not)|not what|why did you|you (forgot|missed|broke|didn'?t)"
    r"|still (not|fails|failing|broken|doesn'?t)|no need)\b",
    re.I,
)


def read_brief(db: IndexReader, session: Session, budget: int) -> Brief:
    check_budget(budget)
    own = _Own(db, session, budget)
    inputs = own.ids(IS_INPUT)
    goal = _goal(own, inputs)
    later = [each for each in inputs if goal is not None and each > goal]
    summary = own.ids(f"role = '{roles.COMPACTION_SUMMARY}' AND text_bytes", latest=1)
    parts = [
        _goal_part(own, goal, later),
        Part("summary", [own.entry(each) for each in summary]),
        *_later_inputs(own, later[:-1]),
        _files(own, _changed_files(db, session)),
        _failures(own),
        _last_state(own, later[-1] if later else None, later[-2] if len(later) > 1 else 0),
    ]
    return fitted(session, parts, budget)


class _Own:
    """The Session's Items that no rewind took back."""

    def __init__(self, db: IndexReader, session: Session, budget: int) -> None:
        self.db, self.span, self._budget = db, id_range(session.session_id), budget
        self.folder = (session.working_directory or "").rstrip("/\\")

    def rows(self, columns: str, where: str, latest: int = -1) -> list[Any]:
        """The latest first. `main` is not masked, so ask it for no text."""
        return self.db.execute(
            f"""SELECT {columns} FROM main._items AS i WHERE item_id BETWEEN ? AND ? AND active
                AND {where} ORDER BY item_id DESC LIMIT {latest}""",
            self.span,
        ).fetchall()

    def ids(self, where: str, latest: int = -1) -> list[int]:
        return [item_id for (item_id,) in reversed(self.rows("item_id", where, latest))]

    def text(self, item_id: int) -> str:
        """It is masked whole and only then cut, so that no cut leaves half a secret."""
        text = self.db.item_text(item_id) or ""
        return plain(shortened(text, self._budget) if len(text) > 4 * self._budget else text)

    def from_its_folder(self, text: str) -> str:
        """The heading names the folder, so paths and commands need not."""
        if not self.folder:
            return text
        folder = re.escape(self.folder)
        return re.sub(rf"^cd {folder} && |(?<![^\s'\"]){folder}[/\\](?=\S)", "", text)

    def entry(self, item_id: int, label: str = "") -> Entry:
        return Entry(self.text(item_id).strip(), item_ref(item_id), label)


def _goal(own: _Own, inputs: list[int]) -> int | None:
    said = (each for each in inputs[:5] if len(own.text(each).encode()) >= _SAYS_SOMETHING)
    return next(said, inputs[0] if inputs else None)


def _goal_part(own: _Own, goal: int | None, later: list[int]) -> Part:
    """A link or a command says little by itself, so the agent's answer to it is added."""
    entries = [] if goal is None else [own.entry(goal)]
    if entries and later and len(entries[0].text.encode()) < _WHOLE_GOAL:
        answers = f"role = '{roles.FINAL_ANSWER}' AND item_id BETWEEN {goal} AND {later[0]}"
        entries += [own.entry(each, "the first answer") for each in own.ids(answers, latest=1)]
    return Part("goal", entries)


def _later_inputs(own: _Own, inputs: list[int]) -> tuple[Part, Part]:
    read = inputs[:_FIRST_INPUTS] + inputs[_FIRST_INPUTS:][-_LAST_INPUTS:]
    corrections, others = Part("corrections", []), Part("requests", [], len(inputs) - len(read))
    stopped, seen = _after_a_stop(own), set()
    for item_id in reversed(read):
        text = " ".join(own.text(item_id).split())
        if text in seen:
            continue
        seen.add(text)
        corrects = _is_worded_as_correction(text)
        says_something = len(text.encode()) >= _SAYS_SOMETHING
        if corrects or (says_something and item_id in stopped):
            corrections.entries.append(Entry(text, item_ref(item_id)))
        elif says_something:
            others.entries.append(Entry(text, item_ref(item_id)))
    # What is worded as a correction outlasts what only came at such a moment.
    corrections.entries.sort(key=lambda entry: not _is_worded_as_correction(entry.text))
    return corrections, others


def _is_worded_as_correction(text: str) -> bool:
    # Further on, such words are mostly in a pasted log or a long prompt.
    found = _CORRECTS.search(text[:300].replace("\u2019", "'"))
    is_question = text.endswith("?") and "." not in text
    return found is not None and " " in text and (found.start() == 0 or not is_question)


def _after_a_stop(own: _Own) -> set[int]:
    """The inputs that came while the agent worked, or after the person had stopped it."""
    found, was_stopped = set(), False
    interrupted = f"(SELECT outcome = '{INTERRUPTED}' FROM main._loops WHERE loop_id = i.loop_id)"
    # An answer to the agent's question is steering too, and corrects nothing.
    where = f"({IS_INPUT} AND rule NOT GLOB '*.answer' OR variant = '{REFUSED}')"
    rows = own.rows(f"item_id, role, {interrupted}", where)
    for item_id, role, is_interrupted in reversed(rows):
        is_refusal = role == roles.TOOL_OUTPUT
        if not is_refusal and (was_stopped or role == roles.STEERING):
            found.add(item_id)
        was_stopped = is_refusal or bool(is_interrupted)
    return found


def _changed_files(db: IndexReader, session: Session) -> list[tuple[str, int]]:
    """Each path that it or a subagent edited, and how often. The latest is first."""
    calls = Conditions()
    calls.among("i.session_id", [each.session_id for each in with_subagents(db, [session])])
    edits = sorted(files_changed(db, calls), key=lambda edit: edit[1] or 0)
    return list(Counter(path for _, _, path in reversed(edits)).items())


def _files(own: _Own, files: list[tuple[str, int]]) -> Part:
    entries = []
    for path, edits in files[:_FILES]:
        shown = first_words(own.from_its_folder(path), 1000)
        entries.append(Entry(shown, label=f"{edits:,} edits" if edits > 1 else ""))
    return Part("files", entries, len(files) - len(entries))


def _failures(own: _Own) -> Part:
    """Calls whose last run failed. Calls with the same text count as one."""
    rows: list[Any] = own.db.execute(
        """WITH failures AS MATERIALIZED (
            SELECT max(o.item_id) AS output_id, c.item_id AS call_id, c.digest, c.role,
                count(DISTINCT c.item_id) AS times
            FROM main._items AS o JOIN main._items AS c ON c.item_id = o.call_item_id
            WHERE o.failed AND +o.call_item_id BETWEEN ?1 AND ?2 AND o.active
                AND (c.programs IS NULL OR EXISTS (SELECT 1 FROM json_each(c.programs)
                    WHERE value NOT IN (SELECT value FROM json_each(?3))))
            GROUP BY coalesce(c.digest, c.item_id)),
        last_runs AS MATERIALIZED (
            SELECT max(item_id) FROM main._items WHERE item_id BETWEEN ?1 AND ?2 AND active
                AND tool_name NOT NULL AND call_item_id IS NULL
                AND digest IN (SELECT digest FROM failures) GROUP BY digest)
        SELECT output_id, call_id, role, times FROM failures
        WHERE call_id IN last_runs OR digest IS NULL
        ORDER BY output_id DESC""",
        (*own.span, json.dumps(_ONLY_LOOK)),
    ).fetchall()
    retries = Retries(own.db, own.span, lambda item_id: own.from_its_folder(own.text(item_id)))
    latest, entries, mended = list[Any](), [], 0
    for row in rows[:_FAILURES_READ]:
        output_id, call_id, role, _ = row
        if role == roles.SHELL_CALL:
            is_settled = retries.mended(call_id)
        else:
            is_settled = retries.edited_after_all(call_id) or _echoes_a_command(own, output_id)
        if is_settled:
            mended += 1
        elif len(latest) < _FAILURES:
            latest.append(row)
    # Of the latest, commands come first: a file tool's mistake is mostly mended at once.
    latest.sort(key=lambda row: row[2] != roles.SHELL_CALL)
    for output_id, call_id, role, times in latest:
        call, why = _call(own, call_id, role), _cause(own.from_its_folder(own.text(output_id)))
        label = f"{times:,} times" if times > 1 else ""
        entries.append(Entry(f"{call} → {why}", item_ref(output_id), label))
    return Part("failures", entries, len(rows) - mended - len(entries))


def _echoes_a_command(own: _Own, output_id: int) -> bool:
    """A call that waits for a slow command fails with it, and has the end of its output."""
    of_commands = f"""failed AND item_id < {output_id}
        AND (SELECT role FROM main._items WHERE item_id = i.call_item_id) = '{roles.SHELL_CALL}'"""
    end = own.text(output_id).strip()[-_ECHO:]
    commands = own.ids(of_commands, latest=_RUNNING_AT_ONCE)
    return bool(end) and any(own.text(each).rstrip().endswith(end) for each in commands)


def _call(own: _Own, item_id: int, role: str) -> str:
    text = line_within(own.from_its_folder(own.text(item_id)), 25)
    if role == roles.SHELL_CALL:
        return f"`{text}`"
    tool = own.db.execute("SELECT tool_name FROM _items WHERE item_id = ?", (item_id,)).get
    return f"{line_within(tool or 'call', 15)} {text}"


def _cause(output: str) -> str:
    """The last lines that name a fault, or else the end."""
    lines = [line for line in output.splitlines() if line.strip()]
    telling = [line for line in lines if names_a_fault(line[:300])]
    return " / ".join(line_within(line, 30) for line in (telling or lines)[-2:]) or "no output"


def _last_state(own: _Own, request: int | None, recent: int) -> Part:
    """The last request and answer, the agent's plan, and what it did after that answer."""
    answer = own.ids(f"role = '{roles.FINAL_ANSWER}' AND text_bytes", latest=1)
    since = f"item_id > {max([*answer, request or 0])}"
    is_open = (
        not answer or (request or 0) > answer[0] or own.ids(f"{since} AND tool_name NOT NULL", 1)
    )
    entries = [own.entry(request, "last request")] if request else []
    if is_open:
        said = own.ids(f"{since} AND role = '{roles.COMMENTARY}' AND text_bytes", latest=1)
        entries += [own.entry(each, "the agent's last words") for each in said]
    entries += [own.entry(each, "an earlier answer" if is_open else "answer") for each in answer]
    # A plan from before the last two requests was made for other work.
    plans = f"role = '{roles.TOOL_CALL}' AND lower(tool_name) IN {PLANNING_TOOLS}"
    plan = own.ids(f"{plans} AND item_id > {recent}", 1)
    entries += [own.entry(each, "the agent's latest plan") for each in plan]
    if is_open:
        calls = own.rows("item_id, role", f"{since} AND role IN {roles.CALLS}", _LAST_CALLS)
        text = "\n".join(_call(own, *call) for call in reversed(calls))
        for item_id in own.ids("1", latest=1):
            label = f"{_ending(own)}{'; its last calls' if calls else ''}"
            entries.insert(1, Entry(text, item_ref(item_id), label))
    return Part("last", entries)


def _ending(own: _Own) -> str:
    outcome = own.db.execute(
        """SELECT outcome FROM _loops WHERE loop_id BETWEEN ? AND ? AND active
        ORDER BY loop_id DESC LIMIT 1""",
        own.span,
    ).get
    return f"{outcome} before an answer" if outcome in (FAILED, INTERRUPTED) else "no answer yet"
