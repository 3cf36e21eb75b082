"""What the tests of the checks share: running `unstuck audit --fix`, and comparing what it did to one object."""

from unstuck.cluster.processes import wait_for
from unstuck_core.checks import CHECKS
from unstuck_core.objects import annotations_of, contains, dig, is_deleting, name_of, uid_of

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
