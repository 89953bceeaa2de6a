"""Builds one Session's Loops, Items and model calls. Every runtime's reader writes to one.

A Timeline is plain data, so reading can stop after any line and go on in a later sync. A line
that changes what an earlier one meant amends that fact by its id.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from tracekeep.model import roles
from tracekeep.model.facts import (
    COMPLETED,
    PLAIN_BILLING,
    REFUSED,
    Amendment,
    Billing,
    Facts,
    Header,
    Item,
    Loop,
    ModelCall,
    Parent,
    PartialUsage,
    SessionFact,
    Usage,
)
from tracekeep.model.ids import STRIDE
from tracekeep.model.text import first_words
from tracekeep.model.times import epoch_ms
from tracekeep.runtimes import calls, shell
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.edits.paths import resolved
from tracekeep.runtimes.edits.tracker import Tracker
from tracekeep.runtimes.risks.rules import risks_of

K = TypeVar("K")
V = TypeVar("V")

# How many entries, calls or responses a later line can reach back over. Bounds a reader's memory.
REACH = 50_000
_MOST_ITEMS_IN_A_LINE = 1000


def remember(memory: dict[K, V], key: K, value: V, reach: int = REACH) -> None:
    """Add to a dictionary that keeps at least its latest `reach` keys, and at most twice that."""
    memory[key] = value
    if len(memory) > 2 * reach:
        for old in list(islice(memory, reach)):
            del memory[old]


def _hashed(clue: str) -> int:
    return xxh3_64_intdigest(clue.strip().encode())


# The `record_id` that a reader which `folds` starts `finish` with.
UNCITED = -1


class UncitedItemError(Exception):
    """A reader that `folds` added an Item without setting `record_id`."""


class Timeline(Struct):
    session_id: int
    key: str
    header: Header = field(default_factory=Header)
    facts: Facts = field(default_factory=Facts)
    # The names of the project folders that its files are in: see `Runtime.project_parent`.
    project_folders: list[str] = []
    # The line being read.
    step: int = 0
    record_id: int = 0
    at: int | None = None
    # The Loop that new Items join. It may have ended.
    loop: Loop | None = None
    item_count: int = 0
    loop_count: int = 0
    response_count: int = 0
    # The Loop's last prose, while it may still turn out not to be the final answer.
    answer: int | None = None
    # Native id -> `step * STRIDE + item count` when the entry was read.
    entries: dict[str, int] = {}
    # Native id -> the call's item id, negated for a shell call.
    tool_calls: dict[str, int] = {}
    # Native id -> (call id, loop id, step).
    responses: dict[str, tuple[int, int | None, int]] = {}
    # (step, the earlier step that it continues from)
    rewinds: list[tuple[int, int]] = []
    # Where calls now run, if the runtime says so as it goes.
    folder: str | None = None
    edits: Tracker = field(default_factory=Tracker)

    def take(self) -> Facts:
        """Hand over the facts found since the last call."""
        facts, self.facts = self.facts, Facts()
        self.edits.settle(facts, self.session_id * STRIDE + self.item_count)
        if self.loop is not None:
            facts.loops[self.loop.loop_id] = self.loop
        return facts

    def set_time(self, written: object) -> None:
        """The facts that follow happened at this time, if it is one."""
        at = self.at = epoch_ms(written)
        if at is not None and at > (self.header.last_time or 0):
            self.header.last_time = at

    # The Session

    def identify(self, rule: str) -> None:
        """This line names the Session. The first such line is its proof."""
        if self.header.rule is None:
            self.header.identity_record_id, self.header.rule = self.record_id, rule

    def state(self, kind: str, value: object) -> None:
        """This line states a fact of the Session, such as its branch. Only a change is kept.

        A blank text takes the fact back. Anything but a text is ignored.
        """
        if isinstance(value, str) and not value.strip():
            self.header.stated.pop(kind, None)
        elif isinstance(value, str) and self.header.stated.get(kind) != value:
            self.header.stated[kind] = value
            fact = SessionFact(self.session_id, self.step, self.record_id, self.at, kind, value)
            self.facts.session_facts.append(fact)

    def own_line(self, at: int | None) -> None:
        """This line cannot be a copy, so the Session existed at its time."""
        if at is not None and (self.header.own_time is None or at < self.header.own_time):
            self.header.own_time = at

    def copied(self) -> None:
        """Everything up to and including this line was copied from another Session."""
        self.header.copied_through = self.step

    def add_history_entry(self, key: str) -> None:
        """This line is history that a fork would copy, and `key` would be the same there."""
        self.facts.history.append((key, self.step, self.record_id, self.at))

    def add_family_key(self, key: str) -> None:
        """Only Sessions of the same lineage can have this key."""
        self.facts.family_keys.add(key)

    def launched(self, child: str, call_item_id: int | None, rule: str) -> None:
        """This line says that a call started the Session with that key."""
        self.header.launched.setdefault(child, Parent(self.key, self.record_id, rule))
        self.add_family_key(child)
        if call_item_id is not None:
            self.amend(call_item_id, other_session=child)

    def launched_unnamed(self, call: Item, clue: str | None) -> None:
        """If the call delegates: its subagent knows the clue too, such as its task or this id."""
        if call.role == roles.DELEGATION and clue:
            self.header.open_launches.append((_hashed(clue), call.item_id, self.at or 0))

    def launched_with(self, clue: str | None) -> None:
        """This subagent's first clue finds the call of `delegated_from` that started it."""
        if clue and self.header.delegated_from and self.header.launch_clue is None:
            self.header.launch_clue = _hashed(clue)

    def enter(self, native_id: str) -> bool:
        """Note an entry of history. Return False for a repeat, which joins its Items' Records."""
        known = self.entries.get(native_id)
        if known is None:
            remember(self.entries, native_id, self.step * STRIDE + self.item_count)
            return True
        step, count = divmod(known, STRIDE)
        first = self.session_id * STRIDE + count
        self.facts.witnesses.append((first, first + _MOST_ITEMS_IN_A_LINE, step, self.record_id))
        return False

    def step_of(self, native_id: str) -> int | None:
        known = self.entries.get(native_id)
        return None if known is None else known // STRIDE

    def rewind(self, to_step: int, from_step: int | None = None) -> None:
        """From this line, or from `from_step`, history goes on from an earlier step."""
        self.rewinds.append((from_step or self.step, to_step))
        self.leave_loop()

    @contextmanager
    def taking_back(self, is_taken_back: bool) -> Iterator[None]:
        """If so, make what is added meanwhile inactive."""
        before = self.step
        try:
            yield
        finally:
            if is_taken_back:
                self.step += 1
                self.rewind(before)

    def abandoned(self) -> list[tuple[int, int]]:
        """The ranges of steps that the path to the latest line passes over."""
        ranges, reached = [], self.step
        for step, target in reversed(self.rewinds):
            if step <= reached:
                ranges.append((target + 1, step - 1))
                reached = target
        return ranges

    # Loops

    @property
    def running(self) -> bool:
        return self.loop is not None and self.loop.end_record_id is None

    def open_loop(self, rule: str, native_id: str | None = None, heuristic: bool = False) -> Loop:
        """Start a Loop here. One that is still running ends, without an outcome."""
        self.leave_loop()
        loop_id = self.session_id * STRIDE + self.loop_count
        self.loop_count += 1
        self.loop = Loop(
            loop_id, self.session_id, self.step, native_id, self.record_id, self.at, rule, heuristic
        )
        return self.loop

    def keep_running(self, rule: str) -> Loop:
        """The agent is at work: in the latest Loop, even if that had seemed over, or a new one."""
        if self.loop is None:
            return self.open_loop(rule)
        if not self.running:
            self.reopen_loop()
        return self.loop

    def leave_ended_loop(self) -> None:
        if not self.running:
            self.leave_loop()

    def end_loop(self, outcome: str | None) -> None:
        loop = self.loop
        if loop is not None:
            loop.end_record_id, loop.ended_at, loop.outcome = self.record_id, self.at, outcome
            if outcome not in (None, COMPLETED):
                self.retract_answer()

    def end_running_loop(self, outcome: str | None) -> None:
        if self.running:
            self.end_loop(outcome)

    def reopen_loop(self) -> None:
        """The Loop's end was undone, as by a retry or a hook."""
        if self.loop is not None:
            self.loop.end_record_id = self.loop.ended_at = self.loop.outcome = None
            self.retract_answer()

    def leave_loop(self) -> None:
        """What follows belongs to the Session, until a Loop opens."""
        loop = self.loop
        if loop is not None:
            if loop.end_record_id is None:
                loop.end_record_id = self.record_id
            self.facts.loops[loop.loop_id] = loop
        self.loop = self.answer = None

    @contextmanager
    def using(self, **fields: Any) -> Iterator[None]:
        """Set fields for a while. With `loop=None`, Items join the Session itself. With
        `answer=None`, calls do not turn the Loop's final answer into commentary."""
        before = {name: getattr(self, name) for name in fields}
        for name, value in fields.items():
            setattr(self, name, value)
        try:
            yield
        finally:
            for name, value in before.items():
                setattr(self, name, value)

    def dissolve_loop(self) -> None:
        """The agent did no work in the latest Loop: its Items belong to the Session."""
        assert self.loop is not None
        self.loop_count -= 1
        self.facts.loops.pop(self.loop.loop_id, None)
        self.facts.dropped_loops.append(self.loop.loop_id)
        end = self.session_id * STRIDE + self.item_count
        for item_id in range(end - self.loop.items, end):
            self.amend(item_id, loop_id=None, loop_position=None)
        self.loop = self.answer = None

    # Items

    def add(self, role: str, text: str | None, rule: str, heuristic: bool = False) -> Item:
        """Add an Item to the current Loop. Set any other fields on the result."""
        if self.record_id == UNCITED:
            raise UncitedItemError
        session_id, loop = self.session_id, self.loop
        item_id = session_id * STRIDE + self.item_count
        self.item_count += 1
        if loop is None:
            loop_id = position = None
        else:
            loop_id, position = loop.loop_id, loop.items
            loop.items += 1
        line = self.step, self.at, self.record_id
        item = Item(item_id, session_id, loop_id, position, *line, role, rule, heuristic, text)
        self.facts.items.append(item)
        return item

    def amend(self, item_id: int, **values: Any) -> None:
        item = self._held(item_id)
        if item is None:
            self.facts.amendments.append(Amendment("items", item_id, values))
        else:
            for name, value in values.items():
                setattr(item, name, value)

    def add_record_to(self, item_id: int, record_id: int | None = None) -> None:
        """Add this line, or that Record, to the Item's Records: it says the same."""
        record_id = record_id or self.record_id
        item = self._held(item_id)
        if item is None:
            self.facts.witnesses.append((item_id, item_id, None, record_id))
        elif record_id != item.record_id and f",{record_id}," not in f"{item.witnesses},":
            item.witnesses = f"{item.witnesses or ''},{record_id}"

    def _held(self, item_id: int) -> Item | None:
        items = self.facts.items
        return items[item_id - items[0].item_id] if items and item_id >= items[0].item_id else None

    def input_role(self, text: str | None, delegated: bool = False) -> str:
        """The role of an input to the current Loop: its place decides, not its wording."""
        assert self.loop is not None
        begun, self.loop.begun = self.loop.begun, True
        self.retract_answer()
        if self.header.opening is None and text:
            self.header.opening = first_words(text)
        return roles.DELEGATION if delegated else roles.STEERING if begun else roles.REQUEST

    def ask(self, text: str, rule: str, images: bool = False, delegated: bool = False) -> Item:
        """Add an input to the current Loop."""
        item = self.add(self.input_role(text, delegated), text, rule)
        item.has_images = images
        return item

    def say(self, text: str, rule: str, final: bool | None) -> Item:
        """Add the agent's prose. Where `final` is unknown, it is final until more work follows."""
        assert self.loop is not None
        self.loop.begun = True
        self.retract_answer()
        if final is False:
            return self.add(roles.COMMENTARY, text, rule)
        item = self.add(roles.FINAL_ANSWER, text, rule, final is None)
        self.answer = item.item_id
        return item

    def retract_answer(self) -> None:
        if self.answer is not None:
            self.amend(self.answer, role=roles.COMMENTARY, heuristic=False)
            self.answer = None

    def reason(self, text: str | None, representation: str, rule: str) -> None:
        """Add reasoning; without text, that the runtime withheld it."""
        readable = text if text and not text.isspace() else None
        item = self.add(roles.REASONING, readable, rule)
        item.variant = representation if readable else "unavailable"

    def call(
        self,
        native_id: str | None,
        name: str | None,
        arguments: Any,
        rule: str,
        *,
        fragments: list[shell.Fragment] | None = None,
        directory: str | None = None,
        task: str | None = None,
        form: str | None = None,
        paths: tuple[str, ...] = (),
    ) -> Item:
        """Add a call: a shell call if it has `fragments`, a delegation if it has a `task`.

        If the tool edits files, `form` says how its arguments state that.
        """
        self.retract_answer()
        if self.loop is not None:
            self.loop.begun = True
        if fragments:
            item = self.add(roles.SHELL_CALL, fragments[0].text.value, rule)
        elif task is not None:
            item = self.add(roles.DELEGATION, task, rule)
        else:
            text = None if arguments is None else calls.readable(arguments)
            item = self.add(roles.TOOL_CALL, text, rule)
        item.tool_name = name
        if task is None:
            calls.describe(item, arguments, directory, fragments, paths)
            folder = self.folder or self.header.working_directory
            folder = resolved(directory, folder) if directory else folder
            if fragments:
                form = forms.SHELL if fragments[0].statements else forms.POWERSHELL
            self.edits.begin(self.facts, item, form, arguments, folder)
            folders = self.header.working_directory, directory or self.folder
            item.risks = risks_of(item, fragments, *folders)
        if native_id:
            remember(self.tool_calls, native_id, -item.item_id if fragments else item.item_id)
        return item

    def use_tool(
        self, native_id: str | None, name: str | None, arguments: Any, rule: str, tools: calls.Tools
    ) -> Item:
        """Add a call, of the kind that the runtime's table of `tools` says."""
        script = calls.string_at(arguments, tools.shells.get(name or "", ""))
        parse = shell.unparsed if (name or "").lower() == "powershell" else shell.parse
        task = calls.string_at(arguments, tools.delegations.get(name or "", ""))
        if not script:
            form = tools.editors.get(name or "")
            return self.call(
                native_id, name, arguments, rule, task=task, form=form, paths=tools.paths
            )
        code, folder = parse(script), calls.string_at(arguments, tools.directory)
        return self.call(
            native_id, name, arguments, rule, fragments=code, directory=folder, task=task
        )

    def output(self, native_id: str | None, text: str | None, rule: str) -> Item:
        """Add a tool's output, paired with its call if that was seen."""
        item = self.add(roles.TOOL_OUTPUT, text, rule)
        item.call_item_id = self.call_item(native_id)
        return item

    def refuse(self, output: Item, feedback: str | None, rule: str) -> None:
        """A person did not allow the call. That is no failure, and what they typed is steering."""
        output.variant, output.failed = REFUSED, None
        self.steer(feedback, rule)

    def steer(self, text: str | None, rule: str) -> None:
        """Add what a person typed into a tool's result, such as the answer to a question."""
        if text and not text.isspace():
            self.add(roles.STEERING, text, rule).has_images = False

    def call_item(self, native_id: str | None) -> int | None:
        return abs(self.tool_calls.get(native_id or "", 0)) or None

    def is_shell_call(self, native_id: str | None) -> bool:
        return self.tool_calls.get(native_id or "", 0) < 0

    # Model calls

    def count(
        self,
        native_id: str | None,
        model: str | None,
        usage: Usage,
        in_loop: bool = True,
        billing: Billing = PLAIN_BILLING,
    ) -> int | None:
        """Count a response. A later sample with the same id replaces the earlier one, if whole."""
        known = self.responses.get(native_id) if native_id else None
        if isinstance(usage, PartialUsage):
            if known is not None:
                return known[0]
            billing = replace(billing, lower_bound=True)
        elif not (usage.input or usage.output or billing.web_searches or billing.charged_usd):
            return None
        if usage.input < (usage.cached or 0) + (usage.cache_write or 0):
            usage = Usage(usage.input, usage.output, reasoning=usage.reasoning)
        if (usage.reasoning or 0) > usage.output:
            usage = replace(usage, reasoning=None)
        if known is None:
            loop_id = self.loop.loop_id if in_loop and self.loop is not None else None
            known = (self.session_id * STRIDE + self.response_count, loop_id, self.step)
            self.response_count += 1
            if native_id:
                remember(self.responses, native_id, known, REACH // 10)
        call_id, loop_id, step = known
        self.facts.model_calls[call_id] = ModelCall(
            call_id,
            self.session_id,
            loop_id,
            step,
            self.record_id,
            self.at,
            model or None,
            usage,
            billing,
        )
        return call_id

    def count_outside_loop(self, call_id: int) -> None:
        """That response served a compaction, which counts for the Session alone."""
        self.facts.amendments.append(Amendment("model_calls", call_id, {"loop_id": None}))
