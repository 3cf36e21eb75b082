"""Many workloads are changed at random, deleted and pruned, while quotas come and the auditor is killed.

UNSTUCK_RANDOM_CHANGES is the number of changes to StatefulSets to have admitted, and UNSTUCK_RANDOM_SEED the seed.
A seed fixes the dice, but not how the processes interleave, so a failure prints the history of each set that broke.
"""

import itertools
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support.random_run import appliers, report
from tests.support.random_run.disruptions import Disruptions
from tests.support.random_run.manifests import Manifest
from tests.support.random_run.move_owner import MoveOwner, Storage
from tests.support.random_run.object_owners import ClaimOwner, JobOwner, ObjectOwner, ServiceOwner
from tests.support.random_run.owner import Owner
from tests.support.random_run.player import PATIENCE_SECONDS
from tests.support.random_run.pruner import pruning
from tests.support.random_run.tally import (
    CHANGES,
    DELETES,
    KILLS,
    MOVES,
    OBJECTS,
    PRUNES,
    QUOTAS,
    REFUSALS,
    RENAMES,
    SELECTORS,
    Tally,
    claims_added_mid_roll,
    pauses_of,
)
from tests.support.random_run.witness import Witness
from tests.support.random_run.workload_owner import WorkloadOwner
from tests.support.space import Space
from tests.support.workloads import SORTS
from unstuck.kube.objects import format_time
from unstuck.kube.resources import CLAIM
from unstuck.kube.statefulset import split_ordinal

TARGET = int(os.environ.get("UNSTUCK_RANDOM_CHANGES", "200"))
SEED = os.environ.get("UNSTUCK_RANDOM_SEED", "1")
DRY_SECONDS = 2 * PATIENCE_SECONDS  # with no change admitted, after which a run stops short of its target, and fails
TIMINGS = {"firstPoll": "300ms", "poll": "2s"}  # or much of the CPU time goes to the looks of changes that wait
APPLIERS = (appliers.client_side, appliers.server_side)
POLICIES = ("OrderedReady", "Parallel")
# Each role is played once for each way to apply under each policy.
ROLES = ("never-accepts", "opens-mid-roll", "accepts")


def cast(shared, witness_in_new_space, tally):
    space, parts = shared.space, [(r, a, p) for r in ROLES for a in APPLIERS for p in POLICIES]
    parts += [(role, appliers.argo_cd, policy) for role in ("never-accepts", "accepts") for policy in POLICIES]
    for number, (role, applier, policy) in enumerate(parts):
        name, by_argo = f"set{number:02}", applier is appliers.argo_cd
        dice = random.Random(f"{SEED}/{name}")
        manifest = Manifest(name, policy, dice.choice(("Delete", "Retain")), dice.choice((3, None)), by_argo)
        traits = {"accepts": role != "never-accepts", "opens_mid_roll": role == "opens-mid-roll"}
        yield Owner(shared, tally, dice, applier, manifest, **traits)
    for number, (applier, policy) in enumerate(itertools.product((*APPLIERS, appliers.argo_cd), POLICIES)):
        dice = random.Random(f"{SEED}/moved{number}")
        manifest = Storage(f"moved{number}", policy, dice.choice(("Delete", "Retain")), applier is appliers.argo_cd)
        yield MoveOwner(witness_in_new_space(manifest.name), tally, dice, applier, manifest, first_deletes=number % 2)
    for number, (sort, applier) in enumerate(itertools.product(SORTS, APPLIERS)):
        name = f"{sort}{number}"
        yield WorkloadOwner(space, tally, random.Random(f"{SEED}/{name}"), applier, sort, name)
    theirs = witness_in_new_space("objects")
    for number, (role, applier) in enumerate(itertools.product((ClaimOwner, JobOwner, ServiceOwner), APPLIERS)):
        yield role(theirs, tally, random.Random(f"{SEED}/object{number}"), applier, f"object{number}")


def play(owners, disruptions, tally, stand_in):
    with ThreadPoolExecutor(len(owners)) as pool:
        list(pool.map(lambda owner: owner.create(), owners))
        working = []

        def open_while_no_pod_can_start():
            working.extend(pool.submit(owner.work) for owner in owners)
            for owner in owners:
                owner.opened.wait(PATIENCE_SECONDS)

        try:
            disruptions.pause(stand_in, open_while_no_pod_can_start)
            disruptions.until(
                lambda: tally.enough.is_set() or tally.dry_seconds > DRY_SECONDS or all(one.done() for one in working)
            )
        finally:
            tally.enough.set()
    for owner in owners:
        owner.check_again()


@pytest.mark.timeout(1.5 * TARGET + 6 * PATIENCE_SECONDS)
def test_random_changes_lose_nothing_and_every_set_ends_as_its_manifest(space, plant, capsys, request):
    running = plant.run({"timings": TIMINGS})
    began, tally, cluster = format_time(time.time()), Tally(TARGET), space.cluster
    disruptions = Disruptions(running, space, random.Random(SEED), tally)
    with ExitStack() as stack:

        def witness_in_new_space(name):
            own = Space(cluster, cluster.api.namespace(f"{space.name}-{name}"), space.folder)
            request.addfinalizer(own.clear)
            return stack.enter_context(Witness(own).watching())

        witness = stack.enter_context(Witness(space).watching())
        owners = list(cast(witness, witness_in_new_space, tally))
        with pruning({one.witness for one in owners if one.applier is appliers.argo_cd}, random.Random(SEED), tally):
            play(owners, disruptions, tally, cluster.stand_in)

    by_name = {owner.name: owner for owner in owners if isinstance(owner, Owner)}
    for owner in owners:
        if isinstance(owner, WorkloadOwner):
            owner.check_strategy(witness)
        if isinstance(owner, ObjectOwner):
            owner.check_pods()
    seen = witness.claims
    for name, claim in witness.lost_claims.items():
        by_name[split_ordinal(name)[0].rpartition("-")[2]].faults.append(f"the PVC {name} was lost: {claim}")
    bad = [owner for owner in owners if owner.faults]
    summary = (
        f"Random run with UNSTUCK_RANDOM_SEED={SEED} UNSTUCK_RANDOM_CHANGES={TARGET}, begun at {began}: "
        f"{len(bad)} of {len(owners)} workloads broke a promise, with {len(seen)} PVCs and "
        f"{sum(len(witness.recreates(name)) for name in by_name)} recreates of sets {tally}"
    )
    with capsys.disabled():
        print(f"\n{summary}")
    if bad:
        pytest.fail("\n\n".join([summary, *(report.describe(owner, disruptions) for owner in bad)]), pytrace=False)

    pauses = (pauses_of(process.name) for process in (cluster.controllers, cluster.stand_in))
    required = (
        REFUSALS,
        MOVES,
        RENAMES,
        KILLS,
        DELETES,
        QUOTAS,
        PRUNES.format(CLAIM.plural),
        *pauses,
        *map(claims_added_mid_roll, POLICIES),
        *map(SELECTORS.format, SORTS),
        *map(OBJECTS.format, (CLAIM.kind, "Job", "Service")),
    )
    assert [what for what in required if not tally.counts[what]] == [], summary
    assert tally.counts[CHANGES] >= TARGET and len(seen) >= 3 * len(by_name), summary
