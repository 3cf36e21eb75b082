"""All that is known about a set that broke a promise, so that a failed run can be debugged from its output."""

from unstuck.kube.client import Query
from unstuck.kube.resources import EVENT

_ACTIONS = 60
_EVENTS = 25


def describe(owner, disruptions):
    space, name = owner.space, owner.name
    # From shortly before the first fault, which later actions must not push out of the report.
    first = next((n for n, (_, text) in enumerate(owner.history) if text.startswith("FAULT")), len(owner.history))
    actions = owner.history[max(0, first - _ACTIONS) :]
    meanwhile = [one for one in disruptions.history if actions[0][0] - 5 <= one[0] <= actions[-1][0]]
    journal = owner.journal()
    query = Query(EVENT, space.name, fields=f"involvedObject.name={name}")
    events = [
        f"{event['lastTimestamp']} {event['reason']} x{event.get('count', 1)}: {_one_line(event['message'])}"
        for event in sorted(space.api.call(space.api.kube.select(query)), key=lambda one: one["lastTimestamp"])
        if not event["reason"].startswith("Successful")
    ]
    sections = {
        "faults": owner.faults,
        "last admitted": [str(owner.manifest)],
        "history, in seconds": [f"{at:7.2f} {text}" for at, text in sorted(actions + meanwhile)],
        "journal": [f"at step {journal.step}, for: {journal.summary}", f"waiting: {journal.waiting}"]
        if journal
        else [],
        "last Events": events[-_EVENTS:],
    }
    lines = [f"=== {name}, by {owner.applier.__name__.replace('_', '-')} apply"]
    for title, entries in sections.items():
        lines += [f"{title}:", *(f"  {entry}" for entry in entries or ["none"])]
    return "\n".join(lines)


def _one_line(text):
    return " ".join(text.split())[:400]
