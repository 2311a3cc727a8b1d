import pytest

from commands.simulate.clusters import ALL, POOL, assumes, fates, inventory, moments, nodes, outcomes, pool, running
from controlplane import manifests as m
from taintwise.commands.simulate.command import simulate, simulate_each
from taintwise.commands.simulate.events import EventKind
from taintwise.commands.simulate.workloads import WorkloadOutcomes
from taintwise.model.pools import Autoscaler
from taintwise.model.taints import Taint
from taintwise.state.cluster import ClusterState


def tally(simulation):
    return sorted(outcomes(simulation).values())


@pytest.mark.parametrize(
    ("budget", "expected"),
    [
        ({"minAvailable": 3}, "blocked"),
        ({"minAvailable": 2}, "moves"),
        ({"minAvailable": "67%"}, "blocked"),
        ({"maxUnavailable": 0}, "blocked"),
        ({"maxUnavailable": "1%"}, "moves"),
    ],
)
def test_a_budget_lets_pods_go_one_by_one_or_never(budget, expected):
    cluster = inventory(nodes(2), running(m.deployment("web"), "n1", "n1", "n1"), m.pdb("web", **budget))
    assert tally(simulate(cluster, "drain", "n1")) == [expected] * 3


def test_a_replacement_that_is_pending_gives_no_budget_back():
    web = running(m.deployment("web", cpu=2), "n1", "n1")
    cluster = inventory(nodes(1), m.node("small", cpu=1), web, m.pdb("web", maxUnavailable=1))
    assert tally(simulate(cluster, "drain", "n1")) == ["blocked", "pending"]


def test_displaced_pods_use_up_the_room_and_unknown_growth_is_an_assumption():
    cluster = inventory(nodes(1), m.node("small", cpu=2), running(m.deployment("web", cpu=1), "n1", "n1", "n1"))
    simulation = simulate(cluster, "drain", "n1")
    assert tally(simulation) == ["moves", "moves", "pending"]
    assert assumes(simulation, "is assumed not to add nodes")


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        (pool("a", max_size=4), ["needs-new-node", "needs-new-node"]),
        (pool("a", max_size=3), ["needs-new-node", "pending"]),
        (pool("a", max_size=2), ["pending", "pending"]),
        (pool("a", grows=False), ["pending", "pending"]),
        (pool("a", autoscaler=Autoscaler.KARPENTER), ["unknown", "unknown"]),  # its instance types are not known
        (pool("b", min_size=0), ["unknown", "unknown"]),  # nothing shows how large its nodes are
        (pool("b", min_size=0, taints=(Taint("gpu", "", "NoSchedule"),)), ["pending", "pending"]),
    ],
)
def test_a_pool_grows_as_far_as_it_may(declared, expected):
    cluster = inventory(nodes(2, labels={POOL: "a"}), running(m.deployment("web", cpu=3), "n1", "n2"), declared)
    assert tally(simulate(cluster, "drain", pool="a")) == expected


def test_a_new_node_has_its_agents_on_it_already():
    agent, web = running(m.daemonset("agent", cpu=2), "n1"), m.deployment("web", cpu=3)
    cluster = inventory(nodes(1, labels={POOL: "a"}), agent, running(web, "n1"), pool("a"))
    assert outcomes(simulate(cluster, "drain", "n1"))["web-0"] == "pending"


@pytest.mark.parametrize("autoscaler", [Autoscaler.CLUSTER_AUTOSCALER, Autoscaler.KARPENTER])
def test_no_pool_grows_in_a_zone_that_has_failed(autoscaler):
    hosts = [m.node(zone, zone=zone, labels={POOL: "p"}) for zone in "ab"]
    web = running(m.deployment("web", nodeSelector={m.ZONE: "a"}), "a")
    cluster = inventory(hosts, web, pool("p", zones="ab", autoscaler=autoscaler))
    assert tally(simulate(cluster, "fail", "a")) == ["needs-new-node"]
    assert tally(simulate(cluster, "fail", zone="a")) == ["pending"]


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ({"min_size": 2, "grows": False}, "moves"),
        ({"min_size": 1, "max_size": 3}, "needs-new-node"),
        ({"min_size": 1, "max_size": 1}, "pending"),
    ],
)
def test_a_pool_with_no_nodes_is_a_target(sizes, expected):
    elsewhere = m.deployment("elsewhere", nodeSelector={POOL: "b"})
    simulation = simulate(inventory(m.deployment("web"), elsewhere, pool("a", **sizes)), "drain", pool="a")
    assert outcomes(simulation) == {"web-assumed": expected}
    assert assumes(simulation, "has no nodes in the input")


