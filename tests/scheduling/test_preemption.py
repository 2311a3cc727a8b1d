"""What the commands make of preemption. Which pods the scheduler picks is proven in tests/proof."""

import pytest

import taintwise
from commands.explain.support import ask, stored
from commands.simulate.clusters import assumes, fates, inventory, nodes, outcomes, running
from controlplane import manifests as m


def priority_class(name, value, **fields):
    return m.manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


FULL = [m.node("n1"), stored("batch", node="n1", cpu=3, priority=5)]


@pytest.mark.parametrize(
    ("classes", "spec", "schedulable"),
    [
        pytest.param([priority_class("a", 6)], {"priorityClassName": "a"}, True, id="a higher class"),
        pytest.param([priority_class("a", 5)], {"priorityClassName": "a"}, False, id="an equal class"),
        pytest.param([priority_class("a", 6)], {}, False, id="no class"),
        pytest.param([priority_class("a", 6, globalDefault=True)], {}, True, id="the default class"),
        pytest.param([], {"priorityClassName": "system-cluster-critical"}, True, id="a built-in class"),
        pytest.param([priority_class("a", 6, preemptionPolicy="Never")], {"priorityClassName": "a"}, False, id="Never"),
        pytest.param([], {"priorityClassName": "a"}, None, id="a class that is not in the input"),
        pytest.param([priority_class("a", 6)], {"priorityClassName": "a", "nodeName": "n1"}, False, id="nodeName"),
    ],
)
def test_a_pod_that_outranks_the_one_in_its_way_is_schedulable(tmp_path, classes, spec, schedulable):
    answer = ask(tmp_path, "deploy/web", *FULL, *classes, m.deployment("web", cpu=2, **spec))
    assert answer.schedulable is schedulable
    assert [(each.node, each.victims) for each in answer.preemptions] == [("n1", ("default/batch",))] * bool(
        schedulable
    )
    assert answer.feasible_nodes == ()


def test_preemption_does_not_get_a_pod_past_a_taint(tmp_path):
    tainted, web = m.node("n1", taints=[m.taint("gpu")]), m.deployment("web", cpu=2, priority=9)
    assert ask(tmp_path, "deploy/web", tainted, FULL[1], web).schedulable is False


def test_a_daemon_set_preempts_on_each_full_node(tmp_path):
    answer = ask(
        tmp_path, "ds/cni", *FULL, m.node("n2"), m.daemonset("cni", cpu=2, priorityClassName="system-node-critical")
    )
    assert (answer.schedulable, answer.remedies) == (True, ())
    assert "On node n1 its pod is scheduled by preempting default/batch" in answer.summary


def drained(*objects):
    web = running(m.deployment("web", cpu=3, priority=100), "n1")
    return taintwise.simulate(inventory(web, *objects), "drain", "n1")


def test_a_victim_is_named_and_followed_to_where_it_ends():
    stranded = drained(nodes(2), running(m.deployment("batch", cpu=2), "n2"))
    assert outcomes(stranded) == {"web-0": "moves", "batch-0": "pending"}
    assert "on n2 by preempting default/batch-0" in fates(stranded)["web-0"].reason
    assert "may be preempted by the replacement for default/web-0" in fates(stranded)["batch-0"].reason
    moved = drained(nodes(2), m.node("small", cpu=2), running(m.deployment("batch", cpu=2), "n2"))
    assert outcomes(moved) == {"web-0": "moves", "batch-0": "moves"}


def test_a_victim_may_preempt_in_its_turn():
    middle, low = m.deployment("middle", cpu=2, priority=50), m.pod("low", node="small", cpu=1)
    simulation = drained(nodes(2), m.node("small", cpu=2), running(middle, "n2"), low)
    assert outcomes(simulation) == {"web-0": "moves", "middle-0": "moves", "low": "lost"}


def test_the_lowest_priority_goes_unless_a_budget_protects_it():
    others = [
        running(m.deployment(name, cpu=2, priority=rank), host) for name, rank, host in [("a", 1, "n2"), ("b", 2, "n3")]
    ]
    assert set(outcomes(simulation := drained(nodes(3), *others))) == {"web-0", "a-0"}
    assert assumes(simulation, "but may preempt other pods")
    assert "preempting default/b-0" in fates(drained(nodes(3), *others, m.pdb("a", minAvailable=1)))["web-0"].reason


def test_a_placeholder_is_named_but_is_no_harm():
    simulation = drained(nodes(2), running(m.deployment("headroom", cpu=3, priority=-10), "n2"))
    assert "preempting default/headroom-0" in fates(simulation)["web-0"].reason
    assert not simulation.is_harmful


def test_a_preempted_agent_does_not_get_its_node_back():
    agent = running(m.daemonset("logs", cpu=2), "n2")
    assert outcomes(drained(nodes(2), agent))["logs-0"] == "pending"


def test_a_pod_tells_the_priority_of_a_class_that_is_not_in_the_input():
    web, pod = running(m.deployment("web", cpu=3, priorityClassName="high"), "n1")
    pod["spec"]["priority"] = 100
    loaded = inventory(nodes(2), web, pod, running(m.deployment("batch", cpu=2), "n2"))
    assert outcomes(taintwise.simulate(loaded, "drain", "n1"))["web-0"] == "moves"
