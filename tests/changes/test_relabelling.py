"""Which labels an old pod has after each of several selectors."""

from itertools import pairwise

import pytest

from tests.support.frozen_cases import patched
from tests.support.workloads import web
from unstuck.changes.recreating.relabelling import Relabelling
from unstuck.formats import annotations
from unstuck.kube.objects import contains, labels_of, with_annotation, with_value

OWN = {"app": "web", "version": "1"}
POD = {"metadata": {"labels": OWN}}


def after(pod, *workloads):
    for old, new in pairwise((web(selector=OWN), *workloads)):
        patch_for = Relabelling(old, old, new).for_adopted_pod
        pod = patched(pod, patch_for(pod))
        assert contains(pod, patch_for(pod)), "a repeat would write again"
    return labels_of(pod)


@pytest.mark.parametrize(
    ("operator", "values", "asked", "version"),
    [
        ("In", ["1", "2"], "2", "1"),
        ("In", ["2"], "2", "2"),
        ("Exists", [], "2", "1"),
        ("NotIn", ["1"], "2", "2"),
        ("DoesNotExist", [], None, None),
    ],
)
def test_a_value_that_an_expression_allows_stays(operator, values, asked, version):
    expressions = [{"key": "version", "operator": operator, "values": values}]
    new = with_value(web(labels=asked and {"version": asked}), ("spec", "selector", "matchExpressions"), expressions)
    assert after(POD, new).get("version") == version
    assert after(POD, new, web(selector=OWN)) == OWN


def test_a_given_label_stays_for_as_long_as_the_pod_template_has_it():
    named, kept = web(selector={"name": "web"}), web(labels={"name": "web"})
    assert after(POD, named, kept) == OWN | {"name": "web"}
    assert after(POD, named, kept, web(selector={"app": "web", "version": "3"}), web()) == OWN


@pytest.mark.parametrize("note", ["{", "[]", '{"version": 2}', '{"version": "no label"}', '{"no key": "1"}'])
def test_a_spoilt_note_gives_no_label(note):
    assert after(with_annotation(POD, annotations.ORIGINAL_LABELS, note), web()) == OWN
