"""What to do if somebody else has created the set between our delete and our create.

A client that applies its manifest in that moment finds no set, and creates one. The webhook makes it wait, unless that
is down or no auditor is running. Nothing in their set has then been checked or accepted. It stays, and it adopts the
old pods and PVCs.
"""

from unstuck.changes.deciding import messages
from unstuck.changes.deciding.decision import Change
from unstuck.changes.deciding.facts import Facts
from unstuck.changes.journal import Ending
from unstuck.changes.statefulsets import work
from unstuck.changes.statefulsets.journal import StatefulSetJournal
from unstuck.changes.statefulsets.rules import differences, table
from unstuck.config.model import Config
from unstuck.formats.annotations import Mode, accept_words, mode_of, with_implied
from unstuck.kube.objects import Json

_OF_PODS = (Change.SELECTOR, Change.SERVICE_NAME, Change.ADD_CLAIM, Change.DROP_CLAIM)
_OF_THE_SET_ALONE = (Change.CLAIM_ORDER, Change.POD_MANAGEMENT, Change.HISTORY_LIMIT)
_CAUSE = "somebody else created the set meanwhile, and theirs stands"


def give_way(journal: StatefulSetJournal, old: Json, wanted: Json, theirs: Json, config: Config) -> None:
    """Its pods are replaced as far as that is accepted: whoever creates a set can restart them anyway.

    Nobody has checked their rights to claims, so those get only what the admitted change asked for.
    """
    found, admitted = differences.between(old, theirs), journal.ending is Ending.APPLIED
    if not found:
        return journal.end(Ending.CANCELLED, _CAUSE)
    asked = differences.between(old, wanted)
    made = admitted and all(one in found for one in asked)
    rulings = table.rule([one for one in found if one.change in _OF_PODS], old, theirs, Facts())
    words = {*accept_words(theirs), *config.statefulsets.accept, *(journal.pending.accepted if admitted else ())}
    accepted = mode_of(theirs) is Mode.FIX and all(ruling.needs in (None, *with_implied(words)) for ruling in rulings)

    todo = work.called_for(rulings)
    todo.old_pods, todo.end_ordinal = journal.work.old_pods, journal.work.end_ordinal
    todo = work.joined(todo, journal.work if made else journal.inherited, theirs, rulings)
    todo.claims, todo.restart = journal.work.claims if made else todo.claims, todo.restart and accepted

    left = [one for one in found if one.change not in _OF_THE_SET_ALONE]
    left = [one for one in left if not (accepted if one.change in _OF_PODS else made and one in asked)]
    notes = [
        messages.outcome(theirs, ruling) for ruling in rulings if accepted and not (made and ruling.difference in asked)
    ]
    said = "; ".join((_CAUSE, *notes))
    if left:
        said += f". Its pods and claims may not match it in: {', '.join(one.field for one in left)}"
    if made and all(one.change is Change.CLAIM_METADATA for one in left):
        journal.summary += f"; {said}"
    else:
        journal.end(Ending.DROPPED, said)
    journal.work = todo
    return None
