"""How long the daemons wait. The defaults suit a real cluster, and tests shorten them instead of waiting them out."""

import math
from typing import Annotated

from pydantic import AfterValidator

from unstuck.config.settings import Section, Span


def _in_whole_seconds(seconds: float) -> float:
    """Kubernetes takes the duration of a Lease, and of a watch, in whole seconds."""
    if seconds % 1:
        raise ValueError(f"must be a whole number of seconds, such as {math.ceil(seconds)}s")
    return seconds


_Seconds = Annotated[Span, AfterValidator(_in_whole_seconds)]


class Timings(Section):
    lease: _Seconds = 15
    lease_handover: Span = 4
    watch: _Seconds = 25
    reconnect: Span = 5
    discovery: Span = 5
    retry: Span = 5
    look_again: Span = 60
    deployer_without_rollout: Span = 10  # Helm and Argo CD then end at once, unless they are waiting for the change
    deployer_aftermath: Span = 3  # for `--atomic` to begin its rollback, and `--wait` to take its last look
    waiting_event: Span = 2
    first_poll: Span = 0.02
    poll: Span = 5
    mover_start: Span = 300
    abandoned_hold: Span = 120  # `unstuck move` gives a sign every 10 s
    give_way: Span = 120
    history_sweep: Span = 600
    certificate_check: Span = 5
