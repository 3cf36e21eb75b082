"""First come, first served, within the limits. It does no I/O.

A move takes one of the cluster's places before it makes any volume, and keeps it from replica to replica. It takes
each replica's Nodes for that turn alone. One whose Node is busy is passed by those whose Nodes are free.
"""

import time
from collections import Counter
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from unstuck.config.model import Config
from unstuck.config.window import Window
from unstuck.kube.resources import Ref
from unstuck.moves.state import Ticket, TicketState

# Moves that all wait for somebody would else take the places from each other without end.
_WAITS_BETWEEN_TRIES = 5


class Queue:
    def __init__(self, config: Config, wake: Callable[[Ref], None]) -> None:
        """`wake` is called for each move that would be let in if it asked."""
        self._limits, self._give_way, self._wake = config.moves, config.timings.give_way, wake
        self._tickets: dict[Ref, Ticket] = {}
        self._is_open = False

    @property
    def window(self) -> Window:
        return self._limits.window

    def open(self, stored: Mapping[Ref, Ticket]) -> None:
        """Until it has the tickets that the last leader left, it gives out nothing."""
        self._tickets = {ref: one for ref, one in stored.items() if one.state is not TicketState.OUT} | self._tickets
        self._is_open = True
        self._call_next()

    async def ask(self, ref: Ref, ticket: Ticket, nodes: list[str]) -> TicketState:
        before = self._tickets.get(ref, ticket)
        if before.state is TicketState.RUNNING and set(nodes) <= set(before.nodes):
            state = TicketState.RUNNING
        else:
            state = TicketState.PLACED if before.has_place else TicketState.QUEUED
        own = self._tickets[ref] = replace(ticket, state=state, nodes=nodes)
        if ref in self._due():
            own.state = TicketState.RUNNING
        if own != before:
            self._call_next()
        return own.state

    async def leave(self, ref: Ref) -> None:
        if self._tickets.pop(ref, None):
            self._call_next()

    def position(self, ref: Ref) -> int | None:
        return positions(self._tickets).get(ref)

    def is_in_the_way(self, ref: Ref) -> bool:
        rested = time.time() - _WAITS_BETWEEN_TRIES * self._give_way
        gaining = (self._tickets[other] for other in self._due(without=ref) - self._due())
        return any(not one.gave_up or one.since <= rested for one in gaining)

    def _call_next(self) -> None:
        for ref in self._due():
            self._wake(ref)

    def _due(self, without: Ref | None = None) -> set[Ref]:
        tickets = {ref: one for ref, one in self._tickets.items() if ref != without}
        places = sum(one.has_place for one in tickets.values())
        busy = Counter(node for one in tickets.values() if one.state is TicketState.RUNNING for node in one.nodes)
        due = set()
        for ref in sorted(tickets, key=lambda ref: (not tickets[ref].has_place, tickets[ref].since)):
            one = tickets[ref]
            has_room = one.has_place or places < self._limits.at_once
            is_free = all(busy[node] < self._limits.at_once_per_node for node in one.nodes)
            if self._is_open and one.state is not TicketState.RUNNING and has_room and is_free:
                due.add(ref)
                places += not one.has_place
                busy.update(one.nodes)
        return due


def positions(tickets: Mapping[Ref, Ticket]) -> dict[Ref, int]:
    queued = sorted(
        (ref for ref, one in tickets.items() if one.state is TicketState.QUEUED), key=lambda ref: tickets[ref].since
    )
    return {ref: number for number, ref in enumerate(queued, 1)}
