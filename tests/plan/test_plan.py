"""`unstuck plan --from`, on the files that people really have."""

import json
import os
import signal
import subprocess
import sys
import time
from functools import partial

import pytest
import yaml

from tests.support.cli import unstuck
from tests.support.objects import obj
from tests.support.sets import claim, db, sized
from tests.support.workloads import ACCEPTED, web
from unstuck.documents import limits
from unstuck.formats import annotations, stored
from unstuck.kube.managed_fields import LAST_APPLIED
from unstuck.kube.objects import format_time, union, with_annotation
from unstuck.kube.statefulset import fingerprint

NEW = yaml.safe_dump(sized("5Gi"))
JSON = json.dumps(sized("5Gi"), indent="\t")
SERVICE = "apiVersion: v1\nkind: Service\nmetadata: {name: db}\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))


@pytest.fixture
def plan(tmp_path):
    def run(content, *flags, old=None):
        (tmp_path / "old.yaml").write_text(yaml.safe_dump(old or db()))
        (tmp_path / "new.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return unstuck("plan", "-f", tmp_path / "new.yaml", "--from", tmp_path / "old.yaml", *flags)

    return run


def changes(done):
    return [
        (one["verdict"], change["old"], change["new"])
        for one in json.loads(done.stdout)["statefulsets"]
        for change in one["changes"]
    ]


FORMS = {
    "mixed-with-comments-and-empty-documents": f"# Source: db\n---\n---\n{SERVICE}---\n# nothing\n---\n{NEW}...\n",
    "list": yaml.safe_dump({"kind": "List", "items": [yaml.safe_load(SERVICE), sized("5Gi")]}),
    "typed-list": json.dumps(
        {"kind": "StatefulSetList", "items": [{key: sized("5Gi")[key] for key in ("metadata", "spec")}]}
    ),
    "json-with-tabs": JSON,
    "json-stream": json.dumps(yaml.safe_load(SERVICE)) + "\n" + json.dumps(sized("5Gi")),
    "flow-style": yaml.safe_dump(sized("5Gi"), default_flow_style=True),
    "crlf-and-bom": "\ufeff" + NEW.replace("\n", "\r\n"),
    "joined-files-with-boms": f"\ufeff{SERVICE}\ufeff---\n{NEW}",
    "utf-16-from-powershell": NEW.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-with-no-bom": NEW.encode("utf-16-le"),
    "dates-and-equals-signs": NEW.replace(
        "  name: db\nspec", "  name: db\n  annotations: {day: 2024-02-31, op: =}\nspec"
    ),
    "a-time-of-day": f"{NEW}---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n  at: 22:30\n",
    "the-same-set-twice": f"{NEW}---\n{NEW}",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(plan, form):
    done = plan(FORMS[form], "-o", "json")
    assert done.exit_code == 0 and changes(done) == [("rewrite", "1Gi", "5Gi")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("write", [yaml.safe_dump, partial(json.dumps, indent="\t")], ids=["yaml", "json"])
def test_manifests_and_the_config_open_in_each_encoding_from_a_file_and_from_a_pipe(plan, tmp_path, encoding, write):
    def saved(data):
        return write(data).replace("\n", "\r\n").encode(encoding)

    # Only the config's acceptance makes this a rewrite.
    manifest, config = saved(db(serviceName="headless")), tmp_path / "config"
    config.write_bytes(saved({"statefulsets": {"accept": ["restart-pods"]}}))
    from_a_file = plan(manifest, "--config", config, "-o", "json")
    piped = unstuck("plan", "-f-", "--from", tmp_path / "old.yaml", "--config", config, "-o", "json", stdin=manifest)
    assert changes(from_a_file) == changes(piped) == [("rewrite", "db", "headless")]


BAD = {
    "syntax": ("a: 1\nb: [\n", "line 3: is not valid YAML"),
    "tabs": ("a:\n\tb: 1\n", "not tabs"),
    "template": ("a: 1\n{{- if .Values.x }}\n", "render it first"),
    "json": ('{\n"a": 1\n"b": 2}', "line 3: is not valid JSON"),
    "json-value": (
        "\n" + JSON.replace("5Gi", "5GB"),
        f"line {JSON[: JSON.index('5Gi')].count(chr(10)) + 2}: StatefulSet db: spec.volumeClaimTemplates[0]",
    ),
    "json-comment": ('{\n// the set\n"a": 1,\n"b": 2}', "JSON has no comments"),
    "no-break-space": ("a:\xa01\nb: 2\n", "no-break space"),
    "markdown": (f"```yaml\n{NEW}```\n", "Markdown fence"),
    "latin-1": (b"a: 1\n# caf\xe9\n", "line 2: is not valid UTF-8"),
    "latin-1-after-a-bom": (b"\xef\xbb\xbfa: 1\n\xe9\n", "line 2: is not valid UTF-8"),
    "utf-16-cut-short": ("a: 1\nb: 2\nc".encode("utf-16")[:-1], "line 3: is not valid UTF-16"),
    "control-character": ("a: 1\nb: \x07\n", "line 2: holds a control character"),
    "prose": ("Error: chart not found\n---\njust words\n", "line 3: holds plain text"),
    "quantity": (
        NEW.replace("5Gi", "5GB"),
        f"line {NEW.splitlines().index('          storage: 5Gi') + 1}: StatefulSet db: "
        'spec.volumeClaimTemplates[0].spec.resources.requests.storage must be a quantity such as 10Gi, not "5GB"',
    ),
    "type": (NEW.replace("serviceName: db", "serviceName: [db]"), "spec.serviceName must be text, not a list"),
    "no-name": (NEW.replace("  name: db\nspec", "  labels: {}\nspec"), "metadata.name is missing"),
    "kind": (NEW.replace("StatefulSet", "Statefulset"), "line 2: kind must be StatefulSet"),
    "name": (NEW.replace("  name: db\nspec", "  name: My DB\nspec"), '"My DB" is not a Kubernetes name'),
    "twice": (NEW + "---\n" + NEW.replace("5Gi", "6Gi"), "given twice"),
    "python-object": ("a: !!python/object/apply:os.getcwd []\n", "line 1: is not valid YAML"),
    "alias-bomb": (BOMB, "over the limit of 1,000,000 keys and values"),
    "merge-bomb": (
        "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40)),
        "over the limit of 1,000,000 keys and values",
    ),
    "long-text-bomb": (f"a: &a {'x' * 100_000}\nb: [{'*a,' * 700}]", "64 MiB with its aliases expanded"),
    "alias-loop": ("a: &a [*a]\n", "deeper than the limit of 100"),
    "deep-yaml": ("a: " + "[" * 100_000, "deeper than the limit of 100"),
    "deep-blocks": ("- " * 100_000, "deeper than the limit of 100"),
    "deep-through-aliases": (
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(120)),
        "deeper than the limit",
    ),
    "deep-json": ("[" * 101 + "]" * 101, "deeper than the limit of 100"),
    "very-deep-json": ("[" * 100_000, "deeper than the limit of 100"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_file_names_the_file_the_line_and_the_cause(plan, case):
    content, says = BAD[case]
    done = plan(content)
    assert (
        done.exit_code == 2
        and "new.yaml, line " in done.stderr
        and says in done.stderr
        and done.stderr.count("\n") == 1
    )


@pytest.mark.parametrize("text", ["", "# nothing\n---\n", "Error: chart not found\n", "[]", "{}"])
def test_an_input_without_a_manifest_fails_on_either_side_and_beside_another(tmp_path, text):
    (good := tmp_path / "db.yaml").write_text(NEW)
    for flags in (("-f-", "--from", good), ("-f-", "-f", good, "--from", good), ("-f", good, "--from=-")):
        done = unstuck("plan", *flags, stdin=text)
        assert done.exit_code == 2 and "standard input holds no manifest at all" in done.stderr


def test_an_empty_list_says_that_nothing_is_deployed_but_is_nothing_to_plan(plan):
    assert "does not exist yet" in plan(NEW, old=listed()).stdout
    assert plan(json.dumps(listed())).exit_code == 2


def test_an_input_with_only_other_kinds_passes(plan):
    done = plan(json.dumps(obj("v1", "ServiceAccount", "db")))
    assert done.exit_code == 0 and not done.stderr


def test_the_limits_are_exact(plan):
    assert plan('{"kind": "Deep", "a": ' + "[" * 99 + "]" * 99 + "}").exit_code == 0
    assert "larger than the limit of 64 MiB" in plan(b"#" * ((64 << 20) + 1)).stderr


def test_a_folder_and_standard_input(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base" / "db.YML").write_text(yaml.safe_dump(db() | {"metadata": {"name": "db", "namespace": "shop"}}))
    (tmp_path / "values.yaml").write_text("size: 1Gi\n")
    (tmp_path / "README.md").write_text("{ not a manifest")
    done = unstuck("plan", "-f", "-", "--from", tmp_path, "-o", "json", stdin=NEW)
    assert (
        changes(done) == [("rewrite", "1Gi", "5Gi")]
        and json.loads(done.stdout)["statefulsets"][0]["namespace"] == "shop"
    )
    assert "cannot be read" in unstuck("plan", "-f", tmp_path / "missing", "--from", tmp_path).stderr


def test_it_shows_values_restarts_acceptances_and_assumptions(plan):
    done = plan(yaml.safe_dump(sized("5Gi", serviceName="headless")))
    assert done.exit_code == 1
    assert all(
        text in done.stdout
        for text in ("1Gi -> 5Gi", "db -> headless", "needs restart-pods", "Pods restart.", "Assumed: every claim")
    )


def test_defaults_that_an_export_spells_out_are_no_change(plan):
    exported = db(
        claim(volumeMode="Filesystem") | {"kind": "PersistentVolumeClaim", "status": {"phase": "Pending"}},
        podManagementPolicy="OrderedReady",
    )
    assert (
        json.loads(plan(yaml.safe_dump(db()), "-o", "json", old=exported).stdout)["statefulsets"][0]["verdict"]
        == "allow"
    )


def test_warnings_go_to_stderr_and_into_the_json(plan):
    patch = json.dumps(obj("apps/v1", "Deployment", "web"))
    done = plan(patch, "-o", "json")
    found = json.loads(done.stdout)
    assert found["statefulsets"] == found["others"] == [] and "is not checked" in found["warnings"][0]
    assert "unstuck: warning: " in done.stderr and "unstuck: warning: " in plan(patch).stderr


def test_a_refusal_of_another_kind_fails_a_plan_whose_set_goes_through(plan):
    old = {"kind": "List", "items": [db(), yaml.safe_load(SERVICE)]}
    done = plan(f"{NEW}---\n{SERVICE}spec: {{clusterIP: None}}\n", "-o", "json", old=old)
    assert done.exit_code == 1 and changes(done) == [("rewrite", "1Gi", "5Gi")]
    assert [one["kind"] for one in json.loads(done.stdout)["others"]] == ["Service"]


def listed(*objects):
    return {"kind": "List", "items": list(objects)}


def service(selector):
    return obj("v1", "Service", "web", spec={"selector": selector, "ports": [{"port": 80}]})


@pytest.mark.parametrize(("notes", "exit_code", "verdict"), [(None, 1, "refuse"), (ACCEPTED, 0, "rewrite")])
def test_a_selector_gets_the_webhooks_verdict_and_its_surroundings_are_warned_of(plan, notes, exit_code, verdict):
    budget = obj("policy/v1", "PodDisruptionBudget", "web", spec={"selector": {}, "minAvailable": 2})
    new = listed(web(selector={"name": "web"}, annotations=notes), service({"name": "web"}))
    done = plan(json.dumps(new), "-o", "json", old=listed(web(), service({"app": "web"}), budget))
    (other,), warnings = (json.loads(done.stdout)[key] for key in ("others", "warnings"))
    assert (done.exit_code, other["kind"], other["verdict"]) == (exit_code, "Deployment", verdict)
    assert other["changes"] == [{"change": "selector", "field": "spec.selector", "old": "app=web", "new": "name=web"}]
    assert len(warnings) == 2 and "has no endpoints" in warnings[0] and "allows no disruption" in warnings[1]


def test_a_service_that_stops_selecting_an_unchanged_workload_is_warned_of(plan):
    done = plan(json.dumps(listed(web(), service({"app": "typo"}))), old=listed(web(), service({"app": "web"})))
    assert done.exit_code == 0 and "selects on app=typo" in done.stderr


def test_a_workload_that_the_same_upgrade_adds_can_be_in_the_way(plan):
    new = listed(web(selector={"name": "web"}, annotations=ACCEPTED), web(name="all", selector={"app": "web"}))
    done = plan(json.dumps(new), old=web())
    assert done.exit_code == 1 and 'Deployment "all" matches these pods too' in done.stdout


@pytest.mark.parametrize(
    ("manifest", "after", "others_set", "says"),
    [
        (
            db(),
            db(serviceName="x", annotations=ACCEPTED),
            {"updateStrategy": {"rollingUpdate": {"partition": 1}}},
            "partitioned",
        ),
        (web(), web(selector={"name": "web"}, annotations=ACCEPTED), {"paused": True}, "paused"),
    ],
)
def test_what_others_have_set_on_the_live_object_stays_in_the_way(plan, manifest, after, others_set, says):
    def export(applied):
        metadata = {"uid": "uid-1", "annotations": {LAST_APPLIED: json.dumps(applied)}}
        return union(manifest, {"metadata": metadata, "spec": others_set})

    done = plan(json.dumps(after), old=export(manifest))
    assert done.exit_code == 1 and says in done.stdout
    assert plan(json.dumps(after), old=export(union(manifest, {"spec": others_set}))).exit_code == 0


def changed_from(before, now, **moved):
    """An export of the set, just after that change."""
    previous = stored.Previous(fields=fingerprint(before), at=format_time(time.time()), **moved)
    return union(with_annotation(now, annotations.PREVIOUS, stored.encode(previous)), {"metadata": {"uid": "uid-1"}})


def accepted_in_git(live, word):
    fields = {"f:metadata": {"f:annotations": {f"f:{annotations.ACCEPT}": {}}}, "f:spec": {"f:selector": {}}}
    entry = {"manager": "argocd-controller", "operation": "Apply", "fieldsV1": fields}
    return union(live, {"metadata": {"annotations": {annotations.ACCEPT: word}, "managedFields": [entry]}})


@pytest.mark.parametrize(
    ("live", "moves"),
    [
        (changed_from(db(), db(claim(storageClassName="fixed")), moved=["data"]), True),
        (changed_from(db(), db(serviceName="other")), False),
        (accepted_in_git(changed_from(db(), sized("2Gi")), "move-data"), False),
    ],
    ids=["a-move", "a-restart", "a-growth-with-move-data-in-git"],
)
def test_a_rollback_is_not_said_to_need_an_acceptance(plan, live, moves):
    done = plan(json.dumps(db()), old=live)
    (found,) = json.loads(plan(json.dumps(db()), "-o", "json", old=live).stdout)["statefulsets"]
    assert done.exit_code == 0 and "(needs" not in done.stdout and "a rollback" in done.stdout
    assert (found["needs"], bool(found["moves"])) == ([], moves)


def test_an_acceptance_that_the_same_commit_takes_out_of_git_does_not_count(plan):
    live, new = accepted_in_git(db(), "restart-pods"), db(serviceName="other")
    assert plan(json.dumps(new), old=live).exit_code == 1
    assert plan(json.dumps(union(new, {"metadata": {"annotations": ACCEPTED}})), old=live).exit_code == 0


def test_output_is_whole_if_the_command_is_suspended_while_its_reader_is_slow(tmp_path):
    (tmp_path / "sets").write_text(json.dumps([db(name=f"db{number}") for number in range(1500)]))
    command = (sys.executable, "-u", "-m", "unstuck", "plan", "-fsets", "--from=sets", "-ojson")
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, bufsize=0) as plan:
        first = plan.stdout.read(1)
        plan.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, plan.pid, os.WSTOPPED)
        plan.send_signal(signal.SIGCONT)
        assert len(json.loads(first + plan.stdout.read())["statefulsets"]) == 1500


def test_an_offline_plan_loads_nothing_that_only_a_cluster_or_a_spinner_needs(tmp_path):
    (tmp_path / "old").write_text(yaml.safe_dump(db()))
    (tmp_path / "new").write_text(NEW)
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    program = (sys.executable, "-c", f"{listing}; from unstuck.cli.main import main; main()")
    done = subprocess.run((*program, "plan", "-fnew", "--from=old"), cwd=tmp_path, capture_output=True, text=True)
    modules = set(done.stderr.split())
    assert "1Gi -> 5Gi" in done.stdout and "unstuck.plan.planning" in modules
    assert not modules & {"aiohttp", "uvloop", "prometheus_client", "cryptography"}
    assert not modules & {"auditor", "webhook", "rich.console"}


@pytest.mark.parametrize("text", ["a: [[], {}]\nkind: A", '{"kind": "A", "a": [[], {}]}'])
def test_the_files_of_one_side_share_the_limit_on_values(tmp_path, monkeypatch, text):
    for name in ("a.yaml", "b.yaml"):
        (tmp_path / name).write_text(text)
    for limit, exit_code in ((18, 0), (13, 2)):
        monkeypatch.setattr(limits, "MAX_VALUES", limit)
        done = unstuck("plan", "-f", tmp_path, "--from", tmp_path)
        assert done.exit_code == exit_code
    assert "b.yaml" in done.stderr and "brings the input over the limit of 13 keys and values" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on the address space")
def test_manifests_that_do_not_fit_into_memory_are_refused_with_the_limit(tmp_path):
    (tmp_path / "big").write_text("[" + '{"a": "bc"},' * 900_000 + "{}]")
    script = f'ulimit -v {256 << 10}; exec "$0" -m unstuck plan -f big --from big'
    done = subprocess.run(("sh", "-c", script, sys.executable), cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("unstuck: the manifests need more memory than the limit of 256Mi")


def test_a_short_flag_takes_its_value_after_an_equals_sign_as_with_kubectl(plan):
    done = plan(NEW, "-o=json", "-n=shop")
    assert [one["namespace"] for one in json.loads(done.stdout)["statefulsets"]] == ["shop"]
