"""The AdmissionReview wire format."""

import base64
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import jsonpatch
import msgspec
from msgspec import Meta, Struct

from unstuck.changes.deciding.decision import Cause
from unstuck.changes.kind import Kind
from unstuck.changes.kinds import KINDS
from unstuck.kube.objects import Json, name_of
from unstuck.kube.resources import Ref, Resource
from unstuck.text import excerpt, printable

_REASONS = {403: "Forbidden", 409: "Conflict", 422: "Invalid", 429: "TooManyRequests"}
_MAX_WARNINGS = 8
TOO_DEEP = "it is nested too deeply"


class BadReview(Exception):
    pass


class User(Struct):
    username: str = ""
    uid: str = ""
    groups: list[str] | None = None
    extra: dict[str, list[str]] | None = None


class _GroupKind(Struct):
    group: str
    kind: str


class Options(Struct, rename="camel"):
    field_manager: str = ""


class _Request(Struct, rename="camel"):
    uid: Annotated[str, Meta(min_length=1)]
    operation: str
    kind: _GroupKind
    user_info: User | None = None
    object: Json | None = None
    old_object: Json | None = None
    options: Options | None = None
    dry_run: bool | None = None


class _Envelope(Struct, rename="camel"):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: _Request


class Review(Struct):
    uid: str
    user: User
    field_manager: str
    dry_run: bool
    kind: Kind[Any] | None  # None if this release does not know it
    about: Resource
    new: Json  # empty unless the object is created or updated
    old: Json  # empty unless it is updated

    @property
    def title(self) -> str:
        return printable(str(Ref.to(self.about, self.old or self.new)))


def parse(body: bytes) -> Review:
    try:
        request = msgspec.json.decode(body, type=_Envelope).request
    except ValueError as error:
        raise BadReview(excerpt(str(error))) from None
    except RecursionError:
        raise BadReview(TOO_DEEP) from None
    named, kind = request.kind, KINDS.get(request.kind.kind)
    if kind and named.group != kind.resource.group:
        kind = None  # OpenKruise has a StatefulSet too
    return Review(
        request.uid,
        request.user_info or User(),
        request.options.field_manager if request.options else "",
        bool(request.dry_run),
        kind,
        kind.resource if kind else Resource(f"{named.group}/", named.kind, ""),
        _checked(kind, "object", request.object) if request.operation in ("CREATE", "UPDATE") else {},
        _checked(kind, "oldObject", request.old_object) if request.operation == "UPDATE" else {},
    )


def _checked(kind: Kind[Any] | None, field: str, workload: Json | None) -> Json:
    if kind:
        try:
            kind.rules.check_shape(workload or {})
        except ValueError as error:
            raise BadReview(f"request.{field} is no {kind.resource.kind}: {error}") from None
    return workload or {}


def encode(review: Review, response: Json) -> bytes:
    response["uid"] = review.uid
    return msgspec.json.encode({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})


def allow(warnings: Sequence[str] = ()) -> Json:
    if len(warnings) > _MAX_WARNINGS:  # the API server drops the last ones past 4 KiB, and those matter most
        warnings = [*warnings[:4], f"... and {len(warnings) - 7} more differences.", *warnings[-3:]]
    return {"allowed": True, "warnings": warnings} if warnings else {"allowed": True}


def rewrite(incoming: Json, admitted: Json, warnings: Sequence[str]) -> Json:
    try:
        operations = jsonpatch.make_patch(incoming, admitted).patch
    except RecursionError:
        raise BadReview(TOO_DEEP) from None
    patch = {"patchType": "JSONPatch", "patch": base64.b64encode(msgspec.json.encode(operations)).decode()}
    return allow(warnings) | (patch if operations else {})


def refuse(asked: Review, status: int, message: str, causes: Sequence[Cause] = ()) -> Json:
    details: Json = {
        "group": asked.about.group,
        "kind": asked.about.kind,
        "name": name_of(asked.old or asked.new),
        "causes": [{"reason": cause.reason, "field": cause.field, "message": cause.text} for cause in causes],
    }
    if status == 429:
        details["retryAfterSeconds"] = 1
    return {
        "allowed": False,
        "status": {"code": status, "reason": _REASONS[status], "message": message, "details": details},
    }
