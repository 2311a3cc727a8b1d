import json
from pathlib import Path

import pytest
import yaml

from controlplane import manifests as m
from sources.releases.samples import (
    HERE,
    OWN_SOURCE,
    as_judged,
    causes,
    chart,
    config_map,
    declared,
    flux_kustomization,
    flux_source,
    helm_release,
    loaded,
    output_of,
    placements,
    remote_release,
    tainted_node,
    tolerating,
    with_values,
)
from support.cli import taintwise as run
from support.objects import policy
from support.sources import assumed, checked, dump, errors, found, pointed_at, stuck, write
from taintwise.sources.releases.flux.envsubst import substitute

ADD_SELECTOR = "- op: add\n  path: /spec/template/spec/nodeSelector\n  value: {disk: ssd}\n"


def web(name="web", key="${POOL}", **options):
    return m.deployment(name, tolerations=[m.toleration(key)], **options)


def values_in(name, kind="ConfigMap", **more):
    return {"kind": kind, "name": name, **more}


def test_substitution_equals_fluxs():
    expressions = """$$ $${A} $A ${A} $$$ ${B} ${B=x} ${E:=x} ${E:-${A}y} ${A:+z} ${B:+z} ${B:?m} ${A/o/0} ${A//o/0}
        ${A/#F/g} ${A/%r/g} ${A/o/} ${A%o*} ${A%%o*} ${A##*o} ${A#*o} ${#A} ${A:1:2} ${A:2} ${A:9} ${A,} ${A,,} ${A^^}
        ${B:=a$$b} ${B:={"a":1}} ${B:=} ${1}"""
    known = {"A": "FooBar", "E": ""}
    theirs = output_of("flux", "envsubst", stdin=expressions + "\n", **known)
    assert substitute(expressions, lambda name, _: known.get(name, "")).split("\n") == theirs.split("\n")[:-1]


@pytest.mark.parametrize("has_kustomization", [True, False])
def test_a_kustomization_renders_as_flux_builds_it(has_kustomization):
    untouched = web("untouched", "plain", annotations={"kustomize.toolkit.fluxcd.io/substitute": "disabled"})
    write(
        {
            "apps/web.yaml": [web(replicas="${COUNT:=2}"), web("quoted", "${TEAM,,}-${UNSET}x"), untouched],
            "apps/inner/kustomization.yaml": {"resources": ["../../shared/api.yaml"], "nameSuffix": "-in"},
            "shared/api.yaml": web("api"),
            "extra/kustomization.yaml": {
                "apiVersion": "kustomize.config.k8s.io/v1alpha1",
                "kind": "Component",
                "resources": ["job.yaml"],
            },
            "extra/job.yaml": web("extra"),
        }
    )
    if has_kustomization:
        write({"apps/kustomization.yaml": {"resources": ["web.yaml", "inner"], "namePrefix": "own-", "namespace": "x"}})
    sync = flux_kustomization(
        "./apps",
        targetNamespace="store",
        namePrefix="p-",
        components=["../extra"],
        patches=[{"target": {"kind": "Deployment", "name": "web|extra"}, "patch": ADD_SELECTOR}],
        postBuild={"substitute": {"POOL": "gpu", "TEAM": "Ads"}},
    )
    write({"sync.yaml": sync})
    ours = placements()
    assert ours["store/p-web"] == (["gpu"], {"disk": "ssd"})
    theirs = output_of(
        "flux", "build", "kustomization", "apps", "--path=apps", "--kustomization-file=sync.yaml", "--dry-run"
    )
    assert ours == as_judged(theirs)


