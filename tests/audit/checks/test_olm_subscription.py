"""The check `olm-subscription`."""

import pytest

from tests.audit.checks.expectations import findings, run_remedy, the_finding
from tests.support.caches import findings_of
from tests.support.objects import LONG_AGO, obj
from unstuck.audit.checks.olm_subscription import CHECK
from unstuck.config.settings import DAY
from unstuck.kube.objects import format_time, parse_time
from unstuck.kube.resources import OLM_CSV, OLM_SUBSCRIPTION, Resource

PLAN = Resource(OLM_CSV.api_version, "InstallPlan", "installplans")
CRDS = (OLM_SUBSCRIPTION, OLM_CSV, PLAN)
NOW = parse_time(LONG_AGO) + DAY
JUST_NOW = format_time(NOW - 60)
NO_CHANNEL = "no operators found in channel beta of package db in the catalog referenced by subscription db"
ORPHAN = "clusterserviceversion db.v1 exists and is not referenced by a subscription, subscription db exists"
UNMET = [{"group": "", "version": "v1", "kind": "ServiceAccount", "name": "db", "status": "NotPresent", "message": ""}]


def true(kind, reason="", message="", **more):
    return {"type": kind, "status": "True", "reason": reason, "message": message, **more}


def subscription(*conditions, name="db", state="AtLatestKnown", installed="v2", **more):
    status = {
        "state": state,
        "currentCSV": f"{name}.v2",
        "installedCSV": f"{name}.{installed}",
        "installPlanRef": {"name": "install-a"},
        "lastUpdated": LONG_AGO,
        "conditions": list(conditions),
    }
    spec = {"name": name, "source": "community", "sourceNamespace": "olm"}
    return obj(OLM_SUBSCRIPTION.api_version, OLM_SUBSCRIPTION.kind, name, spec=spec, status=status | more)


def upgrading(*conditions):
    return subscription(*conditions, state="UpgradePending", installed="v1")


def new(*conditions, created=LONG_AGO):
    metadata = {"name": "db", "creationTimestamp": created}
    return subscription() | {"metadata": metadata, "status": {"conditions": list(conditions)}}


def version(phase, name="db.v2", since=LONG_AGO, labels=None, **status):
    spec = {"displayName": "DB", "install": {"strategy": "deployment"}}
    status |= {"phase": phase, "lastTransitionTime": since}
    return obj(OLM_CSV.api_version, OLM_CSV.kind, name, labels, spec=spec, status=status)


def history(*phases, since=LONG_AGO):
    return [{"phase": phase, "lastTransitionTime": since} for phase in phases]


def due(*objects):
    return [one for one in findings_of(CHECK, *objects, now=NOW, after="0s") if one.is_due(one.since, 0, NOW)]


REPLACED = version("Replacing", "db.v1", message="being replaced by csv: db.v2")
PLAN_FAILED = true("InstallPlanFailed", "InstallComponentFailed", "risk of data loss updating a CRD")


@pytest.mark.parametrize(
    ("objects", "reason", "says"),
    [
        ([new(true("ResolutionFailed", message=NO_CHANNEL))], "resolution-failed", "-n olm describe catalogsources"),
        ([new(true("ResolutionFailed", message=ORPHAN))], "resolution-failed", "operators.coreos.com db.v1"),
        ([subscription(true("BundleUnpackFailed", message="DeadlineExceeded"))], "unpack-failed", "-n olm get jobs"),
        ([upgrading(PLAN_FAILED)], "install-plan-failed", "delete installplans.operators.coreos.com install-a"),
        ([subscription(PLAN_FAILED), version("Pending")], "install-plan-failed", "subscribe again"),
        ([upgrading(true("InstallPlanPending", "Installing", "no group"))], "install-plan-pending", "no group"),
        ([subscription(), version("Failed", since=JUST_NOW, message="timeout")], "version-not-ready", "timeout"),
        ([subscription(), REPLACED, version("Pending")], "version-not-ready", "db.v1 is Replacing"),
        ([subscription(), REPLACED, version("Succeeded")], "version-not-ready", "db.v1 is Replacing"),
        (
            [subscription(), version("Pending", reason="RequirementsNotMet", requirementStatus=UNMET)],
            "version-not-ready",
            "for want of ServiceAccount db",
        ),
        ([subscription(state="UpgradePending")], "version-missing", '"db.v2" is gone'),
        ([new()], "not-resolved", "exactly one OperatorGroup"),
    ],
)
def test_it_is_reported_with_its_cause(objects, reason, says):
    (found,) = due(*objects)
    assert (found.target.name, found.reason) == ("db", reason)
    assert says in found.evidence + found.remedy


