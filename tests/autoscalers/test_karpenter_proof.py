"""taintwise's answers, compared with what the real Karpenter did. docs/project/accuracy.md describes the method.

`make test` replays a recording, and needs no binary. `make conformance` runs the program that KARPENTER names.
"""

import copy
import functools
import json
from collections import Counter
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from autoscalers import karpenter_bench as bench
from controlplane import manifests as m
from controlplane.karpenter import binary
from taintwise import load_objects
from taintwise.catalog.instance_types import aws
from taintwise.catalog.karpenter import Provider
from taintwise.scheduling.filters.pool import Answer, PoolFit
from taintwise.state.cluster import ClusterState
from taintwise.state.fit import can_add_node
from taintwise.state.karpenter import labels, launch, machines, room
from taintwise.state.karpenter.daemons import Overhead


class Comparison(NamedTuple):
    name: str
    has_nodes: bool
    answer: Answer
    cause: str
    decision: str

    @property
    def is_contradicted(self):
        return self.answer is (Answer.NO if self.decision == bench.LAUNCHED else Answer.YES)


def read_as_a_user(case, decision):
    """Read one scenario as a dump of its cluster would show it."""
    pool, *nodes = copy.deepcopy([case.pool, *case.nodes])
    pool["status"] = {"conditions": [m.condition("Ready", decision != bench.NOT_READY)]}
    for manifest in (pool, *nodes):
        if (manifest["kind"], manifest["metadata"]["name"]) in case.deleted:
            manifest["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    # A real cluster has at least the node that Karpenter itself runs on.
    system = m.node("system", zone="z-a", taints=[m.taint("CriticalAddonsOnly")])
    node_classes = [case.node_class] if case.node_class else []
    return load_objects([pool, *node_classes, system, *nodes, *case.daemon_sets, *case.volumes, case.pod]).single()


def compare(case, cluster, decision):
    state = ClusterState(cluster)
    [pod] = [workload for workload in cluster.workloads if workload.ref.kind == "Pod"]
    result = can_add_node(state, state.admitted(pod), cluster.pools[0])
    return Comparison(case.name, bool(case.nodes), result.answer, result.cause, decision)


def assert_proven(comparisons):
    assert [comparison for comparison in comparisons if comparison.is_contradicted] == []
    answers = Counter(comparison.answer for comparison in comparisons)
    with_nodes = Counter(comparison.answer for comparison in comparisons if comparison.has_nodes)
    assert with_nodes[Answer.UNKNOWN] <= 0.1 * with_nodes.total()
    # Both definite answers must be common, or the sample would prove little.
    assert min(answers[Answer.YES], answers[Answer.NO]) >= 0.25 * len(comparisons)


@functools.cache
def recorded():
    """Return each recorded scenario, with its cluster and Karpenter's decision."""
    rows = []
    for batch, recording in zip(bench.BATCHES, json.loads(bench.RECORDING.read_text()), strict=True):
        scenarios = bench.scenarios_of(batch)
        assert recording["scenarios"] == bench.fingerprint(batch, scenarios), "record again: see karpenter_bench.py"
        for case, decision in zip(scenarios, recording["decisions"], strict=True):
            rows.append((case, read_as_a_user(case, decision), decision))
    return rows


def test_the_recorded_decisions_contradict_no_answer():
    assert len(recorded()) == 1000
    assert_proven([compare(*row) for row in recorded()])


def test_no_pod_whose_host_port_a_daemon_set_takes_gets_a_yes():
    with_taken_port = [row for row in recorded() if bench.is_port_taken(row[0], {"kubernetes.io/os": "linux"})]
    assert "s350" in [case.name for case, _, _ in with_taken_port]
    assert Answer.YES not in [compare(*row).answer for row in with_taken_port]


@pytest.mark.conformance
def test_the_real_karpenter_contradicts_no_answer(api_server):
    binary()
    comparisons = []
    for batch in bench.BATCHES:
        decisions = bench.observe(api_server, batch)
        api_server.reset()
        for case, decision in zip(bench.scenarios_of(batch), decisions, strict=True):
            comparisons.append(compare(case, read_as_a_user(case, decision), decision))
    assert_proven(comparisons)


def without_setting(**changes):
    """Return a fault that overwrites some of the NodePool's settings."""

    def change(cluster):
        [pool] = cluster.pools
        return replace(cluster, pools=(replace(pool, karpenter=replace(pool.karpenter, **changes)),))

    return change


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(without_setting(not_in_use=""), id="status and deletion are ignored"),
        pytest.param(without_setting(min_values=launch.EMPTY), id="minValues is ignored"),
        pytest.param(
            lambda cluster: replace(cluster, nodes=tuple(replace(node, deleted=None) for node in cluster.nodes)),
            id="a node that is being deleted counts against the limits",
        ),
    ],
)
def test_the_proof_fails_if_a_fact_is_lost(fault):
    assert any(compare(case, fault(cluster), decision).is_contradicted for case, cluster, decision in recorded())


@pytest.mark.parametrize(
    ("owner", "name", "broken"),
    [
        pytest.param(launch, "overhead_of", lambda *_: Overhead(), id="DaemonSets take no room"),
        pytest.param(launch, "_port_fit", lambda *_: PoolFit(), id="host ports never conflict"),
        pytest.param(launch, "left_of_limits", lambda *_: {}, id="limits are ignored"),
        pytest.param(labels, "why_pod_is_ignored", lambda *_: None, id="no label is restricted"),
        pytest.param(labels, "_custom_label_fit", lambda *_: PoolFit(), id="any label can be launched"),
        pytest.param(Provider, "current_name", lambda _, key: key, id="old label names are other labels"),
        pytest.param(machines, "meets", lambda *_: True, id="requirements are not taken together"),
        pytest.param(room.Room, "_capacity", lambda *_: room.NO_AMOUNT, id="limits count no whole node"),
        pytest.param(room.Room, "_allocatable", lambda *_: room.Range(1e18, 1e18), id="every type is large enough"),
        pytest.param(aws, "_cpus", lambda *_: "8", id="every AWS size has 8 CPUs"),
        pytest.param(aws, "architecture_of", lambda _: "amd64", id="no AWS family is Arm"),
    ],
)
def test_the_proof_fails_if_a_rule_is_broken(monkeypatch, owner, name, broken):
    rows = recorded()
    monkeypatch.setattr(owner, name, broken)
    # The types that were read with a broken rule must not stay in the caches, and the right ones must not be used.
    monkeypatch.setattr(machines, "_from_name", functools.cache(machines._from_name.__wrapped__))
    monkeypatch.setattr(machines, "_common_types", functools.cache(machines._common_types.__wrapped__))
    assert any(compare(*row).is_contradicted for row in rows)
