"""A transcript to read or to paste. A trace's text cannot leave its quote or its fence."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, BinaryIO

from markdown_it import MarkdownIt

from tracekeep import wording
from tracekeep.control_codes import markdown_text, plain
from tracekeep.model import roles
from tracekeep.query.reading.transcript import Item, Transcript

_FOLDED_FROM_LINES = 12
_MAY_BE_LIVE = re.compile(r"<|!\[|\]:|\]\(").search
_SAFE_LINK = re.compile(r"https?://|[^:]*$", re.IGNORECASE).match


def write(transcripts: Iterable[Transcript], out: BinaryIO) -> None:
    for transcript in transcripts:
        for each in transcript.family():
            out.writelines(f"{block}\n\n".encode() for block in _blocks(each))


def _blocks(transcript: Transcript) -> Iterator[str]:
    yield f"# {markdown_text(wording.title(transcript.session))}"
    yield "\n".join(
        f"- **{name}:** {markdown_text(value)}" for name, value in wording.facts(transcript).items()
    )
    for section in transcript.sections:
        if loop := section.loop:
            yield f"## Loop {loop.position}"
            facts = [wording.outcome(loop), *wording.loop_times(loop), *wording.loop_facts(loop)]
            yield markdown_text(" · ".join(facts))
        for item in section.items:
            if not transcript.is_paired(item):
                for each in (item, *transcript.outputs.get(item.item_id, ())):
                    yield from _item(each)


def _item(item: Item) -> Iterator[str]:
    records = " ".join(f"`#{record_id}`" for record_id in item.record_ids)
    notes = "".join(f" · {markdown_text(note)}" for note in wording.notes(item))
    yield f"**{markdown_text(wording.label(item))}**{notes} {records}"
    text = plain(item.text or "").strip("\n")
    if not text:
        return
    if wording.is_prose(item) and _is_harmless(text):
        yield "\n".join(f"> {line}" if line else ">" for line in text.split("\n"))
        return
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    block = f"{fence}{'sh' if item.role == roles.SHELL_CALL else 'text'}\n{text}\n{fence}"
    lines = text.count("\n") + 1
    if lines < _FOLDED_FROM_LINES or wording.is_prose(item) or item.is_call:
        yield block
    else:
        yield f"<details><summary>{lines:,} lines</summary>\n\n{block}\n\n</details>"


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable("table")
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    return parser


def _is_harmless(text: str) -> bool:
    """Whether it has no HTML, image, odd link, or definition that other messages could use."""
    if not _MAY_BE_LIVE(text):
        return True
    if len(text) > wording.LONGEST_PROSE:
        return False
    definitions: dict[str, Any] = {}
    # As it will stand: the `>` of a quote changes what a tab indents.
    blocks = _parser().parse("> " + text.replace("\n", "\n> "), definitions)
    tokens = [token for block in blocks for token in (block, *(block.children or ()))]
    return not definitions.get("references") and not any(
        token.type in ("html_block", "html_inline", "image")
        or token.level >= _parser().options["maxNesting"] - 1
        or not _SAFE_LINK(str(token.attrs.get("href", "")))
        for token in tokens
    )
