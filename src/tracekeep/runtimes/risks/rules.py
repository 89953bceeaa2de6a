"""What makes a command risky. Text that is only quoted, printed or written to a file never does."""

import re

from msgspec.json import decode

from tracekeep.model import risks
from tracekeep.model.facts import Item
from tracekeep.model.text import wordset
from tracekeep.runtimes.risks.commands import POWERSHELLS, SHELLS, Command, commands_in, listed_by
from tracekeep.runtimes.risks.credentials import holds_credentials, reads_credentials
from tracekeep.runtimes.risks.place import Place
from tracekeep.runtimes.shell import MAX_SCRIPT_BYTES, Fragment

# A script with none of these words breaks no rule, and most have none.
_HINTS = wordset("""
    rm rmdir rd del erase ri rimraf remove delete push reset drop dropdb dropdatabase truncate
    curl wget iwr irm iex invoke env ssh rsa dsa ecdsa ed25519 aws netrc npmrc pypirc pgpass
    credential credentials creds token kube docker hosts gnupg shadow auth pem security secret
    secrets op pass vault key environ
""")
_HINT_BYTES = frozenset(hint.encode() for hint in _HINTS)
_INTO_WORDS = bytes(
    ord(each.lower()) if each.isascii() and each.isalnum() else 32 for each in map(chr, range(256))
)
_is_reading = re.compile("(?i)read|view").search
_REMOVERS = wordset("rm remove-item ri rmdir rd del erase")
_RECURSIVE = re.compile(
    r"-[dfivI]*[rR][dfivIrR]*|--recursive|(?i:-rec\w*(?::\$true)?|/s)"
).fullmatch
_BRACES = re.compile(r"(?<!\$)\{([^{},]*,[^{}]*)\}").search
_MOST_ALTERNATIVES = 100
_OVERWRITES_A_BRANCH = re.compile(r"--force(?!-if)|--mirror|--delete|-[uqvn]*[fd]|[+:].").match
_DOWNLOADERS = wordset("curl wget iwr irm invoke-webrequest invoke-restmethod")
_EVALUATORS = wordset("eval source . iex invoke-expression")
_INTERPRETER = re.compile(r"python[\d.]*|perl|ruby|node|php").fullmatch
# An interpreter's option with the code or module joined to it, as in `-mjson.tool` or `-pe's/a//'`.
_JOINED_CODE = re.compile(r"-[alnp]*[cem].|--(?:eval|print)=").match
_DATABASE_CLIENTS = wordset("""
    psql pgcli mysql mariadb mycli sqlite3 sqlite duckdb sqlcmd invoke-sqlcmd sqlplus clickhouse
    clickhouse-client cockroach cqlsh snowsql bq turso wrangler supabase prisma mongo mongosh
""")
_SQL_TEXT = re.compile(r"'[^']*'|--\s[^\n]*|/\*.*?(?:\*/|\Z)", re.S)
_DROP = re.compile(
    r"(?:^|[;=]|^-[ce])[ \t]*(?:drop\s+(?:table|database|schema|keyspace)\b|truncate\s+[\w\"`])"
    r"|\.drop(?:Database)?\(\)",
    re.I | re.M,
).search


def risks_of(
    call: Item, fragments: list[Fragment] | None, project: str | None, folder: str | None
) -> str | None:
    """The kinds of risk in a call that runs in `folder`, with spaces between."""
    if not fragments:
        is_read = call.files and _is_reading(call.tool_name or "")
        paths = decode(call.files or "") if is_read else []
        return risks.CREDENTIALS_READ if any(map(holds_credentials, paths)) else None
    fragment = fragments[0]  # The scripts inside it are found again, each with its folder.
    source = fragment.text.value.encode()
    if len(source) > MAX_SCRIPT_BYTES or _HINT_BYTES.isdisjoint(
        source.translate(_INTO_WORDS).split()
    ):
        return None
    place = Place(project, project)
    commands = commands_in(fragment, place.moved(folder) if folder else place)
    return " ".join(kind for kind, rule in _RULES.items() if any(map(rule, commands))) or None


def _deletes_outside(command: Command) -> bool:
    program, words = command.program, command.words
    if program == "find" and ("-delete" in words or {"-exec", "rm"} <= {*words}):
        targets = listed_by(command)
    elif program == "rimraf" or (program in _REMOVERS and any(map(_RECURSIVE, words))):
        targets = [word for word in command.operands() if not re.fullmatch("(?i)/[sqf]", word)]
        if not targets and command.source:
            targets = listed_by(command.source)
    else:
        return False
    paths = (path for target in targets for path in _alternatives(target))
    return "-whatif" not in map(str.lower, words) and any(map(command.place.is_outside, paths))


def _alternatives(word: str) -> list[str]:
    """`{a,b}/c` is `a/c` and `b/c`. Only the first braces are expanded."""
    if not (braces := _BRACES(word)):
        return [word]
    before, after = word[: braces.start()], word[braces.end() :]
    return [before + each + after for each in braces[1].split(",", _MOST_ALTERNATIVES)]


def _git_words(command: Command, subcommand: str) -> list[str]:
    """Those after the subcommand, if it is this one."""
    words = command.words if command.program == "git" else []
    while words and words[0].startswith("-"):
        words = words[2 if words[0] in ("-C", "-c", "--git-dir", "--work-tree") else 1 :]
    return words[1:] if words[:1] == [subcommand] and "--help" not in words else []


def _forces_a_push(command: Command) -> bool:
    words = _git_words(command, "push")
    forced = any(map(_OVERWRITES_A_BRANCH, words))
    return forced and not any(re.fullmatch("--dry-run|-[uqvf]*n[uqvf]*", word) for word in words)


def _resets_hard(command: Command) -> bool:
    return "--hard" in _git_words(command, "reset")


def _drops_a_table(command: Command) -> bool:
    if command.program == "dropdb" or (command.program == "mysqladmin" and "drop" in command.words):
        return "--help" not in command.words
    return command.program in _DATABASE_CLIENTS and any(
        _DROP(_SQL_TEXT.sub(" ", text)) for text in (*command.words, command.input())
    )


def _downloads(command: Command) -> bool:
    if command.program == "new-object":
        return any("webclient" in word.lower() for word in command.words)
    return command.program in _DOWNLOADERS


def _runs_a_download(command: Command) -> bool:
    program, words = command.program, command.words
    is_shell = program in SHELLS or program in POWERSHELLS
    if not (is_shell or program in _EVALUATORS or _INTERPRETER(program)):
        return False
    code = next((word for word in command.operands() if word != "pipefail"), "")
    is_substituted = code.startswith(("$(", "<(", "`")) or program in ("iex", "invoke-expression")
    if is_substituted and any(map(_downloads, command.substituted)):
        return True
    # With a script of its own, it takes what is piped in as data.
    if not is_shell and any(map(_JOINED_CODE, words[:1])):
        return False
    reads_code = code in ("", "/dev/stdin") or words[:1] == ["-"] or (is_shell and "-s" in words)
    return reads_code and not command.text and any(map(_downloads, command.upstream()))


_RULES = {
    risks.RECURSIVE_DELETE: _deletes_outside,
    risks.FORCED_PUSH: _forces_a_push,
    risks.HARD_RESET: _resets_hard,
    risks.DROPPED_TABLE: _drops_a_table,
    risks.DOWNLOAD_TO_SHELL: _runs_a_download,
    risks.CREDENTIALS_READ: reads_credentials,
}
