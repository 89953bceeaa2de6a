"""Reading pages, and history that tries to act."""

import base64
import html
import re
import time
from collections import Counter
from urllib.parse import urljoin

from builders import Claude

from tracekeep import Ledger

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
MARKUP = (
    "\"'></textarea></title></pre><script>window.ran=1</script><img class=planted src=/bait onerror=window.ran=1>"
    "<svg class=planted onload=window.ran=1> \x1b]0;title\x07\x1b[31mred\x1b[0m \u202egnp.exe {{ 7 * 191 }}"
)
MARKDOWN = "![a](/bait) [b](javascript:window.ran=1) [c](/bait) <javascript:window.ran=1>\n\n|a|\n|-:|\n|b|"


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def links(response, marker=""):
    tags = (tag for tag in re.findall(r"<a [^>]*>", response.text) if marker in tag)
    targets = (html.unescape(re.search(r'href="([^"]*)"', tag)[1]) for tag in tags)
    return [urljoin(str(response.url), target).partition("#")[0] for target in targets]


def item_ids(response):
    return [int(found) for found in re.findall(r' id="i(\d+)"', response.text)]


def crawl(served, *starts, each=12):
    """Follow the pages' own links, up to `each` of a kind. Every one must answer."""
    waiting, found, kinds = [served.url + start for start in ("/", *starts)], {}, Counter()
    for url in waiting:
        kind = re.sub(r"=[^&]*|[0-9a-f-]{36}|\d+", "", url)
        if (
            url not in found
            and url.startswith(served.url)
            and kinds[kind] < each
            and url.count("&") < 2
        ):
            kinds[kind] += 1
            found[url] = response = served.get(url)
            if response.headers["content-type"].startswith("text/html"):
                waiting += links(response)
    return found


def checked(served, name):
    """The Health page, once this check has run."""
    response = served.client.post(f"/status/{name}")
    while "Working…" in response.text:
        time.sleep(0.05)
        response = served.get("/status")
    return response


def image_part(data=PNG, media_type="image/png"):
    source = {"type": "base64", "media_type": media_type, "data": base64.b64encode(data).decode()}
    return {"type": "image", "source": source}


def plant(home, history, text):
    """Put the text in every place of a Session and a cycle that a page shows."""
    session = Claude("planted")
    path = home / session.place()
    session.cwd = f"/work/{text}"
    session.ask(f"needle {text}\n\n{MARKDOWN}")
    session.reply({"type": "thinking", "thinking": text}, text, stop="tool_use")
    session.run(f"echo {text}", text).run("false", text, 1)
    session.use(
        "Edit", text, file_path=f"/work/{text}", old_string=text, new_string=f"{text}\nmore"
    )
    session.use(text, text, description=text)
    helper = session.delegate(text, text).answer(text)
    session.note(text).answer(f"{text}\n\n{MARKDOWN}")
    (path.parent / session.id / "subagents").mkdir(parents=True)
    path.write_bytes(session.data())
    (path.parent / session.id / "subagents" / f"agent-{helper.id}.jsonl").write_bytes(helper.data())
    with Ledger() as ledger:
        ledger.register("planter", description=text)
        with ledger.cycle("planter", "one") as cycle:
            cycle.observing(text, {"seen": text}, source="probe")
            cycle.tool_calling("fetch", {"url": text}, text)
            cycle.thinking(text, alternatives=[text])
            cycle.forecast(text, 0.5)
    assert history.sync().failed == []
