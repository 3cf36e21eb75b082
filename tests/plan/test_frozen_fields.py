"""The table of frozen fields against the real API server: `plan` must refuse an update exactly if the server does.

All cases are created, planned and applied together, since one `plan` and one `kubectl apply` can take them all.
"""

import asyncio
import json
import re

import pytest

from tests.support import cli
from tests.support.clients import CLIENTS, Helm
from tests.support.frozen_cases import CASES, NULL_CASES, SECRET, Case, claim, make, named, notes, patched, size
from tests.support.server_version import MINOR
from tests.support.sets import db
from unstuck.demo.cluster.processes import wait_for
from unstuck.frozen.table import KINDS
from unstuck.kube.client import unless
from unstuck.kube.objects import condition_of, dig, name_of, union, with_value
from unstuck.kube.resources import STATEFUL_SET
from unstuck.plan.manifests import ref_to

pytestmark = pytest.mark.oldest
PLAIN = {"objects": []}  # so that Kubernetes alone answers for claims, Jobs and Services
SERVED = [case for case in CASES if case.since <= MINOR]


def listed(objects):
    return {"apiVersion": "v1", "kind": "List", "items": list(objects)}


def path_of(obj):
    ref = ref_to(obj)
    return ref.resource.path(ref.namespace, ref.name)


class Batch:
    def __init__(self, space):
        self.space, self.kube, self.made = space, space.api.kube, []

    def each(self, action, items):
        async def run():
            turn = asyncio.Semaphore(8)

            async def one(item):
                async with turn:
                    return await action(item)

            return await asyncio.gather(*map(one, items))

        return self.space.api.call(run())

    def manifests(self, cases):
        def of(case):
            namespaced = KINDS[case.old["kind"]].resource.namespaced
            return case.manifests("", self.space.name) if namespaced else case.manifests(f"{self.space.name}-")

        olds, news = zip(*map(of, cases), strict=True)
        self.made += olds
        return olds, news

    async def apply(self, obj, **params):
        """Server-side apply. Gives the server's objection, if it has one."""
        headers = {
            "Authorization": await self.kube.credentials.authorization(),
            "Content-Type": "application/apply-patch+yaml",
        }
        url, params = self.kube.credentials.server + path_of(obj), {"fieldManager": "test", "force": "true", **params}
        async with self.kube.session.patch(url, params=params, headers=headers, data=json.dumps(obj)) as response:
            body = await response.json()
            assert response.status in (200, 201, 403, 422), body
            return "" if response.ok else body["message"]

    def read(self, objects):
        return self.each(lambda obj: self.kube.get(ref_to(obj)), objects)

    def settle(self, olds):
        def is_settled(live):
            if live["kind"] == "CustomResourceDefinition":
                return condition_of(live, "Established").get("status") == "True"
            binds = dig(live, "spec", "storageClassName") in ("standard", "fixed")
            return not binds or dig(live, "status", "phase") == "Bound"

        waiting = list(olds)

        def settled():
            waiting[:] = [one for one in self.read(waiting) if not is_settled(one)]
            return not waiting

        wait_for(settled, "claims to bind and CRDs to be established", 30)

    def interfere(self, cases, olds):
        for case, old in zip(cases, olds, strict=True):
            ref = ref_to(old)
            if case.meanwhile:
                self.space.api.patch(ref.resource, ref.namespace, ref.name, case.meanwhile)
            if case.status:
                self.space.api.patch(ref.resource, ref.namespace, ref.name, {"status": case.status}, "status")

    def plan(self, news, **more):
        return self.space.unstuck("plan", "-f", "-", "-o", "json", stdin=json.dumps(listed(news)), config=PLAIN, **more)

    def plan_from(self, olds, news):
        (path := self.space.folder / "old.json").write_text(json.dumps(listed(olds)))
        (config := self.space.folder / "plain.json").write_text(json.dumps(PLAIN))
        return cli.unstuck(
            "plan", "-f", "-", "--from", path, "-o", "json", "--config", config, stdin=json.dumps(listed(news))
        )

    async def delete(self, obj):
        with unless(404):
            await self.kube.delete(ref_to(obj), propagationPolicy="Background")


@pytest.fixture
def batch(space, plant):
    plant.run(PLAIN, auditor=False)
    batch = Batch(space)
    yield batch
    batch.each(batch.delete, batch.made)


def disagreements(cases, news, done, skip=lambda case: False):
    found, others = named(done), json.loads(done.stdout)["others"]
    changes = {one["name"]: one["changes"][0]["change"] for one in others}
    assert all(changes.get(case.name, case.change) == case.change for case in cases if case.change)
    assert done.exit_code == 1 and "password" not in done.stdout
    answers = ((case, found.get(name_of(new), [])) for case, new in zip(cases, news, strict=True))
    return {case.name: fields for case, fields in answers if fields != case.refused.split() and not skip(case)}


def assert_plan_agrees(batch, cases, olds, news):
    exported = batch.read(olds)
    bare = [with_value(one, ("metadata", "managedFields"), None) for one in exported]

    # Offline, plan knows no StorageClass that is not in the files.
    def unknown(case):
        return case.name == "fixed-claim-grows"

    wrong = {
        "live": disagreements(cases, news, batch.plan(news)),
        "from the manifest": disagreements(cases, news, batch.plan_from(olds, news), lambda case: case.only_live),
        "from an export": disagreements(cases, news, batch.plan_from(exported, news), unknown),
        "from an export without managedFields": disagreements(
            cases, news, batch.plan_from(bare, news), lambda case: unknown(case) or case.needs_record
        ),
    }
    assert not any(wrong.values()), json.dumps(wrong)


