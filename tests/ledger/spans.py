"""Reads back the cycles that spans become."""


def steps_of(ledger, agent):
    return [one for one in ledger.trace(agent) if one["behavior"] != "Other"][::-1]


def raw_spans(ledger, agent):
    kept = [one for one in ledger.trace(agent) if one.get("label") == "tracekeep.span"]
    return [ledger.value(one["data"]["$content"]) for one in kept[::-1]]


def graph(ledger, agent):
    """Each step by a short name, with the names of those that fed it."""
    names, fed_by = {}, {}
    for step in steps_of(ledger, agent):
        name = step["behavior"]
        if name == "ToolCalling":
            name = ledger.value(step["input_payload"])["town"]
        name += "'" * sum(one.rstrip("'") == name for one in names.values())
        names[step["record_id"]] = name
        fed_by[name] = sorted(names[link] for link in step["upstream_record_id"])
    return fed_by


FORECAST = {
    "Observing": [],
    "Thinking": ["Observing"],
    "Bergen": ["Thinking"],
    "Oslo": ["Thinking"],
    "Thinking'": ["Bergen", "Oslo"],
    "Acting": ["Thinking'"],
}
