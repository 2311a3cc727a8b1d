"""Signs that a workload needs a node pool that is not in the input."""

import pytest

from commands.fix.workbench import EVERYTHING, TIMED, fixed, named, pool_node
from controlplane import manifests as m
from support.objects import policy

ANY_NO_SCHEDULE = m.toleration(effect="NoSchedule")
TEAM_POOL = pool_node("team", m.taint("team", "a", "NoExecute"))
COMPLETE = policy(cluster={"complete": True})


def test_a_blanket_stays_on_a_workload_that_fits_no_known_node(tmp_path):
    workload = m.deployment("web", tolerations=[ANY_NO_SCHEDULE, named("Team", "a", "NoExecute")])
    spec, result = fixed(tmp_path, workload, TEAM_POOL)
    assert ANY_NO_SCHEDULE in spec["tolerations"]
    assert any("toleration without a key look unnecessary" in unfixed.reason for unfixed in result.unfixed)


@pytest.mark.parametrize(("selector", "setting"), [({"agentpool": "team"}, []), ({}, [COMPLETE])])
def test_the_known_pool_is_opened_if_the_workload_can_use_no_other(tmp_path, selector, setting):
    workload = m.deployment(
        "web", tolerations=[ANY_NO_SCHEDULE, named("Team", "a", "NoExecute")], nodeSelector=selector
    )
    spec, _ = fixed(tmp_path, workload, TEAM_POOL, *setting)
    assert named("team", "a", "NoExecute") in spec["tolerations"]
    assert ANY_NO_SCHEDULE not in spec["tolerations"]


def web(**fields):
    return m.deployment("web", tolerations=EVERYTHING, **fields)


def preferring(key, *values, weight=1):
    preference = {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}
    terms = [{"weight": weight, "preference": preference}]
    return web(affinity={"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}})


def claim(name, **spec):
    return m.manifest("v1", "PersistentVolumeClaim", name, "default", spec=spec)


def database():
    statefulset = m.statefulset("db", tolerations=EVERYTHING)
    statefulset["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": {}}]
    return statefulset


MOUNT = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
VOLUME = m.manifest("v1", "PersistentVolume", "pv", spec={})
LEFT = {
    "a claim that is not in the input": ([web(volumes=MOUNT)], "claim data"),
    "a claim without its volume": ([web(volumes=MOUNT), claim("data", volumeName="pv")], "claim data"),
    "claim templates without claims": ([database()], "volumeClaimTemplates"),
    "a replica's claim without its volume": ([database(), claim("data-db-0", volumeName="pv")], "claim data-db-0"),
    "a preferred pool": ([preferring("agentpool", "spot")], "prefers nodes with agentpool=spot"),
    "one of two preferred pools": ([preferring("agentpool", "plain", "spot")], "prefers nodes"),
    "a preferred architecture": ([preferring("kubernetes.io/arch", "arm64")], "prefers nodes"),
    "a placeholder for the weight": ([preferring("agentpool", "spot", weight="${WEIGHT}")], "prefers nodes"),
}
NARROWED = {
    "a replica's claim with its volume": [database(), claim("data-db-0", volumeName="pv"), VOLUME],
    "a claim in a cluster that is declared complete": [web(volumes=MOUNT), COMPLETE],
    "a preferred pool that is in the input": [preferring("agentpool", "plain")],
    "a preference for the control plane": [preferring("node-role.kubernetes.io/control-plane", "")],
}


@pytest.mark.parametrize(("objects", "reason"), LEFT.values(), ids=LEFT)
def test_a_volume_or_a_preference_may_need_an_unseen_pool(tmp_path, objects, reason):
    _, result = fixed(tmp_path, *objects, pool_node("plain"))
    assert not result.files
    assert any(reason in unfixed.reason for unfixed in result.unfixed), result.unfixed


@pytest.mark.parametrize("objects", NARROWED.values(), ids=NARROWED)
def test_a_volume_or_a_preference_that_a_known_node_serves(tmp_path, objects):
    spec, _ = fixed(tmp_path, *objects, pool_node("plain"))
    assert spec["tolerations"] == TIMED
