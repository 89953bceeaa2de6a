"""History as it may be shown to others."""

from tracekeep.api.folder import OpenFolder


class Sharing(OpenFolder):
    pass
