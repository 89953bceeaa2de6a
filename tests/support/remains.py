import apsw
import zstandard


def files_holding(folder, text):
    """The files that hold the text: plainly, or in any zstd frame in any table."""
    holding = set()
    for path in folder.iterdir():
        if text.encode() in path.read_bytes():
            holding.add(path.name)
        if path.suffix != ".db":
            continue
        db = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)
        if db.pragma("freelist_count"):  # They could hold it compressed.
            holding.add(f"free pages of {path.name}")
        for (table,) in db.execute(
            "SELECT name FROM sqlite_schema WHERE type = 'table'"
        ).fetchall():
            values = (value for row in db.execute(f"SELECT * FROM {table}") for value in row)
            frames = (
                v for v in values if isinstance(v, bytes) and v.startswith(zstandard.FRAME_HEADER)
            )
            if any(text.encode() in zstandard.decompress(frame) for frame in frames):
                holding.add(path.name)
        db.close()
    return holding
