"""Finding a model's files in a folder or on the hub. Nothing else here uses the network."""

import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.folder import printable
from tracekeep.meaning.settings import ModelFiles, require_extra

ENGLISH, MULTILINGUAL = "english", "multilingual"


class _Known(NamedTuple):
    repository: str
    revision: str
    graph: str
    first_token: bool


_KNOWN = {
    ENGLISH: _Known(
        "Xenova/all-MiniLM-L6-v2",
        "751bff37182d3f1213fa05d7196b954e230abad9",
        "onnx/model_quantized.onnx",
        first_token=False,
    ),
    MULTILINGUAL: _Known(
        "ibm-granite/granite-embedding-97m-multilingual-r2",
        "835ad14087e140460703cf0fae09f97d469d65c2",
        "onnx/model_quint8_avx2.onnx",
        first_token=True,
    ),
}
# Quantised ones first: they are a quarter of the size, and faster.
_GRAPHS = [
    f"{folder}{name}.onnx"
    for name in ("model_quantized", "model_quint8_avx2", "model")
    for folder in ("onnx/", "")
]
_TOKENIZER = "tokenizer.json"
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
# These models need their prefixes, and most of them do not say so in any file.
_E5 = re.compile(r"\be5-(small|base|large)(?!.*instruct)", re.IGNORECASE)

# Given a file's name within the model, its path if there is such a file.
_Finder = Callable[[str], str | None]


def find_model(name: str, *, afresh: bool = False) -> ModelFiles:
    """With `afresh`, what the hub's cache holds is downloaded again."""
    if known := _KNOWN.get(name):
        find = _on_hub(known.repository, known.revision, afresh)
        if find(_TOKENIZER) is None:  # A mirror of the hub may have only the latest revision.
            find = _on_hub(known.repository, "main", afresh)
        graph, tokenizer = (_first(find, name, [each]) for each in (known.graph, _TOKENIZER))
        return ModelFiles(name, graph, tokenizer, known.first_token, english_only=name == ENGLISH)
    if os.path.isdir(folder := os.path.abspath(os.path.expanduser(name))):
        if printable(folder) != folder:
            raise InvalidInputError(f"the name of {printable(folder)} is not UTF-8")
        return _described(folder, _in_folder(Path(folder)))
    if _REPOSITORY.fullmatch(name):
        return _described(name, _on_hub(name, "main", afresh))
    raise InvalidInputError(
        f"the model {name!r} is not {ENGLISH}, {MULTILINGUAL}, a folder, or OWNER/NAME on the hub"
    )


def _described(name: str, find: _Finder) -> ModelFiles:
    """By the files that sentence-transformers keeps beside a model."""
    graph, tokenizer = _first(find, name, _GRAPHS), _first(find, name, [_TOKENIZER])
    first_token = bool(_document(find("1_Pooling/config.json")).get("pooling_mode_cls_token"))
    prompts = _document(find("config_sentence_transformers.json")).get("prompts")
    if not (isinstance(prompts, dict) and any(prompts.values())):
        prompts = {"query": "query: ", "passage": "passage: "} if _E5.search(name) else {}
    text_prefix = prompts.get("document") or prompts.get("passage") or ""
    query_prefix = prompts.get("query") or ""
    return ModelFiles(name, graph, tokenizer, first_token, str(query_prefix), str(text_prefix))


def _first(find: _Finder, model: str, names: list[str]) -> str:
    if found := next(filter(None, map(find, names)), None):
        return found
    raise NotFoundError(f"found no {names[-1]} for the model {model}")


def _document(path: str | None) -> dict[str, Any]:
    try:
        return msgspec.json.decode(Path(path).read_bytes(), type=dict[str, Any]) if path else {}
    except (OSError, ValueError) as error:
        raise InvalidInputError(f"cannot read {path}: {error}") from error


def _in_folder(folder: Path) -> _Finder:
    return lambda name: str(folder / name) if (folder / name).is_file() else None


def _on_hub(repository: str, revision: str, afresh: bool) -> _Finder:
    require_extra("huggingface_hub")
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download

    @cache
    def find(name: str) -> str | None:
        try:
            path = hf_hub_download(repository, name, revision=revision, force_download=afresh)
        except Exception as error:  # The hub's own errors, its HTTP client's, and the disk's.
            responses = (getattr(each, "response", None) for each in (error, error.__cause__))
            if any(getattr(each, "status_code", None) == 404 for each in responses):
                return None
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise NotFoundError(
                f"cannot download {name} of {repository}: {cause.rstrip('.')}. "
                "Without the hub, give --model a folder."
            ) from error
        return os.path.abspath(path)

    return find
