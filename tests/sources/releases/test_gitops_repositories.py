"""Mistakes and broken folders in repositories whose charts are not pulled."""

from pathlib import Path

import pytest
import yaml

import taintwise
from controlplane import manifests as m
from sources.releases.samples import REPOSITORY, application
from support.cli import taintwise as run
from support.sources import write

pytestmark = pytest.mark.usefixtures("cache")

GPU = {"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}
BROKEN = {"resources": ["missing.yaml"]}
TEMPLATED_APPLICATION = "apiVersion: argoproj.io/v1alpha1\nspec:\n  source:\n    path: FOLDER/{{ name }}\n"
TERRAFORM_APPLICATION = 'resource "argocd_application" "old" {\n spec {\n source { path = "attic/old" }\n }\n}\n'


def changes(old, new):
    result = taintwise.diff(taintwise.load(old), taintwise.load(new))
    return [difference for comparison in result.changed for difference in comparison.differences]


def write_deployed_and_broken():
    write(
        {
            "argo/web.yaml": application(path="apps/web"),
            "apps/web/kustomization.yaml": {"resources": ["web.yaml"]},
            "apps/web/web.yaml": m.deployment("web"),
            "attic/old/kustomization.yaml": BROKEN,
        }
    )


def live_application_set(path, generator=None):
    template = {"metadata": {"name": "{{name}}"}, "spec": {"source": {"repoURL": REPOSITORY, "path": path}}}
    header = {"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": "all"}}
    return header | {"spec": {"generators": [generator or {"clusters": {}}], "template": template}}


def merged_by_name(*elements):
    generators = [{"clusters": {"values": {"folder": "apps/web"}}}, {"list": {"elements": list(elements)}}]
    return live_application_set("{{values.folder}}", {"merge": {"mergeKeys": ["name"], "generators": generators}})


@pytest.mark.parametrize(
    ("elements", "causes"),
    [
        ([], []),
        (
            [{"name": "east", "values.folder": "apps/east"}],
            ["the ApplicationSet's generator needs a live cluster or an external service"],
        ),
    ],
)
def test_one_cluster_does_not_stand_for_clusters_that_a_merge_generator_overrides(elements, causes):
    write({"all.yaml": merged_by_name(*elements), "apps/web/web.yaml": m.deployment("web")})
    assert [entry.cause for entry in taintwise.load(".").unread] == causes


@pytest.mark.parametrize(
    ("files", "is_broken"),
    [
        ({}, False),
        ({"argo/all.yaml": live_application_set("apps/{{name}}")}, False),
        ({"argo/all.yaml": live_application_set("attic/{{name}}")}, True),
        ({"argo/all.yaml": live_application_set("{{name}}")}, True),
        ({"argo/all.yaml": merged_by_name({"name": "east", "values.folder": "attic/old"})}, True),
        ({"argo/old.yaml": application("old", path="attic/old")}, True),
        ({"argo/old.yaml": application("old", path="attic/${APP}")}, True),
        ({"argo/old.yaml.j2": TEMPLATED_APPLICATION.replace("FOLDER", "attic")}, True),
        ({"argo/old.yaml.j2": TEMPLATED_APPLICATION.replace("FOLDER", "apps")}, False),
        ({"argo/old.jsonnet": "{apiVersion: 'argoproj.io/v1alpha1', spec: {source: {path: 'attic/old'}}}"}, True),
        ({"argo/main.tf": TERRAFORM_APPLICATION}, True),
        ({"argo/web.yaml": m.deployment("api")}, True),
        ({"attic/old/root.yaml": application("root", path="apps/web")}, True),
    ],
)
def test_a_broken_folder_is_broken_input_unless_argo_shows_that_nothing_deploys_it(files, is_broken):
    write_deployed_and_broken()
    write(files)
    result = taintwise.check(taintwise.load("."))
    [entry] = [entry for entry in result.unread if "the folder is broken" in entry.cause]
    assert (entry.is_broken, bool(result.input_errors)) == (is_broken, is_broken)


def test_the_summary_counts_broken_files():
    write({"web.yaml": m.deployment("web"), "bad.yaml": "apiVersion: v1\nkind: Pod\nspec: [\n"})
    assert "1 broken input could not be checked." in " ".join(run("check", ".").out.split())


@pytest.mark.parametrize("changed", ["east", "west"])
def test_a_toleration_that_one_of_two_releases_of_one_name_loses_is_a_change(changed):
    for side in ("old", "new"):
        for overlay in ("east", "west"):
            values = {} if (side, overlay) == ("new", changed) else {"tolerations": [GPU]}
            chart = {"name": "web", "repo": "https://charts.example.com", "valuesInline": values}
            write({f"{side}/{overlay}/kustomization.yaml": {"helmCharts": [chart]}})
    [difference] = changes("old", "new")
    assert difference.after == "absent"
    assert f"new/{changed}/kustomization.yaml" in difference.message