def test_a_substituted_value_gets_its_type_as_in_flux():
    pod = m.deployment("web", tolerations=[{"key": "gpu", "value": "${WANTED}"}])
    write({"apps/web.yaml": pod, "sync.yaml": flux_kustomization("apps", postBuild={"substitute": {"WANTED": "true"}})})
    theirs = output_of(
        "flux", "build", "kustomization", "apps", "--path=apps", "--kustomization-file=sync.yaml", "--dry-run"
    )
    assert next(yaml.safe_load_all(theirs))["spec"]["template"]["spec"]["tolerations"][0]["value"] is True
    assert found(checked(".")) == [("invalid-toleration", "Deployment/default/web")]


def test_values_are_merged_in_fluxs_order():
    chart()
    sources = [
        values_in("first"),
        values_in("zone", valuesKey="zone", targetPath="nodeSelector.zone"),
        values_in("second", valuesKey="more"),
        values_in("second", valuesKey="absent", optional=True),
    ]
    inline = {"nodeSelector": {"c": "inline", "zone": "inline"}}
    write(
        {
            "shop.yaml": helm_release(valuesFrom=sources, values=inline, targetNamespace="live"),
            "values.yaml": [
                config_map(
                    "first", {"values.yaml": dump({"nodeSelector": dict.fromkeys("abc", "first"), **tolerating("a")})}
                ),
                config_map("second", {"more": dump({"nodeSelector": dict.fromkeys("bc", "second")})}),
                config_map("zone", {"zone": "'1'"}),
                config_map("first", {"values.yaml": "tolerations: []"}, namespace="elsewhere"),
            ],
        }
    )
    assert placements() == {"live/live-shop": (["a"], {"a": "first", "b": "second", "c": "inline", "zone": "1"})}
    assert not assumed(checked("."), "unknown-value")


def test_a_long_name_is_shortened_as_the_controller_does():
    chart()
    write({"shop.yaml": helm_release("release-name-with-very-long-name-which-is-longer-than-53-characters")})
    assert list(placements()) == ["store/release-name-with-very-long-name-which-i-788ca0d0d7b0"]


def test_a_generated_config_map_leads_to_its_file():
    chart()
    generator = {"name": "shop", "files": ["values.yaml=prod.yaml"]}
    references = {"kind": "ConfigMap", "fieldSpecs": [{"kind": "HelmRelease", "path": "spec/valuesFrom/name"}]}
    own = {
        "namespace": "store",
        "resources": ["shop.yaml"],
        "configMapGenerator": [generator],
        "configurations": ["c.yaml"],
    }
    write(
        {
            "app/kustomization.yaml": own,
            "app/c.yaml": {"nameReference": [references]},
            "app/shop.yaml": helm_release(valuesFrom=[values_in("shop")]),
            "app/prod.yaml": f"tolerations:\n{HERE}\n",
        }
    )
    [finding] = checked(".").findings
    assert pointed_at(finding) == ("app/prod.yaml", HERE)


def test_a_post_renderers_patch_is_applied_and_pointed_at():
    chart()
    write({"charts/web/templates/secret.yaml": config_map("key", {"a": "YQ=="}, kind="Secret")})
    text = f"""\
  postRenderers:
  - kustomize:
      patches:
      - patch: "{{apiVersion: v1, kind: Secret, metadata: {{name: key, namespace: store}}, type: x}}"
      - target: {{kind: Deployment}}
        patch: |
          - op: add
            path: /spec/template/spec/tolerations
            value:
            {HERE}
"""
    write({"shop.yaml": dump(helm_release()) + text})
    [finding] = checked(".").findings
    assert (str(finding.object), pointed_at(finding)) == ("Deployment/store/shop", ("shop.yaml", HERE))


def test_values_from_a_secret_are_unknown_so_placement_is_no_error():
    chart()
    needy = 'apiVersion: v1\nkind: Secret\nmetadata: {name: a}\ndata: {a: {{ required "give it" .Values.password }} }'
    secret = config_map("hidden", {"values.yaml": "ENC[AES256_GCM,data:...]"}, kind="Secret")
    release = helm_release(valuesFrom=[values_in("hidden", "Secret")])
    write({"charts/web/templates/secret.yaml": needy, "shop.yaml": [release, secret], "node.yaml": tainted_node()})
    result = checked(".")
    assert [(each.rule, each.severity) for each in result.findings] == [("unschedulable", "warning")]
    assert "HelmRelease/store/shop is checked without Secret hidden" in assumed(result, "unknown-value")


