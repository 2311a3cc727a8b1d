"""The rules that need nodes."""

import pytest

from controlplane import manifests as m
from taintwise.model.cluster import Cluster
from taintwise.model.policy import Policy
from taintwise.state.cluster import ClusterState

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
NOT_READY = "node.kubernetes.io/not-ready"
CILIUM, EBS = "node.cilium.io/agent-not-ready", "ebs.csi.aws.com/agent-not-ready"
UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
PLAIN = m.node("plain")
GPU = m.node("gpu", taints=[m.taint("gpu", "true")], labels={"pool": "gpu"})
MASTER = m.node("master", taints=[m.taint(CONTROL_PLANE)])
SELF = {"labelSelector": {"matchLabels": {"app": "app"}}, "topologyKey": m.HOSTNAME}
SPREAD = SELF | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
APART = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [SELF]}}
BOOT = [m.toleration(key, effect="NoSchedule") for key in (NOT_READY, "node.kubernetes.io/network-unavailable")]
EVICTING = m.node("n", taints=[m.taint("maintenance", effect="NoExecute")])


def app(*tolerations, **options):
    return m.deployment("app", tolerations=list(tolerations), **options)


def running_on(node, **spec):
    return m.pod("web-1", node=node, owner=m.replicaset("web"), status=m.running(), **spec)


ERROR = {"unschedulable": "error"}
CASES = {
    "every node is tainted": ([GPU, app()], ERROR),
    "PreferNoSchedule does not block": ([m.node("n", taints=[m.taint("k", effect="PreferNoSchedule")]), app()], {}),
    "zero replicas need no node": ([GPU, app(replicas=0)], {}),
    "no node has the label": ([PLAIN, app(nodeSelector={"pool": "gpu"})], ERROR),
    "no node is large enough": ([PLAIN, app(cpu="5")], ERROR),
    "nor for an amount that the API server stores but no machine has": ([PLAIN, app(memory="1e200")], ERROR),
    "a full node is not a fault": ([PLAIN, running_on("plain", cpu="4"), app(cpu="4")], {}),
    "a node with no allocatable has unknown room": ([m.manifest("v1", "Node", "n"), app(cpu="500")], {}),
    "a resource that a node does not state is zero": (
        [PLAIN, app(containers=[{"name": "a", "resources": {"limits": {"nvidia.com/gpu": 1}}}])],
        ERROR,
    ),
    "another scheduler may know better": ([GPU, app(schedulerName="other")], {"unschedulable": "warning"}),
    "the pods that it wants to be near may come": (
        [
            PLAIN,
            app(
                affinity={
                    "podAffinity": {
                        "requiredDuringSchedulingIgnoredDuringExecution": [
                            SELF | {"labelSelector": {"matchLabels": {"app": "db"}}}
                        ]
                    }
                }
            ),
        ],
        {},
    ),
    "a spread counts the tainted node": ([PLAIN, MASTER, app(replicas=2, topologySpreadConstraints=[SPREAD])], ERROR),
    "unless it honours taints": (
        [PLAIN, MASTER, app(replicas=2, topologySpreadConstraints=[SPREAD | {"nodeTaintsPolicy": "Honor"}])],
        {},
    ),
    "anti-affinity needs the tainted node": ([PLAIN, MASTER, app(replicas=2, affinity=APART)], ERROR),
    "too few nodes is not a fault in taints": ([PLAIN, app(replicas=2, affinity=APART)], {}),
    "nodeName passes NoSchedule": ([GPU, app(node="gpu")], {}),
    "but loops on NoExecute": ([EVICTING, app(node="n")], {"eviction-loop": "warning"} | ERROR),
    "as does a timed toleration": (
        [EVICTING, app(m.toleration("maintenance", seconds=9))],
        {"eviction-loop": "warning"},
    ),
    "an agent misses a tainted node": ([PLAIN, GPU, m.daemonset("agent")], {"agent-gap": "warning"}),
    "but not one that it does not select": ([PLAIN, GPU, m.daemonset("agent", nodeSelector={m.HOSTNAME: "plain"})], {}),
    "nor a virtual one": (
        [m.node("v", labels={"type": "virtual-kubelet"}, taints=[m.taint("virtual")]), m.daemonset("agent")],
        {},
    ),
    "nor for a passing taint": ([m.node("n", taints=[m.taint("karpenter.sh/disrupted")]), m.daemonset("agent")], {}),
    "missing the control plane is usual": ([PLAIN, MASTER, m.daemonset("agent")], {"agent-gap": "note"}),
    "unless it tried": (
        [MASTER, m.daemonset("agent", tolerations=[m.toleration("node-role.kubernetes.io/master")])],
        {"agent-gap": "warning"},
    ),
    "a pod outlives a taint": ([PLAIN, GPU, running_on("gpu")], {"violates-taint": "warning"}),
    "a cordon does not count": (
        [PLAIN, m.node("n", unschedulable=True, taints=[m.taint("node.kubernetes.io/unschedulable")]), running_on("n")],
        {},
    ),
    "nor does a startup taint": ([PLAIN, m.node("n", taints=[m.taint(CILIUM)]), running_on("n")], {}),
    "a static pod comes back anyway": (
        [MASTER, m.pod("etcd", node="master", owner=MASTER, status=m.running())],
        {},
    ),
    "a toleration does not pin": ([PLAIN, GPU, app(m.toleration("gpu"))], {"not-pinned": "note"}),
    "a soft taint after it hides nothing": (
        [
            PLAIN,
            m.node("gpu", taints=[m.taint("gpu"), m.taint("gpu", effect="PreferNoSchedule")]),
            app(m.toleration("gpu")),
        ],
        {"not-pinned": "note"},
    ),
    "a selector does": ([PLAIN, GPU, app(m.toleration("gpu"), nodeSelector={"pool": "gpu"})], {}),
    "the control plane is not a dedicated pool": ([PLAIN, MASTER, app(m.toleration(CONTROL_PLANE))], {}),
}


