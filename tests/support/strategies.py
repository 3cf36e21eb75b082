"""Generated StatefulSets, and a stated world to decide on them in."""

from hypothesis import strategies as st

from tests.support.sets import claim, db
from unstuck.changes.deciding.facts import Facts
from unstuck.formats.annotations import Mode
from unstuck.kube.claims import Claim, StorageClasses, requested_size
from unstuck.kube.objects import quantity
from unstuck.kube.statefulset import templates_by_name


def _claim(name):
    return st.builds(
        claim,
        st.just(name),
        st.sampled_from(["1Gi", "1073741824", "2Gi", "512Mi"]),
        st.sampled_from([None, {"chart": "1"}, {"chart": "2", "a/b": ""}]),
        st.sampled_from([None, {"note": "is immutable"}]),
        storageClassName=st.sampled_from([None, "standard", "fixed"]),
        accessModes=st.sampled_from([["ReadWriteOnce"], ["ReadWriteMany"]]),
    )


_PARTS = {
    "claims": st.lists(st.sampled_from(["data", "wal", "logs"]), unique=True).flatmap(
        lambda names: st.tuples(*map(_claim, names))
    ),
    "labels": st.sampled_from([{"app": "db"}, {"app": "other"}, {"name": "db"}, {"app": "db", "chart": "1"}]),
    "expression": st.sampled_from(
        [None, {"key": "tier", "operator": "DoesNotExist"}, {"key": "tier", "operator": "In", "values": ["a"]}]
    ),
    "image": st.sampled_from(["db:1", "db:2"]),
    "env": st.sampled_from([None, {"A": "1"}, {"A": "2", "B": "1"}]),
    "serviceName": st.sampled_from(["db", "db-headless"]),
    "podManagementPolicy": st.sampled_from(["OrderedReady", "Parallel"]),
    "revisionHistoryLimit": st.sampled_from([10, 3]),
    "persistentVolumeClaimRetentionPolicy": st.sampled_from([{"whenDeleted": "Retain"}, {"whenDeleted": "Delete"}]),
}


def _build(claims, expression, **parts):
    built = db(*claims or [None], replicas=0, **parts)
    built["metadata"] |= {"namespace": "shop", "uid": "uid-1"}
    if expression:
        built["spec"]["selector"]["matchExpressions"] = [expression]
        built["spec"]["template"]["metadata"]["labels"] |= {"tier": "a"} if "values" in expression else {}
    return built


@st.composite
def pairs(draw):
    """The second differs from the first in a few parts."""
    parts = draw(st.fixed_dictionaries(_PARTS))
    changed = {
        key: draw(_PARTS[key]) for key in draw(st.lists(st.sampled_from(sorted(_PARTS)), unique=True, max_size=3))
    }
    if parts["claims"] and draw(st.booleans()):
        changed.setdefault("claims", tuple(draw(_claim(one["metadata"]["name"])) for one in parts["claims"]))
    return _build(**parts), _build(**parts | changed)


def world(old, bound=True, **others):
    claims = tuple(
        Claim(
            f"{name}-db-0",
            quantity(requested_size(one)),
            one["spec"].get("storageClassName") or "standard",
            bound,
            bound,
        )
        for name, one in templates_by_name(old).items()
    )
    classes = StorageClasses(frozenset({"standard"}), "standard")
    known = {"namespace_mode": Mode.FIX, "minor": 31, "auditor_leads": True, "create_error": ""}
    known |= {"move_obstacles": (), "lowering_error": ""}
    return Facts(**{"claims": claims, "classes": classes, **known, **others})
