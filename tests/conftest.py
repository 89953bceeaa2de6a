import os
import sys

import pytest
from click.testing import CliRunner
from hypothesis import settings
from support.invariants import check_invariants

from tracekeep import History
from tracekeep.cli.main import main
from tracekeep.runtimes.registry import runtimes

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """Drop what could lead to real history or a real service, before any fixture runs."""
    of_runtimes = {name for runtime in runtimes().values() for name in runtime.variables()}
    for name in list(os.environ):
        if name in of_runtimes or name.startswith(("TRACEKEEP_", "XDG_", "PG", "RAY_")):
            del os.environ[name]
    # The rules for secrets take seconds to compile, so all tests share one cache of them.
    os.environ["KF_RULE_CACHE_DIR"] = os.path.join(sys.prefix, "rule-cache")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A scratch home folder, so that no test can read real history."""
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    monkeypatch.setenv("TRACEKEEP_DATA", str(tmp_path / "data"))
    return folder


@pytest.fixture
def history(home):
    with History() as opened:
        yield opened


@pytest.fixture
def synced(history, home):
    """Write traces in their native places and sync. Afterwards the model's rules must hold."""

    def sync(*traces):
        for trace in traces:
            trace.write(home)
        assert history.sync().failed == []
        check_invariants(history)
        return history

    return sync


@pytest.fixture
def cli():
    """Run a command, check its exit code and return the result."""

    def run(*arguments, code=0, input=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run
