"""A real ONNX model of a few kilobytes, for which the words of one topic mean the same."""

import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

TOPICS = (
    "slow sluggish crawls latency langsam",
    "login signin password authentication anmeldung",
    "picture image photo thumbnail",
    "invoice bill payment receipt",
    "quokka7marsupial9 wallaby",
)


def write_model(folder, topics=TOPICS, dimensions=64):
    vocabulary, rows = {"[UNK]": 0}, [np.zeros(dimensions)]
    for number, topic in enumerate(topics):
        for word in topic.split():
            vocabulary[word] = len(rows)
            rows.append(np.eye(dimensions)[number])
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])],
        "topics",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.array(rows, np.float32), "table")],
    )
    folder.mkdir(parents=True, exist_ok=True)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 14)])
    save(model, folder / "model.onnx")
    tokenizer.save(folder / "tokenizer.json")
    return str(folder)


def write_json(path, **fields):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(fields))
