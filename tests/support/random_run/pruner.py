"""A deployer that prunes as Argo CD does if it tracks by label. Now and then it misses the marks on claims."""

import threading
from contextlib import contextmanager

from tests.support.git_ops import prunable, prune
from tests.support.random_run.tally import PRUNES
from unstuck.kube.resources import CLAIM

_PAUSE_SECONDS = 0.3
_MISSES_MARKS = 0.1


@contextmanager
def pruning(witnesses, dice, tally):
    over, errors = threading.Event(), []

    def work():
        try:
            while not over.wait(_PAUSE_SECONDS):
                for witness in witnesses:
                    with witness.pruning:
                        found = prunable(witness.space, heeding_marks=dice.random() > _MISSES_MARKS)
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
