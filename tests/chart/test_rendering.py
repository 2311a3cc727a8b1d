"""The chart as text: lint, repeatability, its own `check`, and the rights that it grants."""

import json
import re

import pytest
import yaml

from chart.release import CHART, EVERY_FEATURE, NAME, helm, of_kind, render, template
from controlplane import manifests as m
from support.cli import ROOT, taintwise
from taintwise import __version__
from taintwise.controller.watches import DETACHED_PODS, for_leader
from taintwise.decode.kinds import KINDS
from taintwise.policy.reading import load_policy

EVERYTHING = {
    "dryRun": False,
    "policy": EVERY_FEATURE,
    "webhook": {"failurePolicy": "Fail", "namespaceSelector": {"matchLabels": {"reviewed": "yes"}}},
    "metrics": {"serviceMonitor": {"enabled": True}, "alerts": {"enabled": True}},
    "priorityClassName": "system-cluster-critical",
    "podLabels": {"app.kubernetes.io/name": "other", "team": "a"},
    "imagePullSecrets": [{"name": "pull"}],
}
CERT_MANAGER = {"policy": EVERY_FEATURE, "webhook": {"certificate": {"source": "cert-manager"}}}
VARIANTS = {
    "defaults": {},
    "everything": EVERYTHING,
    "cert-manager": CERT_MANAGER,
    "no webhook": {"webhook": {"enabled": False}},
}
every_variant = pytest.mark.parametrize("values", VARIANTS.values(), ids=VARIANTS)


def policy_file(values, folder):
    (config,) = of_kind(render(values), "ConfigMap")
    (file := folder / "policy.yaml").write_text(config["data"]["policy.yaml"])
    return file


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_helm_lint_passes(values):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=values).stdout


def test_two_runs_give_the_same_bytes_and_no_certificate():
    text = template(EVERYTHING)
    assert text == template(EVERYTHING)
    assert "caBundle" not in text
    assert ["data" in each for each in of_kind(render(EVERYTHING), "Secret")] == [False]


@every_variant
def test_the_api_server_accepts_it_under_strict_validation(api_server, values):
    api_server.client.create(m.namespace(NAME, labels={"pod-security.kubernetes.io/enforce": "restricted"}))
    for manifest in render(values):
        if not manifest["apiVersion"].startswith(("cert-manager.io/", "monitoring.coreos.com/")):
            assert api_server.client.create(manifest, dry_run=True, strict=True)["kind"] == manifest["kind"]
    (deployment,) = of_kind(render(values), "Deployment")
    pod = m.manifest("v1", "Pod", "restricted", NAME, spec=deployment["spec"]["template"]["spec"])
    assert api_server.client.create(pod, dry_run=True)


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_it_passes_its_own_check(values, tmp_path):
    beside = [m.daemonset("net", "kube-system", tolerations=[m.toleration()]), m.node("a")]
    objects = yaml.safe_dump_all([*render(values), *beside])
    done = taintwise("check", "-", "--policy", policy_file(values, tmp_path), "--fail-on=note", "-ojson", stdin=objects)
    assert (done.code, done.json["findings"]) == (0, [])


def rights(values, wanted_verbs):
    rules = [rule for role in of_kind(render(values), "ClusterRole", "Role") for rule in role["rules"]]
    return {resource for rule in rules if wanted_verbs & {*rule["verbs"]} for resource in rule["resources"]}


PROBLEM = {"name": "a", "when": [{"type": "A"}], "taint": m.taint("a")}
FEATURES = {
    "nothing": ({}, ""),
    "gates": ({"gates": EVERY_FEATURE["gates"]}, "nodes events"),
    "a problem": ({"problems": [PROBLEM]}, "nodes events"),
    "a drain": ({"problems": [PROBLEM | {"drain": True}]}, "nodes events pods/eviction"),
    "a drain that keeps pods available": (
        {"problems": [PROBLEM | {"drain": True, "keepAvailable": True}]},
        "nodes pods events pods/eviction",
    ),
    "a drain in dry run": ({"problems": [PROBLEM | {"drain": True, "dryRun": True}]}, ""),
    "evict": ({"evict": {"taints": ["*"]}}, "nodes events pods/eviction"),
    "evict with no fit": ({"evict": {"taints": ["*"], "requireFit": False}}, "nodes events pods/eviction"),
    "profiles": (
        {"evict": {"requireFit": False, "profiles": [{"name": "a", "namespaceLabels": "a=b"}]}},
        "nodes events pods/eviction",
    ),
    "inject": ({"inject": EVERY_FEATURE["inject"]}, "pods events"),
    "every feature": (EVERY_FEATURE, "nodes pods events pods/eviction"),
}


