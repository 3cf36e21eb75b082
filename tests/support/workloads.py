"""Deployments and DaemonSets for tests: their manifests, and what must hold of one in a cluster."""

from collections import Counter
from contextlib import contextmanager

from tests.support.space import is_up
from unstuck.changes.journal_secret import JournalSecret
from unstuck.changes.kinds import KINDS
from unstuck.demo.cluster.processes import TimedOut, wait_for
from unstuck.formats import annotations
from unstuck.kube.client import FIELD_MANAGER, unless
from unstuck.kube.objects import annotations_of, controller_of, dig, is_deleting, labels_of, maps_at, name_of, uid_of
from unstuck.kube.resources import POD, REPLICA_SET, REVISION, Ref

ACCEPTED = {annotations.ACCEPT: "restart-pods"}
# By a name for the tests, the kind and what its spec has.
SORTS = {
    "rolling": ("Deployment", {"replicas": 2, "strategy": {"rollingUpdate": {"maxUnavailable": 0}}}),
    "recreate": ("Deployment", {"replicas": 2, "strategy": {"type": "Recreate"}}),
    "daemon": ("DaemonSet", {}),
}


def web(sort="rolling", selector=None, labels=None, *, name="web", image="web:1", annotations=None, **spec):
    """`labels` are those of the pods that the selector lacks."""
    (kind, usual), selector = SORTS[sort], selector or {"app": name}
    pod = {"containers": [{"name": "web", "image": image}]}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name} | ({"annotations": annotations} if annotations else {}),
        "spec": {
            "selector": {"matchLabels": dict(selector)},
            "template": {"metadata": {"labels": selector | (labels or {})}, "spec": pod},
            **usual,
            **spec,
        },
    }


class Workload:
    def __init__(self, space, sort="rolling", name="web"):
        self.space, self.api, self.sort, self.name = space, space.api, sort, name
        self.resource = KINDS[SORTS[sort][0]].resource
        self.ref = Ref(self.resource, space.name, name)
        space.made.add(self.resource.kind)

    def manifest(self, *arguments, **more):
        return web(self.sort, *arguments, name=self.name, **more)

    def start(self, *arguments, **more):
        self.space.create_as_kubectl_apply(manifest := self.manifest(*arguments, **more))
        return self.settle(manifest)

    def live(self):
        return self.api.get(self.resource, self.space.name, self.name)

    def patch(self, patch, manager="kubectl-patch"):
        return self.api.patch(self.resource, self.space.name, self.name, patch, manager=manager)

    def accept(self):
        self.patch({"metadata": {"annotations": ACCEPTED}}, "kubectl-annotate")

    def is_pending(self):
        return annotations.PENDING in annotations_of(self.live())

    def journal(self):
        return self.api.call(JournalSecret.of(self.api.kube, "kube-unstuck", self.ref).load())

    def parts(self, resource):
        found = self.api.select(resource, self.space.name)
        return [one for one in found if name_of(one).startswith(f"{self.name}-")]

    def pods(self):
        return set(map(uid_of, self.parts(POD)))

    def faults(self, manifest):
        """What is still not as the manifest asks, in words."""
        if not (live := self.live()) or is_deleting(live):
            yield "it is missing or terminating"
            return
        if annotations.PENDING in annotations_of(live) or self.journal():
            yield "a change is under way"
        asked, status = manifest["spec"], live["status"]
        for path in (("selector",), ("template", "metadata", "labels")):
            if dig(live["spec"], *path) != dig(asked, *path):
                yield f"{path} is {dig(live['spec'], *path)}"
        if FIELD_MANAGER in {entry["manager"] for entry in maps_at(live, "metadata", "managedFields")}:
            yield f"managedFields has an entry of {FIELD_MANAGER}"
        if status.get("observedGeneration") != live["metadata"]["generation"]:
            yield "the controller has not caught up"
        history = self.parts(REPLICA_SET if live["kind"] == "Deployment" else REVISION)
        for one in history:
            if dig(controller_of(one), "uid") != uid_of(live):
                yield f"{name_of(one)} is not owned by it"
        pods, number = self.parts(POD), live["spec"].get("replicas", status.get("desiredNumberScheduled"))
        if len(pods) != number or (live["kind"] == "DaemonSet" and not pods):
            yield f"it has {len(pods)} pods, not {number}"
        on_delete = dig(asked, "updateStrategy", "type") == "OnDelete"
        for pod in pods:
            if dig(controller_of(pod), "uid") not in map(uid_of, (live, *history)):
                yield f"{name_of(pod)} has no owner"
            if not is_up(pod) or not asked["template"]["metadata"]["labels"].items() <= labels_of(pod).items():
                yield f"{name_of(pod)} is down or lacks a label"
            if not on_delete and _image(pod) != _image(asked["template"]):
                yield f"{name_of(pod)} runs {_image(pod)}"

    def settle(self, manifest, seconds=60):
        try:
            wait_for(lambda: not any(self.faults(manifest)), f"{self.name} to be as asked", seconds)
        except TimedOut as error:
            error.add_note("\n".join([*self.faults(manifest), *self.space.events()]))
            raise
        return self.live()

    @contextmanager
    def keeping_its_strategy(self):
        with self.space.replaying_pods() as moments:
            yield
        for pods in moments:
            ours = [pod for name, pod in pods.items() if name.startswith(f"{self.name}-")]
            assert not breach(self.sort, ours), list(map(name_of, ours))

    @contextmanager
    def ending_slowly(self):
        """In the block, none of today's pods gets past terminating."""
        held = list(map(name_of, self.parts(POD)))

        def set_finalizers(value):
            for name in held:
                with unless(404):
                    self.api.patch(POD, self.space.name, name, {"metadata": {"finalizers": value}})

        set_finalizers(["example.com/slow"])
        try:
            yield held
        finally:
            set_finalizers(None)


def _image(pod):
    return pod["spec"]["containers"][0]["image"]


def _node(pod):
    required = pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    return required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]


def breach(sort, pods):
    """Which promise of its strategy these pods of one workload break by existing at one moment, if any."""
    # The kubelet reports that a pod's containers have ended just before it removes the pod. Kubernetes' own
    # controllers start the next one on that report, in any rollout.
    pods = [pod for pod in pods if dig(pod, "status", "phase") not in ("Succeeded", "Failed")]
    if sort == "rolling":
        return sum(map(is_up, pods)) < 2 and "fewer than two pods are ready"
    if sort == "recreate":
        return len({pod["metadata"]["generateName"] for pod in pods}) > 1 and "old and new pods exist together"
    return max(Counter(map(_node, pods)).values(), default=0) > 1 and "a node has two pods"
