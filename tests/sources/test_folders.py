"""What a scan reads, what it passes over, and which cluster each file joins."""

import pytest

import taintwise
from controlplane import manifests as m
from support.cli import taintwise as command
from support.objects import policy
from support.sources import MODULE, assumed, checked, dump, errors, found, stuck, write

WEB = [("never-fails-over", "Deployment/default/web")]
TAINTED = m.node("tainted", taints=[m.taint("gpu")])


@pytest.mark.parametrize(
    "text",
    [
        "replicas: 3\ntolerations: []",
        '{"lockfileVersion": 3}',
        "just: [some, broken, yaml",
        "{% if on %}\n" + dump(stuck("t")) + "{% endif %}\n",
        dump(stuck("t")).replace("effect: NoExecute", "effect: ${EFFECT}"),
        "#@ load('@ytt:data', 'data')\n" + dump(stuck("t")),
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: t}\nspec: {replicas: 2}",
        "- {op: remove, path: /spec}",
        b"\x00\x01\x02\xff",
    ],
)
def test_a_file_that_is_no_manifest_is_counted_in_a_folder(text):
    write({"web.yaml": stuck(), "other.yaml": text})
    result = checked(".")
    assert (found(result), result.passed_over) == (WEB, 1)


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("apiVersion: v1\nkind: Pod\nmetadata:\n\tname: a", "bad.yaml:4: not YAML: a tab"),
        ("apiVersion: v1\nkind: Pod\nspec:\n  containers: 3", "bad.yaml:4: spec.containers: expected a list"),
        ("kind: Pod\nmetadata: {}\nspec: {}", "bad.yaml:1: this Pod has no apiVersion"),
        (dump(m.pod("a", cpu="lots")), "bad.yaml:12: cpu: 'lots' is not a quantity"),
        (b"apiVersion: v1\nkind: Pod\n# caf\xe9\n", "bad.yaml:3: byte 0xe9 is not UTF-8"),
        (
            "apiVersion: monitoring.coreos.com/v1\nkind: Prometheus\nspec:\n  nodeSelector: 3",
            "bad.yaml:4: spec.nodeSelector: expected a mapping",
        ),
    ],
)
def test_a_broken_manifest_is_one_line_and_the_rest_is_still_checked(text, start):
    write({"web.yaml": stuck(), "bad.yaml": text})
    inventory = taintwise.load(".")
    assert [str(error)[: len(start)] for error in inventory.errors] == [start]
    assert found(taintwise.check(inventory)) == WEB


def test_bad_input_exits_2_after_the_findings_of_the_rest():
    write({"web.yaml": stuck(), "values.yaml": "replicas: 3"})
    done = command("check", "web.yaml", "values.yaml", "web.yml")
    assert done.code == 2
    assert "never-fails-over" in done.out
    assert done.err.splitlines() == [
        "values.yaml:1: not a Kubernetes object: it has no apiVersion and kind",
        "web.yml:1: no such file or directory; did you mean web.yaml?",
    ]


def test_gitignore_and_every_kind_of_exclude_are_honoured():
    write({f"{folder}/a.yaml": stuck(folder) for folder in ("web", "build", "hack", "old", "node_modules")})
    write({".gitignore": "build/\n", "ops/policy.yaml": policy(exclude=["hack/"])})
    assert found(checked(".", exclude=["old"])) == WEB
    assert checked("build").workloads == 1


def test_links_and_loops_give_each_file_once_under_its_own_name(tmp_path):
    write({"z é/my web.YML": stuck()})
    for link, target in {"z é/up": "..", "a": "z é", "self.yaml": "self.yaml", "gone.yaml": "nowhere"}.items():
        (tmp_path / link).symlink_to(target)
    assert [finding.location.file for finding in checked(".").findings] == ["z é/my web.YML"]
    assert "too many levels of symbolic links" in errors("self.yaml")[0]


def two_clusters(**more):
    write({"prod/node.yaml": TAINTED, "test/node.yaml": m.node("plain"), "apps/web.yaml": m.deployment("web")})
    entries = [{"name": name, "paths": [f"../{name}", "../apps/*.yaml"], **more} for name in ("prod", "test")]
    write({"ops/policy.yaml": policy(clusters=entries)})


def test_the_nodes_of_one_cluster_do_not_hide_a_fault_in_another():
    two_clusters()
    assert [finding.severity for finding in checked("prod", "test", "apps").findings] == ["warning"]
    for result in (checked("."), checked("prod", "test", "apps", policy="ops/policy.yaml")):
        assert [(each.rule, each.clusters) for each in result.findings] == [("unschedulable", ("prod",))]


def test_a_file_that_no_cluster_lists_is_judged_by_itself():
    two_clusters()
    write({"new/job.yaml": stuck("new"), "new/node.yaml": m.node("spare")})
    result = checked(".")
    assert found(result) == [
        ("unschedulable", "Deployment/default/web"),
        ("never-fails-over", "Deployment/default/new"),
    ]
    assert "lists new/job.yaml and new/node.yaml" in assumed(result, "clusters")


def test_a_cluster_has_what_its_folder_links_to(tmp_path):
    write({"prod/node.yaml": TAINTED, "shared/web.yaml": m.deployment("web")})
    write({"taintwise.yaml": policy(clusters=[{"name": "prod", "paths": ["prod"]}])})
    write({"skaffold.yaml": {"apiVersion": "skaffold/v4", "kind": "Config"}})
    (tmp_path / "prod/apps").symlink_to("../shared")
    assert found(checked(".")) == [("unschedulable", "Deployment/default/web")]
    assert taintwise.load(".").single().name == "prod"


def test_a_cluster_with_no_input_is_left_out():
    two_clusters()
    assert taintwise.load("prod", policy="ops/policy.yaml").single().name == "prod"


def test_a_misspelt_path_of_a_cluster_is_reported():
    write({"web.yaml": stuck(), "taintwise.yaml": policy(clusters=[{"name": "prod", "paths": ["web.yaml", "infar"]}])})
    assert "cannot find infar, which the policy lists" in assumed(checked("."), "clusters")


def test_values_with_no_chart_to_take_them_are_reported():
    write({"web.yaml": stuck()})
    assert "no Helm chart" in assumed(checked(".", set_values=["a=b"]), "unused-option")


def test_each_cluster_evaluates_a_shared_module_with_its_own_variables():
    root = 'variable "effect" { default = "PreferNoSchedule" }\n'
    root += 'module "k8s" {\n source = "../modules/k8s"\n effect = var.effect\n}\n'
    entries = [
        {"name": "prod", "paths": ["infra/main.tf"], "varFiles": ["prod.vars"]},
        {"name": "test", "paths": ["infra"]},
    ]
    write({"infra/main.tf": root, "modules/k8s/main.tf": MODULE, "prod.vars": 'effect = "NoSchedule"\n'})
    write({"taintwise.yaml": policy(clusters=entries)})
    effects = {
        each.name: [taint.effect for pool in each.pools for taint in pool.taints]
        for each in taintwise.load(".").clusters
    }
    assert effects == {"prod": ["NoSchedule"], "test": ["PreferNoSchedule"]}
