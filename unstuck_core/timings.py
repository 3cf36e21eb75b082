"""How long the daemons wait. The defaults suit a real cluster, and tests shorten them instead of waiting them out."""

from typing import Annotated

from pydantic import Field

from unstuck_core.settings import Duration, Section

_Span = Annotated[Duration, Field(gt=0)]
# Kubernetes takes the duration of a Lease, and of a watch, in whole seconds.
_Seconds = Annotated[Duration, Field(ge=1, multiple_of=1)]


class Timings(Section):
    lease: _Seconds = 15
    lease_handover: _Span = 4
    watch: _Seconds = 25
    reconnect: _Span = 10
    discovery: _Span = 5
    retry: _Span = 5
    deployer_without_rollout: _Span = 10
    deployer_aftermath: _Span = 3
    waiting_event: _Span = 2
    poll: _Span = 5
    certificate_check: _Span = 5
