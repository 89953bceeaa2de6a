"""Short ways to look at an index, all through public SQL."""

import json


def rows(history, query, *parameters):
    return [tuple(row.values()) for row in history.sql(query, parameters, limit=0).rows]


def column(history, query, *parameters):
    return [row[0] for row in rows(history, query, *parameters)]


def one(history, query, *parameters):
    (row,) = rows(history, query, *parameters)
    return row if len(row) > 1 else row[0]


def timeline(history, trace=None, columns="role, text", where="1"):
    """A Session's Items, or all, in the order of reading."""
    return rows(
        history,
        f"SELECT {columns} FROM items JOIN (SELECT session_id, native_id FROM sessions)"
        f" USING (session_id) WHERE native_id = coalesce(?, native_id) AND {where} ORDER BY item_id",
        trace and trace.id,
    )


def outcomes(history):
    return column(history, "SELECT outcome FROM loops ORDER BY loop_id")


def responses(history):
    """Native id -> how many model calls are counted for it."""
    query = (
        "SELECT native_id, count(record_id) FROM sessions LEFT JOIN model_calls USING (session_id)"
    )
    return dict(rows(history, f"{query} GROUP BY native_id"))


def parents(history, link="forked_from"):
    """Native id -> (the parent's native id, the strength of the evidence)."""
    found = rows(
        history,
        f"SELECT s.native_id, p.native_id, s.{link} ->> 'evidence_strength' FROM sessions AS s"
        f" JOIN sessions AS p ON p.session_id = s.{link} ->> 'session_id'",
    )
    return {child: (parent, strength) for child, parent, strength in found}


def contents(history):
    """Every fact in the index, with ids replaced by what they stand for."""
    record = dict(
        rows(history, "SELECT record_id, concat(source_position, ' ', fingerprint) FROM records")
    )
    session = dict(rows(history, "SELECT session_id, runtime || native_id FROM sessions"))
    loop = {row[0]: (session[row[1]], row[2]) for row in rows(history, "SELECT * FROM loops")}
    order = (
        "SELECT item_id, session_id, row_number() OVER (PARTITION BY session_id ORDER BY item_id)"
    )
    item = {row[0]: (session[row[1]], row[2]) for row in rows(history, f"{order} FROM items")}
    meanings = {
        "record_id": record,
        "session_id": session,
        "loop_id": loop,
        "item_id": item,
        "blob_id": item,
    }

    def plain(name, value):
        if (
            name
            in ("semantic", "end", "forked_from", "delegated_from", "imported_from", "record_ids")
            and value
        ):
            value = json.loads(value)
        if name == "record_ids":
            return sorted(record[each] for each in value)
        if name == "source_ids":
            return len(json.loads(value))
        if isinstance(value, dict) and name != "arguments":
            return {
                key: plain(key, each)
                for key, each in value.items()
                if key not in ("source_id", "origin")
            }
        known = next((ids for suffix, ids in meanings.items() if name.endswith(suffix)), None)
        return value if known is None or value is None else known[value]

    return {
        relation: sorted(
            json.dumps(plain(relation, row), sort_keys=True)
            for row in history.sql(f"SELECT * FROM {relation}", limit=0).rows
        )
        for relation in ("records", "sessions", "loops", "items", "model_calls")
    }


def facts(history):
    """What was said and done. Unlike `contents`, it is the same however many versions were kept."""
    found = {
        "sessions": "SELECT runtime, native_id, working_directory, title FROM sessions",
        "loops": """SELECT s.native_id, session_position, outcome, l.active, l.inherited, l.usage
            FROM loops AS l JOIN sessions AS s USING (session_id)""",
        "items": """SELECT s.native_id, row_number() OVER (PARTITION BY session_id ORDER BY item_id),
            loop_position, role, text, i.failed, exit_code, i.active, i.inherited, occurred_at
            FROM items AS i JOIN sessions AS s USING (session_id)""",
        "model_calls": """SELECT s.native_id, c.model, c.input, c.cached, c.output
            FROM model_calls AS c JOIN sessions AS s USING (session_id)""",
    }
    return {name: sorted(rows(history, query), key=repr) for name, query in found.items()}


def files_under(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }
