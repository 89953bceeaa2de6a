"""The HTTP API takes the short record that `ledger append` takes."""

import json

from ledger.support import new_id, thought, whole


def names(http):
    return [agent["name"] for agent in http.get("/v1/agents").json()["agents"]]


def test_a_short_record_is_filled_in_and_its_agent_added(http):
    ack = http.post("/v1/records", json=thought("grace")).json()
    stored = http.get(f"/v1/records/{ack['record_id']}").json()
    assert (stored["schema_version"], stored["prompt"], stored["inputs"]) == ("0.3", "why?", [])
    assert stored["agent_id"] == http.get("/v1/agents?name=grace").json()["agent_id"]


def test_payloads_become_content_in_a_later_schema(http):
    ack = http.post("/v1/records", json=thought(schema_version="0.5")).json()
    ref = http.get(f"/v1/records/{ack['record_id']}").json()["prompt"]
    assert http.get(f"/v1/content/{ref['sha256']}").text == "why?"


def test_a_long_payload_is_taken_unless_the_record_is_whole(http):
    prompt = "word " * 400_000
    ack = http.post("/v1/records", json=thought(prompt=prompt)).json()
    ref = http.get(f"/v1/records/{ack['record_id']}").json()["prompt"]
    assert http.get(f"/v1/content/{ref['sha256']}").text == prompt
    assert http.post("/v1/records", json=whole(http.agent, prompt=prompt)).status_code == 413


def test_a_file_as_windows_saves_it_can_be_the_body(http):
    def saved(value):
        return (json.dumps(value, indent=2) + "\n").replace("\n", "\r\n").encode("utf-8-sig")

    assert http.post("/v1/records", content=saved(thought())).json()["sequence"] == 0
    batch = http.post("/v1/records/batch", content=saved({"records": [whole(http.agent)]}))
    assert batch.json()["results"][0]["sequence"] == 1


def test_sending_it_again_is_a_duplicate_and_another_body_a_conflict(http):
    record = thought(record_id=new_id())
    first, again = (http.post("/v1/records", json=record).json() for _ in range(2))
    assert again == first | {"is_duplicate": True}
    assert http.post("/v1/records", json=record | {"prompt": "how?"}).status_code == 409


def test_a_batch_mixes_both_forms_in_order(http):
    first = new_id()
    records = [
        thought(record_id=first),
        thought("bad", behavior="Dreaming"),
        whole(http.agent, upstream_record_id=[first]),
        thought("sealer", "tracekeep.seals"),
        thought("grace"),
    ]
    for route, agents in (("validate", ["ada"]), ("batch", ["ada", "grace"])):
        results = http.post(f"/v1/records/{route}", json={"records": records}).json()["results"]
        assert [one.get("sequence") for one in results] == [0, None, 1, None, 0]
        assert names(http) == agents


def test_it_reaches_no_other_owner(http, connect):
    other = connect()
    assert http.post("/v1/records", json=thought("ada")).json()["agent_id"] == http.agent
    for agent_id in (other.agent, new_id()):
        assert http.post("/v1/records", json=thought(agent_id)).status_code == 401


def test_a_signed_record_must_be_whole(http):
    answer = http.post("/v1/records", json=thought(), headers={"x-record-signature": "AAAA"})
    assert answer.status_code == 400 and "must be whole" in answer.json()["message"]
