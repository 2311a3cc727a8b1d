"""`diff` says once what is the same in several clusters, or on both sides."""

import subprocess

import pytest

import taintwise
from controlplane import manifests as m
from support.cli import taintwise as command
from support.sources import checked, write

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

KIND = {"apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster"}


def write_side(folder, tolerations=()):
    write({f"{folder}/{name}/nodes.yaml": m.node(name) for name in ("dev", "prod")})
    write({f"{folder}/web.yaml": m.deployment("web", tolerations=list(tolerations)), f"{folder}/lint/kind.yaml": KIND})


@pytest.mark.parametrize("output", ["text", "markdown"])
def test_a_change_in_several_clusters_is_shown_and_counted_once(output):
    write_side("old")
    write_side("new", [{"key": "team", "operator": "Exists"}])
    report = command("diff", "old", "new", "-o", output).out
    assert report.count("default/web") == 1
    assert "default/web in dev and prod" in report
    assert "1 of 1 workload changed" in report


def test_json_keeps_an_entry_for_each_cluster():
    write_side("old")
    write_side("new", [{"key": "team", "operator": "Exists"}])
    result = taintwise.diff(taintwise.load("old"), taintwise.load("new"))
    assert [change["cluster"] for change in result.to_dict()["changes"]] == ["dev", "prod"]
    assert result.workloads == checked("new").workloads == 1


@pytest.mark.parametrize("sides", [("old", "new"), ("HEAD:new", "new"), ("HEAD:old", "HEAD:new")])
def test_an_assumption_of_both_sides_is_shown_once(sides):
    write_side("old")
    write_side("new")
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for arguments in (("init", "-q"), ("add", "."), (*identity, "commit", "-qm", "Add both sides")):
        subprocess.run(["git", *arguments], check=True)
    assert command("diff", *sides, "-o", "json").out.count("lint/kind.yaml") == 1


def test_an_assumption_of_only_the_old_side_is_kept():
    write_side("old")
    write_side("new")
    write({"old/other/kind.yaml": KIND})
    assert "old/other/kind.yaml" in command("diff", "old", "new", "-o", "json").out


def test_an_assumption_about_workloads_of_several_clusters_is_shown_once():
    write_side("new")
    write({f"new/{name}/app.yaml": m.deployment(f"{name}-app", runtimeClassName="kata") for name in ("dev", "prod")})
    result = taintwise.diff(taintwise.load("new"), taintwise.load("new"))
    [message] = [assumption.message for assumption in result.assumptions if "kata" in assumption.message]
    assert "dev-app" in message
    assert "prod-app" in message
