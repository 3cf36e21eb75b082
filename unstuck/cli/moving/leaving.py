"""With a destination: taking the sets and claims that are tied to a node or a zone elsewhere, one after another."""

from dataclasses import dataclass, field

from unstuck.changes.journal import Ending, Journal
from unstuck.changes.journal_secret import JournalSecret
from unstuck.cli.moving import accounts
from unstuck.cli.moving.driving import INTERRUPTED, MoveDriver
from unstuck.cli.moving.request import MoveRequest
from unstuck.cli.output import render
from unstuck.errors import UnstuckError
from unstuck.kube.client import Kube
from unstuck.kube.resources import CLAIM, Ref
from unstuck.moves.command import beginning, permissions, routes, surveying
from unstuck.moves.command.surveying import Selection, Ties


async def run(request: MoveRequest, kube: Kube) -> int:
    """Gives the exit status."""
    selection = request.selection
    await permissions.check(
        kube, selection.namespace, to_find_sets=not selection.name, of_a_claim=selection.resource == CLAIM
    )
    opened = await surveying.open_moves(kube, selection, request.destination)
    campaign = Campaign(request, MoveDriver(request, kube, await request.mover(kube)))
    return await (campaign.cancel(opened) if request.cancel else campaign.move(opened))


@dataclass
class Campaign:
    request: MoveRequest
    driver: MoveDriver
    moved: dict[Ref, list[str]] = field(default_factory=dict)  # each set's replicas that are on new volumes
    causes: dict[Ref, str] = field(default_factory=dict)  # why a set's move was not finished

    async def move(self, opened: list[Ref]) -> int:
        request, selection = self.request, self.request.selection
        ties = await self._survey(selection)
        if not opened:  # an open move goes on whatever has become of the Nodes, since it may hold a replica
            await self._check(ties)
        fresh = [one for one in ties.found if not (one.obstacles or one.ref in ties.spared or one.ref in opened)]
        accounts.say_what_will_move(request, opened, fresh)
        if queue := [*opened, *(one.ref for one in fresh)]:
            await self._take_turns(queue)
        accounts.say_what_has_moved(request, self.moved)
        if self.driver.is_interrupted:
            accounts.say_what_has_failed(request, self.causes)
            request.say_how_to_go_on()
            return INTERRUPTED
        ties = await self._survey(selection) if queue else ties
        accounts.say_what_is_left(request, ties, self.causes, any(self.moved.values()))
        return int(bool(ties.found or self.causes))

    async def cancel(self, opened: list[Ref]) -> int:
        request = self.request
        if not opened:
            request.say(f"No move {routes.direction(request.destination)} is open.", "green")
        await self._take_turns(opened)
        accounts.say_what_has_moved(request, self.moved)
        accounts.say_what_has_failed(request, self.causes, "yellow")
        if not await surveying.open_moves(self.driver.kube, request.selection, request.destination):
            return 0
        if not self.driver.is_interrupted:
            return 1
        request.say_how_to_go_on()
        return INTERRUPTED

    async def _survey(self, selection: Selection) -> Ties:
        return await surveying.survey(self.driver.kube, self.request.target.config, selection, self.request.destination)

    async def _check(self, ties: Ties) -> None:
        """What is wrong with the command line is an error, and so is an obstacle to a set that it names."""
        selection = self.request.selection
        if problem := next(ties.route.problems(), None):
            raise UnstuckError(problem)
        await surveying.check_exists(self.driver.kube, selection)
        if selection.name and ties.found and (obstacles := ties.found[0].obstacles):
            raise UnstuckError(f"{selection.ref} cannot be moved. {' '.join(obstacles)}")
        if self.request.to_class is not None and not ties.found:
            raise UnstuckError(
                f"{selection.ref} is not {routes.tie(self.request.destination)}, so give --to-class alone"
            )

    async def _take_turns(self, queue: list[Ref]) -> None:
        with self.driver.pausing_on_signals():
            for number, ref in enumerate(queue, 1):
                if self.driver.is_interrupted:
                    return
                if len(queue) > 1:
                    render.line(f"{ref} ({number} of {len(queue)})", bold=True, err=True)
                try:
                    await self._take_turn(ref)
                except UnstuckError as error:
                    self.causes[ref] = str(error)
                if ref in self.causes and len(queue) > 1:
                    render.line(self.request.target.suggestions.completed(f"{ref}: {self.causes[ref]}"), err=True)

    async def _take_turn(self, ref: Ref) -> None:
        secret = JournalSecret.by_hand(self.driver.kube, ref)
        journal = await secret.load()
        if not (journal and surveying.destination_of(journal) == self.request.destination):
            journal = None if self.request.cancel else await self._begin(ref)
        if journal:
            journal, ended = await self.driver.drive(secret, journal)
            moving = journal.moving
            self.moved[ref] = [] if not (moving and moving.moved) else [*moving.claims] or moving.moved
            if ended and journal.ending is not Ending.APPLIED:
                self.causes[ref] = journal.cause

    async def _begin(self, ref: Ref) -> Journal | None:
        """Everything is read again, since the sets before this one can have taken hours."""
        ties = await self._survey(Selection.of(ref))
        tied = next((one for one in ties.found if one.ref == ref), None)
        if why := next(ties.route.problems(), None) or " ".join(tied.obstacles if tied else ()):
            raise UnstuckError(why)
        if not tied or self.driver.is_interrupted:
            return None
        return beginning.journal_to_leave(tied, ties.route, self.driver.mover, self.request.to_class)
