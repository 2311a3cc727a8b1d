"""Sources that are not ours to edit. Where the owner's tool is at hand, the handed-over form is applied with it."""

import json

import pytest
import yaml

import taintwise
from commands.fix.workbench import EVERYTHING, TIMED, named, pool_node, write
from controlplane import manifests as m
from support.objects import policy
from taintwise.commands.fix.edit.source_file import MAX_EDITED_BYTES
from taintwise.commands.fix.report import patch_lines

NODES = [pool_node("plain"), pool_node("gpu", m.taint("gpu", "true"))]
NARROWED = [named("gpu", "true"), *TIMED]


def handovers(*paths, **options):
    result = taintwise.fix(taintwise.load(*paths), write=True, **options)
    assert not result.files
    return {fix.object.name: fix.handover for fix in result.fixes}


def is_clean(*paths, **options):
    return not taintwise.check(taintwise.load(*paths, **options)).fails(taintwise.Severity.WARNING)


def chart(folder, values, **lists):
    """Each keyword is a workload, with the template's text for its tolerations."""
    write(folder / "Chart.yaml", {"apiVersion": "v2", "name": "shop", "version": "1.0.0"})
    write(folder / "values.yaml", values)
    for name, expression in lists.items():
        make = m.daemonset if name == "agent" else m.deployment
        file = write(folder / "templates" / f"{name}.yaml", make(name, tolerations="LIST"))
        file.write_text(file.read_text().replace("LIST", f"{{{{ toJson ({expression}) }}}}"))
    return folder


@pytest.mark.usefixtures("renderers")
def test_helm_values_name_the_key_that_the_template_reads(tmp_path):
    values = {"tolerations": EVERYTHING, "web": {"tolerations": EVERYTHING}}
    own_first = 'concat (list (dict "key" "own" "operator" "Exists")) .Values.web.tolerations'
    paths = (
        chart(tmp_path / "chart", values, web=own_first, agent=".Values.tolerations"),
        write(tmp_path / "n.yaml", *NODES),
    )
    handover = handovers(paths)["web"]
    assert (handover.form, handover.content) == ("helm-values", {"web": {"tolerations": NARROWED}})
    assert is_clean(paths, values=[write(tmp_path / "fix.yaml", handover.content)])


@pytest.mark.usefixtures("renderers")
@pytest.mark.parametrize(
    ("lists", "why"),
    [
        (
            {"web": ".Values.tolerations", "agent": ".Values.tolerations"},
            "also sets the tolerations of DaemonSet/default/agent",
        ),
        ({"web": ".Values.tolerations", "agent": "default .Values.tolerations .Values.agentTolerations"}, "also sets"),
        ({"web": 'list (dict "operator" "Exists")'}, "no single key"),
    ],
)
def test_without_a_key_of_its_own_a_charts_workload_gets_the_plain_list(tmp_path, lists, why):
    handover = handovers(
        chart(tmp_path / "chart", {"tolerations": EVERYTHING, "agentTolerations": []}, **lists),
        write(tmp_path / "n.yaml", *NODES),
    )["web"]
    assert (handover.form, handover.content) == ("tolerations", {"tolerations": NARROWED})
    assert why in handover.instruction


@pytest.mark.usefixtures("renderers")
@pytest.mark.parametrize("settings", [{}, {"namePrefix": "prod-", "nameSuffix": "-2", "namespace": "prod"}])
def test_a_kustomize_patch_clears_the_findings_when_it_is_added(tmp_path, settings):
    write(tmp_path / "base" / "web.yaml", m.deployment("web", namespace=None, tolerations=EVERYTHING))
    write(tmp_path / "base" / "kustomization.yaml", {"resources": ["web.yaml"], "namePrefix": "shop-"})
    overlay = {"resources": ["../base"], **settings}
    paths = write(tmp_path / "prod" / "kustomization.yaml", overlay).parent, write(tmp_path / "n.yaml", *NODES)
    [handover] = handovers(paths).values()
    write(tmp_path / "prod" / "kustomization.yaml", overlay | yaml.safe_load("\n".join(patch_lines(handover))))
    assert is_clean(paths)


