"""All that a move knows of the queue."""

from typing import Protocol

from unstuck.config.window import Window
from unstuck.kube.resources import Ref
from unstuck.moves.state import Ticket, TicketState


class Turns(Protocol):
    @property
    def window(self) -> Window: ...

    async def ask(self, ref: Ref, ticket: Ticket, nodes: list[str]) -> TicketState:
        """For a turn on these Nodes. It lets go of any others. The answer is to be stored before anything is done."""

    async def leave(self, ref: Ref) -> None:
        """Only once the stored ticket has no place, or a new leader could find too many that have one."""

    def position(self, ref: Ref) -> int | None: ...

    def is_in_the_way(self, ref: Ref) -> bool:
        """Whether another move could go on if this one left."""
