"""What stands in for a volume's files, and for the mover that copies them.

A pod with the annotation `stand-in/signs` adds its UID to each of its volumes' annotation `stand-in/data` as it starts.
So a volume is whole and current only if it lists every pod that its replica has had.
A mover copies that annotation when it is told that the replica has stopped. Until then the copy says `partial`.
Its source's claim steers it with the annotation `stand-in/mover`: `wait:<task>`, `fail:<task>` or `oom:<task>`.
What that claim's annotation `stand-in/report` holds, as JSON, is added to the mover's reports. With
`selinux`, the Node relabels volumes. With `busy`, no second pod can mount the volume while its replica runs.
"""

import msgspec

from unstuck.kube.client import Kube
from unstuck.kube.objects import (
    Json,
    annotations_of,
    claims_named_by,
    container_statuses,
    contains,
    maps_at,
    namespace_of,
    text_at,
    uid_of,
)
from unstuck.kube.resources import CLAIM, POD, VOLUME, Ref
from unstuck.moves.pods import APART, NO_LEVEL, PEER, STOPPED
from unstuck_mover.protocol import MoverReport, Task

SIGNS, DATA, STEERING = "stand-in/signs", "stand-in/data", "stand-in/mover"
REPORT = "stand-in/report"
POD_ADDRESS = "192.0.2.1"  # only so that a Service has endpoints; it is reserved for examples, and nothing calls it
SIZE, LAST_PASS = 1 << 20, 0.5


async def _storage(kube: Kube, pod: Json, name: str) -> tuple[Json, Json]:
    claim = await kube.get(Ref(CLAIM, namespace_of(pod), name)) or {}
    volume = text_at(claim, "spec", "volumeName")
    return claim, (await kube.get(Ref(VOLUME, "", volume)) if volume else None) or {}


async def _write(kube: Kube, volume: Json, data: str) -> None:
    if volume and annotations_of(volume).get(DATA) != data:
        await kube.patch(Ref.to(VOLUME, volume, unchanged=False), {"metadata": {"annotations": {DATA: data}}})


async def sign(kube: Kube, pod: Json) -> None:
    for name in claims_named_by(pod) if SIGNS in annotations_of(pod) else ():
        _, volume = await _storage(kube, pod, name)
        await _write(
            kube, volume, " ".join(dict.fromkeys((*annotations_of(volume).get(DATA, "").split(), uid_of(pod))))
        )


async def act_as_mover(kube: Kube, pod: Json) -> None:
    if text_at(pod, "status", "phase") not in ("Pending", "Running"):
        return
    status: Json = {"podIP": POD_ADDRESS}
    state: Json = {"terminated": {"exitCode": 0}}
    before = {one["name"]: one["state"] for one in container_statuses(pod) if "terminated" in one["state"]}
    for key, statuses in (("initContainers", "initContainerStatuses"), ("containers", "containerStatuses")):
        for container in maps_at(pod, "spec", key):
            has_turn = state.get("terminated", {}).get("exitCode") == 0
            if has_turn:
                state = before.get(container["name"]) or await _run(kube, pod, container)
            shown = state if has_turn else {"waiting": {"reason": "PodInitializing"}}
            fields = {"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0}
            status.setdefault(statuses, []).append({**fields, "ready": False, "state": shown})
    code = state.get("terminated", {}).get("exitCode")
    status["phase"] = "Running" if code is None else "Failed" if code else "Succeeded"
    if not contains(pod["status"], status):
        await kube.patch(Ref.to(POD, pod), {"status": status}, "status")


async def _run(kube: Kube, pod: Json, container: Json) -> Json:
    task, volumes = container["name"], [one for one in container["args"][1:] if not one.startswith("--")]
    estimates = task == Task.COPY and container["args"][-1].startswith("--bandwidth=")  # an older release's does not
    report = msgspec.to_builtins(MoverReport(SIZE, SIZE, last_pass=LAST_PASS if estimates else None))
    if "broken" in container["image"]:
        return {"waiting": {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{container["image"]}"'}}
    copies = [name for name in claims_named_by(pod) if name.endswith("-new")]
    if task == Task.PREPARE:
        return await _prepare(kube, pod, container["args"])
    if task == Task.SERVE or (APART in container["args"] and PEER not in annotations_of(pod)):
        return {"running": {}}
    for argument, copy in zip(volumes, copies, strict=True):
        claim, source = await _storage(kube, pod, argument.partition("=")[0])
        steering = annotations_of(claim).get(STEERING)
        if steering == f"wait:{task}" or (task == Task.FINISH and not annotations_of(pod).get(STOPPED)):
            return {"running": {}}
        if steering == f"oom:{task}":
            return {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}
        report |= msgspec.json.decode(annotations_of(claim).get(REPORT, "{}"))
        if steering == f"fail:{task}":
            report = msgspec.to_builtins(MoverReport(problem=f"the stand-in's {task} has failed"))
        elif task != Task.CHECK:
            data = annotations_of(source).get(DATA, "") if task == Task.FINISH else "partial"
            await _write(kube, (await _storage(kube, pod, copy))[1], data)
    return _ended(report)


async def _prepare(kube: Kube, pod: Json, arguments: list[str]) -> Json:
    steerings = [annotations_of((await _storage(kube, pod, name))[0]).get(STEERING) for name in claims_named_by(pod)]
    if NO_LEVEL in arguments and "busy" in steerings:
        return {"waiting": {"reason": "PodInitializing"}}
    if NO_LEVEL in arguments and "selinux" in steerings:
        return _ended(msgspec.to_builtins(MoverReport(problem="it would relabel the volumes", relabels=True)))
    return _ended(msgspec.to_builtins(MoverReport(certificate=uid_of(pod) if APART in arguments else "")))


def _ended(report: Json) -> Json:
    return {"terminated": {"exitCode": int("problem" in report), "message": msgspec.json.encode(report).decode()}}
