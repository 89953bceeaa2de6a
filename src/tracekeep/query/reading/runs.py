"""Only `export/files.py` still uses this name."""

from tracekeep.query.reading.transcript import Transcript

Run = Transcript
