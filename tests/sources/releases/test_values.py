"""Where a release's findings land, `unused-value`, and what `fix` and `diff` do with values."""

import json
import subprocess
from pathlib import Path

import pytest

import taintwise
from sources.releases.samples import (
    DEPLOYMENT,
    HERE,
    application,
    causes,
    chart,
    config_map,
    flux_kustomization,
    helm_release,
    loaded,
    placements,
    remote_release,
    tainted_node,
    tolerating,
    with_values,
)
from support.cli import taintwise as run
from support.objects import policy
from support.sources import FOR_EVER, assumed, checked, found, pointed_at, stuck, write

STUCK = f"tolerations:\n- {{key: fine, operator: Exists}}  # stays\n{HERE}\n"


def indented(text, depth=2):
    return "".join(f"{' ' * depth}{line}\n" for line in text.splitlines())


def copy_of_web(**entry):
    write({"taintwise.yaml": policy(charts=[{"name": "web", "path": "copies/web", **entry}])})


def test_a_finding_names_its_release_and_points_at_the_values():
    chart()
    write({"shop.yaml": with_values(helm_release(), STUCK)})
    [finding] = checked(".").findings
    assert (str(finding.object), finding.release) == ("Deployment/store/shop", "HelmRelease/store/shop")
    assert pointed_at(finding) == ("shop.yaml", HERE)
    assert run("check", ".", "-o", "json").json["findings"][0]["release"] == "HelmRelease/store/shop"


def test_of_two_equal_lists_each_workload_gets_its_own():
    chart(parts=("first", "second"))
    values = "".join(f"{part}:\n{indented(STUCK.replace('here', part))}" for part in ("first", "second"))
    write({"shop.yaml": with_values(helm_release(), values)})
    assert [pointed_at(each)[1].split()[-1] for each in checked(".").findings] == ["first", "second"]


def test_a_fault_in_someone_elses_chart_is_reported_at_the_release():
    chart("copies/web", defaults={"tolerations": [FOR_EVER]})
    copy_of_web()
    write({"shop.yaml": remote_release()})
    [finding] = checked(".").findings
    assert pointed_at(finding) == ("shop.yaml", "apiVersion: helm.toolkit.fluxcd.io/v2")


def test_the_values_of_an_absent_chart_are_linted():
    values = """\
controller:
  tolerations:
  - {key: a, effect: NO_SCHEDULE}
  - {key: "{{ .Values.pool }}", effect: "${EFFECT}"}
  - {key: b, efect: NoExecute}
  - {operator: Exists}
  - {key: c, operator: Exists, effect: NoExecute, tolerationSeconds: 5}
agent:
  tolerations: {gpu: true}
"""
    write({"shop.yaml": with_values(remote_release(), values)})
    result = checked(".")
    assert {each.rule: pointed_at(each)[1].split()[2] for each in result.findings} == {
        "invalid-toleration": "a,",
        "unknown-field": "b,",
        "shadowed-toleration": "c,",
    }
    assert {str(each.object) for each in result.findings} == {"HelmRelease/store/shop"}
    assert "taintwise pull" in result.unread[0].hint


def test_a_role_or_a_waiver_on_the_release_holds_for_its_workloads():
    chart()
    release = helm_release(values={"tolerations": [FOR_EVER], "other": tolerating("a")})
    release["metadata"]["annotations"] = {
        f"ignore.taintwise.dev/{it}": "" for it in ("never-fails-over", "unused-value")
    }
    write({"shop.yaml": release})
    assert (checked(".").findings, checked(".").waived) == ((), 2)


def test_a_misspelt_key_is_found_though_another_has_the_same_entries():
    chart(parts=("", "webhook", "worker"))
    write({"shop.yaml": helm_release(values={**tolerating("gpu"), "webhooks": tolerating("gpu")})})
    [finding] = checked(".").findings
    assert (finding.rule, str(finding.object)) == ("unused-value", "HelmRelease/store/shop")
    assert "under webhooks.tolerations" in finding.message
    assert finding.hint.startswith("Move the tolerations to the key webhook.tolerations.")


@pytest.mark.parametrize(
    "body",
    [
        "kind: ConfigMap\ndata: {pod: {{ toYaml .Values.runner | quote }} }",
        "kind: Secret\ndata: {pod: {{ toYaml .Values.runner | b64enc }} }",
    ],
)
def test_a_list_that_reaches_a_programs_configuration_is_used(body):
    chart()
    write({"charts/web/templates/runner.yaml": f"apiVersion: v1\nmetadata: {{name: runner}}\n{body}\n"})
    write({"shop.yaml": helm_release(values={"runner": tolerating("gpu")})})
    assert found(checked(".")) == []


