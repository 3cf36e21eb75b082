"""Plain claims, Jobs and Services, and the promises of a plain claim's move as assertions."""

from contextlib import contextmanager

from tests.support.moves import assert_nothing_left
from tests.support.objects import obj
from tests.support.space import is_up
from unstuck.changes.journal_secret import JournalSecret
from unstuck.changes.kinds import KINDS
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.stand_in_data import DATA, SIGNS
from unstuck.formats import annotations
from unstuck.kube.claims import claims_used_by
from unstuck.kube.objects import annotations_of, condition_of, dig, is_deleting, name_of, text_at, uid_of
from unstuck.kube.resources import CLAIM, POD, Ref

RECREATE = {annotations.ACCEPT: "recreate"}


def uploads(size="1Gi", name="uploads", labels=None, annotations=None, **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}, **spec}
    return obj("v1", CLAIM.kind, name, labels, annotations, spec=spec)


def smaller(**more):
    return uploads("512Mi", storageClassName="fixed", **more)


def job(image="main:1", name="migrate", annotations=None, pod=None, **spec):
    pod = {"containers": [{"name": "main", "image": image}], "restartPolicy": "Never", **(pod or {})}
    return obj("batch/v1", "Job", name, None, annotations, spec={"template": {"spec": pod}, **spec})


def service(name="db", annotations=None, **spec):
    spec = {"selector": {"app": "db"}, "ports": [{"port": 5432}], **spec}
    return obj("v1", "Service", name, None, annotations, spec=spec)


def mounting(*claims):
    return {"volumes": [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]}


def web(*claims, name="web", replicas=1, **pod):
    spec = {"containers": [{"name": "web", "image": "web:1"}], **mounting(*claims or ["uploads"]), **pod}
    template = {"metadata": {"labels": {"app": name}, "annotations": {SIGNS: "yes"}}, "spec": spec}
    return obj(
        "apps/v1",
        "Deployment",
        name,
        spec={"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template},
    )


def ref_to(space, like):
    return Ref(KINDS[like["kind"]].resource, space.name, name_of(like))


def journal_of(space, like):
    return space.api.call(JournalSecret.of(space.api.kube, "kube-unstuck", ref_to(space, like)).load())


def annotate(space, like, notes):
    patch = {"metadata": {"annotations": notes}}
    space.api.patch(ref_to(space, like).resource, space.name, name_of(like), patch, manager="kubectl-annotate")


def at_rest(space, like):
    """The object, once it has neither a pending change nor a journal."""

    def done():
        before, journal, live = space.get(like), journal_of(space, like), space.get(like)
        is_pending = any(annotations.PENDING in annotations_of(one) for one in (before, live))
        return uid_of(before) == uid_of(live) and not (journal or is_pending or is_deleting(live)) and live

    try:
        return wait_for(done, f"the change of {name_of(like)} to finish")
    except Exception as error:
        journal = journal_of(space, like)
        error.add_note("\n".join([*space.events(), f"the journal: {journal and (journal.step, journal.replicas)}"]))
        raise


def bound(space, like):
    return wait_for(lambda: dig(live := at_rest(space, like), "status", "phase") == "Bound" and live, "a bound claim")


def pods_of_job(space, like):
    return space.api.select(POD, space.name, f"controller-uid={uid_of(space.get(like))}")


def finish(space, like):
    """Lets the Job's pod end, and gives the Job."""
    (pod,) = wait_for(lambda: [one for one in pods_of_job(space, like) if is_up(one)], "the Job's pod to run")
    space.api.patch(POD, space.name, name_of(pod), {"status": {"phase": "Succeeded", "conditions": None}}, "status")

    def has_ended():
        live = space.get(like)
        return uid_of(live) != dig(pod, "metadata", "labels", "controller-uid") or condition_of(live, "Complete")

    wait_for(has_ended, "the Job to complete")
    return space.get(like)


def users(space, claim="uploads"):
    return [pod for pod in space.api.select(POD, space.name) if claim in claims_used_by(pod)]


def wait_until_up(space, count=1, claim="uploads"):
    wait_for(lambda: sum(map(is_up, users(space, claim))) == count, f"{count} pods on {claim}")


def start(space, claim=None, *, replicas=1):
    """Gives the claim, which a Deployment's pods have signed."""
    claim = claim or uploads()
    space.create_as_kubectl_apply(claim)
    space.create(web(name_of(claim), replicas=replicas))
    wait_until_up(space, replicas, name_of(claim))
    return bound(space, claim)


def wait_for_step(space, step, like=None):
    def is_there():
        journal = journal_of(space, like or uploads())
        return journal and step in [turn.step for turn in journal.replicas.values()]

    wait_for(is_there, f"the claim's move to reach the step {step}")


def lost_writes(space, pods, claim="uploads"):
    """`pods` holds every version of the pods that was seen. Each that ran must have signed the volume in use now."""
    has = annotations_of(space.volume(space.api.get(CLAIM, space.name, claim))).get(DATA, "")
    ran = (pod for pod in pods if text_at(pod, "status", "phase") == "Running" and SIGNS in annotations_of(pod))
    return sorted({name_of(pod) for pod in ran if claim in claims_used_by(pod) and uid_of(pod) not in has})


@contextmanager
def losing_nothing(space, *claims):
    """The block starts with the claims' pods up, and they must all be up again after it."""
    claims = claims or ("uploads",)
    counts = {name: sum(map(is_up, users(space, name))) for name in claims}
    with space.replaying_pods() as moments:
        yield moments
        for name, count in counts.items():
            bound(space, uploads(name=name))
            wait_until_up(space, count, name)
    seen = [pod for pods in moments for pod in pods.values()]
    assert not [pod for name in claims for pod in lost_writes(space, seen, name)]
    assert_nothing_left(space)
