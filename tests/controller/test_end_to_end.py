"""Whole stories, with the real scheduler and controller manager."""

import time

from controlplane import manifests as m
from controlplane import stays, wait_until
from support.controller import (
    BROKEN,
    GATE,
    NO_LIMITS,
    RETIRING,
    add_taint,
    agent,
    events,
    gate,
    has,
    places,
    problem,
    record,
    tainted,
)
from support.objects import policy

AGENT = {"app": "agent"}


def test_a_gate_keeps_pods_off_a_new_node_until_its_agent_is_ready(cluster, controller):
    cluster.client.create_all([agent(), m.deployment("web")])
    cluster.kubelet.hold(labels=AGENT)
    running = controller(cluster, policy(gates=[gate(stableFor="1s", stuckAfter="1s")])).started()
    cluster.add_nodes(m.node("registered", taints=[m.taint(GATE)]), m.node("bare", unschedulable=True))

    wait_until(lambda: tainted(cluster, GATE) == {"registered", "bare"})
    wait_until(lambda: len(events(cluster, "GateStuck")) >= 2)
    assert running.metric("taintwise_alarms", reason="GateStuck") == 2
    assert running.metric("taintwise_gate_shut_nodes", gate="net") == 2
    assert places(cluster, "web", ready=False) == [""]

    cluster.kubelet.release()
    wait_until(lambda: places(cluster, "web") == ["registered"] and not tainted(cluster, GATE))
    assert running.metric("taintwise_alarms") == 0


def test_a_preempted_node_is_gated_again_although_its_old_status_says_ready(cluster, controller):
    cluster.client.create(agent())
    cluster.add_nodes("a")
    cluster.client.create(m.deployment("web"))
    wait_until(lambda: places(cluster, "web") == places(cluster, "agent") == ["a"])
    cluster.add_nodes("b")
    wait_until(lambda: places(cluster, "agent") == ["a", "b"])
    controller(cluster, policy(gates=[gate("NoExecute")])).started()
    wait_until(lambda: record(cluster, "a").get("gates", {}).get("net", {}).get("served"))

    cluster.kubelet.reboot("a")
    wait_until(lambda: places(cluster, "web") == ["b"])
    assert places(cluster, "agent") == ["a", "b"]
    assert has(cluster, "a", GATE) == ["NoExecute"]

    cluster.kubelet.restart_containers("a")
    wait_until(lambda: not has(cluster, "a", GATE))


def test_a_recreated_node_waits_for_containers_that_started_since(cluster, controller):
    cluster.client.create(agent())
    cluster.add_nodes("a")
    wait_until(lambda: places(cluster, "agent") == ["a"])
    started = time.time()
    controller(cluster, policy(gates=[gate()])).started()
    wait_until(lambda: time.time() > started + 1)  # the API's times are whole seconds
    cluster.controller_manager.stop()  # or it would delete the pod of the missing node first
    cluster.client.delete("Node", "a")
    cluster.client.create(m.node("a"))

    wait_until(lambda: has(cluster, "a", GATE))
    stays(lambda: has(cluster, "a", GATE), 1)
    cluster.kubelet.restart_containers("a")
    wait_until(lambda: not has(cluster, "a", GATE))


def test_neither_a_rollout_nor_a_blip_empties_a_node_or_leaves_it_shut(cluster, controller):
    cluster.client.create_all([agent(), m.deployment("web")])
    cluster.add_nodes("a")
    wait_until(lambda: places(cluster, "web") == places(cluster, "agent") == ["a"])
    running = controller(cluster, policy(gates=[gate("NoExecute", mode="continuous")])).started()
    wait_until(lambda: record(cluster, "a"))

    cluster.kubelet.hold(labels=AGENT)
    cluster.client.patch("DaemonSet", "agent", {"spec": {"template": {"metadata": {"annotations": {"v": "2"}}}}})
    wait_until(lambda: has(cluster, "a", GATE) == ["NoSchedule"])
    cluster.kubelet.release()
    wait_until(lambda: not has(cluster, "a", GATE))

    cluster.kubelet.set_ready("a", False)
    wait_until(lambda: has(cluster, "a", GATE) == ["NoSchedule"])
    cluster.kubelet.set_ready("a", True)
    wait_until(lambda: not has(cluster, "a", GATE))
    assert {action["taint"] for action in running.actions("taint")} == {f"{GATE}:NoSchedule"}


