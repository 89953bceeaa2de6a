"""The HTTP API, on a real server."""

import base64
import json
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from ledger.support import (
    ADMIN_TOKEN,
    behind_its_back,
    files_holding,
    new_id,
    serving,
    thought,
    whole,
)

from tracekeep.ledger import AuthError, Ledger, UnavailableError


def batch(http, records, path="/v1/records/batch"):
    return http.post(path, json={"records": records})


def test_only_health_and_the_description_need_no_key(server):
    with httpx.Client(base_url=server.url, timeout=120) as anyone:
        assert server.url.startswith("http://127.0.0.1:")
        assert anyone.get("/health").json() == {"status": "ok"}
        document = anyone.get("/openapi.json")
        paths = {k: v for k, v in document.json()["paths"].items() if not k.startswith("/public")}
        statuses = {
            anyone.request(
                method, re.sub("{.*?}", "x", path) + "?position=0&old_size=0"
            ).status_code
            for path in paths.keys() - {"/health"}
            for method in paths[path]
        }
        assert statuses == {401} and len(paths) == 27
        schemas = document.json()["components"]["schemas"]
        assert set(re.findall('"#/components/schemas/(.*?)"', document.text)) <= schemas.keys()
        assert anyone.get("/nowhere").json()["code"] == "NOT_FOUND"


@pytest.mark.parametrize("path", ["/v1/records/batch", "/v1/records:batch"])
def test_both_batch_paths_fail_a_record_alone(http, path):
    good = whole(http.agent)
    records = [
        whole(http.agent, prompt="half a pair \ud83d"),
        good,
        whole(http.agent, prompt=5),
        whole(new_id()),
        good | {"prompt": "else"},
        7,
    ]
    answer = http.post(path, content=json.dumps({"records": records})).json()["results"]
    invalid = "validation_failed"
    assert [result.get("code") for result in answer] == [
        *(invalid, None, invalid, "auth_invalid", "record_id_conflict", invalid)
    ]
    assert answer[2]["record_id"] == records[2]["record_id"]
    assert http.post("/v1/records", json=good | {"prompt": "else"}).status_code == 409
    for count in (0, 51):
        assert f"got {count}" in batch(http, [good] * count, path).json()["message"]


def test_pages_lose_nothing_while_records_arrive(http):
    def write(_):
        results = batch(http, [whole(http.agent) for _ in range(30)]).json()["results"]
        return [result["record_id"] for result in results]

    with ThreadPoolExecutor(4) as pool:
        written = {key for keys in pool.map(write, range(8)) for key in keys}
    path, seen, cursor = f"/v1/traces/{http.agent}", [], ""
    while cursor is not None:
        page = http.get(path, params={"limit": 24, "before": cursor}).json()
        seen += [record["record_id"] for record in page["records"]]
        cursor = page["next_cursor"]
        write(0)
    assert len(seen) == 240 and set(seen) == written
    assert http.get(path, params={"before": seen[5]}).json()["records"][0]["record_id"] == seen[6]
    for query in ({"limit": 501}, {"limit": 0}, {"limit": "x"}, {"before": "-1"}):
        assert http.get(path, params=query).json()["details"]["field"] in query


def test_content(http):
    page = b"<script>alert(1)</script>"
    path = f"/v1/content/{sha256(page).hexdigest()}"
    first = http.put(path, content=page, headers={"content-type": "text/html"})
    again = http.put(path, content=page, headers={"content-type": "text/plain"})
    assert (first.status_code, again.status_code, again.json()) == (201, 200, first.json())
    got = http.get(path)
    assert (got.content, got.headers["etag"]) == (page, f'"{first.json()["sha256"]}"')
    assert got.headers["content-type"] == http.head(path).headers["content-type"] == "text/html"
    assert "sandbox" in got.headers["content-security-policy"]
    assert http.put(path, content=b"else").status_code == 400


