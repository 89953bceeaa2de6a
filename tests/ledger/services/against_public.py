"""What a server says of a public agent's anchors, and what a reader makes of them."""

import httpx
from ledger.support import chain, run, serving


def test_the_listed_level_is_the_one_that_a_reader_can_check(data, local, tsa, witness, submit):
    chain(local, 3)
    chain(local, 2, agent="bob")
    private = local.agent("bob").agent_id
    local.update_agent("ada", public=True)
    with serving(data) as (_, url):
        check = ("verify", f"{url}/public/ada", "--key", local.key())
        for service, level, root in (
            (tsa, "timestamped", ("--tsa-cert", tsa.root)),
            (witness, "witnessed", ("--witness-key", witness.key)),
        ):
            assert "unanchored" in run(*check, *root, "--level", level, status=1).stdout
            submit(service.endpoint)
            (listed,) = httpx.get(f"{url}/public/index.json").json()["agents"]
            assert (listed["level"], listed["anchored_records"]) == (level, 3)
            assert "Verified" in run(*check, *root, "--level", level).stdout
        chain(local, 1)
        assert "witnessed, for the first 3 records" in httpx.get(f"{url}/public").text
        assert private not in httpx.get(f"{url}/public/ada/trace.proof").text
