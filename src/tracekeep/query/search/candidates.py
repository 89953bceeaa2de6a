"""Which Items a search may return, and what it reads of each before it ranks them."""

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


class Candidate(NamedTuple):
    item_id: int
    session_id: int
    role: str
    digest: int
    occurred_at: int | None
    active: int
    # Lower is better.
    score: float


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
