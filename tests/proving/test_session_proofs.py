import base64
import json
import random
import threading
from hashlib import sha256

import pytest
from builders import Claude, Codex, Pi
from support.queries import column, one
from support.remains import files_holding

from tracekeep import InvalidInputError, Ledger, NotFoundError
from tracekeep.ledger import VerificationError
from tracekeep.proving.sessions.verifier import SessionVerificationError
from tracekeep.proving.verify import open_session, verify_session
from tracekeep.sync import index_scheduler, workers

TOKEN = "ghp_" + "".join(random.Random(1).choices("abcdefghijkLMNOPQRSTUV0123456789", k=36))


@pytest.fixture
def proof(tmp_path):
    return tmp_path / "session.proof"


def key():
    with Ledger() as ledger:
        return ledger.key()


def shown(proof):
    return [
        line["text"].encode()
        for line in map(json.loads, proof.read_bytes().splitlines())
        if "text" in line
    ]


def said(transcript):
    for section in transcript.sections:
        section.items = [item for item in section.items if item.rule != "proof.gap"]
    return [item.text for section in transcript.sections for item in section.items]


@pytest.mark.parametrize("runtime", [Claude, Codex, Pi])
def test_a_proof_holds_exactly_the_records_of_its_scope(runtime, synced, proof):
    trace, stranger = runtime(1).turn("first", "uno"), runtime(2).turn("stranger", "x")
    synced(trace, stranger)
    history = synced(trace.turn("second", "dos", "ls", "listing").turn("third", "tres"))
    history.prove(trace.id, proof)
    assert shown(proof) == trace.data().splitlines()
    report = verify_session(proof, key())
    assert (report.session, report.sources[0].lines, len(report.seals)) == (
        trace.id,
        [(1, len(trace.lines))],
        2,
    )

    history.prove(trace.id, proof, loop=1)
    assert said(open_session(proof, key())[1]) == ["second", "ls", "listing", "dos"]
    assert not [
        word
        for word in ("first", "uno", "third", "stranger", stranger.id)
        if word in proof.read_text().replace("first_record", "")
    ]

    (hit,) = history.search("listing").hits
    assert history.prove(trace.id, proof, item=hit.item_id).records == 1
    transcript = open_session(proof, key())[1]
    assert said(transcript) == ["listing"]
    (item,) = transcript.sections[0].items
    assert (item.text, item.record_ids) == ("listing", hit.record_ids)
    with pytest.raises(NotFoundError, match="no Item"):
        history.prove(stranger.id, proof, item=hit.item_id)


def test_secrets_are_withheld_and_forgetting_leaves_the_rest_provable(synced, proof):
    trace, doomed = (
        Codex(1).turn("Log in", "oops", f"export GITHUB_TOKEN={TOKEN}"),
        Pi(1).turn("x", "y"),
    )
    history = synced(trace, doomed)
    history.forget(doomed.id, secret="Log in")
    history.prove(trace.id, proof)
    with pytest.raises(SessionVerificationError, match="said to hold a secret"):
        verify_session(proof, key())
    report = verify_session(proof, key(), partial=True)
    assert (report.withheld, report.forgotten, report.records) == (1, 2, len(trace.lines) - 3)
    assert TOKEN not in proof.read_text()
    assert history.prove(trace.id, proof, reveal_secrets=True).withheld == 0
    assert TOKEN in proof.read_text()
    report = verify_session(proof, key())
    assert (report.partial, report.withheld, report.forgotten) == (False, 0, 2)


