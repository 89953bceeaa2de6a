"""The one way out for a masked answer: each field is shown as `fields.py` classes it."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from functools import cache, wraps
from operator import attrgetter
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Struct

from tracekeep.errors import TracekeepError
from tracekeep.model.numbers import exact_number
from tracekeep.query.masked.fields import RESULTS, Treatment, fields_of
from tracekeep.secrets.detection import MARK
from tracekeep.secrets.known import NOTHING, KnownSecrets
from tracekeep.secrets.masking import mask, mask_json

T = TypeVar("T")
# Given a kind of owner and the values that name one, its secrets.
Owners = Callable[..., KnownSecrets]

DENIED = MARK.format("unclassified")
_WITHOUT_TEXT = frozenset((int, float, bool, type(None), Ellipsis))
_encode = msgspec.json.Encoder(decimal_format="number").encode
_decode = msgspec.json.Decoder(float_hook=exact_number).decode


def shown(answer: T, owners: Owners = lambda *_owner: NOTHING, question: str = "") -> T:
    """The answer itself is left as it is. An owner is looked up only to mask something."""
    masked: T = _walk(answer, RESULTS.get(question), owners, lambda: NOTHING)
    return masked


def mask_error(error: Exception, known: KnownSecrets = NOTHING) -> None:
    def masked(value: Any) -> Any:
        return mask(value, known.find_any) if isinstance(value, str) else value

    error.args = tuple(map(masked, error.args))
    vars(error).update({name: masked(value) for name, value in vars(error).items()})


def _walk(
    value: Any, how: Treatment | None, owners: Owners, known: Callable[[], KnownSecrets]
) -> Any:
    kind: type = type(value)
    if kind in _WITHOUT_TEXT:
        return value
    if _has_fields(kind):
        return _with_fields(value, how is Treatment.REPORT, owners, known)
    if how is Treatment.VALUE:
        return _masked_value(value, known())
    if kind in (list, tuple):
        return kind([_walk(each, how, owners, known) for each in value])
    if kind is dict:
        return {
            _walk(key, how, owners, known): _walk(each, how, owners, known)
            for key, each in value.items()
            if how is not None or type(key) is int
        }
    if how is Treatment.PLAIN:
        return value
    if isinstance(value, str) and how is not None:
        if how is Treatment.JSON:
            return mask_json(value, known().find_any)
        return known().mask_name(value)
    return DENIED if isinstance(value, str) else b"" if isinstance(value, bytes) else None


def _masked_value(value: Any, known: KnownSecrets) -> Any:
    text = _encode(value).decode()
    return value if (masked := mask_json(text, known.find_any)) == text else _decode(masked)


def _with_fields(
    value: Any, in_report: bool, owners: Owners, known: Callable[[], KnownSecrets]
) -> Any:
    kind: type = type(value)
    if not (plan := _plan(kind, in_report)):
        return value
    if owner := fields_of(kind).owner:
        found: list[KnownSecrets] = []

        def known() -> KnownSecrets:
            if not found:
                found.append(owners(owner[0], *(attrgetter(name)(value) for name in owner[1:])))
            return found[0]

    changes = {name: _walk(getattr(value, name), how, owners, known) for name, how in plan}
    if isinstance(value, Struct):
        return msgspec.structs.replace(value, **changes)
    return value._replace(**changes)


@cache
def _plan(kind: type, in_report: bool) -> list[tuple[str, Treatment | None]]:
    """The fields that may have to change."""
    plan = []
    for name, hint in get_type_hints(kind).items():
        how = Treatment.REPORT if in_report else fields_of(kind).treatments.get(name)
        held = set(types_in(hint)) - _WITHOUT_TEXT
        if held and (how is not Treatment.PLAIN or any(map(_has_fields, held))):
            plan.append((name, how))
    return plan


def types_in(hint: Any) -> Iterator[Any]:
    """What an annotation's unions and containers come down to."""
    if get_origin(hint) is None:
        yield hint
    for argument in get_args(hint):
        yield from types_in(argument)


@cache
def _has_fields(kind: Any) -> bool:
    return hasattr(kind, "__struct_fields__") or hasattr(kind, "_fields")


def guard(
    asked: object,
    owners: Callable[[], AbstractContextManager[Owners]],
    but: Collection[str],
) -> None:
    """Replace each public method, also those of subclasses, by one that masks what it gives."""

    def guarded(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def ask(*arguments: Any, **options: Any) -> Any:
            try:
                answer = method(*arguments, **options)
                with owners() as owner:
                    return shown(answer, owner, name)
            except TracekeepError as error:
                # By the rules alone: it may quote an argument, and must not confirm a guess.
                mask_error(error)
                raise

        return ask

    for name in dir(type(asked)):
        if not name.startswith("_") and name not in but and callable(getattr(type(asked), name)):
            setattr(asked, name, guarded(name, getattr(asked, name)))
