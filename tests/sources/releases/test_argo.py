import subprocess
from pathlib import Path

import pytest

from controlplane import manifests as m
from sources.releases.samples import (
    HERE,
    REPOSITORY,
    application,
    as_judged,
    causes,
    chart,
    declared,
    output_of,
    placements,
    tainted_node,
    tolerating,
)
from support.objects import policy
from support.sources import assumed, checked, dump, pointed_at, write

LIVE_GENERATOR = "the ApplicationSet's generator needs a live cluster or an external service"


def selecting(keys, value):
    return {"nodeSelector": dict.fromkeys(keys, value)}


def application_set(generators, name, is_go=True, helm=None, **more):
    template = application(name, path="charts/web", helm=helm or {})
    del template["apiVersion"], template["kind"]
    spec = {"goTemplate": is_go, "generators": generators, "template": template, **more}
    return declared("argoproj.io/v1alpha1", "ApplicationSet", "all", "argocd", spec)


def listed(*elements):
    return {"list": {"elements": list(elements)}}


def test_helm_gets_what_argo_cd_gives_it():
    chart()
    write({"charts/web/own.yaml": selecting("abcd", "own"), "envs/shop.yaml": selecting("bcd", "env")})
    helm = {
        "releaseName": "named",
        "valueFiles": ["own.yaml", "absent.yaml", "/envs/$ARGOCD_APP_NAME.yaml"],
        "ignoreMissingValueFiles": True,
        "values": dump(tolerating("replaced-by-the-object")),
        "valuesObject": selecting("cd", "object"),
        "parameters": [
            {"name": "nodeSelector.e", "value": "1", "forceString": True},
            {"name": "nodeSelector.d", "value": "$ARGOCD_APP_NAMESPACE,x"},
        ],
    }
    write({"shop.yaml": application(path="charts/web", helm=helm), "../object.yaml": helm["valuesObject"]})
    command = r"""template charts/web --name-template named --namespace store --set nodeSelector.d=store\,x
        --set-string nodeSelector.e=1 -f charts/web/own.yaml -f envs/shop.yaml -f ../object.yaml"""
    assert placements()["store/named"] == as_judged(output_of("helm", *command.split()))["default/named"]


def test_values_in_a_string_keep_their_lines():
    chart()
    text = f"    helm:\n      values: |\n        a: 1\n        tolerations:\n        {HERE}\n"
    write({"shop.yaml": dump(application(path="charts/web")) + text})
    [finding] = checked(".").findings
    assert (finding.release, pointed_at(finding)) == ("Application/argocd/shop", ("shop.yaml", HERE))


def test_one_source_lends_its_files_to_a_remote_chart():
    chart("copies/web")
    write(
        {
            "copies/web/ha.yaml": tolerating("ha"),
            "values/a.yaml": selecting("ab", "a"),
            "values/b.yaml": selecting("b", "b"),
        }
    )
    remote = {
        "repoURL": "charts.invalid/all",
        "chart": "web",
        "helm": {"valueFiles": ["ha.yaml", "$own/values/*.yaml"]},
    }
    write({"shop.yaml": application(sources=[remote, {"repoURL": REPOSITORY, "ref": "own"}])})
    assert causes()["Application/argocd/shop"].endswith("web from oci://charts.invalid/all")
    write({"taintwise.yaml": policy(charts=[{"name": "web", "path": "copies/web"}])})
    assert placements() == {"store/shop": (["ha"], {"a": "a", "b": "b"})}
    write({"copies/web/last.yaml": selecting("b", "last")})
    remote["helm"]["valueFiles"].append("last.yaml")
    write({"shop.yaml": application(sources=[remote, {"repoURL": REPOSITORY, "ref": "own"}])})
    assert placements() == {"store/shop": (["ha"], {"a": "a", "b": "last"})}


def test_a_kustomization_is_edited_as_argo_cd_edits_it():
    patch = {"target": {"name": "web"}, "patch": "- {op: add, path: /spec/template/spec/nodeSelector, value: {a: b}}"}
    write(
        {
            "app/kustomization.yaml": {"resources": ["web.yaml"], "namePrefix": "own-"},
            "app/web.yaml": m.deployment("web"),
        }
    )
    options = {"namePrefix": "p-", "namespace": "set", "patches": [patch], "replicas": [{"name": "web", "count": "3"}]}
    write({"shop.yaml": application(path="app", kustomize=options)})
    ours = placements()
    for edit in ("set nameprefix p-", "set namespace set", f"add patch --name web --patch|{patch['patch']}"):
        words, *last = edit.split("|")
        subprocess.run(["kustomize", "edit", *words.split(), *last], cwd="app", check=True)
    assert ours == as_judged(output_of("kustomize", "build", "app")) == {"set/p-web": ([], {"a": "b"})}


