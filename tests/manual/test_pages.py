import re

import pytest
from manual.examples import PAGES, ROOT
from manual.reference import pages
from markdown_it import MarkdownIt


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors_of(page):
    tokens = parsed(page)
    titles = (tokens[at + 1].content for at, t in enumerate(tokens) if t.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def links_of(page):
    inline = (child for token in parsed(page) for child in token.children or ())
    targets = (each.attrs.get("href") or each.attrs.get("src") for each in inline)
    return [target for target in targets if target and ":" not in target]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for link in links_of(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), link


def test_every_page_is_listed():
    listed = {(ROOT / "docs" / link).resolve() for link in links_of(ROOT / "docs/README.md")}
    assert [page.name for page in PAGES if page not in listed and "README" not in page.name] == []


def test_the_reference_is_what_the_program_says():
    stale = [path.name for path, text in pages().items() if path.read_text("utf-8") != text]
    assert stale == [], "run `make reference`"
