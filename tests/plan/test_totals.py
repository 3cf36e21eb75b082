"""`plan --accept`, and the totals with which a plan ends."""

import json

import pytest
from click.shell_completion import ShellComplete

from tests.support import plain
from tests.support.cli import unstuck
from tests.support.plain import smaller, uploads
from tests.support.sets import claim, db, sized
from unstuck.cli.main import unstuck as group
from unstuck.formats import annotations, stored
from unstuck.kube.objects import union
from unstuck.kube.resources import STATEFUL_SET

GI = 1 << 30
MOVE = ("--accept", "move-data")


def listed(objects):
    return json.dumps({"kind": "List", "items": objects})


@pytest.fixture
def plan(tmp_path):
    def run(old, new, *flags):
        (tmp_path / "old.json").write_text(listed(old))
        return unstuck("plan", "-f-", "--from", tmp_path / "old.json", *flags, stdin=listed(new))

    return run


def figures(done):
    totals = json.loads(done.stdout)["totals"]
    return totals["objects"], totals["restarts"], totals["bytesToCopy"] / GI, totals["extraBytes"] / GI


def fixed(size="1Gi", **more):
    return db(claim(size=size, storageClassName="fixed"), **more)


def renamed(size="1Gi"):
    return db(claim("store", size), mounts={"store": "/data"})


def daemons(image):
    deployment = plain.web(containers=[{"name": "web", "image": image}])
    return deployment | {
        "kind": "DaemonSet",
        "spec": {key: deployment["spec"][key] for key in ("selector", "template")},
    }


WEB, TWO_CLAIMS = plain.web(replicas=3), db(claim(), claim("wal", "3Gi"))
ON_A_PLAIN_CLAIM = db(None, replicas=1, mounts={"uploads": "/data"}, **plain.mounting("uploads"))
PARTITIONED = {"replicas": 5, "updateStrategy": {"rollingUpdate": {"partition": 3}}}
CASES = {
    "no change": ([db(), WEB, uploads()], [db(), WEB, uploads("1024Mi")], MOVE, (0, 0, 0, 0)),
    "a new set": ([], [db()], (), (0, 0, 0, 0)),
    "growth": ([db()], [sized("5Gi")], MOVE, (1, 0, 0, 8)),
    "a refusal": ([db()], [fixed()], (), (0, 0, 0, 0)),
    "another class": ([db()], [fixed()], MOVE, (1, 2, 2, 2)),
    "another class and growth": ([db()], [fixed("3Gi")], MOVE, (1, 2, 2, 6)),
    "for new claims only": ([db()], [fixed()], ("--accept=new-claims-only",), (1, 0, 0, 0)),
    "shrinking": ([sized("10Gi")], [sized("4Gi")], MOVE, (1, 2, 8, 8)),
    "a move and a scale-down": ([db(replicas=3)], [fixed(replicas=1)], MOVE, (1, 1, 3, 3)),
    "any number of replicas": ([db(replicas=10**9)], [fixed(replicas=10**9)], MOVE, (1, *[10**9] * 3)),
    "a rename": ([db()], [renamed()], MOVE, (1, 2, 0, 0)),
    "a rename and growth": ([db()], [renamed("3Gi")], MOVE, (1, 2, 0, 4)),
    "a rename and shrinking": ([sized("3Gi")], [renamed()], MOVE, (1, 2, 2, 2)),
    "an added claim": ([db()], [TWO_CLAIMS], ("--accept=restart-pods",), (1, 2, 0, 6)),
    "a dropped claim": ([TWO_CLAIMS], [db()], ("--accept=recreate,leave-data:wal",), (1, 2, 0, 0)),
    "the wrong claim is named": ([TWO_CLAIMS], [db()], ("--accept=leave-data:data",), (0, 0, 0, 0)),
    "a plain claim becomes a template's": (
        [ON_A_PLAIN_CLAIM, uploads("2Gi")],
        [fixed("3Gi", replicas=1)],
        MOVE,
        (1, 1, 2, 3),
    ),
    "an image": ([db(**PARTITIONED)], [db(image="db:2", **PARTITIONED)], (), (1, 2, 0, 0)),
    "a Deployment's pods": ([WEB], [plain.web(replicas=4, priority=1)], (), (1, 3, 0, 0)),
    "a plain claim grows": ([uploads(), WEB], [uploads("3Gi"), WEB], (), (1, 0, 0, 2)),
    "a plain claim moves": ([uploads(), WEB], [smaller(), WEB], MOVE, (1, 3, 0.5, 0.5)),
    "a Job": ([plain.job()], [plain.job("main:2")], ("--accept=recreate", *MOVE), (1, 0, 0, 0)),
}