def test_a_directory_is_filtered_and_put_in_the_namespace():
    for name in ("app/one", "app/deep/two", "app/deep/skipped"):
        web = m.deployment(Path(name).name)
        web["metadata"].pop("namespace", None)
        write({f"{name}.yaml": web})
    write({"shop.yaml": application(path="app", directory={"recurse": True, "exclude": "{*/skipped.yaml,none}"})})
    assert set(placements()) == {"store/one", "store/two", "default/skipped"}


def app_of_apps():
    chart()
    child = dump(application("NAME", path="charts/web", helm={"values": "VALUES"})).replace("NAME", "{{ .name }}")
    child = child.replace("VALUES", "|\n        {{- toYaml .values | nindent 8 }}")
    chart("charts/all", parts=(), defaults={"apps": []})
    write({"charts/all/templates/apps.yaml": f"{{{{ range .Values.apps }}}}\n---\n{child}{{{{ end }}}}"})
    entries = "".join(f"- name: {it}\n  values:\n    tolerations:\n    {HERE} {it}\n" for it in ("first", "second"))
    write({"charts/all/values-prod.yaml": f"apps:\n{entries}"})


@pytest.mark.parametrize("has_root", [True, False])
def test_an_app_of_apps_leads_to_the_values_of_its_parent(has_root):
    app_of_apps()
    if has_root:
        write({"root.yaml": application("root", path="charts/all", helm={"valueFiles": ["values-prod.yaml"]})})
    places = [(str(each.object), *pointed_at(each)) for each in checked(".").findings]
    assert places == [
        (f"Deployment/store/{it}", "charts/all/values-prod.yaml", f"{HERE} {it}") for it in ("first", "second")
    ]


def test_an_application_that_manages_itself_is_followed_once():
    chart()
    write({"argo/root.yaml": application("root", path="argo"), "argo/shop.yaml": application(path="charts/web")})
    assert (list(placements()), checked(".").releases) == (["store/shop"], 2)


def test_a_git_remote_tells_this_repository_from_another_with_the_same_path():
    chart()
    write(
        {
            "shop.yaml": application(path="charts/web"),
            ".git/config": '[remote "origin"]\n\turl = git@git.invalid:shop/fleet',
        }
    )
    assert causes() == {}
    write({".git/config": '[remote "origin"]\n\turl = git@git.invalid:shop/another'})
    assert "another git repository" in causes()["Application/argocd/shop"]


@pytest.mark.parametrize(
    ("is_go", "name"), [(True, "{{ .path.basename }}-{{ .tier }}"), (False, "{{path.basename}}-{{ tier }}")]
)
def test_a_matrix_of_folders_and_a_list(is_go, name):
    chart()
    write({f"teams/{it}/README": "" for it in ("ads", "shop", "old", ".hidden")})
    git = {"repoURL": REPOSITORY, "directories": [{"path": "teams/*"}, {"path": "teams/old", "exclude": True}]}
    tiers = listed({"tier": "a"}, {"tier": "b"}, {"tier": "off"})
    tiers["selector"] = {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["off"]}]}
    write({"all.yaml": application_set([{"matrix": {"generators": [{"git": git}, tiers]}}], name, is_go)})
    assert set(placements()) == {f"store/{team}-{tier}" for team in ("ads", "shop") for tier in "ab"}


def test_go_templates_have_sprig_and_a_patch():
    chart()
    write({"teams/a/app.json": '{"team": "Ads_EU", "pools": ["gpu", "spot"]}', "teams/b/app.json": '{"team": "shop"}'})
    git = {
        "repoURL": REPOSITORY,
        "files": [{"path": "teams/**/app.json"}],
        "values": {"at": "{{ index .path.segments 1 }}"},
    }
    helm = {"values": "tolerations:\n{{- range .pools }}\n- {key: {{ . }}, operator: Exists}\n{{- else }} []{{ end }}"}
    patch = 'spec: {destination: {namespace: "{{ .values.at | default "normalize" }}"}}'
    write({"all.yaml": application_set([{"git": git}], "{{ .team | normalize }}", helm=helm, templatePatch=patch)})
    assert placements() == {"a/ads-eu": (["gpu", "spot"], {}), "b/shop": ([], {})}


