"""Whether the index's costs are at the user's own prices."""

from pathlib import Path
from typing import NamedTuple

import apsw

from tracekeep.errors import InvalidInputError
from tracekeep.folder import PRICES_FILE


class PriceState(NamedTuple):
    # Whether the file has changed since the calls were priced.
    changed: bool
    # Why the file is not used.
    problem: str | None = None


def read_price_state(folder: Path, db: apsw.Connection) -> PriceState:
    applied = db.execute("SELECT own_prices FROM _progress").get
    if not (folder / PRICES_FILE).exists():
        return PriceState(applied is not None)
    from tracekeep.index.pricing.own import read_own_prices

    try:
        return PriceState(applied != read_own_prices(folder).digest())
    except InvalidInputError as error:
        return PriceState(applied is not None, str(error))
