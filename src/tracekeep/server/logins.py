"""Finding the owner of an API key. Nothing is cached, so a rotated key stops working at once."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from tracekeep.ledger.accounts.owners import Owners
from tracekeep.ledger.storage.store import OwnerRow


class Logins:
    """In an embedded store: one indexed read that never waits, quicker than a trip to a thread."""

    def __init__(self, owners: Owners) -> None:
        self._owners = owners

    async def owner(self, api_key: str) -> OwnerRow:
        return self._owners.authenticate(api_key)

    def close(self) -> None:
        pass


class SharedLogins(Logins):
    """Across a network: requests with one key share a lookup that begins after they all came."""

    def __init__(self, owners: Owners) -> None:
        super().__init__(owners)
        self._threads = ThreadPoolExecutor(4, "ledger-login")
        self._next: dict[str, asyncio.Task[OwnerRow]] = {}

    async def owner(self, api_key: str) -> OwnerRow:
        if api_key not in self._next:
            self._next[api_key] = asyncio.create_task(self._look_up(api_key))
        return await asyncio.shield(self._next[api_key])

    def close(self) -> None:
        self._threads.shutdown()

    async def _look_up(self, api_key: str) -> OwnerRow:
        await asyncio.sleep(0)  # For the requests that have already reached their sockets.
        del self._next[api_key]
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, self._owners.authenticate, api_key)