def test_an_umbrella_charts_own_values_are_checked_against_its_subchart():
    chart("top/charts/web", parts=("server",))
    chart("top", parts=(), defaults={"web": tolerating("gpu")}, dependencies=[{"name": "web", "version": "1.0.0"}])
    [finding] = checked(".").findings
    assert (finding.rule, finding.location.file) == ("unused-value", "top/values.yaml")
    assert finding.hint == "Move the tolerations to the key web.server.tolerations."


def test_an_umbrella_chart_is_judged_without_the_dependencies_that_it_lacks():
    remote = {"version": "1.0.0", "repository": "https://charts.invalid"}
    dependencies = [{"name": "db", **remote}, {"name": "cache", "condition": "cache.enabled", **remote}]
    values = {"cache": {"enabled": False}, "db": {"tolerations": [{"key": "a", "effect": "Never"}]}}
    chart("top", defaults=values, dependencies=dependencies)
    result = checked(".")
    assert (result.workloads, found(result)) == (1, [("invalid-toleration", "Chart/top")])
    [unread] = result.unread
    assert (unread.detail, unread.location.text) == ("db 1.0.0 from https://charts.invalid", "- name: db")


def test_a_copy_stands_in_for_a_dependency_under_its_alias():
    chart("copies/web", parts=("server",), version="0.9.0")
    copy_of_web()
    dependency = {"name": "web", "alias": "front", "version": "^1", "repository": "oci://charts.invalid"}
    chart("top", parts=(), defaults={"front": {"server": tolerating("gpu")}}, dependencies=[dependency])
    assert (placements(), causes()) == ({"default/top-server": (["gpu"], {})}, {})


def test_a_copy_may_be_an_archive_and_another_version_is_remarked():
    chart("../web")
    subprocess.run(["helm", "package", "../web", "-d", "copies"], check=True, capture_output=True)
    copy_of_web(path="copies/web-1.0.0.tgz")
    write({"shop.yaml": remote_release(version="2.0.0")})
    assert "is version 1.0.0, not 2.0.0" in assumed(checked("."), "chart-version")
    copy_of_web(path="copies/web-1.0.0.tgz", version="1.0.0")
    assert "not in the cache" in causes()["HelmRelease/store/shop"]


def test_a_copy_that_is_not_there_is_an_error_at_its_line():
    copy_of_web()
    with pytest.raises(taintwise.InputError, match=r"taintwise.yaml:5: charts: copies/web is neither"):
        taintwise.load(".")


def test_a_chart_that_insists_on_an_api_is_rendered():
    chart()
    check = '{{ if not (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1") }}{{ fail "no CRD" }}{{ end }}'
    write({"charts/web/templates/check.yaml": check, "shop.yaml": helm_release()})
    assert list(placements()) == ["store/shop"]


def fixed():
    return taintwise.fix(loaded(), write=True, assume_no_other_taints=True)


@pytest.mark.parametrize("where", ["shop.yaml", "values/shop.yaml"])
def test_fix_edits_the_values_and_keeps_their_comments(where):
    chart()
    if where == "shop.yaml":
        write({where: with_values(helm_release(), STUCK)})
    else:
        write({where: STUCK, "shop.yaml": application(path="charts/web", helm={"valueFiles": [f"/{where}"]})})
    assert [each.file for each in fixed().files] == [where]
    assert "- {key: fine, operator: Exists}  # stays" in Path(where).read_text()
    assert found(checked(".")) == []


def test_fix_adds_a_list_under_the_key_that_the_chart_reads():
    chart(parts=("server",))
    write({"shop.yaml": with_values(helm_release(), "server:\n  replicas: 1  # stays"), "node.yaml": tainted_node()})
    pool = taintwise.fix(loaded()).unfixed[0].choices
    taintwise.fix(loaded(), write=True, allow_pools=pool)
    assert placements()["store/shop-server"][0] == ["gpu"]


def test_fix_edits_a_shared_file_once_if_every_release_wants_the_same():
    chart()
    releases = [{"name": name, "chart": "charts/web", "values": ["all.yaml"]} for name in ("one", "two")]
    write({"all.yaml": STUCK, "helmfile.yaml": {"releases": releases}})
    assert [each.handover for each in fixed().fixes] == [None, None]
    assert found(checked(".")) == []


