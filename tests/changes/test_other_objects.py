"""Plain claims, Jobs and Services go forward and back with each client, and `plan` says so beforehand."""

import json
from dataclasses import dataclass, field

import pytest

from tests.support import plain
from tests.support.clients import CLIENTS, Helm
from tests.support.plain import RECREATE, at_rest, job, service, uploads
from unstuck.demo.cluster.processes import wait_for
from unstuck.errors import UnstuckError
from unstuck.formats import annotations, stored
from unstuck.kube.objects import contains, dig, labels_of, name_of, uid_of, union, with_value

CHART = {"chart": "2"}
STANDARD = {"spec": {"storageClassName": "standard"}}


@dataclass
class Case:
    before: dict
    after: dict
    then: dict = field(default_factory=dict)
    accept: str = ""
    says: tuple = ()  # in its refusal, which it gets without the acceptance
    same: bool = False
    back: dict | None = None  # what it holds after the rollback, if not its first manifest's spec

    def named(self, name):
        self.before, self.after = (with_value(one, ("metadata", "name"), name) for one in (self.before, self.after))
        return self


def cases():
    balancer = {"type": "LoadBalancer", "externalTrafficPolicy": "Local"}
    found = {
        "null-class": Case(
            uploads(storageClassName=None),
            uploads(labels=CHART, storageClassName=None),
            STANDARD | {"metadata": {"labels": CHART}},
            same=True,
            back=STANDARD,
        ),
        "class-is-dropped": Case(
            uploads(storageClassName="fixed"), uploads(), {"spec": {"storageClassName": "fixed"}}, same=True
        ),
        "never-bound": Case(
            uploads(storageClassName="missing"),
            uploads("2Gi"),
            STANDARD | {"status": {"phase": "Bound"}},
            back=STANDARD,
        ),
        "shrinks": Case(
            uploads(),
            plain.smaller(),
            {"spec": plain.smaller()["spec"]},
            "move-data",
            ("spec.storageClassName", "standard", "fixed", "1Gi", "512Mi"),
            back={"spec": uploads()["spec"] | STANDARD["spec"]},
        ),
        "new-image": Case(
            job(), job("main:2"), accept="recreate", says=("containers[main].image", "main:1", "main:2", "runs again")
        ),
        "becomes-headless": Case(
            service(),
            service(clusterIP="None"),
            {"spec": {"clusterIP": "None"}},
            "recreate",
            ("spec.clusterIP", "None", "loses its address"),
        ),
        "gets-a-balancer": Case(
            service(clusterIP="None"),
            service(**balancer),
            {"spec": balancer},
            "recreate",
            ("spec.type", "a new address"),
        ),
    }
    return {name: case.named(name) for name, case in found.items()}


def together(objects):
    return {"apiVersion": "v1", "kind": "List", "items": objects}


def deploy(client, objects):
    """Neither a claim that never binds nor a load balancer ever becomes ready."""
    if isinstance(client, Helm):
        for one in objects:
            (client.chart / "templates" / f"{name_of(one)}.yaml").write_text(json.dumps(one))
        return client.run("upgrade", "--install", "db", client.chart)
    return client.deploy(together(objects))


def verdicts(space, objects, old=None):
    flags = ()
    if old:
        (space.folder / "old.json").write_text(json.dumps(together(old)))
        flags = ("--from", space.folder / "old.json")
    done = space.unstuck("plan", "-n", space.name, "-f", "-", "-o", "json", *flags, stdin=json.dumps(together(objects)))
    return {one["name"]: one["verdict"] for one in json.loads(done.stdout)["others"]}


def image_of(live):
    return dig(live, "spec", "template", "spec", "containers")[0]["image"]


@pytest.mark.parametrize("way", ["apply", pytest.param("server-side", marks=pytest.mark.oldest), "helm3", "helm4"])
def test_a_whole_chart_is_refused_with_reasons_and_then_goes_forward_and_back(space, running, way):
    client, chart = CLIENTS[way](space), cases()
    before, after = ([getattr(case, side) for case in chart.values()] for side in ("before", "after"))
    deploy(client, before)
    plain.finish(space, chart["new-image"].before)
    for name in ("null-class", "class-is-dropped", "shrinks"):
        plain.bound(space, chart[name].before)
    uids, costly = (
        {name_of(one): uid_of(space.get(one)) for one in before},
        [one for one in chart.values() if one.accept],
    )

    expected = {name: "refuse" if case.accept else "rewrite" for name, case in chart.items()}
    assert verdicts(space, after) == expected
    assert verdicts(space, after, before) == expected | {"never-bound": "rewrite"}
    with pytest.raises(UnstuckError) as refusal:
        deploy(client, [case.after if case.accept else case.before for case in chart.values()])
    for case in costly:
        assert all(word in str(refusal.value) for word in case.says), case.says
        assert f"{name_of(case.before)} {annotations.ACCEPT}={case.accept}" in str(refusal.value)
        plain.annotate(space, case.before, {annotations.ACCEPT: case.accept})

    assert set(verdicts(space, after).values()) == {"rewrite"}
    deploy(client, after)
    for name, case in chart.items():
        wait_for(lambda case=case: contains(at_rest(space, case.after), case.then), f"{name} to be as asked")
        assert (uid_of(space.get(case.after)) == uids[name]) == case.same
    assert image_of(plain.finish(space, chart["new-image"].after)) == "main:2"

    uids = {name_of(one): uid_of(space.get(one)) for one in before}
    deploy(client, after)
    assert {name_of(one): uid_of(at_rest(space, one)) for one in before} == uids

    client.run("rollback", "db", "1") if isinstance(client, Helm) else deploy(client, before)
    back = {name: at_rest(space, case.before) for name, case in chart.items()}
    assert all(contains(back[name], case.back) for name, case in chart.items() if case.back)
    assert image_of(back["new-image"]) == "main:1"
    assert not [one for one in back.values() if annotations.PENDING in labels_of(one)]
    assert [back[name]["spec"]["clusterIP"] == "None" for name in ("becomes-headless", "gets-a-balancer")] == [
        False,
        True,
    ]


