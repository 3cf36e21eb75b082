import os
import random
from contextlib import contextmanager

import pytest

from tests.mover.random_run import faults_of
from tests.mover.two_pods import relayed


def assert_identical(found, names):
    assert {seed: faults for seed, (_, faults) in found.items() if faults} == {}
    assert sum(count for count, _ in found.values()) > names


@pytest.mark.parametrize("first", [0, 10, 20])
def test_the_copy_is_identical_whatever_is_changed_and_whenever_the_mover_is_killed(tmp_path, first):
    assert_identical({seed: faults_of(tmp_path, seed) for seed in range(first, first + 10)}, 50)


def test_it_is_so_too_if_connections_are_cut_and_readers_replaced_at_random(tmp_path, ends):
    rounds, deaths, cuts = counts = [tmp_path / name for name in ("rounds", "deaths", "cuts")]
    for one in counts:  # as the sizes of files, since each round has processes of its own
        one.touch()

    @contextmanager
    def connect(answer):
        os.truncate(rounds, seed := rounds.stat().st_size + 1)
        dice = random.Random(seed)
        last_death, asked = deaths.stat().st_size + dice.randrange(3), []

        def answer_or_die(request):
            asked.append(request)
            if (dead := deaths.stat().st_size) < last_death and len(asked) > (seed + 7 * dead) % 13:
                os.truncate(deaths, dead + 1)
                os._exit(0)
            return answer(request)

        with relayed(*ends, answer_or_die) as (to_reader, relay):
            relay.allowances = iter([dice.randrange(dice.choice((3000, 6000, 20_000, 200_000))) for _ in range(8)])
            yield to_reader
            os.truncate(cuts, cuts.stat().st_size + relay.connections - 1)

    assert_identical({seed: faults_of(tmp_path, seed, connect) for seed in range(100, 110)}, 50)
    assert cuts.stat().st_size > 50 and deaths.stat().st_size > 10
