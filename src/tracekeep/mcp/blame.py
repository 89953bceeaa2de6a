"""An answer of blame, as few lines for a model."""

from collections import defaultdict
from collections.abc import Iterator

from tracekeep import wording
from tracekeep.api import Blame, LineRun
from tracekeep.mcp.replies import Reply, fitting
from tracekeep.model.item_refs import item_ref

_MOST_EDITS = 20
_MOST_SPANS = 12
_TEXT_LENGTH = 240


def blame_reply(blame: Blame) -> Reply:
    edits = defaultdict[int, list[LineRun]](list)
    for run in blame.runs:
        if run.item_id is not None:
            edits[run.item_id].append(run)
    largest = sorted(edits, key=lambda item: -sum(run.lines for run in edits[item]))[:_MOST_EDITS]
    shown = {item_id: runs for item_id, runs in edits.items() if item_id in largest}
    lines = _session_lines(blame) if blame.commits else _edit_lines(shown)
    advice = [wording.traced_share(blame), *blame.notes]
    if blame.traced < blame.lines:
        advice.append("The rest is unknown, which does not mean that a person wrote it.")
    if len(shown) < len(edits) and not blame.commits:
        advice.append(f"Only the {len(shown)} largest of {len(edits)} edits: ask for fewer lines.")
    if blame.sessions:
        advice.append("Open an edit with read(around=ID).")
    return Reply("\n".join(fitting(lines)), " ".join(advice))


def _edit_lines(edits: dict[int, list[LineRun]]) -> Iterator[str]:
    said = set[str]()
    for item_id, runs in edits.items():
        run, more = runs[0], "…" if runs[_MOST_SPANS:] else ""
        spans = ",".join(f"{each.first}-{each.last}" for each in runs[:_MOST_SPANS])
        facts = (run.model, wording.local_time(run.occurred_at), f"{run.rule}, {run.strength}")
        head = (f"lines {spans}{more}", f"session={run.short_id}", item_ref(item_id))
        yield " | ".join(filter(None, (*head, *facts)))
        texts = {"asked": run.request, "steered": run.steering, "said": run.explanation}
        for label, text in texts.items():
            if text:
                shown = "as above" if text in said else wording.shortened(text, _TEXT_LENGTH)
                said.add(text)
                yield f"  {label}: {shown}"


def _session_lines(blame: Blame) -> Iterator[str]:
    for each in blame.sessions:
        lines, last = f"+{each.lines} -{each.lines_removed}", item_ref(each.item_ids[-1])
        yield f"session={each.short_id} | {lines} | {each.rule}, {each.strength} | {last}"
        yield from (f"  asked: {wording.shortened(t, _TEXT_LENGTH)}" for t in each.requests[:3])
