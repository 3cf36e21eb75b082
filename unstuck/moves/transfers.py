"""Which claims need a new volume. That is always read from the claims themselves, so a move can begin at any point."""

from collections.abc import Iterator
from dataclasses import dataclass

from unstuck.changes.deciding.decision import Misfit
from unstuck.kube.claims import (
    ONE_POD,
    Claim,
    StorageClasses,
    access_modes,
    class_of,
    requested_size,
    volume_of,
)
from unstuck.kube.objects import Json, digest, name_of, quantity


@dataclass(frozen=True)
class Transfer:
    """One claim whose files are to be copied."""

    claim: Json
    template: Json  # what the claim is to be like
    staging: str  # the name of the claim that has the new volume until then
    lent_to: str = ""  # and of the one that has the old volume for the movers, if this one cannot be mounted

    @classmethod
    def of(cls, claim: Json, template: Json, stem: str, mark: str) -> "Transfer":
        """Another old volume or another wish gives another staging claim, so that no stale copy is ever used."""
        shape = class_of(template), sorted(access_modes(template)), quantity(requested_size(template))
        return cls(claim, template, f"{stem[:240]}-{digest([mark, volume_of(claim), *map(str, shape)])[:6]}-new")

    @property
    def name(self) -> str:
        return name_of(self.claim)

    @property
    def source(self) -> str:
        return self.lent_to or self.name

    @property
    def is_exclusive(self) -> bool:
        """Whether no mover can mount it while its holder runs."""
        return ONE_POD in access_modes(self.claim)


Due = dict[str, list[Transfer]]  # by the name of their holder, in the order of the turns


def misfits(claim: Json, template: Json, classes: StorageClasses) -> Iterator[Misfit]:
    has, size = Claim.of(claim), quantity(requested_size(template))
    wanted_class = classes.default if class_of(template) is None else class_of(template)
    if (has.storage_class or "") != (wanted_class or ""):
        yield Misfit.CLASS
    if access_modes(claim) != access_modes(template):
        yield Misfit.MODES
    if quantity(requested_size(claim)) > size:  # a provisioner may round its capacity up
        yield Misfit.LARGER
    if has.size < size and has.storage_class not in classes.expanding:
        yield Misfit.SMALLER
