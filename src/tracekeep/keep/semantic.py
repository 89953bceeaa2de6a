"""Switching search by meaning on and off."""

from contextlib import closing, suppress
from pathlib import Path

from tracekeep import lock
from tracekeep.database import delete_store
from tracekeep.errors import NoIndexError, StoreError
from tracekeep.folder import SEMANTIC_FILE, VECTORS_FILE, create_folder
from tracekeep.meaning.languages import is_foreign
from tracekeep.meaning.progress import EMBEDDER
from tracekeep.meaning.settings import Settings, read_settings, require_extra, write_settings
from tracekeep.meaning.sources import ENGLISH, MULTILINGUAL, find_model
from tracekeep.query.connection import IndexReader

_SAMPLED_SESSIONS = 300
# The share of Sessions in other languages from which the larger, slower model is worth it.
_FOREIGN_SHARE = 0.2


def switch_on(folder: Path, name: str | None) -> str | None:
    """Without a name, the model stays as it is, or else is the English one.

    Return a warning if that default does not suit the history's languages.
    """
    require_extra()
    before = None
    with suppress(StoreError):
        before = read_settings(folder)
    name = name or (before.model.name if before else None)
    settings = _settings_for(name or ENGLISH, before)
    create_folder(folder)
    write_settings(folder, settings)
    if name is None and _has_other_languages(folder):
        return (
            "This history has other languages, but the model knows only English. "
            f"For those, run `tracekeep semantic on --model {MULTILINGUAL}`."
        )
    return None


def switch_off(folder: Path) -> None:
    (folder / SEMANTIC_FILE).unlink(missing_ok=True)
    if (folder / EMBEDDER).exists() or (folder / VECTORS_FILE).exists():
        with lock.hold(folder, EMBEDDER):  # A process that embeds stops at its next commit.
            delete_store(folder / VECTORS_FILE)


def _settings_for(name: str, before: Settings | None) -> Settings:
    """A download that is damaged, or is not what it was, is made again."""
    from tracekeep.meaning.model import Model, fingerprint

    def tried(*, afresh: bool) -> Settings:
        files = find_model(name, afresh=afresh)
        return Settings(files, fingerprint(files), Model(files).unrelated_cosine())

    with suppress(StoreError):
        found = tried(afresh=False)
        if not before or before.model != found.model or before.fingerprint == found.fingerprint:
            return found
    return tried(afresh=True)


def _has_other_languages(folder: Path) -> bool:
    with suppress(NoIndexError), closing(IndexReader(folder)) as index:
        rows = index.execute(
            "SELECT opening FROM _sessions WHERE opening NOT NULL AND delegated_key IS NULL"
            " GROUP BY opening ORDER BY max(last_active_at) DESC LIMIT ?",
            (_SAMPLED_SESSIONS,),
        )
        foreign = [is_foreign(opening) for (opening,) in rows]
        return sum(foreign) > _FOREIGN_SHARE * len(foreign)
    return False
