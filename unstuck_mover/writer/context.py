"""What the parts of a round work with."""

from dataclasses import dataclass

from unstuck_mover.link import Link
from unstuck_mover.messages import Begun
from unstuck_mover.writer.agenda import Agenda
from unstuck_mover.writer.ledger import Ledger
from unstuck_mover.writer.pace import Pace
from unstuck_mover.writer.volume import NewVolume


@dataclass(frozen=True)
class Context:
    volume: NewVolume
    link: Link
    ledger: Ledger
    agenda: Agenda
    pace: Pace
    live: bool  # the replica is running
    begun: Begun
    was_at_rest: bool  # when this round began

    @property
    def trusts_stamps(self) -> bool:
        """Where they can miss a write, the last pass reads every file."""
        return self.live or self.begun.stamps_show_every_write
