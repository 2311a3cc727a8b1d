"""Mistakes that only the source shows: repeated keys, values that reach nothing, and a chart's own templates."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from controlplane import manifests as m
from controlplane import tool
from support.sources import checked, write
from taintwise import diff, load
from taintwise.sources.helm.installed_chart import InstalledChart

TEAM = "[{key: team, operator: Exists}]"
SPOT = "[{key: spot, operator: Exists}]"
DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: main
        image: web
"""
CHART = {"apiVersion": "v2", "name": "web", "version": "1.0.0"}


@pytest.fixture
def helm(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(tool("helm")).parent), prepend=os.pathsep)


def reported():
    return [(finding.rule, finding.severity) for finding in checked(".").findings]


def with_block(indent, list_indent, key="tolerations"):
    lines = [
        f"{{{{- with .Values.{key} }}}}",
        "tolerations:",
        f"  {{{{- toYaml . | nindent {list_indent} }}}}",
        "{{- end }}",
    ]
    return "".join(" " * indent + line + "\n" for line in lines)


def write_chart(template_end, values, **chart):
    write(
        {"web/Chart.yaml": CHART | chart, "web/templates/a.yaml": DEPLOYMENT + template_end, "web/values.yaml": values}
    )


@pytest.mark.parametrize(
    ("lines", "is_reported"),
    [
        ([f"tolerations: {TEAM}", f"tolerations: {SPOT}"], True),
        (["tolerations:", "- key: team", "  operator: Exists", "  key: spot", "  operator: Exists"], True),
        (["nodeSelector: {a: b}", "nodeSelector: {c: d}"], True),
        ([f"tolerations: {TEAM}", f"<<: {{tolerations: {SPOT}}}"], True),
        ([f"<<: {{tolerations: {SPOT}}}", f"tolerations: {TEAM}"], False),
        (["tolerations: []", f"tolerations: {TEAM}"], False),
        ([f"tolerations: {TEAM}", f"tolerations: {TEAM}"], False),
        (["hostname: a", "hostname: b"], False),
    ],
)
def test_a_repeated_key_is_reported_if_it_loses_a_placement_setting(lines, is_reported):
    write({"web.yaml": DEPLOYMENT + "".join(f"      {line}\n" for line in lines)})
    assert reported() == ([("duplicate-key", "warning")] if is_reported else [])


def test_a_repeated_section_of_values_loses_its_tolerations(helm):
    write_chart(with_block(6, 8, "web.tolerations"), f"web:\n  tolerations: {TEAM}\nweb:\n  replicas: 2\n")
    [finding] = checked(".").findings
    assert (finding.rule, finding.location.file, finding.location.line) == ("duplicate-key", "web/values.yaml", 3)


@pytest.mark.parametrize(("key", "expected"), [("search", ["search-pool"]), ("search-pool", []), ("all", [])])
def test_module_taints_under_a_name_that_no_pool_has(key, expected):
    module = f"""
        module "gke" {{
          source = "terraform-google-modules/kubernetes-engine/google"
          node_pools = [{{ name = "general" }}, {{ name = "search-pool" }}]
          node_pools_taints = {{ {key} = [{{ key = "team", value = "search", effect = "NO_SCHEDULE" }}], old = [] }}
        }}"""
    write({"main.tf": module})
    assert [finding.object.name for finding in checked(".").findings if finding.rule == "unused-value"] == expected


def test_values_under_the_name_of_a_subchart_that_has_an_alias(helm):
    dependency = {"name": "redis", "alias": "cache", "version": "1.0.0", "repository": "https://charts.example.com"}
    write_chart(with_block(6, 8), f"redis:\n  tolerations: {TEAM}\n", dependencies=[dependency])
    [finding] = checked(".").findings
    assert finding.rule == "unused-value"
    assert finding.hint.endswith("Move the tolerations to the key cache.tolerations.")


