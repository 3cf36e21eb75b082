"""Services, as the rest of kube-unstuck sees them."""

from typing import Any

from unstuck.audit.check import Right
from unstuck.audit.inputs.workloads import with_pending_change
from unstuck.changes.deciding import rewrite
from unstuck.changes.deciding.facts import FactNeeded
from unstuck.changes.deciding.inquiry import Inquiry
from unstuck.changes.kind import Kind
from unstuck.changes.recreating import preconditions
from unstuck.changes.recreating.journal import RecreateJournal
from unstuck.changes.recreating.outright import Outright
from unstuck.changes.services import addresses, rules
from unstuck.changes.steps import Run, Step
from unstuck.kube.client import Kube, Query
from unstuck.kube.objects import Json, dig, name_of, namespace_of, uid_of
from unstuck.kube.resources import ENDPOINTS, QUOTA, SERVICE, Ref
from unstuck.text import excerpt


async def _read_fact(inquiry: Inquiry, needed: FactNeeded, old: Json) -> Any:
    wanted = needed.wanted or old
    match needed.name:
        case "create_error":
            new = addresses.without_what_it_has(old, addresses.as_created(old, wanted))
            return await inquiry.create_error(SERVICE, rewrite.for_create(new))
        case "hindrances":
            return await _hindrances(inquiry.kube, old, wanted)
        case _:
            return await inquiry.read(SERVICE, needed, old)


async def _hindrances(kube: Kube, old: Json, wanted: Json) -> tuple[str, ...]:
    found, address = [], addresses.address_of(wanted)
    if not (dig(old, "spec", "selector") or dig(wanted, "spec", "selector")) and await kube.get(
        Ref(ENDPOINTS, namespace_of(old), name_of(old))
    ):
        found.append(
            "It has no selector, and Kubernetes would delete its Endpoints with it. "
            "Put those addresses into an EndpointSlice, and delete the Endpoints first."
        )

    def has_it(other: Json) -> bool:
        return uid_of(other) != uid_of(old) and address in (dig(other, "spec", "clusterIPs") or ())

    # A dry run does not look at that. Which Service has it is not the requester's business.
    if address not in ("", addresses.HEADLESS) and await kube.select(Query(SERVICE), has_it):
        found.append(f"Another Service has the address {excerpt(address)}. Choose one that is free.")
    return tuple(found)


async def _begin(run: Run[RecreateJournal]) -> None:
    await _OUTRIGHT.begin(run, await preconditions.still_asked_for(run))


_OUTRIGHT = Outright(SERVICE, afresh=addresses.as_created)

SERVICES = Kind(
    resource=SERVICE,
    rules=rules.RULES,
    section="services",
    reads=(Right(SERVICE, ("get", "list", "watch")), Right(ENDPOINTS, ("get",))),
    reads_to_fix=(Right(QUOTA, ("list",)),),
    decide=rules.decide,
    read_fact=_read_fact,
    watched=with_pending_change(SERVICE),
    journal=RecreateJournal,
    steps=(Step(name="pending", act=_begin), *_OUTRIGHT.steps()),
)
