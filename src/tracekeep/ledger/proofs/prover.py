"""Writing a proof: the chosen entries in order, with a subtree hash for each gap between them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import chain, groupby, pairwise

from msgspec import Raw

from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.ledger.accounts.directory import find_agent, find_entry
from tracekeep.ledger.anchors.lines import anchor_lines
from tracekeep.ledger.model import ProofRequest
from tracekeep.ledger.proofs.held_back import held_back, holds_any_back
from tracekeep.ledger.proofs.withholding import holding_secrets
from tracekeep.ledger.records.checking import decode_object, links_and_citations, links_of, refs_in
from tracekeep.ledger.records.content import Fields
from tracekeep.ledger.records.ids import id_bytes, id_text
from tracekeep.ledger.signing.merkle import HASH_BYTES, Frontier, subtrees
from tracekeep.ledger.storage.store import Entry, View
from tracekeep.ledger.storage.tree import StoredTree, cycle_salt
from tracekeep.ledger.verifying import lines as proof
from tracekeep.ledger.verifying.lines import Scope, encode_line

# Entries in order, each with whether to show its body or only its leaf.
Plan = Iterable[tuple[Entry, bool]]
# The sequences of the entries whose bodies are left out, each with the reason to give.
Withheld = Mapping[int, str | None]


def proof_lines(
    view: View,
    owner: int | None,
    request: ProofRequest,
    sign_statement: Callable[[bytes], bytes | None],
    with_secrets: Iterable[int] | None = None,
) -> Iterator[bytes]:
    """`sign_statement` signs a statement with the log's key, if that is at hand.

    A caller that has looked for secrets itself gives the sequences to withhold as `with_secrets`.
    """
    choice = _Choice(view, owner, request)
    tree, withheld = choice.tree, choice.withheld
    if with_secrets is None:
        with_secrets = () if request.reveal_secrets else choice.with_secrets()
    withheld.update(dict.fromkeys(with_secrets, proof.SECRET))
    scope, span, plan = choice.choose()
    if max(request.earlier_sizes, default=0) > tree.size:
        raise InvalidInputError(
            f"the Trace has {tree.size} records, fewer than the earlier checkpoint: "
            "that is another agent's checkpoint, or this ledger has lost records"
        )

    def of_trace(
        tree: StoredTree, scope: Scope, span: range, plan: Plan, sizes: set[int]
    ) -> Iterator[bytes]:
        checkpoint = tree.last_checkpoint()
        version = proof.VERSION_WITH_RESETS if checkpoint.clock_was_reset else proof.VERSION
        header = proof.Header(version, tree.note, scope, tree.agent.name)
        header.signature = sign_statement(header.statement(checkpoint.text))
        yield encode_line(header)
        every = request.exhaustive
        # The whole anchor log shows when other agents were active, which is not an owner's to see.
        whole_log = every and scope.kind == "trace" and owner is None
        for anchor in anchor_lines(tree, span, every=every, whole_log=whole_log):
            sizes.add(anchor.size)
            yield encode_line(anchor)
        yield from _Writer(tree, request, withheld, sizes).lines(plan)

    end = encode_line(proof.End())
    yield from of_trace(tree, scope, span, plan, set(request.earlier_sizes))
    enclosed = Scope(proof.CITED, scope.record_id, cited_by=tree.agent.agent_id)
    for number, entries in groupby(choice.cited(plan), lambda entry: entry.agent):
        other, theirs = StoredTree(view, view.agent(number)), [(entry, True) for entry in entries]
        last = theirs[-1][0].position
        for line in chain(of_trace(other, enclosed, range(last, last + 1), theirs, set()), [end]):
            yield encode_line(proof.CitedLine(other.agent.agent_id, Raw(line.rstrip())))
    yield end


class _Choice:
    """The entries that a request asks for. Withholding one can change them, as it hides links."""

    def __init__(self, view: View, owner: int | None, request: ProofRequest) -> None:
        self._view, self._request = view, request
        self.withheld: dict[int, str | None] = {
            find_entry(view, owner, record_id).sequence: None for record_id in request.withhold
        }
        target = find_entry(view, owner, request.record_id) if request.record_id else None
        agent = view.agent(target.agent) if target else find_agent(view, owner, request.agent or "")
        self._target, self.tree = target, StoredTree(view, agent)

    def choose(self) -> tuple[Scope, range, Plan]:
        if self._target:
            return _record(self._view, self._target, self._request, self.withheld)
        return (_cycle if self._request.session_id else _range)(self.tree, self._request)

    def cited(self, plan: Plan) -> list[Entry]:
        if not (self._target and self._request.upstream):
            return []
        return _cited(self._view, [entry for entry, _ in plan], self.withheld)

    def with_secrets(self) -> set[int]:
        """The sequences of the entries that would show a secret."""
        view, context = self._view, self._in_scope()
        # A record that is withheld or out of scope may name a password that a shown one quotes.
        if not _is_whole_trace(self._request):
            context = _whole_cycles(view, context)
        found = holding_secrets(view, self._shown(), context)
        if holds_any_back(view):  # Or the scope would be read once more for nothing.
            found |= _repeating_erased(view, self._shown())
        return found

    def _in_scope(self) -> Iterator[Entry]:
        plan = self.choose()[2]
        yield from (entry for entry, show in plan if show)
        yield from self.cited(plan)

    def _shown(self) -> Iterator[Entry]:
        return (entry for entry in self._in_scope() if entry.sequence not in self.withheld)


def _repeating_erased(view: View, entries: Iterable[Entry]) -> set[int]:
    held = cache(lambda agent: held_back(view, view.agent(agent)))
    return {one.sequence for one in entries if one.body and one.position in held(one.agent)}


def _is_whole_trace(request: ProofRequest) -> bool:
    is_bounded = request.since is not None or request.until is not None
    return not (request.record_id or request.session_id or is_bounded)


def _whole_cycles(view: View, entries: Iterable[Entry]) -> Iterator[Entry]:
    for agent, session_id in dict.fromkeys((entry.agent, entry.session_id) for entry in entries):
        yield from view.cycle(agent, session_id)


def _record(
    view: View, target: Entry, request: ProofRequest, withheld: Withheld
) -> tuple[Scope, range, Plan]:
    scope = Scope("upstream" if request.upstream else "record", id_text(target.record_id))
    plan = _upstream(view, target, withheld) if request.upstream else [(target, True)]
    # What a record is built on is older, and so is under any anchor that the record is under.
    return scope, range(target.position, target.position + 1), plan


def _upstream(view: View, target: Entry, withheld: Withheld) -> Plan:
    return [
        (entry, True) for entry in sorted([target, *_reach(view, [target], withheld, links_of)])
    ]


def _cited(view: View, upstream: list[Entry], withheld: Withheld) -> list[Entry]:
    """What these cite, and what that is built on or cites in turn, Trace by Trace."""
    found = _reach(view, upstream, withheld, links_and_citations)
    return sorted(found, key=lambda entry: (entry.agent, entry.position))


def _reach(
    view: View, start: list[Entry], withheld: Withheld, links: Callable[[Fields], list[str]]
) -> Iterator[Entry]:
    seen, queue = {entry.record_id for entry in start}, start.copy()
    while queue:
        entry = queue.pop()
        if entry.body is None or entry.sequence in withheld:
            continue  # Its links are part of what is not shown.
        for link in map(id_bytes, links(decode_object(entry.body))):
            for linked in () if link in seen else view.entries_with_id(link, link, entry.owner):
                if linked.sequence < entry.sequence:  # A source may name an id ahead of its use.
                    seen.add(link)
                    queue.append(linked)
                    yield linked


def _cycle(tree: StoredTree, request: ProofRequest) -> tuple[Scope, range, Plan]:
    session_id = request.session_id or ""
    steps = tree.view.cycle(tree.agent.number, session_id)
    if not steps:
        raise NotFoundError(f"agent {tree.agent.name} has no cycle {session_id!r}")
    after = steps[-1].position + 1
    # Only every later leaf shows that the cycle did not go on.
    stop = tree.size if request.later_leaves else after
    scope = Scope("cycle", session_id=session_id, cycle_salt=cycle_salt(tree.agent, session_id))
    later = ((entry, False) for entry in tree.entries(after, stop))
    return scope, range(steps[0].position, after), chain(((entry, True) for entry in steps), later)


def _range(tree: StoredTree, request: ProofRequest) -> tuple[Scope, range, Plan]:
    if not tree.size:
        raise NotFoundError(f"agent {tree.agent.name} has no records yet")
    since, until = request.since, request.until
    scope = Scope("trace" if _is_whole_trace(request) else "range", since=since, until=until)
    if scope.kind == "range" and tree.last_checkpoint().clock_was_reset:
        return scope, *_across_resets(tree, range(since or 0, 2**64 if until is None else until))
    start = 0 if since is None else tree.first_at(since)
    stop = tree.size if until is None else tree.first_at(until)
    # The leaf on either side shows that nothing in the range was left out.
    entries = tree.entries(max(start - 1, 0), min(stop + 1, tree.size))
    span = range(start, stop)
    return scope, span, ((entry, entry.position in span) for entry in entries)


def _across_resets(tree: StoredTree, times: range) -> tuple[range, Plan]:
    """Log times are out of order, so only every leaf shows that nothing was left out."""
    inside = [entry.position for entry in tree.entries(0, tree.size) if entry.logged_at in times]
    span = range(inside[0], inside[-1] + 1) if inside else range(0)
    return span, ((entry, entry.logged_at in times) for entry in tree.entries(0, tree.size))


class _Writer:
    def __init__(
        self, tree: StoredTree, request: ProofRequest, withheld: Withheld, sizes: set[int]
    ) -> None:
        self._sizes = sizes
        self._tree = tree
        self._request = request
        self._withheld = withheld
        self._written = Frontier()
        self._erased_content: dict[str, bool] = {}
        # Notices of erasure that the entries so far call for, by position. They always lie ahead.
        self._notices: dict[int, Entry] = {}

    def lines(self, plan: Plan) -> Iterator[bytes]:
        for entry, show in plan:
            if entry.position > self._written.size:
                yield from self._up_to(entry.position)
            yield from self._entry(entry, bool(self._notices.pop(entry.position, None)) or show)
        yield from self._up_to(self._tree.size)
        self._tree.signed_checkpoint(self._written.root())  # Raises if the stored tree is damaged.

    def _up_to(self, position: int) -> Iterator[bytes]:
        for earlier in sorted(at for at in self._notices if at < position):
            yield from self._gap(earlier)
            yield from self._entry(self._notices.pop(earlier), True)
        yield from self._gap(position)

    def _gap(self, stop: int) -> Iterator[bytes]:
        # A break at an earlier or anchored size lets a verifier recompute that root on the way.
        breaks = {size for size in self._sizes if self._written.size < size < stop}
        for start, end in pairwise([self._written.size, *sorted(breaks), stop]):
            for level, index in subtrees(start, end):
                digest = self._tree.subtree(level, index)
                self._written.push(digest, level)
                yield encode_line(proof.SubtreeLine(level, index, digest))

    def _entry(self, entry: Entry, show: bool) -> Iterator[bytes]:
        self._written.push(entry.hashes[:HASH_BYTES])
        line = proof.EntryLine(entry.position, entry.leaf, entry.hashes[:HASH_BYTES])
        body = entry.body if show and entry.sequence not in self._withheld else None
        if body is None:
            line.reason = self._withheld.get(entry.sequence)
        else:
            line.salt, line.signature = entry.salt, entry.signature
            line.body = body.decode(errors="replace")  # Damage is for the verifier to name.
        yield encode_line(line)
        if show and entry.body is None:
            self._call_for_notices(entry)
        elif body is not None:
            for ref in refs_in(body):
                yield from self._content(entry, ref["sha256"])

    def _content(self, entry: Entry, sha256: str) -> Iterator[bytes]:
        if sha256 not in self._erased_content:
            data = self._tree.view.content_data(sha256, entry.owner)
            self._erased_content[sha256] = data is None
            if data is not None and self._request.content:
                yield encode_line(proof.ContentLine.of(sha256, data))
        if self._erased_content[sha256]:
            self._call_for_notices(entry)

    def _call_for_notices(self, entry: Entry) -> None:
        for erasure in self._tree.view.erasures_of(entry.sequence):
            notice = self._tree.view.entry(erasure.notice)
            self._notices[notice.position] = notice