def test_a_secret_for_one_key_leaves_the_rest_certain():
    chart()
    release = helm_release(valuesFrom=[values_in("hidden", "Secret", targetPath="db.password")])
    write({"shop.yaml": release, "node.yaml": tainted_node()})
    assert [(each.rule, each.severity) for each in checked(".").findings] == [("unschedulable", "error")]


def test_a_variable_from_a_secret_is_not_taken_for_empty():
    sync = flux_kustomization("apps", postBuild={"substituteFrom": [values_in("settings", "Secret")]})
    secret = config_map("settings", {"POOL": "ENC[...]"}, "flux-system", "Secret")
    write({"apps/web.yaml": web(), "sync.yaml": [sync, secret], "node.yaml": tainted_node()})
    result = checked(".")
    assert (found(result), [each.object for each in result.unread]) == ([], ["Deployment/default/web"])


def two_clusters():
    chart()
    write({"apps/base/shop.yaml": with_values(helm_release(), "nodeSelector: {pool: '${POOL}'}")})
    for name in ("prod", "test"):
        settings = {"substituteFrom": [values_in("settings")]}
        write(
            {
                f"clusters/{name}/flux-system/kustomization.yaml": {"resources": ["sync.yaml"]},
                f"clusters/{name}/flux-system/sync.yaml": flux_kustomization(f"./clusters/{name}", "flux-system"),
                f"clusters/{name}/apps.yaml": flux_kustomization("./apps", postBuild=settings),
                f"clusters/{name}/settings.yaml": flux_kustomization(f"./settings/{name}", "settings"),
                f"settings/{name}/all.yaml": config_map("settings", {"POOL": name}, "flux-system"),
            }
        )


def pools_by_cluster():
    return {each.name: [it.template.shape.node_selector["pool"] for it in each.workloads] for each in loaded().clusters}


def test_each_cluster_of_a_bootstrapped_repository_gets_its_own_settings():
    two_clusters()
    assert pools_by_cluster() == {"": ["prod", "test"]}
    assert run("init").code == 0
    assert pools_by_cluster() == {"prod": ["prod"], "test": ["test"]}


def test_an_excluded_release_is_not_reached_through_another():
    two_clusters()
    assert placements(exclude=["apps/base/shop.yaml", "charts"]) == {}


def test_a_path_starts_at_the_top_of_the_work_tree_if_a_part_of_it_is_checked():
    two_clusters()
    assert "not in the repository" in causes("clusters/prod")["Kustomization/flux-system/apps"]
    Path(".git").mkdir()
    assert placements("clusters/prod") == {"store/shop": ([], {"pool": "prod"})}