def test_a_merge_overrides_by_its_keys():
    chart()
    base, over = (
        listed({"app": "a", "pool": "x"}, {"app": "b", "pool": "x"}),
        listed({"app": "b", "pool": "y1"}, {"app": "c"}),
    )
    merge = {"merge": {"mergeKeys": ["app"], "generators": [base, over]}}
    write({"all.yaml": application_set([merge], "{{.app}}", helm={"valuesObject": selecting("p", "{{.pool}}")})})
    assert placements() == {"store/a": ([], {"p": "x"}), "store/b": ([], {"p": "y1"})}


def test_a_generator_that_asks_the_cluster_is_unread_beside_the_others():
    chart()
    write({"all.yaml": application_set([{"pullRequest": {}}, listed({"name": "a"})], "{{.name}}")})
    assert list(placements()) == ["store/a"]
    assert causes() == {"ApplicationSet/argocd/all": f"{LIVE_GENERATOR}: pullRequest"}


def test_applications_for_several_clusters_give_no_error_against_one_clusters_nodes():
    chart()
    far = application("far", path="charts/web")
    far["spec"]["destination"]["name"] = "edge"
    write(
        {
            "all.yaml": [application(path="charts/web", helm={"valuesObject": tolerating("gpu")}), far],
            "node.yaml": tainted_node(),
        }
    )
    result = checked(".")
    assert [each.severity for each in result.findings if each.rule == "unschedulable"] == ["warning"]
    assert "several clusters" in assumed(result, "clusters")


def web(*tolerated, **metadata):
    deployment = m.deployment("web", **tolerating(*tolerated))
    deployment["metadata"] = {"name": "web", **metadata}
    return deployment


@pytest.mark.parametrize("options", [{"directory": {"recurse": False}}, {"helm": {}}, {"helm": {"valueFiles": []}}, {}])
def test_options_that_set_nothing_leave_the_choice_to_the_folder_where_a_kustomization_beats_a_chart(options):
    chart("app")
    patch = {"patch": dump(web("patched"))}
    write({"app/web.yaml": web(), "app/kustomization.yaml": {"resources": ["web.yaml"], "patches": [patch]}})
    write({"shop.yaml": application(path="app", **options)})
    assert placements("shop.yaml") == {"store/web": (["patched"], {})}


def test_a_values_file_is_used_once_and_a_pattern_leaves_out_a_named_file():
    chart()
    write({f"charts/web/env-{name}.yaml": tolerating(name) for name in "abz"})
    helm = {"valueFiles": ["env-z.yaml", "env-*.yaml", "./env-z.yaml"]}
    write({"shop.yaml": application(path="charts/web", helm=helm)})
    assert placements() == {"store/shop": (["b"], {})}


def test_an_encrypted_values_file_is_unknown_and_the_release_is_still_checked():
    chart()
    helm = {"valueFiles": ["secrets+age-import:///key.txt?secrets.yaml"], "valuesObject": tolerating("a")}
    write({"shop.yaml": application(path="charts/web", helm=helm)})
    assert placements() == {"store/shop": (["a"], {})}
    assert "encrypted values file secrets.yaml" in assumed(checked("."), "unknown-value")


def test_the_last_source_that_gives_an_object_wins():
    write({"first/web.yaml": web("first"), "last/web.yaml": web("last")})
    write({"shop.yaml": application(sources=[{"repoURL": REPOSITORY, "path": path} for path in ("first", "last")])})
    assert placements() == {"store/web": (["last"], {})}


@pytest.mark.parametrize(("hook", "is_applied"), [("Skip", False), ("Skip, PreSync", True), ("PreSync", True)])
def test_an_object_whose_only_hook_is_skip_is_not_applied(hook, is_applied):
    write({"app/web.yaml": web(annotations={"argocd.argoproj.io/hook": hook}), "shop.yaml": application(path="app")})
    assert ("store/web" in placements()) is is_applied


