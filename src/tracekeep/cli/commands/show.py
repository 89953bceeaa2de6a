"""`show`."""

from collections.abc import Iterator
from typing import Any

import click

from tracekeep import wording
from tracekeep.api import Item, LeftOut, Loop, Outline, Relative, Section, Session, Transcript
from tracekeep.cli.fresh import fresh_history
from tracekeep.cli.options import data_option, item_option, json_option, number_option
from tracekeep.cli.output import escape_controls, print_json, print_paged, print_result
from tracekeep.figures import clipped, count
from tracekeep.model import roles
from tracekeep.model.item_refs import id_in_digits, id_in_ref

# Lines shown of what is not conversation, and characters shown of a line.
_SHORT_LINES = 8
_SHORT_WIDTH = 200
_MOST_RELATIVES = 10
_FOLDED = (roles.INSTRUCTIONS, roles.CONTEXT, roles.STATE)
_COLOURS = {
    **dict.fromkeys((roles.REQUEST, roles.STEERING), "green"),
    **dict.fromkeys((roles.COMMENTARY, roles.FINAL_ANSWER), "cyan"),
    **dict.fromkeys(roles.CALLS, "yellow"),
    roles.REASONING: "magenta",
    roles.TOOL_OUTPUT: "white",
}


@click.command("show")
@click.argument("session")
@click.option(
    "--loop",
    "--loops",
    "loops",
    metavar="LOOPS",
    help="Only these: 0 is the first; or 2-5, 7- or last.",
)
@item_option("--around", "Only this Item, whole, and its context.")
@number_option("-C --context", "N", "Items on each side of it. Default: 5.", default=5)
@click.option("--brief", is_flag=True, help="A masked hand-off for a new agent, in 2,000 tokens.")
@click.option("--outline", is_flag=True, help="Only its requests, a line for each.")
@click.option("--tree", is_flag=True, help="Go on into its subagents and forks.")
@number_option(
    "--budget", "TOKENS", "Fit about this many tokens, and say what was left out.", least=300
)
@click.option("--full", is_flag=True, help="Show all text, the runtime's instructions included.")
@json_option
@data_option
def show_command(
    session: str, full: bool, brief: bool, outline: bool, as_json: bool, **choice: Any
) -> None:
    """Read a Session, Loop by Loop.

    SESSION is its id, the start of it, or `last`. A hit's id, such as i12.345, shows that Item in
    its context. A Loop is one run of the agent, and an Item one message, call or output.
    Each #number is a Record: a raw line, for `tracekeep record`.
    """
    if choice["loops"] is not None and choice["around"] is not None:
        raise click.UsageError("choose --loop or --around")
    if (brief or outline) and (full or choice["tree"] or choice["around"]):
        raise click.UsageError("--brief and --outline take no --full, --tree or --around")
    if brief and (outline or choice["loops"] is not None):
        raise click.UsageError("--brief takes no --outline or --loop")
    kept = fresh_history(may_sync=not as_json)
    if brief:
        found = kept.brief(session, **({"budget": choice["budget"]} if choice["budget"] else {}))
        print_result(found, as_json, lambda each: click.echo(each.markdown()))
    elif outline:
        listed = kept.outline(session, loops=choice["loops"], budget=choice["budget"])
        print_result(listed, as_json, _print_outline)
    elif as_json:
        print_json(kept.show(session, **choice))
    else:
        transcript, tight = kept.show(session, **choice), choice["budget"] is not None
        focus = choice["around"] or id_in_ref(session) or id_in_digits(session)
        print_paged("\n".join(transcript_lines(transcript, full or tight, focus, tight)))


def _print_outline(outline: Outline) -> None:
    session = outline.session
    lines = [f"{session.runtime} Session {session.short_id}: {count(session.loops, 'Loop')}"]
    lines += wording.outline_lines(outline)
    if outline.left_out:
        how = f"--loop {outline.next_loop}-" if outline.next_loop else "a larger --budget"
        lines.append(f"{outline.left_out:,} more; go on with {how}")
    print_paged(escape_controls("\n".join(lines)))