def test_an_artifact_that_is_copied_from_the_repository_is_followed():
    copies = [{"from": f"@own/apps/{it}/**", "to": f"@artifact/{it}/"} for it in ("base", "prod")]
    spec = {"sources": [{"alias": "own", **OWN_SOURCE}], "artifacts": [{"name": "apps", "copy": copies}]}
    generator = declared("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "all", "flux-system", spec)
    sync = flux_kustomization("./prod", sourceRef={"kind": "ExternalArtifact", "name": "apps"}, targetNamespace="a")
    write({"sync.yaml": [generator, sync], "apps/prod/web.yaml": web(key="gpu")})
    assert placements() == {"a/web": (["gpu"], {})}


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        (remote_release(), "the chart is not in the cache: web 1.0.0 from https://charts.invalid"),
        (remote_release("https://me:hunter2@charts.invalid"), "from https://charts.invalid"),
        (remote_release()[1:], "the release's source is not in the input: HelmRepository shop"),
        (remote_release(version="${VERSION}"), "the release depends on a value that is not in the input"),
        ([helm_release(chart="./gone")], "the release refers to a path that is not in the repository: gone"),
        ([helm_release(values=[1])], "Helm values must be a mapping"),
        (
            [
                flux_source("OCIRepository", "web", url="oci://charts.invalid/all/web", ref={"tag": "2.0.0"}),
                helm_release(chartRef={"kind": "OCIRepository", "name": "web"}),
            ],
            "web 2.0.0 from oci://charts.invalid/all",
        ),
        (
            [
                flux_source("GitRepository", "other", url="https://git.invalid/other", ref={"tag": "v1"}),
                helm_release(chart="deploy/web", source={"kind": "GitRepository", "name": "other"}),
            ],
            "another git repository, which is not in the cache: https://git.invalid/other at v1",
        ),
    ],
)
def test_a_release_that_is_not_rendered_is_unread_with_its_cause(objects, cause):
    write({"shop.yaml": objects})
    [unread] = loaded().unread
    assert (unread.kind, unread.object, unread.location.file) == ("release", "HelmRelease/store/shop", "shop.yaml")
    assert unread.location.text == "apiVersion: helm.toolkit.fluxcd.io/v2"
    assert cause in unread.reason


def test_a_folder_is_judged_as_it_stands_if_its_release_fails():
    broken = [{"patch": json.dumps(m.deployment("absent"))}]
    write(
        {"apps/web.yaml": stuck(), "sync.yaml": flux_kustomization("apps", patches=broken), "node.yaml": tainted_node()}
    )
    result = checked(".")
    assert {(each.rule, each.severity) for each in result.findings} == {
        ("never-fails-over", "warning"),
        ("unschedulable", "warning"),
    }
    assert "kustomize cannot build the kustomization" in result.unread[0].reason


def test_a_broken_manifest_under_a_release_is_still_an_error():
    write({"apps/web.yaml": "apiVersion: v1\nkind: Pod\nmetadata: {name: [", "sync.yaml": flux_kustomization("apps")})
    assert errors(".")[0].startswith("apps/web.yaml:3: not YAML")


def test_a_kustomization_that_lacks_a_generators_file_still_gives_its_workloads():
    generators = {"secretGenerator": [{"name": "a", "envs": [".env"], "files": ["key=private/key.pem"]}]}
    write({"kustomization.yaml": {"resources": ["web.yaml"], **generators}, "web.yaml": stuck()})
    assert found(checked(".")) == [("never-fails-over", "Deployment/default/web")]
    assert not Path(".env").exists()


def test_a_helm_chart_of_k3s_takes_its_config_and_then_its_settings():
    chart("copies/web")
    own = {"repo": "https://charts.invalid", "chart": "web", "targetNamespace": "store", "set": {"nodeSelector.c": "1"}}
    contents = [
        dump({"nodeSelector": dict.fromkeys(keys, name)}) for keys, name in (("abc", "chart"), ("bc", "config"))
    ]
    objects = [
        declared("helm.cattle.io/v1", "HelmChart", "shop", "kube-system", {**own, "valuesContent": contents[0]}),
        declared("helm.cattle.io/v1", "HelmChartConfig", "shop", "kube-system", {"valuesContent": contents[1]}),
    ]
    write({"shop.yaml": objects, "taintwise.yaml": policy(charts=[{"name": "web", "path": "copies/web"}])})
    assert placements() == {"store/shop": ([], {"a": "chart", "b": "config", "c": "1"})}


def test_a_kind_in_the_wrong_case_is_not_passed_over():
    write({"shop.yaml": helm_release() | {"kind": "Helmrelease"}})
    assert errors(".") == ["shop.yaml:2: there is no kind 'Helmrelease'; did you mean HelmRelease?"]


