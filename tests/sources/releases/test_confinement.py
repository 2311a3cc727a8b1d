"""A repository cannot make a check run its code, or read outside it. And what the cache of renderings holds."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import taintwise
from controlplane import manifests as m
from sources.releases.samples import (
    REPOSITORY,
    application,
    causes,
    chart,
    config_map,
    declared,
    flux_kustomization,
    helm_release,
    loaded,
    placements,
    remote_release,
    tolerating,
)
from support.objects import policy
from support.sources import checked, found, stuck, write
from taintwise.sources.helm.values import with_value


@pytest.fixture
def outside():
    chart("../outside/web")
    write({"../outside/values.yaml": tolerating("leaked"), "../outside/app/web.yaml": stuck("leaked")})
    write({"../outside/app/kustomization.yaml": {"resources": ["web.yaml"]}})
    return Path("../outside").resolve()


def helmfile(**fields):
    return {"releases": [{"name": "shop", "chart": "./charts/web", **fields}]}


@pytest.mark.parametrize(
    "files",
    [
        {"a.yaml": helm_release(chart="../outside/web")},
        {"a.yaml": flux_kustomization("../outside/app")},
        {"a.yaml": flux_kustomization("app"), "app/kustomization.yaml": {"resources": ["../../outside/app/web.yaml"]}},
        {"a.yaml": flux_kustomization("app"), "app/kustomization.yaml": {"resources": ["[/../../../outside/app"]}},
        {"a.yaml": flux_kustomization("app"), "app/kustomization.yaml": {"resources": ["a\n/../../../outside/app"]}},
        {
            "a.yaml": flux_kustomization("app"),
            "app/kustomization.yaml": {"configMapGenerator": [{"name": "a", "Files": ["a=../../outside/values.yaml"]}]},
        },
        {"a.yaml": flux_kustomization("charts", components=["../../outside/app"])},
        {"a.yaml": application(path="charts/web", helm={"valueFiles": ["../../../outside/values.yaml"]})},
        {"a.yaml": application(path="charts/web", helm={"valueFiles": ["../../../outside/v*.yaml"]})},
        {
            "a.yaml": application(
                path="charts/web", helm={"fileParameters": [{"name": "a", "path": "/../outside/values.yaml"}]}
            )
        },
        {"helmfile.yaml": helmfile(values=["../outside/values.yaml"])},
        {"helmfile.yaml": helmfile(set=[{"name": "a", "file": "../outside/values.yaml"}])},
        {"helmfile.yaml": {"bases": ["../outside/values.yaml"], **helmfile()}},
        {"main.tf": 'resource "helm_release" "a" {\nname = "a"\nchart = "../outside/web"\n}'},
    ],
)
def test_a_path_may_not_climb_out(outside, files):
    chart()
    write(files)
    assert [each.cause for each in loaded().unread] == ["the release reads a file outside the repository"]
    assert "leaked" not in str(placements())


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("charts/web/values.yaml", "values.yaml"),
        ("charts/web/templates/more", "app"),
        ("charts/web/own.txt", "values.yaml"),
    ],
)
def test_a_link_in_a_chart_may_not_lead_out(outside, link, target):
    chart()
    Path(link).unlink(missing_ok=True)
    Path(link).symlink_to(outside / target)
    write({"a.yaml": helm_release()})
    assert "outside the repository" in causes()["HelmRelease/store/shop"]
    assert "leaked" not in str(placements())


def test_a_dependency_may_not_lie_outside(outside):
    chart("top", parts=(), dependencies=[{"name": "web", "version": "1.0.0", "repository": "file://../../outside/web"}])
    write({"a.yaml": helm_release(chart="top")})
    assert "outside the repository" in causes()["HelmRelease/store/shop"]


def test_only_a_policy_that_is_kept_outside_may_take_a_copy_from_outside(outside):
    write({"a.yaml": remote_release(), "taintwise.yaml": policy(charts=[{"name": "web", "path": "../outside/web"}])})
    for named in ([], ["taintwise.yaml"]):
        with pytest.raises(taintwise.InputError, match="outside the repository"):
            loaded(policy=named)
    Path("taintwise.yaml").unlink()
    write({"../trusted/policy.yaml": policy(charts=[{"name": "web", "path": "../outside/web"}])})
    assert list(placements(policy="../trusted/policy.yaml")) == ["store/shop"]


def test_no_plugin_post_renderer_or_hook_is_run():
    chart()
    maker = m.manifest(
        "example.com/v1", "Maker", "a", annotations={"config.kubernetes.io/function": "exec: {path: ../run}"}
    )
    hooks = [{"events": ["prepare"], "command": "./run"}]
    write(
        {
            "run": f"#!/bin/sh\n: > {Path('ran').resolve()}\n",
            "app/kustomization.yaml": {"generators": ["maker.yaml"]},
            "app/maker.yaml": maker,
            "a.yaml": [flux_kustomization("app"), application(path="app", plugin={"name": "./run"})],
            "helmfile.yaml": {"helmBinary": "./run", **helmfile(hooks=hooks)},
            "helmfile.d/a.yaml": helmfile(name="rendered", chart="../charts/web", postRenderer="../run"),
            "main.tf": 'resource "helm_release" "a" {\nchart = "./charts/web"\npostrender { binary_path = "./run" }\n}',
        }
    )
    Path("run").chmod(0o755)
    assert [each.cause for each in loaded().unread] == [
        "the release needs a plugin or another tool, which taintwise does not run"
    ] * 4
    assert not Path("ran").exists()


def test_a_name_is_not_taken_for_an_option():
    chart()
    write({"a.yaml": helm_release(releaseName=f"--output-dir={Path('written').resolve()}"[:53])})
    assert "release name" in causes()["HelmRelease/store/shop"]


@pytest.mark.conformance
def test_releases_that_declare_each_other_without_end_stop():
    chart("charts/again", parts=())
    again = application("{{ .Release.Name }}x", path="charts/again")
    write({"charts/again/templates/a.yaml": again, "a.yaml": application("a", path="charts/again")})
    assert "too many releases" in loaded().unread[0].cause


@pytest.fixture
def helm_runs(tmp_path, monkeypatch, cache):
    """Counts the renderings."""
    log = tmp_path / "helm.log"
    write({"../bin/helm": f'#!/bin/sh\necho "$1" >> {log}\nexec {shutil.which("helm")} "$@"\n'})
    Path("../bin/helm").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    return lambda: log.read_text().split().count("template")


def test_only_what_changed_is_rendered_again(helm_runs):
    chart("copies/web")
    write({"taintwise.yaml": policy(charts=[{"name": "web", "path": "copies/web"}])})
    write({f"{name}.yaml": remote_release(name=name, values=tolerating(name)) for name in "ab"})
    assert (placements(), helm_runs()) == (placements(), 2)
    write({"a.yaml": remote_release(name="a", values=tolerating("c"))})
    assert (placements()["store/a"][0], helm_runs()) == (["c"], 3)
    write({"copies/web/values.yaml": {"nodeSelector": {"a": "b"}}})
    assert (placements()["store/b"][1], helm_runs()) == ({"a": "b"}, 5)


def test_a_change_deep_under_a_kustomization_is_seen(cache):
    write({"prod/kustomization.yaml": {"resources": ["../base"]}, "base/kustomization.yaml": {"resources": ["a.yaml"]}})
    for name in ("old", "new"):
        write({"base/a.yaml": stuck(name)})
        assert list(placements()) == [f"default/{name}"]


def test_no_secret_is_kept_in_the_cache(cache):
    chart()
    secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {a: {{ .Values.password }} }"
    write({"charts/web/templates/secret.yaml": secret, "a.yaml": helm_release(values={"password": "hunter2"})})
    loaded()
    kept = [each.read_bytes() for each in cache.glob("renderings/[0-9a-f]*")]
    assert kept
    assert "hunter2" not in str(kept)


def test_a_cache_that_cannot_be_written_only_costs_time(cache):
    cache.write_text("")
    chart()
    write({"a.yaml": helm_release(values={"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]})})
    assert found(checked(".")) == [("never-fails-over", "Deployment/store/shop")]


def paths_in(data, path=()):
    steps = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    return [path, *(each for step, value in steps for each in paths_in(value, (*path, step)))]


REFERENCE = {"kind": "ConfigMap", "name": "a", "valuesKey": "a", "targetPath": "a.b"}
PATCHES = [{"patch": "[]", "target": {"kind": "Job"}}]
GIT = {"git": {"repoURL": REPOSITORY, "files": [{"path": "app/*.yaml"}], "values": {"a": "b"}}}
GENERATORS = [{"matrix": {"generators": [GIT, {"list": {"elements": [{"a": "b"}]}, "selector": {"matchLabels": {}}}]}}]
HELM = {"valueFiles": ["values.yaml"], "values": "a: b", "parameters": [{"name": "a", "value": "b"}]}
DECLARATIONS = [
    helm_release(values=tolerating("a"), valuesFrom=[REFERENCE], postRenderers=[{"kustomize": {"patches": PATCHES}}]),
    flux_kustomization("app", patches=PATCHES, postBuild={"substitute": {"A": "b"}, "substituteFrom": [REFERENCE]}),
    application(sources=[{"repoURL": REPOSITORY, "path": "charts/web", "helm": HELM}]),
    application(
        path="app",
        kustomize={"patches": PATCHES, "commonLabels": {"a": "b"}, "replicas": [{"name": "web", "count": 1}]},
    ),
    declared("argoproj.io/v1alpha1", "ApplicationSet", "a", "", {"generators": GENERATORS, "template": {"spec": {}}}),
    {
        "repositories": [{"name": "a", "url": "b"}],
        "templates": {"a": {"namespace": "a"}},
        **helmfile(
            values=[{}], set=[{"name": "a", "value": "b"}], secrets=["a"], inherit=[{"template": "a", "except": []}]
        ),
    },
]
WRONG = [None, 1, "", "a\0[", "..", [], [None], [[1]], {}, {"a": None}]


@pytest.mark.conformance
@settings(max_examples=600, suppress_health_check=list(HealthCheck))
@given(st.sampled_from([(each, path) for each in DECLARATIONS for path in paths_in(each)[1:]]), st.sampled_from(WRONG))
def test_a_field_of_the_wrong_shape_is_no_crash(place, wrong):
    chart()
    write({"app/kustomization.yaml": {"resources": ["web.yaml"]}, "app/web.yaml": stuck()})
    write({"map.yaml": config_map("a", {"a": "b"}), "helmfile.yaml": with_value(*place, wrong)})
    assert taintwise.check(taintwise.load(".")).workloads