def transcript_lines(
    transcript: Transcript, full: bool, focus: int | None = None, tight: bool = False
) -> Iterator[str]:
    """If `tight`, it was fitted to a budget, which has no room for a list of relatives."""
    yield from _heading(transcript.session)
    # An agent chose to record each step of a cycle, and what it observed counts as context.
    full = full or transcript.session.is_cycle
    relatives = transcript.relatives
    listed = [] if tight else relatives[: None if transcript.branches else _MOST_RELATIVES]
    for each in listed:
        yield escape_controls(f"{'  ' * min(each.depth - 1, 20)}└ {_relative(each)}")
    if len(listed) < len(relatives):
        yield f"Subagents and forks not listed here: {len(relatives) - len(listed):,}"
    yield from _section_lines(transcript.sections, full, focus, tight)
    for branch in transcript.branches:
        indent = "" if tight else click.style("│ " * min(branch.depth, 8), dim=True)
        title = f"{_relative(branch)} (of {branch.parent})"
        yield f"\n{indent}{click.style(escape_controls(title), bold=True)}"
        for line in _section_lines(branch.sections, full, None, tight):
            yield indent + line.replace("\n", f"\n{indent}")
    if transcript.left_out:
        yield "\n" + click.style(_left_out(transcript.left_out), fg="yellow")


def _relative(each: Relative) -> str:
    about = wording.about(each.session).removeprefix(f"{each.relation}: ")
    return f"{each.relation} {each.session.short_id}  {about[:60]}"


def _left_out(left_out: LeftOut) -> str:
    parts = [f"{number:,} {role}" for role, number in left_out.items.items()]
    if len(parts) > 6:
        parts = [count(sum(left_out.items.values()), "Item")]
    if left_out.loops:
        parts.append(count(left_out.loops, "whole Loop"))
    if left_out.shortened:
        parts.append(f"the middle of {count(left_out.shortened, 'Item')}")
    advice = "See --loop, --outline and --brief."
    return f"Left out, about {left_out.tokens:,} tokens: {', '.join(parts)}. {advice}"


def _section_lines(
    sections: list[Section], full: bool, focus: int | None, tight: bool
) -> Iterator[str]:
    for section in sections:
        if section.loop is not None:
            title = _loop_title(section.loop, tight)
            yield "\n" + click.style(escape_controls(title), bold=True)
        folded = {i.item_id for i in section.items if i.role in _FOLDED and not full} - {focus}
        if folded:
            yield click.style(
                f"({count(len(folded), 'Item')} of runtime context; --full shows all)", dim=True
            )
        for item in section.items:
            if item.item_id == focus:
                yield click.style("▼ this Item", bold=True, fg="yellow")
            if item.item_id not in folded:
                yield from _item_lines(item, section.loop, full or item.item_id == focus)


def _heading(session: Session) -> Iterator[str]:
    yield click.style(escape_controls(f"{session.runtime} Session {session.native_id}"), bold=True)
    facts = {
        "Name" if session.name else "Title": session.name
        or (session.title and wording.title(session)),
        "Folder": session.working_directory,
        **wording.work_facts(session),
        "Began": wording.local_time(session.created_at),
        **wording.parents(session),
        "Files": "gone; this is from the archive" if session.missing else None,
    }
    yield from (escape_controls(f"{name}: {value}") for name, value in facts.items() if value)


def _loop_title(loop: Loop, tight: bool) -> str:
    facts = [wording.local_time(loop.started_at), wording.outcome(loop), *wording.loop_facts(loop)]
    facts = wording.loop_warnings(loop) if tight else facts
    return " · ".join(filter(None, [f"── Loop {loop.position}", *facts]))


def _item_lines(item: Item, loop: Loop | None, full: bool) -> Iterator[str]:
    subjects = [item.tool_name if item.role == roles.TOOL_CALL else None, item.other_session]
    notes = [*subjects, *wording.notes(item, under=loop), wording.tokens_cut(item)]
    title = escape_controls(", ".join(filter(None, [wording.role_label(item.role), *notes])))
    records = " ".join(f"#{record_id}" for record_id in item.record_ids)
    colour = "red" if item.failed else _COLOURS.get(item.role, "blue")
    yield f"{click.style(title, fg=colour)} {click.style(records, dim=True)}"
    lines = escape_controls(item.text or "").strip("\n").splitlines()
    if not full and item.role not in roles.CONVERSATION:
        left_out = len(lines) - _SHORT_LINES
        lines = [clipped(line, _SHORT_WIDTH) for line in lines[:_SHORT_LINES]]
        if left_out > 0:
            lines.append(click.style(f"… {count(left_out, 'more line')}", dim=True))
    yield from (f"  {line}" for line in lines)
