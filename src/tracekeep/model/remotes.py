"""The address of a git remote."""

import re

# A password may hold any character, so all up to the last `@` before the host goes. Over ssh a
# user without a password is no secret; over HTTP it is often a token.
_CREDENTIAL = re.compile(
    r"(?:^(?:git\+)?https?://(?=[^/]*@)|^[\w+.-]+://(?=[^/@:]*:(?!\d+/).*@))(.*)@", re.I | re.S
)
_URL = re.compile(r"[\w+.-]+://(?:[^/]*@)?([^/:]+)(?::\d*)?[:/]([^?#]*)")
_SCP = re.compile(r"(?:[^/\\]*@)?([^/\\:]{2,}):(?!//)(.*)")
_SSH_HOST = re.compile(r"^(?:ssh|altssh|www)\.|(?<=\.com)[-_][^.]*$|(?<=\.org)[-_][^.]*$")
_AZURE_DETOURS = re.compile(r"(?<=^dev\.azure\.com)/v3(?=/)|/_git(?=/)")


def without_credential(remote: str) -> str:
    found = _CREDENTIAL.match(remote)
    return remote[: found.start(1)] + remote[found.end() :] if found else remote


def repository_name(remote: str) -> str | None:
    """`host/owner/name`, alike for all spellings of one remote. None for a local path."""
    found = _URL.match(remote := remote.strip()) or _SCP.match(remote)
    if found is None or remote.startswith("file:"):
        return None
    # `github.com-work` is how people name a second key for one host.
    host = _SSH_HOST.sub("", found[1].lower())
    path = found[2].strip("/").lower().removesuffix(".git")
    return _AZURE_DETOURS.sub("", f"{host}/{path}") if path else None