def test_a_generator_file_keeps_its_own_values_and_an_empty_list_gives_no_application():
    chart()
    write({"envs/a.json": '{"values": {"name": "from-file"}}', "envs/b.json": "[]"})
    generator = {"git": {"repoURL": REPOSITORY, "files": [{"path": "envs/*.json"}]}}
    write({"all.yaml": application_set([generator], "{{ .values.name }}")})
    assert (list(placements()), causes()) == (["store/from-file"], {})


@pytest.mark.parametrize(("options", "names"), [([], ["store/fallback"]), (["missingkey=error"], [])])
def test_a_field_of_a_missing_key_is_empty_unless_the_options_forbid_it(options, names):
    chart()
    name = '{{ .team.app.name | default "fallback" }}'
    write({"all.yaml": application_set([listed({"other": "a"})], name, goTemplateOptions=options)})
    assert [name for name in placements() if name.startswith("store/")] == names


def cluster_secret(name, **labels):
    metadata = {"name": name, "labels": {"argocd.argoproj.io/secret-type": "cluster", **labels}}
    data = {"name": name, "server": f"https://{name}.invalid"}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}


@pytest.mark.parametrize(("is_go", "dot"), [(True, "."), (False, "")])
def test_the_clusters_generator_reads_the_cluster_secrets_that_it_selects(is_go, dot):
    chart()
    write({"clusters.yaml": [cluster_secret("east", pool="gpu"), cluster_secret("west")]})
    generator = {"clusters": {"selector": {"matchExpressions": [{"key": "pool", "operator": "Exists"}]}}}
    helm = {"valuesObject": tolerating("{{" + dot + "metadata.labels.pool}}")}
    write({"all.yaml": application_set([generator], "{{" + dot + "name}}", is_go, helm)})
    assert placements() == {"store/east": (["gpu"], {})}


def test_without_cluster_secrets_only_a_template_that_is_the_same_for_every_cluster_is_read():
    chart()
    write({"all.yaml": application_set([{"clusters": {}}], "{{.name}}", helm={"valuesObject": tolerating("a")})})
    assert placements() == {"store/in-cluster": (["a"], {})}
    helm = {"valuesObject": tolerating("{{ .metadata.labels.pool }}")}
    write({"all.yaml": application_set([{"clusters": {}}], "{{.name}}", helm=helm)})
    assert causes() == {"ApplicationSet/argocd/all": f"{LIVE_GENERATOR}: clusters"}


@pytest.mark.parametrize("paths", [["all.yaml"], ["elsewhere"]])
def test_without_cluster_secrets_the_clusters_and_their_labels_come_from_the_policy(paths):
    chart()
    clusters = [
        {"name": "east", "paths": paths, "labels": {"pool": "gpu"}},
        {"name": "west", "paths": paths, "labels": {}},
    ]
    generator = {"clusters": {"selector": {"matchExpressions": [{"key": "pool", "operator": "Exists"}]}}}
    helm = {"valuesObject": tolerating("{{.metadata.labels.pool}}")}
    write(
        {"taintwise.yaml": policy(clusters=clusters), "all.yaml": application_set([generator], "{{.name}}", helm=helm)}
    )
    assert placements() == {"store/east": (["gpu"], {})}


@pytest.mark.parametrize("parameter", ["metadata.labels.pool", "metadata.annotations.pool", "server"])
def test_a_template_that_needs_more_than_the_policy_says_stays_unread(parameter):
    chart()
    helm = {"valuesObject": tolerating("{{." + parameter + "}}")}
    write({"taintwise.yaml": policy(clusters=[{"name": "east", "paths": ["all.yaml"]}])})
    write({"all.yaml": application_set([{"clusters": {}}], "{{.name}}", helm=helm)})
    assert causes() == {"ApplicationSet/argocd/all": f"{LIVE_GENERATOR}: clusters"}


def test_set_reaches_only_a_release_that_does_not_render_without_it():
    chart()
    chart("charts/asks")
    write({"charts/asks/templates/guard.yaml": '{{ $_ := required "no controller" .Values.controller }}'})
    write({"all.yaml": [application("plain", path="charts/web"), application("asks", path="charts/asks")]})
    found = placements(set_values=["controller=main,nodeSelector.given=a"])
    assert found == {"store/plain": ([], {}), "store/asks": ([], {"given": "a"})}
