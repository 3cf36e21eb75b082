"""The check `velero-backup`."""

import pytest

from tests.audit.checks.expectations import findings, run_remedy, the_finding
from tests.support.caches import findings_of
from tests.support.objects import LONG_AGO, obj, pod_spec
from unstuck.audit.checks.velero_backup import CHECK
from unstuck.config.settings import DAY, HOUR
from unstuck.kube.client import unless
from unstuck.kube.objects import format_time, name_of, parse_time, uid_of, with_value
from unstuck.kube.resources import (
    DATA_DOWNLOAD,
    DATA_UPLOAD,
    POD_VOLUME_BACKUP,
    POD_VOLUME_RESTORE,
    VELERO_BACKUP,
    VELERO_RESTORE,
)

CRDS = (VELERO_BACKUP, POD_VOLUME_BACKUP)
NOW = parse_time(LONG_AGO) + DAY
WAITING = "WaitingForPluginOperations"


def run(phase="InProgress", name="nightly", kind=VELERO_BACKUP, spec=None, started=LONG_AGO, **more):
    status = {"phase": phase} | ({} if phase in ("New", "Queued", "ReadyToStart") else {"startTimestamp": started})
    return obj(kind.api_version, kind.kind, name, spec=spec or {}, status=status, **more)


def wrote(field, ago=60):
    return {"managedFields": [{"time": format_time(NOW - ago), "fieldsV1": {"f:status": {field: {}}}}]}


def transfer(kind=POD_VOLUME_BACKUP, of="nightly", phase="InProgress", **more):
    labels = {"velero.io/restore-uid" if kind in (POD_VOLUME_RESTORE, DATA_DOWNLOAD) else "velero.io/backup-uid": of}
    spec = {"node": "node-a", "pod": {}, "volume": "data", "backupStorageLocation": "default", "repoIdentifier": ""}
    return obj(kind.api_version, kind.kind, "files", labels, spec=spec, status={"phase": phase}, **more)


def due(*objects):
    return [one for one in findings_of(CHECK, *objects, now=NOW, after="0s") if one.is_due(one.since, 0, NOW)]


@pytest.mark.parametrize(
    ("objects", "reason", "says"),
    [
        ([run(), run("Queued", "next")], "in-progress", "behind it: next"),
        ([run(), run("New", "next"), run(name="b", started=format_time(NOW))], "in-progress", "behind it or another"),
        ([run(labels={"velero.io/schedule-name": "daily"})], "in-progress", 'Schedule "daily" makes no backup'),
        ([run(kind=VELERO_RESTORE), run("New", "next", VELERO_RESTORE)], "in-progress", "behind it: next"),
        ([run(metadata=wrote("f:progress", 5 * HOUR))], "in-progress", "no progress since 2020-01-01T19:00:00Z"),
        ([run(metadata=wrote("f:expiration"))], "in-progress", "fails every Backup and Restore that is InProgress"),
        ([run(), transfer(phase="New")], "in-progress", "PodVolumeBackup files (New on node-a)"),
        ([run(), transfer(of="another", metadata=wrote("f:progress"))], "in-progress", "timeout of 4h"),
        ([run(WAITING, spec={"itemOperationTimeout": "1h0m0s"})], "plugin-operations", "timeout of 1h"),
        ([run(WAITING + "PartiallyFailed")], "plugin-operations", "get backupstoragelocations.velero.io"),
        ([run("FinalizingPartiallyFailed")], "finalizing", "storage location"),
        ([run("Finalizing", kind=VELERO_RESTORE)], "finalizing", "exec hooks"),
        ([run("New"), run("New", "other")], "not-started", "behind it: other"),
        ([run("Queued")], "not-started", "get pods"),
        ([run("Queued", "a"), run("ReadyToStart")], "not-started", "annotate"),
    ],
)
def test_one_that_stands_still_is_reported_with_what_waits_for_it(objects, reason, says):
    (found,) = due(*objects)
    assert (found.target.name, found.reason) == ("nightly", reason)
    assert says in found.evidence + found.remedy


