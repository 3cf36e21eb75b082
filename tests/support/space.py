"""One test's namespace, and what tests do in it."""

import asyncio
import json
import threading
from contextlib import contextmanager, suppress

from tests.support import cli
from tests.support.objects import obj
from unstuck.changes.journal_secret import JournalSecret
from unstuck.changes.kinds import KINDS
from unstuck.changes.statefulsets.rules import differences
from unstuck.demo.cluster.api import resource_of
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.history import reading
from unstuck.kube import resources
from unstuck.kube.client import Query, unless
from unstuck.kube.managed_fields import LAST_APPLIED
from unstuck.kube.objects import (
    annotations_of,
    condition_of,
    dig,
    is_deleting,
    name_of,
    owners_of,
    uid_of,
    version_of,
    with_value,
)
from unstuck.kube.resources import CLAIM, EVENT, POD, STATEFUL_SET, VOLUME, Ref
from unstuck.kube.statefulset import deletes_claims, is_rolled_out

# kubectl spends half of an apply on parsing the OpenAPI schema. For a built-in kind it sends the same patch
# without it. The clients of clients.py keep kubectl's defaults.
_WITHOUT_OPENAPI = ("--validate=false", "--openapi-patch=false")
_LEFT_BY_TESTS = (STATEFUL_SET, resources.JOB, POD, CLAIM, resources.SECRET, resources.CONFIG_MAP, resources.LEASE)
# Only `Space.create` and `Workload` make these, so a test that has made none need not delete them.
_MADE_BY_HAND = (
    resources.DEPLOYMENT,
    resources.DAEMON_SET,
    resources.CRON_JOB,
    resources.APPLICATION,
    resources.OPENSHIFT_MACHINE,
    resources.CLUSTER_API_MACHINE,
)