def test_one_owner_can_neither_read_nor_detect_anothers_data(connect):
    alice, eve = connect(), connect()
    real = {"agent": alice.agent, "record": new_id(), "hash": sha256(b"hers").hexdigest()}
    fake = {"agent": new_id(), "record": new_id(), "hash": sha256(b"none").hexdigest()}
    alice.put(f"/v1/content/{real['hash']}", content=b"hers")
    alice.post("/v1/records", json=whole(alice.agent, record_id=real["record"]))

    def probe(agent, record, hash):
        ref = {"sha256": hash, "bytes": 4, "media_type": "text/plain"}
        cites = {"schema_version": "0.4", "executor": "ai", "record_phase": "concurrent"}
        trace = f"/v1/traces/{agent}"
        answers = [
            *(eve.get(trace + end) for end in ("", "/checkpoint", "/leaves")),
            eve.get(f"{trace}/inclusion?position=0"),
            eve.get(f"{trace}/consistency?old_size=1"),
            eve.get(f"/v1/traces/{eve.agent}?before={record}"),
            eve.get(f"/v1/records/{record}"),
            eve.get(f"/v1/sessions/c1?agent_id={agent}"),
            eve.get(f"/v1/agents/{agent}"),
            eve.patch(f"/v1/agents/{agent}", json={"name": "mine"}),
            eve.get(f"/v1/content/{hash}"),
            eve.post("/v1/proofs", json={"record_id": record}),
            eve.post("/v1/proofs", json={"agent": agent}),
            eve.post("/v1/proofs", json={"agent": eve.agent, "withhold": [record]}),
            eve.post("/v1/records", json=whole(agent)),
            eve.post("/v1/records", json=whole(eve.agent, upstream_record_id=[record])),
            eve.post("/v1/records", json=whole(eve.agent, prompt=ref, output_payload=ref, **cites)),
        ]
        assert all(answer.is_client_error for answer in answers)
        dry = batch(eve, [whole(agent, record_id=record)], "/v1/records/validate").json()
        assert (dry["results"][0]["sequence"], dry["results"][0]["is_duplicate"]) == (0, False)
        return [re.sub(f"{agent}|{record}|{hash}", "", answer.text) for answer in answers]

    assert probe(**real) == probe(**fake)
    assert eve.put(f"/v1/content/{real['hash']}", content=b"hers").status_code == 201
    same_id = eve.post("/v1/records", json=whole(eve.agent, record_id=real["record"])).json()
    assert (same_id["is_duplicate"], same_id["sequence"]) == (False, 0)
    assert [agent["agent_id"] for agent in eve.get("/v1/agents").json()["agents"]] == [eve.agent]


def test_owners_need_the_admin_token_and_keys_are_stored_hashed(server, http):
    details = {"email": f"{new_id()}@example.com", "display_name": "Acme"}
    assert http.post("/v1/owners", json=details, headers={"x-admin-token": "no"}).status_code == 401
    token = {"x-admin-token": ADMIN_TOKEN}
    owner = http.post("/v1/owners", json=details, headers=token).json()
    old = owner.pop("api_key")
    assert re.fullmatch("sl_[0-9a-f]{64}", old) and files_holding(server.data, old[3:]) == []
    assert http.post("/v1/owners", json=details, headers=token).json() == owner
    assert http.post("/v1/owners", json={"email": "local"}, headers=token).status_code == 400

    http.headers["x-api-key"] = old
    assert http.patch("/v1/owners/me", json={"website": "w"}).json()["display_name"] == "Acme"
    new = http.post("/v1/owners/me/rotate-key").json()["api_key"]
    assert http.get("/v1/owners/me").status_code == 401
    assert http.get("/v1/owners/me", headers={"x-api-key": new}).json()["website"] == "w"


def test_agents(http):
    details = {"name": "bob", "tags": ["t"], "wallet": {"address": "0x1"}}
    bob = http.post("/v1/agents", json=details).json()
    assert (bob["tags"], bob["agent_wallet_address"]) == (["t"], "0x1")
    assert http.post("/v1/agents", json={"name": "bob"}).json() == bob
    assert http.get("/v1/agents?name=bob").json() == bob
    path = f"/v1/agents/{bob['agent_id']}"
    assert http.patch(path, json={"name": "ada"}).status_code == 409
    assert http.patch(path, json={"public_key": "x"}).json()["details"]["field"] == "public_key"
    assert http.patch(path, json={"name": "cy"}).json()["tags"] == ["t"]
    assert http.get("/v1/agents?name=bob").status_code == 404
    assert http.post("/v1/agents", json={}).json()["message"] == "name: required"


