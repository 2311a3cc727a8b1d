"""Why a node will not go away, and what is wrong with the node, in `explain` and in `check`."""

from datetime import UTC, datetime, timedelta

import pytest

import taintwise
from controlplane import manifests as m
from support.objects import node_pool

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
KARPENTER = {"karpenter.sh/nodepool": "general"}
SCRATCH = [{"name": "scratch", "emptyDir": {}}]


def ago(**time):
    return m.timestamp(datetime.now(UTC) - timedelta(**time))


def pod(name="web", namespace="default", *, metadata=None, started=None, **options):
    options = {"owner": m.replicaset(name), "labels": {"app": name}, "node": "a", **options}
    made = m.pod(name, namespace, status=m.running() | {"startTime": started or ago(hours=2)}, **options)
    made["metadata"] |= metadata or {}
    return made


def explained(*objects):
    return taintwise.explain(taintwise.load_objects(objects), "node/a").to_dict()


def kinds(*objects):
    return [obstacle["kind"] for obstacle in explained(*objects)["removal"]["obstacles"]]


def findings(rule, *objects):
    return [finding for finding in taintwise.check(taintwise.load_objects(objects)).findings if finding.rule == rule]


def karpenter_nodes(**options):
    return m.node("a", labels=KARPENTER, **options), m.node("b", labels=KARPENTER)


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([pod()], []),
        ([pod(owner=None)], ["no-owner"]),
        ([pod(owner=None, annotations={SAFE: "true"})], []),
        ([pod(owner=None, priority=-11)], []),
        ([pod(annotations={SAFE: "false"})], ["not-safe-to-evict"]),
        ([pod(annotations={DO_NOT_DISRUPT: "true"})], []),
        ([pod(volumes=SCRATCH)], ["local-storage"]),
        ([pod(volumes=[{"name": "scratch", "emptyDir": {"medium": "Memory"}}])], []),
        ([pod(volumes=SCRATCH, annotations={f"{SAFE}-local-volumes": "scratch"})], []),
        ([pod(volumes=SCRATCH, annotations={f"{SAFE}-local-volumes": "other"})], ["local-storage"]),
        ([pod(volumes=SCRATCH, owner=m.daemonset("web"))], []),
        ([pod("dns", "kube-system", metadata={"creationTimestamp": ago(minutes=1)})], ["system-pod"]),
        ([pod("dns", "kube-system", metadata={"creationTimestamp": ago(hours=2)})], []),
        ([pod(), m.pdb("web", minAvailable=1)], ["pod-disruption-budget"]),
        ([pod(annotations={SAFE: "true"}), m.pdb("web", minAvailable=1)], ["pod-disruption-budget"]),
        ([pod(nodeSelector={m.HOSTNAME: "a"})], ["nowhere-to-go"]),
        ([pod(cpu=2)], ["utilization"]),
        ([pod("one", cpu="900m"), pod("two", cpu="900m"), pod("big", node="b", cpu=3)], ["nowhere-to-go"]),
    ],
)
def test_cluster_autoscalers_rules(objects, expected):
    assert kinds(m.node("a"), m.node("b"), *objects) == expected


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([pod(owner=None, volumes=SCRATCH, annotations={SAFE: "false"})], []),
        ([pod(annotations={DO_NOT_DISRUPT: "true"})], ["do-not-disrupt"]),
        ([pod(annotations={DO_NOT_DISRUPT: "24h"})], ["do-not-disrupt"]),
        ([pod(annotations={DO_NOT_DISRUPT: "1h"})], []),
        ([pod(annotations={DO_NOT_DISRUPT: "yes"})], []),
        ([pod(annotations={DO_NOT_DISRUPT: "true"}, owner=m.daemonset("web"))], ["do-not-disrupt"]),
        ([pod(), m.pdb("web", minAvailable=1)], ["pod-disruption-budget"]),
        ([pod(tolerations=[m.toleration()]), m.pdb("web", minAvailable=1)], []),
    ],
)
def test_karpenters_rules(objects, expected):
    assert kinds(*karpenter_nodes(), *objects) == expected


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"disruption": {"budgets": [{"nodes": "10%"}]}}, []),
        ({"disruption": {"budgets": [{"nodes": "0"}]}}, ["pool-budget"]),
        ({"disruption": {"consolidateAfter": "Never"}}, ["consolidation-off"]),
        ({"disruption": {"consolidationPolicy": "WhenEmpty"}}, ["consolidation-off"]),
        ({"replicas": 2}, ["pool-minimum"]),
    ],
)
def test_a_node_pools_settings(spec, expected):
    pool = node_pool("general")
    pool["spec"] |= spec
    assert kinds(*karpenter_nodes(), pool, pod()) == expected


