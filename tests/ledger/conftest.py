from types import SimpleNamespace

import httpx
import pytest
from ledger.support import new_id, serving

from tracekeep.ledger import Ledger, LedgerAdmin


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def local(data):
    with Ledger(data) as ledger:
        yield ledger


@pytest.fixture
def admin(data):
    with LedgerAdmin(data) as admin:
        yield admin


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One real server. Each test is a new owner on it."""
    data = tmp_path_factory.mktemp("served")
    with serving(data) as (_, url), LedgerAdmin(data) as admin:
        yield SimpleNamespace(
            url=url, data=data, admin=admin, new_key=lambda: admin.owners.add(new_id())[1]
        )


@pytest.fixture
def connect(server):
    """Return a function that gives a new owner's HTTP client, with an agent of its own."""
    clients = []

    def connect():
        client = httpx.Client(base_url=server.url, headers={"x-api-key": server.new_key()})
        client.agent = client.post("/v1/agents", json={"name": "ada"}).json()["agent_id"]
        clients.append(client)
        return client

    yield connect
    for client in clients:
        client.close()


@pytest.fixture
def http(connect):
    return connect()


@pytest.fixture(params=["embedded", "served"])
def ledger(request):
    """The same API, on a folder and over HTTP."""
    if request.param == "embedded":
        yield request.getfixturevalue("local")
    else:
        server = request.getfixturevalue("server")
        with Ledger(server.url, api_key=server.new_key()) as ledger:
            yield ledger
