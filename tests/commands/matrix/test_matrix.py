import json

import pytest

import taintwise
from controlplane.manifests import daemonset, deployment, node, taint, toleration
from support.cli import taintwise as run
from taintwise.commands.common.terminal import Style
from taintwise.commands.matrix.command import matrix
from taintwise.commands.matrix.report import matrix_text


def cluster_config(name="shop", **more):
    groups = [
        {"name": "gpu", "labels": {"tier": "gpu"}, "taints": [taint("gpu", "true")]},
        {"name": "main"},
        {"name": "odd", "launchTemplate": {"id": "lt-1"}},
    ]
    header = {"apiVersion": "eksctl.io/v1alpha5", "kind": "ClusterConfig", "metadata": {"name": name}}
    return {**header, "managedNodeGroups": groups, **more}


TRAIN = deployment("train", "ml", tolerations=[toleration("gpu", "true")], nodeSelector={"tier": "gpu"})


@pytest.fixture
def written(tmp_path):
    def write(*objects):
        path = tmp_path / "input.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
        return path

    return write


def table(path, style=None, **options):
    return (
        matrix_text(matrix(taintwise.load(path), **options), style or Style())
        .partition("\n\nNot checked")[0]
        .splitlines()
    )


def test_each_cell_says_yes_no_and_why_or_unknown(written):
    done = run("matrix", "-f", written(cluster_config(), deployment("web"), TRAIN))
    assert done.code == 0
    assert done.out.splitlines()[:6] == [
        "WORKLOAD                                     gpu           main              odd",
        "Deployment/default/web                       no: gpu=true  yes               unknown",
        "Deployment/kube-system/coredns (eks add-on)  no: gpu=true  yes               unknown",
        "Deployment/ml/train                          yes           no: not selected  unknown",
        "",
        "Not checked:",
    ]


def test_json_has_the_taints_and_the_reasons(written):
    report = run(
        "matrix", "-f", written(cluster_config(), deployment("web"), TRAIN), "-n", "default", "-o", "json"
    ).json
    assert (report["version"], report["assumptions"][0]["kind"]) == (1, "unknown-value")
    assert report["pools"][0] == {"name": "gpu", "cluster": None, "taints": ["gpu=true:NoSchedule"], "nodes": 0}
    (row,) = report["workloads"]
    assert [(cell["pool"], cell["answer"], cell["taints"]) for cell in row["cells"]] == [
        ("gpu", "no", ["gpu=true:NoSchedule"]),
        ("main", "yes", []),
        ("odd", "unknown", []),
    ]
    assert "launch template" in row["cells"][2]["reasons"][0]


def test_nodes_are_grouped_by_pool_and_a_passing_taint_does_not_count(written):
    def member(name, *taints):
        return node(name, labels={"agentpool": "a"}, taints=list(taints))

    nodes = [member("a1", taint("node.kubernetes.io/disk-pressure")), member("a2", taint("retired")), member("a3")]
    assert table(written(*nodes, node("db", taints=[taint("db")]), deployment("web"))) == [
        "WORKLOAD                a                  db",
        "Deployment/default/web  yes: 2 of 3 nodes  no: db",
    ]


def test_fargate_runs_no_daemon_set(written):
    profiles = [{"name": "fargate", "selectors": [{"namespace": "default"}]}]
    lines = table(written(cluster_config(fargateProfiles=profiles), daemonset("agent")), namespace="default")
    assert "no: the pool runs no DaemonSets" in lines[1]


def test_columns_that_do_not_fit_the_terminal_go_below(written):
    assert table(written(cluster_config(), TRAIN), Style(width=45), namespace="ml") == [
        "WORKLOAD             gpu  main",
        "Deployment/ml/train  yes  no: not selected",
        "",
        "WORKLOAD             odd",
        "Deployment/ml/train  unknown",
    ]


def test_two_pools_of_one_name_keep_their_own_columns(written):
    lines = table(written(cluster_config("dev"), cluster_config("dev"), TRAIN))
    assert lines[0].split() == ["WORKLOAD", "gpu#1", "gpu#2", "main#1", "main#2", "odd#1", "odd#2"]


def test_each_cluster_of_a_file_has_its_own_table(written):
    path = written(cluster_config("dev"), cluster_config("prod"), TRAIN)
    lines = table(path)
    assert [line.split() for line in lines if line.startswith("WORKLOAD")] == [["WORKLOAD", "gpu", "main", "odd"]] * 2
    assert [line for line in lines if line.startswith("Cluster")] == ["Cluster dev", "Cluster prod"]
    assert table(path, cluster_name="prod")[0] == "Cluster prod"


@pytest.mark.parametrize(("objects", "lack"), [([TRAIN], "no nodes or pools"), ([node("a")], "no workloads")])
def test_an_empty_table_is_an_input_error(written, objects, lack):
    with pytest.raises(taintwise.InputError, match=lack):
        matrix(taintwise.load(written(*objects)))
