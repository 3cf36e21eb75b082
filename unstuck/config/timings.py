"""How long the daemons wait. The defaults suit a real cluster, and tests shorten them instead of waiting them out."""

import math
from typing import Annotated

from pydantic import AfterValidator, WithJsonSchema

from unstuck.config.settings import DURATION_PATTERN, Duration, Section


def _longer_than_zero(seconds: float) -> float:
    if not seconds:
        raise ValueError("must be longer than 0s; leave it out to get the default")
    return seconds


def _in_whole_seconds(seconds: float) -> float:
    """Kubernetes takes the duration of a Lease, and of a watch, in whole seconds."""
    if seconds % 1:
        raise ValueError(f"must be a whole number of seconds, such as {math.ceil(seconds)}s")
    return seconds


_NOT_ZERO = {"type": "string", "allOf": [{"pattern": f"^({DURATION_PATTERN})$"}, {"pattern": "[1-9]"}]}
_Span = Annotated[Duration, AfterValidator(_longer_than_zero), WithJsonSchema(_NOT_ZERO)]
_Seconds = Annotated[_Span, AfterValidator(_in_whole_seconds)]


class Timings(Section):
    lease: _Seconds = 15
    lease_handover: _Span = 4
    watch: _Seconds = 25
    reconnect: _Span = 5
    discovery: _Span = 5
    retry: _Span = 5
    deployer_without_rollout: _Span = 10  # Helm and Argo CD then end at once, unless they are waiting for the change
    deployer_aftermath: _Span = 3  # for `--atomic` to begin its rollback, and `--wait` to take its last look
    waiting_event: _Span = 2
    first_poll: _Span = 0.02
    poll: _Span = 5
    mover_start: _Span = 300
    abandoned_hold: _Span = 120  # `unstuck move` gives a sign every 10 s
    certificate_check: _Span = 5