def test_each_autoscaler_reads_only_its_own_node_annotation():
    annotations = {DO_NOT_DISRUPT: "true", "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
    assert kinds(*karpenter_nodes(annotations=annotations)) == ["do-not-disrupt"]
    assert kinds(m.node("a", annotations=annotations)) == ["scale-down-disabled"]


def test_a_lone_node_says_what_was_not_checked():
    assert "no pod was checked" in explained(m.node("a"))["removal"]["notes"][-1]
    assert kinds(m.node("a"), pod()) == []


def test_abnormal_conditions_are_shown_and_tied_to_their_taint():
    conditions = [m.condition("KernelDeadlock", True, reason="Hung"), m.condition("StorageReady", True)]
    node = m.node("a", ready=False, conditions=conditions, taints=[m.taint(m.NOT_READY)])
    node["status"]["conditions"][0]["message"] = "cni plugin not initialized"
    answer = explained(node)
    ready, deadlock = answer["conditions"]
    assert (ready["message"], deadlock["reason"]) == ("cni plugin not initialized", "Hung")
    assert answer["taints"][0]["conditions"] == ["Ready"]


@pytest.mark.parametrize(
    ("ready", "metadata", "causes"),
    [
        ("Unknown", {"deletionTimestamp": ago(days=-1)}, ["dead-node"]),
        (True, {"deletionTimestamp": ago(days=-1)}, []),
        (True, {"deletionTimestamp": ago(hours=1)}, ["kubelet"]),
        (True, {"deletionTimestamp": ago(hours=1), "finalizers": ["example.com/backup"]}, ["finalizer"]),
    ],
)
def test_explain_and_check_agree_on_a_stuck_pod(ready, metadata, causes):
    objects = m.node("a", ready=ready), pod("db-0", owner=m.statefulset("db"), metadata=metadata)
    assert [stuck["cause"] for stuck in explained(*objects)["stuckPods"]] == causes
    assert ["db-0" in finding.message for finding in findings("stuck-deletion", *objects)] == [True] * len(causes)


@pytest.mark.parametrize(("minutes", "count"), [(5, 0), (600, 1)])
def test_check_reports_a_node_that_has_been_deleting_for_long(minutes, count):
    node, other = karpenter_nodes()
    node["metadata"]["deletionTimestamp"] = ago(minutes=minutes)
    found = findings("stuck-deletion", node, other, pod(annotations={DO_NOT_DISRUPT: "true"}))
    assert [DO_NOT_DISRUPT in finding.message for finding in found] == [True] * count


@pytest.mark.parametrize(("ready", "count"), [(True, 1), ("Unknown", 0)])
def test_check_reports_out_of_service_only_on_a_recovered_node(ready, count):
    taint = m.taint("node.kubernetes.io/out-of-service", "nodeshutdown", "NoExecute")
    assert len(findings("stuck-taint", m.node("a", ready=ready, taints=[taint]))) == count


@pytest.mark.parametrize("rule", ["ignores-cordon", "blocks-drain"])
def test_karpenters_consequence_is_given_only_where_karpenter_runs(rule):
    objects = m.deployment("web", tolerations=[m.toleration()]), m.pdb("web", minAvailable=1)
    [with_karpenter] = findings(rule, node_pool("general"), *objects)
    [without] = findings(rule, m.node("a"), *objects)
    assert "removes the node while the pod is still running" in with_karpenter.message
    assert "Karpenter" not in without.message
