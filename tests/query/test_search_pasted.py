"""Queries that hold what looks like syntax."""

from builders import Pi


def test_a_misremembered_quotation_is_told_to_drop_its_quotes(synced, cli):
    synced(Pi(1).turn("The banner is gone", "Restored"))
    assert "Without them" in cli("search", '"banner has gone"').stderr
    assert "Without them" not in cli("search", "zebra").stderr
