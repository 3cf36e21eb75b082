"""Which volumes `unstuck free` frees, and why it leaves the others."""

from collections.abc import Collection
from dataclasses import dataclass

from unstuck.audit import freeing
from unstuck.audit.inputs.storage import Volume
from unstuck.audit.only_copy import Assessment
from unstuck.formats import annotations
from unstuck.formats.annotations import Mode, lowest
from unstuck.text import age, command, quoted

ONLY_COPY = "it may be the only copy"


@dataclass(frozen=True)
class Wish:
    names: Collection[str] = ()
    namespace: str = ""
    storage_class: str | None = None
    older_than: float = 0
    retained_too: bool = False

    def why_not_meant(self, volume: Volume, now: float) -> str:
        """Only for a volume that is named is this said. Any other is simply not listed."""
        if self.namespace not in ("", volume.claim_namespace):
            return f"its claim was not in the namespace {self.namespace}"
        if self.storage_class not in (None, volume.storage_class):
            return f"its class is {quoted(volume.storage_class)}"
        if self.older_than and volume.aside and now - volume.aside.at < self.older_than:
            return f"it has been set aside for only {age(now - volume.aside.at)}"
        return ""


@dataclass(frozen=True)
class Choice:
    volume: Volume
    assessment: Assessment
    why_kept: str = ""  # empty if it is to be freed
    warnings: tuple[str, ...] = ()  # what whoever agrees to that must know

    @property
    def claim(self) -> str:
        return self.volume.aside.claim if self.volume.aside else self.volume.claim

    @property
    def reasons(self) -> str:
        """For freeing it, or against."""
        return "; ".join(self.warnings if self.assessment.may_be_only_copy else (self.assessment.why, *self.warnings))

    def covers(self, fresh: "Choice") -> bool:
        """Whether somebody who has agreed to this has agreed to that."""
        is_same = (self.volume.uid, self.volume.claim_uid) == (fresh.volume.uid, fresh.volume.claim_uid)
        return is_same and set(fresh.warnings) <= set(self.warnings)


def choose(volume: Volume, assessment: Assessment, wish: Wish, namespace_mode: Mode, now: float) -> Choice:
    def kept(why: str) -> Choice:
        return Choice(volume, assessment, why)

    if why := wish.why_not_meant(volume, now):
        return kept(why)
    if freeing.is_being_freed(volume):
        return Choice(volume, assessment)
    is_named, by_name = volume.name in wish.names, command("unstuck", "free", f"pv/{volume.name}")
    if assessment.passing and not is_named:
        return kept(f"{assessment.why}. Run this again when that has ended")
    if why := freeing.why_impossible(volume):
        return kept(
            f"{ONLY_COPY}: {assessment.why}. Also, {why}" if assessment.may_be_only_copy and volume.aside else why
        )
    policy = volume.aside.reclaim_policy if volume.aside else volume.policy
    warnings = (
        *([f"{ONLY_COPY}: {assessment.why}"] if assessment.may_be_only_copy else []),
        *([f"its own reclaim policy is {policy}, which this overrides"] if freeing.is_retained(volume) else []),
    )
    if not is_named:
        if assessment.may_be_only_copy:
            return kept(f"{warnings[0]}. If nobody needs its data: {by_name}")
        if lowest(volume.mode, namespace_mode, assessment.copy.mode if assessment.copy else Mode.FIX) is not Mode.FIX:
            return kept(f"excludeNamespaces or the annotation {annotations.MODE} protects it. To free it: {by_name}")
        if freeing.is_retained(volume) and not wish.retained_too:
            return kept(f"its own reclaim policy is {policy}. To delete its disk all the same, add --retained")
    return Choice(volume, assessment, "", warnings)