@pytest.mark.parametrize(("east_uses_it", "count"), [(True, 0), (False, 2)])
def test_a_list_that_another_release_uses_is_not_unused(helm, east_uses_it, count):
    write_chart("{{- if .Values.enabled }}\n" + with_block(6, 8) + "{{- end }}\n", "{}")
    write({"web/shared.yaml": f"tolerations: {TEAM}"})
    for name, is_enabled in (("east", east_uses_it), ("west", False)):
        options = {"valueFiles": ["shared.yaml"], "valuesObject": {"enabled": is_enabled}}
        source = {"repoURL": "https://git.example.com/infra.git", "path": "web", "helm": options}
        header = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": name}}
        write({f"{name}.yaml": header | {"spec": {"source": source, "destination": {"namespace": name}}}})
    assert reported() == [("unused-value", "warning")] * count


@pytest.mark.parametrize(
    ("template_end", "values", "expected"),
    [
        ("      tolerations: {{ toJson .Values.tolerations }}\n", "tolerations: []", None),
        ("      {{- toYaml .Values.podSpec | nindent 6 }}\n", "podSpec: {hostname: web}", None),
        (with_block(8, 10), "tolerations: []", ("unknown-field", "warning")),
        (with_block(2, 4), "tolerations: []", ("unknown-field", "warning")),
        (with_block(6, 4), "tolerations: []", ("tolerations-not-configurable", "warning")),
        (with_block(6, 8, "toleration"), "tolerations: []", ("tolerations-not-configurable", "warning")),
        ("", "tolerations: []", ("tolerations-not-configurable", "warning")),
        (with_block(6, 8), "tolarations: []", ("tolerations-not-configurable", "warning")),
        (with_block(6, 8), "web: {tolerations: []}", ("tolerations-not-configurable", "warning")),
        (with_block(6, 8), "common:\n  tolerations: &shared []\ntolerations: *shared", None),
        (with_block(6, 8) + "{{ if false }}{{ toYaml .Values.web }}{{ end }}", "web: {tolerations: []}", None),
        (with_block(6, 8) + "{{ if false }}{{ .tolerations }}{{ end }}", "web: {tolerations: []}", None),
        (
            with_block(6, 8).replace("toYaml .", "toYaml .Values.tolerations"),
            "tolerations: []",
            ("tolerations-not-configurable", "warning"),
        ),
        (
            with_block(6, 8).replace("toYaml .", "toYaml . | toYaml"),
            "tolerations: []",
            ("tolerations-not-configurable", "warning"),
        ),
        ("", "{}", ("tolerations-not-configurable", "note")),
        (with_block(6, 8), "tolerations: {}", ("tolerations-not-configurable", "note")),
    ],
)
def test_a_probe_toleration_must_reach_the_pod(helm, template_end, values, expected):
    write_chart(template_end, values)
    assert reported() == ([expected] if expected else [])


@pytest.mark.parametrize(("written", "count"), [("manager", 1), ("ui", 0)])
def test_a_template_must_write_the_value_that_it_tests(helm, written, count):
    block = "      {{- if .Values.ui.tolerations }}\n      tolerations:\n"
    block += f"{{{{ toYaml .Values.{written}.tolerations | indent 8 }}}}\n      {{{{- end }}}}\n"
    write_chart(block, {"ui": {"tolerations": []}, written: {"tolerations": []}})
    assert reported() == [("tolerations-not-configurable", "warning")] * count


def write_workload(name, template_end, switch="true"):
    template = DEPLOYMENT.replace("web", name) + template_end
    write({f"web/templates/{name}.yaml": f"{{{{- if {switch} }}}}\n{template}{{{{- end }}}}\n"})


