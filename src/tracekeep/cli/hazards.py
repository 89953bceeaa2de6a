"""The waste and risk of `stats`, in a terminal."""

import click

from tracekeep import wording
from tracekeep.api import Risk, RiskyCall, Waste
from tracekeep.cli import phrases
from tracekeep.cli.output import echo, print_table
from tracekeep.figures import cost, count
from tracekeep.model.item_refs import item_ref


def print_waste(kinds: list[Waste]) -> None:
    for waste in kinds:
        if not waste.count:
            continue
        spent = cost(waste.cost_usd, waste.unpriced)
        _heading(
            f"Waste, {_words(waste.kind)}: {spent}, {count(waste.count, 'time')} in "
            f"{count(waste.total_sessions, 'Session')}"
        )
        echo(f"Estimated as {waste.estimate}.")
        rows = [
            [cost(s.cost_usd, s.unpriced), f"{s.count:,}", s.short_id, _short(s.title)]
            for s in waste.sessions
        ]
        print_table(["Cost", "Times", "Session", "About"], rows, right=(0, 1))


def print_risk(risk: Risk) -> None:
    if risk.calls:
        kinds = ", ".join(f"{_words(kind)} {n:,}" for kind, n in risk.counts.items() if n)
        _heading(f"Risk, {count(risk.total_calls, 'call')}: {kinds}")
        rows = [
            [
                wording.local_time(c.occurred_at),
                c.short_id,
                item_ref(c.item_id),
                _kinds(c),
                c.command,
            ]
            for c in risk.calls
        ]
        print_table(["When", "Session", "Item", "Risk", "Command"], rows)
        show = f"show {item_ref(risk.calls[0].item_id)}"
        echo(f"To read one: {phrases.command(show)}")
    if risk.permissions_off:
        _heading(f"Risk, permissions off: {count(risk.total_permissions_off, 'Session')}")
        rows = [
            [wording.local_time(s.last_active_at), s.short_id, s.permission_mode, _short(s.title)]
            for s in risk.permissions_off
        ]
        print_table(["Last active", "Session", "Mode", "About"], rows)


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _words(kind: str) -> str:
    return kind.replace("_", " ")


def _short(title: str | None) -> str:
    return wording.shortened(title or "", 100)


def _kinds(call: RiskyCall) -> str:
    ending = " (refused)" if call.refused else " (failed)" if call.failed else ""
    return ", ".join(map(_words, call.kinds)) + ending
