"""Makes the package `tracekeep_verify` from the modules of tracekeep that an auditor needs.

It has a name of its own so that the two distributions share no file: either can be installed,
upgraded or removed beside the other.
"""

import ast
import io
import shutil
import tempfile
import tokenize
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HERE = Path(__file__).parent
REPOSITORY = HERE.parent.parent
SOURCE, PACKAGE = "tracekeep", "tracekeep_verify"
ENTRY = "tracekeep.cli.auditor"
# What the entry loads only when it is used. All that these import as they load comes with them.
LOADED_LATER = (
    "tracekeep.ledger.anchors.chain",
    "tracekeep.ledger.anchors.timestamp",
    "tracekeep.ledger.anchors.witness",
    "tracekeep.ledger.proofs.files",
    "tracekeep.ledger.proofs.why",
    "tracekeep.ledger.public.following",
    "tracekeep.proving.sessions.lines",
)
REPLACED = {"tracekeep.ledger.signing.ed25519": HERE / "ed25519.py"}


class Hook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if not (HERE / PACKAGE).exists():  # A source distribution has it ready.
            package = Path(self._scratch.name, PACKAGE)
            write_package(package)
            build_data["force_include"][str(package)] = PACKAGE

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def write_package(package: Path) -> None:
    waiting, done = [ENTRY, *LOADED_LATER], set()
    while waiting:
        module = waiting.pop()
        if module in done or (path := _path_of(module)) is None:
            continue
        done.add(module)
        source = REPLACED.get(module, path).read_text("utf-8")
        waiting += [module.rpartition(".")[0], *_imports(ast.parse(source))]
        target = package / path.relative_to(REPOSITORY / "src" / SOURCE)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(_renamed(source).encode())
    shutil.copyfile(REPOSITORY / "LICENSE", package / "LICENSE")


def _path_of(module: str) -> Path | None:
    """None for another project's module, or for a name within a module."""
    if module.partition(".")[0] != SOURCE:
        return None
    stem = REPOSITORY.joinpath("src", *module.split("."))
    # By listing, since a file system may ignore case, and a class be named like a module.
    if not stem.parent.is_dir() or stem.name not in {one.stem for one in stem.parent.iterdir()}:
        return None
    paths = (stem / "__init__.py", stem.with_suffix(".py"))
    return next((path for path in paths if path.is_file()), None)


def _imports(node: ast.AST) -> Iterator[str]:
    """What a module imports as it loads: not in a function, and not for the type checker."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import):
            yield from (alias.name for alias in child.names)
        elif isinstance(child, ast.ImportFrom):
            yield child.module or ""
            yield from (f"{child.module}.{alias.name}" for alias in child.names)
        elif isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING":
            yield from _imports(ast.Module(child.orelse, []))
        elif not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from _imports(child)


def _renamed(source: str) -> str:
    """Change the package's name in code, and never in a string: signed bytes have it too."""
    lines = io.StringIO(source).readlines()
    tokens = list(tokenize.generate_tokens(io.StringIO(source).readline))
    for token in reversed(tokens):
        if token.type == tokenize.NAME and token.string == SOURCE:
            row, start = token.start
            line = lines[row - 1]
            lines[row - 1] = line[:start] + PACKAGE + line[start + len(SOURCE) :]
    return "".join(lines)
