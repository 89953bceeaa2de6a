"""A message is written twice: as what the model saw, and as what the interface showed."""

from msgspec import Struct

from tracekeep.model.facts import Item

_MOST_WAITING = 16
_SHORTEST_PART = 8


class Written(Struct):
    speaker: str
    by_event: bool
    text: str
    item_id: int
    step: int
    record_id: int
    loop_id: int | None


class Twins(Struct):
    waiting: list[Written] = []

    def wait(self, speaker: str, by_event: bool, item: Item) -> None:
        del self.waiting[: 1 - _MOST_WAITING]
        place = item.item_id, item.step, item.record_id, item.loop_id
        self.waiting.append(Written(speaker, by_event, item.text or "", *place))

    def take(self, speaker: str, by_event: bool, text: str) -> Written | None:
        """The other track's copy of this message, if it came first. An equal one is preferred."""
        others = [w for w in self.waiting if w.by_event != by_event and w.speaker == speaker]
        for alike in (str.__eq__, _overlap):
            for other in others:
                if alike(other.text, text):
                    self.waiting.remove(other)
                    return other
        return None


def _overlap(one: str, other: str) -> bool:
    shorter, longer = sorted((one.strip(), other.strip()), key=len)
    return shorter == longer or (len(shorter.encode()) >= _SHORTEST_PART and shorter in longer)
