import pytest
from ledger.services import counterparts

from tracekeep.ledger import Anchors


@pytest.fixture(scope="session")
def tsa(tmp_path_factory):
    with counterparts.timestamp_authority(tmp_path_factory.mktemp("tsa")) as server:
        yield server


@pytest.fixture(scope="session")
def any_witness():
    with counterparts.witness() as server:
        yield server


@pytest.fixture
def witness(any_witness, local):
    """The witness, once it knows this test's log."""
    any_witness.admit(local.key())
    return any_witness


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    with counterparts.chain(tmp_path_factory.mktemp("chain")) as server:
        yield server


@pytest.fixture
def anchors(data):
    with Anchors(data) as anchors:
        yield anchors


@pytest.fixture
def submit(anchors):
    """Anchor with some endpoints, which must succeed."""

    def submit(*endpoints):
        outcomes = anchors.anchor([anchors.add(endpoint) for endpoint in endpoints] or None)
        assert [outcome.error for outcome in outcomes] == [""] * len(outcomes)
        return outcomes

    return submit
