"""The parts of the Karpenter model that the proof cannot reach, and the words of the answers."""

import json

import pytest

import taintwise
from controlplane import manifests as m
from support.cli import taintwise as command
from support.controller import RETIRING
from support.objects import node_pool, policy
from support.reconcile import Harness
from support.reconcile import node as harness_node
from support.reconcile import pod as harness_pod
from taintwise.catalog.instance_types import instance_type_named
from taintwise.decode.snapshots import scheduling_facts
from taintwise.formats.documents import Document
from taintwise.model.quantities import Range
from taintwise.state.cluster import ClusterState
from taintwise.state.fit import NOW, WHEN_EMPTY, Situation, can_add_node

AWS = "karpenter.k8s.aws/instance-"
TYPE, OS, ARCH = "node.kubernetes.io/instance-type", "kubernetes.io/os", "kubernetes.io/arch"
SYSTEM_NODE = m.node("system", zone="a", taints=[m.taint("CriticalAddonsOnly")])


def allow(key, *values, operator="In"):
    return {"key": key, "operator": operator, "values": list(values)}


def pool(*requirements, group="karpenter.k8s.aws", kind="EC2NodeClass", **spec):
    class_ref = {"group": group, "kind": kind, "name": "default"}
    made = node_pool("main", requirements=list(requirements), nodeClassRef=class_ref)
    made["spec"] |= spec
    return made


def ec2_class(alias="al2023@latest", zones=(), **spec):
    status = {"subnets": [{"id": f"subnet-{zone}", "zone": zone} for zone in zones]}
    spec["amiSelectorTerms"] = [{"alias": alias}]
    return m.manifest("karpenter.k8s.aws/v1", "EC2NodeClass", "default", spec=spec, status=status)


def web(requests=None, **spec):
    deployment = m.deployment("web", **spec)
    deployment["spec"]["template"]["spec"]["containers"][0]["resources"] = {"requests": requests or {"cpu": "100m"}}
    return deployment


def member(name="member", zone="a", labels=None, **options):
    labels = {"karpenter.sh/nodepool": "main", **(labels or {})}
    return m.node(name, zone=zone, labels=labels, **{"taints": [m.taint("full")], **options})


def ask(*objects, situation=NOW):
    cluster = taintwise.load_objects([SYSTEM_NODE, *objects]).single()
    state = ClusterState(cluster)
    [workload] = [workload for workload in cluster.workloads if workload.ref.name == "web"]
    return can_add_node(state, state.admitted(workload), cluster.pools[0], situation)


def volume(device, size, **fields):
    return {"blockDeviceMappings": [{"deviceName": device, "ebs": {"volumeSize": size}, **fields}]}


