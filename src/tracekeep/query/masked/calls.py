"""Masking a call's arguments and shell structure, which repeat its text in pieces."""

from typing import Any

import msgspec

from tracekeep.model.numbers import passing_number
from tracekeep.secrets import Finding, find, find_in_record, mask_json
from tracekeep.secrets.detection import MARK
from tracekeep.secrets.masking import mask_known


def mask_detail(detail: str, text: str, known: dict[str, str]) -> str:
    """`text` is the call's exact text, where a secret has the context that gives it away."""
    whole = f"{{{detail}}}"
    found = [*((text, each) for each in find(text)), *find_in_record(whole.encode())]
    if not found and mask_known(detail, known) == detail:
        return detail
    members = msgspec.json.Decoder(float_hook=passing_number).decode(mask_json(whole))
    fragments = members.pop("shell_fragments", None)
    marks = _marks(found) | known
    members = _replaced(members, marks)
    if fragments:
        members["shell_fragments"] = [_parsed_anew(each, marks) for each in fragments]
    return mask_json(msgspec.json.encode(members).decode())[1:-1]


def _marks(found: list[tuple[str, Finding]]) -> dict[str, str]:
    marks = {text[start:end]: MARK.format(rule) for text, (rule, start, end) in found}
    return {secret: marks[secret] for secret in sorted(marks, key=len, reverse=True)}


def _replaced(value: Any, marks: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {name: _replaced(member, marks) for name, member in value.items()}
    if isinstance(value, list):
        return [_replaced(member, marks) for member in value]
    if isinstance(value, str):
        for secret, mark in marks.items():
            value = value.replace(secret, mark)
    return value


def _parsed_anew(fragment: dict[str, Any], marks: dict[str, str]) -> Any:
    """Words are unquoted and split, so only those of the masked script are surely clean."""
    from tracekeep.runtimes import shell

    script = _replaced(fragment["text"]["value"], marks)
    return (shell.parse if fragment["statements"] else shell.unparsed)(script)[0]
