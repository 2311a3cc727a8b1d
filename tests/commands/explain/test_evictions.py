"""What would evict a running pod, and what a node's taints hold back."""

import pytest

from commands.explain.support import ask, stored
from controlplane import manifests as m
from support.objects import policy


def evictions(folder, *others, taints=None, **spec):
    pod = stored("web", node="a", labels={"app": "web"}, **spec)
    return {each.trigger: each for each in ask(folder, "pod/web", m.node("a", taints=taints), pod, *others).evictions}


@pytest.mark.parametrize(
    ("tolerations", "not_ready", "silent", "other"),
    [
        ([], 300, 300, 0),
        ([m.toleration(m.UNREACHABLE, seconds=20)], 300, 20, 0),
        ([m.toleration(), m.toleration(m.UNREACHABLE, seconds=20)], None, None, None),
        ([m.toleration(seconds=7)], 7, 7, 7),
    ],
)
def test_the_first_matching_toleration_gives_the_time(tmp_path, tolerations, not_ready, silent, other):
    found = evictions(tmp_path, tolerations=tolerations)
    triggers = ("its node becomes NotReady", "its node becomes unreachable", "any other NoExecute taint")
    assert [found[each].after for each in triggers] == [not_ready, silent, other]


def test_a_timer_that_is_running_comes_first(tmp_path):
    found = evictions(tmp_path, taints=[m.taint("k", effect="NoExecute")], tolerations=[m.toleration("k", seconds=90)])
    assert next((trigger, each.after) for trigger, each in found.items()) == ("its node has the taint k:NoExecute", 90)


def test_a_late_no_schedule_taint_evicts_only_under_the_policy(tmp_path):
    trigger, late = "its node has the taint late:NoSchedule", [m.taint("late")]
    assert trigger not in evictions(tmp_path, taints=late)
    assert "taintwise run" in evictions(tmp_path, policy(evict={"taints": ["*"]}), taints=late)[trigger].detail


def test_a_drain_waits_for_one_budget_and_is_refused_by_two(tmp_path):
    one, two = m.pdb("web", minAvailable=1), m.pdb("all", labels={}, maxUnavailable=1)
    assert "PodDisruptionBudget web allows" in evictions(tmp_path, one)["a drain"].detail
    assert evictions(tmp_path, one, two)["a drain"].after is None


def test_a_node_tells_what_each_taint_is_and_holds_back(tmp_path):
    taints = [
        m.taint("node.cilium.io/agent-not-ready"),
        m.taint("k", effect="NoExecute"),
        m.taint("soft", effect="PreferNoSchedule"),
    ]
    objects = [
        m.node("a", taints=taints, unschedulable=True),
        m.deployment("web"),
        m.deployment("elsewhere", nodeSelector={"disk": "ssd"}),
        m.daemonset("agent", tolerations=[m.toleration("k")]),
        stored("waiting", tolerations=[m.toleration("k")]),
        stored("old", node="a", tolerations=[m.toleration("k", seconds=60)]),
    ]
    startup, evicting, soft, cordon = ask(tmp_path, "no/a", *objects).taints
    assert (startup.kind, startup.removed_by) == ("startup", "cilium-operator, once the agent is ready")
    assert [ref.name for ref in startup.workloads] == ["agent", "web"]
    assert (startup.pending_pods, startup.staying) == (("default/waiting",), ("default/old",))
    assert (evicting.pending_pods, evicting.evicted) == ((), (("default/old", 60),))
    assert (soft.workloads, soft.pending_pods, soft.staying) == ((), (), ())
    assert (cordon.kind, [ref.name for ref in cordon.workloads]) == ("cordon", ["web"])
