"""The Python API. Every front end is a thin caller of it.

Each method imports what it needs when it is called, so that a command pays for nothing else.
"""

from tracekeep.api.asking import Asking
from tracekeep.api.keeping import Keeping
from tracekeep.api.proving import Proving
from tracekeep.api.sharing import Sharing


class History(Keeping, Asking, Sharing, Proving):
    """The agent history in one data folder. Threads may share it.

    A Session is named by a unique prefix of its native id or, except to `forget`, as "last". A
    `limit` of 0 means none. Questions never write, and never wait for a writer.
    """
