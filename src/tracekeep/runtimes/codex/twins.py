"""A message is written twice: as what the model saw, and as what the interface showed."""

from msgspec import Struct

_MOST_WAITING = 16
_SHORTEST_PART = 8


class Written(Struct):
    speaker: str
    by_event: bool
    text: str
    item_id: int
    step: int
    record_id: int


class Twins(Struct):
    waiting: list[Written] = []

    def wait(self, message: Written) -> None:
        self.waiting = [*self.waiting[1 - _MOST_WAITING :], message]

    def take(self, speaker: str, by_event: bool, text: str) -> Written | None:
        """The other track's copy of this message, if it came first. An equal one is preferred."""
        others = [w for w in self.waiting if w.speaker == speaker and w.by_event != by_event]
        twin = next((other for other in others if other.text == text), None)
        twin = twin or next((other for other in others if _overlap(other.text, text)), None)
        if twin is not None:
            self.waiting.remove(twin)
        return twin


def _overlap(one: str, other: str) -> bool:
    shorter, longer = sorted((one.strip(), other.strip()), key=len)
    return shorter == longer or (len(shorter.encode()) >= _SHORTEST_PART and shorter in longer)
