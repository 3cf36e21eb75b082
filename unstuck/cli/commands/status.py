import sys
from collections.abc import Callable
from dataclasses import replace

import click

from unstuck import text
from unstuck.audit.inputs.storage import Volume
from unstuck.changes import overview
from unstuck.changes.overview import Key, NotMade, UnderWay
from unstuck.cli import objects, options
from unstuck.cli.following import Following
from unstuck.cli.objects import Named
from unstuck.cli.output import render
from unstuck.cli.output import status as status_output
from unstuck.history.record import CHANGE, Phase
from unstuck.kube.client import Kube, unless
from unstuck.kube.resources import CLAIM, STATEFUL_SET
from unstuck.kube.statefulset import ordinal_in

_Seen = tuple[Following, list[UnderWay], list[NotMade], list[Volume] | None]


@click.command("status")
@objects.argument(objects.CHANGEABLE)
@options.namespace("Only this namespace.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Every namespace, which is the default without an OBJECT.")
@click.option(
    "--wait", is_flag=True, help="End only when no change is under way, and with 1 if the last one was not made."
)
@click.option("--timeout", metavar="D", default="30m", show_default=True, callback=options.DURATION, help="For --wait.")
@options.output
@options.install_namespace
@options.target
def command(
    target: options.Target,
    named: Named | None,
    namespace: str | None,
    all_namespaces: bool,
    wait: bool,
    timeout: float,
    output: str,
    install_namespace: str,
) -> None:
    """Show the changes under way, with their step, and the volumes set aside.

    OBJECT is a StatefulSet's name, or KIND/NAME as in pvc/data or deploy/web.
    """
    scope = objects.scope_of(namespace, all_namespaces or not (namespace or named), named)
    waited_for: set[Key] = set()
    hidden: list[str] = []
    completed = target.suggestions.completed

    async def look(kube: Kube, show: Callable[[str], None]) -> _Seen:
        following = Following(kube, install_namespace, scope.namespace(kube), named)
        hidden.extend(await overview.hidden_kinds(kube, following.namespace))
        await following.check_exists()

        def is_over(changes: list[UnderWay]) -> bool:
            if wait:
                waited_for.update(one.key for one in changes)
                show(completed("\n".join(_progress(changes))))
            return not (wait and changes)

        changes = [replace(one, waiting=completed(one.waiting)) for one in await following.until(is_over, timeout)]
        under_way = {one.key for one in changes}
        ended = filter(following.includes, await overview.not_made(kube, following.namespace))
        not_made = [replace(one, why=completed(one.why)) for one in ended if one.key not in under_way]
        with unless(403):
            volumes = await overview.set_aside(kube, following.namespace)
            return following, changes, not_made, [one for one in volumes if not named or _is_of(named, one)]
        return following, changes, not_made, None

    with render.progress("", in_a_pipe=wait) as show:
        following, changes, not_made, volumes = target.run(lambda kube: look(kube, show))
    if output == "json":
        status_output.as_json(changes, not_made, volumes or [])
    else:
        if changes:
            status_output.print_changes(changes)
        elif following.is_complete:
            render.line("No change is under way.", "green")
        status_output.print_what_is_left(not_made, volumes or [], target.suggestions)
    if hidden:
        render.line(
            f"Some pending changes may not be shown: that needs permission to list {' and '.join(hidden)}.", err=True
        )
    if volumes is None:
        render.line("Volumes are not shown: that needs permission to list persistentvolumes.", err=True)
    following.need_complete()
    if changes and wait:
        render.line(f"Timed out after {text.age(timeout)}.", "red", err=True)
    missed = [one for one in not_made if wait and (one.unresolved or (one.key in waited_for and not one.cancelled))]
    for one in missed:
        render.line(f"{one.title}: {one.why}", "red", err=True)
        if one.unresolved:
            render.line("Apply it again. If it is no longer wanted, remove the record of it:", err=True)
            render.line("  " + completed(text.kubectl(one.namespace, "delete", CHANGE.full_name, one.record)), err=True)
    sys.exit(bool(changes or missed))


def _progress(changes: list[UnderWay]) -> list[str]:
    """A long queue would fill the screen."""
    shown = [one for one in changes if one.phase is not Phase.QUEUED or not changes[1:]]
    lines = [
        f"{one.title}: {', '.join(one.changes)}: {status_output.stage_of(one)}"
        + (f" ({one.waiting})" if one.waiting else "")
        for one in shown
    ]
    return list(map(text.printable, lines)) + ([status_output.in_one_line(changes)] if changes[1:] else [])


def _is_of(named: Named, volume: Volume) -> bool:
    claim = volume.aside.claim if volume.aside else volume.claim
    if named.resource == STATEFUL_SET:
        return ordinal_in(f"{claim.rpartition(f'-{named.name}-')[0]}-{named.name}", claim) is not None
    return named == Named(CLAIM, claim)
