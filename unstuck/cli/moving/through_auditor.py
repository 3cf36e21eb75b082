"""What `unstuck move` asks the auditor for. A namespace's `admin` can, who has no rights on volumes."""

import math
import time

from unstuck.changes import records
from unstuck.changes.overview import UnderWay
from unstuck.changes.statefulsets import fitting
from unstuck.cli.following import Following
from unstuck.cli.moving.request import MoveRequest
from unstuck.cli.objects import Named
from unstuck.cli.output import render
from unstuck.cli.output.status import stage_of
from unstuck.cli.steering.giving import Order, Reaction, Steering
from unstuck.errors import UnstuckError
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import By
from unstuck.history import writing
from unstuck.history.record import CHANGE, ChangeRecord, Phase
from unstuck.kube.client import Kube, KubeError, unless
from unstuck.kube.objects import format_time, with_annotation
from unstuck.kube.resources import STATEFUL_SET, Ref
from unstuck.kube.statefulset import templates_by_name
from unstuck.moves.command import beginning
from unstuck.moves.command.permissions import LacksRights
from unstuck.text import command

_CANCEL_SECONDS = 120


def _following(request: MoveRequest, kube: Kube) -> Following:
    ref = request.selection.ref
    return Following(kube, request.install_namespace, ref.namespace, Named(ref.resource, ref.name))


async def cancel(request: MoveRequest, kube: Kube) -> bool:
    """Gives whether the auditor had a move for it."""
    following = _following(request, kube)
    moves = [one for one in await following.look() if one.moves_data and one.by is By.AUDITOR]
    for result in await Steering(Order.CANCEL, request.target, following, _CANCEL_SECONDS).give(moves) if moves else ():
        if result.outcome not in (Reaction.CANCELLED, Reaction.ENDED):
            raise UnstuckError(f"{result.title}: {result.message}")
        request.say(f"{result.title}: {result.message}", "yellow")
    return bool(moves)


async def fit(request: MoveRequest, kube: Kube, lacking: LacksRights) -> int:
    """Gives the exit status."""
    ref, following = request.selection.ref, _following(request, kube)
    if request.cancel or request.now or ref.resource != STATEFUL_SET or not await kube.serves(CHANGE):
        raise lacking
    try:
        name = await _ask(kube, ref, following)
    except KubeError as error:
        raise UnstuckError(f"{lacking}. And the auditor cannot be asked in your stead: {error}") from None
    its_record = Ref(CHANGE, ref.namespace, name)
    request.say(f"{ref}: the auditor is asked to make its claims fit. It goes on if you interrupt this command.")
    patience = 2 * request.target.config.timings.lease
    left = await following.until(lambda now: not now or now[0].step != records.PENDING or now[0].waiting, patience)
    if left and left[0].step == records.PENDING and not await kube.get(its_record):
        await Steering(Order.CANCEL, request.target, following, 0).give(left)
        raise UnstuckError(f"{lacking}. And no auditor has taken the move on")
    with render.progress("", in_a_pipe=True) as show:

        def is_over(now: list[UnderWay]) -> bool:
            show("".join(request.target.suggestions.completed(f"{stage_of(one)} {one.waiting}".strip()) for one in now))
            return name not in (one.record for one in now)

        await following.until(is_over, math.inf)
    record = ChangeRecord.of(await kube.get(its_record) or {})
    if record and record.status.phase is Phase.SUCCEEDED:
        request.say(f"{ref}: {record.spec.summary}.", "green")
        return 0
    request.say(f"{ref}: {record.status.message if record else 'its record has been deleted'}.", "red")
    return 1


async def _ask(kube: Kube, ref: Ref, following: Following) -> str:
    """Gives the name of the record."""
    while True:
        live = await beginning.existing(kube, ref)
        if await following.look():
            wait = command("unstuck", "status", "-n", ref.namespace, ref.name, "--wait")
            raise UnstuckError(f"{ref} has a change under way. Let that end first: {wait}")
        if not templates_by_name(live):
            raise UnstuckError(f"{ref} has no claim template")
        pending = fitting.request_for(live)
        pending.requester, pending.at = await writing.username(kube), format_time(time.time(), "microseconds")
        with unless(409):
            await kube.patch(
                Ref.to(STATEFUL_SET, live), with_annotation({}, annotations.PENDING, stored.encode(pending))
            )
            return records.name_for(ref, pending)
