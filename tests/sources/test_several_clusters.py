"""A repository of several clusters: each is checked by itself, and `init` writes the same guess."""

import os
from pathlib import Path

import pytest
import yaml

import taintwise
from controlplane import manifests as m
from controlplane import tool
from support.cli import taintwise as command
from support.sources import MODULE, assumed, checked, write

TAINTED = m.node("one", taints=[m.taint("gpu")])
APPS = {f"apps/{name}/web.yaml": m.deployment("web") for name in ("production", "staging")}


def severities(rule="unschedulable"):
    return {(each.severity, each.clusters) for each in checked(".").findings if each.rule == rule}


def initialised():
    assert command("init").code == 0
    return {each.pop("name"): each for each in yaml.safe_load(Path("taintwise.yaml").read_text()).get("clusters", ())}


def gke(name, *pools):
    """Return a GKE cluster whose pools are labelled `pool=NAME`. A pool named `search` is tainted."""
    text = f'resource "google_container_cluster" "{name}" {{\n name = "{name}"\n remove_default_node_pool = true\n}}\n'
    for pool in ("general", *pools):
        taint = 'taint {\n key = "team"\n value = "a"\n effect = "NO_SCHEDULE"\n}' if pool == "search" else ""
        text += f"""resource "google_container_node_pool" "{name}-{pool}" {{
          name = "{pool}"
          cluster = google_container_cluster.{name}.name
          node_count = 1
          node_config {{
            labels = {{ pool = "{pool}" }}
            {taint}
          }}
        }}
        """
    return text


def selecting(pool):
    return m.deployment("web", nodeSelector={"pool": pool})


GPU_POOL_OF_A = """resource "google_container_node_pool" "gpu" {
  cluster = "a"
  node_count = 1
  node_config { labels = { pool = "gpu" } }
}"""
KIND = {"apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster"}
REPOSITORIES = {
    "a manifest stays with its root module": (
        {"a/main.tf": gke("a"), "a/web.yaml": selecting("gpu"), "b/main.tf": gke("b", "gpu")},
        {("error", ("a",))},
    ),
    "a manifest beside a module of several clusters": (
        {"a/main.tf": gke("a"), "b/main.tf": gke("x", "gpu") + gke("y", "gpu"), "b/web.yaml": selecting("gpu")},
        set(),
    ),
    "only one cluster of a module takes it": (
        {"main.tf": gke("x", "gpu") + gke("y"), "web.yaml": selecting("gpu")},
        {("warning", ("y",))},
    ),
    "no cluster takes an unassigned workload": (
        {"a/main.tf": gke("a"), "b/main.tf": gke("b", "search"), "apps/web.yaml": selecting("search")},
        {("error", ("a", "b"))},
    ),
    "environments that are not the clusters' names": (
        {"blue/main.tf": gke("a"), "green/main.tf": gke("b")}
        | {f"overlays/{name}/web.yaml": selecting("gpu") for name in ("dev", "prod")},
        {("error", ("a", "b"))},
    ),
    "a pool in another root module joins the cluster that it names": (
        {"a/main.tf": gke("a"), "b/main.tf": gke("b"), "b/web.yaml": selecting("gpu")}
        | {"pools/main.tf": GPU_POOL_OF_A},
        {("error", ("b",))},
    ),
    "a linter's kind cluster is not a cluster": (
        {"infra/main.tf": gke("a", "gpu"), "charts/kind.yaml": KIND, "charts/web.yaml": selecting("gpu")},
        set(),
    ),
    "a dump of Nodes belongs to the defined cluster": (
        {"infra/main.tf": gke("a", "gpu"), "dump/nodes.yaml": m.node("one"), "dump/web.yaml": selecting("gpu")},
        set(),
    ),
    "an application's name is not an environment": (
        {"infra/prod/nodes.yaml": TAINTED, "infra/dev/nodes.yaml": TAINTED, "apps/prod/a.yaml": m.daemonset("a")}
        | {"apps/integration-service/web.yaml": m.deployment("web")},
        {("error", ("dev", "prod"))},
    ),
}


@pytest.mark.parametrize(("files", "expected"), REPOSITORIES.values(), ids=REPOSITORIES)
def test_the_findings_are_the_same_before_and_after_init(files, expected):
    write(files)
    assert severities() == expected
    initialised()
    assert severities() == expected


def test_a_command_about_one_cluster_need_not_name_a_guessed_cluster():
    write({"a/main.tf": gke("a"), "b/main.tf": gke("b", "gpu")})
    inventory = taintwise.load(".")
    assert [len(inventory.single(name).pools) for name in ("a", "b")] == [1, 2]
    write({"web.yaml": m.deployment("web")})
    assert len(taintwise.load(".").single().pools) == 3


def test_a_second_environment_does_not_make_every_workload_look_new():
    for side in ("old", "new"):
        write({f"{side}/prod/nodes.yaml": m.node("one"), f"{side}/prod/web.yaml": m.deployment("web")})
    write({"new/dev/nodes.yaml": TAINTED | {"metadata": {"name": "two"}}})
    assert taintwise.diff(taintwise.load("old"), taintwise.load("new")).changed == ()


def test_init_shows_how_to_list_pools_if_it_finds_none():
    write({"web.yaml": selecting("nowhere")})
    initialised()
    draft = Path("taintwise.yaml").read_text()
    header, stub = draft.split("# cluster:")
    write({"taintwise.yaml": header + "cluster:" + stub.replace("\n# ", "\n")})
    assert severities() == {("error", ())}


