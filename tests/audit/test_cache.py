"""The auditor's memory of the cluster, which is packed for size, against the plainest way to keep the same."""

from dataclasses import dataclass

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from tests.support.objects import LONG_AGO
from unstuck.audit.cache import Record, Store
from unstuck.audit.checks import CHECKS
from unstuck.audit.decoding import decoder_for
from unstuck.audit.evaluation import inputs_of
from unstuck.audit.scopes import NO_NAMESPACE, WHOLE_CLUSTER, OnNode
from unstuck.config.model import Config
from unstuck.formats import annotations
from unstuck.formats.annotations import Mode
from unstuck.kube.topology import CORDON

SCOPES = ("a", "b", NO_NAMESPACE, OnNode("a"))
KEYS = [(namespace, name) for namespace in ("", "a", "b") for name in "xy"]


@dataclass(frozen=True, slots=True)
class Filed(Record):
    under: tuple

    @property
    def scopes(self):
        return self.under


scope_lists = st.lists(st.sampled_from(SCOPES), unique=True, max_size=2).map(tuple)


@given(st.lists(st.tuples(st.sampled_from(KEYS), st.sampled_from("12"), st.none() | scope_lists), max_size=20))
def test_a_store_is_a_mapping_that_can_be_read_by_scope(puts):
    store, plain = Store(), {}
    for key, version, scopes in puts:
        old, new = plain.pop(key, None), None if scopes is None else Filed(*key, "", version, 0, None, Mode.FIX, scopes)
        plain |= {key: new} if new else {}
        assert store.put(key, new) == {scope for one in (old, new) if one and old != new for scope in one.scopes}
        assert (found := store.get(key)) == new and (not new or found.version == version)
    assert sorted(store.known()) == sorted(plain)
    assert store.scopes() == {scope for one in plain.values() for scope in one.scopes}
    for scope in (*SCOPES, WHOLE_CLUSTER, ""):
        expected = [one for one in plain.values() if scope is WHOLE_CLUSTER or scope in one.scopes]
        assert sorted(store.within(scope), key=repr) == sorted(expected, key=repr)


def some(**fields):
    return st.fixed_dictionaries({}, optional={key: st.sampled_from(values) for key, values in fields.items()})


STORED = {"namespace": "shop", "name": "db-0", "uid": "1", "resourceVersion": "1", "creationTimestamp": LONG_AGO}
OWNED = {"ownerReferences": [{"kind": "StatefulSet", "uid": "2", "controller": True}]}
CRASHING = [{"name": "db", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]
pods_and_nodes = st.fixed_dictionaries(
    {
        "metadata": some(
            deletionTimestamp=[LONG_AGO],
            deletionGracePeriodSeconds=[0, 30],
            finalizers=[[annotations.MOVE], ["example.com/hold"]],
            labels=[{"controller-revision-hash": "db-1"}],
            annotations=[{annotations.MODE: "off"}],
        ).map(lambda more: STORED | OWNED | more),
        "spec": some(
            nodeName=["a"],
            schedulingGates=[[{"name": "wait"}]],
            volumes=[[{"persistentVolumeClaim": {"claimName": "data"}}], [{"name": "tmp", "ephemeral": {}}]],
            taints=[[{"key": "node.kubernetes.io/out-of-service"}], [{"key": CORDON, "timeAdded": LONG_AGO}]],
            unschedulable=[True],
            containers=[[{"name": "db"}]],
        ),
        "status": some(
            phase=["Running", "Pending", "Succeeded"],
            conditions=[[{"type": "Ready", "status": status}] for status in ("True", "False")],
            containerStatuses=[CRASHING],
            initContainerStatuses=[CRASHING],
        ),
    }
)
LOCKS = [{"kind": "Lease", "name": "x", "holder": {"kind": "Pod", "from": "spec.holderIdentity"}}]
CONFIG = Config.model_validate({"checks": {"custom-lock": {"locks": LOCKS}}})
NARROW = {source for check in CHECKS for source in inputs_of(check, CONFIG) if source.reads is not None}


@given(pods_and_nodes)
def test_an_input_names_every_field_that_it_reads(raw):
    assert len(NARROW) >= 6
    for source in NARROW:
        decoded = decoder_for([source.reads])(msgspec.json.encode(raw))
        assert "containers" not in decoded.get("spec", {})
        assert source.compact(decoded) == source.compact(raw)


def test_an_input_that_names_no_fields_gets_them_all_also_from_a_shared_request():
    raw = {"metadata": {"name": "a", "managedFields": []}, "spec": {"a": 1, "b": 2}, "status": {"c": 3}}
    encoded = msgspec.json.encode(raw)
    assert decoder_for([("spec.a",), None])(encoded) == raw
    assert decoder_for([("spec.a",), ("spec", "status.d")])(encoded) == raw | {"metadata": {"name": "a"}, "status": {}}
