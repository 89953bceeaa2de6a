"""An answer of blame for others: as Markdown for a pull request, and as an Agent Trace record."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote
from uuid import uuid4

from tracekeep.control_codes import plain
from tracekeep.figures import cost, count
from tracekeep.query.blame.results import Blame, LineRun
from tracekeep.wording import shortened, traced_share

_MOST_REQUESTS = 5
_MOST_ROWS = 50
_LONGEST_MODEL_ID = 250
_PROVIDERS = {"claude": "anthropic", "gpt": "openai", "gemini": "google"}


def as_markdown(blame: Blame) -> str:
    """Mask the answer first, by asking a masked `History`."""
    return "\n".join(_markdown(blame)) + "\n"


def _markdown(blame: Blame) -> Iterator[str]:
    yield f"### Agent sessions behind {_code(blame.target)}\n"
    yield f"{traced_share(blame)} Lines without evidence are unknown, and may be anyone's."
    if sessions := blame.sessions[:_MOST_ROWS]:
        yield "\n| Session | Model | Lines | Evidence | Cost |\n|---|---|---:|---|---:|"
        for each in sessions:
            name = _cell(f"{each.runtime} {each.short_id}")
            models, evidence = _cell(", ".join(each.models)), f"{each.rule}, {each.strength}"
            yield f"| {name} | {models} | {each.lines:,} | {evidence} | {cost(each.cost_usd)} |"
        costs = [each.cost_usd for each in blame.sessions]
        total = cost(sum(filter(None, costs)) if any(costs) else None, costs.count(None))
        yield f"\nCost of the {count(len(costs), 'whole Session')}, at list prices: {total}."
    for each in (each for each in sessions if each.requests):
        yield f"\nRequests in {_code(each.short_id)}:\n"
        yield from (f"- {_code(shortened(text, 200))}" for text in each.requests[:_MOST_REQUESTS])
        if each.requests[_MOST_REQUESTS:]:
            yield f"- and {len(each.requests) - _MOST_REQUESTS:,} more"
    if blame.commits[1:]:
        names = {each.session: each.short_id for each in blame.sessions}
        yield "\n| Commit | Subject | Lines traced | Sessions |\n|---|---|---:|---|"
        for commit in blame.commits[-_MOST_ROWS:]:
            by = _cell(", ".join(names[each] for each in commit.sessions)) or "unknown"
            traced, subject = (
                f"{commit.traced:,} of {commit.lines:,}",
                shortened(commit.subject, 80),
            )
            yield f"| {commit.commit[:10]} | {_cell(subject)} | {traced} | {by} |"
    if max(len(blame.commits), len(blame.sessions)) > _MOST_ROWS:
        yield f"\nEach table shows at most {_MOST_ROWS} rows."
    yield from (f"\n{note}" for note in blame.notes)


def _code(text: str) -> str:
    """In a code span, text can neither link, mention a person nor close an issue."""
    text = " ".join(plain(text).replace("`", "'").split())
    return f"`{text}`" if text else ""


def _cell(text: str) -> str:
    return _code(text.replace("|", "¦"))


def as_agent_trace(blame: Blame) -> dict[str, Any]:
    """A record of Agent Trace 0.1.0. Lines without evidence have the contributor "unknown"."""
    from importlib.metadata import version

    files: dict[str, dict[object, dict[str, Any]]] = {}
    for run in blame.runs:
        conversations = files.setdefault(run.file, {})
        found = conversations.setdefault((run.session, run.model), _conversation(run))
        if found["ranges"] and found["ranges"][-1]["end_line"] == run.first - 1:
            found["ranges"][-1]["end_line"] = run.last
        else:
            found["ranges"].append({"start_line": run.first, "end_line": run.last})
    return {
        "version": "0.1.0",
        "id": str(uuid4()),
        "timestamp": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        **({"vcs": {"type": "git", "revision": blame.revision}} if blame.revision else {}),
        "tool": {"name": "tracekeep", "version": version("tracekeep")},
        "files": [{"path": path, "conversations": [*of.values()]} for path, of in files.items()],
    }


def _conversation(run: LineRun) -> dict[str, Any]:
    if run.session is None:
        return {"contributor": {"type": "unknown"}, "ranges": []}
    contributor = {"type": "ai"}
    if model := run.model:
        provider = _PROVIDERS.get(model.partition("-")[0], run.provider)
        named = f"{provider}/{model}" if provider and "/" not in model else model
        contributor["model_id"] = named[:_LONGEST_MODEL_ID]
    url = f"tracekeep:session/{quote(run.runtime or '', safe='')}/{quote(run.session, safe='')}"
    return {"url": url, "contributor": contributor, "ranges": []}
