"""The Lease with which Terraform or OpenTofu locks a state, while it is still held.

Unlike a Lease for leader election, this one is never renewed and never expires, so a run that is killed holds it until
someone unlocks it.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from unstuck.audit.cache import Input, Record, View, identity
from unstuck.audit.check import Check, CheckSettings, Right
from unstuck.audit.findings import Finding, Fix, Lister, LookCloser, Patch, latest, once_older_than, read_one
from unstuck.audit.inputs.workloads import PODS
from unstuck.config.settings import HOUR, Duration
from unstuck.kube.objects import Json, annotations_of, created_at, dig, labels_of, name_of, parse_time, text_at
from unstuck.kube.resources import LEASE, POD
from unstuck.text import command, quoted

ANNOTATION = "app.terraform.io/lock-info"


class TerraformLockSettings(CheckSettings):
    after: Duration = HOUR


@dataclass(frozen=True, slots=True)
class Lock(Record):
    holder: str
    who: str
    taken: float | None
    workspace: str

    @property
    def host(self) -> str:
        return self.who.rpartition("@")[2]


def _lock(raw: Json) -> Lock | None:
    holder = text_at(raw, "spec", "holderIdentity")
    if not holder or not name_of(raw).startswith("lock-tfstate-"):
        return None
    try:
        info = json.loads(annotations_of(raw).get(ANNOTATION, ""))
    except (ValueError, RecursionError):
        info = None
    # The Lease is reused from run to run, so its own age does not say when the lock was taken.
    taken = parse_time(dig(info, "Created"))
    return Lock(*identity(raw), holder, text_at(info, "Who"), taken, labels_of(raw).get("tfstateWorkspace", "default"))


LOCKS = Input(LEASE, _lock, labels="tfstate=true")


def find(view: View, settings: TerraformLockSettings, now: float) -> Iterator[Finding]:
    for lock in view[LOCKS]:
        target = lock.ref(LEASE)
        unlock = command(
            "tofu", "force-unlock", "-force", *(["--"] if lock.holder.startswith("-") else []), lock.holder
        )
        remedy = (
            f"if that run is over, in its folder and workspace {quoted(lock.workspace)} (or with terraform): {unlock}"
        )
        found = partial(Finding, target, lock.mode, since=lock.taken, remedy=remedy, detail=lock.holder)
        pod = view.named(PODS, lock.host)
        if pod and pod.finished and not _is_namesake(lock, pod.created, pod.ended):
            patch = {"metadata": {"annotations": {ANNOTATION: None}}, "spec": {"holderIdentity": None}}
            evidence = f"it is held by {quoted(lock.who)}, and the pod {pod.name} has finished"
            fix, since = Fix("released the lock", (Patch(target, patch),)), latest(lock.taken, pod.ended)
            not_before = once_older_than(settings.after, lock.taken or 0)
            yield found("holder-finished", evidence, since=since, fix=fix, not_before=not_before)
        elif lock.who:
            closer = LookCloser(partial(_look, lock), required=False)  # no watch keeps a running pod without a PVC
            yield found("held", f"it is held by {quoted(lock.who)}, which may still be running", follow_up=closer)
        else:
            yield found("held", f"it is held, and {ANNOTATION} does not say by whom")


def _is_namesake(lock: Lock, created: float, ended: float | None = None) -> bool:
    """A pod that did not run when the lock was taken only shares its name with the holder's host."""
    return bool(lock.taken and (created > lock.taken or (ended and ended < int(lock.taken))))


async def _look(lock: Lock, read: Lister, held: Finding) -> list[Finding]:
    pod = await read_one(read, POD, lock.namespace, lock.host)
    if not _is_namesake(lock, created_at(pod)):
        return [held]
    evidence = f"it is held by {quoted(lock.who)}; the pod {lock.host} was created later, so it is not the holder"
    return [replace(held, reason="holder-replaced", evidence=evidence)]


CHECK = Check(
    id="terraform-lock",
    settings=TerraformLockSettings,
    examines=(LOCKS,),
    also_reads=(PODS,),
    find=find,
    rights_to_fix=(Right(LEASE, ("get", "patch")),),
    finds="a Terraform or OpenTofu state lock that was never released",
    after_counts_from="the lock's `Created`, or the end of its holder's pod",
    fix="unlock it",
    position=40,
)
