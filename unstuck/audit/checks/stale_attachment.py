"""VolumeAttachments that keep a volume tied to a Node, so that a pod elsewhere fails with "Multi-Attach error".

Also those that never attach, whose pod stays in ContainerCreating.
"""

from collections.abc import Iterator
from functools import partial

from unstuck.audit.cache import View
from unstuck.audit.check import About, Check, CheckSettings
from unstuck.audit.findings import Finding, once_older_than
from unstuck.audit.inputs.attachments import ATTACHMENTS, Unattached
from unstuck.audit.inputs.cluster import NODES
from unstuck.audit.inputs.storage import VOLUMES, Volume
from unstuck.config.settings import MINUTE, Duration
from unstuck.kube.resources import ATTACHMENT
from unstuck.text import kubectl, quoted


class StaleAttachmentSettings(CheckSettings):
    after: Duration = 15 * MINUTE  # Kubernetes itself detaches from a Node that is gone, after 6 minutes


def find(view: View, settings: StaleAttachmentSettings, now: float) -> Iterator[Finding]:
    for one in view[ATTACHMENTS]:
        volume = view.named(VOLUMES, one.volume)
        node_gone, volume_gone = not view.named(NODES, one.node), bool(one.volume) and not volume
        if not (one.deleted or one.detach_error or node_gone or volume_gone):
            if isinstance(one, Unattached):
                yield _not_attaching(one, volume)
            continue
        what = f"the volume {one.volume}{', which is gone,' * volume_gone}" if one.volume else "an inline volume"
        evidence = f"it attaches {what} to the Node {one.node}{', which is gone' * node_gone}"
        found = partial(Finding, one.ref(ATTACHMENT), one.mode, namespace=volume.claim_namespace if volume else "")
        if one.deleted or one.detach_error:
            said = f"cannot detach it: {quoted(one.detach_error)}" if one.detach_error else "has not detached it"
            look = kubectl("", "describe", "volumeattachment", one.name)
            remedy = f"see that the driver's controller runs, and read its log; the attachment: {look}"
            yield found("not-detaching", f"{evidence}; {one.driver} {said}", one.deleted, remedy)
        else:
            delete = kubectl("", "delete", "volumeattachment", one.name)
            remedy = f"if nothing on that machine still writes to it, have {one.driver} detach it: {delete}"
            not_before = once_older_than(settings.after, one.created)
            yield found("node-gone" if node_gone else "volume-gone", evidence, None, remedy, not_before=not_before)


def _not_attaching(one: Unattached, volume: Volume | None) -> Finding:
    what, namespace = f"the volume {one.volume}" if one.volume else "an inline volume", ""
    if volume and volume.claim:
        what, namespace = f"{what} of the claim {volume.claim}", volume.claim_namespace
    if one.attach_error:
        said, first = f"cannot attach it: {quoted(one.attach_error)}", "cure that error, and the driver tries again"
    else:
        said, first = "has not attached it", "see that the driver's controller runs, and read its log"
    evidence = f"a pod on the Node {one.node} waits for {what}; {one.driver} {said}"
    remedy = f"{first}; the attachment: {kubectl('', 'describe', 'volumeattachment', one.name)}"
    return Finding(one.ref(ATTACHMENT), one.mode, "not-attaching", evidence, one.created, remedy, namespace=namespace)


CHECK = Check(
    id="stale-attachment",
    about=About.CLUSTER,
    in_namespace_audits=True,
    settings=StaleAttachmentSettings,
    examines=(ATTACHMENTS,),
    also_reads=(NODES, VOLUMES),
    find=find,
    finds="a VolumeAttachment whose Node or volume is gone, or that cannot attach or detach",
    after_counts_from="the creation or the deletion, or when the auditor first sees it",
    position=82,
)
