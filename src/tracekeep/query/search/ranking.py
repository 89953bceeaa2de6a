"""The order of hits: conversation before noise, repeats once, and no Session taking the page."""

from collections import Counter

from tracekeep.model import roles
from tracekeep.query.search.candidates import Candidate

# Each hit, with the number of other Items that it stands for.
Ranked = list[tuple[Candidate, int]]

_TIERS = (
    roles.CONVERSATION,
    (roles.REASONING, *roles.CALLS, roles.SUBAGENT_REPORT, roles.COMPACTION_SUMMARY),
    (roles.TOOL_OUTPUT, roles.SUBAGENT_ACTIVITY),
)
_TIER = {role: tier for tier, named in enumerate(_TIERS) for role in named}
# A text is boilerplate from this many Items on.
_REPEATED = 3
# A Session's hits beyond this many wait for the other Sessions' of the same tier.
_TURN = 3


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
        if same >= _REPEATED:
            copies[each[2:4]] = 0
        if same:
            late = taken[each.session_id] >= _TURN
            hits.append((level, late, len(hits), each, same - 1 if same >= _REPEATED else 0))
            taken[each.session_id] += 1
    return [hit[3:] for hit in sorted(hits)]
