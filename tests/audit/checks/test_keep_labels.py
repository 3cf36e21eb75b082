"""The one setting that two checks share."""

import pytest

from tests.support.objects import LONG_AGO, pvc
from unstuck.audit import evaluation
from unstuck.audit.cache import Cache
from unstuck.audit.checks import orphaned_claim, unused_claim
from unstuck.audit.inputs.storage import CLAIMS
from unstuck.config.model import Config


@pytest.mark.parametrize("configured", ["orphaned-claim", "unused-claim"])
@pytest.mark.parametrize(("check", "stem"), [(orphaned_claim.CHECK, "data-db-"), (unused_claim.CHECK, "uploads")])
def test_keep_labels_of_either_claim_check_count_for_both(configured, check, stem):
    config = Config.model_validate({"checks": {configured: {"keepLabels": ["team=data"]}}})
    cache = Cache(evaluation.inputs_of(check, config))
    for name, team in ((f"{stem}0", "data"), (f"{stem}1", "web")):
        stored = {"namespace": "shop", "uid": name, "resourceVersion": "1", "creationTimestamp": LONG_AGO}
        cache[CLAIMS].put(("shop", name), CLAIMS.compact(pvc(name, labels={"team": team}, metadata=stored)))
    findings, _ = evaluation.run(check, cache, "shop", config, 0)
    assert [one.target.name for one in findings] == [f"{stem}1"]
