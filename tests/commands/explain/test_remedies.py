import pytest

from commands.explain.support import ask, stored
from controlplane import manifests as m
from support.objects import policy

GPU = m.taint("gpu", "true")
CILIUM = m.taint("node.cilium.io/agent-not-ready")
GATE = {"name": "cni", "daemonSets": ["kube-system/cni"], "taint": m.taint("example.com/cni")}


@pytest.mark.parametrize(
    ("node", "spec", "advice"),
    [
        ({"unschedulable": True, "taints": [m.taint(m.UNSCHEDULABLE)]}, {}, "kubectl uncordon"),
        ({"taints": [CILIUM]}, {}, "cilium-operator"),
        ({"taints": [GATE["taint"]]}, {}, "once kube-system/cni is ready"),
        ({"taints": [m.taint(m.NOT_READY)]}, {}, "repair the node"),
        ({"taints": [m.taint("karpenter.sh/disrupted")]}, {}, "wait for other nodes"),
        ({"taints": [m.taint("gpu", effect="NoExecute")]}, {"node": "a"}, "Remove nodeName"),
        ({}, {"node": "gone"}, "Remove nodeName"),
        ({"taints": [m.taint("secret")]}, {}, "restrict"),
        ({"cpu": 1}, {"cpu": 2}, "request less cpu"),
    ],
)
def test_a_toleration_is_not_advised_where_it_is_the_wrong_remedy(tmp_path, node, spec, advice):
    rules = policy(gates=[GATE], restrict=[{"taint": {"key": "secret"}}])
    (remedy,) = ask(tmp_path, "deploy/web", m.node("a", **node), m.deployment("web", **spec), rules).remedies
    assert advice in remedy
    assert "{key" not in remedy


def test_what_removes_a_startup_taint_is_told_to_tolerate_it(tmp_path):
    objects = (m.node("a", taints=[GATE["taint"]]), m.daemonset("cni", "kube-system"), policy(gates=[GATE]))
    (remedy,) = ask(tmp_path, "ds/cni", *objects).remedies
    assert "add the toleration {key: example.com/cni" in remedy


def test_a_spread_that_counts_tainted_nodes_gets_a_policy(tmp_path):
    spread = {
        "topologyKey": m.HOSTNAME,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }
    web = m.deployment("web", replicas=2, topologySpreadConstraints=[spread])
    first = stored("web-0", node="a", labels={"app": "web"})
    (remedy,) = ask(tmp_path, "deploy/web", m.node("a"), m.node("b", taints=[GPU]), web, first).remedies
    assert "nodeTaintsPolicy: Honor" in remedy
    assert (
        "only 1 of the 2 replicas" in ask(tmp_path, "deploy/web", m.node("a"), m.node("b", taints=[GPU]), web).notes[0]
    )


def test_remedies_come_least_invasive_first_and_each_clears_a_whole_group(tmp_path):
    nodes = [
        m.node("control", taints=[m.taint("node-role.kubernetes.io/control-plane")]),
        m.node("batch", taints=[m.taint("batch")], cpu=1),
        m.node("cordoned", unschedulable=True),
        m.node("gpu", taints=[GPU]),
        m.node("worse", taints=[GPU], cpu=1),
    ]
    web = m.deployment("web", cpu=2, tolerations=[m.toleration("gpu", "yes")])
    remedies = ask(tmp_path, "deploy/web", *nodes, web).remedies
    assert [each.split(":")[0] for each in remedies] == [
        f"For node {n}" for n in ("gpu", "cordoned", "batch", "control")
    ]
    assert 'to {key: gpu, operator: Equal, value: "true"}' in remedies[0]
    assert "add the toleration" in remedies[2]
    assert "request less cpu" in remedies[2]


def test_an_entry_that_serves_another_pool_is_not_changed(tmp_path):
    nodes = [m.node("a", taints=[m.taint("team", "a")], cpu=1), m.node("b", taints=[m.taint("team", "b")])]
    remedies = ask(
        tmp_path, "deploy/web", *nodes, m.deployment("web", cpu=2, tolerations=[m.toleration("team", "a")])
    ).remedies
    assert "request less cpu" in remedies[0]
    assert "add the toleration" in remedies[1]
