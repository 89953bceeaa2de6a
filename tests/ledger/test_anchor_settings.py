"""Anchoring as far as it goes with no service. `make test-services` runs the rest."""

import json
import sys

import pytest
from ledger.support import is_untouched, python, run

from tracekeep.ledger import Anchors, Endpoint

URL = "http://127.0.0.1:9"  # Never contacted: the ledger is empty, or the usage is refused.


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "no endpoint is named"),
        (["--tsa", "localhost"], "starts with http"),
        (["--witness", URL], "needs its verifier key"),
        (["--witness", URL, "--witness-key", "a+b+c"], "not a verifier key"),
        (["--witness-key", "a+b+c"], "without --witness"),
        (["--chain", URL], "private key"),
        (["--chain", URL, "--chain-key", __file__], "64 hex digits"),
        (["--tsa", URL, "--tsa-cert", __file__], "holds no certificate"),
        (["--tsa", URL, "--every", "60"], "such as 90s"),
        (["--every", "1h"], "goes with"),
    ],
)
def test_bad_usage_names_its_cause_and_changes_nothing(data, arguments, cause):
    assert cause in run("anchor", *arguments, status=2).stderr
    assert is_untouched(data)


def test_endpoints_are_remembered_until_removed(data):
    with Anchors(data) as anchors:
        name = anchors.add(Endpoint("timestamp", URL, every=3600))
        assert anchors.add(Endpoint("timestamp", f"{URL}/other")) == f"{name}/2"
        assert anchors.due() == [name]
        run("anchor", "--tsa", URL)
        assert anchors.due() == []
    assert "1h" in run("anchor", "list").stdout
    run("anchor", "remove", URL)
    run("anchor", "remove", URL, status=1)
    listed = json.loads(run("anchor", "list", "--json").stdout)["anchors"]
    assert [one["name"] for one in listed] == [f"{name}/2"]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rlp", None)
    monkeypatch.delitem(sys.modules, "tracekeep.ledger.anchors.payer", raising=False)
    assert "[chain]" in run("anchor", "--chain", URL, "--chain-key", __file__, status=1).stderr


def test_the_extras_leave_the_recursion_limit_that_guards_against_deep_records():
    code = """
import sys
before = sys.getrecursionlimit()
from tracekeep.ledger.anchors import payer, timestamp
print(sys.getrecursionlimit() - before)
"""
    assert python(code).communicate()[0] == "0\n"
