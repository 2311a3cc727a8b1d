"""`fix` leaves a toleration when it cannot show that the workload does not need it."""

import pytest

import taintwise
from commands.fix.workbench import BOOTSTRAP, EVERYTHING, TIMED, fixed, named, pool_node, write
from controlplane import manifests as m
from support.objects import policy, tainted_pool

PLAIN = pool_node("plain", **{m.ZONE: "a"})
UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
AUTOSCALER = m.deployment("cluster-autoscaler", "kube-system")
KARPENTER_NODE = m.node("k", labels={"karpenter.sh/nodepool": "general"})


def web(**fields):
    return m.deployment("web", tolerations=EVERYTHING, **fields)


def requesting(resource):
    return {"containers": [{"name": "app", "image": "app", "resources": {"limits": {resource: 1}}}]}


def affinity(*terms):
    terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": values}]} for key, values in terms]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


def volume_in_zone(claim, zone):
    required = affinity((m.ZONE, [zone]))["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    return [
        m.manifest("v1", "PersistentVolumeClaim", claim, "default", spec={"volumeName": "pv"}),
        m.manifest("v1", "PersistentVolume", "pv", spec={"nodeAffinity": {"required": required}}),
    ]


MOUNT = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
BESIDE_DB = {"topologyKey": m.HOSTNAME, "labelSelector": {"matchLabels": {"app": "db"}}}
LEFT = {
    "a cloud manager that names uninitialized": (
        [m.deployment("x", tolerations=[named(UNINITIALIZED, "true"), m.toleration(m.NOT_READY)])],
        f"has a toleration for the boot taint {UNINITIALIZED}",
    ),
    "a Job on the host network": ([m.job("setup", tolerations=EVERYTHING, hostNetwork=True)], "host network"),
    "a Job that is named after a CNI": ([m.job("install-cilium", tolerations=EVERYTHING)], '"cilium"'),
    "a Job in kube-system": ([m.job("setup", "kube-system", tolerations=EVERYTHING)], "Job in kube-system"),
    "a cloud controller manager": ([m.deployment("cloud-node-manager", tolerations=EVERYTHING)], "removes a taint"),
    "a policy that calls all of kube-system critical": (
        [web(hostNetwork=True), policy(roles=[{"match": {"name": "web"}, "role": "critical"}])],
        "host network",
    ),
    "an extended resource": ([web(**requesting("example.com/fpga"))], "requests example.com/fpga"),
    "a GPU beside a general Karpenter pool": (
        [web(**requesting("nvidia.com/gpu")), tainted_pool("general")],
        "requests nvidia.com/gpu",
    ),
    "a size that no node has": ([web(memory="200Gi")], "more resources than any node"),
    "more replicas than the nodes hold": ([web(cpu=3, replicas=4)], "only 1 of the workload's 4"),
    "one of two affinity values": ([web(affinity=affinity((m.ZONE, ["a", "b"])))], f"{m.ZONE}=b"),
    "one of two affinity terms": ([web(affinity=affinity((m.ZONE, ["a"]), ("spot", ["yes"])))], "spot=yes"),
    "pod affinity": (
        [web(affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [BESIDE_DB]}})],
        "podAffinity",
    ),
    "a volume's zone": ([web(volumes=MOUNT), *volume_in_zone("data", "b")], "claim data"),
    "a replica's own volume": (
        [m.statefulset("db", tolerations=EVERYTHING), *volume_in_zone("data-db-0", "b")],
        "claim data-db-0",
    ),
    "a RuntimeClass": ([web(runtimeClassName="gvisor")], "RuntimeClass gvisor"),
    "a device claim": ([web(resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])], "claims devices"),
    "a running autoscaler": ([web(), AUTOSCALER], "An autoscaler runs"),
    "a Karpenter node without its NodePool": ([web(), KARPENTER_NODE, tainted_pool("other")], "An autoscaler runs"),
    "a pod on a node that is not listed": ([web(), m.pod("p", node="other", status=m.running())], "node other"),
}


@pytest.mark.parametrize(("objects", "reason"), LEFT.values(), ids=LEFT)
def test_a_toleration_that_may_be_needed_is_left_with_the_reason(tmp_path, objects, reason):
    _, result = fixed(tmp_path, *objects, PLAIN)
    assert not result.files
    assert any(reason in unfixed.reason for unfixed in result.unfixed), result.unfixed


NARROWED = {
    "the host network on a declared app": ([web(hostNetwork=True, annotations={"taintwise.dev/role": "app"})], []),
    "a GPU that a node has": (
        [web(**requesting("nvidia.com/gpu")), m.node("g", taints=[m.taint("g")], allocatable={"nvidia.com/gpu": "1"})],
        [named("g")],
    ),
    "a GPU pool at zero that the input defines": (
        [web(**requesting("nvidia.com/gpu")), AUTOSCALER, tainted_pool("gpu", m.taint("nvidia.com/gpu"))],
        [named("nvidia.com/gpu")],
    ),
    "a volume in a zone that has a node": ([web(volumes=MOUNT), *volume_in_zone("data", "a")], []),
    "an autoscaler in a cluster that is declared complete": (
        [web(), AUTOSCALER, policy(cluster={"complete": True})],
        [],
    ),
    "an add-on keeps the boot taints that remain after the CNI has started": (
        [web(priorityClassName="system-cluster-critical")],
        [named("node.kubernetes.io/network-unavailable"), named(UNINITIALIZED)],
    ),
}


@pytest.mark.parametrize(("objects", "kept"), NARROWED.values(), ids=NARROWED)
def test_a_blanket_is_narrowed_when_that_is_safe(tmp_path, objects, kept):
    spec, _ = fixed(tmp_path, *objects, PLAIN)
    assert spec["tolerations"] == [*kept, *TIMED]


def test_a_bootstrap_workload_keeps_the_well_known_startup_taints_if_no_pool_is_defined(tmp_path):
    spec, result = fixed(tmp_path, web(annotations=BOOTSTRAP, hostNetwork=True), PLAIN)
    assert m.toleration("node.cilium.io/agent-not-ready") in spec["tolerations"]
    assert m.toleration("node.cluster.x-k8s.io/uninitialized") in spec["tolerations"]
    assert not result.unfixed


def test_a_near_miss_stays_beside_its_correction_if_a_pool_may_be_at_zero(tmp_path):
    workload = m.deployment("web", tolerations=[named("gpu", "present")])
    spec, _ = fixed(tmp_path, workload, pool_node("gpu", m.taint("gpu", "true")), AUTOSCALER)
    assert spec["tolerations"] == [named("gpu", "present"), named("gpu", "true")]


def test_a_pasted_node_is_not_the_whole_cluster(tmp_path):
    write(tmp_path / "web.yaml", web())
    (tmp_path / "node.txt").write_text(
        "Name:               n1\nRoles:              <none>\nLabels:             kubernetes.io/os=linux\n"
        "Annotations:        <none>\nTaints:             <none>\nUnschedulable:      false\n"
    )
    result = taintwise.fix(taintwise.load(tmp_path), write=True)
    assert not result.files
    assert "Node n1 comes from pasted" in result.unfixed[0].reason


def test_opening_a_known_pool_does_not_excuse_closing_an_unseen_one(tmp_path):
    any_effect = {"key": "team", "operator": "Exists", "efect": "NoSchedule"}
    workload = m.deployment("web", tolerations=[any_effect, named("gpu", "present")])
    _, result = fixed(tmp_path, workload, pool_node("gpu", m.taint("gpu", "true")))
    assert not result.files
    assert "not in the input" in result.unfixed[0].reason
