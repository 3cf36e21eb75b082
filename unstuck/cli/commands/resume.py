import asyncio
import sys
from collections.abc import Callable

import click

from unstuck.changes import overview
from unstuck.changes.active import ActiveChange
from unstuck.changes.journal import Ending, Journal
from unstuck.changes.kinds import KINDS
from unstuck.changes.overview import UNREADABLE, UnderWay
from unstuck.changes.procedure import Procedure
from unstuck.changes.steps import Halt
from unstuck.cli import options
from unstuck.cli.output import render
from unstuck.errors import UnstuckError
from unstuck.kube.client import Kube
from unstuck.kube.installation import Installation
from unstuck.kube.resources import STATEFUL_SET, Ref
from unstuck.moves.command import running
from unstuck.text import printable

_Resumed = tuple[dict[Ref, Journal], list[ActiveChange], list[UnderWay]]


@click.command("resume")
@click.option(
    "--timeout",
    metavar="D",
    default="30m",
    show_default=True,
    callback=options.DURATION,
    help="Give up after this long.",
)
@click.option("--release", is_flag=True, help="Cancel each move, so that a held replica goes on with its old volumes.")
@options.install_namespace
@options.target
def command(target: options.Target, timeout: float, release: bool, install_namespace: str) -> None:
    """Finish open journals with your own rights, when no auditor is left to. It begins no new change.

    It also releases every other replica or claim that a move holds.
    """
    freed: list[running.HeldPod] = []
    completed = target.suggestions.completed

    async def resume(kube: Kube, show: Callable[[str], None]) -> _Resumed:
        journals = await overview.open_journals(kube, install_namespace, "")
        procedure = Procedure(kube, Installation(install_namespace), target.config, None)
        changes = [
            ActiveChange(Ref(KINDS[one.kind].resource, one.namespace, one.name), halt=Halt.CANCEL if release else None)
            for one in journals
            if one.step != UNREADABLE
        ]
        freed.extend(
            await running.free(
                kube,
                target.config,
                {Ref(STATEFUL_SET, one.namespace, one.name) for one in journals if one.kind == STATEFUL_SET.kind},
            )
        )
        tasks = {asyncio.create_task(procedure.carry_out(change)): change for change in changes}
        deadline = asyncio.get_running_loop().time() + timeout
        while tasks and asyncio.get_running_loop().time() < deadline:
            await asyncio.wait(tasks, timeout=0.5)
            tasks = {task: change for task, change in tasks.items() if not task.done()}
            show("\n".join(printable(f"{change.ref}: {change.waiting}") for change in tasks.values() if change.told_at))
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        # An auditor that has lost its rights may still be the one to take the last step.
        ended = {change.ref: change.journal for change in changes if change.journal and change not in tasks.values()}
        return ended, list(tasks.values()), [one for one in journals if one.step == UNREADABLE]

    with render.progress("", in_a_pipe=True) as show:
        ended, unfinished, unreadable = target.run(lambda kube: resume(kube, lambda waiting: show(completed(waiting))))
    for ref, journal in ended.items():
        applied = journal.ending is Ending.APPLIED
        ending = "still pending" if journal.postponed else journal.ending.name.lower()
        render.line(
            f"{ref}: {ending}: {journal.summary if applied else completed(journal.cause)}",
            "green" if applied else "yellow",
        )
    for change in unfinished:
        render.line(f"{change.ref}: not finished: {completed(change.waiting)}", "red")
    for one in freed:
        render.line(completed(one.said), "green" if one.is_free else "red")
    if unreadable:
        raise UnstuckError("; ".join(one.waiting for one in unreadable))
    if not (ended or unfinished or freed):
        render.line("No journal is open.")
    sys.exit(
        bool(unfinished)
        or not all(one.is_free for one in freed)
        or any(journal.ending is Ending.REFUSED or journal.postponed for journal in ended.values())
    )
