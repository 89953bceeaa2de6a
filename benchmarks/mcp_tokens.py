"""The tokens that an agent spends on a search and a read, and on the tools' definitions.

Usage: mcp_tokens.py DATA_FOLDER QUESTIONS.tsv, which has the columns `question` and `sessions`.
"""

import csv
import json
import re
import sys
from collections.abc import Iterator
from statistics import median

import anyio

from tracekeep import History
from tracekeep.mcp.server import build_server
from tracekeep.mcp.tools import Tools
from tracekeep.model.text import estimated_tokens

EVERY = 4


def conversations(tools: Tools, path: str) -> Iterator[tuple[bool, int]]:
    """Whether a right Session was on the page, and the tokens. A right hit is read, or the first."""
    with open(path, encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))[::EVERY]
    for row in rows:
        page = tools.search(row["question"]).text()
        hits = re.findall(r"^session=(\S+).*\n  (\S+)", page, re.M)
        wanted = re.split(r"[ ,;]+", row["sessions"])
        right = [hit for hit in hits if any(each.startswith(hit[0]) for each in wanted)]
        read = "".join(tools.read(around=ref).text() for _, ref in (right or hits)[:1])
        yield bool(right), estimated_tokens(page + read)


def main(data: str, questions: str) -> None:
    with History(data, masked=True) as history:
        listed = anyio.run(build_server(history).list_tools)
        found, tokens = zip(*conversations(Tools(history), questions), strict=True)
    definitions = [each.model_dump(by_alias=True, exclude_none=True) for each in listed]
    print("Definitions:", estimated_tokens(json.dumps(definitions, separators=(",", ":"))))
    print(f"On the page: {sum(found)} of {len(found)}")
    print(f"Tokens: median {median(tokens):.0f}, most {max(tokens)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
