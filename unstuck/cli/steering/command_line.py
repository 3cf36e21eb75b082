"""The flags and the output of the three commands."""

import sys
from collections.abc import Callable
from dataclasses import asdict

import click

from unstuck.changes import orders
from unstuck.cli import objects, options
from unstuck.cli.following import Following
from unstuck.cli.objects import Named
from unstuck.cli.output import render
from unstuck.cli.steering.giving import Order, OrderResult, Reaction, Steering
from unstuck.history.record import Phase
from unstuck.kube.client import Kube
from unstuck.kube.resources import STATEFUL_SET
from unstuck.moves.move import command_for
from unstuck.text import command as command_line

_WANTED = {Order.PAUSE: Reaction.PAUSED, Order.CONTINUE: Reaction.CONTINUED, Order.CANCEL: Reaction.CANCELLED}


def command(order: Order, help_text: str) -> click.Command:
    @click.command(order.value, help=f"{help_text}\n\nOBJECT is a StatefulSet's name, or KIND/NAME as in pvc/data.")
    @objects.argument(objects.CHANGEABLE)
    @click.option("--all", "everything", is_flag=True, help="Every change in the namespace, or with -A in the cluster.")
    @objects.namespace
    @objects.all_namespaces
    @click.option(
        "--timeout",
        metavar="D",
        default="1m",
        show_default=True,
        callback=options.DURATION,
        help="To see it take effect.",
    )
    @options.output
    @options.install_namespace
    @options.target
    def steer(
        target: options.Target,
        named: Named | None,
        everything: bool,
        namespace: str | None,
        all_namespaces: bool,
        timeout: float,
        output: str,
        install_namespace: str,
    ) -> None:
        if bool(named) == everything:
            raise click.UsageError("give an OBJECT or --all, not both" if named else "give an OBJECT, or --all")
        scope = objects.scope_of(namespace, all_namespaces, named)

        async def give(kube: Kube) -> tuple[list[OrderResult], str]:
            following = Following(kube, install_namespace, scope.namespace(kube), named)
            changes = await following.look()
            following.need_complete()
            if not changes:
                await following.check_exists()
            changes = [one for one in changes if named or order is not Order.CONTINUE or one.phase is Phase.PAUSED]
            return await Steering(order, target, following, timeout).give(changes), following.namespace

        with render.progress(f"Waiting for the {order} to take effect"):
            results, where = target.run(give)
        _report(order, results, where, output, target.suggestions.completed)
        if order is Order.CONTINUE and named and named.resource == STATEFUL_SET and not results and output != "json":
            again = command_for(named.within(where))
            render.line(
                target.suggestions.completed(f"To go on with a move that failed or was cancelled, run: {again}")
            )
        if any(one.outcome is Reaction.REFUSED for one in results):
            sys.exit(2)
        sys.exit(any(one.outcome is not _WANTED[order] for one in results))

    return steer


def _report(order: Order, results: list[OrderResult], where: str, output: str, completed: Callable[[str], str]) -> None:
    if output == "json":
        return render.as_json({"changes": [asdict(one) | {"message": completed(one.message)} for one in results]})
    for one in results:
        colour = "green" if one.outcome is _WANTED[order] else "red"
        said = (
            ""
            if (order, one.outcome) == (Order.PAUSE, Reaction.PAUSED) or one.outcome is Reaction.CONTINUED
            else one.message
        )
        render.line(completed(f"{one.title}: {one.outcome}" + f": {said}" * bool(said)), colour)
    if paused := [one for one in results if (order, one.outcome) == (Order.PAUSE, Reaction.PAUSED)]:
        everything = command_line("unstuck", "continue", "--all", *(("-n", where) if where else ("-A",)))
        render.line(
            completed(f"To go on, run: {everything if paused[1:] else orders.command_for('continue', paused[0].ref)}")
        )
    if not results:
        render.line(
            f"No change is {'paused' if order is Order.CONTINUE else 'under way'}{f' in {where}' * bool(where)}."
        )
    return None
