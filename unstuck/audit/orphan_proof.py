"""Whether a StatefulSet made a PVC that is named like one of its claims, and whether anything may come back for it.

A name that ends in a number proves little: people call their backups `pg-backup-2024`. A StatefulSet leaves other
traces. Its controller is the PVC's field manager, it copies its selector's labels to the PVC, and it numbers its
replicas from 0 up.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from unstuck.audit.cache import View
from unstuck.audit.inputs.storage import CLAIMS, VOLUMES, Maker, PersistentVolumeClaim
from unstuck.audit.inputs.workloads import PODS
from unstuck.kube.statefulset import split_ordinal

# A label of any other domain is that of an operator or a platform, which may only have put its StatefulSet to sleep.
_NEUTRAL_KEY = re.compile(
    r"(([^/]*\.)?(kubernetes\.io|k8s\.io|helm\.sh|juju\.is|operator\.prometheus\.io|kube-unstuck\.io)/)?[^/]*"
)
# The end of a name that is more likely a date or a serial number than a replica's ordinal.
_NO_ORDINAL = re.compile(r"-((19|20)[0-9]{2}[0-9-]*|[0-9]{3,})$")


@dataclass(frozen=True)
class Siblings:
    """What a namespace has under each `<template>-<set>`. It is worked out only if there is an orphan."""

    view: View

    @cached_property
    def _first_missing(self) -> dict[str, int]:
        """A claim that was set aside still counts, or the first fix would take away the proof for the next."""
        view, ordinals = self.view, defaultdict(set)
        names = [claim.name for claim in view[CLAIMS] if claim.namespace == view.namespace]
        names += [volume.aside.claim for volume in view[VOLUMES] if volume.aside]
        for stem, ordinal in filter(None, map(split_ordinal, names)):
            ordinals[stem].add(ordinal)
        return {stem: min(set(range(len(found) + 1)) - found) for stem, found in ordinals.items()}

    def are_numbered_up_to(self, stem: str, ordinal: int) -> bool:
        return self._first_missing[stem] > ordinal

    @cached_property
    def running_replicas(self) -> dict[str, str]:
        """The name of a pod that mounts a claim as a replica would, by that claim's name without its ordinal."""
        pods = (pod for pod in self.view[PODS] if not (pod.finished or pod.deleted))
        return {
            name.rpartition("-")[0]: pod.name for pod in pods for name in pod.claims if name.endswith(f"-{pod.name}")
        }


def doubt_about(claim: PersistentVolumeClaim, siblings: Siblings) -> str:
    """Why the proof falls short, or nothing if it holds."""
    stem, ordinal = split_ordinal(claim.name) or ("", 0)
    if claim.name != f"{stem}-{ordinal}":
        return "a StatefulSet writes no zero before an ordinal"
    if key := next((key for key, _ in claim.labels if not _NEUTRAL_KEY.fullmatch(key)), None):
        return f"whatever gave it the label {key} may come back for it"
    if claim.finalizers:
        return f"whatever gave it the finalizer {claim.finalizers[0]} may still need it"
    if pod := siblings.running_replicas.get(stem):
        return f"the pod {pod} still runs as a replica of the same set, which may be scaled up again"
    if claim.maker is Maker.SET_CONTROLLER and claim.labels:
        return ""
    numbered = siblings.are_numbered_up_to(stem, ordinal)
    labelled = _has_label_of_its_set(claim, stem) and not _NO_ORDINAL.search(claim.name)
    if claim.maker is Maker.TOOL and not (numbered and labelled):
        return "it was created by hand or by a tool, and not by a StatefulSet"
    # Anything can be given a name that ends in 0, so numbering alone takes two.
    if labelled or siblings.are_numbered_up_to(stem, max(ordinal, 1)):
        return ""
    return "nothing shows that a StatefulSet made it: neither its labels, nor siblings that are numbered from 0 up"


def _has_label_of_its_set(claim: PersistentVolumeClaim, stem: str) -> bool:
    """A selector nearly always holds the set's name, or a part of it such as the chart's or the release's."""
    after_the_template = f"-{stem.partition('-')[2]}-"
    return any(f"-{value.lower()}-" in after_the_template for _, value in claim.labels if not value.isdecimal())
