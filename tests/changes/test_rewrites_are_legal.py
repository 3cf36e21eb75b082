"""Generated pairs of sets, with the real API server as the judge."""

import itertools

import pytest
from hypothesis import given, settings

from tests.support.strategies import pairs, world
from unstuck.changes.deciding.decision import Verdict
from unstuck.changes.statefulsets.rules.decide import decide
from unstuck.config.model import Config
from unstuck.formats import annotations
from unstuck.kube.client import KubeError
from unstuck.kube.objects import with_annotation, with_value
from unstuck.kube.resources import STATEFUL_SET

ACCEPTING = Config.model_validate({"statefulsets": {"accept": ["leave-data", "new-claims-only"]}})


@pytest.mark.oldest
def test_allow_means_legal_and_every_rewrite_is_legal(space, plant):
    plant.stop_webhook()
    api, numbers, seen = space.api, itertools.count(), []
    frozen = int(api.call(api.kube.request("GET", "/version"))["minor"]) <= 31

    def is_legal(name, candidate):
        body = with_value(with_annotation(candidate, annotations.PENDING, None), ("metadata", "resourceVersion"), None)
        try:
            api.call(api.kube.request("PUT", STATEFUL_SET.path(space.name, name), body, {"dryRun": "All"}))
        except KubeError as error:
            assert error.status == 422
            return False
        return True

    @settings(max_examples=150)
    @given(pairs())
    def check(pair):
        name = f"db{next(numbers)}"
        old = space.create(pair[0] | {"metadata": {"name": name}})
        new = old | {"spec": pair[1]["spec"]}
        decision = decide(old, new, world(old, minor=31 if frozen else 32), ACCEPTING, 0)
        seen.append(decision.verdict)
        assert is_legal(name, new) == (decision.verdict is Verdict.ALLOW)
        assert decision.verdict is Verdict.ALLOW or is_legal(name, decision.admitted)

    check()
    assert seen.count(Verdict.REWRITE) > 40 and seen.count(Verdict.ALLOW) > 10
