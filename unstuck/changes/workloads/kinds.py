"""Deployments and DaemonSets, as the rest of kube-unstuck sees them."""

from collections.abc import Callable
from functools import partial

from unstuck.audit.check import Right
from unstuck.audit.inputs.workloads import with_pending_change
from unstuck.changes.deciding.decision import Decision, Request
from unstuck.changes.deciding.facts import Facts
from unstuck.changes.deciding.rules import Rules
from unstuck.changes.kind import READ_FOR_ANY_KIND, READ_TO_KEEP, Kind
from unstuck.changes.recreating.journal import RecreateJournal
from unstuck.changes.workloads import daemon_sets, deployments, inquiry, steps
from unstuck.changes.workloads import rules as decide
from unstuck.changes.workloads.controller import Controller
from unstuck.config.model import Config
from unstuck.kube.objects import Json
from unstuck.kube.resources import POD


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
        decide=decides,
        read_fact=partial(inquiry.read_fact, resource),
        watched=with_pending_change(resource),
        journal=RecreateJournal,
        steps=steps.table(resource, controller),
    )


DEPLOYMENTS = _kind(decide.DEPLOYMENTS, deployments.CONTROLLER, decide.decide_on_deployment)
DAEMON_SETS = _kind(decide.DAEMON_SETS, daemon_sets.CONTROLLER, decide.decide_on_daemon_set)
