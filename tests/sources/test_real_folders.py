"""Templates, other tools' files, vendored code and fixtures: none stops a run, and none is passed in silence."""

import json

import pytest

import taintwise
from controlplane import manifests as m
from support.cli import taintwise as command
from support.objects import policy
from support.sources import assumed, checked, dump, errors, found, pointed_at, stuck, write

WEB = [("never-fails-over", "Deployment/default/web")]
TAINTED = m.node("tainted", taints=[m.taint("gpu")])
TEMPLATE = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: REPLICAS
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: main
        image: IMAGE
      tolerations:
      - {operator: Exists, effect: NoExecute}
"""


def template(image="app", replicas="2", ending=""):
    return TEMPLATE.replace("IMAGE", image).replace("REPLICAS", replicas) + ending


def listed(result):
    return [(each.kind, each.location.file, each.may_define_nodes) for each in result.unread]


@pytest.mark.parametrize("name", ["web.yaml", "web.yaml.j2"])
@pytest.mark.parametrize("placeholder", ["{{.Image}}", "{{ image | quote }}", "${IMAGE}", "<%= image %>", "@IMAGE@"])
def test_a_placeholder_that_decides_nothing_leaves_the_manifest_judged(name, placeholder):
    write({name: template(image=placeholder)})
    result = checked(".")
    assert (found(result), result.unread) == (WEB, ())
    assert pointed_at(result.findings[0]) == (name, "- {operator: Exists, effect: NoExecute}")


def test_an_amount_that_is_a_placeholder_is_an_assumption():
    write({"web.yaml": template(replicas="{{ .Replicas }}")})
    result = checked("web.yaml")
    assert found(result) == WEB
    assert "checked without replicas" in assumed(result, "unknown-value")


@pytest.mark.parametrize(
    "ending",
    ["      - {key: gpu, value: ${KIND}}\n", "      nodeSelector: {pool: '{{ pool }}'}\n", "      affinity: {{ a }}\n"],
)
def test_a_placeholder_that_chooses_nodes_leaves_only_the_rules_that_need_none(ending):
    write({"web.yaml": template(ending=ending), "node.yaml": TAINTED})
    result = checked(".")
    assert (found(result), listed(result)) == (WEB, [("template", "web.yaml", False)])
    assert result.unread[0].location.line == 15
    assert not taintwise.fix(taintwise.load("."), assume_no_other_taints=True).fixes


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        (
            "a.yaml",
            template(ending="      {{- range .Taints }}\n      - key: {{ .Key }}\n      {{- end }}\n"),
            "template",
        ),
        ("a.yaml", template(ending="      - key: ${KEY}\n"), "template"),
        ("a.yaml", "{% if on %}\n" + template() + "{% endif %}\n", "template"),
        ("a.yaml", "#@ load('@ytt:data', 'data')\n" + template(), "template"),
        ("a.jsonnet", "{ kind: 'Deployment', spec: import 'spec.libsonnet' }", "template"),
        ("values-prod.yaml", "worker:\n  tolerations:\n  - operator: Exists\n", "file"),
        ("a.yaml", b"\0GITCRYPT\0\xff\xfe", "file"),
    ],
)
def test_what_may_make_pods_and_cannot_be_judged_is_unread(name, text, kind):
    write({"web.yaml": stuck(), name: text})
    result = checked(".")
    assert (found(result), listed(result)) == (WEB, [(kind, name, False)])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ci.yaml", "on: push\njobs: {a: {if: ${{ github.ref }} }}"),
        ("values.yaml", "tolerations: []\n# tolerations:\n# - key: a\n"),
        ("a.schema.json", '{"$schema": "http://json-schema.org/schema#", "examples": [{"taints": ["a"]}]}'),
        ("dashboard.jsonnet", "{ title: 'Pods' }"),
        ("nginx.conf.j2", "{% for a in b %}"),
        ("service.yaml", "apiVersion: v1\nkind: Service\nspec:\n  {{- if .On }}\n  type: NodePort\n  {{- end }}\n"),
    ],
)
def test_what_says_nothing_of_pods_or_nodes_is_not_unread(name, text):
    write({"web.yaml": stuck(), name: text})
    assert checked(".").unread == ()


@pytest.mark.parametrize("marker", ["Pulumi.yaml", "cdk.json", "cdk8s.yaml", "cdktf.json"])
def test_a_project_in_a_general_language_is_one_unread_entry(marker):
    write({"web.yaml": stuck(), f"infra/{marker}": '{"name": "infra"}', "infra/index.ts": "new eks.Cluster('a')"})
    result = checked(".")
    assert (found(result), listed(result)) == (WEB, [("template", f"infra/{marker}", True)])


def test_a_placeholder_does_not_excuse_a_syntax_error_elsewhere():
    write({"web.yaml": template(image="{{ .Image }}", ending="      dnsPolicy: Default\n\tbroken: yes\n")})
    assert errors(".")[0].startswith("web.yaml:16: not YAML")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("live/common.hcl", "inputs = { eks_managed_node_groups = { a = {} } }"),
        ("eks.jsonnet", "{ nodeGroups: [ng for ng in groups] }"),
        ("n.yaml.j2", "{% if a %}\n" + dump(TAINTED)),
    ],
)
def test_what_may_define_nodes_makes_unschedulable_a_warning_and_stops_fix_from_narrowing(name, content):
    write({"node.yaml": TAINTED, "web.yaml": m.deployment("web")})
    write({"wide.yaml": m.deployment("wide", tolerations=[{"operator": "Exists", "effect": "NoSchedule"}])})
    assert checked(".").fails()
    assert "Deployment/default/wide" in [str(each.object) for each in taintwise.fix(taintwise.load(".")).fixes]
    write({name: content})
    result = checked(".")
    assert listed(result) == [("template", name, True)]
    assert [each.severity for each in result.findings if each.rule == "unschedulable"] == ["warning"]
    assert not taintwise.fix(taintwise.load(".")).fixes


@pytest.mark.parametrize("folder", ["vendor/x", "pkg/testdata", "tests", "test/e2e", "src/__fixtures__"])
def test_vendored_code_and_fixtures_are_read_only_when_named(folder):
    write(
        {
            "web.yaml": m.deployment("web"),
            f"{folder}/node.yaml": TAINTED,
            f"{folder}/bad.yaml": "apiVersion: v1\nkind: [",
        }
    )
    result = checked(".")
    assert (result.nodes, found(result)) == (0, [])
    assert folder.split("/")[0] in assumed(result, "fixtures")
    assert checked(".", folder, exclude=["bad.yaml"]).nodes == 1


@pytest.mark.parametrize(
    "more",
    [{"apps/prod/a.yaml": {"a": 1}}, {"taintwise.yaml": policy(clusters=[{"name": "a", "paths": ["apps/test"]}])}],
)
def test_a_test_environment_is_no_fixture(more):
    write({"apps/test/web.yaml": stuck(), **more})
    assert found(checked(".")) == WEB


def test_with_nothing_to_judge_the_report_still_says_what_was_not():
    write({name: "{% if on %}\n" + template() for name in ("a.yaml", "b.yaml")})
    done = command("check", ".", "-o", "json")
    assert (done.code, [each["file"] for each in json.loads(done.out)["unread"]]) == (2, ["a.yaml", "b.yaml"])
    assert "nothing to check" in done.err


def test_a_pool_with_a_placeholder_in_its_taints_is_unread():
    spec = {"template": {"spec": {"taints": [m.taint("team", "${TEAM}")]}}}
    write({"pool.yaml": m.manifest("karpenter.sh/v1", "NodePool", "a", spec=spec), "web.yaml": m.deployment("web")})
    assert listed(checked(".")) == [("pool", "pool.yaml", True)]


def test_fix_leaves_a_template_as_it_is_and_prints_the_list():
    write({"web.yaml": template(image="{{ .Image }}")})
    result = taintwise.fix(taintwise.load("."), write=True, assume_no_other_taints=True)
    assert (result.files, [each.handover.form for each in result.fixes]) == ((), ["tolerations"])
