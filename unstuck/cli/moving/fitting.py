"""With no destination: fitting a set's claims to its templates or a claim to a class, or ending what is open."""

from unstuck.changes.journal import Ending, Journal
from unstuck.changes.journal_secret import JournalSecret
from unstuck.changes.statefulsets.fitting import ALL_FIT
from unstuck.cli.moving import through_auditor
from unstuck.cli.moving.driving import INTERRUPTED, MoveDriver
from unstuck.cli.moving.request import MoveRequest
from unstuck.errors import UnstuckError
from unstuck.kube.client import Kube
from unstuck.kube.resources import CLAIM
from unstuck.moves.command import beginning, permissions
from unstuck.moves.command.permissions import LacksRights
from unstuck.moves.move import command_for
from unstuck.moves.state import MoverSpec
from unstuck.text import quoted


async def run(request: MoveRequest, kube: Kube) -> int:
    """Gives the exit status."""
    ref, cancel = request.selection.ref, request.cancel
    if cancel and await through_auditor.cancel(request, kube):
        return 0
    try:
        await permissions.check(kube, ref.namespace, of_a_claim=ref.resource == CLAIM)
    except LacksRights as lacking:
        return await through_auditor.fit(request, kube, lacking)
    driver, secret = MoveDriver(request, kube, await request.mover(kube)), JournalSecret.by_hand(kube, ref)
    journal = await secret.load() or (None if cancel else await _begin(request, kube, driver.mover))
    if journal and request.to_class not in (None, journal.pending.fields.get("storageClassName")):
        again = command_for(ref)
        raise UnstuckError(f"{ref} has another move open. Finish that ({again}), or give it up: {again} --cancel")
    if not (journal and journal.moving):
        request.say(f"{ref}: {_nothing_to_do(request)}.", "green")
        return 0
    with driver.pausing_on_signals():
        journal, ended = await driver.drive(secret, journal)
    if not ended:
        request.say_how_to_go_on()
        return INTERRUPTED
    if journal.ending is Ending.APPLIED:
        request.say(f"{ref}: {journal.summary}.", "green")
        request.say_where_old_volumes_are()
        return 0
    request.say(f"{ref}: {journal.cause}.", "yellow" if cancel else "red")
    return int(not cancel)


async def _begin(request: MoveRequest, kube: Kube, mover: MoverSpec) -> Journal | None:
    ref = request.selection.ref
    if ref.resource == CLAIM:
        return await beginning.journal_to_change_class(kube, ref, mover, request.to_class)
    return await beginning.journal_to_fit(kube, ref, mover)


def _nothing_to_do(request: MoveRequest) -> str:
    if request.cancel:
        return "no move is open"
    if request.selection.resource != CLAIM:
        return ALL_FIT
    if request.to_class is None:
        return "no move is open. To begin one, give --to-class, --off-node, --off-zone or --to-node"
    return f"it has the class {quoted(request.to_class)} already"
