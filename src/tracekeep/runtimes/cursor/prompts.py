"""Telling what a person typed from what Cursor wraps around it, or sends in their name."""

import re
from typing import NamedTuple

from tracekeep.model.text import wordset

_AROUND = wordset("""
    timestamp user_info git_status rules agent_skills agent_transcripts additional_data
    attached_files code_selection image_files open_and_recently_viewed_files external_links
    cursor_commands manually_attached_skills system_reminder system_notification dynamic_tools
    project_layout
""")
_TAG = re.compile(r"\s*<(\w+)>").match
_COMMAND = re.compile(r"--- Cursor Command: ([^\n]{1,200}?)(?:\.md)? ---$", re.M)
# How Cursor prompts the agent when a task in the background has ended.
_FOLLOW_UPS = (
    "Briefly inform the user about the task result",
    "Perform any necessary follow-up actions",
)


class Prompt(NamedTuple):
    typed: str
    # What Cursor says to set the agent going, if no person did.
    notice: str
    around: str


def split_prompt(text: str) -> Prompt:
    start = 0
    # An attached file can hold the query's own tags, so known wrappers are passed over first.
    while (tag := _TAG(text, start)) and tag[1] in _AROUND:
        if (end := text.find(f"</{tag[1]}>", tag.end())) < 0:
            break
        start = end + len(f"</{tag[1]}>")
    around, typed = text[:start], text[start:]
    before, opened, rest = typed.partition("<user_query>")
    query, closed, after = rest.rpartition("</user_query>")
    if closed or (opened and not before.strip()):
        around, typed = (around + before + after, query) if closed else (around, rest)
    if command := _COMMAND.search(typed):  # Older releases add the command's text to the query.
        typed, around = typed[: command.start()], around + typed[command.start() :]
    typed = typed.strip() or " ".join(f"/{name}" for name in _COMMAND.findall(around))
    if typed.startswith(_FOLLOW_UPS):
        return Prompt("", typed, around)
    if not typed and "<system_notification>" in around:
        return Prompt("", around.strip(), "")
    return Prompt(typed, "", around)
