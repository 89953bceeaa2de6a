"""The spans of one trace as a tree, and the agents' runs in it. No I/O."""

from collections.abc import Iterable

from tracekeep.ledger.otel import conventions
from tracekeep.ledger.otel.conventions import AGENT, CHAIN, MODEL, PLAIN, TOOL
from tracekeep.ledger.otel.messages import Message, messages_of, parsed, unread
from tracekeep.ledger.otel.span import MILLISECOND, Span
from tracekeep.ledger.records.content import Fields


class Node:
    """A span, with what it says read once."""

    def __init__(self, span: Span) -> None:
        self.span, self.role = span, conventions.role_of(span)
        self.start = span.start_time_unix_nano or span.end_time_unix_nano
        self.end = max(self.start, span.end_time_unix_nano)
        self.order = self.start, self.end, span.span_id
        self.ending = conventions.ending(span)
        self.children: list[Node] = []
        self.steps: list[Node] = []  # Those directly inside it, if it is a step or a run.
        self.heard: list[Message] = []
        self.said: list[Message] = []
        self.calls: list[Fields] = []
        self.call_id, self.arguments, self.result = "", None, None
        if self.role == MODEL:
            self.heard, self.said = unread(messages_of(span, "input")), messages_of(span, "output")
            self.calls = [call for message in self.said for call in message.calls]
            if not self.said:
                self.result = parsed(span.attributes.get("output.value"))
        elif self.role == TOOL:
            self.call_id, self.arguments, self.result = conventions.tool_call(span)

    def began_in(self, other: "Node") -> bool:
        """Whether it began before the other ended. JavaScript's clock errs by a millisecond."""
        return self.start <= other.end + MILLISECOND

    def answered(self) -> list[str]:
        return [call_id for message in self.heard for call_id in message.answered]


class Run:
    """An outermost agent at work. One with no `head` gathers steps that are in no agent's span."""

    def __init__(self, head: Node | None, name: str) -> None:
        self.head, self.name = head, name
        self.nodes: list[Node] = []
        self.steps: list[Node] = head.steps if head else []


class Tree:
    def __init__(self, spans: Iterable[Span]) -> None:
        """Of several spans with one id, the one that ended last counts."""
        ordered = sorted(spans, key=lambda span: (span.end_time_unix_nano, span.identity))
        latest = {span.span_id: span for span in ordered}
        nodes = sorted(map(Node, latest.values()), key=lambda node: node.order)
        self.nodes = {node.span.span_id: node for node in nodes}
        self.runs: list[Run] = []
        self._loose: dict[str, Run] = {}
        self._placed: set[Node] = set()
        tops = []
        for node in nodes:
            # Another process's work is a run of its own, whichever of the two is sent first.
            if not node.span.is_root and (parent := self.nodes.get(node.span.parent_span_id)):
                parent.children.append(node)
            else:
                tops.append(node)
        self.is_connected = bool(tops) and all(node.span.is_root for node in tops)
        for node in (*tops, *nodes):  # Spans that are each other's parents are under no top.
            if node not in self._placed:
                self._place(node)
        for run in self.runs:
            run.name = run.name or _name_of(run)
        self._mark_held_back_calls(nodes)

    def looks_whole(self) -> bool:
        """Whether nothing shows that a span is still on its way."""
        turns = [node for node in self.nodes.values() if node.role == MODEL]
        tools = [node for node in self.nodes.values() if node.role == TOOL]
        asked = {call["id"] for turn in turns for call in turn.calls}
        answered = {call_id for turn in turns for call_id in turn.answered()}
        has_tools = len(tools) >= len(asked & answered)
        return self.is_connected and bool(turns) and has_tools

    def _place(self, top: Node) -> None:
        waiting: list[tuple[Node, Run | None, Node | None]] = [(top, None, None)]
        while waiting:
            node, run, around = waiting.pop()
            if node in self._placed:
                continue
            self._placed.add(node)
            if node.role == MODEL:
                _count_once(node, around)
            if run is None and node.role in (AGENT, CHAIN) and self._may_head(node):
                self.runs.append(run := Run(node, conventions.agent_name(node.span)))
                around = node
            elif node.role in (MODEL, TOOL) or (run and _is_subagent(node, run, around)):
                run = run or self._loose_run(conventions.agent_name(node.span))
                (around.steps if around else run.steps).append(node)
                around = node
            if run:
                run.nodes.append(node)
            waiting += [(child, run, around) for child in reversed(node.children)]

    def _mark_held_back_calls(self, nodes: list[Node]) -> None:
        """A call that merely returned nothing is followed by another turn of its agent."""
        tools = [n for n in nodes if n.role == TOOL and conventions.may_await_approval(n.span)]
        if not tools:
            return
        spoke_at = {self._agent_around(node): node.start for node in nodes if node.role == MODEL}
        for tool in tools:
            agent = self._agent_around(tool)
            is_last = agent and spoke_at.get(agent, 0) <= tool.start
            if is_last and tool.ending[0]["outcome"] == "success":
                tool.ending = conventions.PAUSED

    def _agent_around(self, node: Node) -> Node | None:
        """The SDK puts at most the span of a turn between an agent and its steps."""
        parent = self.nodes.get(node.span.parent_span_id)
        if parent and parent.role != AGENT:
            parent = self.nodes.get(parent.span.parent_span_id)
        return parent if parent and parent.role == AGENT else None

    def _may_head(self, node: Node) -> bool:
        """A chain whose parent is missing is a part of some run, and does not name an agent."""
        return node.role == AGENT or node.span.is_root or node.span.parent_span_id in self.nodes

    def _loose_run(self, name: str) -> Run:
        if name not in self._loose:
            self._loose[name] = Run(None, name)
            self.runs.append(self._loose[name])
        return self._loose[name]


def _count_once(turn: Node, around: Node | None) -> None:
    """A framework and the model's own library may each have a span for one call."""
    is_wrapped = around and around.role == MODEL
    if is_wrapped or (_wraps_a_turn(turn) and not conventions.tokens(turn.span)):
        turn.role = PLAIN


def _wraps_a_turn(turn: Node) -> bool:
    """Spans that are no steps, such as that of a retry, may lie between the two."""
    inside = turn.children.copy()
    while inside:
        if (node := inside.pop()).role == MODEL:
            return True
        if node.role in (PLAIN, CHAIN):
            inside += node.children
    return False


def _is_subagent(node: Node, run: Run, around: Node | None) -> bool:
    """The first agent that an unnamed workflow starts gives the run its name."""
    name = conventions.agent_name(node.span) if node.role == AGENT else ""
    if name and not run.name and around is run.head and run.head and run.head.role == AGENT:
        run.name = name
    return bool(name) and (name != run.name or around is not run.head)


def _name_of(run: Run) -> str:
    if run.head and (name := conventions.name_in_title(run.head.span)):
        return name
    return conventions.service_name(run.nodes[0].span)
