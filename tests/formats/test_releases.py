"""What each release stored must open, whole, in this one. `make.py` says what the folders hold."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from builders import Claude
from ledger.stripping import as_hidden, each_edit
from ledger.support import encoded
from support.invariants import check_invariants
from support.queries import files_under

from tracekeep import History, Ledger
from tracekeep.ledger import VerificationError, open_proof, score_proof, verify
from tracekeep.proving.verify import verify_session

pytestmark = pytest.mark.parametrize(
    "release", sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name
)
# In the agent's Trace. Since 0.2.0 a cycle records that it closed.
RECORDS = {"0.1.0": 5, "0.2.0": 6}


@pytest.fixture
def opened(release, tmp_path):
    with History(shutil.copytree(release / "data", tmp_path / "data")) as history:
        assert history.sync().failed == []
        yield history


def test_the_archive_gives_back_every_byte(opened, release, tmp_path):
    assert opened.restore(all=True, to=tmp_path / "out").failed == []
    assert files_under(tmp_path / "out") == files_under(release / "restored") != {}
    (rewritten,) = opened.search("second draft", exact=True).sessions
    opened.restore(rewritten.native_id, to=tmp_path / "first", generation=1)
    (content,) = files_under(tmp_path / "first").values()
    assert b"The first draft." in content


def test_its_history_is_indexed_and_audited(opened, release):
    check_invariants(opened)
    assert opened.audit(key=release / "log.key").ok
    (session,) = opened.search("Do not just raise", role="human").sessions
    assert json.loads(opened.metadata(session.native_id).metadata) == {"label": "flaky test"}
    assert len(opened.search("humid").hits) == 1
    assert opened.search("erased OR forgotten", role=["human", "agent", "output"]).hits == []


def test_what_was_forgotten_stays_out(opened, home):
    Claude("forgotten").turn("A forgotten request.", "Gone.").write(home)
    Claude("secret").turn("Log in.", "Done.", "cat .netrc", "erased-passphrase").write(home)
    assert opened.sync().failed == []
    assert opened.search('passphrase OR "forgotten request"').hits == []


def test_its_ledger_goes_on_from_the_checkpoint_that_was_kept(opened, release):
    with Ledger(opened.folder) as ledger:
        ledger.cycle("ada", "c1").reflecting("Years later")
        proof = ledger.proof(agent="ada", checkpoint=release / "checkpoint")
        report = verify(proof, release / "log.key", checkpoint=release / "checkpoint")
    assert (report.records, report.erased, report.complete) == (RECORDS[release.name] + 1, 1, True)


def test_its_agents_names_are_signed_with_no_new_record(opened, release):
    with Ledger(opened.folder) as ledger:
        report = verify(ledger.proof(agent="ada"), release / "log.key", agent="ada")
    assert (report.name_signed, report.tree_size) == (True, RECORDS[release.name])


def lines_of(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


@pytest.mark.parametrize("proof", ["record.proof", "public/trace.proof"])
def test_nothing_can_be_stripped_from_its_proofs(release, proof):
    true = open_proof(release / proof, release / "log.key")
    for edited in each_edit(lines_of(release / proof)):
        with suppress(VerificationError):
            opened = open_proof(encoded(edited), release / "log.key")
            assert (opened.records, opened.content) == (true.records, true.content)


def test_a_session_proof_of_its_with_a_line_withheld_is_partial(release):
    lines, key = lines_of(release / "session.proof"), release / "log.key"
    for at in (at for at, line in enumerate(lines) if line["type"] == "record"):
        for reason in ({}, {"reason": "secret"}, {"reason": "forgotten"}):
            edited = encoded([*lines[:at], as_hidden(lines[at], **reason), *lines[at + 1 :]])
            with pytest.raises(VerificationError, match="incomplete"):
                verify_session(edited, key)
            assert verify_session(edited, key, partial=True).partial


def test_its_public_page_is_still_checked_and_its_score_is_the_worst_case(release, tmp_path):
    folder = shutil.copytree(release / "public", tmp_path / "public")
    report, scored = score_proof(folder, release / "log.key")
    flatters = any("the figures ignore what is missing" in each for each in report.not_checked)
    assert flatters == (release.name == "0.1.0")
    assert (scored.process, scored.as_shown.process, scored.as_shown.brier) == (0, 20, 0.04)
    page = folder / "index.html"
    page.write_bytes(page.read_bytes().replace(b"Process: ", b"Process: 1"))
    with pytest.raises(VerificationError, match=r"edited.*index\.html"):
        verify(folder, release / "log.key")


@pytest.mark.parametrize("proof", ["session.proof", "record.proof", "public"])
def test_its_proofs_verify(release, proof, cli):
    roots = ["--tsa-cert", release / "tsa.pem", "--witness-key", release / "witness.key"]
    cli("verify", release / proof, "--key", release / "log.key", *roots, "--level", "witnessed")
    stranger = cli("ledger", "key").stdout.strip()
    assert "Verified" not in cli("verify", release / proof, "--key", stranger, code=1).output
