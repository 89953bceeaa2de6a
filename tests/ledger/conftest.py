from types import SimpleNamespace

import httpx
import pytest
from ledger.support import behind_its_back, installed, new_id, serving

from tracekeep.ledger import Ledger, LedgerAdmin


def pytest_addoption(parser):
    parser.addoption("--store", choices=["sqlite", "postgres"], default="sqlite")


def pytest_configure(config):
    config.addinivalue_line("markers", "embedded_only: is about the file ledger.db itself")


def on_postgres(config):
    return config.getoption("--store", "sqlite") == "postgres"


def pytest_collection_modifyitems(config, items):
    if on_postgres(config):
        items[:] = [item for item in items if not item.get_closest_marker("embedded_only")]


@pytest.fixture(scope="session")
def cluster():
    from ledger.postgres import running_cluster

    installed("postgres")
    with running_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def database(cluster):
    return cluster.new_database()


def attach(folder, url):
    folder.mkdir(mode=0o700, exist_ok=True)
    (folder / "ledger.url").write_text(url)


@pytest.fixture(autouse=True)
def data(request, tmp_path):
    """The data folder, whose ledger is in the store that `--store` names."""
    folder = tmp_path / "data"
    if on_postgres(request.config):
        attach(folder, request.getfixturevalue("database"))
        behind_its_back(folder, "DROP SCHEMA IF EXISTS tracekeep CASCADE")
    return folder


@pytest.fixture
def key_file(admin):
    return admin.key_file


@pytest.fixture
def local(data):
    with Ledger(data) as ledger:
        yield ledger


@pytest.fixture
def admin(data):
    with LedgerAdmin(data) as admin:
        yield admin


@pytest.fixture(scope="session")
def server(request, tmp_path_factory):
    """One real server. Each test is a new owner on it."""
    data = tmp_path_factory.mktemp("served")
    if on_postgres(request.config):
        attach(data, request.getfixturevalue("cluster").new_database())
    with serving(data) as (_, url), LedgerAdmin(data) as admin:
        yield SimpleNamespace(
            url=url, data=data, admin=admin, new_key=lambda: admin.owners.add(new_id())[1]
        )


@pytest.fixture
def connect(server):
    """Return a function that gives a new owner's HTTP client, with an agent of its own."""
    clients = []

    def connect():
        client = httpx.Client(
            base_url=server.url, headers={"x-api-key": server.new_key()}, timeout=120
        )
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
