"""What a runtime must provide: where its files are, whose they are and how to read them."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from importlib import import_module
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, cast

from tracekeep.runtimes.tables import Table

if TYPE_CHECKING:
    from tracekeep.model.edits import Edit
    from tracekeep.runtimes.contents import Contents
    from tracekeep.runtimes.reader import Reader
    from tracekeep.runtimes.sides import SideReader

# The kinds of Source.
TRACE = "trace"  # A Session's history.
LOG = "log"  # JSON beside a trace, which the reader is given before it.
SIDE = "side"  # Any other file that is kept: one Record, which a reader can ask for.
KEPT = "kept"  # What no reader knows: archived and restored, and not read.
# These two are read only while their Session has no trace.
OUTPUT = "output"  # What the runtime printed as it ran.
ABRIDGED = "abridged"  # A trace whose long texts are cut.

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
is_uuid = UUID.fullmatch

# This system's folder for applications' data, from the home folder, and what moves it.
APP_DATA, APP_DATA_VARIABLE = {
    "darwin": ("Library/Application Support", ""),
    "win32": ("AppData/Roaming", "APPDATA"),
}.get(sys.platform, (".config", "XDG_CONFIG_HOME"))

# An entry of history, as the JSON members that any copy of it has. Its id is first.
Entry = list[tuple[str, str]]
# Reads a file's lines anew each time that it is called. A forgotten line is None.
Lines = Callable[[], Iterator[bytes | None]]
# The JSON object in a file, or an empty one if that cannot be read.
ObjectAt = Callable[[PurePath], dict[str, Any]]
# A shorter text, such as "yes", is likely to be said again.
_SHORTEST_UNIQUE_TEXT = 16


def words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def members(value: Any, *names: str) -> Entry:
    """Those of an object's members that are strings, and not empty."""
    found = [(name, value.get(name)) for name in names] if isinstance(value, dict) else []
    return [(name, each) for name, each in found if each and isinstance(each, str)]


def unique_text(value: Any, name: str) -> Entry:
    """The member, if it is a text that is long enough to know an entry by."""
    return [each for each in members(value, name) if len(each[1]) >= _SHORTEST_UNIQUE_TEXT]


def listed(value: Any, name: str) -> list[Any]:
    member = value.get(name) if isinstance(value, dict) else None
    return member if isinstance(member, list) else []


def on_first_use(name: str) -> Any:
    """A runtime's attribute at `module:name`, which costs nothing while the runtime is absent."""
    return cached_property(lambda _: _load(name))


class Claim(NamedTuple):
    """What a runtime says of a file that is its own."""

    # The Session's native id, or None while the file has not named one. An id that is unique
    # only under some other Session is written `id@scope`.
    key: str | None
    kind: str = TRACE
    # Orders the Sources of one Session.
    started_at: int | None = None
    # What the reader is told the Source is called, if the file's own name says too little.
    name: str | None = None
    # For `claim_path`: whether the file is one JSON object, and not lines.
    document: bool = False
    # Whether it may have replaced a file with an earlier `started_at`, in a migration or a
    # rotation. That one then stays a Source of the Session, since it may have more history.
    supersedes: bool = False
    # For `claim_path`: whether it is a JSON file that lists entries of many Sessions.
    is_list: bool = False
    # Whether it is a JSON object that is archived as its `rows_in`, and restored by `export`.
    as_rows: bool = False
    # For `claim_path`, if other programs may use such a name: members, of which the file's start
    # must have one unless it is in the runtime's own folders.
    told_by: tuple[str, ...] | None = None


class Migrated(NamedTuple):
    """A file looks as if its runtime had rewritten it in a newer layout."""

    # The first of its lines, from 0, that the migration does not explain.
    differs_at: int | None
    is_cut: bool = False


