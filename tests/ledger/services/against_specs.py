"""What RFC 3161, tlog-witness and tlog-cosignature allow a service to send, and what they do not."""

import json
from base64 import b64decode, b64encode
from contextlib import suppress
from datetime import timedelta

import pytest
from asn1crypto import parser, tsp
from ledger.services import counterparts
from ledger.services.counterparts import call, http_server
from ledger.support import chain, encoded, faults, proof_of
from support.mutation import mutated_bytes, mutated_lines, rounds

from tracekeep.ledger import BehindAnchorError, Endpoint, Trust, VerificationError, verify
from tracekeep.ledger.signing.note import Checkpoint, Signer, Verifier


def anchor_of(lines):
    return next(line for line in lines if line["type"] == "anchor")


def with_status(response, **status):
    token = tsp.TimeStampResp.load(response)["time_stamp_token"].dump()
    return parser.emit(0, 1, 16, tsp.PKIStatusInfo(status).dump() + token)


def error_of(anchors, tsa, change):
    """Lodge with no root certificate, at an authority whose answers are changed on the way."""
    with http_server(lambda *asked: (200, change(tsa.answer(*asked)[1]))) as server:
        return anchors.anchor([anchors.add(Endpoint("timestamp", server.url))])[0].error


@pytest.mark.parametrize("hash_name", ["sha1", "sha512"])
def test_a_token_with_every_option_dates_the_records_by_its_upper_limit(
    local, submit, tmp_path, hash_name
):
    chain(local, 1)
    options = (
        "accuracy = secs:2, millisecs:500, microsecs:100\nclock_precision_digits = 6\n"
        f"ordering = yes\ntsa_name = yes\ness_cert_id_chain = yes\ness_cert_id_alg = {hash_name}"
    )
    config = counterparts.TSA_CONFIG.replace("ess_cert_id_alg = sha256", options)
    with counterparts.timestamp_authority(tmp_path) as tsa:
        (tmp_path / "tsa.cnf").write_text(config)
        (tmp_path / "serial").write_text("7" * 40)
        (outcome,) = submit(tsa.endpoint)
    lines = proof_of(local, agent="ada")
    token = tsp.TimeStampResp.load(b64decode(anchor_of(lines)["receipt"]))["time_stamp_token"]
    made = token["content"]["encap_content_info"]["content"].native["gen_time"]
    latest = (made + timedelta(seconds=2.5001)).timestamp() * 1000
    (anchored,) = verify(encoded(lines), local.key(), trust=Trust(tsa_cert=tsa.root)).anchors
    assert latest - 0.001 <= anchored.time == outcome.anchored_at < latest + 1


def test_granted_with_modifications_is_granted(local, tsa, anchors):
    chain(local, 1)
    assert not error_of(anchors, tsa, lambda sent: with_status(sent, status="granted_with_mods"))
    verify(
        local.proof(agent="ada"), local.key(), trust=Trust(tsa_cert=tsa.root, level="timestamped")
    )


def test_lodging_checks_all_that_needs_no_root(local, tsa, anchors):
    chain(local, 1)
    # The same key, issuer and serial, under another name than the one that the token names.
    real = call("openssl x509 -in tsa.pem -outform DER", tsa.folder)
    twin = real.replace(b"Authority", b"Imposture")
    sha256, sha3_256 = bytes.fromhex("608648016503040201"), bytes.fromhex("608648016503040208")
    for change, cause in [
        (lambda sent: sent[:-1] + bytes([sent[-1] ^ 1]), "changed after it was signed"),
        (lambda sent: sent.replace(real, twin), "names another certificate"),
        (lambda sent: sent.replace(sha256, sha3_256, 2), "of something else"),
        (lambda sent: with_status(sent, status="rejection", fail_info={"bad_alg"}), "bad_alg"),
        (lambda sent: with_status(sent, status=9), "refused: 9"),
        (lambda sent: sent + b"\0", "not an RFC 3161"),
    ]:
        assert cause in error_of(anchors, tsa, change)


def cosignature(signer, text, seconds):
    key = Verifier.parse_witness(str(signer.verifier))
    signature = signer.sign(f"cosignature/v1\ntime {seconds}\n{text}".encode())[4:]
    return f"— {key.name} {b64encode(key.key_id + seconds.to_bytes(8) + signature).decode()}\n"


def test_every_cosignature_of_a_known_key_is_checked(local, witness, submit):
    chain(local, 1)
    submit(witness.endpoint)
    lines, first, second = proof_of(local, agent="ada"), Signer("first"), Signer("second")
    anchor, trust = anchor_of(lines), Trust(witness_key=[str(first.verifier), str(second.verifier)])
    text = Checkpoint.parse(anchor["checkpoint"]).text

    def cosigned(*signatures):
        anchor["receipt"] = b64encode("".join(signatures).encode()).decode()
        return encoded(lines)

    good = cosignature(first, text, 9)
    (anchored,) = verify(
        cosigned(good, cosignature(second, text, 5)), local.key(), trust=trust
    ).anchors
    assert (anchored.by, anchored.time) == ("second", 5000)
    assert not verify(cosigned(cosignature(first, text, 0)), local.key(), trust=trust).anchors
    cosigned(good, cosignature(second, "other\n", 5))
    assert faults(lines, local.key(), trust=trust) == [("bad_anchor", None)]


@pytest.mark.parametrize("body", [b"1\n", b"the root differs\n"])
def test_a_conflict_at_the_same_size_means_another_history(local, witness, anchors, submit, body):
    chain(local, 1)
    with http_server(counterparts.relay(witness.url)) as server:
        submit(Endpoint("witness", server.url, witness.key))
        server.answer = lambda *_: (409, body)
        with pytest.raises(BehindAnchorError, match="not this ledger's"):
            anchors.check()


def test_damaged_anchors_never_vouch_for_more_or_earlier(local, tsa, witness, node, submit):
    chain(local, 1, agent="bob")
    for _ in range(2):
        ids = chain(local, 2)
        submit(tsa.endpoint, witness.endpoint, node.account().endpoint)
    trust = Trust(tsa_cert=tsa.root, witness_key=witness.key, chain_rpc=node.url)
    whole, key = proof_of(local, agent="ada", exhaustive=True), local.key()
    true = verify(encoded(whole), key, trust=trust)
    genuine = {(one.level, one.time, one.size) for one in true.anchors}
    anchors, rest = (
        [one for one in whole[1:] if (one["type"] == "anchor") == wanted]
        for wanted in (True, False)
    )
    donors = [anchors, proof_of(local, ids[0]), proof_of(local, agent="bob")]
    for dice in rounds(500):
        anchor = dice.choice(anchors)
        receipt = b64encode(mutated_bytes(dice, b64decode(anchor["receipt"]))).decode()
        damaged = json.dumps({**anchor, "receipt": receipt}).encode() + b"\n"
        damaged = dice.choice([damaged, mutated_lines(dice, [anchor], donors)])
        with suppress(VerificationError):
            report = verify(encoded(whole[:1]) + damaged + encoded(rest), key, trust=trust)
            assert {(one.level, one.time, one.size) for one in report.anchors} <= genuine
