import re

from support.credentials import github_token
from support.workshop import TAX

from tracekeep import History
from tracekeep.mcp.tools import Tools


def test_an_agent_asks_why_a_line_is_there(shop, synced):
    trace = shop.agent(f"Add tax with {github_token()}").reply("Rates differ by country.")
    shop.write(trace, "tax.py", TAX)
    shop.commit()
    synced(trace)
    with History(masked=True) as masked:
        tools = Tools(masked)
        line = tools.blame(str(shop.root / "tax.py"), 2).text()
        commit = tools.blame(str(shop.root), commit="HEAD").text()
        assert "tax_for" in tools.read(around=re.search(r"i\d+\.\d+", line)[0]).text()
        assert "unknown" in tools.blame("cart.py").text()
    assert f"lines 2-2 | session={trace.id[:8]}" in line
    assert "said: Rates differ by country." in line
    assert f"session={trace.id[:8]} | +3 -0" in commit
    assert all("asked: Add tax with [masked:" in reply for reply in (line, commit))
