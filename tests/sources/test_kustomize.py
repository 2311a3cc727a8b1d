import socket
from pathlib import Path

import pytest

from controlplane import manifests as m
from controlplane import tool
from support.cli import taintwise as run
from support.objects import policy
from support.sources import assumed, checked, errors, found, pointed_at, stuck, unread, write
from taintwise.model.origins import OriginKind

HERE = "- {operator: Exists, effect: NoExecute}  # here"
PATCH = f"""\
apiVersion: apps/v1
kind: Deployment
metadata: {{name: web}}
spec:
  template:
    spec:
      tolerations:
      - {{key: fine, operator: Exists}}
      {HERE}
"""
OPERATIONS = """\
- op: add
  path: /spec/template/spec/tolerations/-
  value: {operator: Exists, effect: NoExecute}  # here
"""


@pytest.fixture(autouse=True)
def program(request, monkeypatch, tmp_path_factory):
    """The only one on PATH."""
    name, folder = getattr(request, "param", "kustomize"), tmp_path_factory.mktemp("bin")
    (folder / name).symlink_to(tool(name))
    monkeypatch.setenv("PATH", str(folder))


def base(web=None):
    web = web or m.deployment("web", tolerations=[m.toleration("fine")])
    write({"base/kustomization.yaml": {"resources": ["all.yaml"]}, "base/all.yaml": [m.deployment("api"), web]})


def indented(text):
    return "".join(f"    {line}\n" for line in text.splitlines())


def test_a_base_is_judged_only_as_its_overlay_renders_it():
    base(stuck())
    cure = m.deployment("web", tolerations=[m.toleration("fine")])
    write({"prod/kustomization.yaml": {"resources": ["../base"], "patches": [{"path": "p.yaml"}]}, "prod/p.yaml": cure})
    result = checked(".")
    assert (result.findings, result.workloads) == ((), 2)
    assert found(checked("base")) == [("never-fails-over", "Deployment/default/web")]


@pytest.mark.parametrize("program", ["kustomize", "kubectl"], indirect=True)
def test_a_renamed_object_leads_back_to_its_base(program):
    base(stuck())
    write({"-prod/kustomization.yaml": {"resources": ["../base"], "namePrefix": "p-", "namespace": "shop"}})
    [finding] = checked("-prod").findings
    assert str(finding.object) == "Deployment/shop/p-web"
    assert (finding.workload.origin.kind, finding.workload.origin.root) == (OriginKind.KUSTOMIZE, "-prod")
    assert pointed_at(finding) == ("base/all.yaml", "- operator: Exists")


@pytest.mark.parametrize(
    ("ending", "files", "place"),
    [
        pytest.param("patches: [{path: p.yaml}]", {"prod/p.yaml": PATCH}, ("prod/p.yaml", HERE), id="a patch file"),
        pytest.param(
            "patchesStrategicMerge: [p.yaml]", {"prod/p.yaml": PATCH}, ("prod/p.yaml", HERE), id="the old field"
        ),
        pytest.param(f"patches:\n- patch: |-\n{indented(PATCH)}", {}, ("prod/kustomization.yaml", HERE), id="in place"),
        pytest.param(
            "patches: [{path: p.yaml, target: {name: w.b}}, {path: q.yaml, target: {name: other}}]",
            {"prod/p.yaml": OPERATIONS, "prod/q.yaml": OPERATIONS},
            ("prod/p.yaml", "value: {operator: Exists, effect: NoExecute}  # here"),
            id="the JSON patch that reaches it",
        ),
        pytest.param(
            "components: [../extra]",
            {
                "extra/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n"
                "patches: [{path: p.yaml}]",
                "extra/p.yaml": PATCH,
            },
            ("extra/p.yaml", HERE),
            id="a component",
        ),
    ],
)
def test_a_finding_leads_to_the_patch_that_wrote_the_entry(ending, files, place):
    base()
    write({"prod/kustomization.yaml": f"resources: [../base]\nnameSuffix: -p\n{ending}", **files})
    result = checked(".")
    unmatched = [("unused-value", "Patch/other")] if "prod/q.yaml" in files else []
    assert found(result) == [("never-fails-over", "Deployment/default/web-p"), *unmatched]
    assert (pointed_at(result.findings[0]), result.passed_over) == (place, 0)


