"""The rules of the limit on a replica's time down, and of its estimate."""

import pytest

from unstuck.formats.annotations import MAX_DOWN
from unstuck.kube.objects import format_time
from unstuck.moves.holders.held_pods import restart_seconds
from unstuck.moves.limit import BadLimit, Limit
from unstuck.moves.state import Turn
from unstuck.text import duration, rounded_up


def limit_of(workload=None, data=None, wal=None):
    def annotated(name, value):
        notes = {} if value is None else {MAX_DOWN: value}
        return {"metadata": {"namespace": "shop", "name": name, "annotations": notes}}

    claims = [annotated("data-db-0", data), annotated("wal-db-0", wal)]
    return Limit.of(600, annotated("db", workload) | {"kind": "StatefulSet"}, claims)


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({}, "10m from moves.maxDown"),
        ({"workload": " 90m "}, "1h30m from the annotation on statefulset/db"),
        ({"workload": "1m", "wal": "1h"}, "1h from the annotation on pvc/wal-db-0"),
        ({"data": "1h", "wal": "4500ms"}, "4.5s from the annotation on pvc/wal-db-0"),
    ],
)
def test_a_claim_wins_over_the_workload_and_that_over_the_config(values, said):
    assert str(limit_of(**values)) == f"the limit of {said}"


@pytest.mark.parametrize("value", ["", "0", "0s", "30", "-1m", "10 minutes", "1,5m", "9" * 30 + "y", "1m\x1b[2J"])
@pytest.mark.parametrize(("key", "title"), [("workload", "statefulset/db"), ("data", "pvc/data-db-0")])
def test_a_bad_value_is_named_with_its_object_even_beside_a_good_one(key, title, value):
    with pytest.raises(BadLimit, match=f'on {title} is "') as error:
        limit_of(wal="1h", **{key: value})
    assert str(error.value).isprintable()


@pytest.mark.parametrize(
    ("values", "turn", "why", "objects", "enough"),
    [
        ({}, Turn(estimate=601), "estimated time down, 11m, is over the limit of 10m", "statefulset/db", "22m"),
        ({"data": "5s", "wal": "1h"}, Turn(estimate=5.1), "6s, is over the limit of 5s", "pvc/data-db-0", "12s"),
        ({"data": "5s", "wal": "9s"}, Turn(estimate=20), "limit of 5s", "pvc/data-db-0 pvc/wal-db-0", "40s"),
        ({"workload": "30s"}, Turn(estimate=5, overran=30), "its last pass overran 30s", "statefulset/db", "1m"),
        ({"workload": "10s"}, Turn(overran=30), "it has the limit of 10s", "statefulset/db", "1m"),
        ({"workload": "3s"}, Turn(restart=3), "its restart alone, 3s, uses up", "statefulset/db", "6s"),
    ],
)
def test_a_replica_that_does_not_fit_is_told_a_command_that_is_enough(values, turn, why, objects, enough):
    said = limit_of(**values).why_not_stop("db-0", turn)
    assert why in said and said.endswith(f"run: kubectl -n shop annotate --overwrite {objects} {MAX_DOWN}={enough}")


@pytest.mark.parametrize("turn", [Turn(restart=3), Turn(estimate=600), Turn(estimate=5, overran=599)])
def test_a_replica_stops_with_no_estimate_with_one_that_fits_or_under_a_raised_limit(turn):
    assert limit_of().why_not_stop("db-0", turn) is None


@pytest.mark.parametrize(
    ("init_at", "started_at", "ready", "seconds"),
    [
        (None, -20, "True", 23),
        (-50, -20, "True", 53),
        pytest.param(-90_000, -20, "True", 23, id="restarted-a-day-later"),
        pytest.param(None, -90_000, "True", 3, id="flapped-a-day-later"),
        (None, 5, "True", 3),
        (None, -20, "False", 3),
    ],
)
def test_a_restart_is_expected_to_take_as_long_as_the_last_plausible_start(init_at, started_at, ready, seconds):
    def statuses(state, at):
        return [] if at is None else [{"state": {state: {"startedAt": format_time(1e9 + at)}}}]

    status = {
        "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": format_time(1e9)}],
        "initContainerStatuses": statuses("terminated", init_at),
        "containerStatuses": statuses("running", started_at),
    }
    assert restart_seconds({"status": status}) == seconds


@pytest.mark.parametrize(
    ("seconds", "exact", "coarse"),
    [(0, "0s", "0s"), (3.2, "3.2s", "4s"), (90, "1m30s", "1m30s"), (3601, "1h1s", "1h1m")],
)
def test_durations_are_written_as_the_annotation_takes_them(seconds, exact, coarse):
    assert (duration(seconds), rounded_up(seconds)) == (exact, coarse)
