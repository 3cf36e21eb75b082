"""Opening the queue with the places that the last leader gave out, and answering `unstuck move` from then on."""

import asyncio

from unstuck import logs
from unstuck.changes import overview
from unstuck.errors import UnstuckError
from unstuck.kube.installation import Installation
from unstuck.moves.queue.leases import ASKING, Desk


async def serve(desk: Desk, installation: Installation) -> None:
    leases = desk.cache.stores.get(ASKING)
    while True:
        try:
            journals = await overview.open_journals(desk.kube, installation.namespace, "")
        except UnstuckError as error:
            logs.warning("cannot read the queue from the journals", error=str(error))
            await asyncio.sleep(desk.config.timings.retry)
        else:
            break
    while leases and leases.problem and not leases.forbidden:
        await asyncio.sleep(desk.config.timings.first_poll)
    desk.queue.open({one.ref: one.ticket for one in journals if one.ticket} | (desk.tickets() if leases else {}))
    if leases:
        await desk.run()
