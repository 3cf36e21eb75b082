"""Changes to a PostgreSQL that is taking writes."""

from tests.node.database import LABELS, REPLICAS
from tests.node.installation import eventually
from unstuck.kube.objects import condition_of, dig, labels_of, name_of, uid_of

WITH_ARCHIVE = {"data": "1Gi", "archive": "1Gi"}


def file_system(database, replica, path):
    """The device and the size in bytes of the one that is mounted at this very path."""
    report = database.execute(replica, "df", "--block-size=1", "--output=source,size,target", path)
    device, size, mount_point = report.splitlines()[1].split()
    assert mount_point == path
    return device, int(size)


def started_at(database):
    return [database.query(replica, "select pg_postmaster_start_time()") for replica in REPLICAS]


def assert_replaced(space, earlier):
    now = space.pods()
    assert all(now[replica] != earlier[replica] for replica in REPLICAS)


def assert_archive_is_mounted(database):
    for replica in REPLICAS:
        assert file_system(database, replica, "/archive")[0] != file_system(database, replica, "/data")[0]
        assert database.query(replica, "copy written to '/archive/written'")[0].startswith("COPY")


def test_a_growth_enlarges_the_file_system_under_a_running_database(space, database):
    pods, claims, started = space.pods(), space.claims(), started_at(database)
    before = {replica: file_system(database, replica, "/data")[1] for replica in REPLICAS}

    space.apply(database.manifest({"data": "2Gi"}))
    database.settle()

    assert dig(space.live()["spec"]["volumeClaimTemplates"][0], "spec", "resources", "requests", "storage") == "2Gi"
    for replica in REPLICAS:
        assert before[replica] <= 1 << 30 < file_system(database, replica, "/data")[1]
    database.assert_no_row_is_lost()
    assert (space.pods(), space.claims(), started_at(database)) == (pods, claims, started)
    assert not [event for event in space.events() if event.startswith("ChangeBlocked")]


def test_a_selector_change_keeps_every_acknowledged_row(space, database):
    pods, claims, labels = space.pods(), space.claims(), {"app.kubernetes.io/name": "postgres"}

    space.accept("restart-pods")
    space.apply(database.manifest(labels=labels))
    database.settle()

    assert space.live()["spec"]["selector"] == {"matchLabels": labels}
    for replica in REPLICAS:
        has = labels_of(database.pod(replica)).items()
        assert labels.items() <= has and has.isdisjoint(LABELS.items())
    assert_replaced(space, pods)
    database.assert_no_row_is_lost()
    assert space.claims() == claims


def test_an_added_claim_is_mounted_by_new_pods_and_every_acknowledged_row_stays(space, database):
    pods, claims = space.pods(), space.claims()

    with space.counting_down_pods() as down:
        space.accept("restart-pods")
        space.apply(database.manifest(WITH_ARCHIVE))
        database.settle()

    assert max(down) == 1
    assert_replaced(space, pods)
    assert_archive_is_mounted(database)
    database.assert_no_row_is_lost()
    assert claims.items() <= space.claims().items()


def test_a_change_is_finished_although_kube_unstuck_is_upgraded_in_the_middle_of_it(installed, space, database):
    """The new pods have a readiness gate, so the change stands still at the first one until the test opens it."""
    gate, pods = "test.kube-unstuck.io/open", space.pods()

    def wait_at_gate(replica):
        def is_new_and_running():
            pod = database.pod(replica)
            return uid_of(pod) != pods[replica] and condition_of(pod, "ContainersReady").get("status") == "True"

        eventually(is_new_and_running, f"a new {replica}")

    def open_gate(replica):
        patch = f'{{"status": {{"conditions": [{{"type": "{gate}", "status": "True"}}]}}}}'
        space.kubectl("patch", "pod", replica, "--subresource=status", "--patch", patch)

    def progress():
        return space.journal().step, space.pods()["db-1"]

    space.accept("restart-pods")
    space.apply(database.manifest(WITH_ARCHIVE, readinessGates=[{"conditionType": gate}]))
    wait_at_gate("db-0")
    assert progress() == ("pods", pods["db-1"])
    began_it = installed.leader()

    installed.deploy()

    assert began_it and began_it not in map(name_of, installed.pods())
    assert progress() == ("pods", pods["db-1"])
    open_gate("db-0")
    wait_at_gate("db-1")
    open_gate("db-1")
    database.settle()
    space.event("ChangeApplied")
    assert_archive_is_mounted(database)
    database.assert_no_row_is_lost()