def test_size_and_nesting_are_refused_clearly(server, http):
    # Only the headers are sent: the refusal must not wait for the body.
    with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)) as connection:
        head = f"x-api-key: {http.headers['x-api-key']}\r\ncontent-length: {10**10}\r\n\r\n"
        connection.sendall(f"PUT /v1/content/x HTTP/1.1\r\nhost: localhost\r\n{head}".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    unannounced = http.post("/v1/records", content=iter([b" " * 2**19] * 3))
    assert "limit of 1,048,576 bytes" in unannounced.json()["message"]
    deep = b'{"records":[{"a":' + b"[" * 200_000 + b"]" * 200_000 + b"}]}"
    for path in ("/v1/records", "/v1/records/batch", "/v1/agents"):
        assert "nested" in http.post(path, content=deep).json()["message"]
        for body in (b"", b"\xff", b"[]", b'{"records": 1}'):
            assert http.post(path, content=body).status_code == 400


def test_rate_limits_are_for_each_owner_and_for_failed_logins(admin, data):
    busy, quiet = (admin.owners.add(name)[1] for name in ("busy", "quiet"))
    with (
        serving(data, "--rate-limit=1", admin_token="") as (_, url),
        httpx.Client(base_url=url, timeout=120) as http,
    ):
        assert "no admin token" in http.post("/v1/owners", json={}).json()["message"]
        for key in (busy, "wrong"):
            answers = (http.get("/v1/agents", headers={"x-api-key": key}) for _ in range(2000))
            refusal = next(answer for answer in answers if answer.status_code == 429)
            assert refusal.headers["retry-after"] == "1"
        assert http.get("/v1/agents", headers={"x-api-key": quiet}).status_code == 200
        with Ledger(url, api_key=busy) as patient:
            assert patient.agents() == []


def test_a_damaged_trace_fails_alone_and_tells_the_client_nothing(server, connect):
    damaged, healthy = connect(), connect()
    damaged.post("/v1/records", json=whole(damaged.agent))
    agent = f"SELECT number FROM agents WHERE agent_id = '{damaged.agent}'"
    behind_its_back(server.data, f"DELETE FROM checkpoints WHERE agent = ({agent})")
    with ThreadPoolExecutor(8) as pool:
        clients = [damaged, healthy] * 12
        answers = list(pool.map(lambda c: c.post("/v1/records", json=whole(c.agent)), clients))
    assert [answer.status_code for answer in answers] == [503, 200] * 12
    assert "ada" not in answers[0].text


def test_the_client_keeps_its_connection_and_a_lost_reply_stores_nothing_twice(server, http):
    peers, lost = [], []

    class Relay(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            peers.append(self.client_address)
            answer = http.post(
                self.path, content=self.rfile.read(int(self.headers["content-length"]))
            )
            if len(peers) == 3:
                lost.append(answer.json()["results"][0]["is_duplicate"])
                self.close_connection = True
                return
            head = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n" % len(answer.content)
            self.wfile.write(head + answer.content)

    with HTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        with Ledger(f"http://127.0.0.1:{relay.server_port}", api_key="relayed") as ledger:
            acks = [ledger.append(thought(http.agent)) for _ in range(3)]
        relay.shutdown()
    assert lost == [False] and len(set(peers[:3])) == 1
    assert [(ack.sequence, ack.is_duplicate) for ack in acks] == [(0, False), (1, False), (2, True)]


def test_the_client_names_a_bad_key_and_an_absent_server(server, monkeypatch):
    with pytest.raises(AuthError, match="TRACEKEEP_API_KEY"):
        Ledger(server.url)
    with Ledger(server.url, api_key="sl_wrong") as ledger, pytest.raises(AuthError):
        ledger.append(thought())
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(UnavailableError, match=f"cannot reach {url}"):
            Ledger(url.replace("//", "//proxy:password@"), api_key="sl_any").append(thought())


def wrapped(filler, **fields):
    key = base64.b64encode(filler * 60).decode()
    return {"wrap_alg": "A256GCM", "wrapped_key": key, "master_key_id": "0" * 16, **fields}


def test_content_keys_are_stored_replaced_and_listed_for_their_owner_alone(http, connect):
    def listed(client, **query):
        page = client.get("/v1/content-keys", params=query).json()
        return [key["key_id"] for key in page["keys"]], page["next_after"]

    other, first = connect(), wrapped(b"1", agent_id=http.agent, session_id="c1")
    assert http.put("/v1/content-keys/b/1", json=first).json()["created"] is True
    assert http.put("/v1/content-keys/b/1", json=wrapped(b"2")).json()["created"] is False
    assert http.get("/v1/content-keys/b/1").json().items() >= (first | wrapped(b"2")).items()
    for key_id in ("猫", "a%00"):
        http.put(f"/v1/content-keys/{key_id}", json=wrapped(b"3"))
    assert listed(http, limit=2) == (["a\0", "b/1"], "b/1")
    assert listed(http, after="b/1", limit=1) == (["猫"], None)
    assert listed(http, session_id="c1") == listed(http, agent_id=http.agent) == (["b/1"], None)
    assert listed(other) == ([], None) and other.get("/v1/content-keys/b/1").status_code == 404
    assert other.put("/v1/content-keys/k", json=first).status_code == 404
    for field, value in {"wrapped_key": "AAAA", "wrap_alg": "none", "master_key_id": "x"}.items():
        refusal = http.put("/v1/content-keys/k", json=first | {field: value}).json()
        assert (refusal["status"], refusal["details"]["field"]) == (400, field)


@pytest.mark.parametrize("has_route", [True, False])
def test_small_payloads_share_a_request(http, monkeypatch, has_route):
    uploads, send = [], httpx.Client.send

    def counted(client, request, **options):
        if request.url.path.startswith("/v1/content") and request.method != "GET":
            uploads.append(request.method)
            if request.method == "POST" and not has_route:
                return httpx.Response(404, request=request)
        return send(client, request, **options)

    monkeypatch.setattr(httpx.Client, "send", counted)
    payloads = ["é", b"\0\xff", {"n": 1}, b"x" * 2**20]
    step = {"agent_id": "ada", "session_id": "s", "behavior": "Thinking", "schema_version": "0.5"}
    with Ledger(str(http.base_url), api_key=http.headers["x-api-key"]) as ledger:
        acks = ledger.append_many([step | {"output_payload": one} for one in payloads])
        stored = [ledger.value(ledger.record(ack.record_id)["output_payload"]) for ack in acks]
    assert stored == payloads
    assert uploads == ["POST", *["PUT"] * (1 if has_route else 4)]
