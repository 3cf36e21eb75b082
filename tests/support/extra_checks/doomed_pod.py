"""A check about a Node. It deletes the pods with the label `doomed`, on Nodes that are cordoned."""

from dataclasses import dataclass

from unstuck.audit.cache import Input, Reach, Record, identity
from unstuck.audit.check import About, Check, CheckSettings, Right
from unstuck.audit.findings import Delete, Finding, Fix
from unstuck.audit.inputs.cluster import Node
from unstuck.audit.scopes import OnNode
from unstuck.kube.objects import dig, labels_of, text_at
from unstuck.kube.resources import NODE, POD


@dataclass(frozen=True, slots=True)
class DoomedPod(Record):
    node: str

    @property
    def scopes(self):
        return (OnNode(self.node),)


def _doomed(raw):
    return DoomedPod(*identity(raw), text_at(raw, "spec", "nodeName")) if "doomed" in labels_of(raw) else None


DOOMED = Input(POD, _doomed)
CORDONED = Input(NODE, lambda raw: Node(*identity(raw)) if dig(raw, "spec", "unschedulable") else None, Reach.CLUSTER)


def find(view, settings, now):
    for pod in view[DOOMED] if view[CORDONED] else ():
        if not pod.deleted:
            fix = Fix("deleted it", (Delete(pod.ref(POD)),))
            yield Finding(pod.ref(POD), pod.mode, "cordoned", f"{pod.node} is cordoned", pod.created, fix=fix)


CHECK = Check(
    id="doomed-pod",
    about=About.NODE,
    settings=CheckSettings,
    examines=(DOOMED,),
    also_reads=(CORDONED,),
    find=find,
    rights_to_fix=(Right(POD, ("get", "delete")),),
    finds="a doomed pod on a cordoned Node",
    after_counts_from="its creation",
    fix="delete it",
)
