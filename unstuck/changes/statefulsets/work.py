"""Turning the decision on a change into a list of what must be done to PVCs and pods."""

from collections.abc import Sequence

from unstuck.changes.deciding.decision import MOVING, RESTARTING, Change, Effect, Misfit, Ruling
from unstuck.changes.statefulsets.journal import ClaimWork, Work
from unstuck.changes.statefulsets.rules import sources as move_sources
from unstuck.kube import statefulset
from unstuck.kube.claims import requested_size
from unstuck.kube.objects import Json, dig, quantity

_ON_CLAIMS = (Effect.GROW, Effect.LOWER, Effect.RETUNE, Effect.REMAKE, Effect.RELABEL)


def called_for(rulings: Sequence[Ruling]) -> Work:
    work = Work(restart=any(ruling.effect in RESTARTING for ruling in rulings))
    for ruling in rulings:
        difference = ruling.difference
        if difference.change is Change.DROP_CLAIM:
            work.dropped.append(difference.template)
        if ruling.effect in MOVING:
            claim = work.claims.setdefault(difference.template, ClaimWork())
            claim.copies_for += ruling.copies_for
            if difference.change is Change.RENAME:
                claim.renamed_from = move_sources.of([ruling])[difference.template]
        # Nothing is ever removed from an existing PVC.
        if ruling.effect not in _ON_CLAIMS or (ruling.effect is not Effect.REMAKE and difference.new is None):
            continue
        claim = work.claims.setdefault(difference.template, ClaimWork())
        if ruling.effect in (Effect.GROW, Effect.LOWER):
            claim.size, claim.lower = str(difference.new), ruling.effect is Effect.LOWER
        elif ruling.effect is Effect.RETUNE:
            claim.attributes_class = difference.new
        elif ruling.effect is Effect.REMAKE:
            claim.wrong_classes = list(ruling.wrong_classes)
        elif not difference.path[2].startswith("pv.kubernetes.io/"):  # those belong to the volume controller
            (claim.labels if difference.path[1] == "labels" else claim.annotations)[difference.path[2]] = difference.new
    return work


def joined(work: Work, inherited: Work, wanted: Json, rulings: Sequence[Ruling]) -> Work:
    """Take over what an interrupted change left undone, as far as the newer change still wants it."""
    templates = statefulset.templates_by_name(wanted)
    reclassed = {ruling.difference.template for ruling in rulings if ruling.difference.change is Change.STORAGE_CLASS}
    for name, earlier in inherited.claims.items():
        if name in templates:
            claim = work.claims.setdefault(name, ClaimWork())
            if quantity(earlier.size) <= quantity(requested_size(templates[name])):
                claim.size = claim.size or earlier.size
            if earlier.attributes_class == dig(templates[name], "spec", "volumeAttributesClassName"):
                claim.attributes_class = earlier.attributes_class
            if name not in reclassed:
                claim.wrong_classes = earlier.wrong_classes
    if inherited.restart:
        work.restart, work.old_pods = True, inherited.old_pods
        work.end_ordinal = min(work.end_ordinal, inherited.end_ordinal)
        work.dropped += inherited.dropped
    return work


def with_inherited_moves(work: Work, inherited: Work, wanted: Json, rulings: Sequence[Ruling]) -> Work:
    """An interrupted move goes on, unless the newer change says that the existing claims are to stay as they are."""
    to_stay = {ruling.difference.template for ruling in rulings if ruling.effect is Effect.NEW_ONLY}
    for name, template in statefulset.templates_by_name(wanted).items():
        claim = work.claims.get(name, ClaimWork())
        earlier = inherited.claims.get((claim.renamed_from and claim.renamed_from.template) or name, ClaimWork())
        claim.copies_for = sorted({*claim.copies_for, *(() if name in to_stay else earlier.copies_for)})
        if Misfit.SMALLER in claim.copies_for:  # for the claims that are not copied, since their class can expand
            claim.size = str(requested_size(template))
        if claim.copies_for:
            work.claims[name] = claim
    return work
