"""What holds for every check: modes, settings of its own, and malformed objects."""

import gzip
import json

import pytest

from tests.audit.checks.expectations import FIX_ALL, judge
from tests.audit.checks.test_kured_lock import GONE_NODE, NO_LOCK
from tests.support.objects import application, helm_record, kured, machine, state_lock, ztp_lock
from unstuck.formats import annotations
from unstuck.kube.objects import union
from unstuck.kube.resources import NAMESPACE


def test_malformed_objects_spoil_only_themselves(space):
    no_status = machine("no-status")
    del no_status["status"]
    space.create(
        helm_record(1, "pending-install", "corrupt", payload=b"\x1f\x8b\x08 not gzip"),
        helm_record(1, "pending-install", "bomb", payload=gzip.compress(b" " * (200 << 20))),
        helm_record(1, "pending-install", "not-a-release", payload=b"[1]"),
        kured("{not json", "garbled"),
        kured({"locks": [1, None, {"nodeID": 7}]}, "odd"),
        state_lock("!not json"),
        no_status,
        machine("odd-status", status={"errorMessage": None, "providerStatus": {"conditions": [1, {"message": 2}]}}),
        helm_record(1, "pending-install"),
        kured(GONE_NODE),
        machine(),
    )
    report = space.audit("--fix", config=FIX_ALL)
    outcomes = {one["name"].removeprefix("sh.helm.release.v1."): one["outcome"] for one in report["findings"]}
    spoilt = [
        "corrupt.v1",
        "bomb.v1",
        "not-a-release.v1",
        "garbled",
        "lock-tfstate-default-app",
        "no-status",
        "odd-status",
    ]
    assert outcomes == dict.fromkeys(spoilt, "reported") | dict.fromkeys(["shop.v1", "kured", "worker-a"], "fixed")
    assert "64 MiB" in json.dumps(report) and report["skipped"] == []


@pytest.mark.parametrize(
    ("config", "namespace_mode", "expect"),
    [
        ({"mode": "report"}, None, "reported"),
        ({"checks": {"kured-lock": {"namespaces": ["other-*"]}}}, None, "reported"),
        ({"checks": {"kured-lock": {"mode": "report"}}}, None, "reported"),
        ({"checks": {"kured-lock": {"mode": False}}}, None, "ignored"),
        ({"excludeNamespaces": ["test-*"]}, None, "ignored"),
        ({"budget": {"fixes": 0}}, None, "postponed"),
        ({}, "report", "reported"),
        ({}, "off", "ignored"),
        ({}, None, "fixed"),
    ],
)
def test_modes_only_lower(space, config, namespace_mode, expect):
    space.api.patch(NAMESPACE, "", space.name, {"metadata": {"annotations": {annotations.MODE: namespace_mode}}})
    at_once = {"checks": {"kured-lock": {"after": "0s"}}}
    judge(space, space.create(kured(GONE_NODE)), expect, NO_LOCK, union(at_once, config))


def test_a_checks_own_keys_extend_it(space):
    space.create(ztp_lock("my-lock"), application(space.name), machine(status={"errorMessage": "no such flavour"}))
    config = {"checks": {"ztp-lock": {"names": ["my-lock"]}, "openshift-machine": {"incurable": ["no such flavour"]}}}
    assert [one["outcome"] for one in space.audit("--fix", "--after=0s", config=config)["findings"]] == [
        "fixed",
        "fixed",
    ]


def test_the_fix_of_an_object_that_its_annotation_holds_back_begins_with_removing_that(space):
    held = space.create(union(kured(GONE_NODE), {"metadata": {"annotations": {annotations.MODE: "report"}}}))
    assert judge(space, held, "reported")["remedy"].startswith(f"remove the annotation {annotations.MODE}")
