"""Several Policy objects: what they come to together, and which is rejected."""

from datetime import UTC, datetime
from itertools import combinations

import pytest

from controlplane import manifests as m
from taintwise.controller.policies.acceptance import PolicyCandidate, PolicyVersion, accept
from taintwise.formats.documents import Document
from taintwise.model.policy import POLICY_VERSION, Policy
from taintwise.model.units import IntOrPercent
from taintwise.policy.reading import merge_policies, policy_manifest
from taintwise.reconcile.limits.slots import allowed
from taintwise.reconcile.limits.windows import opens_at


def policy(**sections):
    return merge_policies([Document.of_data({"apiVersion": POLICY_VERSION, "kind": "Policy"} | sections)]).policy


def gated(name, key=None, **sections):
    return policy(gates=[{"name": name, "taint": m.taint(key or name)}], **sections)


def team(name, latest, last_good=None):
    return PolicyCandidate(name, latest and PolicyVersion(2, latest), last_good and PolicyVersion(1, last_good))


def together(*policies):
    judged = accept(Policy(), [team(f"t{at}", each) for at, each in enumerate(policies)])
    assert judged.clashes == {}
    assert policy(**policy_manifest(judged.policy)) == judged.policy  # as `status` reads it back
    return judged.policy


def test_the_strictest_limit_wins_at_every_size_of_cluster():
    for limits in combinations(["0", "0%", "1", "3", "50", "10%", "40%", "20% up to 5"], 3):
        joint = together(*(policy(limits={"maxDisruptedNodes": each}) for each in limits)).limits.max_disrupted_nodes
        for total in (0, 1, 9, 25, 100, 5000):
            assert allowed(joint, total) == min(allowed(IntOrPercent.parse_limit(each), total) for each in limits)


def test_a_percentage_stops_at_its_count():
    assert [allowed(IntOrPercent.parse_limit("10% up to 3"), total) for total in (5, 20, 100)] == [1, 2, 3]


def test_a_policy_that_states_no_limit_has_no_say():
    wide = policy(limits={"maxDisruptedNodes": "50%"})
    assert str(together(wide, gated("a")).limits.max_disrupted_nodes) == "50%"


def test_one_team_pauses_all_and_none_opts_out_of_another_s_limits():
    unlimited = policy(evict={"taints": ["a"], "ignoreLimits": True})
    assert together(unlimited, gated("b")).evict.ignore_limits
    joint = together(policy(paused=True, limits={"maxDisruptedNodes": 1}), unlimited, policy(paused=False))
    assert (joint.paused, joint.evict.ignore_limits) == (True, False)


def test_pods_are_removed_only_while_every_team_has_a_window_open():
    def at(hour):
        return datetime(2030, 1, 1, hour, tzinfo=UTC).timestamp()

    def windows(*hours):
        return policy(limits={"windows": [{"schedule": f"0 {hour} * * *", "duration": "3h"} for hour in hours]})

    joint = together(windows(1, 10), windows(5, 12), gated("a")).limits.windows
    assert [opens_at(joint, at(hour)) for hour in (2, 6, 12)] == [at(12)] * 3
    assert opens_at(together(windows(1), windows(5)).limits.windows, at(2)) > at(2)


def test_evict_joins_the_teams_taints():
    assert together(policy(evict={"taints": ["a"]}), policy(evict={"taints": ["b", "a"]})).evict.taints == ("a", "b")


@pytest.mark.parametrize(
    ("running", "newcomer", "words"),
    [
        (gated("a"), gated("a", "b"), "a gate named a"),
        (gated("a"), gated("b", "a"), "write the taint key a"),
        (gated("a"), policy(evict={"taints": ["a"]}), "acts on the taint of gate a"),
        (
            policy(evict={"taints": ["a"]}),
            policy(evict={"taints": ["b"], "requireFit": False}),
            "different `evict` settings",
        ),
        (policy(cluster={"platform": "eks"}), policy(cluster={"platform": "gke"}), "cluster.platform"),
    ],
)
def test_an_edit_that_conflicts_is_rejected_even_from_the_older_policy(running, newcomer, words):
    judged = accept(Policy(), [team("older", newcomer, gated("z")), team("newer", running, running)])
    assert list(judged.clashes) == ["older"]
    assert "policy newer" in judged.clashes["older"]
    assert words in judged.clashes["older"]
    assert judged.policy == together(gated("z"), running)


def test_two_policies_can_trade_their_rules():
    judged = accept(Policy(), [team("x", gated("b"), gated("a")), team("y", gated("a"), gated("b"))])
    assert (judged.clashes, [each.generation for each in judged.in_force.values()]) == ({}, [2, 2])


def test_a_policy_that_the_files_displace_keeps_its_limits_and_its_pause():
    theirs = gated("a", paused=True, limits={"maxDisruptedNodes": 0})
    judged = accept(gated("a", "b"), [team("x", theirs, theirs)])
    assert "the policy files" in judged.clashes["x"]
    assert judged.policy == gated("a", "b", paused=True, limits={"maxDisruptedNodes": 0})
