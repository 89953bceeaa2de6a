"""Home folders of different sizes and shapes. Each writes its traces, and returns words to seek."""

import base64
import random
import shutil
from itertools import accumulate, cycle

import peers
from long_session import Claude, LongSession, real_outputs
from measure import grow

WORDS = ["the", "error", "timeout", "migration", "quadratic"]


def small(home):
    """About 10 MB: a seeded sample of the public corpus."""
    files = sorted(
        path for name in peers.FOLDERS for path in (peers.PUBLIC / name).rglob("*.jsonl")
    )
    random.Random(0).shuffle(files)
    size = 0
    for path in files:
        if size + path.stat().st_size <= 10_000_000:
            size += path.stat().st_size
            target = home / path.relative_to(peers.PUBLIC)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)
    return WORDS


def gigabyte(home):
    grow(home, 14)
    return WORDS


def ten_gigabytes(home):
    grow(home, 140)
    return WORDS


def tiny(home):
    """50,000 Sessions of one turn."""
    outputs = cycle(real_outputs())
    for seed in range(50_000):
        trace = Claude(seed, f"/work/{seed % 500}")
        trace.turn(f"Run test {seed}.", "It passes.", f"make t{seed}", next(outputs)[:300])
        trace.write(home)
    return WORDS


def huge(home):
    """One Session of 500 MB."""
    LongSession(home, 500_000_000)
    return WORDS


def forks(home):
    """A chain of 300 forks, each a copy of the last with one more turn."""
    trace, outputs = Claude("root"), cycle(real_outputs())
    for number in range(300):
        trace.turn(f"Try plan {number}.", "Tried.", f"make plan{number}", next(outputs)[:4000])
        trace.write(home)
        trace = trace.fork(number)
    return WORDS


def cjk(home):
    """200 MB in made-up words of Chinese characters, as uneven in frequency as real ones."""
    chance = random.Random(0)
    letters = [chr(code) for code in range(0x4E00, 0x4E00 + 3000)]
    words = ["".join(chance.choices(letters, k=chance.randint(1, 3))) for _ in range(20_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def prose(sentences):
        chosen = (chance.choices(words, cum_weights=weights, k=12) for _ in range(sentences))
        return "".join(
            "".join(each) + chance.choice(["。", "。\n", " make_all "]) for each in chosen
        )

    for seed in range(800):
        trace = Claude(seed, f"/work/{seed % 20}")
        for turn in range(40):
            trace.turn(prose(2), prose(15), f"cat notes{turn}.md", prose(40))
        trace.write(home)
    return [words[rank] for rank in (0, 10, 100, 1000, 10_000)]


def images(home):
    """500 MB, nearly all of it screenshots of 400 kB."""
    chance, outputs = random.Random(0), cycle(real_outputs())
    for seed in range(100):
        trace = Claude(seed, f"/work/{seed % 20}")
        for turn in range(10):
            data = base64.b64encode(b"\x89PNG\r\n\x1a\n" + chance.randbytes(375_000)).decode()
            source = {"type": "base64", "media_type": "image/png", "data": data}
            trace.ask(f"Look at screen {turn}.").run("make shot", next(outputs))
            trace.use("Read", [{"type": "image", "source": source}], file_path=f"{turn}.png")
            trace.answer("The button is cut off.")
        trace.write(home)
    return WORDS


SHAPES = {
    each.__name__: each for each in (small, gigabyte, ten_gigabytes, tiny, huge, forks, cjk, images)
}