@pytest.mark.parametrize(("indent", "expected"), [(4, [("unknown-field", "ui")]), (6, [])])
def test_a_workload_that_is_off_by_default_is_probed_although_another_cannot_be(helm, indent, expected):
    write_chart(with_block(6, 8), {"tolerations": [], "ui": {"enabled": False}, "backup": {"enabled": False}})
    write_workload("ui", with_block(indent, 8), ".Values.ui.enabled")
    write_workload("backup", '      hostname: {{ required "a host" .Values.host }}\n', ".Values.backup.enabled")
    assert [(finding.rule, finding.object.name) for finding in checked(".").findings] == expected


def test_the_fallback_on_a_shared_value_is_probed(helm):
    fallback = "{{- if not .Values.web.tolerations }}\n" + with_block(4, 8) + "{{- end }}\n"
    write_chart(with_block(6, 8, "web.tolerations") + fallback, "web: {tolerations: []}")
    assert reported() == [("unknown-field", "warning")]


@pytest.mark.parametrize(("own_default", "expected"), [("[]", ["worker"]), (TEAM, [])])
def test_a_workload_that_the_global_value_does_not_reach(helm, own_default, expected):
    values = f"global: {{tolerations: []}}\nworker: {{tolerations: {own_default}}}"
    write_chart(with_block(6, 8, "global.tolerations"), values)
    write_workload("ui", with_block(6, 8, "global.tolerations"))
    write_workload("worker", with_block(6, 8, "worker.tolerations"))
    assert [finding.object.name for finding in checked(".").findings] == expected


def test_diff_shows_a_new_mistake_in_a_template_although_no_pod_changes(helm):
    write_chart(with_block(6, 8), "tolerations: []")
    good = load("web")
    write_chart(with_block(4, 8), "tolerations: []")
    broken = load("web")
    [comparison] = diff(good, broken).changed
    assert (comparison.object.name, comparison.differences[0].after) == ("web", "unknown-field")
    assert (diff(broken, good).changed, diff(broken, broken).changed) == ((), ())


def test_a_template_in_the_usual_form_is_rendered_once(helm, monkeypatch):
    calls, render = [], InstalledChart.documents
    monkeypatch.setattr(InstalledChart, "documents", lambda *arguments: calls.append(1) or render(*arguments))
    write_chart(with_block(6, 8), "tolerations: []")
    assert (reported(), len(calls)) == ([], 1)


def test_a_waiver_on_the_workload_hides_a_repeated_key():
    manifest = m.deployment("web", annotations={"ignore.taintwise.dev/duplicate-key": "known"})
    write({"web.yaml": manifest})
    Path("web.yaml").write_text(
        f"spec: {{template: {{spec: {{tolerations: {TEAM}}}}}}}\n" + Path("web.yaml").read_text()
    )
    assert (reported(), checked(".").waived) == ([], 1)


def application(source):
    header = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "web"}}
    return header | {"spec": {"source": source, "destination": {"namespace": "shop"}}}


@pytest.fixture
def kustomize(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(tool("kustomize")).parent), prepend=os.pathsep)


@pytest.mark.parametrize("installer", ["nothing", "argo", "kustomize"])
def test_a_repeated_key_in_a_template_of_an_object_without_a_namespace(helm, kustomize, installer):
    write_chart(f"      tolerations: {TEAM}\n      tolerations: {SPOT}\n", "{}")
    if installer == "argo":
        write({"app.yaml": application({"repoURL": "https://git.example.com/infra.git", "path": "web"})})
    elif installer == "kustomize":
        write({"kustomization.yaml": {"helmGlobals": {"chartHome": "."}, "helmCharts": [{"name": "web"}]}})
    assert reported().count(("duplicate-key", "warning")) == 1


@pytest.mark.parametrize("suffix", ["yaml", "json"])
def test_a_repeated_key_in_a_manifest_that_a_release_puts_in_a_namespace(suffix):
    text = json.dumps(m.deployment("web", tolerations=[{"key": "spot", "operator": "Exists"}]))
    text = text.replace('"namespace": "default"', '"labels": {}')
    text = text.replace('"tolerations":', '"tolerations": [{"key": "team"}], "tolerations":')
    source = {"repoURL": "https://git.example.com/infra.git", "path": "web"}
    write({f"web/web.{suffix}": text, "app.yaml": application(source)})
    assert reported() == [("duplicate-key", "warning")]


