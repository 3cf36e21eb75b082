"""How long a change pauses between two tries."""

import asyncio
from unittest.mock import AsyncMock

from unstuck.changes.active import ActiveChange
from unstuck.changes.procedure import Procedure
from unstuck.config.model import Config
from unstuck.errors import Waiting
from unstuck.kube.installation import Installation
from unstuck.kube.resources import STATEFUL_SET, Ref


def test_a_wait_with_a_deadline_is_not_slept_through():
    config = Config.model_validate({"timings": {"firstPoll": "1h", "poll": "1h"}})
    secret = AsyncMock(**{"load.side_effect": [Waiting("for a moment", within=0.01), None]})
    kube = AsyncMock(**{"get.return_value": None})
    work = Procedure(kube, Installation(), config, None).carry_out(ActiveChange(Ref(STATEFUL_SET, "a", "db")), secret)
    asyncio.run(asyncio.wait_for(work, 30))
    assert secret.load.await_count == 2