@pytest.mark.parametrize("case", CASES)
def test_offline_the_replicas_are_counted(plan, case):
    old, new, flags, expected = CASES[case]
    assert figures(plan(old, new, "-ojson", *flags)) == expected


def test_the_totals_come_last_and_say_what_they_leave_out(plan):
    old = [db(), db(name="other"), uploads(name="alone"), daemons("web:1")]
    new = [fixed(), db(None, name="other"), smaller(name="alone"), daemons("web:2")]
    done = plan(old, new, *MOVE)
    assert done.exit_code == 1 and done.stdout.splitlines()[-2:] == [
        "Total: 3 objects, 2 pod restarts, at most 2.5Gi to copy, 2.5Gi of extra storage.",
        "Not counted: 1 object that would be refused, the pods of PersistentVolumeClaim default/alone, "
        "the pods of DaemonSet default/web.",
    ]


def test_a_word_adds_to_those_in_the_manifest(plan):
    new = fixed(serviceName="other", annotations={annotations.ACCEPT: "restart-pods"})
    assert [plan([db()], [new], *flags).exit_code for flags in ((), ("--accept=new-claims-only",))] == [1, 0]


def test_another_word_does_not_renew_a_leave_data_that_git_has_used_up(plan):
    notes = {annotations.ACCEPT: "leave-data"}
    previous = stored.encode(stored.Previous(fields="", at="2020-01-01T00:00:00Z", spent=True))
    fields = {"f:metadata": {"f:annotations": {f"f:{annotations.ACCEPT}": {}}}, "f:spec": {"f:selector": {}}}
    entry = {"manager": "argocd-controller", "operation": "Apply", "fieldsV1": fields}
    metadata = {"uid": "1", "annotations": notes | {annotations.PREVIOUS: previous}, "managedFields": [entry]}
    old, new = [union(TWO_CLAIMS, {"metadata": metadata})], [db(annotations=notes)]
    assert [plan(old, new, "--accept", word).exit_code for word in ("restart-pods", "leave-data")] == [1, 0]


@pytest.mark.parametrize(
    ("word", "says"),
    [
        ("recreate,move_data", "did you mean move-data?"),
        ("leave:wal", "did you mean leave-data?"),
        ("", "the choices are restart-pods"),
        ("move-data:wal", "only leave-data takes a name"),
        ("leave-data:", "write leave-data:NAME"),
    ],
)
def test_a_word_that_is_no_acceptance_is_an_error(plan, word, says):
    done = plan([db()], [db()], "--accept", word)
    assert done.exit_code == 2 and says in done.stderr


@pytest.mark.parametrize(("typed", "offered"), [("m", ["move-data"]), ("recreate,re", ["recreate,restart-pods"])])
def test_the_shell_completes_the_words(typed, offered):
    found = ShellComplete(group, {}, "unstuck", "").get_completions(["plan", "--accept"], typed)
    assert [one.value for one in found] == offered


def test_with_a_cluster_the_claims_and_pods_that_exist_are_counted(running, space):
    space.bound(uploads(name="data-db-0", storageClassName="fixed"))
    space.bound(uploads("2Gi", name="data-db-7"))
    space.start(db())
    plain.start(space, replicas=3)
    new = listed([fixed("1Gi"), smaller()])
    done = space.unstuck("plan", "-f-", "-n", space.name, "-ojson", *MOVE, stdin=new)
    # Replica 0 has the class already, and replica 7 has no pod.
    assert done.exit_code == 0 and figures(done) == (2, 1 + 3, 2.5, 2.5)
    assert annotations.ACCEPT not in json.dumps(space.api.get(STATEFUL_SET, space.name, "db"))
