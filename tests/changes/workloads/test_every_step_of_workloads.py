"""A crash after any write of any step of a Deployment's or a DaemonSet's change loses nothing."""

import pytest

from tests.support.crashes import Life, live_through, not_asked_of_requester
from tests.support.git_ops import tracked
from tests.support.random_run.appliers import argo_cd, server_side
from tests.support.workloads import ACCEPTED, SORTS, Workload, breach
from unstuck.changes.kinds import KINDS


@pytest.mark.parametrize("sort", SORTS)
def test_after_a_crash_at_each_write_of_each_step_the_change_is_finished(space, plant, sort):
    plant.run(auditor=False).pause()
    kind, names = KINDS[SORTS[sort][0]], []

    def is_cut_short(step, fatal):
        web = Workload(space, sort, f"{step}{fatal}")
        # Only what Argo CD could prune is marked, and has marks to be taken off.
        apply, labelled = (argo_cd, tracked) if step == "settle" else (server_side, dict)
        apply(space, before := labelled(web.manifest()))
        web.settle(before)
        after = web.manifest({"app": f"{web.name}-next", "name": web.name}, image="web:2", annotations=ACCEPTED)
        asked = apply(space, after := labelled(after))
        first, second = (space.api.call(live_through(space.api, web.ref, life)) for life in (Life(step, fatal), Life()))
        web.settle(after)
        assert not not_asked_of_requester(kind, asked, (first, second))
        names.append(web.name)
        return first.crashed

    with space.replaying_pods() as moments:
        # The first step makes no write before the journal's. How many the others make depends on the controllers.
        for step in kind.steps[1:]:
            writes = next(fatal for fatal in range(1, 40) if not is_cut_short(step.name, fatal)) - 1
            assert writes, f"the change does not reach the step {step.name}"

    for name in names:
        history = [[pod for key, pod in pods.items() if key.startswith(f"{name}-")] for pods in moments]
        started = next(n for n, pods in enumerate(history) if pods and not breach(sort, pods))
        assert not [fault for pods in history[started:] if (fault := breach(sort, pods))], name
