"""A suggested command goes to the same cluster, as the same user, however its program spells that."""

import pytest

from unstuck.cli.suggestions import Suggestions
from unstuck.text import kubectl

GIVEN = Suggestions([("context", "prod"), ("as", "a b"), ("as-group", "g"), ("installed-config", None)])
SAME = "--context=prod '--as=a b' --as-group=g"
ODD = kubectl("shop", "patch", "sts", "db.", "-p", '{"it\'s": "a: kubectl get x. y"}')


@pytest.mark.parametrize(
    ("message", "added"),
    [
        ("unstuck audit -n shop --check ztp-lock --fix<>", f"{SAME} --installed-config"),
        ("run: unstuck move -n shop db<>. Then wait.", SAME),
        ("undo: unstuck restore -n shop data --as old<>", "--context=prod '--as-user=a b' --as-group=g"),
        ("look: kubectl -n a describe pod b.c<>; if not: kubectl delete pv d --wait=false<>", SAME),
        (f"{ODD}<> && kubectl -n shop delete pod db-0<>", SAME),
        ("first cancel it (kubectl -n a annotate sts b x.io/pending-<>). Or:\n  kubectl get pv<>\nmore", SAME),
        ("HELM_DRIVER=configmap helm -n a rollback b<>", "--kube-context=prod '--kube-as-user=a b' --kube-as-group=g"),
        ("if `unstuck status` shows none, kube-unstuck audit logs and kubectl get along", ""),
    ],
)
def test_the_flags_go_to_the_end_of_each_command_and_nowhere_else(message, added):
    assert GIVEN.completed(message.replace("<>", "")) == message.replace("<>", f" {added}")
