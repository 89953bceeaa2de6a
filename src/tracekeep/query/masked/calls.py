"""Masking a call's arguments and shell structure, which repeat its text in pieces."""

from typing import Any

import msgspec

from tracekeep.model.numbers import passing_number
from tracekeep.secrets.known import KnownSecrets
from tracekeep.secrets.masking import mask, mask_json

_FRAGMENTS = "shell_fragments"
_decode = msgspec.json.Decoder(float_hook=passing_number).decode


def mask_detail(detail: str, known: KnownSecrets) -> str:
    """Given and returned as the members of a JSON object, without its braces."""
    if not known.may_be_in(detail):
        return detail
    members: dict[str, Any] = {}
    for name, raw in msgspec.json.decode(f"{{{detail}}}", type=dict[str, msgspec.Raw]).items():
        if name == _FRAGMENTS:
            members[name] = [_masked_fragment(each, known) for each in msgspec.json.decode(raw)]
        else:
            members[name] = msgspec.Raw(mask_json(bytes(raw).decode(), known.find))
    return msgspec.json.encode(members).decode()[1:-1]


def mask_arguments(arguments: Any, known: KnownSecrets) -> Any:
    if known and known.may_be_in(text := msgspec.json.encode(arguments).decode()):
        return _decode(mask_json(text, known.find))
    return arguments


def _masked_fragment(fragment: dict[str, Any], known: KnownSecrets) -> Any:
    """Words are unquoted and split, so only those of the masked script are surely clean."""
    from tracekeep.runtimes import shell

    script = fragment["text"]["value"]
    if (masked := mask(script, known.find)) == script:
        return fragment
    return (shell.parse if fragment["statements"] else shell.unparsed)(masked)[0]
