"""`simulate` against the real controller manager: the same cluster, the same event, the same outcome for every pod."""

import pytest

from controlplane import manifests as m
from controlplane import wait_until
from proof import time_scenarios as scenarios
from proof.time_bench import GRACE, PLANE, Scenario, built, compare, happen, prove, read
from taintwise.state.cluster import ClusterState


def paced(seconds):
    """Its nodes only ever report that they are not ready, so they need few heartbeats."""
    return PLANE | {"grace": 600, "controller_manager_flags": [f"--node-eviction-rate={1 / seconds}"]}


def test_one_of_each_outcome_happens_as_simulated(private_plane):
    prove(private_plane(**PLANE), scenarios.ONE_OF_EACH)


@pytest.mark.conformance
@pytest.mark.parametrize("batch", ["OVER_TOLERANT", "EVICTION_ORDER", "OWNERS", "BUDGETS_AND_ROOM"])
def test_every_pod_fares_as_simulated(private_plane, batch):
    prove(private_plane(**PLANE), getattr(scenarios, batch))


@pytest.mark.conformance
def test_no_execute_is_taken_back_when_every_node_is_down(private_plane):
    prove(private_plane(**paced(scenarios.TURN)), [scenarios.EVERY_NODE])


@pytest.mark.conformance
def test_no_execute_never_lands_in_a_small_zone_that_is_mostly_down(private_plane):
    plane = private_plane(**paced(scenarios.TURN))
    with built(plane, scenarios.HALTED_ZONES) as runs:
        happen(plane, runs)
        compare(runs)
        assert [run.scenario.name for run in runs if run.landings()] == ["two-of-three"]


@pytest.mark.conformance
def test_no_execute_lands_at_the_simulated_pace(private_plane):
    plane = private_plane(**paced(10))
    with built(plane, scenarios.PACED_ZONES) as runs:
        happen(plane, runs, together=True)
        compare(runs)
        wait_until(lambda: len(runs[-1].landings()) > 1, timeout=180, what="a second node of the slow zone is tainted")
        for run in runs:
            moments = [
                each.at
                for each in run.simulation.timeline
                if each.event.startswith("Kubernetes adds the NoExecute taint")
            ]
            landed = run.landings()
            # To the nearest ten seconds, which is the shortest step there is.
            assert [round(at - landed[0], -1) for at in landed] == [at for at in moments if at <= 100]


@pytest.mark.conformance
def test_a_stuck_pod_that_is_deleted_by_hand_goes_where_the_model_says(private_plane):
    plane, apps = private_plane(**PLANE), ("blanket", "misspelt")
    objects = [m.deployment(app, tolerations=scenarios.TOLERATION_SETS[app]) for app in apps]
    stuck = [
        Scenario(event, event, objects, dict.fromkeys(apps, "stuck"), lasts=GRACE) for event in ("fail", "not-ready")
    ]
    with built(plane, stuck) as runs:
        happen(plane, runs)
        compare(runs)
        state = ClusterState(read(plane).single())
        may_return = {}
        for workload in state.cluster.workloads:
            feasible = state.scheduler_with_pods.assess(state.admitted(workload)).feasible
            may_return[workload.ref.namespace, workload.ref.name] = workload.pods[0].node in state.initial.index.names(
                feasible
            )
            plane.client.delete("Pod", workload.pods[0].name, workload.ref.namespace)

        def outcomes():
            return {(run.scenario.name, app): fates[0][0] for run in runs for app, fates in run.observed().items()}

        wait_until(lambda: set(outcomes().values()) <= {"may-return", "moves"})
        assert {key: outcome == "may-return" for key, outcome in outcomes().items()} == may_return
        assert [key for key, returns in may_return.items() if not returns] == [("fail", "misspelt")]
