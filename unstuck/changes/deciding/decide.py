"""The one decision on an update of a workload, for the webhook, the auditor and `plan`.

The API server validates an update after the mutating webhooks and before the validating ones. So only a mutating
webhook ever sees an update of an immutable field, and it has to do both jobs: refuse with a better message than
Kubernetes has, or rewrite the update into one that is legal. This module reads nothing itself. It raises FactNeeded,
and its caller reads or assumes that fact and asks again.
"""

from contextlib import suppress
from dataclasses import replace

from unstuck.changes.deciding import acceptance, consent, messages, refusals, repeats, rewrite, stale_patches
from unstuck.changes.deciding.decision import Decision, Difference, Request, Ruling, Verdict
from unstuck.changes.deciding.facts import Facts, known
from unstuck.changes.deciding.refusals import ImmutableUpdate
from unstuck.changes.deciding.rules import Operator, Rules
from unstuck.config.model import Config
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import Accept, Mode, accept_words, lowest, mode_of
from unstuck.formats.stored import NewerFormat, Pending
from unstuck.frozen.update import NEWEST_MINOR
from unstuck.kube import managed_fields
from unstuck.kube.managed_fields import Writer
from unstuck.kube.objects import (
    Json,
    annotations_of,
    dig,
    finalizers_of,
    format_time,
    is_deleting,
    namespace_of,
    with_annotation,
)
from unstuck.text import excerpt

# These commands send one edit and no whole manifest, so an update from them that lacks the pending change does not
# take it back.
_EDITORS = frozenset({"", "kubectl-patch", "kubectl-edit", "kubectl-annotate"})
BY_ANYONE = Request()


def decide(
    rules: Rules, old: Json, new: Json, facts: Facts, config: Config, now: float, request: Request = BY_ANYONE
) -> Decision:
    """Raises FactNeeded if the answer depends on a fact that is missing."""
    if stale_patches.is_stale(old, new, request.field_manager, now):
        message = f"{rules.title(old)}: it was recreated after this apply had read it. Apply again."
        return Decision(Verdict.REFUSE, message=message, status=409)
    earlier, writer = None, managed_fields.find_writer(old, new, request.field_manager)
    with suppress(NewerFormat):
        earlier = stored.pending_of(old)
    by_its_author = earlier is not None and writer.manager == earlier.manager and writer.manager not in _EDITORS
    stated = repeats.settled_by(writer, old, new) if by_its_author else None
    wanted = _meant(rules, old, new, earlier, writer, stated, config) if earlier and by_its_author else new
    if not (found := rules.refused(rules.between(old, wanted), old, wanted, facts)):
        return _legal_update(rules, old, wanted if stated else new, earlier, by_its_author, config, now, request)

    update = ImmutableUpdate(rules, old, wanted, found, facts)
    mode, scope = mode_for(update, config)
    if mode is Mode.OFF:
        return refusals.left_to_kubernetes(update, f"kube-unstuck is off for this {scope}")

    operator = rules.operator_of(old, config)
    is_ours = earlier is not None and not (operator and operator.has_all)
    if mode is Mode.FIX and earlier and is_ours and (repeated := _repeat(update, earlier, writer)):
        return repeated
    if is_deleting(old) and operator and not is_ours:
        return refusals.left_to_kubernetes(update, "it is being deleted")
    if is_deleting(old):
        # Clients retry a 429 by themselves, and by then the new workload exists.
        return refusals.try_again(update, 429 if earlier else 403)
    return _admit_or_refuse(update, new, writer, earlier, mode, operator, config, now, request)


def mode_for(update: ImmutableUpdate, config: Config) -> tuple[Mode, str]:
    """And what it is set for, if it is off."""
    mode = lowest(update.rules.mode(config), mode_of(update.old), mode_of(update.wanted))
    if mode is Mode.OFF or config.excludes(namespace_of(update.old)):
        return Mode.OFF, update.rules.noun
    return lowest(mode, known(update.facts.namespace_mode, "namespace_mode")), "namespace"


