"""Turning a text into a vector, with an ONNX model on this machine's processor."""

import os
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation
from xxhash import xxh3_128

from tracekeep.errors import StoreError
from tracekeep.meaning.settings import SWITCH_ON, ModelFiles, Settings

# Otherwise onnxruntime reports its use to its maker. It reads this as it is loaded.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

Vector = NDArray[np.float32]

_MOST_TOKENS = 192
_UNRELATED_TEXTS = (
    "The nightly build fails when the cache is cold.",
    "Simmer the lentils until they are soft.",
    "Which train goes to the coast on Sundays?",
    "She tuned her violin before the concert.",
    "Interest is paid at the end of each quarter.",
    "Glaciers carved these valleys long ago.",
)


class Model:
    """Threads may share it."""

    def __init__(self, files: ModelFiles) -> None:
        self._files = files
        onnxruntime.disable_telemetry_events()  # Windows has a second channel.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        try:
            tokenizer = Tokenizer.from_file(files.tokenizer)
            tokenizer.truncation, tokenizer.padding = Truncation(_MOST_TOKENS), None
            self._tokenizer = tokenizer.compile()
            self._session = onnxruntime.InferenceSession(
                files.graph, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # Neither library's errors have a base of their own.
            raise StoreError(f"the model {files.name} cannot be loaded: {error}") from error
        self._inputs = [each.name for each in self._session.get_inputs()]
        outputs = [each.name for each in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]

    def of_query(self, query: str) -> Vector:
        return self._embed(self._files.query_prefix + query)

    def of_text(self, text: str) -> Vector:
        return self._embed(self._files.text_prefix + text)

    def unrelated_cosine(self) -> float:
        queries = np.stack([self.of_query(each) for each in _UNRELATED_TEXTS])
        texts = np.stack([self.of_text(each) for each in _UNRELATED_TEXTS])
        return float((queries @ texts.T)[np.triu_indices(len(texts), 1)].mean())

    def _embed(self, text: str) -> Vector:
        """One at a time: in a batch, a quantised model's vector depends on the other texts."""
        encoded = self._tokenizer.encode(text.encode(errors="replace").decode())
        ids = np.array([encoded.ids or [0]], np.int64)
        given = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.arange(ids.size, dtype=np.int64)[None],
        }
        try:
            inputs = {name: given[name] for name in self._inputs}
            output = self._session.run([self._output], inputs)[0][0].astype(np.float32)
        except Exception as error:
            raise StoreError(f"the model {self._files.name} embeds no text: {error}") from error
        if output.ndim == 2:
            output = output[0] if self._files.first_token else output.mean(axis=0)
        vector: Vector = np.nan_to_num(output / (np.linalg.norm(output) or 1))
        return vector


def fingerprint(files: ModelFiles) -> str:
    digest = xxh3_128(ascii((files.first_token, files.text_prefix, _MOST_TOKENS)).encode())
    for path in (files.graph, files.tokenizer):
        try:
            with Path(path).open("rb") as file:
                while piece := file.read(1 << 20):
                    digest.update(piece)
        except OSError as error:
            raise StoreError(f"cannot read {path}: {error.strerror}. {SWITCH_ON}") from error
    return digest.hexdigest()


def check_files(settings: Settings) -> None:
    if fingerprint(settings.model) != settings.fingerprint:
        raise StoreError(f"the model {settings.model.name} is damaged or has changed. {SWITCH_ON}")


@lru_cache(1)
def load_model(settings: Settings) -> Model:
    check_files(settings)
    return Model(settings.model)
