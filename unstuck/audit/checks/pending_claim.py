"""PVCs that get no volume, or have lost theirs. A PVC's status does not say why; its class and its Events do."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from unstuck.audit.cache import Input, Reach, Record, View, identity
from unstuck.audit.check import Check, CheckSettings, Right
from unstuck.audit.findings import Finding, QuoteWarning, once_older_than
from unstuck.audit.inputs.storage import CLAIMS, VOLUMES, PersistentVolumeClaim, Volume
from unstuck.audit.inputs.workloads import PODS, Pod
from unstuck.config.settings import MINUTE, Duration
from unstuck.kube.claims import BIND_COMPLETED
from unstuck.kube.objects import Json, text_at
from unstuck.kube.resources import CLAIM, EVENT, STORAGE_CLASS, VOLUME
from unstuck.kube.topology import HOSTNAME
from unstuck.text import kubectl, kubectl_patch, quoted, some_of


class PendingClaimSettings(CheckSettings):
    after: Duration = 10 * MINUTE


@dataclass(frozen=True, slots=True)
class ProvisioningClass(Record):
    provisioner: str
    waits_for_consumer: bool


def _class(raw: Json) -> ProvisioningClass:
    waits = raw.get("volumeBindingMode") == "WaitForFirstConsumer"
    return ProvisioningClass(*identity(raw), text_at(raw, "provisioner"), waits)


CLASSES = Input(STORAGE_CLASS, _class, Reach.CLUSTER)


def find(view: View, settings: PendingClaimSettings, now: float) -> Iterator[Finding]:
    unbound = [claim for claim in view[CLAIMS] if claim.phase != "Bound" and claim.namespace == view.namespace]
    # A move watches over the PVCs that it makes.
    unbound = [claim for claim in unbound if not (claim.deleted or claim.move)]
    for claim in unbound:
        if claim.phase == "Lost" and (finding := _lost(claim, view)):
            yield replace(finding, not_before=once_older_than(settings.after, claim.created))
    pending = [claim for claim in unbound if claim.phase == "Pending"]
    wanted_since: dict[str, float] = {}
    placed: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in view[PODS] if pending else ():
        for name in () if pod.finished else pod.claims:
            wanted_since[name] = min(pod.created, wanted_since.get(name, pod.created))
            if pod.scheduled and not pod.deleted:
                placed[name].append(pod)
    for claim in pending:
        finding = _bypassed(claim, placed[claim.name], view) or _finding(claim, wanted_since.get(claim.name), view)
        if finding:
            yield _released(claim, finding.since, view) or finding


def _lost(claim: PersistentVolumeClaim, view: View) -> Finding | None:
    """Its Event says that the data is lost, which it seldom is. Nothing records when the phase changed."""
    found = partial(Finding, claim.ref(CLAIM), claim.mode, "lost", since=None)
    if not claim.volume:
        evidence = "it is Lost: it is marked as bound but names no volume, as when its manifest was copied from another"
        unmark = kubectl(claim.namespace, "annotate", "pvc", claim.name, f"{BIND_COMPLETED}-")
        return found(evidence, remedy=f"if it may get any volume that fits, or an empty one: {unmark}")
    volume, look = view.named(VOLUMES, claim.volume), kubectl("", "describe", "pv", claim.volume)
    lost = f"it is Lost, so no new pod can mount it: its volume {claim.volume}"
    if view.lacks(VOLUMES):
        return found(f"{lost} is gone or is another claim's", remedy=f"have an administrator look at it: {look}")
    if not volume:
        delete = kubectl(claim.namespace, "delete", "pvc", claim.name)
        again = "if its disk still exists, create a PersistentVolume of that name for it, with no claimRef"
        return found(f"{lost} is gone", remedy=f"{again}; to start empty instead: {delete}")
    if volume.changing_hands or not volume.claim or volume.claim_uid == claim.uid:
        return None  # a change is at work on it, or the volume controller is about to bind the two again
    if (volume.claim_namespace, volume.claim, volume.claim_uid) == (claim.namespace, claim.name, ""):
        return found(f"{lost} is reserved for its name, but lacks its UID", remedy=_binding(claim, volume))
    evidence = f"{lost} is reserved for another claim, {volume.claim_namespace}/{volume.claim}"
    return _released(claim, None, view) or found(evidence, remedy=f"see which of the two should have it: {look}")


def _released(claim: PersistentVolumeClaim, since: float | None, view: View) -> Finding | None:
    """A retained volume keeps the UID of its deleted PVC, and so binds to no other, not even one of the same name."""
    if claim.volume:
        volumes = [view.named(VOLUMES, claim.volume)]
    else:
        wanted = claim.name, claim.storage_class or ""
        earlier = () if claim.provisioner else view[VOLUMES]
        volumes = [one for one in earlier if (one.claim, one.storage_class) == wanted and one.size >= claim.requested]
    if not (free := [one for one in volumes if one and _is_left_over(one)]):
        return None
    volume = max(free, key=lambda one: (one.phase_since or 0, one.name))
    evidence = (
        f"the volume {volume.name} is Released, and binds to nothing while it is reserved for the deleted claim "
        f"{volume.claim_namespace}/{volume.claim}"
    )
    remedy = f"if this claim should have that one's data: {_binding(claim, volume)}"
    return Finding(claim.ref(CLAIM), claim.mode, "volume-released", evidence, since, remedy)


def _binding(claim: PersistentVolumeClaim, volume: Volume) -> str:
    """With the UID, since a PVC that is Lost takes no volume that is reserved by name alone."""
    its_own = {"namespace": claim.namespace, "name": claim.name, "uid": claim.uid, "resourceVersion": None}
    return kubectl_patch("", "pv", volume.name, {"spec": {"claimRef": its_own}})


def _is_left_over(volume: Volume) -> bool:
    """Under another policy its data is being destroyed. What kube-unstuck has marked has commands of its own."""
    return (volume.phase, volume.policy) == ("Released", "Retain") and not (volume.deleted or volume.is_marked)


def _bypassed(claim: PersistentVolumeClaim, placed: list[Pod], view: View) -> Finding | None:
    """The scheduler gives a pod its Node only once its PVCs are bound, so one that has a Node went past it."""
    its_class = view.named(CLASSES, claim.storage_class or "")
    if not (placed and its_class and its_class.waits_for_consumer) or claim.selected_node or claim.volume:
        return None
    names = sorted(pod.name for pod in placed)
    evidence = (
        f"its class {quoted(its_class.name)} waits for the scheduler to choose a Node, but {some_of(names)} got one "
        "without that, from spec.nodeName or another scheduler"
    )
    look = kubectl(claim.namespace, "get", "pod", names[0], "-o", "wide")
    remedy = f"make the pod again, with a nodeSelector on {HOSTNAME} instead; its Node: {look}"
    since = max(claim.created, min(pod.created for pod in placed))
    return Finding(claim.ref(CLAIM), claim.mode, "scheduler-bypassed", evidence, since, remedy)


def _finding(claim: PersistentVolumeClaim, wanted_since: float | None, view: View) -> Finding | None:
    name, look = claim.storage_class, f"look at it: {kubectl(claim.namespace, 'describe', 'pvc', claim.name)}"
    its_class = view.named(CLASSES, name or "")
    binds_late = claim.selected_node or bool(its_class and its_class.waits_for_consumer)
    # After a failure the provisioner takes the selected Node off again, for the scheduler to choose another.
    has_consumer = claim.selected_node or (claim.provisioner and wanted_since)
    if binds_late and not (has_consumer or claim.volume):
        return None
    found = partial(Finding, claim.ref(CLAIM), claim.mode, since=claim.created, remedy=look, follow_up=QuoteWarning())
    if claim.volume:
        return found("volume-unfit", f"it asks for the volume {claim.volume}, which is missing, taken or does not fit")
    if not name:
        default = "" if name == "" else ", the cluster has no default one"
        remedy = f"give it a class, or make a volume for it; the classes are: {kubectl('', 'get', 'storageclasses')}"
        return found("no-class", f"it names no StorageClass{default}, and no volume fits it", remedy=remedy)
    if not (its_class or view.lacks(CLASSES)):
        there_are = some_of(sorted(one.name for one in view.everywhere(CLASSES))) or "none"
        evidence = f"its StorageClass {quoted(name)} does not exist; there are: {there_are}"
        delete = kubectl(claim.namespace, "delete", "pvc", claim.name)
        remedy = f"create that class, or correct the manifest and let it make this claim again: {delete}"
        return found("class-missing", evidence, remedy=remedy, follow_up=None)
    provisioner = its_class.provisioner if its_class else claim.provisioner
    evidence = f"{provisioner or 'its provisioner'} has made no volume for it in the class {quoted(name)}"
    since = max(claim.created, wanted_since or 0) if binds_late else claim.created
    # Filling a volume from a data source can take hours, and a class that may not be read may wait for a consumer.
    may_be_fine = claim.has_data_source or not provisioner
    return found("not-provisioned", evidence, since=since, follow_up=QuoteWarning(required=may_be_fine))


CHECK = Check(
    id="pending-claim",
    settings=PendingClaimSettings,
    examines=(CLAIMS,),
    also_reads=(CLASSES, PODS, VOLUMES),
    can_lack=(STORAGE_CLASS, VOLUME),
    find=find,
    rights_to_follow_up=(Right(EVENT, ("list",)),),
    finds="a claim that gets no volume, or has lost it",
    after_counts_from="its creation, or that of its first consumer",
    position=72,
)