@pytest.mark.parametrize(("policy", "written"), FEATURES.values(), ids=FEATURES)
def test_it_may_read_just_what_the_controller_follows_and_write_just_what_is_on(policy, written, tmp_path):
    values = {"dryRun": False, "policy": policy, "webhook": {"enabled": False}, "rbac": {"nodeCleanup": False}}
    watches = for_leader(load_policy([policy_file(values, tmp_path)]).policy)
    followed = {KINDS[watch.kind].resource.plural for watch in watches - {DETACHED_PODS}}
    assert rights(values, {"list", "watch"}) == followed
    assert rights(values | {"rbac": {"nodeCleanup": True}}, {"list", "watch"}) == followed | {"pods"}
    assert rights(values, {"create", "patch", "update", "delete"}) == {"leases", *written.split()}


def test_by_default_an_empty_policy_may_write_only_what_undoes_a_removed_rule():
    values = {"dryRun": False, "policy": {}, "webhook": {"enabled": False}}
    [role] = of_kind(render(values), "ClusterRole")
    writes = {rule["resources"][0]: rule["verbs"] for rule in role["rules"] if rule["verbs"] != ["list", "watch"]}
    assert writes == {"nodes": ["get", "patch"], "pods": ["get", "patch"], "events": ["create"]}


def test_it_installs_in_dry_run_and_may_then_write_only_its_certificate():
    values = {"policy": EVERY_FEATURE}
    (deployment,) = of_kind(render(values), "Deployment")
    assert "--dry-run" in deployment["spec"]["template"]["spec"]["containers"][0]["args"]
    rules = [rule for role in of_kind(render(values), "ClusterRole", "Role") for rule in role["rules"]]
    beyond_reading = [rule for rule in rules if rule["verbs"] != ["list", "watch"]]
    assert [rule["resourceNames"] for rule in beyond_reading] == [["taintwise-webhook"]] * 3
    assert rights(CERT_MANAGER, {"get", "create", "patch", "update"}) == set()


def test_cert_managers_objects_refer_to_each_other():
    manifests = render(CERT_MANAGER)
    certificates = {each["metadata"]["name"]: each["spec"] for each in of_kind(manifests, "Certificate")}
    issuers = {each["metadata"]["name"]: each["spec"] for each in of_kind(manifests, "Issuer")}
    serving, authority = certificates["taintwise"], certificates["taintwise-authority"]
    assert issuers[serving["issuerRef"]["name"]] == {"ca": {"secretName": authority["secretName"]}}
    assert issuers[authority["issuerRef"]["name"]] == {"selfSigned": {}}
    (deployment,) = of_kind(manifests, "Deployment")
    assert deployment["spec"]["template"]["spec"]["volumes"][-1]["secret"] == {"secretName": serving["secretName"]}
    for configuration in of_kind(manifests, "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        assert configuration["metadata"]["annotations"] == {"cert-manager.io/inject-ca-from": "taintwise/taintwise"}
        service = configuration["webhooks"][0]["clientConfig"]["service"]
        assert serving["dnsNames"] == [f"{service['name']}.{service['namespace']}.svc"]


def test_the_alerts_name_metrics_that_are_documented():
    named = set(re.findall(r"taintwise_\w+", json.dumps(of_kind(render(EVERYTHING), "PrometheusRule"))))
    documented = (ROOT / "docs/reference/metrics.md").read_text()
    assert named
    assert [name for name in named if f"`{name}`" not in documented] == []


@pytest.mark.parametrize(
    ("values", "word"),
    [
        ({"dryrun": False}, "dryrun"),
        ({"dryRun": "false"}, "dryRun"),
        ({"policy": {"gate": []}}, "gate"),
        ({"policy": {"gates": [{"name": "a"}]}}, "taint"),
        ({"webhook": {"url": "http://a"}}, "url"),
    ],
)
def test_the_schema_refuses_a_slip(values, word):
    done = helm("template", CHART, values=values, check=False)
    assert done.returncode
    assert "schema" in done.stderr
    assert word in done.stderr


def test_the_chart_has_the_packages_version():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__