def _admit_or_refuse(
    update: ImmutableUpdate,
    new: Json,
    writer: Writer,
    earlier: Pending | None,
    mode: Mode,
    operator: Operator | None,
    config: Config,
    now: float,
    request: Request,
) -> Decision:
    rules, old, wanted, facts = update.rules, update.old, update.wanted, update.facts
    found, plain = update.found, rules.rule(update.found, old, wanted, facts)
    accepted = consent.given(update, earlier, config, now, request, at_no_cost=bool(operator and operator.has_costly))
    rulings = rules.with_moves(plain, old, wanted, accepted.may_move)
    update = replace(update, found=[ruling.difference for ruling in rulings])
    missing = accepted.lacking(rulings)
    left = operator and (operator.has_all or (missing and operator.has_costly))
    obstacles = [*([left] if left else ()), *refusals.evident_obstacles(update, rulings)]
    if mode is Mode.REPORT:  # which has no right to a dry run
        advice = [report_advice(rulings, missing), *obstacles]
        return replace(refusals.refuse(update, rulings, advice, operator=bool(operator)), waived=accepted.waived)

    legal, pending = rules.split(old, wanted, found, writer.manager)
    accepted.record(pending, rulings)
    if request.user:
        pending.requester, pending.at = request.user, format_time(now, "microseconds")
    admitted = rewrite.record(acceptance.renewed(old, _keep_previous(old, legal, config, now)), pending, writer)
    obstacles += refusals.obstacles_in_the_cluster(update, admitted)
    # Of anybody else's update, /validate goes on to check the rights. Its 403 would stop an operator for good.
    lacking = known(facts.missing_rights, "missing_rights", admitted) if operator or missing or obstacles else ""
    if not (missing or obstacles or lacking):
        warnings = messages.promise(rules, wanted, rulings, pending)
        if accepted.withheld and rules.with_moves(plain, old, wanted, consent.anything) != rulings:
            warnings.insert(-1, messages.not_moved(wanted, accepted.withheld))
        if earlier:
            warnings.append(f"This replaces the change that was pending ({excerpt(', '.join(earlier.changes))}).")
        message = "\n".join(warnings)
        made = Decision(Verdict.REWRITE, update.found, rulings, message, warnings=warnings, admitted=admitted)
        return replace(made, waived=accepted.waived)
    obstacles += [lacking] if lacking else []
    offered: list[Ruling] = []
    if missing and not (operator and operator.has_costly):
        given = accept_words(old) | accept_words(new)
        moving = rules.with_moves(plain, old, wanted, consent.anything)
        if config.statefulsets.move_data:
            offered = [one for one in moving if one.needs is Accept.MOVE_DATA and one not in rulings]
        elif Accept.MOVE_DATA in given and moving != rulings:
            obstacles.append(messages.not_moved(wanted, accepted.withheld))
        if offered:
            also = accepted.lacking(moving) - {Accept.RESTART_PODS}
            obstacles.append(messages.how_to_move(rules, old, offered, {Accept.MOVE_DATA, *also}, given))
        if Accept.MOVE_DATA in missing and not config.statefulsets.move_data:
            obstacles.append(messages.MOVES_ARE_OFF)
        elif accepted.spent and Accept.LEAVE_DATA in missing:
            others = missing - {Accept.LEAVE_DATA}
            obstacles.append(messages.how_to_leave_again(accepted.not_to_leave(rulings), given | {*others}))
        else:
            obstacles.append(messages.how_to_accept(rules, old, missing, given, instead=bool(offered)))
    refusal = refusals.refuse(update, rulings, obstacles, objecting=bool(missing), operator=bool(operator))
    return replace(refusal, offered=offered, waived=accepted.waived)


def refusal_without_facts(rules: Rules, old: Json, new: Json, config: Config, cause: str) -> Decision | None:
    """Kubernetes' own 422 would invite a forcing client to delete the workload, and perhaps its PVCs with it."""
    found = rules.refused(rules.between(old, new), old, new, Facts(minor=NEWEST_MINOR, expands=True))
    if found and rules.deletes_claims(old) and not rules.operator_of(old, config):
        update = ImmutableUpdate(rules, old, new, found, Facts())
        return refusals.refuse(update, (), [f"kube-unstuck could not check this: {cause}"])
    return None


