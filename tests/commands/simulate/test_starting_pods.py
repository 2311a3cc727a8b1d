"""A drain that begins while a pod is still starting."""

from datetime import UTC, datetime

import pytest

import taintwise
from controlplane import manifests as m


@pytest.mark.parametrize(("policy", "outcome"), [("AlwaysAllow", "moves"), ("IfHealthyBudget", "blocked")])
def test_a_starting_pod_is_evicted_at_once_if_its_pdb_allows_that(policy, outcome):
    web = m.replicaset("web")
    web["metadata"]["uid"] = "web"
    status = m.running(ready=False, since=datetime.now(UTC))
    pod = m.pod("web-0", node="a", labels={"app": "web"}, owner=web, status=status)
    budget = m.pdb("web", minAvailable=1, unhealthyPodEvictionPolicy=policy)
    inventory = taintwise.load_objects([m.node("a"), m.node("b"), web, pod, budget])
    report = taintwise.simulate(inventory, "drain", "a").to_dict()
    assert [entry["outcome"] for entry in report["pods"]] == [outcome]