def test_of_namesakes_each_release_gets_the_nearest_and_none_if_that_is_in_doubt():
    chart()
    for name in ("ads", "shop", "other"):
        write({f"apps/{name}/release.yaml": helm_release(name, valuesFrom=[values_in("own")])})
    for name in ("ads", "shop"):
        write({f"apps/{name}/values/own.yaml": config_map("own", {"values.yaml": dump(tolerating(name))})})
    assert placements() == {"store/ads": (["ads"], {}), "store/shop": (["shop"], {}), "store/other": ([], {})}
    assert "HelmRelease/store/other is checked without ConfigMap own" in assumed(checked("."), "unknown-value")


@pytest.mark.parametrize(
    ("files", "keys"),
    [
        ({"valuesFiles": ["charts/web/values.yaml", "prod.yaml"]}, ["default"]),
        ({"valuesFiles": ["prod.yaml"]}, []),
        ({"valuesFile": "prod.yaml"}, []),
    ],
)
def test_values_files_take_the_place_of_the_charts_own(files, keys):
    chart(defaults=tolerating("default"))
    release = helm_release()
    release["spec"]["chart"]["spec"] |= files
    write({"shop.yaml": release, "prod.yaml": {"nodeSelector": {"tier": "prod"}}})
    assert placements() == {"store/shop": (keys, {"tier": "prod"})}


def test_a_line_of_sourceignore_that_is_no_pattern_is_passed_over():
    write({"apps/old.yaml": web("old", "a"), "apps/web.yaml": web(key="a"), ".sourceignore": "\ufeffold.yaml\n!\n"})
    write({"sync.yaml": flux_kustomization("apps", targetNamespace="store")})
    assert set(placements()) == {"store/web", "default/old"}


def test_a_later_values_entry_overwrites_an_earlier_target_path():
    chart()
    values = config_map("all", {"a": "first", "b": "first", "values.yaml": dump({"nodeSelector": {"a": "later"}})})
    entries = [
        {"kind": "ConfigMap", "name": "all", "valuesKey": key, "targetPath": f"nodeSelector.{key}"} for key in "ab"
    ]
    write({"shop.yaml": [values, helm_release(valuesFrom=[*entries, {"kind": "ConfigMap", "name": "all"}])]})
    assert placements() == {"store/shop": ([], {"a": "later", "b": "first"})}


def hook(events):
    deployment = m.deployment("hook")
    deployment["metadata"] = {"name": "hook", "annotations": {"helm.sh/hook": events}}
    write({"charts/web/templates/hook.yaml": deployment})


@pytest.mark.parametrize(("events", "runs"), [("pre-install", False), ("pre-install, post-upgrade", True)])
def test_a_hook_is_checked_unless_hooks_are_disabled_for_all_its_events(events, runs):
    chart()
    hook(events)
    write({"shop.yaml": helm_release(install={"disableHooks": True})})
    assert ("store/hook" in placements()) is runs


@pytest.mark.parametrize(("strategy", "hook_tolerates"), [("nohooks", []), ("combined", ["a"])])
def test_the_post_render_strategy_decides_whether_hooks_are_patched(strategy, hook_tolerates):
    chart()
    hook("pre-install")
    add = [{"op": "add", "path": "/spec/template/spec/tolerations", "value": tolerating("a")["tolerations"]}]
    renderer = {"kustomize": {"patches": [{"target": {"kind": "Deployment"}, "patch": dump(add)}]}}
    write({"shop.yaml": helm_release(postRenderers=[renderer], postRenderStrategy=strategy)})
    assert placements() == {"store/shop": (["a"], {}), "store/hook": (hook_tolerates, {})}


def test_a_hidden_folder_is_built_too():
    write(
        {
            "apps/.hidden/web.yaml": m.deployment("web"),
            "sync.yaml": flux_kustomization("./apps", targetNamespace="shop"),
        }
    )
    assert list(placements()) == ["shop/web"]
