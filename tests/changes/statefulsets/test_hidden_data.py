"""An added claim needs `leave-data` if the pods would stop seeing data because of it."""

import pytest

from tests.support.sets import claim, db
from tests.support.strategies import world
from unstuck.changes.deciding.decision import Verdict
from unstuck.changes.statefulsets.rules.decide import decide
from unstuck.config.model import Config
from unstuck.formats import annotations

LASTING = {
    "/srv/db": {"hostPath": {"path": "/srv/db"}},
    "filer:/exports/db": {"nfs": {"server": "filer", "path": "/exports/db"}},
    "shared-disk": {"persistentVolumeClaim": {"claimName": "shared-disk"}},
    "iscsi": {"iscsi": {"targetPortal": "san", "iqn": "iqn.2026-01.example:db", "lun": 0}},
    "smb.csi.k8s.io": {"csi": {"driver": "smb.csi.k8s.io"}},
}
PASSING = [
    {},
    {"emptyDir": {}},
    {"configMap": {"name": "settings"}},
    {"ephemeral": {"volumeClaimTemplate": {}}},
    {"csi": {"driver": "secrets-store.csi.k8s.io", "readOnly": True}},
]
# The old volume's name and mount. The claim `data` is mounted at /data.
PLACES = [("data", "/data"), ("data", "/old"), ("old", "/data/"), ("old", "/"), ("old", "/data/pg")]


def adding_a_claim(source, name, path, **more):
    old = db(None, volumes=[{"name": name, **source}], mounts={name: path})
    new = db(annotations={annotations.ACCEPT: "restart-pods"}, **more)
    return decide(old, new, world(old), Config(), 0)


@pytest.mark.parametrize("named", LASTING)
@pytest.mark.parametrize("place", PLACES, ids="@".join)
def test_a_claim_in_the_place_of_lasting_storage_is_refused_and_that_storage_named(named, place):
    decision = adding_a_claim(LASTING[named], *place)
    assert decision.verdict is Verdict.REFUSE and named in decision.message and "leave-data" in decision.message


@pytest.mark.parametrize("source", PASSING)
@pytest.mark.parametrize("place", PLACES, ids="@".join)
def test_a_claim_in_the_place_of_storage_that_goes_with_the_pod_hides_nothing(source, place):
    assert adding_a_claim(source, *place).verdict is Verdict.REWRITE


@pytest.mark.parametrize("path", ["/logs", "/database", "/data/logs"])
def test_lasting_storage_that_stays_in_sight_needs_no_acceptance(path):
    source = LASTING["/srv/db"]
    kept = {"volumes": [{"name": "logs", **source}], "mounts": {"data": "/data", "logs": path}}
    assert adding_a_claim(source, "logs", path, **kept).verdict is Verdict.REWRITE


def test_a_mount_that_passes_from_one_claim_template_to_another_names_the_first():
    old, new = db(), db(claim(), claim("wal"), mounts={"wal": "/data"})
    assert 'hides data of the claim "data"' in decide(old, new, world(old), Config(), 0).message