def test_a_fault_in_a_base_that_clusters_share_stands_once():
    base(stuck())
    write({f"{name}/kustomization.yaml": {"resources": ["../base"]} for name in ("prod", "test")})
    write({"taintwise.yaml": policy(clusters=[{"name": name, "paths": [name]} for name in ("prod", "test")])})
    result = checked(".")
    assert [finding.clusters for finding in result.findings] == [("prod", "test")]
    assert not assumed(result, "clusters")


@pytest.mark.parametrize(
    "remote",
    [
        "resources: [URL/web.yaml]",
        "Resources: [URL/web.yaml]",
        "patches: [{path: URL/patch.yaml}]",
        "configMapGenerator: [{name: a, files: [key=URL/file]}]",
        "openapi: {path: URL/schema.json}",
        "transformers:\n- |\n  apiVersion: builtin\n  kind: PatchTransformer\n  metadata: {name: a}\n  path: URL/p",
    ],
)
def test_nothing_is_fetched_however_deep_the_reference(remote):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        write({"base/kustomization.yaml": remote.replace("URL", f"http://127.0.0.1:{server.getsockname()[1]}")})
        write({"prod/kustomization.yaml": {"resources": ["../base"]}, "other.yaml": stuck()})
        assert "kustomize build prod" in unread(checked("."))
        assert "kustomize build prod | taintwise check -" in errors("prod")[0]
        with pytest.raises(BlockingIOError):
            server.accept()


def test_variables_that_are_filled_in_after_the_build_are_unknown():
    base(m.deployment("web", replicas="${REPLICAS}"))
    write({"other.yaml": stuck("other")})
    assert "checked without replicas" in assumed(checked("."), "unknown-value")


def test_kustomizes_own_restriction_on_files_stays_on():
    write({"prod/kustomization.yaml": {"resources": ["../web.yaml"]}, "web.yaml": stuck()})
    assert "outside the repository" in errors("prod")[0]  # outside git, only the named folder may be read
    Path(".git").mkdir()
    assert "outside its folder" in errors("prod")[0]


def test_a_plugin_is_not_run():
    plugin = m.manifest(
        "example.com/v1", "Maker", "a", annotations={"config.kubernetes.io/function": "exec: {path: ./run}"}
    )
    write({"kustomization.yaml": {"generators": ["maker.yaml"]}, "maker.yaml": plugin, "run": "#!/bin/sh\n: > ran\n"})
    Path("run").chmod(0o755)
    assert "does not run: the kustomization uses the plugin Maker" in errors(".")[0]
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [("resources: [gone.yaml]", "gone.yaml"), ("resources: [../a]", "cycle"), ("resources: [a\nb: c", "not YAML")],
)
def test_a_broken_kustomization_is_broken_input_in_a_scan_and_an_error_if_named(text, cause):
    write({"a/kustomization.yaml": text, "other.yaml": stuck()})
    [error] = errors("a")
    assert error.startswith("a/kustomization.yaml:")
    assert cause in error
    result = checked(".")
    [entry] = result.unread
    assert (entry.location.file, entry.is_broken, len(result.findings)) == ("a/kustomization.yaml", True, 1)
    assert cause in entry.detail


def test_diff_reports_the_rest_beside_a_broken_folder_and_says_how_to_leave_it_out():
    for side, web in (("old", m.deployment("web")), ("new", stuck())):
        write({f"{side}/attic/kustomization.yaml": "resources: [gone.yaml]", f"{side}/web.yaml": web})
    result = run("diff", "old", "new")
    assert (result.code, "Deployment" in result.out) == (2, True)
    assert "If nothing deploys the folder" in result.err
    assert run("diff", "old", "new", "--exclude", "attic").code == 1


def test_a_missing_program_is_named(monkeypatch):
    base()
    monkeypatch.setenv("PATH", "")
    assert "neither kustomize nor kubectl is on PATH" in errors(".")[0]
