"""A repository cannot make taintwise read outside it, hide a file, or pass on input that was not checked."""

import io
import os
import sys
from pathlib import Path

import pytest

import taintwise
from controlplane import manifests as m
from sources.releases.servers import commit, git
from support.cli import taintwise as command
from support.objects import policy
from support.sources import MODULE, assumed, checked, dump, found, stuck, write
from taintwise.commands.init import find_clusters
from taintwise.formats.boundary import Boundary, OutsideError
from taintwise.sources.revisions import load_version

CANARY = "canary-7f3a"
WEB = [("never-fails-over", "Deployment/default/web")]
CHART = {
    "chart/Chart.yaml": {"apiVersion": "v2", "name": "chart", "version": "1.0.0"},
    "chart/templates/leak.yaml": "{{ fail (toJson .Values) }}",
}


@pytest.fixture(autouse=True)
def _in_a_repository(in_an_empty_folder, tmp_path, monkeypatch):
    write(
        {f"outside/{CANARY}.yaml": stuck(CANARY), "outside/values.yaml": f"token: {CANARY}", "repo/web.yaml": stuck()}
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.chdir(tmp_path / "repo")
    git(".", "init", "-q")


def unread_files(result):
    return [entry.location.file for entry in result.unread]


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("link.yaml", f"../outside/{CANARY}.yaml"),
        ("apps", "../outside"),
        ("apps", "../absent"),
        ("apps", ".git"),
        ("link.yaml", ".git/config"),
        ("link.yaml", "/dev/zero"),
        ("main.tf", "../outside/values.yaml"),
        ("Chart.yaml", "../outside/values.yaml"),
        ("kustomization.yaml", "../outside/values.yaml"),
        ("helmfile.yaml", "../outside/values.yaml"),
    ],
)
def test_a_link_that_leads_outside_is_listed_and_not_read(link, target):
    Path(link).symlink_to(target)
    result = checked(".")
    assert (found(result), unread_files(result)) == (WEB, [link])
    assert "outside the repository" in result.unread[0].cause
    assert CANARY not in repr((result, find_clusters(".")))


def test_a_typed_path_is_trusted_but_does_not_open_its_folder_to_links():
    Path("link.yaml").symlink_to(f"../outside/{CANARY}.yaml")
    write({"../outside/node.yaml": m.node("one")})
    assert checked("link.yaml").workloads == 1
    result = checked(".", "../outside/node.yaml")
    assert (result.nodes, unread_files(result)) == (1, ["link.yaml"])


def test_git_data_is_outside_wherever_it_is_kept():
    git(".", "init", "-q", "--separate-git-dir=store", "inner")
    git(".", "init", "-q", "nested")
    boundary = Boundary.around(Path())
    for path in (".git/config", ".GIT/config", "nested/.git/config", "inner/.git", "store/config"):
        with pytest.raises(OutsideError):
            boundary.read(Path(path))


def test_a_named_pipe_and_a_broken_link_are_listed_without_waiting():
    os.mkfifo("pipe.yaml")
    os.mkfifo(".gitignore")
    Path("gone.yaml").symlink_to("nowhere")
    assert sorted(unread_files(checked("."))) == ["gone.yaml", "pipe.yaml"]
    with pytest.raises(taintwise.InputError, match="not a regular file"):
        Boundary(Path()).read(Path("pipe.yaml"))


def test_links_that_fan_out_are_walked_once():
    for level in range(40):
        Path(f"d{level}").mkdir()
        for name in "ab":
            Path(f"d{level}", name).symlink_to(f"../d{(level + 1) % 40}")
    boundary = Boundary(Path())
    assert len(list(boundary.walk(Path("d0"), follow_links=True))) == 40
    assert len(boundary.glob(Path("d0"), "*/" * 30 + "*")) == 2
    assert found(checked(".")) == WEB


@pytest.mark.parametrize("named", [[], ["taintwise.yaml"]])
@pytest.mark.parametrize("path", ["../outside/values.yaml", "../outside/value.yaml", ".git/config", "link", "pipe"])
@pytest.mark.parametrize("key", ["values", "varFiles", "paths"])
def test_a_policy_in_the_repository_names_nothing_outside(key, path, named):
    Path("link").symlink_to("../outside/values.yaml")
    os.mkfifo("pipe")
    write({"values": CHART, "varFiles": {"infra/main.tf": MODULE}, "paths": {}}[key])
    write({"taintwise.yaml": policy(clusters=[{"name": "prod", "paths": ["."], key: [path]}])})
    result = checked(".", policy=named)
    assert WEB[0] in found(result)
    assert ("taintwise.yaml" in unread_files(result)) == ((key, path) != ("paths", "pipe"))
    assert CANARY not in repr(result)
    assert "did you mean" not in repr(result)