def test_tolerations_in_a_text_field_of_a_custom_resource_are_compared_and_listed():
    text = """\
        apiVersion: ci.example.com/v1
        kind: RunnerConfig
        metadata: {name: runners}
        spec:
          settings:
          - podTemplate: |
              tolerations:
              - {key: builds, operator: Exists, effect: EFFECT}
        """
    write({"old.yaml": text.replace("EFFECT", "NoSchedule"), "new.yaml": text.replace("EFFECT", "NoExecute")})
    [difference] = [difference for difference in changes("old.yaml", "new.yaml") if difference.aspect == "tolerations"]
    assert "no longer tolerates builds:NoSchedule" in difference.message
    assert [entry.object for entry in taintwise.load("new.yaml").unread] == ["RunnerConfig/runners"]
    Path("bad.yaml").write_text(Path("old.yaml").read_text().replace("NoSchedule", "Never"))
    [finding] = taintwise.check(taintwise.load("bad.yaml")).findings
    assert (finding.rule, finding.severity, finding.location.line) == ("invalid-toleration", "warning", 8)


def test_each_guessed_cluster_gets_its_own_values_file_without_a_policy():
    template = yaml.safe_dump(m.deployment("web", tolerations="TOLERATIONS"))
    write(
        {
            "web/Chart.yaml": {"apiVersion": "v2", "name": "web", "version": "1.0.0"},
            "web/values.yaml": "tolerations: []\n",
            "web/values-prod.yaml": {"tolerations": [GPU]},
            "web/values-staging.yaml": {"tolerations": [GPU | {"key": "gpus"}]},
            "web/templates/web.yaml": template.replace("TOLERATIONS", "{{ toJson .Values.tolerations }}"),
            "prod/nodes.yaml": m.node("one", taints=[m.taint("gpu")]),
            "staging/nodes.yaml": m.node("two", taints=[m.taint("gpu")]),
        }
    )
    result = taintwise.check(taintwise.load("."))
    found = [(finding.severity, finding.clusters) for finding in result.findings if finding.rule == "unschedulable"]
    assert (found, result.unread) == ([("error", ("staging",))], ())


def write_wrapper(values, top="."):
    """Write an Application with an encrypted values file, whose chart only wraps a subchart that is not pulled."""
    dependency = {"name": "engine", "version": "1.0.0", "repository": "https://charts.example.com"}
    write(
        {
            f"{top}/app.yaml": application(path="chart", helm={"valueFiles": ["prod.yaml", "secrets://keys.yaml"]}),
            f"{top}/chart/Chart.yaml": {
                "apiVersion": "v2",
                "name": "w",
                "version": "1.0.0",
                "dependencies": [dependency],
            },
            f"{top}/chart/prod.yaml": values,
            f"{top}/web.yaml": m.deployment("web"),
        }
    )


@pytest.mark.parametrize(
    ("values", "hints"),
    [
        ({"agent": {"tolerations": [GPU]}}, ["engine.agent.tolerations"]),
        ({"engin": {"tolerations": [GPU]}}, ["engine.tolerations"]),
        ({"engine": {"tolerations": [GPU]}}, []),
        ({"global": {"tolerations": [GPU]}}, []),
        ({"sharedTolerations": [GPU], "engine": {"tolerations": [GPU]}}, []),
    ],
)
def test_tolerations_outside_the_subchart_of_a_wrapper_are_unused(values, hints):
    write_wrapper(values)
    findings = taintwise.check(taintwise.load(".")).findings
    assert [finding.rule for finding in findings] == ["unused-value"] * len(hints)
    assert all(hint in finding.hint for hint, finding in zip(hints, findings, strict=True))


@pytest.mark.parametrize(
    ("effect", "rules"), [("NoSchedule", []), ("NO_SCHEDULE", []), ("noSchedule", ["invalid-taint"])]
)
def test_the_effect_of_a_taint_in_unrendered_values_is_checked(effect, rules):
    write_wrapper({"engine": {"groups": [{"taints": [{"key": "gpu", "effect": effect}]}]}})
    assert [finding.rule for finding in taintwise.check(taintwise.load(".")).findings] == rules


def test_changed_taints_and_global_tolerations_in_unrendered_values_are_changes():
    write_wrapper(
        {"engine": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}, "global": {"tolerations": [GPU]}}, "old"
    )
    write_wrapper({"engine": {"taints": [{"key": "gpus", "effect": "NoSchedule"}]}}, "new")
    assert {(difference.aspect, difference.after) for difference in changes("old", "new")} == {
        ("placement", "gpus:NoSchedule"),
        ("tolerations", "absent"),
    }
    assert changes("old", "old") == []
