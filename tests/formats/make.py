"""Write a release's data folder and proofs, from the example history: `make.py HOME OUT`.

Run it once for each release that changes a format, with `PYTHONPATH=tests:examples`. The archive
keeps its paths, so give a HOME that says nothing of your machine. Delete it afterwards, or the
tests of damage would mend the archive from its files. The keys sign nothing else.
"""

import base64
import os
import platform
import random
import shutil
import sys
import tempfile
from pathlib import Path

from builders import Claude, Pi
from ledger.services import counterparts
from make_history import make_history

from tracekeep import History
from tracekeep.ledger import Anchors, Ledger, LedgerAdmin, save_proof


def keep_history(history, home):
    """A fork, a subagent, an image, a rewritten file, both kinds of erasure, and metadata."""
    first, *_ = make_history(home)
    image = base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.Random(1).randbytes(13_000)).decode()
    source = {"type": "base64", "media_type": "image/png", "data": image}
    Claude("image").user([{"type": "image", "source": source}]).answer("A chart.").write(home)
    Pi("rewritten").turn("The first draft.", "Noted.").write(home)
    Claude("secret").turn("Log in.", "Done.", "cat .netrc", "erased-passphrase").write(home)
    forgotten = Claude("forgotten").turn("A forgotten request.", "Gone.")
    forgotten.write(home)
    history.sync()
    Pi("rewritten").turn("The second draft.", "Noted.").write(home)
    history.sync()
    history.accept(all=True)
    history.forget(forgotten.id)
    history.forget(secret="erased-passphrase")
    history.set_metadata(first.id, '{"label": "flaky test"}')
    return first


def keep_ledger(history, ledger):
    """Content, a forecast, an erased record, and a change of key."""
    with ledger.cycle("ada", "c1") as cycle:
        cycle.observing("The gauge", "humid " * 2000)
        erased = cycle.thinking("An erased thought", alternatives=["none"])
        forecast = cycle.forecast("Rain?", 0.8)
    history.forget(records=[erased.record_id])
    with LedgerAdmin(history.folder) as admin:
        admin.rotate_key()
    ledger.cycle("ada", "c1").resolve("Rain?", True)
    return forecast


def anchor(data, ledger, out):
    with (
        tempfile.TemporaryDirectory() as folder,
        counterparts.timestamp_authority(Path(folder)) as tsa,
        counterparts.witness() as witness,
        Anchors(data) as anchors,
    ):
        witness.admit(ledger.key())
        outcomes = anchors.anchor([anchors.add(each.endpoint) for each in (tsa, witness)])
        assert not any(outcome.error for outcome in outcomes), outcomes
        shutil.copy(tsa.root, out / "tsa.pem")
        (out / "witness.key").write_text(witness.key + "\n")


def main(home, out):
    home.mkdir(parents=True)
    platform.node = lambda: "example"  # The archive keeps its machine's name.
    os.environ["HOME"], data = str(home), home / "data"
    with History(data) as history, Ledger(data) as ledger:
        session = keep_history(history, home)
        forecast = keep_ledger(history, ledger)
        out.mkdir()
        anchor(data, ledger, out)
        history.sync()
        history.prove(session.id, out / "session.proof")
        save_proof(ledger.proof(forecast.record_id, upstream=True), out / "record.proof")
        ledger.export("ada", out / "public")
        (out / "log.key").write_text("\n".join(ledger.keys()) + "\n")
        (out / "checkpoint").write_text(ledger.checkpoint("ada"))
        history.restore(all=True, to=out / "restored")
    (out / "data").mkdir()
    for name in ("evidence.db", "ledger.db", "ledger.key"):
        shutil.copy(data / name, out / "data")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
