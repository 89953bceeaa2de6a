"""Small inputs after public bug reports against similar tools, each with its right rows."""

import json
import shutil

import pytest
from support.corpora import CASES, needs_cases
from support.invariants import check_invariants

NAMES = sorted(case.parent.name for case in CASES.glob("*/case.json"))


def restore_links(home):
    """A copy of the cases may have each link as a file that holds its target, as git writes it."""
    for path in list(home.rglob("*")):
        if path.is_file() and (target := path.read_bytes()).startswith(b"../"):
            path.parent.chmod(0o700)
            path.unlink()
            path.symlink_to(target.decode().strip())


@needs_cases
@pytest.mark.parametrize("name", NAMES)
def test_a_case_gives_its_rows(name, home, history, cli):
    case = json.loads((CASES / name / "case.json").read_text(encoding="utf-8"))
    shutil.copytree(CASES / name / "home", home, symlinks=True, dirs_exist_ok=True)
    restore_links(home)

    assert history.sync().failed == []

    answer = json.loads(cli("sql", case["sql"], "--json").stdout)
    assert answer["rows"] == case["rows"], case["about"]
    check_invariants(history)
