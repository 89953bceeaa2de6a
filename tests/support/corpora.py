"""Traces that real runtimes wrote. They lie beside the project, or their tests are skipped."""

import os
from pathlib import Path

import pytest

_CORPORA = Path(__file__).parents[3].resolve() / "shared" / "corpus"
PUBLIC = _CORPORA / "public" / "home"
CASES = _CORPORA / "cases"
RECORDED = Path(os.environ.get("RECORDED_TRACES", _CORPORA / "recorded")).resolve()
MORE = _CORPORA / "more"


def _needs(folder, what):
    return pytest.mark.skipif(not folder.is_dir(), reason=f"{what} are not beside the project")


needs_public = _needs(PUBLIC, "the published traces")
needs_recorded = _needs(RECORDED, "the recorded traces")
needs_cases = _needs(CASES, "the cases")
# Runs a test twice, with its argument `real` False and True.
made_up_and_real = pytest.mark.parametrize(
    "real",
    [
        pytest.param(False, id="made-up"),
        pytest.param(True, id="real", marks=[needs_public, needs_recorded]),
    ],
)
