"""The auditor as a daemon. While it holds the Lease, it watches the cluster, runs checks and carries out changes."""

import asyncio
import gc
from typing import Any

from auditor import history, queue
from auditor.leader import Election
from auditor.loop import Loop
from auditor.metrics import LeaderWork, Metrics
from auditor.runner import Runner
from auditor.watch import Watch
from unstuck import daemon, logs
from unstuck.audit import evaluation
from unstuck.audit.cache import Cache, Input
from unstuck.audit.checks import CHECKS
from unstuck.audit.feeds import feeds_of
from unstuck.audit.inputs.journals import JOURNALS
from unstuck.audit.inputs.kept import UNSETTLED
from unstuck.audit.reader import Reader
from unstuck.audit.scopes import WHOLE_CLUSTER, Scope
from unstuck.changes.kinds import KINDS
from unstuck.changes.procedure import Procedure
from unstuck.config.model import Config
from unstuck.daemon import Address
from unstuck.formats.annotations import Mode
from unstuck.kube.client import Kube
from unstuck.kube.installation import Installation
from unstuck.kube.resources import CLAIM, POD, STATEFUL_SET, Ref
from unstuck.moves.command import abandoned
from unstuck.moves.queue.leases import ASKING, Desk
from unstuck.moves.queue.order import Queue

_PAGES_AT_ONCE = 2


async def serve(kube: Kube, config: Config, installation: Installation, metrics_listen: Address) -> None:
    election, registry = Election(kube, installation.lease, config.timings.lease), daemon.new_registry()
    metrics = Metrics(registry, lambda: election.leading)
    # A watch that is down must not make the pod unready: that would take its webhook out of the Service.
    probes = daemon.telemetry(registry, lambda: None if election.reached_cluster else "the Lease has not been read yet")
    async with daemon.listening(metrics_listen, probes):
        await kube.request("GET", "/version")
        gc.freeze()
        logs.info("the auditor has started", identity=election.identity)
        await election.run(lambda fenced: _lead(fenced, config, installation, metrics))


async def _lead(kube: Kube, config: Config, installation: Installation, metrics: Metrics) -> None:
    checks = [check for check in CHECKS if config.check_mode(check.id) is not Mode.OFF]
    inputs: list[Input[Any]] = [
        JOURNALS,
        *(source for check in checks for source in evaluation.inputs_of(check, config)),
    ]
    inputs += [kind.watched for kind in KINDS.values() if kind.rules.mode(config) is not Mode.OFF]
    keepers = (kind for kind in KINDS.values() if kind.reads_to_move)
    keeps = config.statefulsets.move_data and any(kind.rules.mode(config) is Mode.FIX for kind in keepers)
    inputs += [UNSETTLED] if keeps else []
    holders = ((STATEFUL_SET, POD), (CLAIM, CLAIM)) if keeps else ()
    held = [resource for moved, resource in holders if KINDS[moved.kind].rules.mode(config) is Mode.FIX]
    inputs += [abandoned.HOLDS[resource] for resource in held]
    inputs += [ASKING] if keeps else []
    cache, reader = Cache(inputs), Reader(kube, installation)
    loop = Loop(reader, config, checks, cache, metrics.count)
    try:
        async with asyncio.TaskGroup() as group:

            def wake(ref: Ref) -> None:
                desk.woken.set()
                runner.wake(ref)

            desk = Desk(kube, config, cache, Queue(config, wake))
            procedure = Procedure(kube, installation, config, cache, desk.queue)
            runner = Runner(procedure, cache, group, metrics.count_change)

            def changed(source: Input[Any], scopes: set[Scope]) -> None:
                loop.changed(source, scopes)
                if source is ASKING:
                    desk.woken.set()
                touched = scopes | cache[source].scopes() if WHOLE_CLUSTER in scopes else scopes
                runner.changed(source, [scope for scope in touched if isinstance(scope, str)])

            metrics.work = LeaderWork(loop, runner)
            group.create_task(loop.run())
            group.create_task(queue.serve(desk, installation))
            group.create_task(history.sweep_forever(kube, config, installation))
            if keeps:
                group.create_task(runner.sweep())
            for resource in held:
                group.create_task(abandoned.release_forever(kube, config, cache, resource))
            turns = asyncio.Semaphore(_PAGES_AT_ONCE)
            for feed in feeds_of(cache):
                group.create_task(Watch(reader, feed, changed, config.timings, turns).run())
    finally:
        metrics.work = None
