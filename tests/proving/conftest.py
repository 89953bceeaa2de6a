import json

import pytest


@pytest.fixture
def proved(history, tmp_path):
    def lines(trace, **part):
        history.prove(trace.id, tmp_path / "proof", **part)
        return [json.loads(line) for line in (tmp_path / "proof").read_bytes().splitlines()]

    return lines
