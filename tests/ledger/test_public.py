import json
import shutil

import pytest
from ledger.support import chain, files_holding, run, thought

from tracekeep.errors import InvalidInputError
from tracekeep.ledger import Ledger, VerificationError, verify

FILES = [
    "anchors.json",
    "checkpoint",
    "format",
    "index.html",
    "index.sig",
    "records.jsonl",
    "score.json",
    "trace.proof",
]


@pytest.fixture
def public(local, tmp_path):
    cycle = local.cycle("ada")
    cycle.forecast("Rain?", 0.7)
    cycle.resolve("Rain?", False)
    run("ledger", "export", "ada", tmp_path / "public")
    return tmp_path / "public"


def failure(folder, key):
    with pytest.raises(VerificationError) as caught:
        verify(folder, key)
    assert caught.value.report.level is None and not caught.value.report.ok
    return [(fault.kind, fault.message.split()[0]) for fault in caught.value.report.faults]


def test_a_copy_verifies_even_with_windows_line_ends(ledger, tmp_path):
    ledger.append(json.dumps(thought("<script>ada"), indent=1))
    ledger.export("<script>ada", tmp_path / "public")
    assert sorted(path.name for path in (tmp_path / "public").iterdir()) == FILES
    assert "<script" not in (tmp_path / "public/index.html").read_text()
    copy = shutil.copytree(tmp_path / "public", tmp_path / "copy")
    for path in copy.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    (copy / "CNAME").touch()
    said = run("verify", copy, "--key", ledger.key()).stdout
    assert "Verified: the whole Trace" in said and "Other files in the folder: CNAME" in said


def test_the_files_hold_the_records_and_the_score(local, public):
    records = [json.loads(line) for line in (public / "records.jsonl").read_text().splitlines()]
    assert [line["record"]["behavior"] for line in records] == ["Acting", "Observing"]
    scored = json.loads(run("score", "--proof", public, "--key", local.key(), "--json").stdout)
    assert json.loads((public / "score.json").read_text()) == scored
    assert scored["forecasts"]["brier"] == 0.49
    assert (public / "checkpoint").read_text(encoding="utf-8") == local.checkpoint("ada")


@pytest.mark.parametrize("name", sorted(set(FILES) - {"format", "trace.proof"}))
def test_no_file_can_say_more_than_the_proof(local, public, name):
    (public / name).write_bytes((public / name).read_bytes() + b"1")
    assert failure(public, local.key()) == [("edited", name)]
    (public / name).unlink()
    assert failure(public, local.key()) == [("removed", name)]


def test_a_part_of_a_trace_or_a_newer_format_does_not_pass(local, public):
    (public / "format").write_text("tracekeep public trace 3")
    assert failure(public, local.key())[0][0] == "unverifiable"
    local.prove(public / "trace.proof", next(local.trace("ada"))["record_id"])
    assert failure(public, local.key()) == [("removed", "trace.proof")]


def test_exporting_again_updates_and_withholds(local, public):
    (secret,) = chain(local, 1, prompt="a secret")
    run("ledger", "export", "ada", public, "--withhold", secret)
    assert failure(public, local.key()) == [("incomplete", "the")]
    assert "Part of the Trace of ada" in (public / "index.html").read_text()
    report = verify(public, local.key(), partial=True)
    assert (report.records, report.withheld, files_holding(public, "a secret")) == (3, 1, [])


def test_a_folder_verifies_after_the_template_has_changed(local, public, monkeypatch):
    before = (public / "index.html").read_text()
    monkeypatch.setattr("tracekeep.ledger.public.page.HEAD", "<!doctype html><!-- new -->")
    assert verify(public, local.key()).complete
    local.export("ada", public)
    assert (public / "index.html").read_text() != before and verify(public, local.key()).complete


def test_a_page_counts_only_with_the_signature_for_this_trace(local, public, tmp_path):
    local.cycle("bob").forecast("Rain?", 0.1)
    local.export("bob", tmp_path / "bob")
    for name in ("index.html", "index.sig"):
        shutil.copy(tmp_path / "bob" / name, public)
        assert failure(public, local.key()) == [("edited", "index.html")]
    (public / "index.sig").write_text("")
    assert failure(public, local.key()) == [("incomplete", "index.html")]
    assert verify(public, local.key(), partial=True).partial


def test_without_the_key_a_folder_is_partial_and_says_so(local, public, data, key_file, caplog):
    key_file.unlink()
    with Ledger(data) as keyless:
        keyless.export("ada", public)
    assert "only with --partial" in caplog.text
    assert not verify(public, local.key(), partial=True).name_signed


def test_a_folder_of_other_files_is_left_alone(local, public, tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    for name in ("index.html", "format"):
        (site / name).write_text("mine")
    with pytest.raises(InvalidInputError, match="holds other files"):
        local.export("ada", site)
    assert "not a public Trace" in run("verify", site, "--key", local.key(), status=1).stderr
    assert (site / "index.html").read_text() == "mine"