def test_an_agent_that_fails_on_all_of_50_nodes_empties_at_most_5(cluster, controller):
    names = [f"n{number}" for number in range(50)]
    cluster.client.create(agent())
    cluster.add_nodes(*names)
    cluster.client.create_all([m.pod(f"web-{name}", node=name, labels={"app": "web"}) for name in names])
    wait_until(lambda: len(places(cluster, "agent")) == len(places(cluster, "web")) == 50)
    running = controller(cluster, policy(gates=[gate("NoExecute", mode="continuous", evictAfter="0s")])).started()
    wait_until(lambda: all(record(cluster, name) for name in names))

    cluster.kubelet.hold(labels=AGENT)
    wait_until(lambda: len(tainted(cluster, GATE)) == 50 and len(places(cluster, "web")) == 45)
    emptied = tainted(cluster, GATE, "NoExecute")
    assert len(emptied) == 5

    running.restart()
    wait_until(lambda: running.metric("taintwise_alarms", reason="LimitReached") == 45)
    assert tainted(cluster, GATE, "NoExecute") == emptied

    cluster.kubelet.release()
    wait_until(lambda: not tainted(cluster, GATE))
    assert len(places(cluster, "web")) == 45


def test_a_condition_drains_a_node_through_a_kill_and_is_undone_when_it_clears(cluster, controller):
    cluster.add_nodes("a")
    cluster.client.create_all([agent(), m.deployment("web", replicas=3), m.pdb("web", maxUnavailable=1)])
    wait_until(lambda: places(cluster, "web") == ["a"] * 3)
    cluster.add_nodes("b")
    slow = cluster.kubelet.hold(labels={"app": "web"}, node="b")
    running = controller(cluster, policy(problems=[problem(cordon=True, drain=True)])).started()

    cluster.kubelet.set_condition("a", "KernelDeadlock", True)
    wait_until(lambda: places(cluster, "web", ready=False) == ["a", "a", "b"])
    running.wait_for_skip("disruption budget")
    assert has(cluster, "a", BROKEN)
    assert cluster.client.get("Node", "a")["spec"]["unschedulable"]

    running.restart()
    cluster.kubelet.release(slow)
    wait_until(lambda: record(cluster, "a")["problems"]["kernel"]["drain"] == "drained")
    wait_until(lambda: places(cluster, "web") == ["b"] * 3)
    assert places(cluster, "agent") == ["a", "b"]

    cluster.kubelet.set_condition("a", "KernelDeadlock", False)
    wait_until(lambda: not cluster.client.get("Node", "a")["spec"].get("taints"))
    assert not cluster.client.get("Node", "a")["spec"].get("unschedulable")


def test_a_late_taint_moves_pods_one_ready_replacement_at_a_time(cluster, controller):
    cluster.add_nodes("a")
    tolerant = m.deployment("stays", tolerations=[m.toleration(RETIRING)])
    cluster.client.create_all([m.deployment("web", replicas=3), tolerant])
    wait_until(lambda: places(cluster, "web") == ["a"] * 3 and places(cluster, "stays"))
    cluster.add_nodes("b")
    cluster.kubelet.hold(node="b")
    running = controller(cluster, policy(evict={"taints": ["*"]})).started()

    add_taint(cluster, "a", m.taint(RETIRING))
    wait_until(lambda: places(cluster, "web", ready=False) == ["a", "a", "b"])
    running.restart()
    stays(lambda: places(cluster, "web") == ["a", "a"], 1)

    cluster.kubelet.release()
    wait_until(lambda: places(cluster, "web") == ["b"] * 3)
    assert places(cluster, "stays") == ["a"]
    wait_until(lambda: running.metric("taintwise_disrupted_nodes") == 0)
    assert "does not tolerate" in wait_until(lambda: events(cluster, "Evicted"))[0]["message"]


def test_an_owner_whose_replacement_comes_back_is_backed_off(cluster, controller):
    cluster.add_nodes("a", "b")
    cluster.client.create(m.deployment("pinned", node="a"))
    wait_until(lambda: places(cluster, "pinned") == ["a"])
    running = controller(cluster, policy(evict={"taints": ["*"], "requireFit": False}, limits=NO_LIMITS)).started()

    add_taint(cluster, "a", m.taint(RETIRING))
    running.wait_for_skip("was scheduled on tainted node a")
    stays(lambda: len(running.actions("evict")) == 1, 1)


def test_inject_rescues_a_pod_that_was_already_pending(cluster, controller):
    cluster.add_nodes(m.node("a", taints=[m.taint("workload", "apps")]))
    cluster.client.create_all([m.deployment("coredns", "kube-system"), m.deployment("web")])
    wait_until(lambda: places(cluster, "coredns", ready=False) == places(cluster, "web", ready=False) == [""])
    entry = {"match": {"namespace": "kube-system", "name": "coredns"}, "tolerations": [m.toleration("workload")]}
    running = controller(cluster, policy(inject=[entry])).started()

    wait_until(lambda: places(cluster, "coredns") == ["a"])
    assert places(cluster, "web", ready=False) == [""]
    assert len(wait_until(lambda: running.actions("tolerate"))) == 1
