import pytest

from controller.support import BROKEN, NO_LIMITS, policy, problem
from controlplane import manifests as m
from decisions.world import World, moment, node, pod

TAINTED = [f"{BROKEN}:NoSchedule"]
SICK = [m.condition("KernelDeadlock", True, since=moment(-3600))]


def count(world):
    return sum(bool(each.taints) for each in world.cluster.nodes.values())


def test_a_condition_must_hold_for_its_whole_time():
    world = World(policy(problems=[problem(when=[{"type": "KernelDeadlock", "for": "30s"}])]), node("a"))
    world.report("a", "KernelDeadlock", "True").wait(29).report("a", "KernelDeadlock", "False")
    assert world.report("a", "KernelDeadlock", "True").wait(29).taints() == []
    assert world.wait(1).taints() == TAINTED


@pytest.mark.parametrize("was_cordoned", [False, True])
def test_only_our_own_cordon_is_undone(was_cordoned):
    world = World(policy(problems=[problem(cordon=True)]), node("a", conditions=SICK, unschedulable=was_cordoned))
    assert world.cluster.nodes["a"].unschedulable
    assert world.report("a", "KernelDeadlock", "False").cluster.nodes["a"].unschedulable == was_cordoned


def test_a_shared_taint_and_cordon_stay_until_the_last_problem_clears():
    problems = [problem(cordon=True), problem(name="disk", when=[{"type": "Disk"}], cordon=True)]
    world = World(policy(problems=problems), node("a", conditions=SICK)).report("a", "Disk", "True")
    assert world.report("a", "KernelDeadlock", "False").taints() == TAINTED
    assert world.report("a", "Disk", "False").taints() == []
    assert [action.verb for action in world.done] == ["taint", "cordon", "untaint", "uncordon"]


def test_a_drain_times_out_and_is_done_if_the_pod_leaves_later():
    world = World(
        policy(problems=[problem(drain=True)]), pod("web", "a", owner=m.replicaset("web")), node("a", conditions=SICK)
    )
    assert world.wait(1799).record().problems["kernel"].drain == "draining"
    assert world.wait(1).record().problems["kernel"].drain == "failed"
    assert world.delete("web").record().problems["kernel"].drain == "drained"
    assert world.evicted == ["web"]


@pytest.mark.parametrize(
    ("total", "limits", "expected"),
    [(50, {}, 5), (3, {}, 1), (19, {}, 1), (20, {"maxDisruptedNodes": "50%"}, 5), (4, {"maxDisruptedNodes": 0}, 1)],
)
def test_limits_round_down_but_allow_at_least_one(total, limits, expected):
    nodes = [node(f"n{number}", conditions=SICK) for number in range(total)]
    assert count(World(policy(problems=[problem()], limits=limits), *nodes)) == expected


def test_a_small_pool_is_limited_by_its_own_size():
    def pooled(name, pool, **options):
        return node(name, labels={"eks.amazonaws.com/nodegroup": pool}, **options)

    nodes = [pooled(f"big{number}", "big") for number in range(97)]
    nodes += [pooled(f"gpu{number}", "gpu", conditions=SICK) for number in range(3)]
    world = World(policy(problems=[problem()]), *nodes)
    assert count(world) == 1
    assert "of pool gpu" in world.reasons


def test_our_own_taint_does_not_move_a_node_out_of_its_pool():
    nodes = [node(f"n{number}", taints=[m.taint("other")]) for number in range(90)]
    nodes += [node(f"sick{number}", conditions=SICK) for number in range(10)]
    world = World(policy(problems=[problem()]), *nodes)
    assert sum(TAINTED[0] in world.taints(name) for name in world.cluster.nodes) == 1


def test_a_claim_counts_before_its_write_is_seen():
    world = World(policy(), node("a", conditions=SICK), node("b", conditions=SICK))
    world.planner.set_policy(World(policy(problems=[problem()])).planner.policy)
    assert [world.planner.plan(name, world.now).needs_write for name in "ab"] == [True, False]


def test_the_hourly_limit_lifts_by_itself_and_leaves_no_record():
    limits = NO_LIMITS | {"maxDisruptedNodesPerHour": 1}
    world = World(policy(problems=[problem()], limits=limits), node("a", conditions=SICK), node("b", conditions=SICK))
    world.report("a", "KernelDeadlock", "False")
    assert world.wait(3599).taints("b") == []
    assert world.wait(1).taints("b") == TAINTED
    assert not world.cluster.nodes["a"].annotations
