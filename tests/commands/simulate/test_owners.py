"""What a simulation says about Jobs, ordered StatefulSets, operators' pods, and workloads with nowhere left to go."""

from datetime import UTC, datetime, timedelta

import pytest

from commands.simulate.clusters import POOL, assumes, fates, inventory, nodes, outcomes, pool, running
from controlplane import manifests as m
from support.owners import (
    CNPG,
    DISRUPTION,
    INSTANCE_MANAGER,
    LONGHORN,
    TASK_RUN,
    WIDGET,
    custom_owner,
    exit_codes,
    failure_policy,
    job,
)
from taintwise import check, simulate
from taintwise.commands.common.terminal import Style
from taintwise.commands.simulate.command import simulate_each
from taintwise.commands.simulate.report import ranking_summary, simulation_text, summary

INDEXED = {"completionMode": "Indexed", "completions": 3}


def owned(name, node, owner, *, ready=True, since=None, **options):
    return m.pod(name, node=node, owner=owner, status=m.running(ready=ready, since=since), **options)


def drained(*objects, targets=("n1",), **options):
    return simulate(inventory(nodes(3), *objects), "drain", *targets, **options)


@pytest.mark.parametrize(
    ("spec", "outcome"),
    [
        ({}, "moves"),
        ({"backoffLimit": 0}, "lost"),
        ({"backoffLimit": 2, "status": {"failed": 1}}, "moves"),
        ({"backoffLimit": 2, "status": {"failed": 2}}, "lost"),
        ({"backoffLimit": 1, "status": {"uncountedTerminatedPods": {"failed": ["uid"]}}}, "lost"),
        ({"backoffLimit": 0, "podReplacementPolicy": "Failed"}, "lost"),
        ({"backoffLimit": 0, **failure_policy(("Ignore", DISRUPTION))}, "moves"),
        (failure_policy(("FailJob", DISRUPTION)), "lost"),
        (failure_policy(("FailJob", exit_codes("In", 42)), ("Ignore", DISRUPTION)), "moves"),
        (failure_policy(("FailJob", exit_codes("NotIn", 40)), ("Ignore", DISRUPTION)), "lost"),
        ({"backoffLimit": 0, **failure_policy(("Ignore", exit_codes("In", 137, 143)))}, "moves"),
        ({"backoffLimit": 0, **failure_policy(("Ignore", exit_codes("In", 143)))}, "lost"),
        ({**INDEXED, "backoffLimitPerIndex": 0}, "lost"),
        ({**INDEXED, "backoffLimitPerIndex": 1, "status": {"failed": 9}}, "moves"),
        ({**INDEXED, "backoffLimitPerIndex": 1, **failure_policy(("FailIndex", DISRUPTION))}, "lost"),
        ({"status": {"succeeded": 1}}, "lost"),
    ],
)
def test_a_jobs_pod_moves_only_while_the_job_survives(spec, outcome):
    assert outcomes(drained(running(job(**spec), "n1"))) == {"batch-0": outcome}


def test_an_index_on_its_last_try_is_lost():
    batch = job(**INDEXED, backoffLimitPerIndex=1)
    retried = owned("batch-0", "n1", batch, annotations={"batch.kubernetes.io/job-index-failure-count": "1"})
    assert outcomes(drained(batch, retried)) == {"batch-0": "lost"}


@pytest.mark.parametrize(("limit", "outcome"), [(1, "lost"), (2, "moves")])
def test_the_evictions_of_one_drain_add_up(limit, outcome):
    simulation = drained(running(job(backoffLimit=limit, parallelism=2), "n1", "n1"))
    assert outcomes(simulation) == {"batch-0": outcome, "batch-1": outcome}


