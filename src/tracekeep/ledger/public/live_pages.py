"""The server's pages about public agents. They have no script and load nothing. No I/O."""

import time
from collections.abc import Iterable, Sequence
from urllib.parse import urlencode

from tracekeep.figures import count
from tracekeep.ledger.public.html_text import text
from tracekeep.ledger.public.live import CyclePage, PublicAgent
from tracekeep.ledger.public.page import HEAD, figures_of
from tracekeep.ledger.scoring.model import Score

_CAVEAT = (
    "This page is the server's own word. Get the log's key from someone you trust, and run "
    "<code>tracekeep verify {} --key KEY{}</code>."
)


def list_page(agents: Sequence[PublicAgent], base: str) -> str:
    """`base` is this page's own URL."""
    rows = [
        (
            _link(f"/public/{agent.agent_id}", agent.name),
            "damaged" if agent.records is None else f"{agent.records:,}",
            _figure(agent.process, agent),
            _figure(agent.brier, agent),
            _level(agent),
        )
        for agent in agents
    ]
    headers = ("Agent", "Records", "Process, of 100", "Brier score", "Anchor level")
    return _page(
        "Public agents",
        _table(headers, rows) if rows else "<p>No agent is public.</p>",
        f"<p>{_CAVEAT.format(text(base) + '/AGENT_ID', '')}</p>",
    )


def agent_page(agent: PublicAgent, score: Score | None, cycles: CyclePage, base: str) -> str:
    here = f"/public/{agent.agent_id}"
    files = ("trace.proof", "score.json", "checkpoint", "keys", "cycles")
    withheld = f", of which {agent.withheld:,} withheld for likely secrets" * bool(agent.withheld)
    rows = []
    for cycle in cycles.cycles:
        query = urlencode({"session_id": cycle.session_id})
        began = time.strftime("%Y-%m-%d %H:%M", time.gmtime(cycle.logged_at // 1000))
        name = _link(f"{here}/cycle?{query}", cycle.session_id[:100])
        rows.append((name, began, f"{cycle.records:,}", _link(f"{here}/proof?{query}", "proof")))
    older = cycles.next_cursor and _link(f"{here}?before={cycles.next_cursor}", "Older cycles")
    partial = " --partial" if agent.withheld else ""
    return _page(
        f"The Trace of {agent.name}",
        f"<p>Agent <code>{text(agent.agent_id)}</code> has {count(agent.records or 0, 'record')}"
        f"{withheld}. Anchor level: {_level(agent)}.</p>",
        f"<p>{_CAVEAT.format(text(f'{base}/{agent.agent_id}'), partial)}</p>",
        f"<p>{', '.join(_link(f'{here}/{name}', name) for name in files)}</p>",
        *(figures_of(score) if score else ()),
        "<h2>Cycles</h2>",
        _table(("Cycle", "Began (UTC)", "Records shown", ""), rows),
        f"<p>{older or ''}</p><p>{_link('/public', 'All public agents')}</p>",
    )


def _page(title: str, *parts: str) -> str:
    return "\n".join([HEAD, f"<title>{text(title)}</title>\n<h1>{text(title)}</h1>", *parts, ""])


def _figure(value: float | None, agent: PublicAgent) -> str:
    return text(value) + (" at worst" if agent.at_worst and value is not None else "")


def _level(agent: PublicAgent) -> str:
    if 0 < agent.anchored_records < (agent.records or 0):
        return f"{agent.level}, for the first {count(agent.anchored_records, 'record')}"
    return agent.level


def _link(target: str, label: str) -> str:
    return f'<a href="{text(target)}">{text(label)}</a>'


def _table(headers: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """The cells are HTML already."""
    lines = [f"<tr><th>{'</th><th>'.join(headers)}</th></tr>"]
    lines += [f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows]
    return "\n".join(["<table>", *lines, "</table>"])
