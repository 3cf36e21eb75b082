"""The output of `unstuck free`."""

from collections.abc import Sequence

from unstuck import text
from unstuck.audit import freeing
from unstuck.cli.output import render
from unstuck.cli.output.volumes import volume_as_json, volume_cells
from unstuck.cli.suggestions import Suggestions
from unstuck.kube.objects import Json
from unstuck.moves.freeing.choosing import Choice
from unstuck.moves.freeing.letting_go import Disposal, Fate
from unstuck.moves.freeing.shortlist import Shortlist

_COLOURS = {Fate.FAILED: "red", Fate.KEPT: "yellow", Fate.DELETING: "yellow"}


def print_choices(shortlist: Shortlist, suggestions: Suggestions, *, err: bool) -> None:
    """Those to be freed come last, right above the question."""
    if not shortlist.choices:
        wish = shortlist.wish
        where = f"namespace {wish.namespace}" if wish.namespace else "any namespace"
        of_class = f" of the class {wish.storage_class}" if wish.storage_class else ""
        state = f"has been set aside for {text.age(wish.older_than)}" if wish.older_than else "is set aside"
        render.line(f"No volume{of_class} {state} in {where}.", "green", err=err)
    kept, due = ([one for one in shortlist.choices if bool(one.why_kept) is is_kept] for is_kept in (True, False))
    for title, choices in (("VOLUME KEPT", kept), ("VOLUME TO FREE", due)):
        if not choices:
            continue
        rows = [(one.volume.claim_namespace, *volume_cells(one.volume), _why(one, suggestions)) for one in choices]
        head, *lines = render.table([("NAMESPACE", title, "CLAIM", "SIZE", "CLASS", "AGE", "WHY"), *rows])
        render.line(head, err=err)
        for one, line in zip(choices, lines, strict=True):
            render.line(line, "red" if one.warnings else None, err=err)
        if due:
            render.line(err=err)


def _why(choice: Choice, suggestions: Suggestions) -> str:
    if not choice.why_kept and freeing.is_being_freed(choice.volume):
        return "it is on Delete already, and waits for its provisioner"
    return suggestions.completed(choice.why_kept) or choice.reasons


def question(choices: Sequence[Choice]) -> str:
    only = sum(one.assessment.may_be_only_copy for one in choices)
    warning = f" {'It' if len(choices) == 1 else f'{only} of them'} may be THE ONLY COPY." if only else ""
    return f"This deletes {_amount(choices)} for good.{warning} Go on?"


def _amount(choices: Sequence[Choice]) -> str:
    return f"{text.count(len(choices), 'volume')} ({text.size(sum(one.volume.size for one in choices))})"


def print_results(results: Sequence[Disposal], shortlist: Shortlist, suggestions: Suggestions) -> None:
    for listed, one in zip(shortlist.choices, results, strict=True):
        if one.outcome is not Fate.FREED and not listed.why_kept:
            said = f"{one.choice.volume.name} is not freed: {suggestions.completed(one.note)}"
            render.line(said, _COLOURS[one.outcome])
    freed = [one.choice for one in results if one.outcome is Fate.FREED]
    left = [one.choice for one in results if one.outcome is not Fate.FREED]
    render.line(
        f"Freed {_amount(freed)}." + (f" Not freed: {_amount(left)}." if left else ""), None if left else "green"
    )


def as_json(results: Sequence[Disposal], suggestions: Suggestions) -> Json:
    return {
        "volumes": [
            volume_as_json(one.choice.volume, one.choice.assessment)
            | {"outcome": one.outcome, "note": suggestions.completed(one.note)}
            for one in results
        ],
        "freedBytes": sum(one.choice.volume.size for one in results if one.outcome is Fate.FREED),
    }