def test_each_job_of_a_cron_job_has_its_own_retries():
    cron_job = m.manifest("batch/v1", "CronJob", "nightly", "default", spec={"jobTemplate": {"spec": job()["spec"]}})
    objects = [cron_job]
    for name, failed in (("nightly-29000001", 1), ("nightly-29000002", 0)):
        child = job(name, backoffLimit=1, status={"failed": failed})
        child["metadata"]["ownerReferences"] = [m.owner_reference(cron_job)]
        objects += running(child, "n1")
    assert outcomes(drained(objects)) == {"nightly-29000001-0": "lost", "nightly-29000002-0": "moves"}


def test_a_job_that_is_not_in_the_input_is_unknown_and_no_error():
    simulation = drained(owned("batch-0", "n1", job()))
    assert (outcomes(simulation), simulation.is_harmful) == ({"batch-0": "unknown"}, False)
    assert summary(simulation) == "1 pod has an unknown outcome."


@pytest.mark.parametrize(("management", "outcome"), [("OrderedReady", "pending"), ("Parallel", "moves")])
def test_an_ordered_stateful_set_waits_for_an_earlier_pod_only(management, outcome):
    db = m.statefulset("db", replicas=3)
    db["spec"]["podManagementPolicy"] = management
    old = datetime.now(UTC) - timedelta(hours=1)
    pods = [owned("db-0", "n1", db), owned("db-1", "n2", db, ready=False, since=old), owned("db-2", "n1", db)]
    assert outcomes(drained(db, pods)) == {"db-0": "moves", "db-2": outcome}


@pytest.mark.parametrize(
    "owner",
    [
        TASK_RUN,
        custom_owner("argoproj.io/v1alpha1", "Workflow"),
        custom_owner("sparkoperator.k8s.io/v1beta2", "SparkApplication"),
    ],
)
def test_a_pod_that_its_owner_runs_once_is_lost(owner):
    fate = fates(drained(owned("step", "n1", owner)))["step"]
    assert fate.outcome == "lost"
    assert owner["kind"] in fate.reason


def test_an_unknown_owner_is_an_assumption():
    simulation = drained(owned("part", "n1", WIDGET))
    assert outcomes(simulation) == {"part": "moves"}
    assert assumes(simulation, "does not know what a Widget does")


def instance_manager(node):
    labels = {**INSTANCE_MANAGER, "longhorn.io/node": node}
    owner = custom_owner(LONGHORN["apiVersion"], LONGHORN["kind"], node)
    name = f"instance-manager-{node}"
    return [owned(name, node, owner, labels=labels), m.pdb(name, labels=labels, minAvailable=1)]


@pytest.mark.parametrize("event", ["drain", "fail", "not-ready", "reboot"])
def test_a_longhorn_instance_manager_stays_with_its_node(event):
    simulation = simulate(inventory(nodes(3), instance_manager("n1")), event, "n1")
    assert outcomes(simulation) == {"instance-manager-n1": "stays"}
    assert assumes(simulation, "Longhorn deletes the PodDisruptionBudget") == (event == "drain")


def test_a_pdb_that_a_user_added_is_not_lifted():
    pod, _ = instance_manager("n1")
    simulation = drained(pod, m.pdb("mine", labels=INSTANCE_MANAGER, minAvailable=1))
    assert outcomes(simulation) == {"instance-manager-n1": "blocked"}


@pytest.mark.parametrize(("standby", "outcome"), [("n2", "moves"), ("n1", "moves"), (None, "blocked")])
def test_cloudnativepg_switches_over_only_if_it_has_a_standby(standby, outcome):
    primary = {"cnpg.io/instanceRole": "primary"}
    objects = [owned("pg-1", "n1", CNPG, labels=primary), m.pdb("pg-primary", labels=primary, minAvailable=1)]
    if standby:
        objects.append(owned("pg-2", standby, CNPG))
    assert outcomes(drained(objects))["pg-1"] == outcome


def test_zalandos_operator_moves_the_master():
    master = {"application": "spilo", "spilo-role": "master"}
    budget = m.pdb("postgres-db-pdb", labels=master, minAvailable=1)
    assert outcomes(drained(running(m.statefulset("db", labels=master), "n1"), budget)) == {"db-0": "moves"}


