"""An Item's short id, such as `i12.345`: its Session's number, and its place in that Session.

No runtime's ids look like that, and no shell gives its characters a meaning.
"""

import re

from tracekeep.errors import InvalidInputError
from tracekeep.model.ids import STRIDE

_SHORT = r"[iI]([0-9]{1,10})\.([0-9]{1,8})"


def item_ref(item_id: int) -> str:
    return f"i{item_id // STRIDE}.{item_id % STRIDE}"


def id_in_ref(text: str) -> int | None:
    """The `item_id` that a short id stands for. None for any other text."""
    found = re.fullmatch(_SHORT, text.strip())
    return int(found[1]) * STRIDE + int(found[2]) if found else None


def id_in_digits(text: str) -> int | None:
    """The same for an `item_id` that is written out."""
    is_number = text.isdecimal() and len(text) < 19
    return int(text) if is_number and int(text) >= STRIDE else None


def item_id_of(given: int | str) -> int:
    """From either form."""
    if isinstance(given, int):
        return given
    if (found := id_in_ref(given) or id_in_digits(given)) is None:
        raise InvalidInputError(
            f"{given[:80]} is no Item's id, such as the i12.345 that `search` prints. A #number is "
            "a Record, for `tracekeep record`."
        )
    return found
