"""Anchoring, at a usual size and well past it: `make bench-anchors`.

The services are those of `make test-services`, on loopback, so the times leave out the network.
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tracekeep.ledger import Anchors, Ledger, Trust, verify

sys.path.pop(0)  # This folder's ledger.py would hide the tests' package of that name.
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from ledger.services import counterparts
from ledger.support import thought


def seconds(action, prepare=lambda: None, rounds=3):
    times = []
    for _ in range(rounds):
        prepare()
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return median(times)


def anchoring(folder, agents, endpoints, witness, trust):
    with Ledger(folder) as ledger, Anchors(folder) as anchors:
        witness.admit(ledger.key())

        def grow():
            return ledger.append_many(thought(f"agent {number}") for number in range(agents))

        def anchor(name):
            (outcome,) = anchors.anchor([name])
            assert outcome.is_new, outcome

        for endpoint in endpoints:
            name = anchors.add(endpoint)
            taken = seconds(lambda name=name: anchor(name), grow)
            print(f"anchor {agents:,} grown agents, {endpoint.kind}: {taken * 1000:.0f} ms")
        proof = list(ledger.proof(list(ledger.trace("agent 0"))[-1]["record_id"]))
        assert len(verify(proof, ledger.key(), trust=trust).anchors) == 3
        taken = seconds(lambda: verify(proof, ledger.key(), trust=trust))
        print(
            f"  a record with three anchors: {len(b''.join(proof)):,} bytes, {taken * 1000:.1f} ms"
        )


def main(folder):
    os.environ.update(HOME=str(folder), XDG_STATE_HOME=str(folder))
    with (
        counterparts.timestamp_authority(folder) as tsa,
        counterparts.witness() as witness,
        counterparts.chain(folder) as node,
    ):
        trust = Trust(tsa_cert=tsa.root, witness_key=witness.key, chain_rpc=node.url)
        for agents in (1, 100, 1000):
            endpoints = (tsa.endpoint, witness.endpoint, node.account().endpoint)
            anchoring(folder / f"agents-{agents}", agents, endpoints, witness, trust)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