def test_a_workload_with_no_pods_has_one_on_the_target_if_it_may_run_there():
    cluster = inventory(
        nodes(2),
        m.deployment("web", tolerations=[ALL]),
        m.statefulset("web"),
        m.deployment("off", replicas=0),
        m.deployment("picky", nodeSelector={m.HOSTNAME: "n2"}),
    )
    assert outcomes(simulate(cluster, "drain", "n1")) == {"web-assumed": "may-return", "web-assumed-2": "moves"}


def full_pool():
    return inventory(nodes(3), running(m.deployment("web", cpu=3), "n1", "n2", "n3"))


def test_a_full_pool_needs_a_surge_to_be_upgraded():
    in_place = simulate(full_pool(), "drain", "n1", "n2", "n3", max_unavailable=1, down_for="5m")
    assert {(fate.outcome, fate.down_for) for fate in in_place.pods} == {("pending", 300)}
    assert tally(simulate(full_pool(), "drain", "n1", "n2", "n3", surge=1)) == ["moves"] * 3


@pytest.mark.parametrize(("most", "expected"), [(1, [0, 120, 240]), ("67%", [0, 120]), ("1%", [0, 120, 240]), (9, [0])])
def test_an_upgrade_takes_so_many_nodes_at_a_time(most, expected):
    simulation = simulate(full_pool(), "drain", selector="kubernetes.io/os", max_unavailable=most)
    assert moments(simulation, "Cordoned") == expected


def test_a_blocked_node_stalls_the_upgrade():
    guarded = [*running(m.deployment("db"), "n1"), m.pdb("db", minAvailable=1)]
    cluster = inventory(nodes(2), guarded, running(m.deployment("web"), "n2"))
    simulation = simulate(cluster, "drain", "n1", "n2", max_unavailable=1)
    assert outcomes(simulation) == {"db-0": "blocked", "web-0": "stays"}
    assert "upgrade gets stuck" in fates(simulation)["web-0"].reason


def test_a_pod_that_is_tied_to_its_node_does_not_survive_a_surge():
    cluster = inventory(nodes(2), running(m.statefulset("db", nodeSelector={m.HOSTNAME: "n1"}), "n1"))
    (fate,) = simulate(cluster, "drain", "n1", "n2", surge=1).pods
    assert (fate.outcome, fate.down_for) == ("pending", float("inf"))


def test_each_ranks_the_nodes_and_agrees_with_simulating_them_one_by_one():
    cluster = inventory(
        nodes(3),
        running(m.deployment("clingy", tolerations=[ALL]), "n2", "n2", "n3"),
        running(m.deployment("web", cpu=2), "n1", "n2", "n3"),
        m.pdb("web", maxUnavailable=1),
    )
    ranking = simulate_each(cluster, "drain")
    assert [(harm.node, len(harm.harmed)) for harm in ranking.nodes] == [("n2", 2), ("n3", 1), ("n1", 0)]
    for harm in ranking.nodes:
        assert list(harm.harmed) == [it for it in simulate(cluster, "drain", harm.node).pods if it.outcome.is_harmful]


@pytest.mark.parametrize("setting", [[], nodes(2), [pool("a", min_size=2)]], ids=["no nodes", "nodes", "a pool"])
@pytest.mark.parametrize(
    ("tolerations", "expected"),
    [([], ["moves", "moves", "moves", "stays"]), ([ALL], ["may-return", "stuck", "stuck", "stays"])],
)
def test_one_workload_has_an_outcome_whatever_is_known_of_the_nodes(setting, tolerations, expected):
    cluster = inventory(m.deployment("web", tolerations=tolerations), *setting).single()
    asked, kinds = WorkloadOutcomes(ClusterState(cluster)), map(EventKind, ("drain", "fail", "not-ready", "boot"))
    web = next(each for each in cluster.workloads if each.ref.name == "web")
    assert [asked.outcome(web, kind).outcome for kind in kinds] == expected


@pytest.mark.parametrize(
    ("hosts", "budgets", "is_down"),
    [(["n1", "n2"], [], True), (["n1", "n3"], [], False), (["n1", "n2"], [m.pdb("web", maxUnavailable=1)], False)],
)
def test_a_drain_that_takes_every_replica_at_once_is_harmful(hosts, budgets, is_down):
    simulation = simulate(inventory(nodes(3), running(m.deployment("web"), *hosts), budgets), "drain", "n1", "n2")
    assert ([ref.name for ref in simulation.all_down], simulation.is_harmful) == (["web"] * is_down, is_down)
