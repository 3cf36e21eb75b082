"""A deployer that prunes as Argo CD does if it tracks by label. Now and then it misses the marks on claims."""

import threading
from contextlib import contextmanager

from tests.support.git_ops import prunable, prune
from tests.support.random_run.tally import PRUNES
from tests.support.space import is_up
from unstuck.kube.objects import claims_named_by
from unstuck.kube.resources import CLAIM, POD

_PAUSE_SECONDS = 0.3
_MISSES_MARKS = 0.1


def _missing_marks(witness):
    """It spares a replica that has no pod. If that claim went just as the set came back, the controller would make an
    empty one, which nothing can prevent. `test_pruning.py` prunes such a claim while the set is away."""
    found = prunable(witness.space, heeding_marks=False)
    pods = [pod for pod in witness.space.api.select(POD, witness.space.name) if is_up(pod)] if found else []
    mounted, away = {name for pod in pods for name in claims_named_by(pod)}, set(witness.away)
    return [
        (kind, name)
        for kind, name in found
        if kind is not CLAIM or name in mounted or any(f"-{one}-" in name for one in away)
    ]


@contextmanager
def pruning(witnesses, dice, tally):
    over, errors = threading.Event(), []

    def work():
        try:
            while not over.wait(_PAUSE_SECONDS):
                for witness in witnesses:
                    with witness.pruning:
                        found = prunable(witness.space) if dice.random() > _MISSES_MARKS else _missing_marks(witness)
                        witness.pruned |= {name for kind, name in found if kind is CLAIM}
                        prune(witness.space, found)
                    for kind, _ in found:
                        tally.add(PRUNES.format(kind.plural))
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
    assert not errors
