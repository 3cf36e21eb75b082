"""One round of a copy: find what has changed since the last, and bring the names and then the contents up to date."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from unstuck_mover import messages
from unstuck_mover.files import linux
from unstuck_mover.files.facts import LOST_AND_FOUND, shows_nothing
from unstuck_mover.link import Link
from unstuck_mover.writer import estimate, ledger, names
from unstuck_mover.writer.agenda import Agenda
from unstuck_mover.writer.contents import Contents, groups
from unstuck_mover.writer.context import Context
from unstuck_mover.writer.pace import Pace
from unstuck_mover.writer.survey import Survey, Totals
from unstuck_mover.writer.volume import NewVolume, fits


@dataclass
class Standing:
    """How far the copy of one volume has come."""

    copied: int = 0
    total: int = 0
    last_pass: float | None = None
    not_kept: dict[str, str] = field(default_factory=dict)


@dataclass
class Copy:
    volume: NewVolume
    link: Link
    changed: Callable[[], None] = lambda: None  # is called when the standing has
    standing: Standing = field(default_factory=Standing)

    def round(self, pace: Pace, *, live: bool) -> int:
        """Gives how many bytes it has written. After a round that is not live, the copy is whole and on its disk."""
        with ledger.opened(self.volume) as notes:
            context, totals = self._survey(notes, pace, live)
            if totals and live and not fits(totals.room, self.volume.room):  # what moves during a walk can count twice
                context, totals = self._survey(notes, pace, live)
            if not totals:
                return 0
            self.volume.check_room(totals.room, self.volume.room)
            if not context.was_at_rest:  # what an earlier mover has left in memory is to be read from the disk
                linux.flush(self.volume.root)
            notes.history.is_at_rest = False
            notes.save()
            written = self._carry_out(context, totals)
            notes.history.is_at_rest = context.was_at_rest or not pace.is_over()
            notes.save()
        self.volume.check_headroom()
        self.changed()
        return written

    def _survey(self, notes: ledger.Ledger, pace: Pace, live: bool) -> tuple[Context, Totals | None]:
        begun, root = self.link.ask(messages.Begin(self.volume.name, live), messages.Begun), self.volume.root
        # Some programs do not start beside a folder that they do not know. The one that came with the new file system
        # is root's, but rmdir needs no right to the folder itself.
        if not begun.has_bare_lost_and_found and shows_nothing(root + LOST_AND_FOUND):
            self.volume.open_up(b"")
            os.rmdir(root + LOST_AND_FOUND)
        context = Context(self.volume, self.link, notes, Agenda(notes), pace, live, begun, notes.history.is_at_rest)
        return context, Survey(context).run()

    def _carry_out(self, context: Context, totals: Totals) -> int:
        history, pace = context.ledger.history, context.pace
        standing = self.standing = Standing(totals.size - totals.due_size, totals.size, None, history.not_kept)
        standing.last_pass = estimate.during_round(history, totals.due_work)

        def advance(size: int) -> None:
            standing.copied = min(standing.copied + size, standing.total)
            self.changed()

        advance(0)
        began, contents = pace.clock(), Contents(context, advance)
        names.Names(context).arrange()
        for turn in names.TURNS:
            for group in groups(context.agenda.stale(turn)):
                if not pace.is_over():
                    contents.refresh(group)
        if not pace.is_over():
            work = {"due_work": totals.due_work, "idle_work": totals.idle_work}
            estimate.note_round(history, walking=totals.seconds, working=pace.clock() - began, **work)
            standing.copied, standing.last_pass = standing.total, history.last_pass
        return contents.written
