"""Jobs, as the rest of kube-unstuck sees them, and the steps that run one again."""

from typing import Any

from unstuck.audit.check import Right
from unstuck.audit.inputs.workloads import with_pending_change
from unstuck.changes.deciding import rewrite
from unstuck.changes.deciding.facts import FactNeeded
from unstuck.changes.deciding.inquiry import Inquiry
from unstuck.changes.jobs import rules
from unstuck.changes.kind import READ_TO_KEEP, Kind
from unstuck.changes.recreating import preconditions, pruning
from unstuck.changes.recreating.journal import RecreateJournal
from unstuck.changes.recreating.outright import Outright
from unstuck.changes.steps import Run, Step
from unstuck.errors import Waiting
from unstuck.kube import selectors
from unstuck.kube.client import Query
from unstuck.kube.objects import Json, condition_of, controller_of, dig, has_finished, map_at, text_at, uid_of
from unstuck.kube.resources import CLAIM, JOB, POD, QUOTA, VOLUME
from unstuck.text import kubectl


async def _read_fact(inquiry: Inquiry, needed: FactNeeded, old: Json) -> Any:
    if needed.name == "create_error":
        return await inquiry.create_error(JOB, rules.afresh(old, rewrite.for_create(needed.wanted or old)))
    return await inquiry.read(JOB, needed, old)


async def _wait_for_its_end(run: Run[RecreateJournal]) -> None:
    """One that is suspended and has no pod left is not running either. Resuming it fails the delete's precondition."""
    job = run.live

    def is_at_work(pod: Json) -> bool:
        return (controller_of(pod) or {}).get("uid") == uid_of(job) and not has_finished(pod)

    labels = selectors.as_text(map_at(job, "spec", "selector"))
    pods = await run.kube.select(Query(POD, run.ref.namespace, labels), is_at_work)
    has_ended = any(condition_of(job, end).get("status") == "True" for end in ("Complete", "Failed"))
    is_suspended = dig(job, "spec", "suspend") and not dig(job, "status", "active")
    if pods or not (has_ended or is_suspended):
        delete = kubectl(run.ref.namespace, "delete", "job", run.ref.name)
        raise Waiting(
            f"the Job has not ended, and is never interrupted. If it cannot end, run this and apply again: {delete}",
            advancing=any(text_at(pod, "status", "phase") == "Running" for pod in pods),
        )


async def _begin(run: Run[RecreateJournal]) -> None:
    await _OUTRIGHT.begin(run, await preconditions.still_asked_for(run))
    pruning.note_if_needed(run)


_OUTRIGHT = Outright(JOB, _wait_for_its_end, rules.afresh)

JOBS = Kind(
    resource=JOB,
    rules=rules.RULES,
    section="jobs",
    reads=(Right(JOB, ("get", "list", "watch")),),
    reads_to_fix=(*(Right(resource, ("list",)) for resource in (POD, QUOTA, CLAIM)), Right(VOLUME, ("get",))),
    reads_to_move=READ_TO_KEEP,
    decide=rules.decide,
    read_fact=_read_fact,
    watched=with_pending_change(JOB),
    journal=RecreateJournal,
    steps=(Step(name="pending", act=_begin), *_OUTRIGHT.steps(), pruning.NO_PARTS.settle_step()),
)
