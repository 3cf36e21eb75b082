"""A message shows what differs, however long the values are."""

import pytest

from tests.changes.statefulsets.test_decide import ask
from tests.support.sets import claim, db, sized
from unstuck.changes.deciding import messages
from unstuck.changes.statefulsets.rules import differences

MANY = {f"app.kubernetes.io/label-{number}": "prometheus" for number in range(8)}
VERSION = "app.kubernetes.io/version"
LONG = "x" * 200


def expression(*values):
    return {"matchLabels": {"app": "db"}, "matchExpressions": [{"key": "tier", "operator": "NotIn", "values": values}]}


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        (db(labels=MANY | {VERSION: "v2.43"}), db(labels=MANY), f"the selector loses {VERSION}=v2.43, which"),
        (db(labels=MANY), db(labels=MANY | {"z": "1"}), "the selector gains z=1, which"),
        (db(labels=MANY | {"z": "1"}), db(labels=MANY | {"z": "2"}), "the selector loses z=1 and gains z=2, which"),
        (
            db(selector=expression("a", "b")),
            db(selector=expression("a")),
            "loses tier notin (a,b) and gains tier notin (a), which",
        ),
        (
            db(claim(accessModes=["ReadWriteOnce"])),
            db(claim(accessModes=["ReadWriteOnce", "ReadOnlyMany"])),
            'spec.accessModes of claim "data" cannot gain ReadOnlyMany, because',
        ),
        (
            db(claim(accessModes=["ReadWriteOnce", "ReadOnlyMany"])),
            db(claim(accessModes=["ReadOnlyMany", "ReadWriteOnce"])),
            'cannot change from ["ReadWriteOnce","ReadOnlyMany"] to ["ReadOnlyMany","ReadWriteOnce"]',
        ),
        (
            db(claim(volumeName=f"{LONG}old{LONG}")),
            db(claim(volumeName=f"{LONG}new{LONG}")),
            f"from ...{LONG[:20]}old{LONG[:20]}... to ...{LONG[:20]}new{LONG[:20]}...",
        ),
        (sized("2Gi"), db(), 'claim "data" cannot shrink from 2Gi to 1Gi'),
    ],
)
def test_a_refusal_shows_what_differs(old, new, says):
    assert says in ask(old, new).message


def test_a_long_list_is_cut_between_items_and_the_rest_is_counted():
    message = ask(db(labels={f"{key}-{n}": "x" for key in MANY for n in range(10)} | {"a": "b"}), db(labels={"a": "b"}))
    shown, _, rest = message.message.partition("loses ")[2].partition(" more")[0].partition(" and ")
    assert all(item.endswith("=x") for item in shown.split(",")) and len(shown.split(",")) + int(rest) == 80


def test_plan_shows_only_the_labels_that_differ():
    (difference,) = differences.between(db(labels=MANY | {VERSION: "v2.43"}), db(labels=MANY))
    assert messages.values_of(difference) == (f"{VERSION}=v2.43", "(none)")


@pytest.mark.parametrize(
    ("new", "says"),
    [
        (sized("2Gi", replicas=3), 'claim "data" grows from 1Gi to 2Gi, on all 3 replicas.'),
        (sized("1Mi"), "to 1Mi, for future replicas only: volumes never shrink, so existing claims stay as they are."),
        (db(claim(labels={"a": "b"})), "changes from (none) to b, on existing claims too."),
        (db(serviceName="x"), "serviceName changes from db to x, so pods roll, one at a time."),
    ],
)
def test_a_warning_says_what_will_be_done(new, says):
    assert ask(db(), new, ["restart-pods", "new-claims-only"]).warnings[0].endswith(says)
