"""Subscriptions of the Operator Lifecycle Manager (v0) whose operator cannot install or upgrade.

OLM resolves a whole namespace at once, and sets a failure to do so on every Subscription there, with no time. It copies
the state of an InstallPlan to the Subscription, so the plans, which are large, need not be read.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from unstuck.audit.cache import Input, Record, View, identity
from unstuck.audit.check import Check, CheckSettings
from unstuck.audit.findings import Finding
from unstuck.audit.machine_errors import failure_text
from unstuck.config.settings import MINUTE, Duration
from unstuck.kube.objects import Json, condition_of, is_deleting, map_at, maps_at, parse_time, text_at
from unstuck.kube.resources import OLM_CSV, OLM_SUBSCRIPTION
from unstuck.text import excerpt, kubectl, quoted, some_of

_CONDITIONS = ("ResolutionFailed", "BundleUnpackFailed", "BundleUnpacking", "InstallPlanFailed", "InstallPlanPending")
_TIME_TO_INSTALL = 10 * MINUTE  # twice what OLM gives an operator's pods
_HISTORY = 20  # how many of its phases a CSV remembers
_PLANS = "installplans.operators.coreos.com"
_NAMED = re.compile(r"\bsubscription ([a-z0-9.-]*[a-z0-9])")
_ORPHAN = re.compile(r"clusterserviceversion ([a-z0-9][a-z0-9.-]{0,252}) exists and is not referenced")
_COST = (
    "that stops the operator, and removes the Secrets and ConfigMaps that came with it, so save any that were edited; "
    "its custom resources stay as long as nobody deletes its CRDs"
)
_ANEW = "OLM installs the Subscription's startingCSV, or else the newest version in its channel"


class OlmSettings(CheckSettings):
    after: Duration = 30 * MINUTE


@dataclass(frozen=True, slots=True)
class OlmCondition:
    reason: str
    said: str
    since: float | None
    names: frozenset[str]  # the Subscriptions that its message names
    orphan: str  # the CSV of which it says that it has no Subscription


@dataclass(frozen=True, slots=True)
class Subscription(Record):
    state: str
    wanted: str  # the name of a CSV, as is the next
    installed: str
    plan: str
    catalog_namespace: str
    updated: float | None
    conditions: dict[str, OlmCondition]  # those that are True


@dataclass(frozen=True, slots=True)
class UnreadyVersion(Record):
    """A ClusterServiceVersion (CSV) that has not succeeded."""

    phase: str
    said: str
    since: float | None
    successor: str


def _condition(raw: Json) -> OlmCondition:
    text, since = failure_text(raw), parse_time(raw.get("lastTransitionTime"))
    orphan = found[1] if (found := _ORPHAN.search(text)) else ""
    return OlmCondition(text_at(raw, "reason"), excerpt(text, 600), since, frozenset(_NAMED.findall(text)), orphan)


def _subscription(raw: Json) -> Subscription | None:
    if is_deleting(raw):
        return None
    status = map_at(raw, "status")
    return Subscription(
        *identity(raw),
        text_at(status, "state"),
        text_at(status, "currentCSV"),
        text_at(status, "installedCSV"),
        text_at(status, "installPlanRef", "name"),
        text_at(raw, "spec", "sourceNamespace"),
        parse_time(status.get("lastUpdated")),
        {kind: _condition(one) for kind in _CONDITIONS if (one := condition_of(raw, kind)).get("status") == "True"},
    )


def _unready_since(raw: Json) -> float | None:
    """OLM retries in a circle from Pending over Installing to Failed, so the time of the phase says too little."""
    history = maps_at(raw, "status", "conditions")
    first = max((index + 1 for index, one in enumerate(history) if one.get("phase") == "Succeeded"), default=0)
    if not first and len(history) >= _HISTORY:
        return None
    began = history[first] if first < len(history) else map_at(raw, "status")
    return parse_time(began.get("lastTransitionTime")) or parse_time(text_at(raw, "metadata", "creationTimestamp"))


def _unready(raw: Json) -> UnreadyVersion | None:
    status = map_at(raw, "status")
    if (phase := text_at(status, "phase")) == "Succeeded":
        return None
    said = f"is {phase} ({failure_text(status)})" if phase else "has no phase"
    unmet = [one for one in maps_at(status, "requirementStatus") if one.get("status") != "Present"]
    if unmet and status.get("reason") == "RequirementsNotMet":
        said += ", for want of " + some_of([f"{text_at(one, 'kind')} {text_at(one, 'name')}" for one in unmet], 3)
    successor = text_at(status, "message").partition("being replaced by csv: ")[2]
    return UnreadyVersion(*identity(raw), phase, excerpt(said, 600), _unready_since(raw), successor)


SUBSCRIPTIONS = Input(OLM_SUBSCRIPTION, _subscription, custom=True)
# OLM copies the CSV of an operator into every namespace that it serves, and most of a CSV is its spec.
UNREADY = Input(OLM_CSV, _unready, labels="!olm.copiedFrom", custom=True, reads=("status",))


def _finding(
    one: Subscription, reason: str, evidence: str, since: float | None, remedy: str, wait: float = 0
) -> Finding:
    not_before = since + wait if since and wait else 0
    return Finding(one.ref(OLM_SUBSCRIPTION), one.mode, reason, evidence, since, remedy, not_before=not_before)


def _unresolved(view: View, one: Subscription, failed: OlmCondition) -> Finding | None:
    everyone = {other.name for other in view[SUBSCRIPTIONS]}
    causes = failed.names & everyone
    if causes and one.name not in causes:
        return None  # the finding about the cause names it
    evidence = f"OLM cannot resolve the namespace ({failed.said})"
    if others := some_of(sorted(everyone - causes - {one.name})):
        blame = "it is named as a cause, and" if causes else "OLM names no Subscription as the cause, and"
        evidence += f"; {blame} these cannot install or upgrade either: {others}"
    if failed.orphan:
        remedy = (
            "if that ClusterServiceVersion is left from an earlier install of this operator, delete it, and "
            f"{_ANEW}; {_COST}; look at it first: "
            + kubectl(one.namespace, "describe", OLM_CSV.full_name, failed.orphan)
        )
    else:
        catalogs = kubectl(one.catalog_namespace or one.namespace, "describe", "catalogsources.operators.coreos.com")
        remedy = f"see that the catalogs are READY, and offer its package, its channel and what it requires: {catalogs}"
    return _finding(one, "resolution-failed", evidence, failed.since, remedy)


def _not_unpacked(one: Subscription, failed: OlmCondition) -> Finding:
    evidence = f"OLM cannot unpack a bundle for this namespace, so nothing here installs or upgrades ({failed.said})"
    remedy = (
        "find out why the Job that unpacks it failed, and then delete that Job, which holds no data, for another try: "
        + kubectl(one.catalog_namespace or one.namespace, "get", "jobs")
    )
    return _finding(one, "unpack-failed", evidence, failed.since, remedy)


def _plan_failed(one: Subscription, failed: OlmCondition) -> Finding:
    # Only in this state does OLM forget a plan that is gone.
    if one.state == "UpgradePending" and one.plan:
        remedy = "remove that cause without deleting a CRD, which deletes its custom resources; then delete the plan, "
        remedy += f"and OLM makes a new one: {kubectl(one.namespace, 'delete', _PLANS, one.plan)}"
    else:
        remedy = (
            f"remove that cause, delete the Subscription and its ClusterServiceVersion, and subscribe again; {_COST}"
        )
        remedy += f"; look at the plan first: {kubectl(one.namespace, 'describe', _PLANS, *filter(None, [one.plan]))}"
    evidence = f"its InstallPlan {quoted(one.plan)} has failed, and OLM does not retry it ({failed.said})"
    return _finding(one, "install-plan-failed", evidence, failed.since, remedy)


def _not_ready(one: Subscription, versions: list[UnreadyVersion]) -> Finding:
    first = versions[0]
    evidence = "; ".join(f"the ClusterServiceVersion {version.name} {version.said}" for version in versions[:3])
    remedy = "OLM goes on once the cause is gone; see its requirements and Events: "
    remedy += kubectl(one.namespace, "describe", OLM_CSV.full_name, first.name)
    wait = 0 if first.phase == "Failed" else _TIME_TO_INSTALL
    return _finding(one, "version-not-ready", evidence, first.since, remedy, wait)


def _standing_still(one: Subscription) -> Finding | None:
    """The states in which OLM reports no failure."""
    groups = kubectl(one.namespace, "get", "operatorgroups.operators.coreos.com")
    remedy = f"OLM needs exactly one OperatorGroup in the namespace, and its catalog-operator must run: {groups}"
    since = one.updated or one.created
    if pending := one.conditions.get("InstallPlanPending"):
        reason, evidence = "install-plan-pending", f"its InstallPlan {quoted(one.plan)} does not end ({pending.said})"
        since = pending.since or since
    elif one.state == "UpgradePending" and one.plan and one.wanted and one.wanted == one.installed:
        reason, evidence = "version-missing", f"its ClusterServiceVersion {quoted(one.wanted)} is gone"
        remedy = f"delete its old InstallPlan, which removes nothing else, and {_ANEW}: "
        remedy += kubectl(one.namespace, "delete", _PLANS, one.plan)
    elif not (one.wanted or one.installed or one.plan or one.conditions):
        reason, evidence, since = "not-resolved", "OLM has neither chosen a version nor said why not", one.created
    else:
        return None
    return _finding(one, reason, evidence, since, remedy, _TIME_TO_INSTALL)


def _own_trouble(view: View, one: Subscription) -> Finding | None:
    if (pending := one.conditions.get("InstallPlanPending")) and pending.reason == "RequiresApproval":
        return None
    its = {one.wanted, one.installed} - {""}
    versions = [version for version in view[UNREADY] if its & {version.name, version.successor}]
    # A plan can serve several Subscriptions, and fail after it has installed this one.
    if (failed := one.conditions.get("InstallPlanFailed")) and (versions or one.state != "AtLatestKnown"):
        return _plan_failed(one, failed)
    if versions:
        return _not_ready(one, sorted(versions, key=lambda version: (version.name != one.wanted, version.name)))
    return _standing_still(one)


def find(view: View, settings: OlmSettings, now: float) -> Iterator[Finding]:
    for one in view[SUBSCRIPTIONS]:
        shared = None
        if failed := one.conditions.get("ResolutionFailed"):
            shared = _unresolved(view, one, failed)
        elif failed := one.conditions.get("BundleUnpackFailed"):
            shared = _not_unpacked(one, failed)
        if finding := shared or _own_trouble(view, one):
            yield finding


CHECK = Check(
    id="olm-subscription",
    settings=OlmSettings,
    examines=(SUBSCRIPTIONS,),
    also_reads=(UNREADY,),
    find=find,
    finds="an OLM Subscription whose operator cannot install or upgrade",
    after_counts_from="when the trouble began, or the auditor first saw it",
    position=152,
)