ADD_TOLERATIONS = f"- {{op: add, path: /spec/template/spec/tolerations, value: {TEAM}}}"


@pytest.mark.parametrize("field", ["patches", "patchesJson6902"])
@pytest.mark.parametrize(
    ("target", "is_unmatched"),
    [
        ({"kind": "Deployment", "name": "web"}, False),
        ({"kind": "Deployment", "name": "shop-w.*"}, False),
        ({"name": "web", "labelSelector": "team=shop"}, False),
        ({"kind": "Deployment", "name": "wbe"}, True),
        ({"kind": "StatefulSet", "name": "web"}, True),
        ({"name": "web", "version": "v1beta1"}, True),
        ({"name": "web", "namespace": "other"}, True),
    ],
)
def test_a_patch_is_reported_if_kustomize_applies_it_to_no_object(kustomize, field, target, is_unmatched):
    base = {"resources": ["web.yaml"], "namePrefix": "shop-", "labels": [{"pairs": {"team": "shop"}}]}
    overlay = {"resources": ["../base"], field: [{"target": target, "patch": ADD_TOLERATIONS}]}
    write({"base/web.yaml": DEPLOYMENT, "base/kustomization.yaml": base, "prod/kustomization.yaml": overlay})
    built = subprocess.run([tool("kustomize"), "build", "prod"], capture_output=True, text=True, check=True).stdout
    assert ("tolerations" not in built) == is_unmatched
    assert reported() == ([("unused-value", "warning")] if is_unmatched else [])


@pytest.mark.parametrize(
    ("target", "remote", "pod_spec", "expected"),
    [
        ({"name": "db"}, [], f"tolerations: {TEAM}", [("unused-value", "warning")]),
        ({"kind": "StatefulSet"}, [], f"tolerations: {TEAM}", [("unused-value", "note")]),
        ({"name": "db"}, ["https://git.example.com/db.git//base?ref=v1"], f"tolerations: {TEAM}", []),
        ({"name": "db"}, [], "hostname: db", []),
    ],
)
def test_an_unmatched_patch_needs_tolerations_and_a_complete_build(kustomize, target, remote, pod_spec, expected):
    patch = DEPLOYMENT + f"      {pod_spec}\n"
    kustomization = {"resources": ["web.yaml", *remote], "patches": [{"target": target, "path": "patch.yaml"}]}
    write({"web.yaml": DEPLOYMENT, "patch.yaml": patch, "kustomization.yaml": kustomization})
    assert reported() == expected


@pytest.mark.parametrize("is_subchart", [False, True])
@pytest.mark.parametrize(
    ("values", "is_reported"),
    [
        ("tolerations: {key: team, operator: Exists}", True),
        (f"server: {{affinity: {{tolerations: {TEAM}}}}}", True),
        (f"resources: {{limits: {{cpu: 1}}, tolerations: {TEAM}}}", True),
        ("tolerations: {team: {key: team, operator: Exists}}", False),
        ("tolerations: {}", False),
        (f"server: {{tolerations: {TEAM}}}", False),
    ],
)
def test_misshapen_tolerations_for_a_chart_that_is_not_pulled(helm, values, is_reported, is_subchart):
    repository = "https://charts.example.com"
    if is_subchart:
        dependency = {"name": "db", "version": "1.0.0", "repository": repository}
        write_chart(with_block(6, 8), f"db: {{{values}}}", dependencies=[dependency])
    else:
        source = {"repoURL": repository, "chart": "db", "targetRevision": "1.0.0", "helm": {"values": values}}
        write({"app.yaml": application(source), "web.yaml": DEPLOYMENT})
    assert reported() == ([("unused-value", "warning")] if is_reported else [])