@pytest.mark.parametrize(("manifests", "expected"), CASES.values(), ids=CASES)
def test_a_small_cluster(verdicts, manifests, expected):
    assert verdicts(*manifests) == expected


def test_nodes_that_are_not_complete_make_it_a_warning(verdicts):
    assert verdicts(GPU, app(), policy={"cluster": {"complete": False}}) == {"unschedulable": "warning"}


@pytest.mark.parametrize(
    ("toleration", "words"),
    [
        (m.toleration("gpu", "present"), "tolerates gpu=present, but the taint is gpu=true"),
        ({"key": "gpu"}, "tolerates gpu only with an empty value"),
        (m.toleration("gpu", effect="NoExecute"), "with the effect NoExecute, but the taint's effect is NoSchedule"),
        (m.toleration("GPU"), "tolerates GPU, but the taint's key is gpu"),
    ],
)
def test_a_message_names_the_near_miss(check, toleration, words):
    (finding,) = check(GPU, app(toleration)).findings
    assert words in finding.message
    assert finding.nodes == ("gpu",)


def test_a_bound_volume_ties_it_to_a_tainted_node(check):
    term = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["gpu"]}]}
    volume = m.manifest(
        "v1", "PersistentVolume", "pv", spec={"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
    )
    claim = m.manifest("v1", "PersistentVolumeClaim", "data", "default", spec={"volumeName": "pv"})
    mount = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    elsewhere = m.deployment("app", "other", volumes=mount)
    (finding,) = check(PLAIN, GPU, volume, claim, elsewhere, app(volumes=mount)).findings
    assert "Node plain: the volume of claim data needs pool=gpu." in finding.message
    assert "Node gpu: the pod does not tolerate gpu=true:NoSchedule." in finding.message


def test_a_pod_that_is_too_large_is_told_the_requested_and_the_allocatable_amount(check):
    large = m.deployment("app", containers=[{"name": "app", "image": "app", "resources": {"requests": {"cpu": "900"}}}])
    (finding,) = check(m.node("small") | {"status": {"allocatable": {"cpu": "2", "pods": "110"}}}, large).findings
    assert "Node small: the pod requests 900 cpu, and the node has only 2 allocatable." in finding.message


def blocked(result):
    return {finding.object.name: finding.message for finding in result.findings if finding.rule == "blocks-bootstrap"}


def booting(*keys):
    return m.node("n", taints=[m.taint(key) for key in keys])


def test_uninitialized_is_demanded_only_where_a_node_carries_it(check):
    operator = app(*BOOT, annotations={"taintwise.dev/role": "bootstrap"})
    assert blocked(check(PLAIN, operator)) == {}
    assert UNINITIALIZED in blocked(check(booting(UNINITIALIZED), operator))["app"]


def test_two_removers_that_wait_for_each_other_are_a_cycle(check):
    cilium = m.daemonset("cilium", hostNetwork=True, tolerations=[*BOOT, m.toleration(CILIUM)])
    driver = m.daemonset("ebs-csi-node", hostNetwork=True, tolerations=[*BOOT, m.toleration(EBS)])
    found = blocked(check(booting(CILIUM, EBS), cilium, driver))
    assert found["cilium"].endswith(
        f"Deadlock: cilium cannot run until the taint {EBS} is removed, and that taint stays until ebs-csi-node runs; "
        f"ebs-csi-node cannot run until the taint {CILIUM} is removed, and that taint stays until cilium runs."
    )
    assert set(found) == {"cilium", "ebs-csi-node"}


def test_removers_that_can_go_in_turn_are_fine(check):
    cilium = m.daemonset("cilium", hostNetwork=True, tolerations=[m.toleration()])
    driver = m.daemonset("ebs-csi-node", tolerations=[m.toleration(EBS)])
    assert blocked(check(booting(CILIUM, EBS), cilium, driver)) == {}


def test_a_remover_that_needs_the_pod_network_waits_for_it_whatever_it_tolerates(check):
    cilium = m.daemonset("cilium", hostNetwork=True, tolerations=[*BOOT, m.toleration(CILIUM)])
    driver = m.daemonset("ebs-csi-node", tolerations=[m.toleration()])
    found = blocked(check(booting(EBS), cilium, driver))
    assert list(found) == ["cilium"]
    wait = "ebs-csi-node cannot run until the pod network works, and the network does not work until cilium runs"
    assert wait in found["cilium"]


def test_a_remover_that_a_lasting_taint_keeps_away_never_removes_its_own(check):
    driver = m.daemonset("ebs-csi-node", tolerations=[m.toleration(EBS)])
    assert f"nothing removes the taint {EBS}" in blocked(check(booting(EBS, "dedicated"), driver))["ebs-csi-node"]


def spreading(name, selects):
    spread = SPREAD | {"labelSelector": {"matchLabels": {"app": selects}}}
    return m.deployment(name, replicas=2, topologySpreadConstraints=[spread])


def apart(name, namespace="default", **fields):
    term = SELF | {"labelSelector": {"matchLabels": {"app": name}}} | fields
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    return m.deployment(name, namespace, replicas=2, affinity={"podAntiAffinity": required})


LOOKALIKES = {
    "the spread selects its own pods": (spreading("short", "short"), spreading("fine", "short")),
    "the anti-affinity covers its own namespace": (
        apart("short", "a", namespaces=["a"]),
        apart("short", "b", namespaces=["a"]),
    ),
    "the anti-affinity selects its own namespace": (
        apart("short", "a", namespaceSelector={"matchLabels": {"kubernetes.io/metadata.name": "a"}}),
        apart("short", "b", namespaceSelector={"matchLabels": {"kubernetes.io/metadata.name": "a"}}),
    ),
    "the anti-affinity does not exempt its replicas": (apart("short"), apart("fine", mismatchLabelKeys=["app"])),
    "it has a second replica": (apart("short"), apart("fine") | {"spec": apart("fine")["spec"] | {"replicas": 1}}),
}


@pytest.mark.parametrize(("short", "fine"), LOOKALIKES.values(), ids=LOOKALIKES)
def test_a_workload_does_not_pass_because_a_similar_one_does(check, short, fine):
    (finding,) = check(PLAIN, MASTER, fine, short).findings
    assert str(finding.object) == f"Deployment/{short['metadata']['namespace']}/short"
    assert finding.message.startswith("Only 1 of 2 replicas can be scheduled")


def test_what_a_state_remembers_goes_when_its_policy_changes():
    state = ClusterState(Cluster())

    def is_paused(state):
        return state.policy.paused

    assert not state.cached(is_paused)
    state.change_settings(policy=Policy(paused=True))
    assert state.cached(is_paused)
