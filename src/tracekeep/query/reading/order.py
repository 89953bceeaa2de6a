"""Items under their Loops' headings, in the order in which they happened."""

from collections import defaultdict

from tracekeep.query.reading.transcript import Item, Loop, Section


def sections_in_order(items: list[Item], loops: dict[int, Loop]) -> list[Section]:
    """Only an output moves: it follows its call, whenever it was written.

    An Item of no Loop that came in the middle of one stays there. A Loop that another interrupted
    has a further Section.
    """
    calls = {item.item_id for item in items if item.is_call}
    outputs, rows = defaultdict[int | None, list[Item]](list), list[Item]()
    for item in items:
        (outputs[item.call_item_id] if item.call_item_id in calls else rows).append(item)
    sections: list[Section] = []
    for item in rows:
        loop = None if item.loop_id is None else loops.get(item.loop_id)
        if len(sections) > 1 and loop and (sections[-2].loop, sections[-1].loop) == (loop, None):
            interjected = sections.pop()
            sections[-1].items += interjected.items
        if not sections or sections[-1].loop is not loop:
            sections.append(Section(loop, []))
        sections[-1].items += [item, *outputs[item.item_id]]
    return sections
