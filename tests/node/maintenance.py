"""What an administrator does to a node."""

from contextlib import contextmanager

from tests.node.harness.node import NODES
from tests.node.installation import NAME, PATIENCE_SECONDS, eventually
from unstuck.kube.objects import condition_of, dig, is_deleting, namespace_of
from unstuck.kube.resources import NODE, POD


def wait_for_success(process):
    """Gives what it has printed."""
    try:
        eventually(lambda: process.child.poll() is not None, f"{process.name} to end")
    finally:
        print(said := process.log.read_text())
    assert process.child.returncode == 0, said
    return said


class Maintenance:
    def __init__(self, installed):
        self._installed, self._api, self._drains = installed, installed.api, []

    @contextmanager
    def undone_afterwards(self):
        try:
            yield self
        finally:
            for drain in self._drains:
                drain.kill()
            for node in NODES:
                self.uncordon(node)
            self._installed.kubectl("rollout", "status", f"deployment/{NAME}", f"--timeout={PATIENCE_SECONDS}s")

    def cordon(self, node):
        self._api.patch(NODE, "", node.name, {"spec": {"unschedulable": True}})

    def uncordon(self, node):
        self._api.patch(NODE, "", node.name, {"spec": {"unschedulable": None}})
        eventually(lambda: not dig(self._api.get(NODE, "", node.name), "spec", "taints"), f"{node.name} to take pods")

    def begin_to_drain(self, node, space, seconds=PATIENCE_SECONDS):
        """The pods that earlier tests have left have no controller, and so must have gone."""
        cluster = self._installed.cluster
        eventually(
            lambda: not [pod for pod in self._api.select(POD) if is_deleting(pod) and namespace_of(pod) != space.name],
            "the pods of earlier tests to go",
        )
        command = ("drain", node.name, "--ignore-daemonsets", f"--timeout={seconds}s")
        self._drains.append(cluster.spawn(f"drain-{node.name}-{space.name}", [*cluster.command("kubectl"), *command]))
        return self._drains[-1]

    def drain(self, node, space):
        return wait_for_success(self.begin_to_drain(node, space))

    @contextmanager
    def outage(self, node):
        """Its kubelet is killed. The block runs once the cluster has noticed that."""

        def wait_for(ready):
            eventually(
                lambda: condition_of(self._api.get(NODE, "", node.name), "Ready")["status"] == ready,
                f"the readiness of {node.name} to be {ready}",
            )

        with node.without_kubelet():
            wait_for("Unknown")
            yield
        wait_for("True")
