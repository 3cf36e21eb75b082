"""The command line of `unstuck move`, and its progress."""

from types import SimpleNamespace

import pytest

from tests.support import cli
from unstuck.changes.active import ActiveChange
from unstuck.changes.journal import Journal
from unstuck.cli.output import render, replicas
from unstuck.cli.output.replicas import ByteRate, ReplicaBars
from unstuck.cli.suggestions import Suggestions
from unstuck.formats.stored import Pending
from unstuck.kube.resources import STATEFUL_SET, Ref
from unstuck.moves.state import Turn

MIB = 1 << 20


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("db", "give a namespace with -n, or -A for all"),
        ("-n shop -A --off-node a", "give -n or -A, not both"),
        ("-A db --off-node a", "a SET needs its namespace"),
        ("-n shop", "give a SET, or --off-node, --off-zone or --to-node"),
        ("-A --cancel", "give --off-node, --off-zone or --to-node"),
        ("-A --off-node a --off-zone z", "not both"),
        ("-A --off-node= --to-node b", "is not a Kubernetes name"),
        ("-A --off-zone= --to-node b", "is not the name of a zone"),
    ],
)
def test_a_command_line_that_makes_no_sense_is_refused_without_a_cluster(words, said, tmp_path):
    refused = cli.unstuck("move", *words.split(), "--kubeconfig", tmp_path / "missing")
    assert refused.exit_code == 2 and said in refused.stderr


@pytest.mark.parametrize(
    ("readings", "rate"),
    [
        ([(0, 100), (1, 100)], None),
        ([(0, 100), (5, 600), (9, 600)], 100),  # it does not sag between two reports
        ([(0, 0), (20, 10), (40, 2010)], 100),  # what is long past does not count
        ([(0, 100), (5, 600), (60, 600)], None),
        ([(0, 100), (5, 9000), (6, 0), (8, 200)], 100),  # another round
    ],
)
def test_the_rate_is_that_of_the_last_half_minute(readings, rate):
    meter = ByteRate()
    assert [meter.after(*one) for one in readings][-1] == rate


def test_a_pipe_gets_bytes_rate_and_estimate_at_each_change_of_phase_and_now_and_then(capsys, monkeypatch):
    clock = SimpleNamespace()
    for module in (render, replicas):
        monkeypatch.setattr(module, "time", clock)
    journal = Journal(step="move", workload={}, pending=Pending(uid="", fields={}), uid="", queue=["db-0"])
    change = ActiveChange(Ref(STATEFUL_SET, "shop", "db"), journal=journal)
    with render.bars() as show:
        bars = ReplicaBars(show, Suggestions([]))
        for second in range(13):
            clock.monotonic = lambda now=second: now
            journal.replicas["db-0"] = Turn(
                "copy" if second < 12 else "hold", second * 50 * MIB, 600 * MIB, estimate=6.5
            )
            bars.update(change)
    assert capsys.readouterr().err.splitlines() == [
        "db-0: copy, estimated time down 7s; 0 of 600Mi",
        "db-0: copy, estimated time down 7s; 500Mi of 600Mi at 50Mi/s",
        "db-0: hold, estimated time down 7s; 600Mi of 600Mi",
    ]
