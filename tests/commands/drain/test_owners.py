"""What owners really do after an eviction, on a real control plane, and what `drain` and `run` do about that."""

import time

import pytest

from commands.drain.support import cordoned, drain, draining, pods_of, settled, start_on
from controlplane import manifests as m
from controlplane import stays, wait_until
from support.controller import BROKEN, NO_LIMITS, RETIRING, add_taint, events, has, places, problem, set_condition
from support.objects import policy
from support.owners import (
    CNPG,
    DISRUPTION,
    INSTANCE_MANAGER,
    LONGHORN,
    TASK_RUN,
    WIDGET,
    custom_owner,
    failure_policy,
    job,
)

slow = pytest.mark.conformance
INDEXED = {"completionMode": "Indexed", "completions": 1}
# Each Job's spec, and whether the eviction of all its pods fails that Job.
JOBS = {
    "no-retries": ({"backoffLimit": 0}, True),
    "one-retry": ({"backoffLimit": 1}, False),
    "two-pods": ({"backoffLimit": 1, "parallelism": 2}, True),
    "on-failure": ({"backoffLimit": 0, "template": {"restartPolicy": "OnFailure"}}, True),
    "replaces-late": ({"backoffLimit": 0, "podReplacementPolicy": "Failed"}, True),
    "ignores": ({"backoffLimit": 0, **failure_policy(("Ignore", DISRUPTION))}, False),
    "fails": (failure_policy(("FailJob", DISRUPTION)), True),
    "index-without-retries": ({**INDEXED, "backoffLimitPerIndex": 0}, True),
    "index-with-a-retry": ({**INDEXED, "backoffLimitPerIndex": 1}, False),
    "fails-index": ({**INDEXED, "backoffLimitPerIndex": 1, **failure_policy(("FailIndex", DISRUPTION))}, True),
}


def has_failed(plane, name):
    conditions = plane.client.get("Job", name)["status"].get("conditions", [])
    return any(condition["type"] in ("Failed", "FailureTarget") for condition in conditions)


def with_outcome(report, outcome):
    return {pod["workload"].rpartition("/")[2] for pod in report["pods"] if pod["outcome"] == outcome}


@slow
def test_the_jobs_that_the_rehearsal_calls_lost_are_the_jobs_that_fail(cluster):
    start_on(cluster, "a", *(job(name, **spec) for name, (spec, _) in JOBS.items()), others=["b"], pods=len(JOBS) + 1)
    failing = {name for name, (_, fails) in JOBS.items() if fails}
    code, report = drain(cluster, "a")
    assert (code, with_outcome(report, "lost"), cordoned(cluster)) == (1, failing, [])

    assert drain(cluster, "a", "--force")[0] == 0
    wait_until(lambda: all(places(cluster, name) == ["b"] for name in JOBS.keys() - failing))
    wait_until(lambda: {name for name in JOBS if has_failed(cluster, name)} == failing)
    # The Jobs that had one retry are now on their last try.
    assert with_outcome(drain(cluster, "b", "--dry-run")[1], "lost") == {"one-retry", "index-with-a-retry"}


@slow
def test_evict_moves_only_the_pods_that_a_job_can_lose(cluster, controller):
    jobs = job("none", backoffLimit=0), job("one", backoffLimit=1, parallelism=2)
    start_on(cluster, "a", *jobs, others=["b"], pods=3)
    rules = policy(evict={"taints": [RETIRING], "settleFor": "0s", "maxPerOwner": None}, limits=NO_LIMITS)
    running = controller(cluster, rules).started()
    add_taint(cluster, "a", m.taint(RETIRING))
    running.wait_for_skip("Job none fails")
    wait_until(lambda: cluster.client.get("Job", "one")["status"].get("failed") == 1)
    stays(lambda: len(running.actions("evict")) == 1, seconds=1)
    assert not has_failed(cluster, "none")
    assert not has_failed(cluster, "one")


@slow
def test_an_ordered_stateful_set_makes_no_replacement_while_an_earlier_pod_is_down(cluster):
    start_on(cluster, "b", m.statefulset("db"), others=["a"], pods=1)
    cluster.client.patch("Node", "b", {"spec": {"unschedulable": True}})
    cluster.client.patch("StatefulSet", "db", {"spec": {"replicas": 3}})
    settled(cluster, 3)
    cluster.client.patch("Node", "b", {"spec": {"unschedulable": False}})
    cluster.kubelet.hold("db-0")
    cluster.kubelet.restart_containers("b")
    wait_until(lambda: cluster.client.get("Pod", "db-0")["status"]["containerStatuses"][0]["restartCount"])

    code, report = drain(cluster, "a", "--force")
    assert (code, with_outcome(report, "pending")) == (1, {"db"})
    assert drain(cluster, "a", "--accept", "pending,all-down")[0] == 0
    stays(lambda: len(pods_of(cluster, "db")) == 1, seconds=1)
    cluster.kubelet.release()
    wait_until(lambda: places(cluster, "db") == ["b", "b", "b"])


