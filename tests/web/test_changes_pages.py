"""A Session's changes and a file's history."""

import random

from builders import Claude
from support.planted import password
from web.support import crawl


def test_changes_lead_to_a_files_versions_as_masked_text_in_pages(serve, synced):
    secret = password(random.Random(0))
    text = f"<script>{secret}</script>\n" + "".join(f"line {at}\n" for at in range(2000))
    trace = Claude(1).ask(f"DB_PASSWORD={secret}")
    synced(trace.use("Write", "File created", file_path="/work/shop/<b>.py", content=text))
    served = serve()
    pages = {url: page.text for url, page in crawl(served).items()}
    for kind in ("/changes?offset=1500", "/patch", "/files?path=", "&at="):
        assert any(kind in url for url in pages), kind
    assert not any(secret in page for page in pages.values())
    first = served.get("/sessions/1/changes").text
    assert "+&lt;script&gt;" in first and "<b>.py" not in first and "line 1999" not in first
    assert "+line 1999" in served.get("/sessions/1/changes", offset=1500).text
    assert "No versions" in served.get("/files?path=absent.py").text
