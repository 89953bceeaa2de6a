"""The questions of `recall.py`, asked by meaning too. It downloads the model into `.tools/hub`."""

import argparse
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import peers
from measure import grow
from recall import QUESTIONS, ours, read_questions, score, time_questions

from tracekeep import History
from tracekeep.meaning.store import PLACE_FIELDS, open_vectors


def embed(history, home, model):
    history.sync(home)
    history.semantic_on(model)
    began = time.process_time()
    vectors = history.embed().vectors
    print(f"Embedded {vectors:,} different pieces in {time.process_time() - began:.0f} s of CPU.")


def add_random_vectors(data, for_each_piece):
    """Copies share their vectors, which a real history of that size would not. Return the total."""
    chance = np.random.default_rng(1)
    with open_vectors(data, write=True) as store, store:
        last, dimensions = store.execute("SELECT max(vector_id), length(vector) FROM vectors").get
        for session_id, places, signs in list(
            store.execute("SELECT session_id, places, signs FROM sessions")
        ):
            added = np.tile(np.frombuffer(places, PLACE_FIELDS), for_each_piece).copy()
            added["vector_id"] = ids = range(last + 1, last + 1 + len(added))
            last += len(added)
            vectors = chance.integers(-127, 128, (len(added), dimensions), np.int8)
            rows = zip(ids, map(bytes, vectors), strict=True)
            store.executemany("INSERT INTO vectors VALUES (?1, CAST(?1 AS BLOB), ?2)", rows)
            store.execute(
                "UPDATE sessions SET places = ?, signs = ? WHERE session_id = ?",
                (
                    places + added.tobytes(),
                    signs + np.packbits(vectors > 0, axis=1).tobytes(),
                    session_id,
                ),
            )
        store.execute("UPDATE header SET revision = random()")
        return store.execute("SELECT count(*) FROM vectors").get


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, default=peers.PUBLIC)
    parser.add_argument("--questions", type=Path, default=QUESTIONS)
    parser.add_argument("--copies", type=int, default=14, help="For the times; 0 leaves them out.")
    parser.add_argument("--model", default="english")
    parser.add_argument("--random", type=int, default=1, help="Random vectors for each piece.")
    options = parser.parse_args()
    questions = read_questions(options.questions)
    os.environ.setdefault("HF_HOME", str(Path(__file__).parents[1] / ".tools" / "hub"))
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        os.environ["HOME"] = temporary
        with History(scratch / "data") as history:
            embed(history, options.home, options.model)
            score("with meaning", partial(ours, history), questions)
        with History(scratch / "data", masked=True) as history:
            score("with meaning, masked", partial(ours, history), questions)
        if options.copies:
            grow(scratch / "copies", options.copies)
            with History(scratch / "big") as history:
                embed(history, scratch / "copies", options.model)
            vectors = add_random_vectors(scratch / "big", options.random)
            print(f"\nOn {options.copies} copies of the public corpus, with {vectors:,} vectors:")
            time_questions(scratch / "big", questions)


if __name__ == "__main__":
    main()
