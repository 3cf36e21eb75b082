"""With no destination: giving one set's claims the volumes that its templates ask for, or ending whatever is open."""

from unstuck.changes.journal import Ending
from unstuck.changes.journal_secret import JournalSecret
from unstuck.cli.moving.driving import INTERRUPTED, MoveDriver
from unstuck.cli.moving.request import MoveRequest
from unstuck.kube.client import Kube
from unstuck.moves.command import beginning, cancelling, permissions


async def run(request: MoveRequest, kube: Kube) -> int:
    """Gives the exit status."""
    ref, cancel = request.selection.ref, request.cancel
    if cancel and (said := await cancelling.cancel(kube, ref)):
        request.say(f"{ref}: {said}", "yellow")
        return 0
    await permissions.check(kube, ref.namespace)
    driver, secret = MoveDriver(request, kube, await request.mover(kube)), JournalSecret.by_hand(kube, ref)
    journal = await secret.load() or (None if cancel else await beginning.journal_to_fit(kube, ref, driver.mover))
    if not (journal and journal.moving):
        request.say(f"{ref}: {'no move is open' if cancel else 'every claim fits its template'}.", "green")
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
