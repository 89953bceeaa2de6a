"""Public agents on a real server: what anyone may read, and that nothing else is reachable."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import httpx
import pytest
from ledger.conftest import attach, on_postgres
from ledger.support import new_id, run, serving, thought

from tracekeep.ledger import Ledger, LedgerAdmin, Log, open_proof, score_proof, verify
from tracekeep.server.app import create_app
from tracekeep.web.app import _ROUTES as PAGE_ROUTES

PASSWORD = "vq7Lm2Xr9Tz4Kp8W"
GIVEN_AWAY = f"postgres://admin:{PASSWORD}@db.internal/app"


@pytest.fixture(scope="module")
def site(request, tmp_path_factory):
    data = tmp_path_factory.mktemp("public")
    if on_postgres(request.config):
        attach(data, request.getfixturevalue("cluster").new_database())
    with (
        serving(data, "--public-rate-limit=100000", "--no-sync") as (_, url),
        Ledger(data) as ledger,
        httpx.Client(base_url=url, timeout=120) as anyone,
    ):
        yield SimpleNamespace(data=data, url=url, ledger=ledger, get=anyone.get, anyone=anyone)


@pytest.fixture
def agent(site):
    """A public agent with one cycle."""
    name = f"agent-{new_id()[:8]}"
    with site.ledger.cycle(name, "first") as cycle:
        cycle.observing("The odds moved", {"home": 2.1})
        cycle.thinking("Home is underpriced", confidence=0.7, alternatives=["no bet"])
        bet = cycle.acting("bet.place", "10 on home", {"stake": 10})
    run("ledger", "public", name, "--data", site.data)
    return SimpleNamespace(
        name=name, id=bet.agent_id, bet=bet.record_id, at=f"/public/{bet.agent_id}"
    )


def everything(site, agent, sessions=(), records=(), hashes=()):
    """The answers of every public route about an agent."""
    paths = ["", "/score.json", "/keys", "/checkpoint", "/cycles", "/trace.proof", "/proof?since=1"]
    paths += [f"/{route}?session_id={one}" for one in sessions for route in ("cycle", "proof")]
    for one in records:
        paths += [f"/records/{one}", f"/proof?record_id={one}&reveal_secrets=true"]
        paths += [f"/proof?record_id={one}&upstream=true"]
        paths += [f"/records/{one}/content/{sha256}" for sha256 in hashes]
    answers = [site.get(agent.at + path) for path in paths]
    answers += [site.get("/public"), site.get("/public/index.json")]
    assert {answer.status_code for answer in answers} <= {200, 404}
    return "\n".join(answer.text for answer in answers)


def test_anyone_reads_a_public_agent_live(site, agent):
    key = site.ledger.key()
    assert site.get(f"{agent.at}/keys").json() == {"keys": [key]}
    assert site.get(f"/public/{agent.name}/checkpoint").text == site.ledger.checkpoint(agent.id)
    steps = site.get(f"{agent.at}/cycle?session_id=first").json()["records"]
    assert steps == site.ledger.session(agent.id, "first", closings=True)
    sha256 = steps[1]["output_payload"]["sha256"]
    payload = site.get(f"{agent.at}/records/{steps[1]['record_id']}/content/{sha256}")
    assert payload.text == "Home is underpriced"
    for query in (f"record_id={agent.bet}&upstream=true", "session_id=first", "since=1"):
        assert verify(site.get(f"{agent.at}/proof?{query}").content, key).records >= 3

    site.get(f"{agent.at}/score.json")
    site.ledger.append(thought(agent.name, "second"))
    newest = site.get(f"{agent.at}/cycles?limit=1").json()
    older = site.get(f"{agent.at}/cycles?before={newest['next_cursor']}").json()
    assert [one["session_id"] for one in newest["cycles"] + older["cycles"]] == ["second", "first"]
    scored = score_proof(site.get(f"{agent.at}/trace.proof").content, key)[1]
    served = site.get(f"{agent.at}/score.json").json()
    assert (served["records"], served["process"]) == (scored.records, scored.process)


def test_one_page_lists_the_public_agents_with_names_as_text(site, agent):
    site.ledger.update_agent(agent.id, name=f"<script>{agent.name}")
    site.ledger.register("still-empty", public=True)
    page = site.get("/public", headers={"accept": "text/html"}).text
    row = next(line for line in page.splitlines() if agent.at in line)
    assert f"&lt;script&gt;{agent.name}" in row and "<td>signed</td>" in row
    assert f"<td>{site.ledger.score(agent.id).process:.3g}</td>" in row
    assert "still-empty" in page and "<script>" not in page + site.get(agent.at).text
    assert site.get("/public/still-empty").status_code == 200


def test_it_can_be_undone_and_then_looks_like_no_agent(site, agent):
    assert agent.id in run("ledger", "public", "--data", site.data).stdout
    assert site.get(agent.at).headers["cache-control"] == "no-store"
    run("ledger", "public", agent.name, "--off", "--data", site.data)
    assert agent.id not in run("ledger", "public", "--data", site.data).stdout
    assert agent.id not in everything(site, agent, ["first"], [agent.bet])
    assert site.get(agent.at).text == site.get(f"/public/{new_id()}").text
    run("ledger", "public", agent.name, "--data", site.data)
    assert site.get(agent.at).status_code == 200


def test_an_owner_opts_in_only_its_own_agents(site, agent):
    with LedgerAdmin(site.data) as admin:
        headers = {"x-api-key": admin.owners.add(new_id())[1]}
    refused = site.anyone.patch(f"/v1/agents/{agent.id}", json={"public": False}, headers=headers)
    assert refused.status_code == 404
    with Ledger(site.url, api_key=headers["x-api-key"]) as theirs:
        assert not theirs.register(agent.name).public
        assert site.get(f"/public/{agent.name}/keys").status_code == 200
        assert theirs.update_agent(agent.name, public=True).public
    assert site.get(f"/public/{agent.name}/keys").status_code == 400


def test_a_secret_is_withheld_in_every_cycle_once_any_gives_it_away(site, agent):
    quoting = site.ledger.append(thought(agent.name, "quotes", prompt=f"try {PASSWORD} first"))
    site.get(f"{agent.at}/score.json")
    giving = site.ledger.append(
        thought(agent.name, "gives", prompt=GIVEN_AWAY, schema_version="0.5")
    )
    site.get(f"{agent.at}/score.json")
    later = site.ledger.append(thought(agent.name, f"named-{PASSWORD}"))
    ids = [quoting.record_id, giving.record_id, later.record_id]
    sha256 = site.ledger.record(giving.record_id)["prompt"]["sha256"]

    assert PASSWORD not in everything(
        site, agent, ["quotes", "gives", later.session_id], ids, [sha256]
    )
    assert site.get(f"{agent.at}/records/{giving.record_id}").json()["withheld"]
    proof = site.get(f"{agent.at}/trace.proof").content
    assert verify(proof, site.ledger.key(), partial=True).withheld == 3
    assert "at worst" in site.get(agent.at).text


def test_what_is_erased_goes_at_once_and_a_secret_uploaded_again_stays_hidden(site, agent):
    text = f"{GIVEN_AWAY} {agent.name}"
    giving = site.ledger.append(thought(agent.name, "gives", prompt=text, schema_version="0.5"))
    gone = site.ledger.append(thought(agent.name, "regretted"))
    sha256 = site.ledger.record(giving.record_id)["prompt"]["sha256"]
    assert "regretted" in everything(site, agent)
    with LedgerAdmin(site.data) as admin:
        admin.erase([gone.record_id], [sha256], rewrite=False)
    assert "regretted" not in everything(site, agent, records=[gone.record_id])
    site.ledger.put_content(text)
    assert PASSWORD not in everything(site, agent, ["gives"], [giving.record_id], [sha256])


@pytest.mark.parametrize("only_content", [False, True])
def test_erasing_what_gave_a_secret_away_does_not_show_its_repeats(only_content, site, agent):
    text = f"{GIVEN_AWAY} {agent.name}"
    giving = site.ledger.append(thought(agent.name, "gives", prompt=text, schema_version="0.5"))
    quoting = site.ledger.append(thought(agent.name, "quotes", prompt=f"try {PASSWORD} first"))
    sha256 = site.ledger.record(giving.record_id)["prompt"]["sha256"]
    with LedgerAdmin(site.data) as admin:
        lost = ([], [sha256]) if only_content else ([giving.record_id], [])
        admin.erase(*lost, reason=f"it shows {PASSWORD}", rewrite=False)
        assert PASSWORD not in everything(site, agent, ["quotes"], [quoting.record_id])
        admin.erase([quoting.record_id], rewrite=False)
    assert not verify(site.get(f"{agent.at}/trace.proof").content, site.ledger.key()).withheld


def private_record(site):
    text = f"confidential-{new_id()}"
    ack = site.ledger.append(
        thought("private-agent", "private-cycle", prompt=text, schema_version="0.5")
    )
    return ack, site.ledger.record(ack.record_id)["prompt"]["sha256"]


def test_citing_a_private_record_does_not_open_it(site, agent):
    private, sha256 = private_record(site)
    sources = [{"kind": "record", "ref": private.record_id}]
    citing = site.ledger.append(thought(agent.name, "cites", sources=sources, schema_version="0.5"))
    ids = [citing.record_id, private.record_id]
    shown = everything(site, agent, ["cites", "private-cycle"], ids, [sha256])
    assert not re.search("confidential|private-agent|private-cycle", shown)
    proof = site.get(f"{agent.at}/proof?record_id={citing.record_id}&upstream=true").content
    opened = open_proof(proof, site.ledger.key(), partial=True)
    assert [record.record_id for record in opened.records] == [citing.record_id]
    for route in ("records/", "proof?record_id="):
        known, unknown = (site.get(f"{agent.at}/{route}{one}") for one in (ids[1], new_id()))
        assert (known.status_code, known.text) == (404, unknown.text)


def test_route_by_route_nothing_else_is_reachable(site, agent, tmp_path):
    private, sha256 = private_record(site)
    log = Log.open(tmp_path / "unused")
    routes = [*create_app(log, admin_token=None, rate_limit=1).routes, *PAGE_ROUTES]
    assert len(routes) > 50
    values = {"record_id": private.record_id, "sha256": sha256, "session_id": "private-cycle"}
    reached = set()
    for route in routes:
        for who in (agent.id, private.agent_id, "private-agent"):
            named = values | {"agent": who, "agent_id": who, "name": who}
            path = re.sub(
                r"{(\w+)(:\w+)?}", lambda found, named=named: named.get(found[1], "1"), route.path
            )
            for method in route.methods or ["GET"]:
                query = {"agent_id": who, "session_id": "private-cycle"}
                answer = site.anyone.request(
                    method, path, params=query, content=json.dumps({"agent": who})
                )
                assert not re.search(f"confidential|{private.record_id}", answer.text), path
                assert answer.status_code in (200, 400, 401, 404, 429), path
                if answer.is_success:
                    assert (
                        "private-agent" not in answer.text and private.agent_id not in answer.text
                    )
                    assert method in ("GET", "HEAD")
                    reached.add((route.path, who == agent.id))
    for_all = {"/health", "/openapi.json", "/public", "/public/index.json"}
    assert {path for path, is_public in reached if not is_public} == for_all
    ends = ("", "/score.json", "/keys", "/checkpoint", "/cycles", "/trace.proof")
    assert {path for path, _ in reached} == for_all | {"/public/{agent}" + end for end in ends}


def test_readers_are_limited_by_address_and_owners_are_not_held_up(data, admin):
    api_key = admin.owners.add("acme")[1]
    with serving(data, "--public-rate-limit=1") as (_, url), httpx.Client(base_url=url) as http:
        answers = [http.get("/public/nobody/keys") for _ in range(40)]
        refused = next(answer for answer in answers if answer.status_code == 429)
        assert int(refused.headers["retry-after"]) >= 1
        assert http.get("/v1/keys", headers={"x-api-key": api_key}).status_code == 200


def test_large_answers_that_are_asked_for_at_once_count_against_each_other(data, local):
    local.append(thought(prompt="plain words. " * 1_600_000))
    local.update_agent("ada", public=True)
    with serving(data, "--public-rate-limit=1") as (_, url), ThreadPoolExecutor(4) as pool:
        fetch = partial(httpx.get, timeout=120)
        answers = pool.map(fetch, [f"{url}/public/ada/trace.proof"] * 4)
        assert sorted(answer.status_code for answer in answers) == [200, 429, 429, 429]
