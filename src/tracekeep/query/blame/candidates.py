"""The archived edits that may have written a file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from tracekeep.index.edit_relations import edits_where
from tracekeep.index.relations import DUPLICATE
from tracekeep.model import roles
from tracekeep.model.edits import CHANGE, Edit, Hunk
from tracekeep.model.facts import REFUSED
from tracekeep.model.ids import STRIDE
from tracekeep.query.blame.passages import Passage, passages_of
from tracekeep.query.blame.text import Text
from tracekeep.query.connection import IndexReader
from tracekeep.query.edits import read_edits
from tracekeep.query.substitutions import FINDS_FILES

_NAMED = f"""SELECT item_id, position, coalesce(new_file, file), occurred_at, succeeded, kind
    FROM ({edits_where(f"e.name = ? AND i.inherited != {DUPLICATE}")}) WHERE succeeded IS NOT 0"""
_HOLDING = f"""SELECT i.item_id, occurred_at, name FROM main.item_search AS found
    CROSS JOIN main._items AS i ON i.item_id = found.rowid LEFT JOIN main._edits USING (item_id)
    WHERE item_search MATCH ? AND inherited != {DUPLICATE}
        AND (name NOT NULL OR role = '{roles.SHELL_CALL}') ORDER BY found.rowid DESC LIMIT 50"""
_SUBSTITUTING = f"""SELECT i.item_id, occurred_at FROM main.item_search AS found
    CROSS JOIN main._items AS i ON i.item_id = found.rowid
    WHERE item_search MATCH ? AND occurred_at BETWEEN ? AND ? AND inherited != {DUPLICATE}
        AND role = '{roles.SHELL_CALL}' ORDER BY found.rowid DESC LIMIT 20"""
_PASSED = f"""SELECT 1 FROM main._items WHERE item_id BETWEEN ?1 AND ?1 + 50 AND +call_item_id = ?1
    AND failed IS NOT 1 AND variant IS NOT '{REFUSED}'"""
_WRITES = re.compile(
    r"\.write(?:_text|lines|FileSync|File)?\(|\b(?:g?sed|perl)(?: +-\w+)*? +-\w*i"
).search
# Where a string of several lines begins, ends or breaks inside a script.
_STRING_BREAKS = re.compile(r"\"{3}|'{3}|(?<!\\)\\n")
_OUTPUTS = f"""SELECT c.block_id, c.text_start, c.text_bytes, o.block_id, o.text_start, o.text_bytes
    FROM main._items AS o JOIN main._items AS c ON c.item_id = o.call_item_id
    WHERE o.item_id BETWEEN ? AND ? AND o.role = '{roles.TOOL_OUTPUT}' AND o.failed IS NOT 1
        AND o.text_bytes AND c.text_bytes
        AND NOT EXISTS (SELECT 1 FROM main._edits WHERE item_id = c.item_id)
    ORDER BY o.item_id DESC"""
_LINE_NUMBERS = re.compile(r"^ *L?\d+(?:→|\t|\||:)", re.MULTILINE)
_ITEMS_BACK = 200
_MOST_READS = 4
# More Sessions than this that edit one file in one millisecond are copies of each other.
_MOST_AT_ONCE = 3
_MOST_SEARCHES = 16
_LONGEST_PHRASE = 12


class Candidate:
    """An edit that did not fail. Its content is read on first use."""

    def __init__(self, source: "Candidates", row: tuple[Any, ...]) -> None:
        self._source = source
        self.item_id: int = row[0]
        self._position: int = row[1]
        self.file: str = row[2]
        self.at: int | None = row[3]
        self.confirmed = bool(row[4])
        self.kind: str = row[5]
        self.session_id = self.item_id // STRIDE

    @cached_property
    def _edit(self) -> Edit:
        return self._source.edits_of(self.item_id)[self._position]

    @cached_property
    def exact(self) -> list[Passage]:
        return list(passages_of(self._edit))

    @cached_property
    def passages(self) -> list[Passage]:
        """With a masked reader a secret matches nothing, or blame would confirm a guess at it."""
        if (db := self._source.db).masked:
            from tracekeep.query.masked.reader import as_masked
            from tracekeep.secrets.masking import mask

            if known := as_masked(db).known(self.session_id):
                return list(passages_of(self._edit, lambda text: mask(text, known.find)))
        return self.exact

    @property
    def old_file(self) -> str:
        return self._edit.path

    @property
    def is_whole(self) -> bool:
        """Whether it states all of the file, and so also the lines that it left alone."""
        return self._edit.text is not None and not self._edit.appends

    @cached_property
    def read_before(self) -> list[Text]:
        """What the Session was last shown by calls that name the file."""
        return list(islice(self._outputs(), _MOST_READS))

    def _outputs(self) -> Iterator[Text]:
        db, name = self._source.db, self.file.rpartition("/")[2]
        first = max(self.item_id - _ITEMS_BACK, self.session_id * STRIDE)
        for row in list[Any](db.execute(_OUTPUTS, (first, self.item_id))):
            if name in db.exact_text(*row[:3]):
                yield Text(_LINE_NUMBERS.sub("", db.exact_text(*row[3:])).encode())


class Script(Candidate):
    """A program that names a file and writes. What it does with its strings is not known."""

    @cached_property
    def _edit(self) -> Edit:
        lines = _STRING_BREAKS.sub("\n", self._source.db.exact_item_text(self.item_id)).split("\n")
        # A line that it has twice is most likely in both the text to find and its replacement.
        counts = Counter(lines)
        signed = [("+" if counts[line] == 1 or not line.strip() else " ") + line for line in lines]
        return Edit(self.file, hunks=[Hunk(signed)])


class Candidates:
    def __init__(self, db: IndexReader) -> None:
        self.db = db
        self._named: dict[str, list[Candidate]] = {}
        self._edits: dict[int, dict[int, Edit]] = {}
        self._scripts: dict[tuple[int, str], Script | None] = {}
        self._searches_left = _MOST_SEARCHES
        self._substituting: dict[int, int] = {}
        self._words_sought: set[tuple[str, int]] = set()

    def named(self, path: str) -> list[Candidate]:
        """Those of every file with the same last name, the latest first."""
        name = path.rpartition("/")[2].lower().encode(errors="replace").decode()
        if name not in self._named:
            found, sessions = [], defaultdict[Any, set[int]](set)
            for row in self.db.execute(_NAMED, (name,)):
                (at_once := sessions[row[2], row[3]]).add(row[0] // STRIDE)
                if len(at_once) <= _MOST_AT_ONCE or row[3] is None:
                    found.append(Candidate(self, row))
            self._named[name] = latest_first(found)
        return self._named[name]

    def holding(self, line: bytes, path: str) -> set[Candidate]:
        """Edits of the files that had these words, and scripts with them that write `path`.

        A question has only so many tries.
        """
        if not self._searches_left:
            return set()
        self._searches_left -= 1
        rows = list[Any](self.db.execute(_HOLDING, (phrase_of(line.decode(errors="replace")),)))
        found = {each for name in {row[2] for row in rows} if name for each in self.named(name)}
        for item_id, at, name in rows:
            if name is None and (item_id, path) not in self._scripts:
                self._scripts[item_id, path] = self._script(item_id, at, path)
            if script := self._scripts.get((item_id, path)):
                found.add(script)
        return found

    def substituting(self, words: list[str], path: str, first: int, last: int) -> list[Script]:
        """Scripts between two times that may have put the words in `path`, the earliest first.

        Those found for other files count too, since one script often changes many.
        """
        sought = " OR ".join(map(phrase_of, words))
        if (sought, last) not in self._words_sought and len(self._words_sought) < _MOST_SEARCHES:
            self._words_sought.add((sought, last))
            query = f"({sought}) AND (sed OR gsed OR perl OR replace OR replaceAll)"
            self._substituting.update(self.db.execute(_SUBSTITUTING, (query, first, last)))
        scripts = (
            self._script(item_id, at, path, may_find=True)
            for item_id, at in sorted(self._substituting.items(), key=lambda each: each[1])
            if first <= at <= last
        )
        return list(filter(None, scripts))

    def _script(
        self, item_id: int, at: int | None, path: str, *, may_find: bool = False
    ) -> Script | None:
        text = self.db.exact_item_text(item_id)
        is_named = re.search(rf"(?<![\w.-]){re.escape(path.rpartition('/')[2])}(?![\w-])", text)
        is_named = is_named or (FINDS_FILES(text) if may_find else None)
        if is_named and _WRITES(text) and self.db.execute(_PASSED, (item_id,)).get:
            return Script(self, (item_id, 0, path, at, False, CHANGE))
        return None

    def edits_of(self, item_id: int) -> dict[int, Edit]:
        if item_id not in self._edits:
            self._edits[item_id] = read_edits(self.db, item_id)
        return self._edits[item_id]


def latest_first(edits: Iterable[Candidate]) -> list[Candidate]:
    return sorted(edits, key=lambda edit: (edit.at or 0, edit.item_id), reverse=True)


def phrase_of(text: str) -> str:
    """Its first words, as a query of the full-text index."""
    words = text.replace('"', " ").replace("\0", " ").split()
    return f'"{" ".join(words[:_LONGEST_PHRASE])}"'
