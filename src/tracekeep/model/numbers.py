"""Reading numbers in JSON without losing a digit."""

from typing import TYPE_CHECKING

from msgspec import Raw

if TYPE_CHECKING:
    from decimal import Decimal


def exact_number(text: str) -> "float | Decimal":
    """A float, unless that would be written back as another number."""
    number = float(text)
    if (written := repr(number)) == text:
        return number
    from decimal import Decimal, InvalidOperation

    try:
        exact = Decimal(text)
    except InvalidOperation:  # An exponent of over 18 digits.
        return number
    return number if Decimal(written) == exact else exact


def passing_number(text: str) -> float | Raw:
    """The same for a value that is only written out again, by whichever encoder."""
    number = exact_number(text)
    return number if isinstance(number, float) else Raw(text.encode())