def test_a_policy_that_is_kept_outside_may_name_any_file():
    entry = {"name": "prod", "paths": ["../repo"], "varFiles": ["../outside/prod.tfvars"]}
    write({"infra/main.tf": MODULE, "../outside/prod.tfvars": 'effect = "NoExecute"'})
    write({"../ops/policy.yaml": policy(clusters=[entry])})
    [pool] = taintwise.load(".", policy="../ops/policy.yaml").single().pools
    assert [taint.effect for taint in pool.taints] == ["NoExecute"]


def test_a_policy_that_is_a_link_to_a_secret_is_not_quoted():
    write({"../outside/config": f"token: *{CANARY}"})
    Path("taintwise.yaml").symlink_to("../outside/config")
    result = checked(".")
    assert (found(result), [entry.is_broken for entry in result.unread]) == (WEB, [True])
    with pytest.raises(taintwise.InputError, match="outside the repository") as caught:
        taintwise.load(".", policy="taintwise.yaml")
    assert CANARY not in str(caught.value)


@pytest.mark.parametrize("paths", [["."], ["web.yaml", "team.yaml"]])
def test_a_policy_among_the_inputs_joins_the_default_policy(paths):
    write({"web.yaml": m.deployment("web", tolerations=[{"key": "gpu", "operator": "Exists"}])})
    write({"taintwise.yaml": policy(restrict=[{"taint": {"key": "gpu"}}]), "team.yaml": policy(exclude=["x"])})
    loaded = taintwise.load(*paths).single().policy
    assert (len(loaded.restrict), loaded.exclude) == (1, ("x",))
    assert ("forbidden-toleration", "Deployment/default/web") in found(checked(*paths))


@pytest.mark.parametrize(
    "exemption",
    [
        {"ignore": [{"rule": "forbidden-toleration", "match": {"name": "web"}, "reason": "trust me"}]},
        {"roles": [{"match": {"name": "web"}, "role": "critical"}]},
    ],
)
def test_a_policy_among_the_inputs_cannot_lift_the_runs_restrict(exemption):
    restrict = [{"taint": {"key": "gpu"}, "allow": [{"role": "critical"}]}]
    write({"web.yaml": m.deployment("web", tolerations=[{"key": "gpu", "operator": "Exists"}])})
    write({"taintwise.yaml": policy(restrict=restrict), "team.yaml": policy(**exemption)})
    breach = ("forbidden-toleration", "Deployment/default/web")
    assert breach in found(checked("."))
    assert "team.yaml are not used" in assumed(checked("."), "policy")
    assert breach not in found(checked("web.yaml", policy=["taintwise.yaml", "team.yaml"]))


def test_the_report_names_what_a_policy_among_the_inputs_excludes():
    write({"taintwise.yaml": policy(), "team.yaml": policy(exclude=["hidden"])})
    assert "hidden" in assumed(checked("."), "policy")


def test_a_helmfile_that_is_included_and_not_read_is_listed():
    write(
        {
            "helmfile.yaml": "helmfiles: [more/*.yaml]",
            "more/a.yaml": "releases: [{name: a, chart: a/b, installed: false}]",
        }
    )
    assert unread_files(checked("helmfile.yaml", "web.yaml")) == ["helmfile.yaml"]
    assert not checked(".").unread


def test_gitignore_hides_only_untracked_files():
    write({"build/tracked.yaml": stuck("tracked")})
    commit(".")
    write({".gitignore": "build/\n*.yaml\n", "build/untracked.yaml": stuck("untracked")})
    expected = {"Deployment/default/web", "Deployment/default/tracked"}
    assert {name for _, name in found(checked("."))} == expected
    commit(".")
    assert {name for _, name in found(taintwise.check(load_version("HEAD")))} == expected


def test_without_the_git_program_gitignore_hides_nothing(monkeypatch):
    write({".gitignore": "*.yaml\n"})
    monkeypatch.setenv("PATH", "")
    assert found(checked(".")) == WEB


def test_outside_git_the_report_names_what_gitignore_hides():
    write({"../outside/.gitignore": "build/\n", "../outside/build/a.yaml": stuck("a")})
    assert "outside/build" in assumed(checked("../outside"), "gitignore")


def test_a_gitignore_that_is_a_link_is_not_followed():
    write({"../outside/patterns": "web.yaml\n"})
    Path(".gitignore").symlink_to("../outside/patterns")
    assert found(checked(".")) == WEB


