import pytest
from msgspec.structs import replace

import taintwise
from commands.explain.support import REQUIRED, apart, ask, claim, filters, stored, write
from controlplane import manifests as m
from support.objects import policy
from taintwise.commands.explain.command import explain
from taintwise.model.frozen import FrozenMap
from taintwise.model.origins import LIVE, FieldRef
from taintwise.model.pools import Autoscaler, LabelValues, Pool
from taintwise.model.taints import Taint
from taintwise.model.workloads import ObjectRef

GPU = m.taint("gpu", "true")
POOL = {"agentpool": "main"}


def test_every_blocker_is_given_although_the_scheduler_tells_only_the_first(tmp_path):
    node = m.node("a", taints=[GPU, m.taint("spot")], unschedulable=True, cpu=1)
    web = m.deployment("web", cpu=2, nodeSelector={"disk": "ssd"}, tolerations=[m.toleration("gpu", "yes")])
    answer = ask(tmp_path, "deploy/web", node, web)
    (group,) = answer.groups
    assert filters(group) == ["NodeUnschedulable", *["TaintToleration"] * 2, "NodeAffinity", "NodeResourcesFit"]
    assert group.near_misses == ("tolerates gpu=yes, but the taint is gpu=true",)
    assert (answer.schedulable, answer.scheduler_message) == (
        False,
        "0/1 nodes are available: 1 node(s) were unschedulable.",
    )


def test_a_running_pod_is_not_in_its_own_way(tmp_path):
    pod = stored("db", node="a", cpu=3, labels={"app": "db"}, affinity=apart("db"))
    answer = ask(tmp_path, "pod/db", m.node("a"), pod)
    assert (answer.schedulable, answer.feasible_nodes, answer.node) == (True, ("a",), "a")


def test_a_workload_is_judged_by_its_next_pod(tmp_path):
    db = m.statefulset("db", affinity=apart("db"))
    pod = stored("db-0", node="a", owner=db, labels={"app": "db"}, affinity=apart("db"))
    assert ask(tmp_path, "sts/db", m.node("a"), m.node("b"), db, pod).feasible_nodes == ("b",)
    full = ask(tmp_path, "sts/db", m.node("a"), db, pod)
    assert full.schedulable is False
    assert "A replacement fits once an old pod has gone" in full.notes[0]


def test_a_pending_pod_is_judged_by_its_own_spec_and_told_if_its_owner_has_moved_on(tmp_path):
    db = m.statefulset("db", tolerations=[m.toleration("gpu")])
    objects = (m.node("a", taints=[GPU]), db, stored("db-0", owner=db, labels={"app": "db"}))
    assert ask(tmp_path, "sts/db", *objects).schedulable
    answer = ask(tmp_path, "pod/db-0", *objects)
    assert answer.schedulable is False
    assert answer.remedies[0].startswith("Replace the pod")


@pytest.mark.parametrize("target", ["deploy/web", "pod/web"])
def test_inject_counts_for_a_pod_that_is_still_to_be_made(tmp_path, target):
    inject = policy(inject=[{"match": {"name": "web"}, "tolerations": [m.toleration("gpu")]}])
    assert ask(tmp_path, target, m.node("a", taints=[GPU]), m.deployment("web"), m.pod("web"), inject).schedulable


def test_a_daemon_set_is_judged_on_each_node_that_it_selects(tmp_path):
    agent = m.daemonset("agent", cpu=3, nodeSelector=POOL)
    nodes = [m.node("a", labels=POOL, unschedulable=True), m.node("b", labels=POOL, taints=[GPU]), m.node("other")]
    running = stored("agent-a", node="a", owner=agent, cpu=3, tolerations=[m.toleration(m.UNSCHEDULABLE)])
    answer = ask(tmp_path, "ds/agent", *nodes, agent, running)
    assert [(group.nodes, filters(group)) for group in answer.groups] == [(("a",), []), (("b",), ["TaintToleration"])]
    assert answer.schedulable
    assert "For node b" in answer.remedies[0]
    assert ask(tmp_path, "pod/agent-a", *nodes, m.node("c", labels=POOL), agent, running).feasible_nodes == ("a",)


def test_a_daemon_set_whose_pod_stays_pending_somewhere_is_unschedulable(tmp_path):
    answer = ask(tmp_path, "ds/agent", m.node("a"), m.node("small", cpu=1), m.daemonset("agent", cpu=2))
    assert (answer.schedulable, answer.feasible_nodes) == (False, ("a",))
    assert answer.scheduler_message == (
        "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) didn't satisfy plugin(s) [NodeAffinity]."
    )


