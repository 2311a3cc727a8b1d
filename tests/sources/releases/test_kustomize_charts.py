"""A kustomization's `helmCharts`, compared with `kustomize build --enable-helm`."""

from pathlib import Path

import pytest
import yaml

import taintwise
from controlplane import manifests as m
from sources.releases.samples import application, flux_kustomization, output_of
from sources.releases.servers import serving
from support.cli import taintwise as run
from support.sources import FOR_EVER, assumed, checked, errors, found, pointed_at, stuck, write

pytestmark = pytest.mark.usefixtures("cache")

DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  {{- if .Values.statesNamespace }}
  namespace: {{ .Release.Namespace }}
  {{- end }}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: main, image: web}]
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
"""
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"user": "a"}}
HOOK = m.deployment("hook") | {"metadata": {"name": "hook", "annotations": {"helm.sh/hook": "pre-install"}}}
STUCK_VALUES = "tolerations:\n- {operator: Exists, effect: NoExecute}\n"


def values(name):
    return {"tolerations": [m.toleration(name)], "nodeSelector": {name: "a", "winner": name}}


def write_chart(folder):
    write(
        {
            f"{folder}/Chart.yaml": {"apiVersion": "v2", "name": "web", "version": "1.0.0"},
            f"{folder}/values.yaml": values("default") | {"statesNamespace": True},
            f"{folder}/templates/web.yaml": DEPLOYMENT,
            f"{folder}/templates/others.yaml": [SECRET, HOOK],
        }
    )


def write_app(entry, **fields):
    write({"app/kustomization.yaml": {"helmCharts": [{"name": "web", **entry}], **fields}})


def assert_same_as_kustomize(folder):
    def placements(path):
        inventory = taintwise.load(path)
        assert (inventory.errors, inventory.unread) == ((), ())
        return {str(workload.ref): workload.template.shape for workload in inventory.clusters[0].workloads}

    ours = placements(folder)
    Path("../real.yaml").write_text(output_of("kustomize", "build", "--enable-helm", folder))
    assert ours == placements("../real.yaml")
    assert ours


@pytest.mark.parametrize(
    "entry",
    [
        {"skipHooks": True},
        {"valuesFile": "file.yaml", "valuesInline": values("inline"), "releaseName": "shop", "namespace": "shop"},
        {"valuesFile": "file.yaml", "valuesInline": values("inline"), "valuesMerge": "merge"},
        {"valuesFile": "file.yaml", "valuesInline": values("inline"), "valuesMerge": "replace"},
        {"valuesInline": values("inline"), "valuesMerge": "merge"},
        {"valuesInline": values("inline") | {"path": "/metrics"}, "additionalValuesFiles": ["file.yaml"]},
        {"valuesFile": "file.yaml", "valuesInline": {"tolerations": None, "nodeSelector": {"default": None}}},
        {"valuesInline": {"tolerations": None, "nodeSelector": {"winner": None}}},
        {"valuesInline": {"statesNamespace": False}, "nameTemplate": "named"},
    ],
)
def test_values_and_names_are_those_of_kustomize(entry):
    write_chart("app/charts/web")
    if "file.yaml" in str(entry):
        write({"app/file.yaml": values("file")})
    write_app(entry, namespace="outer")
    assert_same_as_kustomize("app")


def test_overlays_patch_and_place_the_chart_of_their_base():
    write_chart("app/vendored/web-1.0.0/web")
    entry = {"releaseName": "web", "repo": "https://charts.invalid", "version": "1.0.0", "skipHooks": True}
    write_app(entry, helmGlobals={"chartHome": "vendored"})
    operation = [{"op": "replace", "path": "/stringData/user", "value": "b"}]
    patches = [
        {"patch": yaml.safe_dump(stuck()), "target": {"name": "web"}},
        {"patch": yaml.safe_dump(operation), "target": {"kind": "Secret"}},
    ]
    write({"prod/kustomization.yaml": {"resources": ["../app"], "namespace": "prod", "patches": patches}})
    assert_same_as_kustomize("prod")


@pytest.mark.parametrize("installer", [None, "argo", "flux"])
def test_a_finding_points_at_the_values_file(installer):
    write_chart("app/charts/web")
    write_app({"releaseName": "web", "valuesFile": "values.yaml"})
    write({"app/values.yaml": STUCK_VALUES})
    if installer:
        write({"root.yaml": application("app", path="app") if installer == "argo" else flux_kustomization("app")})
    result = checked(".")
    [finding] = result.findings
    assert pointed_at(finding) == ("app/values.yaml", "- {operator: Exists, effect: NoExecute}")
    assert result.unread == ()
    assert ("Flux does not enable" in assumed(result, "not-modelled")) == (installer == "flux")


def test_fix_prints_a_patch_that_works_and_edits_nothing():
    write_chart("app/charts/web")
    write_app({"releaseName": "web", "valuesFile": "values.yaml"})
    write({"app/values.yaml": STUCK_VALUES, "node.yaml": m.node("a", labels=values("default")["nodeSelector"])})
    before = {file: file.read_bytes() for file in Path().rglob("*.yaml")}
    run("fix", ".", "--write")
    assert {file: file.read_bytes() for file in Path().rglob("*.yaml")} == before
    [fix] = taintwise.fix(taintwise.load(".")).fixes
    write_app({"releaseName": "web", "valuesFile": "values.yaml"}, **fix.handover.content)
    assert found(checked(".")) == []


def test_the_other_objects_are_checked_until_the_chart_is_pulled(tmp_path):
    write_chart("../source/web")
    with serving(tmp_path / "site") as site:
        output_of("helm", "package", "../source/web", "-d", site.folder)
        output_of("helm", "repo", "index", site.folder)
        entry = {"releaseName": "web", "repo": site.url, "version": "1.0.0", "skipHooks": True}
        write_app(entry, resources=["api.yaml"], patches=[{"path": "patch.yaml"}])
        patches = [m.deployment(name, tolerations=[dict(FOR_EVER)]) for name in ("api", "web")]
        write({"app/api.yaml": m.deployment("api"), "app/patch.yaml": patches})
        result = checked(".")
        assert found(result) == [("never-fails-over", "Deployment/default/api")]
        assert [(entry.object, entry.cause) for entry in result.unread] == [
            ("HelmChart/default/web", "the chart is not in the cache")
        ]
        assert site.requests == []
        taintwise.pull()
    result = checked(".")
    assert (len(result.findings), result.unread) == (2, ())


def test_the_values_of_a_chart_that_is_not_pulled_are_linted():
    write_app({"repo": "https://charts.invalid", "valuesFile": "values.yaml"})
    write({"app/values.yaml": "tolerations:\n- {key: a, effect: NoShedule}\n"})
    [finding] = checked(".").findings
    assert (finding.rule, finding.location.file) == ("invalid-toleration", "app/values.yaml")


def test_neither_a_chart_nor_its_values_may_be_outside_the_repository():
    Path(".git").mkdir()
    write_chart("../outside/web")
    write_app({}, helmGlobals={"chartHome": "../../outside"})
    assert [entry.cause for entry in taintwise.load("app").unread] == [
        "the release reads a file outside the repository"
    ]
    write_app({"repo": "https://charts.invalid", "valuesFile": "../../outside/web/values.yaml"})
    assert "outside the repository" in errors("app")[0]


def chart_generator(**fields):
    header = {"apiVersion": "builtin", "kind": "HelmChartInflationGenerator", "metadata": {"name": "web"}}
    return header | {"name": "web", "releaseName": "web"} | fields


@pytest.mark.parametrize("is_inline", [False, True])
@pytest.mark.parametrize("fields", [{"namespace": "shop"}, {"valuesInline": values("inline")}])
def test_a_chart_generator_gives_the_same_objects_as_in_kustomize(is_inline, fields):
    write_chart("app/home/web")
    generator = chart_generator(chartHome="home", valuesFile="file.yaml", **fields)
    entry = yaml.safe_dump(generator) if is_inline else "generators/web.yaml"
    write({"app/kustomization.yaml": {"namespace": "outer", "generators": [entry]}, "app/file.yaml": values("file")})
    if not is_inline:
        write({"app/generators/web.yaml": generator})
    assert_same_as_kustomize("app")


def test_the_values_and_resources_beside_a_generator_are_checked_without_the_chart():
    write(
        {
            "app/kustomization.yaml": {"generators": ["web.yaml"], "resources": ["api.yaml"]},
            "app/web.yaml": chart_generator(repo="https://charts.example.com", valuesFile="file.yaml"),
            "app/file.yaml": "tolerations:\n- {key: gpu, operator: Exists, value: a}\n",
            "app/api.yaml": m.deployment("api"),
        }
    )
    result = taintwise.check(taintwise.load("."))
    assert [(finding.rule, finding.location.file) for finding in result.findings] == [
        ("invalid-toleration", "app/file.yaml")
    ]
    assert (result.workloads, [entry.cause for entry in result.unread]) == (1, ["the chart is not in the cache"])


def test_a_chart_generator_in_a_file_with_another_generator_is_not_run():
    other = {"apiVersion": "builtin", "kind": "ConfigMapGenerator", "metadata": {"name": "settings"}}
    write({"app/kustomization.yaml": {"generators": ["both.yaml"]}, "app/both.yaml": [chart_generator(), other]})
    write({"api.yaml": m.deployment("api")})
    [entry] = taintwise.load(".").unread
    assert "in a file with other plugins" in entry.detail


@pytest.mark.parametrize(
    ("plugin", "is_read"),
    [
        ({"name": "kustomize-build-with-helm"}, True),
        ({"name": "kustomize-helm-v1.0"}, True),
        ({"name": "kustomize-envsubst"}, False),
        ({"name": "kustomize-build-with-helm", "env": [{"name": "OVERLAY", "value": "prod"}]}, False),
        ({}, False),
    ],
)
def test_an_argo_plugin_that_only_builds_a_kustomization_is_read(plugin, is_read):
    write_chart("app/charts/web")
    write_app({"skipHooks": True})
    source = {"repoURL": "https://git.example.com/shop/repository", "path": "app", "plugin": plugin}
    header = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "web"}}
    write({"argo.yaml": header | {"spec": {"source": source}}})
    inventory = taintwise.load(".")
    [cluster] = inventory.clusters
    assert [bool(workload.origin.release) for workload in cluster.workloads] == [is_read]
    assert len(inventory.unread) == (0 if is_read else 1)
    assert any("is assumed to run only" in note.message for note in cluster.assumptions) == is_read
