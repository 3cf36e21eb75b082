"""What a move with a destination prints before and after its work."""

from collections.abc import Sequence

from unstuck.cli.moving.request import MoveRequest
from unstuck.cli.output import render
from unstuck.kube.claims import requested_size
from unstuck.kube.objects import name_of
from unstuck.kube.resources import CLAIM, Ref
from unstuck.moves.command import routes
from unstuck.moves.command.choosing import Tied
from unstuck.moves.command.surveying import Ties


def say_what_will_move(request: MoveRequest, opened: Sequence[Ref], fresh: Sequence[Tied]) -> None:
    direction = routes.direction(request.destination)
    for ref in opened:
        render.line(f"{ref} goes on with its move {direction}.")
    if plain := [(tied.ref.namespace, one) for tied in fresh if tied.resource == CLAIM for one in tied.claims]:
        sizes = [(f"{namespace}/{name_of(claim)}", str(requested_size(claim))) for namespace, claim in plain]
        render.line(f"To be moved {direction}, each with a stop of all its pods:")
        render.block("\n".join(render.table([("CLAIM", "SIZE"), *sizes], "  ")))
    if fresh := [tied for tied in fresh if tied.resource != CLAIM]:
        rows = [
            (f"{tied.ref.namespace}/{tied.ref.name}", replica, one.name, str(requested_size(one.claim)))
            for tied in fresh
            for replica, each in tied.due.items()
            for one in each
        ]
        render.line(f"To be moved {direction}, one replica at a time:")
        render.block("\n".join(render.table([("STATEFULSET", "REPLICA", "CLAIM", "SIZE"), *rows], "  ")))


def say_what_has_moved(request: MoveRequest, moved: dict[Ref, list[str]]) -> None:
    if any(moved.values()):
        render.line(f"Moved {routes.direction(request.destination)}:", "green")
        for ref, replicas in moved.items():
            if replicas:
                render.line(f"  {ref}: {', '.join(replicas)}")
        request.say_where_old_volumes_are()


def say_what_has_failed(request: MoveRequest, causes: dict[Ref, str], colour: str = "red") -> None:
    for ref, cause in causes.items():
        request.say(f"{ref}: {cause}", colour)


def say_what_is_left(request: MoveRequest, ties: Ties, causes: dict[Ref, str], has_moved: bool) -> None:
    tie, selection = routes.tie(request.destination), request.selection
    listed = {one.ref for one in ties.found}
    say_what_has_failed(request, {ref: cause for ref, cause in causes.items() if ref not in listed})
    if not ties.found:
        where = f" of {selection.ref}" if selection.name else f" in {selection.namespace}" * bool(selection.namespace)
        render.line(f"No claim{where} is {tie}{' any more' * has_moved}.", "green")
        return
    render.line(f"Still {tie}:", "red")
    for tied in ties.found:
        render.line(f"  {tied.ref}: {', '.join(map(name_of, tied.claims))}")
        for why in _reasons(request, tied, ties.spared.get(tied.ref), causes.get(tied.ref)):
            request.say(f"    {why}")


def _reasons(request: MoveRequest, tied: Tied, spared: str | None, cause: str | None) -> list[str]:
    again = request.again(tied.ref)
    if cause:
        return [f"Its move failed: {cause}", f"To try again, run: {again}"]
    if spared:
        return [f"{spared} To move it all the same, run: {again}"]
    return tied.obstacles or [f"It has been tied since this move began. Run: {again}"]