@pytest.mark.parametrize("other", ["charts/agent", "oci://charts.invalid/absent"])
def test_fix_only_prints_values_that_a_release_shares_which_must_keep_them_or_cannot_be_rendered(other):
    chart()
    chart("charts/agent")
    template = Path("charts/agent/templates/app.yaml")
    template.write_text(template.read_text().replace("Deployment", "DaemonSet"))
    releases = [{"name": Path(it).name, "chart": it, "values": ["all.yaml"]} for it in ("charts/web", other)]
    write({"all.yaml": STUCK, "helmfile.yaml": {"releases": releases}})
    result = fixed()
    assert (result.files, Path("all.yaml").read_text()) == ((), STUCK)
    assert result.fixes[0].handover.instruction == "Set these Helm values for Release/default/web:"


def test_fix_prints_values_that_are_written_in_a_string():
    chart()
    release = helm_release(valuesFrom=[{"kind": "ConfigMap", "name": "a"}])
    write({"shop.yaml": [release, config_map("a", {"values.yaml": STUCK})]})
    result = fixed()
    assert result.files == ()
    assert result.fixes[0].handover.content["tolerations"][0] == {"key": "fine", "operator": "Exists"}


def test_fix_still_edits_a_plain_manifest_that_releases_put_in_two_namespaces():
    web = stuck()
    web["metadata"].pop("namespace", None)
    write({"apps/web.yaml": web, "sync.yaml": [flux_kustomization("apps", it, targetNamespace=it) for it in "ab"]})
    assert [each.file for each in fixed().files] == ["apps/web.yaml"]
    assert (list(placements()), found(checked("."))) == (["a/web", "b/web"], [])


def test_diff_shows_what_a_chart_upgrade_does_to_placement():
    chart("copies/old/web")
    chart("copies/new/web", version="2.0.0")
    template = Path("copies/new/web/templates/app.yaml")
    template.write_text(template.read_text().replace(".Values.tolerations", ".Values.podTolerations"))
    copies = [
        {"name": "web", "path": f"copies/{it}/web", "version": at} for it, at in (("old", "1.0.0"), ("new", "2.0.0"))
    ]
    write({"taintwise.yaml": policy(charts=copies), "node.yaml": tainted_node()})
    write({"shop.yaml": remote_release(values=tolerating("gpu"))})
    for command in ("init -q", "add .", "-c user.name=a -c user.email=a@example.com commit -qm first"):
        subprocess.run(["git", *command.split()], check=True)
    write({"shop.yaml": remote_release(version="2.0.0", values=tolerating("gpu"))})
    done = run("diff", "HEAD", ".", "-o", "json")
    changes = [(each["object"], each["aspect"], each["regression"]) for each in done.json["changes"]]
    assert (done.code, changes[0]) == (1, ("Deployment/store/shop", "placement", True))


def test_values_on_the_command_line_reach_an_installed_chart_only_if_it_is_named():
    chart()
    write({"shop.yaml": helm_release(), "mine.yaml": tolerating("mine")})
    assert "do not apply to charts/web" in assumed(checked(".", values=["mine.yaml"]), "unused-option")
    assert placements("shop.yaml", "charts/web", values=["mine.yaml"]) == {
        "store/shop": ([], {}),
        "default/web": (["mine"], {}),
    }


def test_values_that_exactly_fill_helms_buffer_are_not_lost():
    chart()
    values = tolerating("gpu") | {"padding": ""}
    values["padding"] = "x" * (4096 - len(json.dumps(values)))
    write({"shop.yaml": helm_release(values=values)})
    assert placements() == {"store/shop": (["gpu"], {})}


def test_the_key_that_works_may_come_from_a_library_chart():
    chart("charts/web/charts/common", parts=(), defaults={"pod": {"tolerations": []}}, type="library")
    chart(parts=())
    app = DEPLOYMENT.replace("SUFFIX", "").replace(".Values.KEY", "(.Values.pod | default dict).")
    write({"charts/web/templates/app.yaml": app, "shop.yaml": helm_release(values=tolerating("gpu"))})
    assert [each.hint for each in checked(".").findings] == ["Move the tolerations to the key pod.tolerations."]


def test_fix_does_not_take_two_releases_in_one_file_for_one_chart():
    chart()
    write({"all.yaml": [helm_release("train", values=tolerating("gpu")), helm_release()], "node.yaml": tainted_node()})
    result = taintwise.fix(loaded())
    assert not result.fixes
    assert [each.finding.object.name for each in result.unfixed if each.choices] == ["shop"]
