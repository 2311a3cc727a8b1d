import pytest

from commands.simulate.clusters import ALL, assumes, fates, inventory, moments, nodes, outcomes, pool, running
from controlplane import manifests as m
from support.objects import policy
from taintwise.commands.simulate.command import simulate, simulate_each
from taintwise.model.taints import Taint

KEY = "example.com/net"


def gate(effect="NoExecute", **fields):
    taint = {"key": KEY, "effect": effect}
    return {
        "name": "net",
        "daemonSets": ["default/net"],
        "taint": taint,
        "mode": "continuous",
        "evictAfter": "0s",
    } | fields


def agent(*tolerations):
    return m.daemonset("net", hostNetwork=True, tolerations=list(tolerations or [ALL]))


@pytest.mark.parametrize(
    ("sections", "down_for", "expected"),
    [
        ({}, "2m", "stays"),
        ({}, "6m", "moves"),
        ({"gates": [gate()]}, "2m", "moves"),
        ({"gates": [gate()]}, "20s", "starts-early"),
        ({"gates": [gate("NoSchedule")]}, "2m", "starts-early"),
        ({"gates": [gate("NoSchedule")]}, "6m", "moves"),
        ({"gates": [gate(mode="startup")]}, "2m", "starts-early"),
        ({"gates": [gate(evictAfter="2m")]}, "2m", "starts-early"),
        ({"gates": [gate(evictAfter="2m")]}, "3m", "moves"),
        ({"gates": [gate()], "paused": True}, "2m", "starts-early"),
        ({"gates": [gate(daemonSets=["default/absent"])]}, "2m", "starts-early"),
        ({"gates": [gate(dryRun=True)]}, "2m", "stays"),
        ({"gates": [gate(nodeSelector="gpu")]}, "2m", "stays"),
    ],
)
def test_old_pods_start_early_unless_no_execute_came_first(sections, down_for, expected):
    cluster = inventory(nodes(2), running(agent(), "n1"), running(m.deployment("web"), "n1"), policy(**sections))
    assert outcomes(simulate(cluster, "reboot", "n1", down_for=down_for)) == {"net-0": "stays", "web-0": expected}


def test_a_gate_that_would_evict_its_own_agent_stays_no_schedule():
    net = running(agent(m.toleration(KEY, effect="NoSchedule")), "n1")
    cluster = inventory(nodes(2), net, running(m.deployment("web"), "n1"), policy(gates=[gate()]))
    fate = fates(simulate(cluster, "reboot", "n1"))["web-0"]
    assert fate.outcome == "starts-early"
    assert "does not tolerate" in fate.reason


def test_an_agent_that_the_gate_evicts_is_recreated_when_it_opens():
    cluster = inventory(nodes(2), running(agent(), "n1"), running(m.daemonset("logs"), "n1"), policy(gates=[gate()]))
    fate = fates(simulate(cluster, "reboot", "n1"))["logs-0"]
    assert (fate.outcome, fate.evicted_after, fate.down_for) == ("stays", 0, 130)


def test_the_limits_keep_a_gate_from_emptying_every_node():
    cluster = inventory(nodes(4), agent(), running(m.deployment("web"), "n1", "n2"), policy(gates=[gate()]))
    simulation = simulate(cluster, "reboot", "n1", "n2")
    assert outcomes(simulation) == {"web-0": "moves", "web-1": "starts-early", "net-assumed": "stays"}
    assert not simulate_each(cluster, "reboot").is_harmful


def test_a_continuous_gate_moves_pods_off_a_dead_node_sooner():
    cluster = inventory(nodes(2), agent(), running(m.deployment("web"), "n1"), policy(gates=[gate(evictAfter="30s")]))
    assert fates(simulate(cluster, "fail", "n1"))["web-0"].down_for == 80


