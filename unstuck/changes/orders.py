"""What `unstuck pause` and `unstuck cancel` ask of a change. Both are annotations on its object.

So whoever may edit the object may give them, and nobody else. A step obeys only where every replica can run.
"""

from typing import Any

from unstuck.changes import records
from unstuck.changes.steps import Parked, Run
from unstuck.formats import annotations
from unstuck.formats.stored import Pending
from unstuck.history.record import Phase
from unstuck.kube.objects import Json, annotations_of
from unstuck.kube.resources import Ref
from unstuck.text import command

NONE: Json = {"metadata": {"annotations": dict.fromkeys((annotations.PAUSED, annotations.CANCEL))}}  # a patch
HALF_WAY = "it cannot be cancelled half-way"


def command_for(verb: str, ref: Ref) -> str:
    return command("unstuck", verb, "-n", ref.namespace, f"{ref.resource.short_name}/{ref.name}")


def is_paused(live: Json) -> bool:
    return str(annotations_of(live).get(annotations.PAUSED, "false")) != "false"


def why_paused(ref: Ref) -> str:
    return f"it is paused. To go on, run: {command_for('continue', ref)}"


def cancels(live: Json, ref: Ref, pending: Pending) -> bool:
    return annotations_of(live).get(annotations.CANCEL) == records.name_for(ref, pending)


def is_cancelled(run: Run[Any]) -> bool:
    return cancels(run.live, run.ref, run.journal.pending)


def pause(run: Run[Any]) -> Parked | None:
    """Where a cancel can be obeyed, that is done first. Nobody would come back to a pause after an uninstall."""
    if run.winding_down:
        return None
    if is_cancelled(run):
        advice = f"To go back, apply the old manifest. To finish it, run: {command_for('continue', run.ref)}"
        return Parked(
            f"{HALF_WAY}, since the controller needs every pod to have the new claims, so it is paused. {advice}",
            Phase.PAUSED,
        )
    return Parked(why_paused(run.ref), Phase.PAUSED) if is_paused(run.live) else None
