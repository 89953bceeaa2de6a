"""The rows that are read. All else in these databases is the editor's state, with its logins."""

from tracekeep.runtimes.layouts import LayoutTable, SomeColumns
from tracekeep.runtimes.tables import KeyValueTable, Table

CHAT, MESSAGE = "composerData:", "bubbleId:"
# Early releases keep all of a workspace's chats in two values. Later ones list them in the first.
COMPOSERS, TABS = "composer.composerData", "workbench.panel.aichat.view.aichat.chatdata"

_TEXT = "CAST(value AS TEXT)"
_AS_JSON = f"iif(json_valid({_TEXT}), json({_TEXT}), {_TEXT})"
_WITHOUT_KEYS = f"""iif(
    json_valid({_TEXT}),
    json_replace({_TEXT},
        '$.speculativeSummarizationEncryptionKey', NULL, '$.blobEncryptionKey', NULL),
    substr({_TEXT}, 1, instr({_TEXT} || 'EncryptionKey', 'EncryptionKey') - 1))"""
# A row that is replaced gets a new rowid. This many of the latest are measured too.
_MEASURED_ROWS = 16


def _records(table: str, rows: str, value: str, columns: list[str]) -> str:
    row = f"json_object('key', key, 'value', {value})"
    record = f"json_object('table', '{table}', 'id', key, 'changed', 0, 'row', {row})"
    return f"SELECT key, CAST({record} AS BLOB){', NULL' * len(columns)} FROM {rows}"


def _entries(key: str, member: str, id_member: str, is_used: str) -> str:
    """SQL for the id and value of each chat in one value, or in the row that `restore` made."""
    text = "CAST(item.value AS TEXT)"
    return f"""SELECT entry.value ->> '{id_member}' AS id, entry.value AS value
        FROM ItemTable AS item, json_each(iif(json_valid({text}), {text}, NULL), '$.{member}') entry
        WHERE item.key = '{key}' AND iif(entry.type = 'object', {is_used}, 0)
        UNION ALL SELECT substr(key, {len(key) + 2}), value FROM ItemTable WHERE key GLOB '{key}:*'
    """


_LISTS = {
    COMPOSERS: _entries(
        COMPOSERS,
        "allComposers",
        "composerId",
        "entry.value ->> 'name' != '' OR json_array_length(entry.value, '$.conversation')",
    ),
    TABS: _entries(TABS, "tabs", "tabId", "json_array_length(entry.value, '$.bubbles') > 1"),
}
_LISTED = " UNION ".join(
    f"SELECT id FROM ({each}) WHERE typeof(id) = 'text' AND id != ''" for each in _LISTS.values()
)


class Pairs(KeyValueTable, frozen=True):
    def sessions_query(self) -> str:
        """The editor makes a chat whenever its panel opens. One with no message is left out."""
        start = f"'{MESSAGE}' || substr(chat.key, {len(CHAT) + 1})"
        return f"""SELECT substr(key, {len(CHAT) + 1}) FROM {self.name} AS chat
            WHERE key GLOB '{CHAT}?*' AND (
                EXISTS (SELECT 1 FROM {self.name}
                    WHERE key > {start} || ':' AND key < {start} || ';')
                OR {_TEXT} GLOB '*"conversation":[[]{{*')"""

    def summary_query(self, columns: list[str]) -> str:
        """The index of keys answers nearly all of it, so that few of the table's pages are read."""
        return f"""WITH own AS MATERIALIZED (
                SELECT rowid AS id FROM {self.name} WHERE {self.condition()})
            SELECT (SELECT total(octet_length(value)) FROM {self.name} WHERE rowid IN (
                SELECT rowid FROM {self.name} WHERE key = '{CHAT}' || ?1
                UNION SELECT * FROM (SELECT id FROM own ORDER BY id DESC LIMIT {_MEASURED_ROWS})
            )), 0, total(id), count(*) FROM own"""

    def rows_query(self, columns: list[str]) -> str:
        value = f"iif(key GLOB '{CHAT}*', {_WITHOUT_KEYS}, {_AS_JSON})"
        rows = f"{self.name} WHERE {self.condition()} ORDER BY rowid"
        return _records(self.name, rows, value, columns)


class Listed(Table, frozen=True):
    """Gives each chat in a value of `ItemTable` a row of its own, under `KEY:ID`."""

    def sessions_query(self) -> str:
        return _LISTED

    def summary_query(self, columns: list[str]) -> str:
        # The tabs can be large, and no longer change, so they are not parsed.
        tabs = f"SELECT total(octet_length(value)) FROM ItemTable WHERE key = '{TABS}'"
        return f"""SELECT total(octet_length(value)), 0, ({tabs}), count(*)
            FROM ({_LISTS[COMPOSERS]}) WHERE id = ?1"""

    def rows_query(self, columns: list[str]) -> str:
        each = (
            f"SELECT '{key}:' || id AS key, value FROM ({entries}) WHERE id = ?1"
            for key, entries in _LISTS.items()
        )
        return _records(self.name, f"({' UNION ALL '.join(each)})", _WITHOUT_KEYS, columns)


class ChatsOfBoth(LayoutTable, frozen=True):
    """Stands first, to list the chats of a database that has both tables. It gives no rows."""

    def sessions_query(self) -> str:
        return f"{_PAIRS.sessions_query()} UNION {_LISTED}"


_PAIRS = Pairs("cursorDiskKV", required=False, prefixes=(CHAT, MESSAGE, "messageRequestContext:"))
TABLES = (
    ChatsOfBoth("ItemTable", "key", id_column="key", beside=(_PAIRS.name,), where="?1 IS NULL"),
    _PAIRS,
    Listed("ItemTable", "key", required=False),
    SomeColumns(
        "composerHeaders",
        "composerId",
        json_column="value",
        id_column="composerId",
        kept=("composerId", "value"),
    ),
)
