import os
import subprocess
from pathlib import Path

import pytest

import taintwise
from controlplane import manifests as m
from controlplane import tool
from support.objects import policy
from support.sources import FOR_EVER, checked, errors, found, pointed_at, stuck, unread, write
from taintwise.model.origins import OriginKind

TEMPLATE = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Chart.Name }}
spec:
  selector: {matchLabels: {app: web}}
  template:
    spec:
      containers: [{name: app, image: app}]
"""
FROM_VALUES = """\
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
"""
STUCK_VALUES = "tolerations:\n- {key: fine, operator: Exists}\n- {operator: Exists, effect: NoExecute}  # here\n"
HERE = "- {operator: Exists, effect: NoExecute}  # here"


@pytest.fixture(autouse=True)
def _helm(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(tool('helm')).parent}{os.pathsep}{os.environ['PATH']}")


def chart(folder="web", ending=FROM_VALUES, values="", **facts):
    header = {"apiVersion": "v2", "name": Path(folder).name.lstrip("-"), "version": "1.0.0", **facts}
    template = TEMPLATE + ending
    write({f"{folder}/Chart.yaml": header, f"{folder}/values.yaml": values, f"{folder}/templates/app.yaml": template})


def test_a_chart_is_rendered_and_says_where_it_came_from():
    chart(values=STUCK_VALUES)
    [finding] = checked(".").findings
    assert (finding.rule, str(finding.object)) == ("never-fails-over", "Deployment/default/web")
    assert (finding.workload.origin.kind, finding.workload.origin.root) == (OriginKind.HELM, "web")
    assert pointed_at(finding) == ("web/values.yaml", HERE)


def test_the_values_file_that_wins_is_the_one_pointed_at():
    chart(values=STUCK_VALUES)
    write({"a.yaml": STUCK_VALUES, "b, é.yaml": "\n\n" + STUCK_VALUES, "c.yaml": "other: 1"})
    [finding] = checked("web/Chart.yaml", values=["a.yaml", "b, é.yaml", "c.yaml"]).findings
    assert pointed_at(finding) == ("b, é.yaml", HERE)


def test_a_value_from_the_command_line_points_at_the_template():
    chart()
    [finding] = checked("web", set_values=["tolerations[0].operator=Exists,tolerations[0].effect=NoExecute"]).findings
    assert pointed_at(finding) == ("web/templates/app.yaml", "tolerations:")


@pytest.mark.parametrize(
    ("ending", "values", "place"),
    [
        pytest.param(
            "      tolerations:\n      {{- if true }}\n      - key: a\n        effect: NoExecute\n      {{- end }}\n"
            "      - operator: Exists # here\n        effect: NoExecute\n",
            "unused:\n  tolerations: [{operator: Exists, effect: NoExecute}]",
            ("web/templates/app.yaml", "- operator: Exists # here"),
            id="an entry that the template spells out",
        ),
        pytest.param(
            "      tolerations: {{ toJson .Values.b.tolerations }}\n",
            f"a:\n  tolerations:\n  - {{operator: Exists, effect: NoExecute}}\nb:\n  tolerations:\n  {HERE}\n",
            ("web/values.yaml", HERE),
            id="the one of two equal lists that the template reads",
        ),
        pytest.param(
            "      tolerations:\n      - {key: own, operator: Exists}\n"
            "      {{- toYaml .Values.extraTolerations | nindent 6 }}\n",
            f"extraTolerations:\n{HERE}\n- {{key: last, operator: Exists}}\n",
            ("web/values.yaml", HERE),
            id="values that come after the template's own entries",
        ),
        pytest.param(
            '      tolerations: {{ toJson (index .Values "b" "tolerations") }}\n',
            "a: {tolerations: [&e {operator: Exists, effect: NoExecute}]}\nb: {tolerations: [*e]}",
            ("web/templates/app.yaml", 'tolerations: {{ toJson (index .Values "b" "tolerations") }}'),
            id="no guess where the template does not show which",
        ),
    ],
)
def test_a_finding_leads_to_the_line_that_wrote_the_entry(ending, values, place):
    chart(ending=ending, values=values)
    [finding] = [each for each in checked("web").findings if each.rule == "never-fails-over"]
    assert pointed_at(finding) == place


def test_an_object_that_a_named_template_makes_leads_into_it():
    chart()
    body = f"{TEMPLATE}      tolerations:\n      {HERE}\n"
    helpers = "".join(f'{{{{ define "{name}" }}}}\n{body}{{{{ end }}}}\n' for name in ("unused", "app"))
    write({"web/templates/_app.tpl": helpers, "web/templates/app.yaml": '{{ include "app" . }}'})
    [finding] = [finding for finding in checked("web").findings if finding.rule == "never-fails-over"]
    assert (pointed_at(finding), finding.location.line) == (("web/templates/_app.tpl", HERE), 25)


def test_a_finding_about_the_whole_list_leads_to_the_values():
    chart(values="\ntolerations: [{key: other, operator: Exists}]")
    write({"node.yaml": m.node("one", taints=[m.taint("gpu")])})
    [finding] = checked(".").findings
    assert (finding.rule, finding.location.file, finding.location.line) == ("unschedulable", "web/values.yaml", 2)


def test_hooks_are_checked():
    chart()
    hook = m.job("migrate", annotations={"helm.sh/hook": "pre-install"}, tolerations=[FOR_EVER])
    write({"web/templates/hook.yaml": hook, "web/templates/empty.yaml": "# only a comment\n"})
    [finding] = [finding for finding in checked("web").findings if finding.rule == "never-fails-over"]
    assert (str(finding.object), finding.location.file) == ("Job/default/migrate", "web/templates/hook.yaml")


@pytest.mark.parametrize("folder", ["top/charts/inner", "inner"])
def test_a_subchart_is_judged_only_with_its_parents_values(folder):
    repository = "" if folder.startswith("top") else "file://../inner"
    chart(folder, values="tolerations: [{operator: Exists}]")
    values = "db:\n" + "".join(f"  {line}\n" for line in STUCK_VALUES.splitlines())
    chart(
        "top",
        values=values,
        dependencies=[{"name": "inner", "alias": "db", "version": "1.0.0", "repository": repository}],
    )
    before = sorted(Path().rglob("*"))
    result = checked(".")
    assert found(result) == [("never-fails-over", "Deployment/default/db")]
    assert pointed_at(result.findings[0]) == ("top/values.yaml", HERE)
    assert sorted(Path().rglob("*")) == before


def test_a_packed_subchart_is_rendered():
    chart("inner", values=STUCK_VALUES)
    chart("top", dependencies=[{"name": "inner", "version": "1.0.0", "repository": "https://charts.invalid"}])
    subprocess.run(["helm", "package", "inner", "-d", "top/charts"], check=True, capture_output=True)
    [finding] = checked("top").findings
    assert (finding.location.file, finding.location.line) == ("top/Chart.yaml", 1)


def test_a_library_chart_is_passed_over():
    chart("common", type="library")
    write({"web.yaml": stuck()})
    assert checked(".").workloads == 1


def test_a_chart_that_lacks_a_value_is_unread_in_a_scan_and_an_error_when_named():
    reason = "say which node"
    chart(ending='      nodeName: {{ required "say which node" .Values.node }}\n')
    assert reason in errors(".")[0]
    write({"other.yaml": stuck("other")})
    assert reason in unread(checked("."))
    assert reason in errors("web", "other.yaml")[0]


def test_a_broken_template_is_broken_input_at_its_line_and_the_rest_is_checked():
    chart(ending="      nodeName: {{ nonsense }}\n")
    write({"other.yaml": stuck("other")})
    inventory = taintwise.load(".")
    [entry] = inventory.unread
    assert (entry.location.file, entry.location.line, entry.is_broken) == ("web/templates/app.yaml", 10, True)
    assert entry.detail.startswith("helm cannot render the chart")
    assert found(taintwise.check(inventory)) == [("never-fails-over", "Deployment/default/other")]


def test_a_wrong_type_in_the_output_is_blamed_on_the_template():
    chart(ending="      hostNetwork: {{ quote true }}\n")
    assert errors("web")[0].startswith("web/templates/app.yaml:10: spec.template.spec.hostNetwork: expected")


def test_names_that_look_like_options_are_not_taken_for_them():
    chart("--version")
    write({"--debug": STUCK_VALUES})
    assert len(checked("--version", values=["--debug"], set_values=["--help=1"]).findings) == 1


def test_a_missing_helm_is_named(monkeypatch):
    chart()
    monkeypatch.setenv("PATH", "")
    assert "helm is not on PATH" in errors(".")[0]


def test_each_cluster_renders_a_shared_chart_with_its_own_values():
    chart()
    clusters = [{"name": name, "paths": ["../web"], "values": [f"{name}.yaml"]} for name in ("prod", "test")]
    write({"ops/policy.yaml": policy(clusters=clusters), "ops/prod.yaml": STUCK_VALUES, "ops/test.yaml": "a: 1"})
    [finding] = checked(".").findings
    assert (finding.clusters, pointed_at(finding)) == (("prod",), ("ops/prod.yaml", HERE))