def test_the_commands_prove_and_verify_a_loop_with_no_data_folder(synced, cli, proof, tmp_path):
    trace = Claude(1).turn("Private", "Hidden").turn("Public", "Shown")
    synced(trace)
    assert "of Loop 1" in cli("prove", trace.id[:8], "--loop", 1, "-o", proof).stderr
    elsewhere = ("--key", key(), "--data", tmp_path / "none")
    told = cli("verify", proof, "--transcript", *elsewhere).stdout
    assert "Verified" in told and "Shown" in told and "Hidden" not in told
    saved = b"\xef\xbb\xbf\r\n" + proof.read_bytes().replace(b"\n", b"\r\n").rstrip()
    report = json.loads(cli("verify", "-", "--json", *elsewhere, input=saved).stdout)
    assert (report["ok"], report["session"], report["level"]) == (True, trace.id, "signed")
    proof.write_bytes(proof.read_bytes().replace(b"Shown", b"Lying"))
    assert "edited" in cli("verify", proof, *elsewhere, code=1).stdout
    assert not (tmp_path / "none").exists()


def test_a_line_that_anyone_hides_leaves_a_mark(synced, cli, proof):
    trace = Claude(1).turn("One", "Do not").turn("Two", "Go ahead")
    synced(trace).prove(trace.id, proof)
    lines = [json.loads(line) for line in proof.read_text().splitlines()]
    (hidden,) = (line for line in lines if "Do not" in line.get("text", ""))
    salt, fingerprint = base64.b64decode(hidden.pop("salt")), sha256(hidden.pop("text").encode())
    commitment = sha256(salt + fingerprint.digest()).digest()
    hidden.update(type="hidden", commitments=base64.b64encode(commitment).decode())
    proof.write_text("\n".join(map(json.dumps, lines)))
    assert "One" not in cli("verify", proof, "--key", key(), "--transcript", code=1).stdout
    told = cli("verify", proof, "--key", key(), "--transcript", "--partial").stdout
    assert told.startswith("From a partial proof")
    assert told.index("One") < told.index("Not in this proof: line 2 of") < told.index("Two")
    assert "not shown  lines 2" in told


def flipped(encoded):
    raw = base64.b64decode(encoded)
    return base64.b64encode(bytes([raw[0] ^ 1]) + raw[1:]).decode()


def test_no_change_to_a_proof_verifies(synced, proof, tmp_path):
    trace = Pi(1).turn("first", "uno").turn("second", "dos")
    synced(trace, Pi(2), Pi(3)).prove(trace.id, proof, loop=1)
    lines = [json.loads(line) for line in proof.read_text().splitlines()]
    header, seal, frame, hidden, request, answer, end = lines
    forgeries = [lines[:at] + lines[at + 1 :] for at in range(len(lines))]
    forgeries += [lines[: at + 1] + lines[at:] for at in (0, 2, 3, 4, 5, 6)]
    forgeries.append([header, seal, frame, hidden, answer, request, end])
    for at, change in (
        (0, {"session": "another"}),
        (0, {"runtime": "codex"}),
        (0, {"version": 2}),
        (1, {"proof": seal["proof"].replace("leaves", "leafes")}),
        (2, {"index": frame["index"] ^ 1}),
        (2, {"leaf": frame["leaf"].replace('"position":0', '"position":1')}),
        (2, {"path": [flipped(frame["path"][0]), *frame["path"][1:]]}),
        (3, {"commitments": flipped(hidden["commitments"])}),
        (4, {"text": request["text"].replace("second", "forged")}),
        (4, {"salt": flipped(request["salt"])}),
    ):
        forgeries.append([*lines[:at], lines[at] | change, *lines[at + 1 :]])
    for forgery in forgeries:
        with pytest.raises(SessionVerificationError):
            verify_session([json.dumps(line).encode() for line in forgery], key())
    with (
        Ledger(tmp_path / "other") as other,
        pytest.raises(SessionVerificationError, match="untrusted_key"),
    ):
        verify_session(proof, other.key())
    assert verify_session(
        b"\xef\xbb\xbf" + proof.read_bytes().replace(b"\n", b"\r\n\r\n"), key()
    ).ok