def test_rook_lets_the_osds_of_one_node_go_at_a_time():
    osd = {"app": "rook-ceph-osd"}
    objects = [m.pdb("rook-ceph-osd", labels=osd, maxUnavailable=1)]
    for number, node in enumerate(("n1", "n1", "n2", "n3")):
        objects += running(m.deployment(f"osd{number}", labels=osd, nodeSelector={m.HOSTNAME: node}), node)
    together = drained(objects, targets=("n1", "n2"))
    assert outcomes(together) == {"osd0-0": "stays", "osd1-0": "stays", "osd2-0": "blocked"}
    assert not drained(objects, targets=("n1", "n2"), max_unavailable=1).is_harmful


def tainted(*objects, target=(), **selection):
    members = [m.node("n1", labels={POOL: "app"}), m.node("gpu", taints=[m.taint("gpu")])]
    return simulate(inventory(members, *objects), "taint", *target, taints=["team=shop:NoSchedule"], **selection)


def test_a_taint_on_the_last_open_node_strands_the_workloads_that_lack_a_toleration():
    simulation = tainted(
        running(m.deployment("web"), "n1"),
        running(m.deployment("shop", tolerations=[m.toleration("team")]), "n1"),
        running(m.deployment("train", tolerations=[m.toleration("gpu")]), "n1"),
        target=["n1"],
    )
    assert outcomes(simulation) == {"web-0": "stranded", "shop-0": "stays", "train-0": "stays"}
    assert simulation.is_harmful
    toleration = '{key: team, operator: Equal, value: "shop", effect: NoSchedule}'
    assert f"Add this toleration first: {toleration}" in simulation_text(simulation, Style())


def test_a_pool_that_can_grow_strands_nothing_unless_the_pool_itself_is_tainted():
    objects = running(m.deployment("web"), "n1"), pool("app", max_size=5)
    assert outcomes(tainted(*objects, target=["n1"])) == {"web-0": "stays"}
    assert outcomes(tainted(*objects, pool="app")) == {"web-0": "stranded"}


def test_the_summary_says_how_long_an_only_replica_is_down():
    line = summary(simulate(inventory(nodes(3), running(m.deployment("web"), "n1")), "fail", "n1"))
    assert line.startswith("1 pod moves to another node. The only replica of Deployment default/web is down for 5m50s")


def test_the_summary_says_how_long_a_reboot_keeps_an_only_replica_down():
    simulation = simulate(inventory(nodes(3), running(m.deployment("web"), "n1")), "reboot", "n1")
    assert summary(simulation) == (
        "1 pod stays on its node. The only replica of Deployment default/web is down for 2m, plus its start-up time."
    )


def test_the_ranking_says_how_long_a_workload_is_down():
    ranking = simulate_each(inventory(nodes(3), running(m.deployment("web"), "n1")), "fail")
    assert ranking_summary(ranking) == (
        "On 1 of 3 nodes, a workload is completely down for up to 5m50s, plus its start-up time."
    )


@pytest.mark.parametrize(("cpu", "is_printed"), [("100m", False), ("1500m", True)])
def test_the_schedulers_choice_is_an_assumption_only_if_pods_compete_for_room(cpu, is_printed):
    web = running(m.deployment("web", cpu=cpu), "n1", "n1")
    simulation = simulate(inventory(nodes(3, cpu="4"), web), "drain", "n1")
    assert assumes(simulation, "one of the emptiest nodes") == is_printed


@pytest.mark.parametrize(("app", "is_reported"), [("rook-ceph-osd", False), ("web", True)])
def test_check_does_not_ask_a_pod_that_belongs_to_its_node_to_fail_over(app, is_reported):
    pinned = m.deployment(app, nodeSelector={m.HOSTNAME: "n1"}, tolerations=[m.toleration(effect="NoExecute")])
    rules = {finding.rule for finding in check(inventory(nodes(1), pinned)).findings}
    assert ("never-fails-over" in rules) == is_reported
