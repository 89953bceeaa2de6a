"""Loading the rules for secrets in the background, so that no `@tool` call has to wait for them."""

import os
import threading
from contextlib import suppress


class RuleLoader:
    """Starts once there is both a tool and a cycle, so that an import alone starts no thread."""

    def __init__(self) -> None:
        self._has_tool = self._has_cycle = False
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    def note_tool(self) -> None:
        self._has_tool = True
        self._start()

    def note_cycle(self) -> None:
        self._has_cycle = True
        self._start()

    @property
    def is_loaded(self) -> bool:
        return self._thread is not None and not self._thread.is_alive()

    def wait(self) -> None:
        """Call this before a scan, which would otherwise load the rules a second time."""
        if self._thread:
            self._thread.join()

    def _start(self) -> None:
        if self._thread or not (self._has_tool and self._has_cycle):
            return
        with self._lock, suppress(RuntimeError):  # With no thread, the first scan loads them.
            if not self._thread:
                # Not a daemon: ending the interpreter under native code can crash it.
                thread = threading.Thread(target=_load, name="tracekeep rules", daemon=False)
                thread.start()
                self._thread = thread


def _load() -> None:
    with suppress(Exception):  # The first scan meets the same error, and reports it.
        from tracekeep.ledger.records.screening import masked, secrets_in
        from tracekeep.secrets.known import KnownSecrets

        # All the way through, since each stage prepares something when it is first used.
        sample = b'{"password": "%s"}' % os.urandom(12).hex().encode()
        masked(sample, KnownSecrets(secrets_in([sample])))


rule_loader = RuleLoader()
if hasattr(os, "register_at_fork"):  # A child would inherit locks that nothing releases.
    os.register_at_fork(before=rule_loader.wait)