@pytest.mark.parametrize(
    ("message", "blamed", "says"),
    [
        (NO_CHANNEL, ["db"], "it is named as a cause, and these cannot install or upgrade either: db-ui"),
        ("subscription db-ui exists", ["db-ui"], "either: db"),
        ("failed to list bundles: connection refused", ["db", "db-ui"], "names no Subscription as the cause"),
    ],
)
def test_a_failed_resolution_is_reported_on_the_subscription_that_it_names(message, blamed, says):
    found = due(*(subscription(true("ResolutionFailed", message=message), name=name) for name in ("db", "db-ui")))
    assert [one.target.name for one in found] == blamed
    assert all(says in one.evidence for one in found)


@pytest.mark.parametrize(
    ("phases", "since"),
    [
        (history("Pending", "Installing", "Failed") + history("Pending", since=JUST_NOW), parse_time(LONG_AGO)),
        (history("Pending", "Succeeded") + history("Failed", "Pending", since=JUST_NOW), parse_time(JUST_NOW)),
        (history(*["Failed", "Pending"] * 10, since=JUST_NOW), None),
    ],
)
def test_retries_do_not_start_the_clock_again(phases, since):
    (found,) = findings_of(CHECK, subscription(), version("Pending", since=JUST_NOW, conditions=phases))
    assert found.since == since


@pytest.mark.parametrize(
    "objects",
    [
        [subscription(), version("Succeeded"), version("Failed", "another.v1")],
        [subscription(true("ResolutionFailed") | {"status": "False"}, true("CatalogSourcesUnhealthy"))],
        [upgrading(true("InstallPlanPending", "RequiresApproval", lastTransitionTime=LONG_AGO))],
        [upgrading(true("InstallPlanPending", "Installing", lastTransitionTime=JUST_NOW))],
        [subscription(), REPLACED, version("Installing", since=JUST_NOW)],
        [subscription(PLAN_FAILED), version("Succeeded")],
        [new(true("BundleUnpacking"))],
        [new(created=JUST_NOW)],
    ],
)
def test_one_that_works_or_is_under_way_or_waits_for_approval_is_left_alone(objects):
    assert not due(*objects)


@pytest.mark.parametrize("junk", [None, 7, "x\n", [1], {"a": []}])
def test_malformed_fields_do_not_stop_it(junk):
    odd = subscription(true("InstallPlanFailed", junk, junk, lastTransitionTime=junk), state=junk, installPlanRef=junk)
    versions = version(junk, since=junk, conditions=junk, requirementStatus=junk), version("", "b") | {"status": junk}
    assert due(odd, subscription(name="b") | {"spec": junk, "status": junk}, *versions)


def test_a_version_that_stays_pending_is_reported_and_a_copy_of_one_is_not(space, stage):
    stage(subscription(), space.name)
    stage(version("Pending", labels={"olm.copiedFrom": "operators"}), space.name)
    assert not findings(space, CHECK.id)
    space.api.patch(OLM_CSV, space.name, "db.v2", {"metadata": {"labels": None}})
    assert "db.v2" in run_remedy(space, the_finding(space, CHECK.id, "db", "version-not-ready", "is Pending"))


def test_the_command_for_a_failed_plan_deletes_it(space, stage):
    spec = {"approval": "Automatic", "approved": True, "clusterServiceVersionNames": ["db.v2"]}
    plan = stage(obj(PLAN.api_version, PLAN.kind, "install-a", spec=spec), space.name)
    stage(upgrading(PLAN_FAILED), space.name)
    run_remedy(space, the_finding(space, CHECK.id, "db", "install-plan-failed", "risk of data loss"))
    assert not space.get(plan)
