"""Making something happen at an exact moment of a change."""

import signal
import threading
from contextlib import contextmanager


def once(condition, action):
    """A relay hook that acts on the first matching call."""
    done = threading.Event()

    def hook(call):
        if not done.is_set() and condition(call):
            done.set()
            action()

    hook.done = done
    return hook


def is_journal_write(call):
    return call.is_write and "/secrets" in call.path


@contextmanager
def frozen(process):
    process.child.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.child.send_signal(signal.SIGCONT)


def unseen(plant, action):
    """The action, while the webhook does not answer. Otherwise it would make a create wait for the auditor's."""

    def act():
        with frozen(plant.webhook.process):
            action()

    return act