def test_the_git_configuration_of_a_repository_runs_nothing(tmp_path):
    write({".gitattributes": "* filter=run\n"})
    commit(".")
    write({".gitignore": "web.yaml\n"})
    for key in ("core.fsmonitor", "core.pager", "filter.run.smudge", "filter.run.clean"):
        git(".", "config", key, f"touch {tmp_path}/ran #")
    assert found(checked(".")) == found(taintwise.check(load_version("HEAD"))) == WEB
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("folder", ["tests", "vendor", "node_modules", "apps"])
def test_a_skipped_folder_that_may_define_pods_is_listed(folder):
    write({f"{folder}/a.yaml": stuck("a"), f"{folder}/pyvenv.cfg": "", "e2e/settings.yaml": "retries: 3"})
    commit(".")
    assert unread_files(checked(".")) == [folder]
    assert not checked(".", exclude=[folder]).unread


def test_a_submodule_that_is_not_checked_out_is_listed():
    write({".gitmodules": '[submodule "apps"]\n\tpath = apps\n'})
    git(".", "update-index", "--add", "--cacheinfo", f"160000,{commit('.')},apps")
    Path("apps").mkdir()
    assert unread_files(checked(".")) == ["apps"]


@pytest.mark.parametrize("content", [b"", b" \r\n\t", b"\xef\xbb\xbf", "\r\n".encode("utf-16"), b"Warning: no state"])
def test_empty_input_is_broken_and_the_rest_is_checked(content, monkeypatch):
    write({"../empty.json": content})
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    result = checked("-", "../empty.json", ".")
    assert found(result) == WEB
    assert [entry.location.file for entry in result.unread if entry.is_broken] == ["<stdin>", "../empty.json"]
    assert result.fails()


@pytest.mark.parametrize(
    "arguments",
    [
        "check",
        "matrix",
        "explain deployment/web",
        "simulate drain one",
        "fix --write",
        "diff web.yaml web.yaml",
        "drain one --dry-run",
    ],
)
def test_every_command_reports_the_rest_and_exits_2(arguments):
    write(CHART | {"node.yaml": m.node("one")})
    done = command(*arguments.split(), "-f", ".", "-f", "-", env={"PATH": ""})
    assert (done.code, bool(done.out)) == (2, True), done.err
    assert "helm is not on PATH" in done.err
    assert "this input is empty" in done.err
    assert Path("web.yaml").read_text() == dump(stuck())


def test_unrecognised_log_lines_are_not_called_an_empty_input():
    write({"../log.txt": b"I0102 10:00:00.123456       1 static_autoscaler.go:290] Starting main loop\n"})
    [entry] = checked("../log.txt", ".").unread
    assert entry.cause.startswith("this input has only log lines or warnings")
    assert entry.is_broken
    done = command("snapshot", "-f", "../log.txt")
    assert done.code == 2
    assert f"{entry.cause}. {entry.hint}" in done.err


def test_no_baseline_is_written_from_broken_input():
    done = command("check", ".", "-", "--write-baseline", "known.json")
    assert (done.code, Path("known.json").exists()) == (2, False)


def test_a_missing_kustomize_is_broken_and_the_rest_is_checked():
    write({"base/kustomization.yaml": {"resources": ["other.yaml"]}, "base/other.yaml": stuck("other")})
    done = command("check", ".", env={"PATH": ""})
    assert (done.code, "Deployment default/web" in done.out) == (2, True)
    assert "neither kustomize nor kubectl is on PATH" in done.err


@pytest.mark.parametrize(
    "arguments", ["run --once --dry-run --policy evict.yaml", "pull", "snapshot", "snapshot --pools"]
)
@pytest.mark.parametrize("text", ["", "apiVersion: v1\nkind: Pod\n  broken: [\n"])
def test_run_pull_and_snapshot_exit_2_on_broken_input(arguments, text):
    evict = {"apiVersion": "taintwise.dev/v1alpha1", "kind": "Policy", "evict": {"taints": ["retiring"]}}
    write({"evict.yaml": evict, "node.yaml": m.node("one")})
    Path("broken.yaml").write_text(text)
    assert command(*arguments.split(), "-f", "node.yaml").code == 0
    done = command(*arguments.split(), "-f", "node.yaml", "-f", "broken.yaml")
    assert (done.code, "broken.yaml:" in done.err) == (2, True)


def test_init_writes_no_path_that_a_policy_cannot_hold():
    folder = os.fsdecode(b"caf\xe9")
    for environment in ("dev", "prod"):
        write({f"{folder}/{environment}/node.yaml": m.node(environment), f"{folder}/{environment}/web.yaml": stuck()})
    done = command("init")
    assert (done.code, "is not UTF-8" in done.err, Path("taintwise.yaml").exists()) == (2, True, False)


def test_a_list_of_pools_is_not_complete_beside_an_unread_module():
    write({"node.yaml": m.node("one"), "main.tf": 'module "workers" { source = "example/workers/aws" }'})
    done = command("snapshot", "--pools", "-f", ".")
    assert (done.code, "complete: false" in done.out, "module.workers" in done.err) == (0, True, True)
