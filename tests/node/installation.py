"""kube-unstuck as the tests install it: by Helm, from the real image, in a namespace at the `restricted` level.

The cluster may be somebody's own. So this refuses to run beside another installation, and the one that it makes
leaves alone every namespace that was there before it.
"""

import secrets
import time
from contextlib import contextmanager

import pytest

from tests.support.objects import obj
from tests.support.plant import NO_QUEUE
from tests.support.space import Space
from unstuck.config.model import Checks
from unstuck.demo.cluster.api import SERVICE_ACCOUNT
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.release import Release
from unstuck.history.record import CHANGE
from unstuck.kube.client import unless
from unstuck.kube.installation import DEFAULT_NAME
from unstuck.kube.objects import condition_of, dig, format_time, is_deleting, name_of, text_at
from unstuck.kube.resources import DEPLOYMENT, LEASE, NAMESPACE, POD, VOLUME

NAME = DEFAULT_NAME
PATIENCE_SECONDS = 180
_ENFORCE = "pod-security.kubernetes.io/enforce"
_RUN_LABEL = "test.kube-unstuck.io/run"
_OURS = "app.kubernetes.io/name=kube-unstuck"
CLUSTER_WIDE = "mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterroles,clusterrolebindings"


def eventually(condition, what, **more):
    return wait_for(condition, what, PATIENCE_SECONDS, **more)


def is_ready(pod):
    return not is_deleting(pod) and condition_of(pod, "Ready").get("status") == "True"


def ready_once(*command):
    """A startup probe. As a readiness probe, it would cost a run of runc every second for as long as the pod lives."""
    return {"exec": {"command": command}, "periodSeconds": 1, "timeoutSeconds": 10, "failureThreshold": 900}


def logs_of(space, pod, container):
    """For a test that waits on them, and would start kubectl for every look."""
    path = POD.path(space.name, pod, "log")
    return space.api.call(space.api.kube._send("GET", path, {"container": container}, {}, None)).decode()


