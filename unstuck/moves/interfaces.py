"""All that the steps of a move know of who mounts the claims, and of how the bytes travel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from unstuck.errors import Waiting
from unstuck.kube.objects import Json, maps_at, text_at
from unstuck.moves.transfers import Transfer
from unstuck_mover.protocol import MoverReport


@dataclass(frozen=True)
class Usage:
    """Who mounts the claims at one moment."""

    pod: Json  # empty if there is none
    like: Json  # what its next pod is expected to have as a spec, before it is scheduled
    labels: Json  # and its labels
    claims: Sequence[str]  # all that it mounts, due or not
    host: Json  # its Node. It is empty if it has none.
    hold: str  # empty unless the holder is held. It is another value if the holder could have run meanwhile.
    changing: str  # why no copy should begin, since a pod is about to come or to go
    restart: float  # the seconds that a stop costs beyond the last pass. It is 0 if there is nothing to stop.

    @property
    def node(self) -> str:
        return text_at(self.pod, "spec", "nodeName")

    @property
    def tolerations(self) -> list[Json]:
        return maps_at(self.like, "tolerations")


class Unavailable(Waiting):
    """A Node or a mover is out of service, perhaps for long. Nobody stays held for it."""


class Holder(Protocol):
    """Whoever mounts the claims of one turn. Every method is safe to repeat, and raises Waiting until it is done."""

    def includes(self, pod: Json) -> bool: ...

    async def usage(self) -> Usage: ...

    async def wait_until_steady(self) -> None:
        """Until nothing else is replacing pods."""

    async def hold(self, usage: Usage, *, even_if_missing: bool = False) -> None:
        """Stops it, and keeps it from starting. It records `Turn.held`, and may raise Unavailable."""

    async def why_release(self, usage: Usage) -> str | None:
        """Why it has come to be needed while it is held."""

    async def end_copy(self) -> None:
        """After the last pass. Each claim then has its old volume, whatever was done to let the movers mount it."""

    async def bind(self, claim: Json, former: str) -> None:
        """While it is held, as `binding.bind` does."""

    async def release(self) -> None: ...

    async def let_back(self) -> None:
        """After the release, it gets past the taints in `SoFar.let_back` if it can start nowhere else."""

    async def return_to_work(self, *, waits: bool) -> float:
        """What follows the release at the end of a turn. Gives the time until which it counts as down."""


class Copier(Protocol):
    """Fills the new volumes of one turn. Every method is safe to repeat, and raises Waiting until it is done."""

    async def node_for(self, usage: Usage, due: Sequence[Transfer]) -> str:
        """Where to have new volumes made whose class does not wait for the scheduler."""

    async def try_out(self, usage: Usage, due: Sequence[Transfer]) -> MoverReport:
        """Whether the new volumes are empty, and could take the files."""

    async def copy(self, usage: Usage, due: Sequence[Transfer]) -> None:
        """While the holder runs, until little is left. It records `Turn.estimate`."""

    async def stand_by(self, usage: Usage, due: Sequence[Transfer]) -> None:
        """Right before the stop. It returns only if the last pass could follow at once, and renews the estimate."""

    async def finish(self, usage: Usage, due: Sequence[Transfer]) -> str:
        """The last pass and the comparison, which may raise Unavailable. Gives when this copier was started."""

    async def stop(self) -> None: ...
