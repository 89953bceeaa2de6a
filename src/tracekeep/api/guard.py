"""Sending every answer of an object through masking, so that no method can forget to."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any

from tracekeep.errors import TracekeepError
from tracekeep.query.masked.results import Owners, mask_error, shown


def guard(
    asked: object,
    owners: Callable[[], AbstractContextManager[Owners]],
    but: Collection[str] = (),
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
