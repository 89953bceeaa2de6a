"""Which Items a search may return, and their order.

Conversation comes before noise, repeats count once, and no Session takes the whole page.
"""

from collections import Counter
from typing import NamedTuple

from tracekeep.errors import InvalidInputError
from tracekeep.index.relations import DUPLICATE
from tracekeep.model import roles
from tracekeep.query.conditions import Conditions
from tracekeep.query.scope import Scope

_ROLE_GROUPS = {
    "conversation": roles.CONVERSATION,
    "call": roles.CALLS,
    # What models' APIs call them.
    "user": (roles.REQUEST, roles.STEERING),
    "assistant": (roles.COMMENTARY, roles.FINAL_ANSWER),
}
TOOL_NAME = "coalesce(i.tool_name, (SELECT tool_name FROM _items WHERE item_id = i.call_item_id))"
# From `_items AS i`. The score follows them.
COLUMNS = "item_id, session_id, role, digest, occurred_at, active"

_TIERS = (
    roles.CONVERSATION,
    (roles.REASONING, *roles.CALLS, roles.SUBAGENT_REPORT, roles.COMPACTION_SUMMARY),
    (roles.TOOL_OUTPUT, roles.SUBAGENT_ACTIVITY),
)
_TIER = {role: tier for tier, named in enumerate(_TIERS) for role in named}
# A text is boilerplate from this many Items on.
REPEATED = 3
# A Session's hits beyond this many wait for the other Sessions' of the same tier.
_TURN = 3


class Candidate(NamedTuple):
    item_id: int
    session_id: int
    role: str
    digest: int
    occurred_at: int | None
    active: int
    # Lower is better.
    score: float


# Each hit, with the number of other Items that it stands for.
Ranked = list[tuple[Candidate, int]]


class Found(NamedTuple):
    candidates: list[Candidate]
    # Why there may be others: "common" or "time_limit".
    cut_by: str | None = None


def item_conditions(scope: Scope) -> Conditions:
    """Conditions on `_items AS i`, apart from those on its Session."""
    where, given = Conditions(), scope.filters
    where.add(f"i.inherited != {DUPLICATE}")
    where.within("i.occurred_at", scope.span())
    if hidden := given.get("hidden_items"):  # Set by a masked search, never by a caller.
        where.add("i.item_id NOT IN (SELECT value FROM json_each(?))", str(hidden))
    names = [given["role"]] if isinstance(given.get("role"), str) else given.get("role", ())
    if named := [role for name in names for role in roles_named(name)]:
        where.add(f"i.role IN ({', '.join('?' * len(named))})", *named)
    if "tool" in given:
        where.add(f"{TOOL_NAME} = ? COLLATE NOCASE", given["tool"])
    if "model" in given:
        model = "SELECT model FROM _loops WHERE loop_id = i.loop_id"
        where.add(f"instr(lower(({model})), lower(?))", given["model"])
    if given.get("failed"):
        answered = "SELECT 1 FROM _items WHERE failed AND +call_item_id = +i.item_id"
        where.add(f"i.failed OR EXISTS ({answered})")
    return where


def roles_named(name: str) -> tuple[str, ...]:
    """A role, or all that have these parts of a name: `human`, `shell`, `agent.tool_call`."""
    name = name.strip().lower()
    named = _ROLE_GROUPS.get(name) or tuple(r for r in roles.ALL if f".{name}." in f".{r}.")
    if not named:
        raise InvalidInputError(
            f"{name!r} is no role. Give conversation, call, or all or part of one of "
            + ", ".join(roles.ALL)
        )
    return named


def ranked(candidates: list[Candidate], collapse: bool) -> Ranked:
    copies = Counter([each[2:4] for each in candidates] if collapse else ())
    tier, last = _TIER.get, len(_TIERS)
    best_first = sorted(
        (tier(c.role, last), -c.active, c.score, -(c.occurred_at or 0), -c.item_id, c)
        for c in candidates
    )
    taken: Counter[int] = Counter()
    hits: list[tuple[int, bool, int, Candidate, int]] = []
    for level, _, _, _, _, each in best_first:
        same = copies.get(each[2:4], 1)
        if same >= REPEATED:
            copies[each[2:4]] = 0
        if same:
            late = taken[each.session_id] >= _TURN
            hits.append((level, late, len(hits), each, same - 1 if same >= REPEATED else 0))
            taken[each.session_id] += 1
    return [hit[3:] for hit in sorted(hits)]
