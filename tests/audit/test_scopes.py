"""Checks about a namespace, a Node and the cluster: where the loop runs them again, and which modes hold there."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace

import pytest

from auditor.loop import Loop
from tests.support.extra_checks import doomed_pod, spare_class
from tests.support.objects import LONG_AGO, kured, obj, pvc
from unstuck.audit import evaluation
from unstuck.audit.cache import Cache
from unstuck.audit.checks import kured_lock, released_volume
from unstuck.audit.scopes import NO_NAMESPACE, WHOLE_CLUSTER, OnNode
from unstuck.config.model import Checks, Config, section_for
from unstuck.formats import annotations
from unstuck.kube.objects import name_of, namespace_of, union

EXTRA = (doomed_pod.CHECK, spare_class.CHECK)
CHECKS = (*EXTRA, kured_lock.CHECK, released_volume.CHECK)
EXTRA_SETTINGS = {
    "doomed-pod": {"mode": "fix"},
    "spare-class": {"mode": "fix", "spareClasses": [{"namePrefix": "old"}]},
}


class ConfigWithExtraChecks(Config):
    checks: section_for(EXTRA, Checks)


def node(name, cordoned=True, **meta):
    return obj("v1", "Node", name, spec={"unschedulable": cordoned}, **meta)


def doomed(name, on, **meta):
    return obj("v1", "Pod", name, {"doomed": ""}, metadata={"namespace": "shop"}, spec={"nodeName": on}, **meta)


def inside(namespace, raw):
    return union(raw, {"metadata": {"namespace": namespace}})


def mode(word):
    return {annotations.MODE: word}


class Staged:
    """A cache that is filled by hand, and the loop's record of where it ran each check."""

    def __init__(self, *objects, config=None):
        self.config = ConfigWithExtraChecks.model_validate(union({"checks": EXTRA_SETTINGS}, config or {}))
        self.cache = Cache(source for check in CHECKS for source in evaluation.inputs_of(check, self.config))
        for store in self.cache.stores.values():
            store.problem = None
        for raw in objects:
            self.put(raw)

    def put(self, raw):
        raw = union({"metadata": {"uid": name_of(raw), "resourceVersion": "1", "creationTimestamp": LONG_AGO}}, raw)
        return [
            (source, store.put((namespace_of(raw), name_of(raw)), source.compact(raw)))
            for source, store in self.cache.stores.items()
            if source.resource.kind == raw["kind"]
        ]

    def findings(self, check):
        scopes = evaluation.scopes_of(check, self.cache, self.config)
        return [one for scope in scopes for one in evaluation.run(check, self.cache, scope, self.config, 0)[0]]

    def runs_after(self, raw):
        runs = set()

        def recording(check):
            return replace(check, find=lambda view, *_: runs.add((check.id, view.scope)) or ())

        async def one_round():
            # The checks find nothing here, so the loop never uses the cluster.
            loop = Loop(SimpleNamespace(kube=None), self.config, list(map(recording, CHECKS)), self.cache, print)
            task = asyncio.create_task(loop.run())
            for source, scopes in self.put(raw):
                loop.changed(source, scopes)
            async with asyncio.timeout(30):
                while not runs:
                    await asyncio.sleep(0.01)
            # Within a round the loop only yields between two runs, so this lets it finish.
            for _ in range(100):
                await asyncio.sleep(0)
            task.cancel()

        asyncio.run(one_round())
        return runs


OLD_CLASS = obj("storage.k8s.io/v1", "StorageClass", "old-disks")
LOCKS = [inside(namespace, kured({"nodeID": "a"})) for namespace in ("shop", "bank")]
TWO_NODES = [node("a"), node("b"), doomed("on-a", "a"), doomed("on-b", "b"), OLD_CLASS, *LOCKS]


@pytest.mark.parametrize(
    ("change", "runs"),
    [
        (node("a", cordoned=False), {("doomed-pod", OnNode("a"))}),
        (doomed("also-on-b", "b"), {("doomed-pod", OnNode("b"))}),
        (inside("shop", kured({"nodeID": "b"})), {("kured-lock", "shop")}),
        (inside("bank", pvc()), {("spare-class", WHOLE_CLUSTER), ("released-volume", "bank")}),
        (node("c"), {("doomed-pod", OnNode("c")), ("kured-lock", "shop"), ("kured-lock", "bank")}),
    ],
    ids=["one-node", "a-pod-on-one-node", "one-namespace", "anywhere-in-the-cluster", "a-node-that-any-lock-may-name"],
)
def test_a_change_runs_checks_again_only_where_it_can_matter(change, runs):
    assert Staged(*TWO_NODES).runs_after(change) == runs


@pytest.mark.parametrize(
    ("objects", "config", "expected"),
    [
        ([], {}, ["fix"]),
        ([node("a", annotations=mode("report"))], {}, ["report"]),
        ([node("a", annotations=mode("off"))], {}, []),
        ([node("b", annotations=mode("off"))], {}, ["fix"]),
        ([doomed("web", "a", annotations=mode("report"))], {}, ["report"]),
        ([obj("v1", "Namespace", "shop", annotations=mode("report"))], {}, ["report"]),
        ([], {"excludeNamespaces": ["shop"]}, []),
        ([], {"checks": {"doomed-pod": {"namespaces": ["bank"]}}}, ["report"]),
        ([], {"checks": {"doomed-pod": {"namespaces": ["shop"]}}}, ["fix"]),
        ([], {"mode": "report"}, ["report"]),
    ],
)
def test_the_node_the_object_and_its_namespace_each_lower_the_mode_of_a_node_check(objects, config, expected):
    staged = Staged(node("a"), doomed("web", "a"), *objects, config=config)
    assert [one.mode for one in staged.findings(doomed_pod.CHECK)] == expected


@pytest.mark.parametrize(
    ("config", "expected"),
    [({"excludeNamespaces": ["shop"]}, ["fix"]), ({"checks": {"spare-class": {"namespaces": ["shop-*"]}}}, ["report"])],
)
def test_an_object_in_no_namespace_is_fixed_unless_fixes_are_kept_to_some_namespaces(config, expected):
    assert [one.mode for one in Staged(OLD_CLASS, config=config).findings(spare_class.CHECK)] == expected


def test_a_node_check_finds_nothing_while_an_object_that_it_depends_on_is_unreadable():
    staged = Staged(node("a"), doomed("web", "a"))
    store = staged.cache[doomed_pod.CORDONED]
    assert WHOLE_CLUSTER in store.put_unreadable(("", "b")) and not staged.findings(doomed_pod.CHECK)
    assert WHOLE_CLUSTER in store.put(("", "b"), None) and staged.findings(doomed_pod.CHECK)


def test_a_volume_is_reported_once_whether_or_not_it_had_a_claim():
    def failed(name, **spec):
        return obj("v1", "PersistentVolume", name, spec=spec, status={"phase": "Failed"})

    staged = Staged(failed("unclaimed"), failed("claimed", claimRef={"namespace": "shop", "name": "data"}))
    found = [(one.target.name, one.scope, one.namespace) for one in staged.findings(released_volume.CHECK)]
    assert sorted(found) == [("claimed", "shop", "shop"), ("unclaimed", NO_NAMESPACE, "")]
