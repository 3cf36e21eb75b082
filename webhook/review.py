"""The AdmissionReview wire format."""

import base64
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, TypedDict

import msgspec
from msgspec import Meta, Struct

from unstuck_core.objects import Json, name_of
from unstuck_core.sets import shape
from unstuck_core.sets.messages import Cause
from unstuck_core.text import excerpt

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


class Kind(Struct):
    kind: str = "StatefulSet"


class Options(Struct, rename="camel"):
    field_manager: str = ""


class _Metadata(TypedDict, total=False):
    name: Any
    namespace: Any
    uid: Any
    selfLink: Any
    labels: Any
    annotations: Any
    ownerReferences: Any
    finalizers: Any
    creationTimestamp: Any
    deletionTimestamp: Any


class _Template(TypedDict, total=False):
    metadata: Any


class _Spec(TypedDict, total=False):
    selector: Any
    serviceName: Any
    podManagementPolicy: Any
    revisionHistoryLimit: Any
    volumeClaimTemplates: Any
    persistentVolumeClaimRetentionPolicy: Any
    updateStrategy: Any
    template: _Template | None


class _Outline(TypedDict, total=False):
    """A set without `managedFields` and the pod's spec: most of its bytes, which most refusals never look at."""

    metadata: _Metadata | None
    spec: _Spec | None


class _Request(Struct, rename="camel"):
    uid: Annotated[str, Meta(min_length=1)]
    operation: str
    kind: Kind | None = None
    user_info: User | None = None
    object: _Outline | None = None
    old_object: _Outline | None = None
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
    new: Json | None  # in outline, if a StatefulSet is created or updated
    old: Json | None  # in outline, if one is updated
    body: bytes

    def whole_sets(self) -> tuple[Json, Json]:
        request = _decode(self.body, _whole)["request"]
        return request["oldObject"], request["object"]


_outlined, _whole = msgspec.json.Decoder(_Envelope), msgspec.json.Decoder()


def _decode(body: bytes, decoder: "msgspec.json.Decoder[Any]") -> Any:
    try:
        return decoder.decode(body)
    except ValueError as error:
        raise BadReview(excerpt(str(error))) from None
    except RecursionError:
        raise BadReview(TOO_DEEP) from None


def parse(body: bytes) -> Review:
    request = _decode(body, _outlined).request
    operation = request.operation if request.kind is None or request.kind.kind == "StatefulSet" else ""
    return Review(
        request.uid,
        request.user_info or User(),
        request.options.field_manager if request.options else "",
        bool(request.dry_run),
        _checked("object", request.object) if operation in ("CREATE", "UPDATE") else None,
        _checked("oldObject", request.old_object) if operation == "UPDATE" else None,
        body,
    )


def _checked(field: str, statefulset: Json) -> Json:
    try:
        shape.check(statefulset)
    except shape.Malformed as error:
        raise BadReview(f"request.{field} is no StatefulSet: {error}") from None
    return statefulset


def encode(review: Review, response: Json) -> bytes:
    response["uid"] = review.uid
    return msgspec.json.encode({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})


def allow(warnings: Sequence[str] = ()) -> Json:
    if len(warnings) > _MAX_WARNINGS:  # the API server drops the last ones past 4 KiB, and those matter most
        warnings = [*warnings[:4], f"... and {len(warnings) - 7} more differences.", *warnings[-3:]]
    return {"allowed": True, "warnings": warnings} if warnings else {"allowed": True}


def rewrite(incoming: Json, admitted: Json, warnings: Sequence[str]) -> Json:
    operations = list(_operations(incoming, admitted, ""))
    patch = {"patchType": "JSONPatch", "patch": base64.b64encode(msgspec.json.encode(operations)).decode()}
    return allow(warnings) | (patch if operations else {})


def refuse(statefulset: Json, status: int, message: str, causes: Sequence[Cause] = ()) -> Json:
    details: Json = {
        "group": "apps",
        "kind": "StatefulSet",
        "name": name_of(statefulset),
        "causes": [{"reason": "FieldValueForbidden", "field": cause.field, "message": cause.text} for cause in causes],
    }
    if status == 429:
        details["retryAfterSeconds"] = 1
    return {
        "allowed": False,
        "status": {"code": status, "reason": _REASONS[status], "message": message, "details": details},
    }


def _operations(before: Any, after: Any, pointer: str) -> Iterator[Json]:
    """Lists are replaced whole, so no operation depends on the ones before it."""
    if not (isinstance(before, dict) and isinstance(after, dict)):
        yield {"op": "replace", "path": pointer, "value": after}
        return
    for key in {**before, **after}:
        path = f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}"
        if key not in after:
            yield {"op": "remove", "path": path}
        elif key not in before:
            yield {"op": "add", "path": path, "value": after[key]}
        elif before[key] != after[key]:
            yield from _operations(before[key], after[key], path)
