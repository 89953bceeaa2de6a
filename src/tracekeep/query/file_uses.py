"""The Sessions that used a file, and how."""

import os
from typing import Any

import apsw

from tracekeep.index.summaries import FULL_PATH
from tracekeep.model.facts import EDIT

# The strongest first. An edit is `unconfirmed` if no result shows how it ended, and `inherited` if
# the Session only has a copy of its parent's.
USES = ("wrote", "unconfirmed", "inherited", "tried", "read")

_ENDS_IN = "substr('/' || {}, -length(?2)) = ?2"
_OF_READ = _ENDS_IN.format(f"replace({FULL_PATH}, '\\', '/')")
_USES = f"""
SELECT session_id, min(rank) FROM (
    SELECT session_id,
        CASE WHEN NOT succeeded THEN 3 WHEN inherited THEN 2 WHEN succeeded THEN 0 ELSE 1 END
            AS rank
    FROM edits WHERE item_id IN (SELECT item_id FROM main._edits WHERE name = ?3 OR old_name = ?3)
        AND ({_ENDS_IN.format("file")} OR {_ENDS_IN.format("new_file")})
    UNION ALL SELECT session_id, 4
    FROM _items CROSS JOIN _sessions USING (session_id), json_each(files)
    WHERE files NOT NULL AND instr(files, rtrim(substr(json_quote(?1), 2), '"'))
        AND variant IS NOT '{EDIT}' AND {_OF_READ})
GROUP BY session_id"""


def uses_of(db: apsw.Connection, file: str) -> dict[int, str]:
    """By session id. The file is named by any number of its path's last parts."""
    if file.startswith(("~", "./", "../")):
        file = os.path.abspath(os.path.expanduser(file))
    path = file.replace("\\", "/")
    if path[1:3] == ":/":
        path = path[0].upper() + path[1:]
    name = path.rpartition("/")[2]
    rows = list[Any](db.execute(_USES, (name, "/" + path, name.lower())))
    return {session_id: USES[rank] for session_id, rank in rows}
