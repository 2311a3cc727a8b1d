"""`taintwise run` with no cluster."""

import json

import pytest
import yaml

from controlplane import manifests as m
from support.controller import GATE, RETIRING, agent, gate, owned_pod, problem, taintwise
from support.objects import policy


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def to_file(name, *documents):
        (tmp_path / name).write_text(yaml.safe_dump_all(documents))
        return name

    return to_file


def test_a_dry_run_on_a_dump_meets_the_limits_and_gives_each_skip_a_reason(write):
    nodes = [m.node(name, taints=[m.taint(RETIRING)]) for name in "ab"]
    pods = [owned_pod("one", "a"), owned_pod("two", "b"), m.pod("bare", node="a", status=m.running())]
    write("taintwise.yaml", policy(evict={"taints": [RETIRING]}))
    result = taintwise("run", "--once", "--dry-run", "-f", write("dump.yaml", *nodes, m.node("c"), *pods), "-o", "json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["version"]) == (0, 1)
    assert [(each["action"], each["pod"], each["reason"]) for each in report["actions"]] == [
        ("evict", "default/one", f"the pod does not tolerate {RETIRING}:NoSchedule"),
        ("skip", "default/bare", "spared (bare), because the pod has no owner to recreate it"),
        ("skip", "default/two", "maxDisruptedNodes allows 1 node at a time"),
    ]


def test_the_text_report_has_a_line_for_each_action(write):
    sick = m.node("a", taints=[m.taint(GATE)], conditions=[m.condition("KernelDeadlock", True)])
    ready = m.pod("agent-a", node="a", owner=agent(), status=m.running())
    rules = policy(gates=[gate()], problems=[problem(cordon=True)])
    assert taintwise("run", "--once", "--dry-run", "-f", write("all.yaml", sick, agent(), ready, rules)).stdout == (
        "untaint  a example.com/net:NoSchedule [gate/net, dry run]: everything that the gate waits for is ready\n"
        "taint    a example.com/broken:NoSchedule [problem/kernel, dry run]: condition KernelDeadlock is True\n"
        "cordon   a [problem/kernel, dry run]: condition KernelDeadlock is True\n"
        "3 actions: taint (1), untaint (1), cordon (1). Dry run: nothing was changed.\n"
    )


def test_a_printed_policy_reads_back_the_same(write, tmp_path):
    config = {"daemonsets": [{"name": "a", "namespace": "b"}], "nodeSelector": ["a", "b"]}
    first = taintwise("run", "--print-policy", "--policy", write("nidhogg.yaml", config))
    assert "only the last" in first.stderr
    assert yaml.safe_load(first.stdout)["gates"][0]["mode"] == "continuous"
    (tmp_path / "printed.yaml").write_text(first.stdout)
    assert taintwise("run", "--print-policy", "--policy", "printed.yaml").stdout == first.stdout


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("--once", 2, "there is no policy"),
        ("--once --dry-run -f nodes.yaml", 2, "there is no policy"),
        ("--policy p.yaml --once -f nodes.yaml", 2, "needs --once --dry-run"),
        ("--policy p.yaml --once --dry-run -f p.yaml", 2, "no Node"),
        ("--policy p.yaml --listen 8080", 2, "HOST:PORT"),
        ("--policy p.yaml --leader-elect --leader-elect-renew-deadline 20s", 2, "renew deadline <"),
        ("--policy nodes.yaml", 2, "nodes.yaml:1: this document is not a policy"),
        ("--policy p.yaml", 3, "no cluster to connect to"),
    ],
)
def test_bad_usage_gets_one_line(write, flags, code, words):
    write("nodes.yaml", m.node("a"))
    write("p.yaml", policy(problems=[problem()]))
    result = taintwise("run", *flags.split())
    assert (result.returncode, result.stderr.count("\n")) == (code, 1)
    assert words in result.stderr
