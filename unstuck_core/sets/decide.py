"""The one decision on a StatefulSet update, for the webhook, the auditor and `plan`.

The API server validates an update after the mutating webhooks and before the validating ones. So only a mutating
webhook ever sees an update of an immutable field, and it has to do both jobs: refuse with a better message than
Kubernetes has, or rewrite the update into one that is legal. This module reads nothing itself. It raises FactNeeded,
and its caller reads or assumes that fact and asks again.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from unstuck_core import annotations, managed_fields, stored
from unstuck_core.annotations import Accept, Mode, accept_words, lowest, mode_of, with_implied
from unstuck_core.config import Config
from unstuck_core.decisions import acceptance
from unstuck_core.decisions.decision import RESTARTING, Change, Decision, Difference, Request, Ruling, Verdict
from unstuck_core.decisions.facts import Facts, known
from unstuck_core.managed_fields import Writer
from unstuck_core.objects import (
    Json,
    annotations_of,
    controller_of,
    dig,
    is_deleting,
    labels_of,
    namespace_of,
    parse_time,
    with_annotation,
    with_value,
)
from unstuck_core.sets import differences, messages, repeats, rewrite, stale_patches, statefulset, table
from unstuck_core.stored import NewerFormat, Pending
from unstuck_core.text import excerpt, quoted

# These commands send one edit and no whole manifest, so an update from them that lacks the pending change does not
# take it back.
_EDITORS = frozenset({"", "kubectl-patch", "kubectl-edit", "kubectl-annotate"})
# Operators that set no owner on their StatefulSets: a label, its value, and the kind that `owners` knows them by.
_OPERATOR_LABELS = (("application", "spilo", "postgresql"),)
_BY_ANYONE = Request()


def decide(old: Json, new: Json, facts: Facts, config: Config, now: float, request: Request = _BY_ANYONE) -> Decision:
    """Raises FactNeeded if the answer depends on a fact that is missing."""
    if stale_patches.is_stale(old, new, request.field_manager, now):
        message = f"{messages.title(old)}: it was recreated after this apply had read it. Apply again."
        return Decision(Verdict.REFUSE, message=message, status=409)
    if stale_patches.has_missed_retain(old, new, request.field_manager):
        retaining = with_value(new, statefulset.WHEN_DELETED, "Retain")
        decision = decide(old, retaining, facts, config, now, request)
        return replace(decision, admitted=decision.admitted or retaining)
    earlier, writer = None, Writer(request.field_manager)
    if annotations.PENDING in annotations_of(old):
        known(facts.whole_request, "whole_request")
        writer = managed_fields.find_writer(old, new, request.field_manager)
        with suppress(NewerFormat):
            earlier = stored.pending_of(old)
    by_its_author = earlier is not None and writer.manager == earlier.manager and writer.manager not in _EDITORS
    stated = repeats.settled_by(writer, old, new) if by_its_author else None
    wanted = _meant(old, new, earlier, writer, stated, config) if earlier and by_its_author else new
    found = differences.between(old, wanted)
    if any(d.change is Change.HISTORY_LIMIT for d in found) and not known(
        facts.history_limit_frozen, "history_limit_frozen"
    ):
        found = [d for d in found if d.change is not Change.HISTORY_LIMIT]
    if not found:
        return _legal_update(old, wanted if stated else new, earlier, by_its_author, config, now, request)

    mode = lowest(config.mode, config.statefulsets.mode, mode_of(old), mode_of(new))
    if mode is Mode.OFF or config.excludes(namespace_of(old)):
        return _left_to_kubernetes(old, found, "kube-unstuck is off for this set")
    if (operator := _operator(old)) and operator.lower() not in map(str.lower, config.statefulsets.owners):
        return _left_to_kubernetes(
            old, found, f"it belongs to a {quoted(operator)}, which is not in statefulsets.owners"
        )
    mode = lowest(mode, known(facts.namespace_mode, "namespace_mode"))
    if mode is Mode.OFF:
        return _left_to_kubernetes(old, found, "kube-unstuck is off for this namespace")

    if mode is Mode.FIX and earlier and (repeated := _repeat(old, wanted, found, earlier, writer)):
        return repeated
    if is_deleting(old):
        advice = "The set is being deleted or recreated. Try again in a moment."
        # Clients retry a 429 by themselves, and by then the new set exists.
        return replace(_refuse(old, new, found, (), advice), status=429 if earlier else 403)

    rulings = table.rule(found, old, wanted, facts)
    needed = {ruling.needs for ruling in rulings if ruling.needs}
    missing = needed - _accepted(old, wanted, earlier, config, now, request)
    if Accept.LEAVE_DATA in missing:
        missing.discard(Accept.RESTART_PODS)
    if mode is Mode.REPORT:
        return _refuse(old, new, found, rulings, _report_advice(rulings, missing))
    if missing:
        advice = messages.how_to_accept(old, missing, accept_words(old) | accept_words(new))
        return _refuse(old, new, found, rulings, advice, objecting=True)

    known(facts.whole_request, "whole_request")
    writer = managed_fields.find_writer(old, new, request.field_manager)
    legal, pending = rewrite.split(old, wanted, found, writer.manager)
    pending.accepted = sorted(map(str, needed))
    admitted = rewrite.record(_keep_previous(old, legal, config, now), pending, writer)
    if obstacle := _obstacle(old, wanted, admitted, rulings, facts):
        return _refuse(old, new, found, rulings, obstacle)
    warnings = messages.promise(wanted, rulings, pending)
    if earlier:
        warnings.append(f"This replaces the change that was pending ({excerpt(', '.join(earlier.changes))}).")
    return Decision(Verdict.REWRITE, found, rulings, "\n".join(warnings), warnings=warnings, admitted=admitted)


def refusal_without_facts(old: Json, new: Json, cause: str) -> Decision | None:
    """Kubernetes' own 422 would invite a forcing client to delete the set, and under `Delete` its PVCs with it."""
    found = [d for d in differences.between(old, new) if d.change is not Change.HISTORY_LIMIT]
    if found and statefulset.deletes_claims(old):
        return _refuse(old, new, found, (), f"kube-unstuck could not check this: {cause}")
    return None