def test_every_row_of_the_table_has_a_case_that_is_refused():
    def rows_of(case):
        rows = KINDS[case.old["kind"]].fields
        inside = [row for row in rows if f"{case.refused}.".startswith((f"{row.field}.", f"{row.field}["))]
        nearest = [row for row in inside if len(row.field) == max(len(one.field) for one in inside)]
        return [row for row in nearest if len(nearest) == 1 or row.change == case.change]

    covered = {(case.old["kind"], row.change, row.field) for case in CASES if case.refused for row in rows_of(case)}
    assert covered == {(name, row.change, row.field) for name, kind in KINDS.items() for row in kind.fields}


def test_plan_agrees_with_server_side_apply(batch):
    olds, news = batch.manifests(SERVED)
    # The stand-in's volumes have no attributes class, so a claim must bind before it is given one.
    plain = [with_value(old, ("spec", "volumeAttributesClassName"), None) for old in olds]
    assert not any(batch.each(batch.apply, plain))
    batch.settle(olds)
    assert not any(batch.each(batch.apply, [old for old in olds if old not in plain]))
    batch.interfere(SERVED, olds)
    answers = batch.each(lambda new: batch.apply(new, dryRun="All"), news)
    wrong = {case.name: said for case, said in zip(SERVED, answers, strict=True) if bool(said) != bool(case.refused)}
    assert not wrong, json.dumps(wrong)
    assert_plan_agrees(batch, SERVED, olds, news)


def test_plan_agrees_with_client_side_apply(batch):
    cases = [case for case in SERVED if case.kubectl]
    olds, news = batch.manifests(cases)
    batch.space.apply(listed(olds))
    batch.settle(olds)
    batch.interfere(cases, olds)
    assert_plan_agrees(batch, cases, olds, news)
    done = batch.space.apply(listed(news), "--output=name", check=False)
    passed = {line.partition("/")[2] for line in done.stdout.split()}
    assert passed == {name_of(new) for case, new in zip(cases, news, strict=True) if not case.refused}, done.stderr


def test_what_helm_3_created_shows_what_its_manifest_stated(batch):
    """Helm 3 creates and patches as kubectl does, but keeps the manifest out of the object."""
    cases = [case for case in SERVED if case.kubectl]
    olds, news = batch.manifests(cases)
    batch.each(
        lambda old: batch.kube.request("POST", path_of(old).rpartition("/")[0], old, {"fieldManager": "helm"}), olds
    )
    batch.settle(olds)
    batch.interfere(cases, olds)
    assert not disagreements(cases, news, batch.plan(news))


@pytest.mark.parametrize(("program", "flags"), [("helm3", ()), ("helm", ("--force-conflicts",))])
def test_plan_agrees_with_helm_on_nulls(batch, program, flags):
    """Helm 3 patches, and Helm 4 applies on the server."""
    helm, (olds, news) = Helm(batch.space, program), batch.manifests(NULL_CASES)
    helm.deploy(listed(olds), "--no-hooks")
    batch.settle(olds)
    by_plan = set(named(batch.plan(news)))
    said = helm.deploy(listed(news), "--no-hooks", *flags, check=False).stderr
    assert by_plan == set(re.findall(r'"([\w-]+)" is invalid', said)) > {"class-stays-null", "class-becomes-null"}


@pytest.mark.parametrize("client", ["apply", "server-side", "helm3"])
def test_pods_are_said_to_restart_if_their_template_loses_a_field_and_not_for_what_others_added(space, client):
    def with_variables(*names):
        manifest = db(None, replicas=0, env=dict.fromkeys(names, "1"))
        return union(manifest, {"spec": {"template": {"spec": {"volumes": [scratch], "serviceAccountName": "a"}}}})

    def restarts(manifest):
        done = space.unstuck("plan", "-f-", "-n", space.name, "-o", "json", stdin=json.dumps(manifest))
        return json.loads(done.stdout)["statefulsets"][0]["restartsPods"]

    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim()["spec"]}}}
    CLIENTS[client](space).deploy(with_variables("A"))
    space.api.patch(STATEFUL_SET, space.name, "db", notes(restartedAt="now"), manager="kubectl-rollout")
    assert (restarts(with_variables("A")), restarts(with_variables())) == (False, True)


def test_get_is_enough_and_a_kind_that_may_not_be_read_is_a_warning(batch):
    cases = [
        Case("grows", claim(), size("3Gi")),
        Case("shrinks", claim(), size("1Gi")),
        Case("hidden", SECRET, {"type": "example.com/token"}),
    ]
    olds, news = batch.manifests(cases)
    batch.each(batch.apply, olds)
    batch.settle(olds)
    unserved = patched(make("CSIDriver"), {"apiVersion": "storage.k8s.io/v1beta1", "metadata": {"name": "a"}})
    nothing = json.loads(batch.plan([unserved]).stdout)
    assert nothing["statefulsets"] == nothing["others"] == nothing["warnings"] == []

    kubeconfig = batch.space.user("reader", ("", "persistentvolumeclaims", "get"))
    done = wait_for(lambda: (done := batch.plan(news, kubeconfig=kubeconfig)).exit_code and done, "the role to apply")
    assert done.exit_code == 1 and list(named(done)) == ["shrinks"]
    secrets, classes = json.loads(done.stdout)["warnings"]
    assert "Secret hidden is not checked" in secrets and 'StorageClass "standard"' in classes
