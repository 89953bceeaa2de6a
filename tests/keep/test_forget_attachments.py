"""Forgetting a Session takes the files that it attached, and no namesakes of its other files."""

import pytest
from builders import Codex


@pytest.mark.parametrize(
    ("named", "goes"),
    [
        ("/home/ada/.codex/attachments/package-lock.json", True),
        (r"C:\Users\ada\.codex\attachments\package-lock.json", True),
        ("/work/shop/package-lock.json", False),
    ],
)
def test_a_loose_file_goes_only_if_its_folder_is_named_too(named, goes, synced, home, tmp_path):
    place = ".codex/attachments/package-lock.json"
    (home / place).parent.mkdir(parents=True)
    (home / place).write_text("pasted")
    history = synced(trace := Codex(1).turn(f"Read {named}.", "Done"))
    history.forget(trace.id)
    history.restore(all=True, to=tmp_path / "out")
    assert (tmp_path / "out" / place).read_text() == ("" if goes else "pasted")
