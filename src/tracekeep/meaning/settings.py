"""Whether search by meaning is on, and with which model. It needs nothing of the extra."""

from importlib.util import find_spec
from pathlib import Path

import msgspec

from tracekeep.errors import StoreError, lacking_extra
from tracekeep.folder import SEMANTIC_FILE

SWITCH_ON = "Run `tracekeep semantic on`."
_LIBRARIES = ("numpy", "onnxruntime", "tokenizers")


class ModelFiles(msgspec.Struct, frozen=True):
    # As the user gave it: a short name, a repository of the hub, or a folder.
    name: str
    graph: str
    tokenizer: str
    # Whether a text's vector is that of its first token, or else the mean of them all.
    first_token: bool = False
    query_prefix: str = ""
    text_prefix: str = ""
    english_only: bool = False


class Settings(msgspec.Struct, frozen=True):
    model: ModelFiles
    # Of all that decides a vector. Vectors of two models cannot be compared.
    fingerprint: str
    # The cosine that this model gives to texts which have nothing in common.
    unrelated: float


def is_on(folder: Path) -> bool:
    return (folder / SEMANTIC_FILE).exists()


def read_settings(folder: Path) -> Settings | None:
    path = folder / SEMANTIC_FILE
    try:
        return msgspec.json.decode(path.read_bytes(), type=Settings)
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise StoreError(f"{path} cannot be read. {SWITCH_ON}") from error


def write_settings(folder: Path, settings: Settings) -> None:
    from tracekeep.drafts import replacing

    with replacing(folder / SEMANTIC_FILE) as draft:
        draft.write_bytes(msgspec.json.encode(settings))


def require_extra(*others: str) -> None:
    if not all(map(find_spec, (*_LIBRARIES, *others))):
        raise lacking_extra("semantic", "search by meaning")