class Runtime:
    """One program that drives an agent. Registered under the entry point `tracekeep.runtimes`."""

    name: ClassVar[str]
    # Raise it when reading changes, so that indexes are derived again.
    version: ClassVar[int] = 1
    # Where the runtime keeps its data under the home folder, and where `restore` puts it.
    home: ClassVar[str]
    # Where other releases or hosts of it do: on any system, and on macOS alone.
    other_homes: ClassVar[tuple[str, ...]] = ()
    macos_homes: ClassVar[tuple[str, ...]] = ()
    # A variable that moves the home -> the home's place in the folder that it names.
    home_variables: ClassVar[Mapping[str, str]] = {}
    other_variables: ClassVar[tuple[str, ...]] = ()  # Any more that `places` looks at.
    # What holds traces in there.
    folders: ClassVar[tuple[str, ...]]
    # If those hold much else: a pattern for each kind of file to claim, from the home down.
    layout: ClassVar[tuple[str, ...]] = ()
    # What else it keeps of its Sessions, in files or databases: names in the home, or patterns in
    # `folders`. A file in those that has a Session's id in its path needs no mention.
    session_data: ClassVar[tuple[str, ...]] = ()
    # Its credentials, settings and caches, from the home down. They are neither kept nor named.
    not_history: ClassVar[tuple[str, ...]] = ()
    not_history_tables: ClassVar[tuple[str, ...]] = ()
    # Whether its home and databases are an editor's, and mostly hold other things. Then nothing but
    # its `layout`, `session_data` and `tables` is looked at, kept or named.
    shares_home: ClassVar[bool] = False
    # Where a desktop app keeps its Sessions, under the system's folder for applications' data.
    app_folders: ClassVar[tuple[str, ...]] = ()
    # If it writes into each project's folder: the name of that file, which is plain text.
    project_file: ClassVar[str | None] = None
    # Finds a Session's id in a path. Like all patterns here, it is compiled only if it is needed.
    id_pattern: ClassVar[str] = f"(?i){UUID.pattern}"
    # Finds near a trace's end another name of its Session, which `alias_in` finds in a place.
    alias_pattern: ClassVar[bytes | None] = None
    # The program and arguments that go on with a Session, whose id is put after them.
    resume_command: ClassVar[tuple[str, ...]] = ()
    # If that takes another name: SQL that finds it in its database, for the id `?1`.
    resume_name_query: ClassVar[str | None] = None
    # Whether it resumes only what is in its database, so that an `export` must be imported first.
    resumes_from_rows: ClassVar[bool] = False
    # If it resumes from something other than the trace: patterns, of which one place must match.
    resumes_from: ClassVar[tuple[str, ...]] = ()
    # Matches near the start of a trace that users save under a name of their own.
    header_pattern: ClassVar[bytes | None] = None
    # In a trace that is one JSON object, the member that lists the history.
    history_member: ClassVar[str] = "messages"
    # If it keeps Sessions in SQLite: the tables that its reader is given, that of Sessions first.
    tables: ClassVar[tuple[Table, ...]] = ()
    # If those are another runtime's too: a table of its own, which tells a renamed database apart.
    telling_table: ClassVar[str | None] = None
    # A kind of Source -> its reader as `module:Class`, which is imported only when needed.
    readers: ClassVar[Mapping[str, str]] = {}
    # A side file's name -> what reads its `Statement`s, as `module:function`.
    side_readers: ClassVar[Mapping[str, str]] = {}
    # The tools that read a file, which is then known to exist.
    reading_tools: ClassVar[tuple[str, ...]] = ()
    # What its traces show of whole files, as `module:Class` of a `Contents`.
    contents: ClassVar[str] = "tracekeep.runtimes.contents:Contents"
    # A form of edit of its own, `RUNTIME.NAME` -> `module:function` from arguments to `Edit`s.
    edit_forms: ClassVar[Mapping[str, str]] = {}
    # How the paths of its logins end. An agent that reads one takes a risk.
    login_files: ClassVar[tuple[str, ...]] = ()
    # The name of the folder that has a folder for each project, if side files or names tell which.
    project_parent: ClassVar[str | None] = None
    # Each line that opens a Session has one of these. They find a second Session in a trace.
    opening_marks: ClassVar[tuple[bytes, ...]] = ()
    # Whether a fork repeats its ancestors' headers after its own.
    replays_headers: ClassVar[bool] = False
    # Whether it may change lines that it has written.
    rewrites_traces: ClassVar[bool] = False
    # The member of a line that holds its id, if it has one that is unique in its Session.
    entry_id: ClassVar[str | None] = None
    # The kinds of Source whose lines have neither ids nor times, so that new ones can equal old.
    untimed_kinds: ClassVar[tuple[str, ...]] = ()
    # Another runtime that may keep one of its Sessions too, under the same id and more fully.
    retells: ClassVar[str | None] = None
    # Whether a fork points into its parent's file, and so cannot be resumed without it.
    forks_need_parents: ClassVar[bool] = False
    # Whether a fork copies other Sessions' files, so that each copy is restored as long as it was.
    copies_traces: ClassVar[bool] = False
    # A folder below a Session's own whose traces are restored there, and not to a `native_place`.
    subagent_folder: ClassVar[str | None] = None

    def homes(self, user_home: Path, environment: Mapping[str, str]) -> list[Path]:
        """Its homes on this machine. Those that variables name come last."""
        others = self.other_homes + (self.macos_homes if sys.platform == "darwin" else ())
        return [user_home / home for home in (self.home, *others)] + [
            Path(os.path.expanduser(moved), inside)
            for name, inside in self.home_variables.items()
            if (moved := environment.get(name))
        ]

    def own_home(self, user_home: Path, environment: Mapping[str, str]) -> Path:
        """The one that it would use now. A variable for all programs counts if it is in use."""
        for name, inside in reversed(list(self.home_variables.items())):
            moved = Path(os.path.expanduser(environment.get(name, "")), inside)
            is_general = name.startswith("XDG_") and not self.home.startswith(".local/")
            if environment.get(name) and (moved.is_dir() or not is_general):
                return moved
        return user_home / self.home

    def places(self, user_home: Path, environment: Mapping[str, str]) -> list[Path]:
        """The folders and files in which traces may be found on this machine."""
        return [home / name for home in self.homes(user_home, environment) for name in self.folders]

    def lone_files(self, user_home: Path, environment: Mapping[str, str]) -> list[Path]:
        """Where else on this machine a `project_file` may be."""
        return []

    def app_homes(self, user_home: Path, environment: Mapping[str, str]) -> list[Path]:
        """The folders on this machine in which its `app_folders` may be."""
        if not self.app_folders:
            return []
        moved = environment.get(APP_DATA_VARIABLE)
        packaged = (
            home
            for app in {each.partition("/")[0] for each in self.app_folders}
            for home in user_home.glob(f"AppData/Local/Packages/{app}_*/LocalCache/Roaming")
        )
        return [user_home / APP_DATA, *([Path(moved)] if moved else []), *packaged]

    def home_of(self, place: str) -> str:
        """The folder, from the user's home, under which `restore` puts a place."""
        is_an_apps = place.startswith(tuple(f"{each}/" for each in self.app_folders))
        return APP_DATA if is_an_apps else self.home

    def owners_of(self, path: PurePath) -> list[str]:
        """The Sessions that a kept file may belong to, if its path does not name them."""
        return []

    def alias_in(self, place: str) -> str | None:
        """The alias of the Session that a kept file is named after, if it is."""
        return None

    def variables(self) -> list[str]:
        """The environment variables that `places` looks at."""
        return [*self.home_variables, *self.other_variables]

    def is_append_only(self, kind: str, framing: str) -> bool:
        """Whether the runtime only adds to such a Source, so that any other change is suspect."""
        return kind == TRACE and framing == "lines" and not self.rewrites_traces

    def check_migration(self, before: Lines, after: Lines) -> Migrated | None:
        """Compare two versions of such a Source, if the change looks like its own migration."""
        return None

    def companions(self, path: PurePath) -> list[PurePath]:
        """The files and folders to take along, if they exist, when this file is synced alone."""
        return []

    def claim_path(self, path: PurePath) -> Claim | None:
        """Claim a file by its place alone. This is the allow-list of side files."""
        return None

    def claim_document(self, head: dict[str, Any]) -> Claim | None:
        """Claim a file that is one JSON object. Its `history_member` may have been left empty."""
        return None

    def rows_in(self, document: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
        """For a claim `as_rows`: the table, id and value of each, without any credential."""
        raise NotImplementedError

    def claim_text(self, start: bytes) -> Claim | None:
        """Claim a `project_file` that has another name, by its first bytes."""
        return None

    def sessions_in_text(self, text: bytes) -> list[tuple[str, int]]:
        """In a `project_file`: each Session's key, and the offset at which its lines end."""
        raise NotImplementedError

    def is_database(self, name: str) -> bool:
        """Whether a file of this name is worth opening to look for the `tables`."""
        return False

    def share_of(self, database: PurePath) -> str | None:
        """If a Session's rows are spread over several databases: a name for this one's share."""
        return None

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        """Claim a file by one of its lines. The first claim with a key settles whose it is."""
        return None

    def complete_claim(self, claim: Claim, path: PurePath, read: ObjectAt) -> Claim:
        """Its claim of a file, with what only the small JSON files around that one can tell."""
        return claim

    def claim_unknown(self, path: PurePath) -> Claim | None:
        """Claim a file in its own folders that nothing else claims, so that it is still kept."""
        # A JSON document is most likely half written. Beside a database there are no traces.
        return None if path.suffix == ".json" or self.tables else Claim(None)

    def advice(self, line: dict[str, Any]) -> str | None:
        """If the line is its own, in a file that it did not claim: what to do about that."""
        return None

    def entries(self, line: dict[str, Any]) -> list[Entry]:
        """The entries of history in a line, so that `forget` knows them when written again."""
        return [members(line, self.entry_id)] if self.entry_id else []

    def identifiers(self, line: dict[str, Any]) -> Entry:
        """The members that distinguish a line from any later work of its Session."""
        return [member for entry in self.entries(line) for member in entry]

    def sessions_named(self, line: dict[str, Any], key: str) -> list[str]:
        """In the trace of `key`: whose the line says it is, and then any whom that one replays."""
        claim = self.claim_line(line, PurePath())
        return [claim.key] if claim and claim.key and claim.kind == TRACE else []

    def side_reader(self, name: str) -> "SideReader | None":
        reader = self.side_readers.get(name.rpartition("/")[2])
        return None if reader is None else cast("SideReader", _load(reader))

    def file_contents(self) -> "Contents":
        return cast("type[Contents]", _load(self.contents))()

    def stated_edits(self, form: str, arguments: Any) -> "list[Edit]":
        return cast("Callable[[Any], list[Edit]]", _load(self.edit_forms[form]))(arguments)

    def migrated_forms(self, line: dict[str, Any]) -> set[bytes]:
        """Bytes by which `forget` knows a line with no id, once the runtime has migrated it."""
        return set()

    def reader(self) -> "type[Reader]":
        return _load(self.readers[TRACE])

    def output_reader(self) -> "type[Reader]":
        return _load(self.readers[OUTPUT])

    def export(self, key: str, rows: Iterable[bytes]) -> bytes | None:
        """A Session's archived rows as a file that it can import. None for an SQLite database."""
        return None

    def import_command(self, exported: dict[str, Any]) -> tuple[str, ...]:
        """What takes such an export back. The file's path is put after it."""
        return ()

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        """Where under its home the runtime would look for the Session's trace."""
        return f"unplaced/{native_id}.{'sqlite' if self.tables else 'jsonl'}"


def _load(reader: str) -> "type[Reader]":
    module, _, name = reader.partition(":")
    return cast("type[Reader]", getattr(import_module(module), name))
