"""What the tests of the checks share: running `unstuck audit --fix`, and comparing what it did to one object."""

import json
import shlex

from unstuck.audit.checks import CHECKS
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.objects import annotations_of, contains, dig, is_deleting, name_of, uid_of

FIX_ALL = {"budget": {"fixes": 100}, "checks": {check.id: {"mode": "fix", "after": "0s"} for check in CHECKS}}
GONE = None


def judge(space, target, expect, then=GONE, config=FIX_ALL):
    """`expect` is the outcome, or "ignored" for no finding. A fixed target must be gone, or contain `then`."""
    before = space.get(target)
    report = space.audit("--fix", config=config)
    found = [one for one in report["findings"] if (one["kind"], one["name"]) == (target["kind"], name_of(target))]
    assert report["skipped"] == []
    assert [one["outcome"] for one in found] == ([] if expect == "ignored" else [expect]), found
    if expect != "fixed":
        after = space.get(target)
        assert (uid_of(after), is_deleting(after), annotations_of(after)) == (
            uid_of(before),
            is_deleting(before),
            annotations_of(before),
        )
        assert all(after.get(key) == before.get(key) for key in ("spec", "data")) and dig(
            after, "status", "phase"
        ) == dig(before, "status", "phase")
    elif then is GONE:
        wait_for(lambda: not space.get(target), "the target to go")
    else:
        assert contains(space.get(target), then)
    return found and found[0]


def findings(space, check, *flags, everywhere=False, **more):
    """Of one check, however young. `everywhere` is for objects in no namespace."""
    where = ("-A",) if everywhere else ("-n", space.name)
    done = space.unstuck("audit", *where, f"--check={check}", "--after=0s", "-o", "json", *flags, **more)
    report = json.loads(done.stdout)
    assert report["skipped"] == report["notInstalled"] == []
    return report["findings"]


def the_finding(space, check, name, reason, *says, **more):
    """The only finding of a check that has no fix for it. All that it `says` is in its evidence or its remedy."""
    (found,) = findings(space, check, "--fix", **more)
    assert (found["name"], found["reason"], found["outcome"]) == (name, reason, "reported"), found
    assert [words for words in says if words not in found["evidence"] + found["remedy"]] == [], found
    return found


def run_remedy(space, finding):
    """Runs the last kubectl command of a remedy, as a person would paste it."""
    return space.cluster.run(
        "kubectl", *shlex.split(finding["remedy"].rpartition("kubectl ")[2].partition("; ")[0])
    ).stdout
