"""Commands and files that give out credentials."""

import re
from functools import cache
from itertools import pairwise

from tracekeep.model.text import wordset
from tracekeep.runtimes.registry import runtimes
from tracekeep.runtimes.risks.commands import Command

_FILE = re.compile(
    r"""/(?:\.env(?:\.(?!.*(?:example|sample|template|dist|defaults|schema))[\w.-]+|\*)?
    |\.ssh(?:/(?!config|known_hosts|authorized_keys|.*\.pub$)[^/]*)?|id_(?:rsa|dsa|ecdsa|ed25519)
    |\.aws(?:/credentials|/\*|/sso/cache/.*)?|[._]netrc|\.npmrc|\.pypirc|\.pgpass|\.git-credentials
    |\.vault-token|\.kube/config|\.docker/config\.json|gh/hosts\.yml|\.gnupg(?:/private-keys.*)?
    |\.?(?:\w+_)?credentials\.(?:json|toml|db|tfrc\.json)|oauth_creds\.json|etc/shadow
    |proc/\w+/environ
    |(?![^/]*pub)(?:[\w.-]*key\.pem|[\w.-]*(?:server|private|tls|client|master|ca)\.key))$""",
    re.X | re.I,
).search
_READERS = wordset("""
    cat bat less more head tail tac nl cut sort strings base64 xxd od hexdump get-content gc type
""")
# Their first operand is a pattern or a program.
_FILTERS = wordset("grep egrep rg ag sed awk jq yq")
_SEARCHES = wordset("grep egrep rg ag")
# Their last operand is written.
_COPIERS = wordset("cp scp rsync copy-item")
_PRINTING_A_SECRET = re.compile(
    r"""gh\ auth\ (?:token|status\ .*(?:-t|--show-token))|git\ credential\ fill
    |security\ (?:find-\w+-password\ (?:.*\ )?-[wg](?:\ |$)|dump-keychain)|secret-tool\ lookup
    |gcloud\ (?:auth\ .*print-\w+-token|secrets\ versions\ access)
    |az\ (?:account\ get-access-token|keyvault\ secret\ show)
    |aws\ .*(?:get-secret-value|export-credentials|configure\ get\ \S*(?:secret|token))
    |kubectl\ .*get\ secrets?\ .*(?:-o|--output)[\ =]?(?:json|yaml|go-template)
    |op\ read|pass\ show|vault\ (?:kv\ get|read)""",
    re.X,
).match


def holds_credentials(path: str) -> bool:
    path = "/" + path[-300:].replace("\\", "/").rstrip("/")
    return bool(_FILE(path)) or path.lower().endswith(_runtimes_logins())


@cache
def _runtimes_logins() -> tuple[str, ...]:
    return tuple(f"/{end.lower()}" for each in runtimes().values() for end in each.login_files)


def reads_credentials(command: Command) -> bool:
    if _PRINTING_A_SECRET(" ".join([command.program, *command.words])[:1000]):
        return "--help" not in command.words
    paths = (*command.files, *_files_read(command))
    place = command.place
    return any(holds_credentials(place.path(path) or path) for path in paths)


def _files_read(command: Command) -> list[str]:
    program, words = command.program, command.words
    # These options take a pattern, a number or a key that is only used.
    skipped = {"--exclude", "--exclude-dir", "--glob", "-g", "-A", "-B", "-C", "-m"}
    if program == "scp":
        skipped.add("-i")
    operands = [
        word
        for before, word in pairwise(["", *words])
        if not word.startswith("-") and before not in skipped
    ]
    if program in _FILTERS:
        silent = "-[a-zA-Z]*[qlLc][a-zA-Z]*|--files.*" if program in _SEARCHES else "-i.*"
        return [] if any(re.fullmatch(silent, word) for word in words) else operands[1:]
    if program in _COPIERS:
        return operands[:-1]
    if program in ("tar", "zip", "select-string"):
        return operands[1:]
    if program == "curl":
        uploads = [word for before, word in pairwise(words) if before == "-T"]
        return uploads + [word.partition("@")[2] for word in words if re.match(r"(\w+=)?@", word)]
    return operands if program in _READERS else []
