"""A version of a document takes about as much disk as what changed in it."""

import json
import random

import pytest
from builders import Gemini
from support.queries import files_under
from support.remains import files_holding

from tracekeep import History


def stored(history):
    history.close()
    return sum(path.stat().st_size for path in history.folder.glob("evidence.db*"))


@pytest.mark.parametrize("turns", [150, 400], ids=["in one frame", "longer than a frame"])
def test_versions_share_their_bytes_and_forget_takes_them_all(turns, history, home, tmp_path):
    noise, trace = random.Random(1), Gemini(1)
    path = (home / trace.place()).with_suffix(".json")
    path.parent.mkdir(parents=True)

    def message(number):
        return {"id": f"m{number}", "type": "user", "content": noise.randbytes(2500).hex(" ", 4)}

    messages, sizes = [message(number) for number in range(turns)], []
    for version in range(6):
        messages.append(message(turns + version))
        head = {"sessionId": trace.id, "projectHash": "p", "summary": "x" * version}
        path.write_text(json.dumps({**head, "messages": messages}, indent=2))
        assert history.sync().failed == []
        sizes.append(stored(history))
    assert (sizes[-1] - sizes[0]) / 5 < 100_000
    assert history.audit().ok
    history.backup(tmp_path / "backup")
    with History(tmp_path / "other") as other:
        other.import_archive(tmp_path / "backup")
        other.restore(all=True, to=tmp_path / "out")
    assert files_under(tmp_path / "out") == files_under(home)
    history.forget(trace.id)
    assert stored(history) < sizes[0]
    assert files_holding(history.folder, messages[3]["content"][:40]) == set()
