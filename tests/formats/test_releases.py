"""What each release stored must open, whole, in this one. `make.py` says what the folders hold."""

import json
import shutil
from pathlib import Path

import pytest
from builders import Claude
from support.invariants import check_invariants
from support.queries import files_under

from tracekeep import History, Ledger
from tracekeep.ledger import verify

pytestmark = pytest.mark.parametrize(
    "release", sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name
)


@pytest.fixture
def opened(release, tmp_path):
    with History(shutil.copytree(release / "data", tmp_path / "data")) as history:
        assert history.sync().failed == []
        yield history


def test_the_archive_gives_back_every_byte(opened, release, tmp_path):
    assert opened.restore(all=True, to=tmp_path / "out").failed == []
    assert files_under(tmp_path / "out") == files_under(release / "restored") != {}
    (rewritten,) = opened.search("second draft").sessions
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
    assert (report.records, report.erased, report.complete) == (6, 1, True)


@pytest.mark.parametrize("proof", ["session.proof", "record.proof", "public"])
def test_its_proofs_verify(release, proof, cli):
    roots = ["--tsa-cert", release / "tsa.pem", "--witness-key", release / "witness.key"]
    cli("verify", release / proof, "--key", release / "log.key", *roots, "--level", "witnessed")
    stranger = cli("ledger", "key").stdout.strip()
    assert "Verified" not in cli("verify", release / proof, "--key", stranger, code=1).output