class Space:
    def __init__(self, cluster, name, folder):
        self.cluster, self.api, self.name, self.folder = cluster, cluster.api, name, folder
        self.made = set()

    def clear(self):
        """Much cheaper for the control plane than deleting the namespace."""
        for kind in (*(kind for kind in _MADE_BY_HAND if kind.kind in self.made), *_LEFT_BY_TESTS):
            with unless(404):
                self.api.call(self.api.kube.request("DELETE", kind.path(self.name), {"gracePeriodSeconds": 0}))
        for volume in self.api.select(VOLUME):
            if dig(volume, "spec", "claimRef", "namespace") == self.name:
                with unless(404):
                    self.api.delete(VOLUME, "", name_of(volume))

    def create(self, *objects):
        self.made.update(one["kind"] for one in objects)
        return [self.api.create(one, self.name) for one in objects][-1]

    def get(self, like):
        """The live version of an object."""
        return self.api.get(
            resource_of(with_value(like, ("metadata", "namespace"), self.name)), self.name, name_of(like)
        )

    def kubectl(self, *arguments, manifest=None, **more):
        piped = ("-f", "-") if manifest else ()
        return self.cluster.run("kubectl", "-n", self.name, *arguments, *piped, stdin=json.dumps(manifest), **more)

    def unstuck(self, *arguments, kubeconfig=None, config=None, stdin=None):
        (self.folder / "config.json").write_text(json.dumps(config or {}))
        flags = ("--kubeconfig", kubeconfig or self.cluster.kubeconfig, "--config", self.folder / "config.json")
        return cli.unstuck(*arguments, *flags, stdin=stdin)

    def audit(self, *arguments, **more):
        return json.loads(self.unstuck("audit", "-n", self.name, "-o", "json", *arguments, **more).stdout)

    def user(self, name, *rules, cluster_wide=False):
        """The kubeconfig of a ServiceAccount with these rules: (groups, resources, verbs), each split at spaces."""
        kind, role, rbac = "ClusterRole" if cluster_wide else "Role", f"{self.name}-{name}", "rbac.authorization.k8s.io"
        rules = [{"apiGroups": g.split(" "), "resources": r.split(), "verbs": v.split()} for g, r, v in rules]
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": self.name}]
        self.create(obj("v1", "ServiceAccount", name))
        for one in (
            obj(f"{rbac}/v1", kind, role, rules=rules),
            obj(
                f"{rbac}/v1",
                f"{kind}Binding",
                role,
                roleRef={"apiGroup": rbac, "kind": kind, "name": role},
                subjects=subjects,
            ),
        ):
            self.api.create(one, "" if cluster_wide else self.name)
        return self.cluster.kubeconfig_for(role, self.api.token(self.name, name))

    def admin(self):
        """The kubeconfig of someone with the built-in role `admin` in this namespace, and nothing else."""
        self.create(obj("v1", "ServiceAccount", "owner"))
        self.kubectl("create", "rolebinding", "owner", "--clusterrole=admin", f"--serviceaccount={self.name}:owner")
        return self.cluster.kubeconfig_for(f"{self.name}-owner", self.api.token(self.name, "owner"))

    def apply(self, manifest, *flags, **more):
        return self.kubectl("apply", *_WITHOUT_OPENAPI, *flags, manifest=manifest, **more)

    def start(self, manifest, *flags):
        if flags or self.live(name_of(manifest)):
            self.apply(manifest, *flags)
        else:
            self.create_as_kubectl_apply(manifest)
        return self.settle(name_of(manifest))

    def create_as_kubectl_apply(self, manifest):
        """The request that `kubectl apply` sends for a new set. It saves starting kubectl for nearly every test."""
        notes = annotations_of(manifest)
        applied = manifest | {"metadata": manifest["metadata"] | {"namespace": self.name, "annotations": notes}}
        text = json.dumps(applied, sort_keys=True, separators=(",", ":")) + "\n"
        body = with_value(applied, ("metadata", "annotations"), notes | {LAST_APPLIED: text})
        params = {"fieldManager": "kubectl-client-side-apply", "fieldValidation": "Strict"}
        return self.api.call(
            self.api.kube.request("POST", KINDS[manifest["kind"]].resource.path(self.name), body, params)
        )

    def accept(self, words):
        """The request that `kubectl annotate --overwrite` sends, without the cost of starting kubectl."""
        patch = {"metadata": {"annotations": {annotations.ACCEPT: words}}}
        self.api.patch(STATEFUL_SET, self.name, "db", patch, manager="kubectl-annotate")

    def live(self, name="db"):
        return self.api.get(STATEFUL_SET, self.name, name)

    def pending(self, name="db"):
        return json.loads(annotations_of(self.live(name)).get(annotations.PENDING, "null"))

    def journal(self, name="db"):
        return self.api.call(JournalSecret.of(self.api.kube, "kube-unstuck", Ref(STATEFUL_SET, self.name, name)).load())

    def finished(self, name="db"):
        def done():
            live = self.live(name)
            return live and annotations.PENDING not in annotations_of(live) and not self.journal(name)

        try:
            wait_for(done, f"the change of {name} to finish")
        except Exception as error:
            journal = self.journal(name)
            error.add_note("\n".join([*self.events(), f"the journal is at the step {journal and journal.step}"]))
            raise
        return self.live(name)

    def settle(self, name="db"):
        """Wait until no change is under way, and every pod is current and ready."""
        self.finished(name)
        wait_for(
            lambda: is_rolled_out(live := self.live(name)) and live["status"]["replicas"] == live["spec"]["replicas"],
            f"the rollout of {name}",
        )
        return self.live(name)

    def pods(self):
        return {name_of(one): uid_of(one) for one in self.api.select(POD, self.name)}

    def claims(self):
        """One that is being deleted counts as lost."""
        return {name_of(one): uid_of(one) for one in self.api.select(CLAIM, self.name) if not is_deleting(one)}

    def bound(self, claim):
        self.create(claim)
        return wait_for(
            lambda: dig(live := self.get(claim), "status", "phase") == "Bound" and live, "the claim to bind"
        )

    def volume(self, claim):
        return self.api.get(VOLUME, "", claim["spec"]["volumeName"])

    def set_ready(self, pod, ready):
        """A pod that turns ready may be replaced at once. Then this waits for its successor."""
        self.api.patch(
            POD, self.name, pod, {"metadata": {"annotations": {"stand-in/unready": None if ready else "yes"}}}
        )
        wait_for(
            lambda: condition_of(self.api.get(POD, self.name, pod), "Ready").get("status") == str(ready),
            f"{pod}'s readiness",
        )

    def records(self, name=None):
        """From the oldest on."""
        return self.api.call(reading.select(self.api.kube, self.name, lambda one: name in (None, one.spec.object.name)))

    def record(self, phase, name=None):
        """The newest, once it has this phase."""
        return wait_for(
            lambda: next((one for one in self.records(name)[-1:] if one.status.phase == phase), None),
            f"a record in the phase {phase}",
        )

    def events(self):
        found = self.api.call(self.api.kube.select(Query(EVENT, self.name, fields="source=kube-unstuck")))
        return [f"{event['reason']}: {event['message']}" for event in found]

    def event(self, *words, seconds=60):
        return wait_for(
            lambda: next((one for one in self.events() if all(word in one for word in words)), None),
            f"an Event with {words}",
            seconds,
        )

    def _first_page(self, resource):
        async def first_page():
            return await anext(self.api.kube.pages(Query(resource, self.name)))

        return self.api.call(first_page())

    def page_of_pods(self):
        return self._first_page(POD)

    @contextmanager
    def following(self, resource, see, *, catch_up=False):
        """Gives the first page of a list, and has `see` called with each later event until the block ends.

        The API server keeps as few as 100 events, so they cannot all be fetched afterwards. A watch that broke is
        raised at the end of the block. With `catch_up`, the events that are still on their way then are seen too.
        """
        kube, query = self.api.kube, Query(resource, self.name)

        async def watch(seconds):
            nonlocal version
            async for kind, seen in kube.watch(query, version, seconds):
                if kind != "OPEN":
                    version = version_of(seen)
                if kind not in ("OPEN", "BOOKMARK"):
                    see(kind, seen)

        async def follow():
            while True:
                await watch(60)

        async def start():
            return asyncio.create_task(follow())

        async def stop():
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

        page = self._first_page(resource)
        version = page.metadata["resourceVersion"]
        task = self.api.call(start())
        try:
            yield page
        finally:
            self.api.call(stop())
        if catch_up:
            self.api.call(watch(1))

    @contextmanager
    def replaying_pods(self):
        """Gives a list. After the block it holds the pods by name, as they were before it and after each pod event."""
        moments, events = [], []
        with self.following(POD, lambda *event: events.append(event), catch_up=True) as page:
            yield moments
        moments.append({name_of(pod): pod for pod in page.objects()})
        for kind, pod in events:
            moments.append(with_value(moments[-1], (name_of(pod),), None if kind == "DELETED" else pod))

    @contextmanager
    def counting_down_pods(self):
        """Gives a list that then holds how many of the first pods' names were down after each pod event."""
        counts = []
        with self.replaying_pods() as moments:
            yield counts
        counts += [sum(not is_up(pods.get(name)) for name in moments[0]) for pods in moments[1:]]


def is_up(pod):
    return bool(pod) and not is_deleting(pod) and condition_of(pod, "Ready").get("status") == "True"


def assert_whole(space, manifest, claims):
    live = space.finished()
    assert not differences.between(live, manifest) and deletes_claims(live)
    assert claims and claims.items() <= space.claims().items()
    for name in claims:
        assert [owner["uid"] for owner in owners_of(space.api.get(CLAIM, space.name, name))] == [uid_of(live)]


@contextmanager
def repeatedly(action, limit=5000):
    """Run an action in a loop for the length of the block. Gives the list of its results."""
    results, stop = [], threading.Event()

    def loop():
        while not stop.is_set() and len(results) < limit:
            try:
                results.append(action())
            except Exception as error:
                results.append(error)

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield results
    finally:
        stop.set()
        thread.join()
