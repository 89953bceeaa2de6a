"""The ledger that a release stored is whole on PostgreSQL too, and goes on there."""

import shutil
from pathlib import Path

import pytest
from ledger.support import run

from tracekeep.ledger import Ledger, verify

RELEASES = sorted((Path(__file__).parents[2] / "formats").glob("[0-9]*"))


def held_in(folder):
    with Ledger(folder) as ledger:
        traces = {one.name: list(ledger.trace(one.agent_id)) for one in ledger.agents()}
        return traces, ledger.score("ada")


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_releases_ledger_moves_whole_and_grows_from_its_checkpoint(release, cluster, tmp_path):
    folder, kept = shutil.copytree(release / "data", tmp_path / "old"), release / "checkpoint"
    before = held_in(folder)
    run("ledger", "move", cluster.new_database(), "--data", folder)
    assert held_in(folder) == before
    with Ledger(folder) as ledger:
        ledger.cycle("ada", "c1").reflecting("Years later")
        proof = ledger.proof(agent="ada", checkpoint=kept)
        report = verify(proof, release / "log.key", checkpoint=kept)
    kept_size = int(kept.read_text("utf-8").splitlines()[1])
    assert (report.records, report.erased, report.complete) == (kept_size + 1, 1, True)
    run("audit", "--data", folder)
