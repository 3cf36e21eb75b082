"""Creating a move's claims and pods, which a quota or a policy may refuse."""

import time

from unstuck.changes.statefulsets.journal import SetRun
from unstuck.errors import Waiting
from unstuck.kube.client import KubeError
from unstuck.kube.objects import Json
from unstuck.kube.resources import Resource
from unstuck.moves import marks


async def create(run: SetRun, resource: Resource, what: str, *candidates: Json) -> Json:
    """Creates the first that is admitted. If none is, the move fails."""
    moving, cause = marks.moving(run), ""
    for candidate in candidates:
        try:
            made = await run.kube.create(resource, candidate)
        except KubeError as error:
            if error.transient or error.status in (401, 409):
                raise
            cause = f"{what} cannot be created: {error}"
        else:
            moving.refused_since = None
            return made
    # A quota counts what has just been deleted for a moment longer.
    moving.refused_since = moving.refused_since or time.time()
    if time.time() - moving.refused_since >= run.inquiry.config.timings.retry:
        raise marks.failure(cause)
    await run.save()
    raise Waiting(cause)