@slow
def test_the_drain_does_not_wait_for_a_replacement_that_never_comes(cluster):
    kruise = custom_owner("apps.kruise.io/v1alpha1", "DaemonSet")
    pods = [m.pod(name, node="a", owner=owner) for name, owner in (("step", TASK_RUN), ("agent", kruise))]
    start_on(cluster, "a", *pods, m.pod("part", node="b", owner=WIDGET), others=[], pods=2)
    cluster.add_nodes("b", "c")
    assert drain(cluster, "a")[1]["refused"]
    assert drain(cluster, "a", "--force", "--timeout=20s")[0] == 0

    started = time.monotonic()
    code, report = drain(cluster, "b", "--timeout=60s")
    assert code == 0
    assert time.monotonic() - started > 30  # the replacement of an unknown owner gets that long to appear
    assert "does not know what a Widget does" in str(report["assumptions"])
    assert [pod["metadata"]["name"] for pod in cluster.client.list("Pod")] == ["agent"]


@slow
def test_the_drain_waits_for_operators_to_lift_their_budgets(cluster):
    primary = {"app": "pg", "cnpg.io/instanceRole": "primary"}
    manager = {"app": "manager", **INSTANCE_MANAGER}
    cluster.add_nodes("a", "b")
    cluster.client.create_all(
        [
            m.pod("manager", node="a", owner=LONGHORN, labels=manager),
            m.pdb("instance-manager-1", labels=manager, minAvailable=1),
            m.pod("pg-1", node="a", owner=CNPG, labels=primary),
            m.pod("pg-2", node="b", owner=CNPG, labels={"app": "standby"}),
            m.pdb("pg-primary", labels=primary, minAvailable=1),
        ]
    )
    settled(cluster, 3)
    # From here on, the test does what the two operators do.
    with draining(cluster, "a") as process:
        wait_until(lambda: cordoned(cluster) == ["a"])
        stays(lambda: len(cluster.client.list("Pod")) == 3, seconds=1)
        cluster.client.delete("PodDisruptionBudget", "instance-manager-1")
        cluster.client.patch("Pod", "pg-1", {"metadata": {"labels": {"cnpg.io/instanceRole": "replica"}}})
        wait_until(lambda: not pods_of(cluster, "pg"))
        cluster.client.create(m.pod("pg-1", node="b", owner=CNPG))
        assert process.wait(30) == 0
    assert not pods_of(cluster, "manager")


@slow
@pytest.mark.parametrize("budgets", [[m.pdb("web", maxUnavailable=1)], []], ids=["budget", "last-ready"])
def test_the_drain_waits_for_a_replica_that_is_starting(cluster, budgets):
    start_on(cluster, "a", m.deployment("web"), *budgets, others=["b"], pods=1)
    cluster.kubelet.hold(node="b")
    cluster.client.patch("Node", "a", {"spec": {"unschedulable": True}})
    cluster.client.patch("Deployment", "web", {"spec": {"replicas": 2}})
    wait_until(lambda: places(cluster, "web", ready=False) == ["a", "b"])
    with draining(cluster, "a", "--timeout=60s") as process:
        wait_until(lambda: "taintwise.dev/drain" in cluster.client.get("Node", "a")["metadata"].get("annotations", {}))
        stays(lambda: places(cluster, "web") == ["a"] and process.poll() is None, seconds=2)
        cluster.kubelet.release()
        assert process.wait(30) == 0
    assert places(cluster, "web") == ["b", "b"]


@slow
def test_a_sick_node_is_tainted_although_evict_has_used_up_the_hour(cluster, controller):
    start_on(cluster, "a", m.deployment("web"), others=["b", "c", "d"], pods=1)
    controller(cluster, policy(evict={"taints": [RETIRING], "settleFor": "0s"}, problems=[problem()])).started()
    add_taint(cluster, "a", m.taint(RETIRING))
    wait_until(lambda: places(cluster, "web") not in (["a"], []))
    set_condition(cluster, "d", True)
    wait_until(lambda: has(cluster, "d", BROKEN) == ["NoSchedule"])


@slow
def test_an_evict_that_a_budget_blocks_raises_an_alarm(cluster, controller):
    start_on(cluster, "a", m.deployment("web"), m.pdb("web", minAvailable=1), others=["b"], pods=1)
    running = controller(cluster, policy(evict={"taints": [RETIRING], "settleFor": "0s"})).started()
    add_taint(cluster, "a", m.taint(RETIRING))
    wait_until(lambda: events(cluster, "EvictionBlocked"), timeout=100, interval=1)
    wait_until(lambda: running.metric("taintwise_alarms", reason="EvictionBlocked") == 1)