def test_an_eks_addon_gets_its_complete_list_as_configuration_values(tmp_path):
    group = {"name": "apps", "taints": [m.taint("team", "apps")]}
    config = m.manifest("eksctl.io/v1alpha5", "ClusterConfig", "prod", managedNodeGroups=[group])
    file = write(tmp_path / "cluster.yaml", config)
    assert not handovers(file)
    handover = handovers(file, allow_pools=["apps"])["coredns"]
    assert handover.form == "eks-addon-values"
    assert [entry["key"] for entry in handover.content["tolerations"]] == [
        "CriticalAddonsOnly",
        "node-role.kubernetes.io/control-plane",
        "team",
    ]
    assert is_clean(
        write(file, config | {"addons": [{"name": "coredns", "configurationValues": json.dumps(handover.content)}]})
    )


def test_a_locked_addon_gets_an_inject_entry(tmp_path):
    file = write(tmp_path / "cluster.yaml", NODES[1], policy(cluster={"platform": "doks"}))
    handover = handovers(file, allow_pools=["gpu"])["coredns"]
    match = {"namespace": "kube-system", "labels": "k8s-app=kube-dns"}
    assert handover.content["inject"] == [{"match": match, "tolerations": [named("gpu", "true")]}]
    assert is_clean(file, write(tmp_path / "inject.yaml", handover.content))


def test_typhas_defaults_are_overridden_in_the_installation(tmp_path):
    file = write(
        tmp_path / "calico.yaml", m.manifest("operator.tigera.io/v1", "Installation", "default", spec={}), *NODES
    )
    handover = handovers(file)["default"]
    keys = [
        entry["key"] for entry in handover.content["spec"]["typhaDeployment"]["spec"]["template"]["spec"]["tolerations"]
    ]
    assert {"CriticalAddonsOnly", "gpu", "node.cloudprovider.kubernetes.io/uninitialized"} < set(keys)
    assert is_clean(write(file, handover.content, *NODES))


def test_a_deployment_that_an_operator_made_is_not_edited(tmp_path):
    made = m.deployment("web", tolerations=EVERYTHING)
    made["metadata"]["ownerReferences"] = [m.owner_reference(m.manifest("example.com/v1", "Shop", "main"))]
    handover = handovers(write(tmp_path / "dump.yaml", made, *NODES))["web"]
    assert handover.content == {"tolerations": NARROWED}
    assert "Shop main manages this workload" in handover.instruction


def test_a_custom_resource_is_edited_in_place(tmp_path):
    prometheus = m.manifest(
        "monitoring.coreos.com/v1", "Prometheus", "main", "default", spec={"tolerations": EVERYTHING}
    )
    file = write(tmp_path / "prometheus.yaml", prometheus, *NODES)
    assert taintwise.fix(taintwise.load(file), write=True).files
    assert is_clean(file)


def test_a_manifest_that_two_clusters_share_keeps_the_pools_of_both(tmp_path):
    write(tmp_path / "apps" / "web.yaml", m.deployment("web", tolerations=EVERYTHING))
    for name in ("a", "b"):
        write(tmp_path / name / "nodes.yaml", pool_node(name, m.taint("pool", name)))
    write(tmp_path / "taintwise.yaml", policy(clusters=[{"name": name, "paths": [name, "apps"]} for name in "ab"]))
    [fix] = taintwise.fix(taintwise.load(tmp_path), write=True).fixes
    assert [entry.manifest() for entry in fix.tolerations] == [named("pool", "a"), named("pool", "b"), *TIMED]
    assert is_clean(tmp_path)


def test_a_dump_that_is_too_large_to_edit_gets_a_patch(tmp_path):
    file = write(
        tmp_path / "dump.json",
        {"apiVersion": "v1", "kind": "List", "items": [m.deployment("web", tolerations=EVERYTHING), *NODES]},
    )
    file.write_text(file.read_text() + " " * MAX_EDITED_BYTES)
    assert handovers(file)["web"].content == [
        {"op": "add", "path": "/spec/template/spec/tolerations", "value": NARROWED}
    ]