DISK = web({"ephemeral-storage": "100Gi"})
GPU = web({"nvidia.com/gpu": "1"})
AZURE = {"group": "karpenter.azure.com", "kind": "AKSNodeClass"}
AUTO_MODE = {"group": "eks.amazonaws.com", "kind": "NodeClass"}
OVERLAY = m.manifest("karpenter.sh/v1alpha1", "NodeOverlay", "fuse", spec={"capacity": {"example.com/fuse": "1"}})
AKS_CLASS = m.manifest("karpenter.azure.com/v1beta1", "AKSNodeClass", "default", spec={"osDiskSizeGB": 64})
CASES = {
    "a small pod on an open pool": ("yes", "", [pool(), web()]),
    "a small pod with no known provider": ("yes", "", [node_pool("main"), web()]),
    "a small pod on Auto Mode": (
        "yes",
        "",
        [pool(allow("eks.amazonaws.com/instance-category", "c"), **AUTO_MODE), web()],
    ),
    "a small pod with a placeholder": ("yes", "", [pool(allow(f"{AWS}family", "${FAMILY}")), web()]),
    "a large pod with a placeholder": (
        "unknown",
        "enough cpu",
        [pool(allow(f"{AWS}family", "${F}")), web({"cpu": "8"})],
    ),
    "a large pod on an open pool": ("unknown", "enough cpu", [pool(), web({"cpu": "60"})]),
    "a large pod and a large node": ("yes", "", [pool(), member(cpu=64), web({"cpu": "60"})]),
    "a large pod and a large size": ("yes", "", [pool(allow(f"{AWS}size", "16xlarge")), web({"cpu": "60"})]),
    "a GPU on an open pool": ("unknown", "enough nvidia.com/gpu", [pool(), GPU]),
    "a GPU from category g": ("yes", "", [pool(allow(f"{AWS}category", "g")), GPU]),
    "a GPU from category m": ("no", "has that resource", [pool(allow(f"{AWS}category", "m")), GPU]),
    "Arm on an open pool": ("unknown", "arch=arm64", [pool(), web(nodeSelector={ARCH: "arm64"})]),
    "Arm that the pool allows": ("yes", "", [pool(allow(ARCH, "amd64", "arm64")), web(nodeSelector={ARCH: "arm64"})]),
    "a plugin's resource that a node has": (
        "no",
        "example.com/fuse",
        [pool(), member(allocatable={"example.com/fuse": "1"}), web({"example.com/fuse": "1"})],
    ),
    "a resource from a NodeOverlay": ("unknown", "example.com/fuse", [pool(), OVERLAY, web({"example.com/fuse": "1"})]),
    "Windows from a Windows class": (
        "yes",
        "",
        [pool(), ec2_class("windows2022@latest"), web(nodeSelector={OS: "windows"})],
    ),
    "Linux from a Windows class": (
        "no",
        OS,
        [pool(), ec2_class("windows2022@latest"), web(nodeSelector={OS: "linux"})],
    ),
    "Windows from an unknown class": ("unknown", "os=windows", [pool(), web(nodeSelector={OS: "windows"})]),
    "a pool that its class contradicts": ("no", "allow no value", [pool(allow(OS, "windows")), ec2_class(), web()]),
    "the default disk": ("no", "smaller disk", [pool(), ec2_class(), DISK]),
    "an unknown disk": ("unknown", "ephemeral-storage", [pool(), DISK]),
    "a large root volume": ("yes", "", [pool(), ec2_class(**volume("/dev/xvda", "200Gi")), DISK]),
    "a large other volume": ("no", "smaller disk", [pool(), ec2_class(**volume("/dev/xvdb", "200Gi")), DISK]),
    "Bottlerocket's data volume": (
        "yes",
        "",
        [pool(), ec2_class("bottlerocket@1", **volume("/dev/xvdb", "200Gi")), DISK],
    ),
    "local disks": ("unknown", "ephemeral-storage", [pool(), ec2_class(instanceStorePolicy="RAID0"), DISK]),
    "Azure's disk": ("no", "smaller disk", [pool(**AZURE), AKS_CLASS, DISK]),
    "too few pods": ("no", "pods", [pool(), ec2_class(kubelet={"maxPods": 1}), m.daemonset("agent"), web()]),
    "a zone of the subnets": ("yes", "", [pool(), ec2_class(zones="ab"), web(nodeSelector={m.ZONE: "b"})]),
    "a zone with no subnet": ("no", "zone=c", [pool(), ec2_class(zones="ab"), web(nodeSelector={m.ZONE: "c"})]),
    "a zone of another pool's node": ("unknown", "zone=a", [pool(), web(nodeSelector={m.ZONE: "a"})]),
    "the zone label of the EBS driver": (
        "yes",
        "",
        [pool(), member(), web(nodeSelector={"topology.ebs.csi.aws.com/zone": "a"})],
    ),
    "reserved capacity": (
        "unknown",
        "reserved",
        [pool(), web(nodeSelector={"karpenter.sh/capacity-type": "reserved"})],
    ),
    "a label that a name does not show": (
        "unknown",
        "bandwidth",
        [pool(), web(nodeSelector={f"{AWS}ebs-bandwidth": "9"})],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_yes_needs_evidence_and_both_situations_agree(case):
    expected, words, objects = CASES[case]
    now, when_empty = ask(*objects), ask(*objects, situation=WHEN_EMPTY)
    assert (now.answer, when_empty.answer) == (expected, expected), now.cause
    assert words in now.cause


def test_a_daemon_set_may_select_a_label_that_is_added_later():
    agent = m.daemonset("web", nodeSelector={"nvidia.com/gpu.present": "true"})
    assert ask(pool(), agent).answer == "unknown"
    assert ask(pool(), web(nodeSelector={"nvidia.com/gpu.present": "true"})).answer == "no"


@pytest.mark.parametrize(("node_class", "expected"), [(None, "unknown"), ("ab", "yes"), ("a", "no")])
def test_a_replica_that_needs_a_zone_of_its_own(node_class, expected):
    term = {"topologyKey": m.ZONE, "labelSelector": {"matchLabels": {"app": "web"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    first = m.pod("first", labels={"app": "web"}, node="member", status=m.running())
    classes = [ec2_class(zones=node_class)] if node_class else []
    assert ask(pool(), *classes, member(), first, web(affinity=apart)).answer == expected


@pytest.mark.parametrize(("promised_cpus", "expected"), [(0, "yes"), (2, "yes"), (5, "unknown"), (8, "no")])
def test_pods_that_were_promised_room_count_in_whole_nodes(promised_cpus, expected):
    objects = pool(allow(TYPE, "m5.xlarge"), limits={"cpu": "7"}), web({"cpu": "1"})
    assert ask(*objects, situation=Situation(promised={"cpu": promised_cpus * 1000})).answer == expected


@pytest.mark.parametrize(("cpu_limit", "pending"), [("100", 0), ("8", 2)])
def test_the_pods_of_a_simulated_drain_share_the_limits(cpu_limit, pending):
    owner = m.replicaset("web", replicas=4, cpu=3)
    pods = [harness_pod(f"web-{number}", "old", owner=owner, labels={"app": "web"}, cpu=3) for number in range(4)]
    inventory = taintwise.load_objects([pool(limits={"cpu": cpu_limit}), m.node("old", cpu=16), owner, *pods])
    outcomes = [pod.outcome for pod in taintwise.simulate(inventory, "drain", "old").pods]
    assert (outcomes.count("needs-new-node"), len(outcomes)) == (4 - pending, 4)


def not_ready(made):
    conditions = [m.condition("Ready", False, reason="UnhealthyDependents")]
    conditions.append(m.condition("NodeClassReady", False, reason="NodeClassNotFound") | {"message": "hunter2"})
    return made | {"status": {"conditions": conditions}}


def test_a_pool_that_is_not_ready_is_explained_and_is_no_finding():
    inventory = taintwise.load_objects([SYSTEM_NODE, not_ready(pool()), web()])
    explanation = taintwise.explain(inventory, "deploy/web")
    assert explanation.schedulable is False
    assert "NodePool main is not Ready (NodeClassNotFound)" in explanation.autoscaler
    assert taintwise.check(inventory).findings == ()


def test_a_snapshot_keeps_the_status_and_the_node_class_but_no_free_text():
    node_class = ec2_class(zones="ab", userData="hunter2", role="hunter2", **volume("/dev/xvda", "200Gi"))
    node_class["spec"]["blockDeviceMappings"][0]["ebs"]["kmsKeyID"] = "hunter2"
    kept = [scheduling_facts(Document.of_data(manifest)) for manifest in (not_ready(pool()), node_class)]
    assert "hunter2" not in str(kept)
    assert "subnet-" not in str(kept)
    result = ask(*kept, web({"ephemeral-storage": "100Gi"}, nodeSelector={m.ZONE: "b"}))
    assert (result.fit.answer, result.growth.cause) == ("yes", "NodePool main is not Ready (NodeClassNotFound)")


@pytest.mark.parametrize(("cpus", "is_evicted"), [(8, True), (60, False)])
def test_the_controller_does_not_evict_on_unknown(cpus, is_evicted):
    old = harness_node("old", cpu=64, taints=[m.taint(RETIRING)])
    running = harness_pod("web", "old", owner=m.replicaset("web"), cpu=cpus)
    controller = Harness(policy(evict={"taints": [RETIRING], "settleFor": "0s"}), pool(), old, running)
    assert bool(controller.wait(60).evicted) is is_evicted


@pytest.mark.parametrize(
    ("name", "arch", "cpus", "gibibytes", "gpus"),
    [
        ("m7g.large", "arm64", 2, 8, 0),
        ("c6i.12xlarge", "amd64", 48, 96, 0),
        ("t3.micro", "amd64", 2, 1, 0),
        ("c4.8xlarge", "amd64", 36, 60, 0),
        ("g5.12xlarge", "amd64", 48, 192, 4),
        ("Standard_D4pls_v5", "arm64", 4, 8, 0),
        ("Standard_NC4as_T4_v3", "amd64", 4, 28, 1),
        ("n2-highmem-8", "amd64", 8, 64, 0),
        ("n2-custom-8-24576", "amd64", 8, 24, 0),
        ("t2a-standard-4", "arm64", 4, 16, 0),
    ],
)
def test_a_name_gives_the_architecture_and_the_size(name, arch, cpus, gibibytes, gpus):
    instance_type = instance_type_named(name)
    assert (instance_type.features["arch"], instance_type.number("cpu")) == (arch, Range(cpus, cpus))
    memory, devices = instance_type.number("memory"), instance_type.capacity("nvidia.com/gpu")
    assert 0.5 * gibibytes * 1024 <= memory.least <= gibibytes * 1024 <= memory.most
    assert bool(devices.most) == bool(devices.least) == bool(gpus)


@pytest.mark.parametrize("name", ["m5.metal", "Standard_D3_v2", "Standard_E8-4s_v5", "a2-highgpu-1g", "large", ""])
def test_a_name_that_does_not_count_cpus_leaves_them_unknown(name):
    assert instance_type_named(name).number("cpu").least == 0


@pytest.mark.parametrize(("cpus", "outcome", "exit_code"), [(8, "needs-new-node", 0), (60, "unknown", 1)])
def test_drain_refuses_to_evict_on_unknown(tmp_path, cpus, outcome, exit_code):
    owner = m.replicaset("web", cpu=cpus)
    objects = [pool(), m.node("old", cpu=64), owner, harness_pod("web", "old", owner=owner, cpu=cpus)]
    [simulated] = taintwise.simulate(taintwise.load_objects(objects), "drain", "old").pods
    assert simulated.outcome == outcome
    (tmp_path / "dump.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    assert command("drain", "old", "--dry-run", "-f", tmp_path / "dump.json").code == exit_code


def test_the_controller_names_the_node_pool_that_is_not_ready():
    old, running = harness_node("old", taints=[m.taint(RETIRING)]), harness_pod("web", "old", owner=m.replicaset("web"))
    controller = Harness(policy(evict={"taints": [RETIRING], "settleFor": "0s"}), not_ready(pool()), old, running)
    assert not controller.wait(60).evicted
    assert "a new node is needed, but NodePool main is not Ready (NodeClassNotFound)" in controller.reasons


@pytest.mark.parametrize(("value", "is_evicted"), [("1h", True), ("true", False), ("48h", False), ("soon", False)])
def test_do_not_disrupt_with_a_duration_spares_a_pod_only_for_that_long(value, is_evicted):
    annotations = {"karpenter.sh/do-not-disrupt": value}
    running = harness_pod("web", "old", owner=m.replicaset("web"), born=-1800, annotations=annotations)
    rules = policy(evict={"taints": [RETIRING], "settleFor": "0s", "spare": ["annotated"]})
    controller = Harness(rules, harness_node("old", taints=[m.taint(RETIRING)]), harness_node("new"), running)
    assert not controller.wait(1790).evicted
    assert bool(controller.wait(20).evicted) is is_evicted
