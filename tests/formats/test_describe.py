import re
import subprocess

import pytest
from msgspec.structs import replace

import taintwise
from controlplane import manifests as m
from controlplane import tool
from support.cli import taintwise as command
from support.source_samples import DESCRIBED
from support.sources import assumed, checked, dump, found, pointed_at, stuck, unread, write

EXPECTED = [("unschedulable", "Deployment/shop/web"), ("never-fails-over", "Deployment/shop/web")]


def test_the_real_kubectls_description_gives_the_same_model_as_its_json(api_server):
    taints = [m.taint("gpu", "true"), m.taint("old", effect="NoExecute"), m.taint("soft", "a", "PreferNoSchedule")]
    api_server.client.create(m.node("a", taints=taints, unschedulable=True, allocatable={"example.com/gpu": "2"}))
    api_server.client.create(m.node("b", ready=False, labels={"empty": ""}, annotations={"long": "Name: x\nRoles: y"}))
    tolerations = [
        m.toleration("gpu", "true", "NoSchedule"),
        m.toleration("old", seconds=-1),
        m.toleration(effect="NoSchedule"),
    ]
    container = {
        "name": "app",
        "image": "app",
        "command": ["sh", "-c", "echo 'Tolerations: none'\nexit"],
        "ports": [{"containerPort": 80, "hostPort": 8080, "name": "web"}, {"containerPort": 53, "protocol": "UDP"}],
        "resources": {"limits": {"example.com/gpu": "1", "cpu": "1500m"}},
    }
    starter = {"name": "start", "image": "app", "resources": {"requests": {"memory": "1Gi"}}}
    volumes = [{"name": "a", "emptyDir": {}}, {"name": "b", "persistentVolumeClaim": {"claimName": "data"}}]
    pods = [
        m.pod("rich", tolerations=tolerations, containers=[container], initContainers=[starter], volumes=volumes),
        m.pod("all", node="a", tolerations=[m.toleration()], status=m.running(), owner=m.daemonset("agent")),
        m.pod("picky", nodeSelector={"a": "b", "c": ""}, tolerations=[m.toleration("k", operator="Equal")]),
        m.pod("job-x", owner=m.job("job"), priorityClassName="system-node-critical", labels={"a/b": "c"}),
    ]
    api_server.client.create_all(pods)

    def kubectl(*arguments):
        return subprocess.check_output([tool("kubectl"), "--kubeconfig", api_server.kubeconfig(), *arguments])

    write({"pasted.txt": b"$ kubectl describe nodes,pods\n" + kubectl("describe", "nodes,pods")})
    write({"dump.json": kubectl("get", "nodes,pods", "-o", "json")})
    assert facts("pasted.txt") == facts("dump.json")
    assert found(checked("pasted.txt")) == found(checked("dump.json")) != []


def facts(file):
    cluster = taintwise.load(file).single()
    nodes = [(n.name, n.labels, set(n.taints), n.unschedulable, n.allocatable, n.is_ready) for n in cluster.nodes]
    pods = {}
    for pod in cluster.pods:
        shape = pod.template.shape
        tolerations = {replace(each, operator=each.operator or "Equal") for each in shape.tolerations}
        rest = pod.template.with_shape(tolerations=(), priority=None)
        pods[pod.key] = (rest, tolerations, pod.node, pod.owner, pod.phase)
    return nodes, pods


@pytest.mark.parametrize(
    "paste",
    [
        pytest.param(lambda text: text, id="as printed"),
        pytest.param(lambda text: text.replace("\n", "\r\n").encode("utf-16"), id="from PowerShell"),
        pytest.param(lambda text: "It is stuck:\n```\n" + text + "```\nAny ideas?\n", id="in prose and a fence"),
        pytest.param(lambda text: "Output:\n" + re.sub("(?m)^", "    ", text), id="indented"),
        pytest.param(lambda text: re.sub("(?m)^", "> ", text), id="quoted"),
        pytest.param(lambda text: text.replace("\n", "\n\n"), id="double-spaced"),
        pytest.param(lambda text: re.sub("(?m)^ ", "", re.sub(" +", " ", text)), id="with its spaces collapsed"),
        pytest.param(lambda text: re.sub("   +", "\t", text), id="with tabs"),
        pytest.param(lambda text: text.replace("$ ", "\x1b[32mme@box:~\x1b[0m$ "), id="with a coloured prompt"),
        pytest.param(lambda text: text.replace("Events:          <none>\n", "me@box:~$ exit"), id="cut at the events"),
    ],
)
def test_a_paste_gives_the_same_findings_however_it_travelled(paste):
    write({"report": paste(DESCRIBED)})
    assert found(checked("report")) == EXPECTED


def test_a_finding_points_at_the_tolerations_own_line_and_says_what_is_not_shown():
    write({"bug.txt": DESCRIBED, "notes.txt": "nothing to see"})
    result = checked(".")
    assert pointed_at(result.findings[1]) == ("bug.txt", ":NoExecute op=Exists")
    assert "affinity" in assumed(result, "not-shown")
    assert result.passed_over == 0


def test_it_is_read_from_standard_input():
    assert command("check", "-", "-o", "json", stdin=DESCRIBED).json["findings"][0]["file"] == "<stdin>"


def test_kubectls_sorting_does_not_make_an_entry_seem_shadowed():
    timed = "".join(
        f"    node.kubernetes.io/{key}:NoExecute op=Exists for 60s\n" for key in ("not-ready", "unreachable")
    )
    write({"bug.txt": DESCRIBED.replace("Events:          <none>", timed)})
    assert found(checked("bug.txt")) == EXPECTED[:1]


@pytest.mark.parametrize(
    "paste",
    [
        DESCRIBED.partition("Tolerations")[0],
        DESCRIBED.replace("Taints", "..."),
        DESCRIBED.replace(":NoExecute op=Exists", "..."),
        DESCRIBED.replace("team=a:NoSchedule", "<redacted>"),
    ],
)
def test_a_paste_that_is_cut_short_is_not_read_as_having_nothing(paste):
    write({"bug.txt": paste})
    assert taintwise.explain(taintwise.load("bug.txt"), "deployment/web").schedulable is None
    assert EXPECTED[0] not in found(checked("bug.txt"))


def test_an_entry_that_kubectl_would_not_print_is_unread_and_leaves_the_list_unknown():
    write({"bug.txt": DESCRIBED.replace("team=a:NoSchedule", "team is a")})
    assert "does not understand a line under Taints" in checked("bug.txt").unread[0].cause
    assert taintwise.explain(taintwise.load("bug.txt"), "deployment/web").schedulable is None


def test_other_kinds_are_said_to_be_left_out():
    write({"bug.txt": DESCRIBED + "Name:  api\nNamespace:  shop\nSelector:  app=api\n"})
    assert "api is left out" in unread(checked("bug.txt"))


def test_a_manifest_that_quotes_a_description_is_still_a_manifest():
    quoting = "---\napiVersion: v1\nkind: ConfigMap\ndata:\n  a: |\n" + re.sub("(?m)^", "    ", DESCRIBED)
    write({"web.yaml": dump(stuck()) + quoting})
    assert found(checked("web.yaml")) == [("never-fails-over", "Deployment/default/web")]