def test_a_replace_keeps_what_the_cluster_has_filled_in_even_with_no_auditor(space, plant):
    plant.run(auditor=False).set_lease(None)
    client, team = CLIENTS["replace"](space), {"team": "shop"}
    client.deploy(together([uploads(), job()]))
    claim, done = plain.bound(space, uploads()), plain.finish(space, job())
    assert verdicts(space, [uploads(labels=team)]) == {"uploads": "rewrite"}
    said = client.deploy(together([uploads(labels=team), with_value(job(), ("metadata", "labels"), team)])).stderr
    assert f"spec.volumeName stays {claim['spec']['volumeName']}" in said
    for was in (claim, done):
        live = space.get(was)
        assert (uid_of(live), live["spec"], live["metadata"]["labels"]) == (uid_of(was), was["spec"], team)
        assert dig(live, "metadata", "finalizers") == dig(was, "metadata", "finalizers")
    assert space.api.patch(plain.CLAIM, space.name, "uploads", {"spec": {"volumeName": ""}})["spec"] == claim["spec"]


@pytest.mark.oldest
def test_ordinary_updates_and_those_of_kubernetes_own_controllers_make_no_webhook_call(space, running):
    made = [space.create(one) for one in (uploads(), job(suspend=True), service(), service("all", clusterIP="None"))]
    calls, patches = running.webhook.metric("unstuck_admission_duration_seconds_count"), []
    patches += [(one, {"metadata": {"labels": CHART}}) for one in made]
    patches += [(one, {"spec": {"ports": [{"port": 80}], "selector": CHART}}) for one in made[2:]]
    patches += [(made[2], {"spec": change}) for change in ({"type": "LoadBalancer"}, {"clusterIP": None})]
    placed = {"template": {"spec": {"nodeSelector": {"kubernetes.io/os": "linux"}}}, "suspend": False}
    for one, patch in (*patches, (made[1], {"spec": placed}), (made[1], {"spec": {"backoffLimit": 2}})):
        space.api.patch(plain.ref_to(space, one).resource, space.name, name_of(one), patch)
    plain.finish(space, job())
    plain.bound(space, uploads())
    space.api.delete(plain.CLAIM, space.name, "uploads")
    wait_for(lambda: not space.get(uploads()), "the claim to go")
    assert running.webhook.metric("unstuck_admission_duration_seconds_count") == calls


@pytest.mark.parametrize(
    ("before", "after", "plural"),
    [
        (job(suspend=True), job("main:2", suspend=True, annotations=RECREATE), "jobs"),
        (service(), service(clusterIP="None", annotations=RECREATE), "services"),
        (uploads(storageClassName="missing"), uploads(storageClassName="fixed"), "persistentvolumeclaims"),
    ],
    ids=["job", "service", "claim"],
)
def test_somebody_who_may_only_patch_gets_nothing_done(space, running, before, after, plural):
    uid, resource = uid_of(space.create_as_kubectl_apply(before)), plain.ref_to(space, before).resource
    user = f"--kubeconfig={space.user('patcher', (resource.group, f'{plural} {plural}/status', 'get patch'))}"
    forged = json.dumps({"version": 1, "uid": uid, "fields": {}, "accepted": ["recreate"]})
    note, label = (
        {"metadata": {part: {annotations.PENDING: value}}}
        for part, value in (("annotations", forged), ("labels", "true"))
    )

    def patch(edit, *flags):
        edit = ("--type=merge", "-p", json.dumps(edit))
        return space.kubectl(user, "patch", plural, name_of(before), *edit, *flags, check=False)

    wait_for(lambda: not space.kubectl(user, "get", plural, name_of(before), check=False).returncode, "the Role")
    refused = [
        space.apply(after, user, check=False),
        patch(union(note, label)),
        patch(union(note, label), "--subresource=status"),
    ]
    assert not patch(note).returncode and not stored.pending_of(space.get(before))
    assert name_of(before) not in space.unstuck("status", "-n", space.name).stdout
    for done in (*refused, patch(label), patch(label, "--subresource=status")):
        assert f"may not delete {plural}, create {plural}" in done.stderr
    assert not patch({"metadata": {"annotations": None}}).returncode and uid_of(at_rest(space, before)) == uid
