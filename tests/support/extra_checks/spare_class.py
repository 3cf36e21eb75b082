"""A check about the cluster. It deletes the StorageClasses that its settings list, if no PVC anywhere asks for them."""

from dataclasses import dataclass
from functools import partial

from pydantic import Field

from unstuck.audit.cache import Input, Reach, Record, identity
from unstuck.audit.check import About, Check, CheckSettings, InputPerEntry, Right
from unstuck.audit.findings import Delete, Finding, Fix
from unstuck.config.settings import Section
from unstuck.kube.objects import name_of, text_at
from unstuck.kube.resources import CLAIM, STORAGE_CLASS


class Spare(Section):
    name_prefix: str


class SpareClassSettings(CheckSettings):
    spare_classes: tuple[Spare, ...] = Field((), description="the classes that may go")


@dataclass(frozen=True, slots=True)
class ClassInUse(Record):
    storage_class: str


def _spare(entry, raw):
    return Record(*identity(raw)) if name_of(raw).startswith(entry.name_prefix) else None


SPARE = InputPerEntry(
    "spare_classes",
    STORAGE_CLASS,
    lambda entry: Input(STORAGE_CLASS, partial(_spare, entry), Reach.CLUSTER, metadata_only=True),
    entries_are_names=False,
)
IN_USE = Input(CLAIM, lambda raw: ClassInUse(*identity(raw), text_at(raw, "spec", "storageClassName")))


def find(view, settings, now):
    in_use = {claim.storage_class for claim in view[IN_USE]}
    for spare in (one for source in SPARE.inputs(settings) for one in view[source] if one.name not in in_use):
        target = spare.ref(STORAGE_CLASS)
        fix = Fix("deleted it", (Delete(target),))
        yield Finding(target, spare.mode, "spare", "no PVC asks for it", spare.created, fix=fix)


CHECK = Check(
    id="spare-class",
    about=About.CLUSTER,
    settings=SpareClassSettings,
    examines=(SPARE,),
    also_reads=(IN_USE,),
    find=find,
    rights_to_fix=(Right(SPARE, ("get", "delete")),),
    finds="a StorageClass that no PVC asks for",
    after_counts_from="its creation",
    fix="delete it",
)
