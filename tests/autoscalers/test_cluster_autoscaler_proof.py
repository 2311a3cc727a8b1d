"""taintwise's answers, compared with what the real cluster-autoscaler did. See docs/project/accuracy.md.

`make test` replays a recording, and needs no binary. `make conformance` runs the program that CLUSTER_AUTOSCALER names.
"""

import copy
import functools
import gzip
import json
from collections import Counter
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from autoscalers.cluster_autoscaler_bench import BATCHES, RECORDING, Observation, fingerprint, observe
from autoscalers.cluster_autoscaler_scenarios import Scenario, priority_classes
from controlplane import manifests as m
from controlplane.cluster_autoscaler import GROUP_ANNOTATION, binary
from taintwise import load_objects
from taintwise.scheduling.filters.pool import Answer
from taintwise.state import new_nodes
from taintwise.state.cluster import ClusterState
from taintwise.state.cluster_autoscaler import copies, groups, scale_up, tags
from taintwise.state.fit import can_add_node, pools_to_ask
from taintwise.state.scale_up_answers import GROWS


class Comparison(NamedTuple):
    scenario: Scenario
    answer: Answer
    cause: str
    got_a_node: bool

    @property
    def is_contradicted(self):
        return self.answer is (Answer.NO if self.got_a_node else Answer.YES)


def read_as_a_user(scenarios, dump, status):
    """Read a dump with the status ConfigMap, and the eksctl file of the groups that have one."""
    of_kwok = {scenario.name for scenario in scenarios if scenario.provider == "kwok"}
    objects = copy.deepcopy(dump)
    for item in objects:
        # A cloud's nodes lack kwok's annotation, so taintwise has to match those by the provider's naming.
        if item["kind"] == "Node" and item["metadata"]["labels"]["scenario"] not in of_kwok:
            del item["metadata"]["annotations"][GROUP_ANNOTATION]
    node_groups = [scenario.eksctl_group() for scenario in scenarios if scenario.provider == "eksctl"]
    objects.append(m.manifest("eksctl.io/v1alpha5", "ClusterConfig", "shop", nodeGroups=node_groups))
    objects.append(m.manifest("v1", "ConfigMap", "cluster-autoscaler-status", "kube-system", data={"status": status}))
    return load_objects(objects).single()


def compare(scenarios, cluster, observation):
    """Return taintwise's answer for each scenario's pod and pool, beside what happened."""
    state = ClusterState(cluster)
    pools = {pool.name: pool for pool in pools_to_ask(state)}
    deployments = {workload.ref.name: workload for workload in cluster.workloads}
    comparisons = []
    for scenario in scenarios:
        pool = pools.get(scenario.name) or pools[scenario.group.name]
        result = can_add_node(state, state.admitted(deployments[scenario.name]), pool)
        comparisons.append(Comparison(scenario, result.answer, result.cause, scenario.name in observation.helped))
    return comparisons


def assert_proven(comparisons):
    contradicted = [(item.scenario.name, item.answer, item.cause) for item in comparisons if item.is_contradicted]
    assert contradicted == []
    with_nodes = Counter(item.answer.value for item in comparisons if item.scenario.nodes)
    at_zero = Counter(item.answer.value for item in comparisons if not item.scenario.nodes)
    print(f"groups with nodes: {dict(with_nodes)}; groups at zero: {dict(at_zero)}")
    assert with_nodes["unknown"] <= 0.1 * with_nodes.total()
    assert min(with_nodes["yes"], with_nodes["no"]) >= 0.2 * with_nodes.total()


@functools.cache
def recorded_batches():
    """Return the scenarios, the cluster and the observation of each batch in the recording."""
    batches = []
    for seeds, recorded in zip(BATCHES, json.loads(gzip.decompress(RECORDING.read_bytes())), strict=True):
        scenarios = [Scenario(seed) for seed in seeds]
        assert recorded.pop("fingerprint") == fingerprint(scenarios), "record again: see cluster_autoscaler_bench.py"
        dump = priority_classes()
        for scenario in scenarios:
            dump += [*scenario.nodes, *scenario.daemon_sets, scenario.deployment]
            dump += scenario.running_pods(scenario.daemon_sets)
            for node in scenario.nodes:
                for condition in node["status"]["conditions"]:
                    condition.pop("lastHeartbeatTime", None)  # today's time would make the recorded status stale
        observation = Observation(**recorded)
        batches.append((scenarios, read_as_a_user(scenarios, dump, observation.status), observation))
    return batches


def replay():
    for batch in recorded_batches():
        yield from compare(*batch)


def test_no_recorded_decision_contradicts_a_definite_answer():
    assert_proven(list(replay()))


def _ignoring(**fields):
    """Return a stand-in for `MatchedGroup` that gives every group these fields."""
    matched_group = groups.MatchedGroup
    return lambda group, nodes: matched_group(replace(group, **fields), nodes)


BREAKAGES = {
    "no taint is copied": (copies, "is_copied", lambda state, taint: False),
    "status taints are copied": (copies, "is_left_out_of_template", lambda key: False),
    "unhealthy nodes are copied": (copies, "is_good_to_copy", lambda node: True),
    "running DaemonSet pods take no room": (new_nodes, "node_bound_pods", lambda state, node: []),
    "critical DaemonSets with no pod take no room": (copies, "_missing_daemons", lambda *arguments: []),
    "expendable pods get a node": (scale_up, "LOWEST_PRIORITY", -1000),
    "priority -10 is expendable": (scale_up, "LOWEST_PRIORITY", -9),
    "the maximum is ignored": (groups, "MatchedGroup", _ignoring(max_size=100)),
    "backoff is ignored": (groups, "MatchedGroup", _ignoring(is_in_backoff=False)),
    "tags are ignored": (tags, "growth_by_tags", lambda *arguments: GROWS),
    "label tags are not needed": (tags, "as_tagged", lambda pool, node_template: pool),
    "DaemonSets take no room at zero": (tags, "daemons_for", lambda state, node: {}),
}


@pytest.mark.parametrize(("module", "name", "broken"), BREAKAGES.values(), ids=BREAKAGES)
def test_the_recording_contradicts_a_broken_model(module, name, broken, monkeypatch):
    monkeypatch.setattr(module, name, broken)
    assert any(comparison.is_contradicted for comparison in replay())


@pytest.mark.conformance
def test_the_real_autoscaler_contradicts_no_definite_answer(private_plane):
    binary()
    plane = private_plane(scheduler=True)
    comparisons = []
    for seeds in BATCHES:
        scenarios = [Scenario(seed) for seed in seeds]
        dump, observation = observe(plane, scenarios)
        comparisons += compare(scenarios, read_as_a_user(scenarios, dump, observation.status), observation)
        plane.reset()
    assert_proven(comparisons)
