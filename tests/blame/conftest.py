import pytest
from support.workshop import Workshop


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """A repository with one commit by a person, as the current folder."""
    made = Workshop(tmp_path / "shop")
    made.save("cart.py", "def total(prices):\n    return sum(prices) - discount_for(prices)\n")
    made.commit("Begin")
    monkeypatch.chdir(made.root)
    return made