@pytest.mark.parametrize("holder", [run(WAITING), run("Finalizing"), run(kind=VELERO_RESTORE)])
def test_a_backup_waits_only_behind_a_backup_that_is_in_progress(holder):
    found = {one.target.name: one for one in due(holder, run("New", "next"))}
    assert "next" not in found["nightly"].evidence and found["next"].reason == "not-started"


@pytest.mark.parametrize(
    "objects",
    [
        *([run(phase)] for phase in ("Completed", "PartiallyFailed", "Failed", "FailedValidation", "Deleting")),
        [run(started=format_time(NOW - 3 * HOUR)), run("Queued", "next")],
        [run(WAITING, spec={"itemOperationTimeout": "48h0m0s"})],
        [run(spec={"csiSnapshotTimeout": "25h"})],
        [run(annotations={"velero.io/pod-volume-timeout": "30h"})],
        [run(spec={"hooks": {"resources": [{"pre": [{"exec": {"timeout": "25h"}}]}]}})],
        [run(metadata=wrote("f:progress"))],
        [run(WAITING, metadata=wrote("f:backupItemOperationsCompleted"))],
        *([run(), transfer(kind, metadata=wrote("f:progress"))] for kind in (POD_VOLUME_BACKUP, DATA_UPLOAD)),
        *(
            [run(kind=VELERO_RESTORE), transfer(kind, metadata=wrote("f:progress"))]
            for kind in (POD_VOLUME_RESTORE, DATA_DOWNLOAD)
        ),
        [run("New", metadata={"creationTimestamp": format_time(NOW - 60)})],
    ],
)
def test_one_that_has_ended_or_moves_or_has_time_left_is_left_alone(objects):
    assert not due(*objects)


def test_the_auditor_looks_on_afresh_when_a_long_transfer_ends():
    (during,), (then,) = findings_of(CHECK, run(), transfer(metadata=wrote("f:progress"))), findings_of(CHECK, run())
    assert then.watched and then.key != during.key


@pytest.mark.parametrize("junk", [None, 7, "x\n", [1], {"a": []}, "9" * 400 + "h", "0001-01-01T00:00:00+23:00"])
def test_malformed_fields_do_not_stop_it(junk):
    spec = dict.fromkeys(("hooks", "itemOperationTimeout", "csiSnapshotTimeout"), junk)
    odd = run(name="b") | {"spec": junk, "status": junk}
    assert due(run(spec=spec, started=junk), odd, transfer() | {"spec": junk, "status": junk})


@pytest.fixture
def put(space, stage):
    def create(one, kind=VELERO_BACKUP):
        """Velero's own CRDs have no status subresource, and those of the tests have one."""
        made = stage(with_value(one, ("status",), None), space.name)
        for subresource in ("", "status"):
            with unless(404):
                space.api.patch(kind, space.name, name_of(one), {"status": one["status"]}, subresource)
        return made

    return create


def test_a_backup_in_progress_for_years_is_reported_until_its_transfer_moves(space, put):
    template = {"metadata": {"labels": {"app": "velero"}}, "spec": pod_spec(restart="Always")}
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": "velero"}}, "template": template}
    space.create(obj("apps/v1", "Deployment", "velero", spec=spec))
    backup = put(run())
    put(run("New", "next"))
    assert "restarted" in run_remedy(space, the_finding(space, CHECK.id, "nightly", "in-progress", "next"))
    put(with_value(transfer(of=uid_of(backup)), ("status", "progress"), {"bytesDone": 1}), POD_VOLUME_BACKUP)
    assert not findings(space, CHECK.id)


def test_a_backup_that_ended_is_left_alone(space, put):
    put(with_value(run("PartiallyFailed"), ("status", "completionTimestamp"), LONG_AGO))
    assert not findings(space, CHECK.id)


def test_the_command_for_a_stranded_backup_changes_it(space, put):
    before = space.get(put(run("ReadyToStart")))
    (found,) = findings_of(CHECK, before)
    run_remedy(space, {"remedy": found.remedy})
    assert space.get(before)["metadata"]["annotations"]
