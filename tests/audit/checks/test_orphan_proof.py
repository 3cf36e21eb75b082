"""What counts as proof that a StatefulSet made a PVC, and that nothing will come back for it."""

import pytest

from tests.support.caches import findings_of
from tests.support.objects import pod, pvc
from unstuck.audit.checks import orphaned_claim, unused_claim

CONTROLLER, KUBECTL = "kube-controller-manager", "kubectl-create"
DB, OTHER = {"app": "db"}, {"team": "data"}


def claim(name, labels, manager="restore", **metadata):
    fields = [{"manager": manager, "fieldsV1": {"f:spec": {"f:accessModes": {}}}}]
    # The volume controller writes to every PVC, under the same name as the StatefulSet controller.
    fields += [{"manager": CONTROLLER, "fieldsV1": {"f:spec": {"f:volumeName": {}}}}]
    return pvc(name, labels=labels, metadata={"managedFields": fields, **metadata}, status={"phase": "Pending"})


PROVEN = {
    "made-by-the-controller": [claim("data-db-2024", OTHER, CONTROLLER)],
    "label-is-the-set": [claim("data-db-3", DB)],
    "label-is-the-chart": [claim("data-shop-postgresql-2", {"app.kubernetes.io/name": "postgresql"})],
    "labels-of-juju": [claim("disk-2ee3af8e-katib-db-1", {"app.juju.is/name": "katib-db"})],
    "first-replica": [claim("data-db-0", {}), claim("data-db-1", {})],
    "numbered-from-0": [claim("data-db-2", {}), claim("data-db-1", {}), claim("data-db-0", {})],
    "made-for-a-set-by-hand": [claim("data-db-0", DB, KUBECTL)],
    "sibling-under-a-backup-job": [claim("data-db-1", DB), claim("data-db-0", DB), pod("backup", "data-db-0")],
}
UNPROVEN = {
    "year": [claim("pg-backup-2024", {})],
    "year-with-a-label": [claim("pg-backup-2024", {"app": "backup"})],
    "years": [claim("pg-backup-2024", {}), claim("pg-backup-2023", {})],
    "date": [claim("dump-db-2024-12-31", DB)],
    "serial-number": [claim("cache-db-417", DB)],
    "zero-before-the-number": [claim("data-db-00", DB)],
    "lone-name-that-ends-in-0": [claim("data-scratch-0", OTHER)],
    "gap-in-the-numbers": [claim("data-db-2", {}), claim("data-db-0", {})],
    "siblings-of-another-set": [claim("data-db-1", {}), claim("data-web-0", {})],
    "label-of-something-else": [claim("scratch-alice-7", OTHER)],
    "label-is-the-template": [claim("data-db-3", {"role": "data"})],
    "controller-and-no-label": [claim("data-db-3", {}, CONTROLLER)],
    "by-hand": [claim("data-db-3", DB, KUBECTL)],
    "by-hand-and-first": [claim("build-cache-0", {}, KUBECTL)],
    "by-terraform": [claim("home-alice-0", OTHER, "HashiCorp")],
    "label-of-an-operator": [claim("data-db-0", DB | {"clickhouse.altinity.com/chi": "db"}, CONTROLLER)],
    "domain-that-only-ends-alike": [claim("data-db-0", {"notkubernetes.io/app": "db"}, CONTROLLER)],
    "finalizer": [claim("data-db-0", DB, CONTROLLER, finalizers=["example.com/keep"])],
    "set-of-an-unknown-kind": [claim("data-db-1", DB, CONTROLLER), claim("data-db-0", DB), pod("db-0", "data-db-0")],
}


@pytest.mark.parametrize("case", PROVEN | UNPROVEN)
def test_only_a_claim_with_proof_is_fixed_unasked(case):
    target, *others = (PROVEN | UNPROVEN)[case]
    found = findings_of(orphaned_claim.CHECK, target, *others, mode="fix")
    (finding,) = (one for one in found if one.target.name == target["metadata"]["name"])
    assert (finding.will_fix, finding.reason) == ((True, "never-bound") if case in PROVEN else (False, "unproven"))


@pytest.mark.parametrize(
    "key", ["com.coder.resource", "coder.workspace_id", "controller.devfile.io/devworkspace_id", "notebook-name"]
)
def test_the_claim_of_a_dormant_workspace_is_no_orphan(key):
    home = claim("coder-alice-dev-0", {key: "dev"}, CONTROLLER)
    assert not findings_of(orphaned_claim.CHECK, home)
    assert [one.fix for one in findings_of(unused_claim.CHECK, home)] == [None]


def test_a_claim_that_argo_cd_deploys_and_tracks_by_a_label_is_in_use():
    deployed = claim("data-db-0", {"app.kubernetes.io/instance": "db"}, "argocd-controller")
    assert not findings_of(orphaned_claim.CHECK, deployed) + findings_of(unused_claim.CHECK, deployed)
