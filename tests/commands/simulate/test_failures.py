import pytest

from commands.simulate.clusters import ALL, assumes, fates, inventory, moments, nodes, outcomes, running
from controlplane import manifests as m
from support.objects import policy
from taintwise.commands.simulate.command import simulate
from taintwise.commands.simulate.result import PERMANENTLY

BOOTS = m.toleration(m.NOT_READY, effect="NoSchedule")


@pytest.mark.parametrize(
    ("event", "workload", "outcome", "evicted_after", "down_for"),
    [
        ("fail", m.deployment("app"), "moves", 300, 350),
        ("fail", m.deployment("app", tolerations=[m.toleration(m.UNREACHABLE, seconds=20)]), "moves", 20, 70),
        ("fail", m.deployment("app", tolerations=[ALL]), "stuck", None, PERMANENTLY),
        ("fail", m.deployment("app", tolerations=[ALL], annotations={"taintwise.dev/role": "agent"}), "stays", None, 0),
        ("fail", m.statefulset("app"), "stuck", 300, PERMANENTLY),
        ("fail", m.daemonset("app"), "stays", None, 0),
        ("not-ready", m.statefulset("app"), "moves", 300, 330),
        ("not-ready", m.deployment("app", tolerations=[BOOTS]), "loops", 300, PERMANENTLY),
        ("reboot", m.deployment("app"), "stays", None, 120),
    ],
)
def test_a_pod_on_a_failed_node(event, workload, outcome, evicted_after, down_for):
    (fate,) = simulate(inventory(nodes(2), running(workload, "n1")), event, "n1").pods
    assert (fate.outcome, fate.evicted_after, fate.down_for) == (outcome, evicted_after, down_for)


@pytest.mark.parametrize(
    ("down", "size", "landings"),
    [
        (2, 3, [50, 60]),
        (3, 6, [50, 60, 70]),
        (3, 5, []),
        (3, 3, [50, 60, 70]),
        (28, 50, []),
        (29, 51, range(50, 2900, 100)),
    ],
)
def test_the_zone_decides_when_no_execute_lands(down, size, landings):
    cluster = inventory(nodes(size, zone="a"), m.node("other", zone="b"), running(m.deployment("web"), "n1"))
    simulation = simulate(cluster, "fail", *(f"n{number + 1}" for number in range(down)))
    assert moments(simulation, "Kubernetes adds the NoExecute taint") == list(landings)
    assert outcomes(simulation) == {"web-0": "moves" if landings else "stuck"}


def test_nodes_that_are_down_already_count_towards_the_zone_rule():
    dead = [m.node(name, ready="Unknown", taints=[m.taint(m.UNREACHABLE)]) for name in "ab"]
    (fate,) = simulate(inventory(nodes(3), dead, running(m.deployment("web"), "n1")), "fail", "n1").pods
    assert fate.outcome == "stuck"
    assert "3 of the 5 nodes" in fate.reason


def test_the_only_node_never_gets_no_execute():
    assert outcomes(simulate(inventory(nodes(1), running(m.deployment("web"), "n1")), "fail", "n1")) == {
        "web-0": "stuck"
    }


def test_the_policy_gives_the_grace_period():
    cluster = inventory(nodes(2), policy(cluster={"nodeMonitorGracePeriod": "40s"}))
    assert moments(simulate(cluster, "fail", "n1"), "Kubernetes adds the NoExecute taint") == [40]


def test_a_dead_zone_still_counts_for_a_spread():
    selector = {"matchLabels": {"app": "web"}}
    spread = [{"maxSkew": 1, "topologyKey": m.ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}]
    web = running(m.deployment("web", topologySpreadConstraints=spread), "a", "b")
    simulation = simulate(inventory(m.node("a", zone="a"), m.node("b", zone="b"), web), "fail", zone="a")
    assert outcomes(simulation) == {"web-0": "pending"}
    assert "topology spread" in simulation.pods[0].reason


def test_a_running_timer_is_kept_and_its_start_is_assumed():
    web = m.deployment("web", tolerations=[m.toleration("k", seconds=60), m.toleration("j", seconds=5)])
    cluster = inventory(m.node("n1", taints=[m.taint("k", effect="NoExecute")]), running(web, "n1"))
    simulation = simulate(cluster, "taint", "n1", taints=["j:NoExecute"])
    assert fates(simulation)["web-0"].evicted_after == 60
    assert assumes(simulation, "already started a pod's eviction timer")
    assert outcomes(simulate(cluster, "untaint", "n1", taints=["k"])) == {"web-0": "stays"}


def test_a_static_pod_outlives_any_taint():
    static = m.pod("etcd", node="n1", annotations={"kubernetes.io/config.mirror": "x"}, status=m.running())
    assert outcomes(simulate(inventory(nodes(2), static), "taint", "n1", taints=["k:NoExecute"])) == {"etcd": "stays"}


def test_out_of_service_frees_a_stateful_pod_that_is_terminating():
    db = running(m.statefulset("db"), "dead")
    db[1]["metadata"]["deletionTimestamp"] = m.timestamp()
    cluster = inventory(nodes(1), m.node("dead", ready="Unknown", taints=[m.taint(m.UNREACHABLE)]), db)
    assert outcomes(simulate(cluster, "drain", "dead")) == {"db-0": "stuck"}
    out_of_service = ["node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"]
    assert outcomes(simulate(cluster, "taint", "dead", taints=out_of_service)) == {"db-0": "moves"}


def test_untaint_gives_the_room_to_as_many_pending_pods_as_fit():
    cluster = inventory(m.node("n1", taints=[m.taint("k")]), running(m.deployment("web", cpu=3), None, None))
    assert outcomes(simulate(cluster, "untaint", "n1", taints=["k:NoSchedule"])) == {"web-0": "moves"}
