"""Claims that nothing uses, and whose origin is unknown."""

from collections.abc import Iterator

from unstuck_core.audit.claim_use import EVIDENCE, Demand, Use, uses
from unstuck_core.audit.findings import Check, Finding
from unstuck_core.audit.inputs.storage import CLAIMS
from unstuck_core.audit.snapshot import View
from unstuck_core.config import Config
from unstuck_core.kube.resources import CLAIM
from unstuck_core.text import kubectl, size


def find(view: View, config: Config, now: float) -> Iterator[Finding]:
    for claim, use in uses(view, config, Demand.of(view)):
        if use is Use.UNUSED:
            evidence = (
                f"nothing mounts or names it; it {'asks for' if claim.never_bound else 'holds'} {size(claim.size)}"
            )
            remedy = f"if nobody needs its data: {kubectl(claim.namespace, 'delete', 'pvc', claim.name)}"
            yield Finding(claim.ref(CLAIM), claim.mode, "not-in-use", evidence, None, remedy)


CHECK = Check("unused-claim", lambda _: (CLAIMS,), EVIDENCE, find)