def _meant(
    rules: Rules, old: Json, new: Json, earlier: Pending, writer: Writer, stated: Json | None, config: Config
) -> Json:
    """What the author of the pending change is asking for now."""
    if not (writer.applies or annotations.PENDING in annotations_of(new) or stale_patches.lists_pending(old)):
        return new  # it was sent whole, as by `kubectl replace`, so nothing was merged into it
    # Helm's repeat can look the same as its rollback. The auditor tells them apart later, by the release's manifest.
    checked_later = managed_fields.is_helm(writer.manager) and config.check_mode("helm-pending") is not Mode.OFF
    return repeats.intended(rules, old, new, earlier, stated, keep_if_unsure=checked_later)


def _legal_update(
    rules: Rules,
    old: Json,
    new: Json,
    earlier: Pending | None,
    by_its_author: bool,
    config: Config,
    now: float,
    request: Request,
) -> Decision:
    """Kubernetes accepts this as it is. Only kube-unstuck's own annotations may need care."""
    admitted = new if request.field_manager in _EDITORS - {""} else _keep_previous(old, new, config, now)
    admitted, note = acceptance.renewed(old, admitted), ""
    if earlier and annotations_of(new).get(annotations.PENDING) in (None, annotations_of(old)[annotations.PENDING]):
        if by_its_author or annotations.PENDING not in annotations_of(new):
            note = messages.ROLLED_BACK
        elif rewrite.deferred_part_has_changed(new, earlier):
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
    if earlier or annotations.PENDING not in annotations_of(admitted):  # one that is void stays so
        admitted = stored.labelled(admitted)
    return Decision(
        Verdict.ALLOW,
        warnings=[f"{rules.title(old)}: {note}."] if note else (),
        admitted=None if admitted is new else admitted,
        dropped=note if note == messages.TEMPLATE_CHANGED else "",
    )


def _repeat(update: ImmutableUpdate, earlier: Pending, writer: Writer) -> Decision | None:
    """The decision if the update asks for just what is pending already."""
    rules, old, wanted, found = update.rules, update.old, update.wanted, update.found
    legal, pending = rules.split(old, wanted, found, writer.manager)
    same_deferred = (pending.template, pending.labels, pending.base) == (earlier.template, earlier.labels, earlier.base)
    leaves_more = set(pending.leaves or ()) - set(earlier.leaves or ())
    # An update that is sent whole would take off the finalizer by which a terminating workload leaves its pods.
    lets_go = is_deleting(old) and finalizers_of(wanted) != finalizers_of(old)
    asked = rules.join(legal, earlier)
    if not same_deferred or lets_go or leaves_more or rules.between(asked, wanted) or _lacks(asked, pending, found):
        return None
    warning = f"{rules.title(old)}: this change is already pending. {messages.follow(old)}"
    if previous := annotations_of(old).get(annotations.PREVIOUS):
        legal = with_annotation(legal, annotations.PREVIOUS, previous)
    admitted = managed_fields.unless_only_times_differ(old, rewrite.record(legal, earlier, writer))
    return Decision(Verdict.REWRITE, found, (), warning, warnings=[warning], admitted=admitted)


def _lacks(asked: Json, pending: Pending, found: list[Difference]) -> bool:
    """Whether it differs in a field that is not immutable, but waits for the recreate too."""
    along = pending.fields.keys() - {difference.spec_field for difference in found}
    return any(dig(asked, "spec", key) != pending.fields[key] for key in along)


def _keep_previous(old: Json, new: Json, config: Config, now: float) -> Json:
    """`kubectl replace` drops every annotation that the manifest lacks, and with this one the way back."""
    if annotations.PREVIOUS in annotations_of(new):
        return new
    with suppress(NewerFormat):  # we cannot tell whether that one is still needed, so it stays
        if not consent.is_recent(stored.previous_of(old), config, now):
            return new
    return with_annotation(new, annotations.PREVIOUS, annotations_of(old)[annotations.PREVIOUS])


def report_advice(rulings: list[Ruling], missing: set[Accept]) -> str:
    effects = "; ".join(dict.fromkeys(ruling.consequence for ruling in rulings))
    needs = f", once {annotations.ACCEPT} holds {','.join(sorted(missing))}" if missing else ""
    return (
        "Kubernetes does not allow this, and kube-unstuck is in mode report here. "
        f"In mode fix it would make the change{needs}: {effects}."
    )