def test_it_is_read_by_the_rules_of_any_proof(synced, proof, cli):
    trace = Pi(1).turn("first", "uno")
    synced(trace).prove(trace.id, proof)
    header, seal, *rest = proof.read_bytes().splitlines()
    report = verify_session([header, b'{"type": "later"}', seal, *rest], key())
    assert "1 lines of type 'later', which this release does not know." in report.not_checked
    with pytest.raises(VerificationError, match="unverifiable"):
        verify_session([b'{"type": "tracekeep.session_proof", "version": 2}'], key())
    with pytest.raises(VerificationError, match="no frame follows"):
        verify_session([header, seal, seal, *rest], key())
    with pytest.raises(InvalidInputError, match="no key was given"):
        verify_session(proof, None)
    assert "session_proof" in cli("score", "--proof", proof, "--key", key(), code=1).stderr


def published(agent="claude"):
    with Ledger() as ledger:
        records = list(ledger.trace(agent))[::-1]
        for record in records:
            record["text"] = " ".join(
                ledger.value(v) for v in record.values() if isinstance(v, dict) and "sha256" in v
            )
        return records


def test_publishing_turns_each_finished_loop_into_a_cycle(synced, cli):
    trace = Claude(1).ask("Check both")
    first, second = (
        trace.tool_use("Bash", command=f"login {TOKEN}"),
        trace.tool_use("Read", path="b"),
    )
    trace.reply(
        {"type": "thinking", "thinking": "Two checks"},
        {"type": "thinking", "thinking": ""},
        first,
        second,
        stop="tool_use",
    )
    child = (
        trace.result(second, "B").result(first, "denied", failed=True).delegate("Audit", "Clean")
    )
    history = synced(trace.answer("One failed").ask("Unfinished"))
    assert "1 Loop left out as unfinished" in cli("publish", trace.id).stdout
    records = published()
    ids = [record["record_id"] for record in records]
    assert [
        (r["behavior"], r.get("outcome"), [ids.index(each) for each in r["upstream_record_id"]])
        for r in records
    ] == [
        ("Observing", None, []),
        ("Thinking", None, [0]),
        ("Other", None, [1]),
        ("ToolCalling", "failure", [2]),
        ("ToolCalling", "success", [2]),
        ("Delegating", "success", [3, 4]),
        ("Acting", "success", [5]),
    ]
    assert (records[2]["label"], records[5]["child_session_id"]) == ("reasoning_withheld", child.id)
    assert records[3]["text"].startswith("login ")
    assert TOKEN not in json.dumps(records)
    fingerprints = set(column(history, "SELECT fingerprint FROM records"))
    cited = [source.get("sha256") for record in records for source in record["sources"]]
    assert set(cited) - fingerprints == {None} and cited.count(None) == 1  # It holds the token.

    synced(trace.answer("Now done")).rebuild()
    report = history.publish(trace.id)
    assert (report.new, report.already_there, report.changed_since) == (2, 7, 0)
    assert one(synced(), "SELECT count(*) FROM sessions") == 1


def test_a_fork_publishes_only_its_own_loops_and_forgetting_takes_what_was_published(synced):
    parent = Pi(1).turn("inherited words", "1")
    fork = parent.fork(2).turn("zq8xk3vw9", "2")
    history = synced(parent, fork)
    assert history.publish(fork.id, agent="mine").inherited_loops == 1
    assert [record["text"] for record in published("mine")] == ["zq8xk3vw9", "2"]
    assert len(history.forget(fork.id).ledger_records) == 2
    assert files_holding(history.folder, "zq8xk3vw9") == set()
    assert history.audit().ok


def test_a_long_transcript_leaves_no_worker_running(synced, proof, monkeypatch):
    trace = Claude("long").turn("Ask", "Done")
    synced(trace).prove(trace.id, proof)
    monkeypatch.setattr(index_scheduler, "PARALLEL_FROM_BYTES", 1)
    monkeypatch.setattr(workers, "default_jobs", lambda: 2)
    before = set(threading.enumerate())
    assert said(open_session(proof, key())[1]) == ["Ask", "Done"]
    assert set(threading.enumerate()) <= before
