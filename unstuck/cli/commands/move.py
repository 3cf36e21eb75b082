import asyncio
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from unstuck import text
from unstuck.changes import overview
from unstuck.changes.journal import Ending
from unstuck.changes.journal_secret import JournalSecret
from unstuck.changes.procedure import ActiveChange
from unstuck.changes.steps import Halt
from unstuck.cli import options
from unstuck.cli.output import render
from unstuck.kube.client import Kube
from unstuck.kube.resources import STATEFUL_SET, Ref
from unstuck.moves.command import beginning, caller, cancelling, running

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_REFRESH_SECONDS = 0.2
Show = Callable[[str, str, int, int], None]


@click.command("move")
@options.namespace("The StatefulSet's namespace.", required=True)
@click.argument("name", metavar="SET", callback=options.NAME)
@click.option(
    "--image", metavar="I", help="kube-unstuck's image, for the pod that copies. By default the installed one."
)
@click.option("--cancel", is_flag=True, help="Give up the set's move, whoever began it, and remove what it has made.")
@options.install_namespace
@options.target
def command(
    target: options.Target, namespace: str, name: str, image: str | None, cancel: bool, install_namespace: str
) -> None:
    """Move the data of claims that differ from their template to new volumes, one replica at a time.

    It uses your own rights, and needs nothing installed. If it is interrupted, run it again.
    """
    ref = Ref(STATEFUL_SET, namespace, name)
    completed = target.suggestions.completed
    change = ActiveChange(ref, instead=caller.KIND, halt=Halt.CANCEL if cancel else None)

    async def move(kube: Kube, show: Show) -> bool:
        await beginning.check_rights(kube, namespace)
        secret = JournalSecret.by_hand(kube, ref)
        mover = await beginning.mover_settings(kube, target.config, image, install_namespace)
        journal = await secret.load() or (None if cancel else await beginning.new_journal(kube, ref, mover))
        if not (journal and journal.moving):
            return True
        # Whoever works in the namespace can edit the journal.
        journal.moving.mover, journal.moving.max_down = mover, target.config.moves.max_down
        await secret.save(journal)
        showing = asyncio.create_task(_keep_showing(change, show))
        holding = asyncio.create_task(running.keep_holding(kube, ref))
        try:
            with _pausing_on_signals(change):
                return await running.until_paused(kube, target.config, change)
        finally:
            showing.cancel()
            holding.cancel()

    if cancel and (said := target.run(lambda kube: cancelling.cancel(kube, ref))):
        render.line(completed(f"{ref}: {said}"), "yellow")
        return
    with render.bars() as show:
        ended = target.run(lambda kube: move(kube, lambda row, words, *sizes: show(row, completed(words), *sizes)))
    for replica, turn in change.journal.replicas.items() if change.journal else ():
        if turn.so_far.done and turn.not_kept:
            render.line(f"{replica}: {turn.not_kept}", "yellow")
    if not ended:
        again = completed(text.command("unstuck", "move", "-n", namespace, name))
        render.line(f"Interrupted. No replica is held. To go on, run: {again}", "yellow")
        render.line(f"To remove the new claims instead, run: {again} --cancel")
        sys.exit(130)
    if not (journal := change.journal):
        render.line(f"{ref}: {'no move is open' if cancel else 'every claim fits its template'}.", "green")
    elif journal.ending is Ending.APPLIED:
        render.line(f"{ref}: {journal.summary}.", "green")
        render.line(
            completed(f"The old volumes are set aside. See: {text.command('unstuck', 'status', '-n', namespace)}")
        )
    else:
        render.line(completed(f"{ref}: {journal.cause}."), "yellow" if cancel else "red")
        sys.exit(not cancel)


async def _keep_showing(change: ActiveChange, show: Show) -> None:
    try:
        while True:
            _show(change, show)
            await asyncio.sleep(_REFRESH_SECONDS)
    finally:
        _show(change, show)


def _show(change: ActiveChange, show: Show) -> None:
    rows = overview.replica_rows(change.journal.progress_of_replicas()) if change.journal else []
    why = change.waiting if change.told_at else ""  # it has lasted long enough to be worth telling
    turn = next((row for row in rows if row.phase != "done"), None)
    staging = not rows and change.journal and change.journal.step == "stage"
    show("all replicas", (why or "making and checking the new volumes") if staging else "", 0, 0)
    for row in rows:
        down = f", down for {row.down:.1f}s" if row.down and row.phase == "done" else ""
        estimate = f", estimated time down {text.rounded_up(row.estimate)}" if row.estimate else ""
        show(
            row.name, row.phase + down + estimate + (f" ({why})" if why and row is turn else ""), row.copied, row.total
        )


@contextmanager
def _pausing_on_signals(change: ActiveChange) -> Iterator[None]:
    """A held replica would stay down, so the first signal only asks for a pause. A second one ends the command."""
    loop = asyncio.get_running_loop()

    def pause(_number: int, _frame: object) -> None:
        restore()
        change.halt = change.halt or Halt.PAUSE
        loop.call_soon_threadsafe(change.woken.set)
        render.line("Stopping as soon as no replica is held. Interrupting again may leave one held.", err=True)

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    before = {number: signal.signal(number, pause) for number in _SIGNALS}
    try:
        yield
    finally:
        restore()
