import json

import pytest

import taintwise
from commands.explain.support import ask, stored, write
from controlplane import manifests as m
from support.cli import taintwise as run
from taintwise.commands.common.terminal import Style
from taintwise.commands.explain.command import explain, explain_pending
from taintwise.commands.explain.report import explain_json, explain_text

OBJECTS = [
    m.node("node-a", taints=[m.taint("gpu")]),
    m.deployment("web", "shop"),
    m.deployment("web", "blog", tolerations=[m.toleration("gpu")]),
    m.deployment("api"),
    stored("api-5d8f7-x", owner=m.replicaset("api-5d8f7"), labels={"app": "api", "pod-template-hash": "5d8f7"}),
]


@pytest.mark.parametrize(
    "target", ["deploy/api", "Deployment/api", "deployments.apps/api", "deployment/default/api", "rs/api-5d8f7"]
)
def test_an_object_is_named_as_for_kubectl(tmp_path, target):
    assert str(ask(tmp_path, target, *OBJECTS).object) == "Deployment/default/api"


@pytest.mark.parametrize(
    ("target", "namespace", "hint"),
    [
        ("deploy/wbe", None, "did you mean web"),
        ("deploy/wbe", "default", "did you mean web -n shop"),
        ("deploy/web", None, "namespaces blog and shop"),
        ("deploy/api", "shop", "that name exists in namespace default"),
        ("pod/api", None, "deployment/api or api-5d8f7-x"),
        ("node/node-b", None, "did you mean node-a"),
        ("deploymnt/api", None, "did you mean deployment"),
        ("job/api2", None, "the input has no jobs"),
        ("api", None, "KIND/NAME"),
        ("pod/", None, "KIND/NAME"),
    ],
)
def test_an_unknown_object_gets_the_nearest_names(tmp_path, target, namespace, hint):
    with pytest.raises(taintwise.InputError, match=hint):
        ask(tmp_path, target, *OBJECTS, namespace=namespace)


def test_of_two_objects_with_one_name_the_worse_is_shown(tmp_path):
    answer = ask(
        tmp_path, "deploy/web", OBJECTS[0], m.deployment("web", tolerations=[m.toleration()]), m.deployment("web")
    )
    assert answer.schedulable is False
    assert "cluster.yaml:5" in answer.notes[0]


@pytest.mark.parametrize(
    ("arguments", "code", "text"),
    [
        (["deploy", "web", "-n", "blog"], 0, "schedulable Deployment blog/web"),
        (["node/node-a"], 0, "The taint blocks 1 Pending pod: default/api-5d8f7-x."),
        (["--pending"], 1, "1 pod: the pod does not tolerate gpu:NoSchedule"),
        (["--pending", "-l", "app=web"], 0, "No pod waits for a node."),
        (["deploy/wbe"], 2, "did you mean web"),
        (["deploy/api", "--cluster-name", "prod"], 2, "--cluster-name"),
        ([], 2, "KIND/NAME"),
    ],
)
def test_the_exit_code_tells_the_answer(tmp_path, arguments, code, text):
    done = run("explain", *arguments, "-f", write(tmp_path, *OBJECTS))
    assert done.code == code
    assert text in (done.err if code == 2 else done.out)


def test_json_has_the_documented_keys(tmp_path):
    report = tmp_path / "report.json"
    done = run("explain", "deploy/api", "-f", write(tmp_path, *OBJECTS), "-o", "json", "--output-file", report)
    document = json.loads(report.read_text())
    assert (done.code, done.out) == (1, "")
    expected = {
        "version": 1,
        "object": "Deployment/default/api",
        "schedulable": False,
        "feasibleNodes": [],
        "feasiblePools": [],
        "schedulerMessage": "0/1 nodes are available: 1 node(s) had untolerated taint(s).",
        "assumptions": [],
    }
    assert {key: document[key] for key in expected} == expected
    (group,) = document["groups"]
    assert (group["pool"], group["nodes"]) == ("gpu", ["node-a"])
    assert group["blockers"] == [{"filter": "TaintToleration", "detail": "does not tolerate gpu:NoSchedule"}]
    assert "{key: gpu" in document["remedies"][0]


def test_pending_pods_are_grouped_by_cause_and_bound_ones_are_counted(tmp_path):
    starting = stored("starting", node="a") | {"status": {"phase": "Pending"}}
    pods = [stored("p1", cpu=5), stored("p2", "shop", cpu=6), stored("p3", nodeSelector={"disk": "ssd"}), starting]
    pending = explain_pending(taintwise.load(write(tmp_path, m.node("a"), *pods)))
    assert [[each.object.name for each in alike] for alike in pending.by_cause()] == [["p1", "p2"], ["p3"]]
    assert (pending.starting, len(json.loads(explain_json(pending))["explanations"])) == (1, 3)


def test_a_large_cluster_fits_on_a_screen(tmp_path):
    def node(at):
        return m.node(
            f"n{at}", labels={"agentpool": f"p{at % 40}"}, taints=[m.taint("team", f"t{at % 40}")], cpu=at % 3 + 1
        )

    pods = [stored(f"w{at}", cpu=2, nodeSelector={"agentpool": f"p{at % 40}"}) for at in range(120)]
    inventory = taintwise.load(write(tmp_path, *map(node, range(5000)), m.deployment("web", cpu=2), *pods))
    web, pending = explain(inventory, "deploy/web"), explain_pending(inventory)
    for answer in (web, pending, explain(inventory, "node/n1")):
        assert explain_text(answer, Style(width=120)).count("\n") <= 45
    assert sum(len(group["nodes"]) for group in json.loads(explain_json(web))["groups"]) == 5000
    shortened = json.loads(explain_json(pending))
    assert [each["kind"] for each in shortened["assumptions"]] == ["shortened"]
    assert sum(group["nodeCount"] for group in shortened["explanations"][0]["groups"]) == 5000


def test_the_input_cannot_command_the_terminal(tmp_path):
    node = m.node("a\x1b[2J", taints=[m.taint("k\x1b[2J")])
    for target in ("deploy/web", "node/a\x1b[2J"):
        assert "\x1b" not in explain_text(ask(tmp_path, target, node, m.deployment("web")), Style())
