"""PVCs that nothing uses, and whose origin is unknown."""

from collections.abc import Iterator

from unstuck.audit.cache import View
from unstuck.audit.check import Check
from unstuck.audit.claim_use import CLAIM_USERS, RARELY_READABLE, ClaimSettings, Demand, Use, not_in_use, unseen_users
from unstuck.audit.findings import Finding
from unstuck.audit.inputs.storage import CLAIMS
from unstuck.config.settings import DAY, Duration
from unstuck.kube.resources import CLAIM
from unstuck.text import kubectl, size


class UnusedClaimSettings(ClaimSettings):
    after: Duration = 7 * DAY


def find(view: View, settings: UnusedClaimSettings, now: float) -> Iterator[Finding]:
    unseen = unseen_users(view)
    for claim, use in not_in_use(view, settings, Demand.of(view)):
        if use is Use.UNUSED:
            amount = f"{'asks for' if claim.never_bound else 'holds'} {size(claim.size)}"
            caveat = f", unless one of these does, which may not be read: {', '.join(unseen)}" if unseen else ""
            evidence = f"nothing mounts or names it{caveat}; it {amount}"
            remedy = f"if nobody needs its data: {kubectl(claim.namespace, 'delete', 'pvc', claim.name)}"
            yield Finding(claim.ref(CLAIM), claim.mode, "not-in-use", evidence, claim.unmounted_at, remedy)


CHECK = Check(
    id="unused-claim",
    settings=UnusedClaimSettings,
    examines=(CLAIMS,),
    also_reads=CLAIM_USERS,
    can_lack=tuple(source.resource for source in RARELY_READABLE),
    find=find,
    finds="any other claim that nothing uses",
    after_counts_from="the `Unused` condition, or when the auditor first sees it",
    position=60,
)