@pytest.mark.parametrize("targets", [(), ("n1",)], ids=["cold", "one node"])
def test_a_pod_that_tolerates_the_gate_starts_early_on_a_new_node(targets):
    apps = [m.deployment("web"), m.deployment("hasty", tolerations=[ALL]), m.daemonset("logs", tolerations=[ALL])]
    simulation = simulate(inventory(nodes(1), agent(), apps, policy(gates=[gate()])), "boot", *targets)
    assert outcomes(simulation) == {
        "net-new": "stays",
        "web-new": "stays",
        "hasty-new": "starts-early",
        "logs-new": "stays",
    }
    assert assumes(simulation, "when a node registers")


@pytest.mark.parametrize("daemon_sets", [[agent(m.toleration("other"))], []], ids=["intolerant", "missing"])
def test_a_pool_that_registers_a_taint_that_no_agent_lifts_never_opens(daemon_sets):
    gated = pool("a", taints=(Taint(KEY, "", "NoSchedule"),))
    cluster = inventory(gated, daemon_sets, m.deployment("web"), policy(gates=[gate("NoSchedule")]))
    assert set(outcomes(simulate(cluster, "boot", pool="a")).values()) == {"pending"}


@pytest.mark.parametrize("setting", [[], nodes(1)], ids=["no nodes", "a node"])
def test_a_bootstrap_workload_that_cannot_land_stops_a_cold_start(setting):
    operator = m.deployment("operator", annotations={"taintwise.dev/role": "bootstrap"})
    simulation = simulate(inventory(setting, operator, m.deployment("web")), "boot")
    assert outcomes(simulation) == {"operator-new": "pending", "web-new": "pending"}
    assert moments(simulation, "Deadlock")


def test_in_a_running_cluster_a_new_node_needs_only_its_agents():
    operator = m.deployment("operator", annotations={"taintwise.dev/role": "bootstrap"})
    assert not simulate(inventory(nodes(2), running(operator, "n2")), "boot", "n1").is_harmful


def test_a_cold_start_leaves_pending_what_no_node_admits():
    cluster = inventory(nodes(1, taints=[m.taint("dedicated")]), m.deployment("dns"))
    assert outcomes(simulate(cluster, "boot")) == {"dns-new": "pending"}


@pytest.mark.parametrize(
    ("sections", "more", "expected"),
    [
        ({}, [], ["stays", "stays"]),
        ({"evict": {"taints": ["retiring"]}}, [], ["moves", "stays"]),
        ({"evict": {"taints": ["*"], "requireFit": False}}, [], ["moves", "pending"]),
        ({"evict": {"taints": ["other"]}}, [], ["stays", "stays"]),
        ({"evict": {"taints": ["retiring"], "dryRun": True}}, [], ["stays", "stays"]),
        ({"evict": {"taints": ["retiring"]}, "paused": True}, [], ["stays", "stays"]),
        ({"evict": {"taints": ["retiring"]}}, [m.pdb("web", minAvailable=2)], ["blocked", "blocked"]),
    ],
)
def test_evict_moves_the_pods_that_a_no_schedule_taint_leaves(sections, more, expected):
    web, spared = running(m.deployment("web", cpu=2), "n1", "n1"), running(m.daemonset("logs"), "n1")
    cluster = inventory(nodes(1), m.node("small", cpu=2), web, spared, more, policy(**sections))
    simulation = simulate(cluster, "taint", "n1", taints=["retiring=true:NoSchedule"])
    assert list(outcomes(simulation).values()) == [*expected, "stays"]


def test_a_problem_drains_the_node_once_its_condition_has_held():
    when = [{"type": "DiskPressure", "status": "True", "for": "30s"}]
    problem = {"name": "disk", "when": when, "taint": m.taint("example.com/disk"), "cordon": True, "drain": True}
    cluster = inventory(nodes(2), running(m.deployment("web"), "n1"), policy(problems=[problem]))
    (fate,) = simulate(cluster, "pressure", "n1", resource="disk").pods
    assert (fate.outcome, fate.down_at) == ("moves", 30)
    assert outcomes(simulate(cluster, "pressure", "n1")) == {"web-0": "stays"}
