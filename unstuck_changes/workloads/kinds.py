"""Deployments and DaemonSets, as the rest of kube-unstuck sees them."""

from collections.abc import Callable
from functools import partial

from unstuck_changes.kind import READ_FOR_ANY_KIND, READ_TO_KEEP, Kind
from unstuck_changes.recreating.journal import RecreateJournal
from unstuck_changes.workloads import daemon_sets, deployments, steps
from unstuck_changes.workloads.controller import Controller
from unstuck_core.audit.check import Right
from unstuck_core.audit.inputs.workloads import with_pending_change
from unstuck_core.config import Config
from unstuck_core.decisions.decision import Decision, Request
from unstuck_core.decisions.facts import Facts
from unstuck_core.decisions.rules import Rules
from unstuck_core.kube.resources import POD
from unstuck_core.objects import Json
from unstuck_core.workloads import decide, inquiry


def _kind(
    rules: Rules, controller: Controller, decides: Callable[[Json, Json, Facts, Config, float, Request], Decision]
) -> Kind[RecreateJournal]:
    resource = rules.resource
    return Kind(
        resource=resource,
        rules=rules,
        section="workloads",
        reads=(Right(resource, ("get", "list", "watch")),),
        reads_to_fix=(Right(controller.history, ("list",)), Right(POD, ("list",)), *READ_FOR_ANY_KIND),
        reads_to_move=READ_TO_KEEP,
        outline=("selector", "strategy", "updateStrategy", "paused"),
        decide=decides,
        read_fact=partial(inquiry.read_fact, resource),
        watched=with_pending_change(resource),
        journal=RecreateJournal,
        steps=steps.table(resource, controller),
    )


DEPLOYMENTS = _kind(decide.DEPLOYMENTS, deployments.CONTROLLER, decide.decide_on_deployment)
DAEMON_SETS = _kind(decide.DAEMON_SETS, daemon_sets.CONTROLLER, decide.decide_on_daemon_set)