def test_one_environments_nodes_give_no_error_on_anothers_workloads():
    write({"infra/prod/nodes.yaml": TAINTED, **APPS})
    assert severities() == {("error", ("prod",))}
    assert "Cluster staging has no nodes" in assumed(checked("."), "skipped-rules")
    assert initialised() == {"prod": {"paths": ["apps/production", "infra"]}, "staging": {"paths": ["apps/staging"]}}
    assert severities() == {("error", ("prod",))}


def test_nodes_that_are_for_no_environment_in_particular_still_give_their_error():
    write({"infra/nodes.yaml": TAINTED, **APPS})
    assert severities() == {("error", ())}


def test_a_node_of_one_name_in_two_environments_gives_no_error():
    write({"dumps/dev.yaml": m.node("one"), "dumps/prod.yaml": TAINTED, "web.yaml": m.deployment("web")})
    [finding] = checked(".").findings
    assert "found in cluster prod, but not in cluster dev" in finding.message
    assert initialised()["prod"] == {"paths": ["dumps/prod.yaml"], "possiblePaths": ["web.yaml"]}
    assert severities() == {("warning", ("prod",))}


def test_one_clusters_startup_taint_does_not_block_anothers_boot():
    booting = m.node("a", taints=[m.taint("node.cilium.io/agent-not-ready", "true")])
    agent = m.daemonset("cilium", "kube-system", tolerations=[m.toleration(m.NOT_READY)], hostNetwork=True)
    write({"clusters/east/nodes.yaml": booting, "clusters/west/all.yaml": [agent, m.node("b")]})
    assert not severities("blocks-bootstrap")
    initialised()
    assert not severities("blocks-bootstrap")


@pytest.mark.parametrize("pattern", ["infra/{}.tfvars", "infra/envs/{}/terraform.tfvars"])
def test_each_set_of_variables_is_a_cluster(pattern):
    prod, staging = (pattern.format(name) for name in ("prod", "staging"))
    write({"infra/main.tf": MODULE, prod: 'effect = "NoSchedule"', staging: 'effect = "PreferNoSchedule"', **APPS})
    assert (severities(), checked(".").unread) == ({("error", ("prod",))}, ())
    assert initialised() == {
        "prod": {"paths": ["apps/production", "infra"], "varFiles": [prod]},
        "staging": {"paths": ["apps/staging", "infra"], "varFiles": [staging]},
    }
    assert (severities(), checked(".").unread) == ({("error", ("prod",))}, ())


def test_variables_that_change_no_pool_leave_its_error_standing():
    write({"main.tf": MODULE + 'variable "owner" {}', "prod.tfvars": 'owner = "shop"'})
    assert (severities(), checked(".").unread) == ({("error", ())}, ())


def test_root_modules_are_clusters_and_share_what_is_for_none():
    call = 'module "k8s" { source = "../../modules/k8s" }'
    write(
        {
            "modules/k8s/main.tf": MODULE,
            "live/dev/main.tf": call,
            "live/prod/main.tf": call,
            "web.yaml": m.deployment("web"),
        }
    )
    initialised()
    shapes = {
        each.name: (len(each.pools), "web" in {one.ref.name for one in each.workloads})
        for each in taintwise.load(".").clusters
    }
    assert shapes == {"dev": (1, True), "prod": (1, True)}


def test_each_values_file_of_a_lone_chart_is_a_cluster(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(tool("helm")).parent), prepend=os.pathsep)
    write(
        {
            "web/Chart.yaml": {"apiVersion": "v2", "name": "web", "version": "1.0.0"},
            "web/templates/a.yaml": m.deployment("web"),
        }
    )
    write({f"web/values-{name}.yaml": {"tolerations": [{"key": name}]} for name in ("dev", "prod")})
    found = initialised()
    assert {name: each["values"] for name, each in found.items()} == {
        name: [f"web/values-{name}.yaml"] for name in ("dev", "prod")
    }
    assert checked(".").unread == ()


def test_init_keeps_a_policy_that_is_there():
    write({"web.yaml": m.deployment("web")})
    assert initialised() == {}
    Path("taintwise.yaml").write_text("mine")
    assert (command("init").code, command("init", "--dry-run").code) == (2, 0)
    assert Path("taintwise.yaml").read_text() == "mine"


def cluster_names():
    return [cluster.name for cluster in taintwise.load(".").clusters]


def test_init_keeps_the_clusters_of_check_and_leaves_out_a_linters_kind_cluster():
    write({"shop/gke/us/main.tf": gke("x") + gke("y"), "shop-staging/gke/us/main.tf": gke("z")})
    write({"lint/kind.yaml": KIND, "web.yaml": m.deployment("web")})
    assert cluster_names() == ["shop/x", "shop/y", "shop-staging"]
    assert list(initialised()) == ["shop", "shop-staging"]
    assert cluster_names() == ["shop/x", "shop/y", "shop-staging"]
    assert "lint/kind.yaml" in assumed(checked("."), "fixtures")


def test_init_writes_no_clusters_for_environments_that_share_their_pools():
    write(APPS | {"infra/nodes.yaml": TAINTED})
    assert cluster_names() == [""]
    assert initialised() == {}


def test_without_pools_init_writes_an_entry_for_each_environment():
    write(APPS)
    assert cluster_names() == [""]
    assert len(initialised()) == 2


def test_the_values_files_of_an_app_of_apps_are_not_clusters(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(tool("helm")).parent), prepend=os.pathsep)
    source = {"repoURL": "https://charts.invalid", "chart": "web", "targetRevision": "1.0.0"}
    application = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "web"}}
    write({"root/Chart.yaml": {"apiVersion": "v2", "name": "root", "version": "1.0.0"}})
    write({"root/templates/web.yaml": application | {"spec": {"source": source, "destination": {"namespace": "a"}}}})
    write({f"root/values-{name}.yaml": {"name": name} for name in ("east-dev", "east-prod", "summit")})
    assert initialised() == {}
