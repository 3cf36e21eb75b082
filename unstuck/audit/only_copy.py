"""Whether a volume that is set aside may be the only copy of its data. `unstuck free` and the expiry both ask here.

The old volume of a move names its copy, which may have been moved in its turn, or given to a claim of another name. So
the rule follows volumes, and not the claim's name. Whatever it cannot account for counts against the volume.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from unstuck.audit.inputs.storage import PersistentVolumeClaim, Volume
from unstuck.formats import annotations
from unstuck.formats.annotations import By, mark_for
from unstuck.kube.resources import CLAIM, STATEFUL_SET
from unstuck.kube.statefulset import split_ordinal

_MADE_ON_DEMAND = "pvc-"  # how the name of such a volume begins; the rest is a UID, so no name comes twice


@dataclass(frozen=True)
class Evidence:
    """What bears on the volumes of one namespace."""

    volume: Callable[[str], Volume | None]
    claim: Callable[[str], PersistentVolumeClaim | None]
    naming: Mapping[str, str]  # by volume, a claim whose spec names it
    marks: Collection[str]  # those of the moves that have made claims for the time being
    journals: Collection[tuple[str, str]] | None  # the kind and name of each one's object; None if they may not be read


@dataclass(frozen=True)
class Assessment:
    why: str  # it is set aside, and what has become of its data
    copy: PersistentVolumeClaim | None = None  # the claim that has that data now, if that is certain
    passing: bool = False  # the doubt ends by itself, with a change that is under way

    @property
    def may_be_only_copy(self) -> bool:
        return self.copy is None


def judge(volume: Volume, around: Evidence) -> Assessment:
    if not (aside := volume.aside):
        return Assessment(volume.newer_format or "it is not set aside")
    if volume.changing_hands or (aside.moved and volume.phase == "Bound" and volume.claim_uid == aside.claim_uid):
        return Assessment("a change that may still need it is under way", passing=True)
    if volume.claim_uid != aside.claim_uid:
        return Assessment("it has been restored or given to another claim, and may have been written to since")
    if wanting := around.naming.get(volume.name):
        return Assessment(f"the claim {wanting} names it")
    if not aside.moved:
        return Assessment(
            f"its claim was {'pruned or deleted' if aside.pruned else 'orphaned'}, and nothing was copied"
        )
    return _follow(volume, around)


def _follow(volume: Volume, around: Evidence) -> Assessment:
    last, seen, names = volume, {volume.name}, []
    while last.aside and last.aside.moved:
        names.append(last.aside.claim)
        name = last.aside.moved_to
        if not (copy := around.volume(name)) or name in seen:
            return Assessment(f"it was moved, but its copy {name} is gone")
        if copy.created > (latest_birth_of_copy(last) or copy.created):
            return Assessment(f"it was moved, but the volume that is now called {name} was made after that")
        if last.aside.name_reused or (copy.name.startswith(_MADE_ON_DEMAND) and copy.created < last.created):
            # A rollback gives a claim its earlier volume back, and sets aside the one that it had meanwhile.
            return Assessment(f"{name} has taken its place, but may not have its data")
        seen.add(name)
        last = copy
    claim = around.claim(last.claim) if last.claim_namespace == volume.claim_namespace else None
    in_hand = claim and (claim.move or annotations.MOVE in claim.finalizers)
    if last.changing_hands or in_hand or any(_is_being_changed(one, around) for one in (*names, last.claim)):
        return Assessment("its move, or a later change, is still under way", passing=True)
    if last.deleted or last.newer_format:
        fate = "is being deleted" if last.deleted else "was marked by a newer kube-unstuck"
        return Assessment(f"it was moved, but its copy {last.name} {fate}")
    if not claim or (claim.uid, claim.volume) != (last.claim_uid, last.name):
        return Assessment(f"it was moved, but the claim of its copy {last.name} is gone")
    if claim.deleted or (claim.phase, last.phase) != ("Bound", "Bound"):
        fate = "is being deleted" if claim.deleted else "is not bound to it"
        return Assessment(f"it was moved to {last.name}, but the claim {claim.name} {fate}")
    if around.journals is None:
        return Assessment("it was moved, but it takes permission to list secrets to see whether that move has ended")
    return Assessment(f"it was moved, and the claim {claim.name} is bound to the copy {last.name}", claim)


def latest_birth_of_copy(old: Volume) -> float | None:
    """A provisioner of local disks wipes a volume, and makes it again under its name. None if that cannot happen."""
    if not old.aside or old.aside.moved_to.startswith(_MADE_ON_DEMAND):
        return None
    # The first time is by the clock of whoever made the move, which may be behind the cluster's.
    return max(old.aside.at, old.phase_since or 0)


def _is_being_changed(claim: str, around: Evidence) -> bool:
    """Any dash could be the one between the template's name and the set's."""
    stem, journals = (split_ordinal(claim) or ("", 0))[0], around.journals or ()
    sets = [stem[index + 1 :] for index, char in enumerate(stem) if char == "-"]
    return (
        (CLAIM.kind, claim) in journals
        or any((STATEFUL_SET.kind, name) in journals for name in sets)
        or (bool(around.marks) and any(mark_for(name, by) in around.marks for name in sets for by in By))
    )