def test_a_static_pod_minds_no_taint(tmp_path):
    pod = stored("etcd", node="a", annotations={"kubernetes.io/config.mirror": "x"})
    answer = ask(tmp_path, "pod/etcd", m.node("a", taints=[m.taint("k", effect="NoExecute")]), m.node("b"), pod)
    assert answer.feasible_nodes == ("a",)
    assert [each.after for each in answer.evictions] == [None]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"tolerations": [{"key": "gpu", "operator": "Exists", "value": "x"}]}, "Exists takes no value"),
        ({"tolerations": [{"key": "gpu", "value": True}]}, "a boolean"),
        ({"runtimeClassName": "kata", "nodeSelector": {"r": "2"}}, "kata needs 1"),
    ],
)
def test_a_pod_that_the_api_server_refuses_never_reaches_the_scheduler(tmp_path, fields, cause):
    kata = m.manifest("node.k8s.io/v1", "RuntimeClass", "kata", scheduling={"nodeSelector": {"r": "1"}})
    answer = ask(tmp_path, "deploy/web", m.node("a", labels={"r": "2"}), kata, m.deployment("web", **fields))
    assert (answer.schedulable, answer.feasible_nodes, answer.scheduler_message) == (False, (), "")
    assert cause in answer.summary


def test_without_nodes_the_answer_is_unknown(tmp_path):
    assert ask(tmp_path, "deploy/web", m.deployment("web")).schedulable is None


def test_a_claim_that_files_do_not_show_is_an_assumption(tmp_path):
    answer = ask(tmp_path, "pod/db", m.node("a"), stored("db", volumes=claim("data")))
    assert answer.schedulable
    assert "claim" in answer.assumptions[0].message


def test_a_selector_that_some_releases_misread_is_an_assumption(tmp_path):
    affinity = apart("web")
    others = {"matchExpressions": [{"key": "team", "operator": "DoesNotExist"}]}
    affinity["podAntiAffinity"][REQUIRED][0]["namespaceSelector"] = others
    (assumption,) = ask(tmp_path, "deploy/web", m.node("a"), m.deployment("web", affinity=affinity)).assumptions
    assert "1.34.3" in assumption.message


def with_pool(folder, objects, **fields):
    cluster = taintwise.load(write(folder, *objects)).single()
    labels = FrozenMap(agentpool=LabelValues.one_of("agentpool", "main"))
    pool = Pool(name="main", ref=ObjectRef("NodePool", "", "main"), place=FieldRef(LIVE), labels=labels, **fields)
    return explain(taintwise.Inventory(clusters=(replace(cluster, pools=(pool,)),)), "deploy/web")


GROWS = {"autoscaler": Autoscaler.CLUSTER_AUTOSCALER}


@pytest.mark.parametrize(
    ("pool", "cpu", "schedulable", "outlook"),
    [
        (GROWS | {"max_size": 1}, 2, False, "is at its maximum size"),
        (GROWS, 2, True, "The autoscaler can help"),
        ({}, 2, False, "has no autoscaler"),
        (GROWS, 8, False, "would not fit on a new node of any pool"),
        (GROWS | {"taints": (Taint("gpu", "", "NoSchedule"),)}, 2, False, "would not fit on a new node of any pool"),
        ({"autoscaler": Autoscaler.KARPENTER, "unknown_taints": "a variable"}, 2, None, "The autoscaler may help"),
    ],
)
def test_a_full_pool_helps_only_if_it_can_grow_and_a_new_node_would_do(tmp_path, pool, cpu, schedulable, outlook):
    objects = [m.node("a", labels=POOL), stored("big", node="a", cpu=3), m.deployment("web", cpu=cpu)]
    answer = with_pool(tmp_path, objects, **pool)
    assert (answer.schedulable, answer.feasible_pools) == (schedulable, ("main",) if schedulable else ())
    assert answer.scheduler_message == "0/1 nodes are available: 1 Insufficient cpu."
    assert outlook in answer.autoscaler


def test_a_pool_without_nodes_speaks_for_the_nodes_that_it_will_have(tmp_path):
    answer = with_pool(tmp_path, [m.deployment("web")])
    assert (answer.schedulable, answer.feasible_pools, answer.scheduler_message) == (True, ("main",), "")


@pytest.mark.parametrize(("pool", "schedulable"), [(GROWS, True), ({}, None)])
def test_an_empty_pool_beside_real_nodes_is_sure_only_with_an_autoscaler(tmp_path, pool, schedulable):
    assert with_pool(tmp_path, [m.node("a", taints=[GPU]), m.deployment("web")], **pool).schedulable is schedulable


def test_a_pool_that_is_not_declared_is_not_taken_to_grow(tmp_path):
    objects = [m.node("a", labels=POOL), stored("big", node="a", cpu=3), m.deployment("web", cpu=2)]
    answer = ask(tmp_path, "deploy/web", *objects)
    assert answer.schedulable is False
    assert "The pod would fit on a new node of pool main" in answer.autoscaler
