"""The rules that find a wrong or missing toleration when the input has no nodes or pools."""

import pytest

from controlplane import manifests as m
from support.sources import checked, write
from taintwise.commands.check.command import NothingToCheckError

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

MASTER = "node-role.kubernetes.io/master"
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
AKS_SPOT = "kubernetes.azure.com/scalesetpriority"
KAFKA = {"key": "dedicated", "value": "kafka", "effect": "NoSchedule"}


def exists(key):
    return {"key": key, "operator": "Exists", "effect": "NoSchedule"}


def write_deployment(name, tolerations=(), selector=None):
    manifest = m.deployment(name)
    manifest["spec"]["template"]["spec"] |= {"tolerations": list(tolerations), "nodeSelector": selector or {}}
    write({f"{name}.yaml": manifest})


def write_release(name, values, **spec):
    """Write a HelmRelease whose chart is not available, so that only its values can be checked."""
    chart = {"spec": {"chart": name, "version": "1.0.0", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}}
    header = {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": name}}
    write({f"{name}.yaml": header | {"spec": {"chart": chart, "values": values, **spec}}})


def reported(rule):
    return [(finding.object.name, finding.severity) for finding in checked(".").findings if finding.rule == rule]


@pytest.mark.parametrize(
    ("tolerations", "selector", "severity"),
    [
        ([exists("CriticalAddonOnly")], {}, "warning"),
        ([exists("criticalAddonsOnly")], {}, "warning"),
        ([exists("node.kubernetes.io/notready")], {}, "warning"),
        ([exists("node.kubernetes.io/unraechable")], {}, "warning"),
        ([exists("CriticalAddonOnly"), exists("CriticalAddonsOnly")], {}, None),
        ([exists("node-role.kubernetes.io/controlplane")], {}, None),
        ([exists("nvidia.com/vgpu")], {}, None),
        ([{"key": UNINITIALIZED}], {}, "warning"),
        ([{"key": UNINITIALIZED, "value": "true"}], {}, None),
        ([{"key": "node.kubernetes.io/not-ready", "value": "true", "effect": "NoExecute"}], {}, "warning"),
        ([{"key": "team", "value": "Exists"}], {}, "warning"),
        ([{"key": "team", "value": "NoSchedule"}], {}, "warning"),
        ([{"key": "team", "value": "serach"}], {"team": "search"}, "warning"),
        ([{"key": "team"}], {"team": "search"}, "note"),
        ([{"key": "gpu", "value": "true"}], {"gpu": "a100"}, None),
        ([exists(MASTER)], {}, "note"),
        ([exists(MASTER)], {CONTROL_PLANE: ""}, "warning"),
        ([exists(MASTER), exists(CONTROL_PLANE)], {CONTROL_PLANE: ""}, None),
    ],
)
def test_a_toleration_that_misses_its_taint(tolerations, selector, severity):
    write_deployment("web", tolerations, selector)
    assert reported("mistaken-toleration") == ([("web", severity)] if severity else [])


@pytest.mark.parametrize(
    ("common", "written", "is_reported"),
    [
        ("ci.example.com/agents", "ciexample.com/agents", True),
        ("dedicated", "dedicaated", True),
        ("cpuworker", "gpuworker", False),
        ("workers-1", "workers-11", False),
    ],
)
def test_a_misspelling_of_a_key_that_others_use(common, written, is_reported):
    write_deployment("api", [exists(common)])
    write_release("cache", {"tolerations": [exists(common)]})
    write_release("web", {"tolerations": [exists(written)]})
    assert reported("mistaken-toleration") == ([("web", "warning")] if is_reported else [])


@pytest.mark.parametrize(
    ("values", "is_reported"),
    [
        ({"nodeSelector": {"pool": "kafka"}}, True),
        ({"web": {"nodeSelector": {"pool": "kafka"}}, "worker": {"tolerations": [KAFKA]}}, True),
        ({"web": {"nodeSelector": {"pool": "kafka"}}, "global": {"tolerations": [KAFKA]}}, False),
        ({"nodeSelector": {"pool": "kafka"}, "tolerations": [exists("dedicated")]}, False),
        ({"nodeSelector": {"pool": "kafka"}, "tolerations": "- operator: Exists"}, False),
        ({"nodeSelector": {"pool": "kafka"}, "tolerations": [exists("{{ .Values.taint }}")]}, False),
        ({"nodeSelector": {"pool": "kafka"}, "tolerations": [exists("example.com/streaming")]}, False),
        ({"nodeSelector": {"pool": "kafka"}, "tolerations": [KAFKA | {"value": "kafak"}]}, True),
        ({"nodeSelector": {"pool": "kafka"}, "tolerations": [exists("CriticalAddonsOnly")]}, False),
        ({"nodeSelector": {"pool": "general"}}, False),
    ],
)
def test_a_selector_without_the_toleration_that_others_have(values, is_reported):
    write_deployment("broker", [KAFKA], {"pool": "kafka"})
    write_release("connect", {"nodeSelector": {"pool": "kafka"}, "tolerations": [KAFKA]})
    write_release("web", values)
    assert reported("missing-toleration") == ([("web", "warning")] if is_reported else [])


@pytest.mark.parametrize(("with_toleration", "without", "count"), [(1, 1, 0), (2, 1, 1), (3, 2, 0), (4, 2, 2)])
def test_most_workloads_with_the_selector_must_have_the_toleration(with_toleration, without, count):
    for number in range(with_toleration + without):
        write_deployment(f"web-{number}", [KAFKA] if number < with_toleration else [], {"pool": "kafka"})
    assert len(reported("missing-toleration")) == count


def test_a_note_alone_does_not_pass_an_input_with_no_workload():
    write_release("web", {"tolerations": [exists(MASTER)]})
    with pytest.raises(NothingToCheckError) as raised:
        checked(".")
    assert [finding.rule for finding in raised.value.result.findings] == ["mistaken-toleration"]


def test_tolerations_beside_the_values_of_a_helm_release():
    write_release("web", {"replicas": 2}, tolerations=[KAFKA])
    assert reported("unknown-field") == [("web", "warning")]


def test_a_release_that_may_get_tolerations_from_elsewhere_is_not_reported():
    values = {"nodeSelector": {AKS_SPOT: "spot"}}
    patch = {"target": {"kind": "Deployment"}, "patch": "[{op: add, path: /spec/template/spec/tolerations, value: []}]"}
    write_release("plain", values)
    write_release("secret", values, valuesFrom=[{"kind": "Secret", "name": "values"}])
    write_release("patched", values, postRenderers=[{"kustomize": {"patches": [patch]}}])
    source = {"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "HelmRepository", "metadata": {"name": "charts"}}
    write({"charts.yaml": source | {"spec": {"url": "https://charts.example.com"}}})
    assert reported("missing-toleration") == [("plain", "warning")]


@pytest.mark.usefixtures("renderers")
def test_a_rendered_release_with_values_in_a_secret_is_not_reported():
    workload = m.deployment("web")
    workload["spec"]["template"]["spec"]["nodeSelector"] = {AKS_SPOT: "spot"}
    write({"web/Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n", "web/templates/web.yaml": workload})
    chart = {"spec": {"chart": "./web", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}}}
    write_release("shop", {}, chart=chart)
    assert reported("missing-toleration") == [("web", "warning")]
    write_release("shop", {}, chart=chart, valuesFrom=[{"kind": "Secret", "name": "values"}])
    assert reported("missing-toleration") == []


def test_known_nodes_replace_the_guesses():
    write_deployment("web", [exists(MASTER)], {AKS_SPOT: "spot"})
    assert (reported("missing-toleration"), reported("mistaken-toleration")) == (
        [("web", "warning")],
        [("web", "note")],
    )
    write({"node.yaml": m.node("n1")})
    assert (reported("missing-toleration"), reported("mistaken-toleration")) == ([], [])


@pytest.mark.parametrize(
    ("key", "severity"), [("tolarations", "warning"), ("toleration", "note"), ("iterations", None)]
)
def test_a_misspelt_values_key_of_a_chart_that_is_not_rendered(key, severity):
    write_deployment("api")
    write_release("web", {"controller": {key: [KAFKA]}})
    assert reported("unused-value") == ([("web", severity)] if severity else [])
