import pytest
from ledger.support import database_of


@pytest.fixture
def url(data):
    return database_of(data)
