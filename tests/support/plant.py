"""The installed chart and its daemons, kept running from test to test while their values stay the same."""

import time

from unstuck.audit.inputs.journals import JOURNAL_LABEL
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.relay import Relay
from unstuck.demo.cluster.release import Release
from unstuck.history.record import CHANGE
from unstuck.kube.installation import DEFAULT_NAME
from unstuck.kube.objects import format_time
from unstuck.kube.resources import LEASE, SECRET

# For every test. None decides what the auditor does, only how soon it looks again and says why it waits.
_TIMINGS = {"waitingEvent": "1s", "firstPoll": "100ms", "poll": "1s"}
# The stand-in has one Node, and many tests hold one move while another is to go on.
NO_QUEUE = {"atOnce": 100, "atOncePerNode": 100}


def is_on_set(call, method):
    return (
        call.method == method and call.is_write and "/statefulsets" in call.path and not call.path.endswith("/status")
    )


def begins_a_list(call):
    return "limit" in call.query and "continue" not in call.query


class Plant:
    def __init__(self, cluster):
        self.cluster, self.release, self.relay = cluster, Release(cluster), Relay(cluster)
        self.values = self.webhook = self.auditor = None
        self._relayed = False

    def run(self, config=None, *, auditor=True, relayed=False, **values):
        config = config or {}
        config = config | {"timings": _TIMINGS | config.get("timings", {}), "moves": NO_QUEUE | config.get("moves", {})}
        values = {"config": config, **values}
        if values != self.values:
            self.stop()
            self.release.install(values, "helm", "--disable-openapi-validation")  # which the tests of the chart keep
            self.values = values
        if not auditor or relayed != self._relayed:
            self.stop_auditor()
        self._relayed = relayed
        self.webhook = self.webhook or self.release.start("webhook")
        if auditor and not self.auditor:
            self.start_auditor()
        return self

    def run_until_idle(self, config):
        """A new auditor behind the relay, once it has begun every list that a new leader makes.

        Some of those lists fill no watch, and may come later than all that do. Their further pages may still follow.
        """
        calls = []

        def lists(path, labels=None):
            return sum(
                begins_a_list(one) and (one.path, one.query.get("labelSelector")) == (path, labels) for one in calls
            )

        self.stop_auditor()
        self.relay.after = calls.append
        self.run(config, relayed=True).wait_for_watches()
        wait_for(lambda: lists(CHANGE.path()), "the last list of the pass through the records")
        wait_for(lambda: lists(SECRET.path(DEFAULT_NAME), JOURNAL_LABEL) >= 2, "the journals to be read for the queue")
        self.relay.after = lambda _: None

    def start_auditor(self):
        self.set_lease(None)
        self.auditor = self.release.start("auditor", server=self.relay.url if self._relayed else "")
        wait_for(lambda: self.auditor.metric("unstuck_leader"), "the auditor to lead")

    def wait_for_watches(self):
        def all_up():
            watches = [value for name, _, value in self.auditor.samples() if name == "unstuck_watch_up"]
            return watches and all(watches)

        wait_for(all_up, "every watch to be up")

    def stop_auditor(self):
        if self.auditor:
            self.auditor.process.stop()
        self.auditor = None

    def stop_webhook(self):
        if self.webhook:
            self.webhook.process.stop()
        self.webhook = None

    def stop(self):
        self.stop_auditor()
        self.stop_webhook()

    def pause(self):
        """Changes are admitted, and stay pending."""
        self.stop_auditor()
        self.set_lease("a-slow-auditor")

    def set_lease(self, holder):
        spec = {
            "holderIdentity": holder,
            "leaseDurationSeconds": 3600,
            "renewTime": format_time(time.time(), "microseconds"),
        }
        if self.cluster.api.get(LEASE, DEFAULT_NAME, DEFAULT_NAME):
            self.cluster.api.patch(LEASE, DEFAULT_NAME, DEFAULT_NAME, {"spec": spec})
        elif holder:
            lease = {"apiVersion": LEASE.api_version, "kind": "Lease", "metadata": {"name": DEFAULT_NAME}, "spec": spec}
            self.cluster.api.create(lease, DEFAULT_NAME)