class Installed:
    def __init__(self, cluster, image, **values):
        self.cluster, self.api = cluster, cluster.api
        self.has_other_values = False
        self.prefix = f"unstuck-test-{secrets.token_hex(3)}"
        self.orphans_namespace = f"{self.prefix}-orphans"  # the only one in which claims are set aside
        self.rollouts_prefix = f"{self.prefix}-rollouts"  # of those in which wedged pods are deleted
        checks = {field.alias: {"namespaces": [f"{self.prefix}-*"]} for field in Checks.model_fields.values()}
        checks["orphaned-claim"] = {"mode": "fix", "after": "0s", "namespaces": [self.orphans_namespace]}
        checks["wedged-rollout"] = {"mode": "fix", "after": "10s", "namespaces": [f"{self.rollouts_prefix}-*"]}
        repository, _, tag = image.rpartition(":")
        self._values = {
            "image": {"repository": repository, "tag": tag},
            "service": {},  # the chart's own port, which only a kube-proxy makes work
            "config": {
                "excludeNamespaces": list(map(name_of, self.api.select(NAMESPACE))),
                "checks": checks,
                "moves": NO_QUEUE,  # the tests hold several moves on one node at once
            },
            **values,
        }

    def kubectl(self, *arguments, **more):
        return self.cluster.run("kubectl", "-n", NAME, *arguments, **more)

    def create_namespace(self, name):
        self.api.create(obj("v1", NAMESPACE.kind, name, {_ENFORCE: "restricted", _RUN_LABEL: self.prefix}))

    @contextmanager
    def space(self, name, folder):
        self.create_namespace(name)
        space = Space(self.cluster, name, folder)
        try:
            eventually(lambda: self.api.get(SERVICE_ACCOUNT, name, "default"), "the default ServiceAccount")
            yield space
        finally:
            # A namespace is slow to empty itself, so only the end of the session waits for it to go.
            self.cluster.run("kubectl", "delete", "namespace", name, "--wait=false")
            space.kubectl("delete", "statefulsets,deployments,daemonsets,pods,pvc", "--all", "--wait=false")
            eventually(lambda: not _give_up_volumes(self.api, name), f"the volumes of {name} to be deleted")

    def pods(self):
        return self.api.select(POD, NAME, _OURS)

    def pod_like_ours(self, name, **changes):
        """With no labels, so that neither the Service nor the Deployment takes it."""
        spec = self.api.get(DEPLOYMENT, NAME, NAME)["spec"]["template"]["spec"]
        return obj("v1", "Pod", name, spec=spec | changes)

    def enforce(self, level):
        self.api.patch(NAMESPACE, "", NAME, {"metadata": {"labels": {_ENFORCE: level}}})

    def leader(self):
        """The name of the pod that holds the Lease, or an empty text."""
        return text_at(self.api.get(LEASE, NAME, NAME), "spec", "holderIdentity").partition("_")[0]

    @contextmanager
    def without_auditor(self):
        """Changes are still admitted, since the Lease has a holder."""

        def give_lease(holder):
            spec = {
                "holderIdentity": holder,
                "leaseDurationSeconds": 3600,
                "renewTime": format_time(time.time(), "microseconds"),
            }
            self.api.patch(LEASE, NAME, NAME, {"spec": spec})

        def leads(pod):
            path = f"/api/v1/namespaces/{NAME}/pods/{name_of(pod)}:9782/proxy/metrics"
            return "\nunstuck_leader 1" in self.kubectl("get", "--raw", path).stdout

        give_lease("the-test")
        try:
            eventually(lambda: not any(map(leads, self.pods())), "the auditor to step down")
            yield
        finally:
            give_lease(None)
            eventually(lambda: any(map(leads, self.pods())), "an auditor to lead again")

    def deploy(self, **values):
        """Install or upgrade with Helm. Returns when every earlier pod has gone, and one of the new ones leads."""
        earlier = set(map(name_of, self.pods()))
        self.has_other_values = bool(values)
        Release(self.cluster).install(self._values | values | {"podAnnotations": {"rollout": secrets.token_hex(4)}})
        self.kubectl("rollout", "status", f"deployment/{NAME}", f"--timeout={PATIENCE_SECONDS}s")
        eventually(lambda: earlier.isdisjoint(map(name_of, self.pods())), "the earlier pods to go")
        eventually(lambda: self.leader() in map(name_of, self.pods()), "a new pod to lead")


def _give_up_volumes(api, namespace):
    """Gives those that are left. A volume that was set aside, or is of a class that retains, would stay for good."""
    left = [volume for volume in api.select(VOLUME) if dig(volume, "spec", "claimRef", "namespace") == namespace]
    for volume in left:
        with unless(404):
            api.patch(VOLUME, "", name_of(volume), {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
    return left


def _refuse_another(cluster):
    found = cluster.run("kubectl", "get", CLUSTER_WIDE, "--selector", _OURS, "-o=name").stdout.split()
    if cluster.api.get(NAMESPACE, "", NAME):
        found.insert(0, f"namespace/{NAME}")
    if found:
        pytest.exit(
            f"the cluster at {cluster.server} already has kube-unstuck, which the tests will not touch: "
            f"{', '.join(found)}. Use another cluster, or uninstall it and delete its namespace.",
            pytest.ExitCode.USAGE_ERROR,
        )


@contextmanager
def installed(cluster, image, **values):
    _refuse_another(cluster)
    had_records = cluster.api.call(cluster.api.kube.serves(CHANGE))
    made = Installed(cluster, image, **values)
    made.create_namespace(NAME)  # of two runs that start together, the second fails here, with nothing to remove
    try:
        yield made
    finally:
        cluster.run("helm", "uninstall", NAME, "-n", NAME, "--ignore-not-found")
        if not had_records:
            cluster.run("kubectl", "delete", "crd", CHANGE.full_name, "--ignore-not-found")
        cluster.run("kubectl", "delete", "namespaces", f"--selector={_RUN_LABEL}={made.prefix}")