def _meant(old: Json, new: Json, earlier: Pending, writer: Writer, stated: Json | None, config: Config) -> Json:
    """What the author of the pending change is asking for now."""
    if not writer.applies and annotations.PENDING not in annotations_of(new):
        return new  # it was sent whole, as by `kubectl replace`, so nothing was merged into it
    # Helm's repeat can look the same as its rollback. The auditor tells them apart later, by the release's manifest.
    checked_later = managed_fields.is_helm(writer.manager) and config.check_mode("helm-pending") is not Mode.OFF
    return repeats.intended(old, new, earlier, stated, keep_if_unsure=checked_later)


def _legal_update(
    old: Json, new: Json, earlier: Pending | None, by_its_author: bool, config: Config, now: float, request: Request
) -> Decision:
    """Kubernetes accepts this as it is. Only kube-unstuck's own annotations may need care."""
    admitted = new if request.field_manager in _EDITORS - {""} else _keep_previous(old, new, config, now)
    note = ""
    if earlier and annotations_of(new).get(annotations.PENDING) in (None, annotations_of(old)[annotations.PENDING]):
        if by_its_author or annotations.PENDING not in annotations_of(new):
            note = messages.ROLLED_BACK
        elif rewrite.held_part_has_changed(new, earlier):
            note = messages.TEMPLATE_CHANGED
    if note:
        admitted = with_annotation(admitted, annotations.PENDING, None)
    if (
        earlier
        and note == messages.ROLLED_BACK
        and accept_words(new) == accept_words(old)
        and acceptance.goes_with(new, earlier)
    ):
        admitted = acceptance.removed_from(admitted)
    return Decision(
        Verdict.ALLOW,
        warnings=[f"{messages.title(old)}: {note}."] if note else (),
        admitted=None if admitted is new else admitted,
        dropped=note if note == messages.TEMPLATE_CHANGED else "",
    )


def _repeat(old: Json, wanted: Json, found: list[Difference], earlier: Pending, writer: Writer) -> Decision | None:
    """The decision if the update asks for just what is pending already."""
    legal, pending = rewrite.split(old, wanted, found, writer.manager)
    same_held = (pending.template, pending.labels, pending.base) == (earlier.template, earlier.labels, earlier.base)
    if not same_held or differences.between(rewrite.join(legal, earlier), wanted):
        return None
    warning = f"{messages.title(old)}: this change is already pending. {messages.follow(old)}"
    if previous := annotations_of(old).get(annotations.PREVIOUS):
        legal = with_annotation(legal, annotations.PREVIOUS, previous)
    admitted = managed_fields.unless_only_times_differ(old, rewrite.record(legal, earlier, writer))
    return Decision(Verdict.REWRITE, found, (), warning, warnings=[warning], admitted=admitted)


def _is_recent(previous: stored.Previous | None, config: Config, now: float) -> bool:
    return previous is not None and now - (parse_time(previous.at) or 0) < config.statefulsets.rollback_window


