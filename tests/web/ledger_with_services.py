"""The ledger's pages with real anchors, and on PostgreSQL: `make test-ledger-pages`."""

import re
import threading

import pytest
from builders import Claude
from ledger.conftest import attach
from ledger.postgres import running_cluster
from ledger.services import counterparts
from ledger.support import behind_its_back, installed
from support.waiting import eventually
from web.agents import careless_forecaster, eventful_trader
from web.support import checked, crawl, links, text_of

from tracekeep.ledger import Anchors, Endpoint, Ledger


@pytest.fixture(scope="module")
def cluster():
    installed("postgres")
    with running_cluster() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgres"])
def made(request, history):
    """A ledger of either kind, with agents in it."""
    if request.param == "postgres":
        attach(history.folder, request.getfixturevalue("cluster").new_database())
    with Ledger() as ledger:
        careless_forecaster(ledger)
        return eventful_trader(ledger)


@pytest.fixture
def tsa(tmp_path_factory):
    with counterparts.timestamp_authority(tmp_path_factory.mktemp("tsa")) as server:
        yield server


def schedule(server):
    with Anchors() as anchors:
        anchors.add(Endpoint("timestamp", server.url, every=3600))


def anchors_text(served):
    return text_of(served.get("/ledger")).partition("Anchors")[2].partition("The log's key")[0]


def test_every_page_answers_and_tells_the_same(made, synced, serve):
    history = synced(trace := Claude("told").turn("Count the apples", "Seven"))
    history.publish(trace.id)
    history.sync()
    served = serve()
    kinds = {url.rpartition("/")[2] for url in crawl(served, "/ledger", each=4)}
    assert kinds >= {"pending", "score", "proof"}
    assert "Cites a step of scout" in text_of(
        served.get(f"/ledger/records/{made.failed.record_id}")
    )
    assert len(links(served.get("/ledger/trader/pending"), "data-row")) == 2
    assert len(links(served.get("/ledger/trader", q="LIMIT over"), "data-row")) == 1
    assert len(links(served.get("/ledger/trader", until="today"), "data-row")) == 2
    (listing,) = links(served.get(f"/s/{trace.id}"), "/cycles")
    assert "Count the apples" in served.get(links(served.get(listing), "data-row")[0]).text
    assert "Passed" in text_of(checked(served, "audit"))

    assert "0.014" in served.get("/ledger/oracle/score").text
    behind_its_back(history.folder, "UPDATE entries SET body = salt WHERE position = 1")
    refused = text_of(served.get("/ledger/oracle/score", 500))
    assert "0.014" not in refused and "server's log" not in refused


def test_a_working_anchor_is_shown_and_is_in_the_download(made, tsa, serve, cli, tmp_path):
    schedule(tsa)
    served = serve()
    eventually(lambda: "not yet anchored" not in anchors_text(served))
    assert re.search(r"anchored timestamp:127\S* 3 checkpoints as of \d{4}", anchors_text(served))
    (tmp_path / "proof").write_bytes(served.get("/ledger/oracle/proof").content)
    verified = cli("verify", tmp_path / "proof", "--key", served.key, "--tsa-cert", tsa.root)
    assert "timestamp" in verified.stdout.lower()


def test_no_page_waits_for_an_anchor_that_hangs(made, serve):
    let_go = threading.Event()

    def hang(_path, _body):
        let_go.wait()
        return 503, b"<b>Down</b>"

    with counterparts.http_server(hang) as hanging:
        schedule(hanging)
        served = serve()
        try:
            eventually(lambda: hanging.seen)
            with Ledger() as ledger:
                latest = ledger.cycle("trader").acting("bet.place", "Meanwhile")
            for path in ("", "/trader", "/trader/pending", "/oracle/score", "/trader/proof"):
                served.get(f"/ledger{path}")
            assert "Meanwhile" in served.get(f"/ledger/records/{latest.record_id}").text
            # All that was answered within the first attempt.
            assert len(hanging.seen) == 1 and "not yet anchored" in anchors_text(served)
        finally:
            let_go.set()
        eventually(lambda: "failing" in anchors_text(served))
        assert "503" in anchors_text(served) and "<b>" not in served.get("/ledger").text


def test_pages_say_that_the_database_is_down_and_come_back_with_it(history, cluster, synced, serve):
    url = cluster.new_database()
    attach(history.folder, url)
    with Ledger() as ledger:
        careless_forecaster(ledger)
    synced(trace := Claude("told").turn("Count the apples", "Seven"))
    served = serve()
    paths = ["/ledger", *(f"/ledger/oracle{end}" for end in ("", "/0", "/score", "/pending"))]
    for path in paths:
        served.get(path)
    cluster.crash()
    try:
        for path in paths:
            text = text_of(served.get(path, 500))
            assert "127.0.0.1" in text and url.split(":")[2].partition("@")[0] not in text, text
        for path in ("/", f"/s/{trace.id}", "/status", "/records/1"):
            served.get(path)
    finally:
        cluster.start()
    for path in paths:
        served.get(path)
