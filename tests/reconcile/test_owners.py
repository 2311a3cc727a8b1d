"""The controller's rules and the owners of the pods that they evict, on virtual time."""

from datetime import UTC, datetime

import pytest

from controlplane import manifests as m
from support.controller import BROKEN, NO_LIMITS, RETIRING, problem
from support.objects import policy
from support.owners import DISRUPTION, LONGHORN, TASK_RUN, WIDGET, failure_policy, job
from support.reconcile import Harness, node, pod, read_policy
from taintwise.reconcile.limits.windows import opens_at

OLD = node("a", taints=[m.taint(RETIRING)])
EVICT = {"taints": [RETIRING], "settleFor": "0s", "maxPerOwner": None}
RULES = {
    "evict": (policy(evict=EVICT, limits=NO_LIMITS), OLD),
    "problem": (
        policy(problems=[problem(drain=True)], limits=NO_LIMITS),
        node("a", conditions=[m.condition("KernelDeadlock", True)]),
    ),
}


@pytest.fixture(params=RULES)
def evicting(request):
    rules, target = RULES[request.param]
    return lambda *objects: Harness(rules, node("b"), *objects, target)


@pytest.mark.parametrize(
    ("spec", "evicted"),
    [
        ({"backoffLimit": 0}, 0),
        ({"backoffLimit": 2}, 2),
        ({"backoffLimit": 2, "status": {"failed": 1}}, 1),
        ({"backoffLimit": 0, **failure_policy(("Ignore", DISRUPTION))}, 3),
    ],
)
def test_no_rule_evicts_more_pods_than_the_job_survives(evicting, spec, evicted):
    batch = job(parallelism=3, **spec)
    cluster = evicting(batch, *(pod(f"batch-{number}", "a", owner=batch) for number in range(3)))
    assert len(cluster.evicted) == evicted
    # The pods go away, and the Job's watch has not shown their failures yet.
    assert len(cluster.delete(*cluster.evicted).wait(60).evicted) == evicted


def test_a_jobs_pod_stays_until_the_job_can_be_read(evicting):
    cluster = evicting(pod("batch-0", "a", owner=job()))
    assert not cluster.evicted
    assert "Job batch could not be read" in cluster.reasons
    assert cluster.put(job()).evicted == ["batch-0"]


@pytest.mark.parametrize("owner", [TASK_RUN, LONGHORN])
def test_a_pod_that_would_not_run_elsewhere_is_spared(evicting, owner):
    cluster = evicting(pod("special", "a", owner=owner))
    assert not cluster.evicted
    assert "spared" in cluster.reasons


def after_evicting_a_pod_of(owner):
    """Let node a take the only slot and lose its pod, while node b waits for that slot to evict the pod web."""
    rules = policy(evict=EVICT, limits={"maxDisruptedNodes": 1, "maxDisruptedNodesPerHour": 9})
    web = m.replicaset("web")
    cluster = Harness(rules, node("c"), web, pod("part", "a", owner=owner), OLD)
    cluster.put(pod("web", "b", owner=web), node("b", taints=[m.taint(RETIRING)]))
    assert cluster.wait(100).evicted == ["part"]  # the wait for a replacement starts only when the pod is gone
    return cluster.delete("part")


@pytest.mark.parametrize("meanwhile", ["nothing", "restart", "node deleted"])
def test_an_unknown_owner_that_makes_no_replacement_holds_the_slot_for_30_seconds(meanwhile):
    cluster = after_evicting_a_pod_of(WIDGET)
    if meanwhile == "restart":
        cluster.restart()
    elif meanwhile == "node deleted":
        cluster.delete("a", kind="Node")
    assert cluster.wait(29).evicted == ["part"]
    assert cluster.wait(2).evicted == ["part", "web"]


def test_an_unknown_owners_replacement_holds_the_slot_until_it_is_ready():
    cluster = after_evicting_a_pod_of(WIDGET).wait(20).put(pod("part-2", "c", owner=WIDGET, ready=False))
    assert cluster.wait(300).evicted == ["part"]
    assert cluster.put(pod("part-2", "c", owner=WIDGET)).evicted == ["part", "web"]


def test_a_replacement_that_appears_late_does_not_take_the_slot_back():
    cluster = after_evicting_a_pod_of(WIDGET).wait(40).put(pod("part-2", "c", owner=WIDGET, ready=False))
    assert not cluster.record("a").is_disrupted


def test_evict_waits_for_an_ordered_stateful_sets_earlier_pod():
    db = m.statefulset("db", replicas=2)
    pods = pod("db-0", "b", owner=db, ready=False), pod("db-1", "a", owner=db)
    cluster = Harness(RULES["evict"][0], node("b"), db, *pods, OLD)
    assert not cluster.evicted
    assert cluster.put(pod("db-0", "b", owner=db)).evicted == ["db-1"]


@pytest.mark.parametrize("is_replaced", [False, True])
def test_one_sick_node_is_tainted_although_evict_has_used_up_the_default_limits(is_replaced):
    rules = policy(evict=EVICT, problems=[problem(drain=True)])
    web, api = m.replicaset("web"), m.replicaset("api")
    others = node("b"), node("c"), node("d")
    cluster = Harness(rules, *others, web, api, pod("web", "a", owner=web), pod("api", "b", owner=api), OLD)
    if is_replaced:
        cluster.delete("web").put(pod("web-2", "d", owner=web))
    cluster.restart().report("b", "KernelDeadlock", "True").report("c", "KernelDeadlock", "True")
    assert (cluster.taints("b"), cluster.taints("c")) == ([f"{BROKEN}:NoSchedule"], [])
    assert "api" not in cluster.evicted


def test_a_window_that_starts_in_the_repeated_hour_opens_once():
    window = {"schedule": "30 2 * * *", "duration": "10m", "timeZone": "Europe/Berlin"}
    windows = read_policy(policy(limits={"windows": [window]})).limits.windows
    midnight = datetime(2026, 10, 25, tzinfo=UTC).timestamp()
    moments = {minute: midnight + 60 * minute for minute in range(240)}
    assert [minute for minute, now in moments.items() if opens_at(windows, now) <= now] == list(range(30, 40))