def _is_rollback(old: Json, wanted: Json, config: Config, now: float) -> bool:
    if annotations.PREVIOUS not in annotations_of(old):
        return False
    with suppress(NewerFormat):
        if (previous := stored.previous_of(old)) and _is_recent(previous, config, now):
            return previous.fields == statefulset.fingerprint(wanted)
    return False


def _keep_previous(old: Json, new: Json, config: Config, now: float) -> Json:
    """`kubectl replace` drops every annotation that the manifest lacks, and with this one the way back."""
    if annotations.PREVIOUS in annotations_of(new):
        return new
    with suppress(NewerFormat):  # we cannot tell whether that one is still needed, so it stays
        if not _is_recent(stored.previous_of(old), config, now):
            return new
    return with_annotation(new, annotations.PREVIOUS, annotations_of(old)[annotations.PREVIOUS])


def _accepted(
    old: Json, wanted: Json, earlier: Pending | None, config: Config, now: float, request: Request
) -> set[str]:
    if request.granted is not None:
        words = set(request.granted)
    elif _is_rollback(old, wanted, config, now):
        words = set(Accept)
    else:
        words = {
            *accept_words(old),
            *accept_words(wanted),
            *config.statefulsets.accept,
            *(earlier.accepted if earlier else ()),
        }
    return with_implied(words)


def _operator(old: Json) -> str | None:
    if owner := controller_of(old):
        return str(owner.get("kind"))
    return next((kind for key, value, kind in _OPERATOR_LABELS if labels_of(old).get(key) == value), None)


def _obstacle(old: Json, wanted: Json, admitted: Json, rulings: list[Ruling], facts: Facts) -> str | None:
    """Why the change could not be carried out, although it is accepted."""
    try:
        stored.pending_of(old)
        stored.previous_of(old)
    except NewerFormat as error:
        return f"It cannot be made, because {error}. Upgrade kube-unstuck, or remove the annotation."
    if finalizers := dig(wanted, "metadata", "finalizers"):
        return (
            f"The set must be recreated for this, and its finalizer {quoted(finalizers[0])} would keep the name taken. "
            "Have the finalizer removed first."
        )
    if any(ruling.effect in RESTARTING for ruling in rulings) and not statefulset.rolls_every_pod(wanted):
        strategy = "partitioned" if statefulset.partition(wanted) else "OnDelete"
        return (
            f"Pods must be replaced for this, but spec.updateStrategy is {strategy}. "
            "Use RollingUpdate with no partition."
        )
    if not annotations.fit(annotations_of(admitted)):
        return (
            f"With {annotations.PENDING}, the set's annotations would pass Kubernetes' limit of 256 KiB. "
            "Shorten them or the pod template; server-side apply needs no last-applied annotation."
        )
    if not known(facts.auditor_leads, "auditor_leads"):
        return (
            "No kube-unstuck auditor holds the Lease, so nobody would carry this out. Check its pods and apply again."
        )
    if error_text := known(facts.create_error, "create_error", wanted):
        return f"The set could not be created as asked: {excerpt(error_text, 1000)}"
    return None


def _report_advice(rulings: list[Ruling], missing: set[Accept]) -> str:
    effects = "; ".join(dict.fromkeys(ruling.effect for ruling in rulings))
    needs = f", once {annotations.ACCEPT} holds {','.join(sorted(missing))}" if missing else ""
    return (
        "Kubernetes does not allow this, and kube-unstuck is in mode report here. "
        f"In mode fix it would make the change{needs}: {effects}."
    )


def _refuse(
    old: Json, new: Json, found: list[Difference], rulings: Sequence[Ruling], advice: str, *, objecting: bool = False
) -> Decision:
    if objecting:
        causes = [messages.objection(r) if r.needs else messages.statement(r.difference) for r in rulings]
    else:
        causes = [messages.statement(difference) for difference in found]
    message, causes_with_advice = messages.refusal(old, causes, advice)
    # `kubectl apply --force` and Flux answer a 422 by deleting the set, which here would take the claims with it.
    status = 403 if statefulset.deletes_claims(old) or statefulset.deletes_claims(new) else 422
    return Decision(Verdict.REFUSE, found, rulings, message, causes_with_advice, status)


def _left_to_kubernetes(old: Json, found: list[Difference], why: str) -> Decision:
    message = f"{messages.title(old)}: Kubernetes will refuse this itself, because {why}."
    return Decision(Verdict.REFUSE, found, message=message, silent=True)
