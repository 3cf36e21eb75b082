"""Plain claims move while their pods write. They all go at once, since most of the time is spent waiting."""

import json
import time

from tests.node.harness.node import A, B
from tests.node.harness.storage import CLASS
from tests.node.installation import PATIENCE_SECONDS, eventually, is_ready
from tests.node.programs import python_pod
from tests.support import plain
from tests.support.moves import MOVE, assert_nothing_left, set_aside, volumes_of
from tests.support.objects import obj
from tests.support.space import repeatedly
from unstuck.kube.claims import SELECTED_NODE, claims_used_by, requested_size
from unstuck.kube.client import unless
from unstuck.kube.objects import TEMPLATE, condition_of, is_deleting, name_of, text_at, uid_of, union, with_value
from unstuck.kube.resources import CLAIM, Resource

HPA = Resource("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers")
# It writes on for two seconds after it has been told to stop, and only then writes `end`.
_WRITER = """
import os, signal, socket, sys, time
deadline = time.time() + float(sys.argv[1])
def stop(*_):
    global deadline
    deadline = time.time() + 2
signal.signal(signal.SIGTERM, stop)
with open("/data/" + socket.gethostname(), "a", buffering=1) as log:
    for number in range(1 << 30):
        print(number, file=log)
        time.sleep(0.05)
        if time.time() > deadline:
            print("end", file=log)
            break
"""
_READER = """
import json, os
print(json.dumps({one.name: open(one).read().split() for one in os.scandir("/data") if one.is_file()}))
"""


def writing(pytestconfig, claim, seconds=3600):
    spec = python_pod(pytestconfig, _WRITER, str(seconds), volumeMounts=[{"name": claim, "mountPath": "/data"}])
    return union(spec, plain.mounting(claim) | {"securityContext": {"fsGroup": 1000}})


def start(pytestconfig, space, claim, replicas=1):
    space.create_as_kubectl_apply(claim)
    name = name_of(claim)
    space.create(
        with_value(plain.web(name, name=name, replicas=replicas), (*TEMPLATE, "spec"), writing(pytestconfig, name))
    )


def ready(space, claim, count):
    def up():
        pods = [pod for pod in plain.users(space, claim) if is_ready(pod) and pod["spec"]["restartPolicy"] == "Always"]
        return len(pods) == count and pods

    return eventually(up, f"{count} pods on {claim}")


def assert_no_write_is_lost(space, claim, count, moments):
    """Every pod that ever ran has its file on the volume, with no gap, and with its end unless it is still running."""
    running = set(map(name_of, ready(space, claim, count)))
    seen = [pod for pods in moments for pod in pods.values() if claim in claims_used_by(pod)]
    ran = {name_of(pod) for pod in seen if text_at(pod, "status", "phase") in ("Running", "Succeeded")}
    files = json.loads(space.kubectl("exec", min(running), "--", "python", "-c", _READER).stdout)
    assert ran - running, "no pod was stopped"
    for name in ran - running:
        *numbers, last = files[name]
        assert last == "end" and numbers == list(map(str, range(len(numbers)))), name
    print(f"{claim}: {sum(map(len, files.values()))} lines of {len(files)} pods")


def wait_for_changes(space):
    shown = space.unstuck("status", "-n", space.name, "--wait", f"--timeout={PATIENCE_SECONDS}s")
    assert shown.exit_code == 0, shown.output


def test_claims_shrink_into_another_class_whoever_mounts_them(pytestconfig, space, other_class):
    counts, modes = (
        {"one": 1, "two": 2, "scaled": 2, "nightly": 1, "healed": 1, "alone": 1},
        {"alone": ["ReadWriteOncePod"]},
    )

    def manifest(name, size, storage_class, **more):
        return plain.uploads(
            size, name, storageClassName=storage_class, accessModes=modes.get(name, ["ReadWriteOnce"]), **more
        )

    def after(name):
        return manifest(name, "400Mi", other_class, annotations=MOVE)

    def heal():
        """With our own field manager, so that the webhook does not turn it away."""
        time.sleep(0.01)  # so that its looks leave the cores some time
        if not space.get(after("healed")):
            with unless(409):
                space.api.call(
                    space.api.kube.create(CLAIM, union(after("healed"), {"metadata": {"namespace": space.name}}))
                )

    for name in counts:
        start(pytestconfig, space, manifest(name, "1Gi", pytestconfig.getoption("storage_class")), 1 + (name == "two"))
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "scaled"}
    space.create(obj(HPA.api_version, HPA.kind, "scaled", spec={"scaleTargetRef": target, "maxReplicas": 2}))
    job = {"spec": {"template": {"spec": writing(pytestconfig, "nightly", 8) | {"restartPolicy": "Never"}}}}
    space.create(obj("batch/v1", "CronJob", "nightly", spec={"schedule": "0 0 1 1 *", "jobTemplate": job}))
    for name in counts:
        ready(space, name, 1 + (name == "two"))
    old, claims = volumes_of(space), space.claims()
    meanwhile = {
        "scaled": lambda: space.api.patch(HPA, space.name, "scaled", {"spec": {"minReplicas": 2}}),
        "nightly": lambda: space.kubectl("create", "job", "meanwhile", "--from=cronjob/nightly"),
    }

    def act_while_held():
        for name in [
            name for name in meanwhile if uid_of(live := space.get(after(name))) != claims[name] or is_deleting(live)
        ]:
            meanwhile.pop(name)()
        return not meanwhile

    with space.replaying_pods() as moments, repeatedly(heal, limit=1 << 20) as errors:
        space.kubectl("create", "job", "before", "--from=cronjob/nightly")
        space.apply({"apiVersion": "v1", "kind": "List", "items": list(map(after, counts))})
        eventually(act_while_held, "the claims to be held", longest_pause=0.2)
        wait_for_changes(space)
        for name in ("before", "meanwhile"):
            eventually(lambda name=name: condition_of(space.get(plain.job(name=name)), "Complete"), f"{name} to end")
            assert "failed" not in space.get(plain.job(name=name))["status"]
    print(*space.events(), sep="\n")
    for name, count in counts.items():
        assert_no_write_is_lost(space, name, count, moments)
        assert (requested_size(live := space.get(after(name))), live["spec"]["storageClassName"]) == (
            "400Mi",
            other_class,
        )
    assert not any(errors) and set_aside(space) == set(old.values())
    assert_nothing_left(space)


def test_a_deployment_s_claim_leaves_a_cordoned_node(pytestconfig, space, nodes):
    start(pytestconfig, space, plain.uploads(storageClassName=CLASS, annotations={SELECTED_NODE: A.name}))
    ready(space, "uploads", 1)
    nodes.cordon(A)
    with space.replaying_pods() as moments:
        done = space.unstuck("move", "-n", space.name, "pvc/uploads", "--off-node", A.name, "--to-node", B.name)
        assert done.exit_code == 0, done.output
    assert_no_write_is_lost(space, "uploads", 1, moments)
    assert [pod["spec"]["nodeName"] for pod in ready(space, "uploads", 1)] == [B.name]
    assert_nothing_left(space)
