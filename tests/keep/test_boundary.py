"""Only the package `evidence` knows the archive's SQL."""

import ast
import re
from pathlib import Path

import pytest

import tracekeep

SOURCE = Path(tracekeep.__file__).parent

_ARCHIVES = re.compile(r"(?i)(evidence|archive|other|copy|capture)$|^(Evidence|Archive)\(")
_ITS_TABLES = re.compile(
    r"\b(FROM|JOIN|INTO|UPDATE) (store|paths|imported_\w+|generations|runs|frames|large_values"
    r"|forgotten\w*|kept_lineage|journal|sealed|former_leaves|roots)\b"
)
# The functions that take a condition in SQL from their own package.
_TAKE_SQL = ("sources", "entries")


def crosses(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(owner, "db"):
            return bool(_ARCHIVES.search(ast.unparse(owner)))
        case ast.Constant(str(text)):
            return bool(_ITS_TABLES.search(text))
        case ast.Call(ast.Name(name) | ast.Attribute(_, name), arguments) if name in _TAKE_SQL:
            has_text = any(ast.unparse(each).startswith(("'", '"', "f'")) for each in arguments)
            return has_text or (name == "sources" and bool(arguments))
    return False


def crossings(code: str) -> list[str]:
    return [ast.unparse(node) for node in ast.walk(ast.parse(code)) if crosses(node)]


def test_no_other_package_runs_sql_on_the_archive():
    files = {path.relative_to(SOURCE).as_posix(): path for path in SOURCE.rglob("*.py")}
    found = {
        name: crossings(path.read_text(encoding="utf-8"))
        for name, path in files.items()
        if not name.startswith("evidence/")
    }
    assert {name: each for name, each in found.items() if each} == {}


@pytest.mark.parametrize(
    "code",
    [
        "self.evidence.db.execute(query)",
        "transaction(Archive(evidence).db)",
        "evidence.sources(where, 1)",
        "entries(evidence, 'logged = 0')",
        "db.execute('SELECT path FROM paths')",
    ],
)
def test_each_way_across_is_noticed(code):
    assert len(crossings(code)) == 1
