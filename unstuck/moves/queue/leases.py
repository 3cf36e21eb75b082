"""How `unstuck move` takes its turns in the auditor's queue.

No auditor reads that command's journal, and its user has no rights in the install namespace. So it asks through a
Lease beside its journal, and the auditor answers on that Lease.
"""

import asyncio
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from unstuck import logs
from unstuck.audit.cache import Cache, Input, Record, identity
from unstuck.audit.scopes import WHOLE_CLUSTER
from unstuck.config.model import Config
from unstuck.config.window import Window
from unstuck.formats import annotations
from unstuck.kube.client import Kube, KubeError, unless
from unstuck.kube.installation import Installation, is_held
from unstuck.kube.objects import Json, annotations_of, canonical, format_time, text_at
from unstuck.kube.resources import LEASE, NAMESPACE, Ref
from unstuck.moves.queue.order import Queue
from unstuck.moves.state import Ticket, TicketState

_LABEL = _QUESTION = annotations.PREFIX + "turn"
_ANSWER = annotations.PREFIX + "answer"


class Question(msgspec.Struct, rename="camel"):
    asker: str  # so that no process takes an answer that was given to an earlier one
    nodes: list[str]
    gave_up: bool


class Answer(msgspec.Struct, rename="camel"):
    to: Question
    state: TicketState
    position: int | None
    in_the_way: bool
    window: Json


def _answer_in(text: str) -> Answer | None:
    with suppress(ValueError):
        return msgspec.json.decode(text, type=Answer)
    return None


@dataclass
class Asker:
    """The command's side, for one move."""

    kube: Kube
    config: Config
    installation: Installation
    journal: Ref  # its Secret, which owns the Lease
    _identity: str = field(default_factory=lambda: secrets.token_hex(8))
    _answer: Answer | None = None
    _unanswered_since: float | None = None
    _is_asking: bool = False

    @property
    def _lease(self) -> Ref:
        return Ref(LEASE, self.journal.namespace, self.journal.name)

    @property
    def window(self) -> Window:
        with suppress(ValueError):
            if self._answer:
                return Window.model_validate(self._answer.window)
        return self.config.moves.window

    async def ask(self, ref: Ref, ticket: Ticket, nodes: list[str]) -> TicketState:
        question, lease = Question(self._identity, nodes, bool(ticket.gave_up)), await self.kube.get(self._lease)
        metadata: Json = {"labels": {_LABEL: "true"}, "annotations": {_QUESTION: canonical(question)}}
        self._is_asking = True
        if not lease:
            owner = {"apiVersion": "v1", "kind": "Secret", "name": self.journal.name, "uid": self.journal.uid}
            metadata |= {"namespace": self._lease.namespace, "name": self._lease.name, "ownerReferences": [owner]}
            await self.kube.create(LEASE, {"metadata": metadata})
        elif annotations_of(lease).get(_QUESTION) != canonical(question):
            await self.kube.patch(self._lease, {"metadata": metadata})
        answer = _answer_in(annotations_of(lease).get(_ANSWER, ""))
        if answer and answer.to.asker == self._identity:
            self._answer = answer
            has_all = answer.state is TicketState.RUNNING and set(nodes) <= set(answer.to.nodes)
            if has_all or (answer.to == question and await may_have_auditor(self.kube, self.installation)):
                self._unanswered_since = None
                return answer.state
        # The auditor may have gone, or may have moves switched off. One that has answered may have a successor.
        self._unanswered_since = self._unanswered_since or time.monotonic()
        if time.monotonic() - self._unanswered_since >= self.config.timings.lease * (2 if self._answer else 1):
            return TicketState.RUNNING
        return TicketState.PLACED if ticket.has_place else TicketState.QUEUED

    async def leave(self, ref: Ref) -> None:
        if self._is_asking:
            with suppress(KubeError):  # the auditor forgets a Lease that is not renewed
                await self.kube.delete(self._lease)
            self._is_asking = False

    def position(self, ref: Ref) -> int | None:
        return self._answer.position if self._answer else None

    def is_in_the_way(self, ref: Ref) -> bool:
        return bool(self._answer and self._answer.in_the_way)

    async def renew(self) -> None:
        if self._is_asking:
            lease = await self.kube.patch(
                self._lease, {"spec": {"renewTime": format_time(time.time(), "microseconds")}}
            )
            if (answer := _answer_in(annotations_of(lease).get(_ANSWER, ""))) and answer.to.asker == self._identity:
                self._answer = answer


async def may_have_auditor(kube: Kube, installation: Installation) -> bool:
    with unless(403):
        return is_held(await kube.get(installation.lease), time.time())
    with unless(403):
        return bool(await kube.get(Ref(NAMESPACE, "", installation.namespace)))
    return True


@dataclass(frozen=True, slots=True)
class Asking(Record):
    question: str
    renewed: str
    answer: str


def _asking(raw: Json) -> Asking:
    notes = annotations_of(raw)
    return Asking(*identity(raw), notes.get(_QUESTION, ""), text_at(raw, "spec", "renewTime"), notes.get(_ANSWER, ""))


ASKING = Input(LEASE, _asking, labels=_LABEL)


def _key(lease: Asking) -> Ref:
    return Ref(LEASE, lease.namespace, lease.name, lease.uid)


@dataclass
class Desk:
    """The auditor's side. Silence is timed on its own clock, since the command's may be wrong."""

    kube: Kube
    config: Config
    cache: Cache
    queue: Queue
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    _heard: dict[Ref, tuple[tuple[str, str], float]] = field(default_factory=dict)

    def tickets(self) -> dict[Ref, Ticket]:
        """As the last leader has answered."""
        answers = ((one, _answer_in(one.answer)) for one in self.cache[ASKING].within(WHOLE_CLUSTER))
        found = {_key(one): Ticket(one.created, answer.state, answer.to.nodes) for one, answer in answers if answer}
        self._heard = dict.fromkeys(found, (("", ""), time.monotonic()))
        return found

    async def run(self) -> None:
        while True:
            self.woken.clear()
            leases = {_key(one): one for one in self.cache[ASKING].within(WHOLE_CLUSTER)}
            for gone in self._heard.keys() - leases.keys():
                del self._heard[gone]
                await self.queue.leave(gone)
            for ref, lease in leases.items():
                if (answer := await self._answer(ref, lease)) != lease.answer:
                    try:
                        with unless(404, 409):
                            await self.kube.patch(ref, {"metadata": {"annotations": {_ANSWER: answer or None}}})
                    except KubeError as error:
                        logs.warning("could not answer unstuck move", object=str(ref), error=str(error))
            with suppress(TimeoutError):
                async with asyncio.timeout(self.config.timings.poll):
                    await self.woken.wait()

    async def _answer(self, ref: Ref, lease: Asking) -> str:
        """Empty if it is not in the queue."""
        now, sign = time.monotonic(), (lease.question, lease.renewed)
        if ref not in self._heard or self._heard[ref][0] != sign:
            self._heard[ref] = sign, now
        with suppress(ValueError):
            if now - self._heard[ref][1] < self.config.timings.abandoned_hold:
                question = msgspec.json.decode(lease.question, type=Question)
                ticket = Ticket(lease.created, gave_up="it waits for somebody" * question.gave_up)
                state, queue = await self.queue.ask(ref, ticket, question.nodes), self.queue
                window = queue.window.model_dump(mode="json", by_alias=True)
                return canonical(Answer(question, state, queue.position(ref), queue.is_in_the_way(ref), window))
        await self.queue.leave(ref)
        return ""
