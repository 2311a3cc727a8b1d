"""The rules about agents, operating systems, taints that stay, autoscalers and budgets."""

from datetime import UTC, datetime, timedelta

import pytest

from controlplane import manifests as m

CILIUM = m.taint("node.cilium.io/agent-not-ready")
UNINITIALIZED = m.taint("node.cloudprovider.kubernetes.io/uninitialized", "true")
TAG = "k8s.io/cluster-autoscaler/node-template/taint/"


@pytest.fixture
def of_rule(check):
    return lambda rule, *manifests: [each for each in check(*manifests).findings if each.rule == rule]


def aged(minutes, *taints, name="n1"):
    """Its heartbeat is now."""
    born = datetime.now(UTC) - timedelta(minutes=minutes)
    node = m.node(name, taints=list(taints))
    node["metadata"]["creationTimestamp"] = node["status"]["conditions"][0]["lastTransitionTime"] = m.timestamp(born)
    return node


def system_agent(name, **spec):
    return m.daemonset(name, "kube-system", **{"tolerations": [m.toleration()], **spec})


def pod_of(owner, ready=False):
    return m.pod("p", "kube-system", owner=owner, node="n1", status=m.running(ready=ready))


@pytest.mark.parametrize(
    ("manifests", "said"),
    [
        ([aged(60, CILIUM)], "for 60 minutes"),
        ([aged(60, CILIUM), system_agent("flannel")], "No cilium DaemonSet"),
        ([aged(1, CILIUM), system_agent("cilium", tolerations=[])], "kube-system/cilium cannot run"),
        ([aged(1, CILIUM), system_agent("cilium", nodeSelector={"a": "b"})], "does not select this node"),
        ([aged(60, CILIUM), system_agent("cilium"), pod_of(system_agent("cilium"))], "its pod p is not ready"),
        ([aged(1, UNINITIALIZED), m.deployment("cloud-controller-manager")], "cloud-controller-manager cannot run"),
        ([aged(1, m.taint("ToBeDeletedByClusterAutoscaler", "1700000000"))], "removed by cluster-autoscaler"),
        ([aged(1, m.taint("karpenter.sh/disrupted")), m.deployment("karpenter", replicas=0)], "scaled to zero"),
    ],
)
def test_a_stuck_taint_comes_with_who_should_remove_it_and_why_they_do_not(of_rule, manifests, said):
    (finding,) = of_rule("stuck-taint", *manifests)
    assert (finding.severity, finding.nodes) == ("warning", ("n1",))
    assert said in finding.message


@pytest.mark.parametrize(("policy", "is_cycle"), [("ClusterFirst", True), ("Default", False)])
def test_a_cloud_controller_that_needs_the_clusters_dns_waits_for_itself(of_rule, policy, is_cycle):
    dns = m.deployment("coredns", "kube-system", labels={"k8s-app": "kube-dns"})
    controller = system_agent("cloud-controller-manager", dnsPolicy=policy)
    (finding,) = of_rule("stuck-taint", aged(60, UNINITIALIZED), dns, controller, pod_of(controller))
    assert ("dnsPolicy: Default" in finding.hint) is is_cycle


def replaced_agent():
    pod = pod_of(system_agent("cilium"))
    pod["metadata"]["creationTimestamp"] = m.timestamp()
    return [aged(6000, CILIUM), system_agent("cilium"), pod]


@pytest.mark.parametrize(
    "manifests",
    [
        pytest.param([aged(2, CILIUM), system_agent("flannel")], id="a new node"),
        pytest.param(replaced_agent(), id="an old node whose agent was just replaced"),
        pytest.param([aged(6000, m.taint("karpenter.sh/disrupted"))], id="a disruption of unknown age"),
        pytest.param([aged(6000, m.taint("team", "a"))], id="a lasting taint"),
        pytest.param([aged(1, m.taint("DeletionCandidateOfClusterAutoscaler", "1", "PreferNoSchedule"))], id="soft"),
        pytest.param(
            [aged(1, UNINITIALIZED), m.node("n2"), m.deployment("cloud-controller-manager")], id="a remover elsewhere"
        ),
    ],
)
def test_a_taint_that_may_still_go_is_not_stuck(of_rule, manifests):
    assert of_rule("stuck-taint", *manifests) == []


RESERVED = [m.node("open"), m.node("reserved", taints=[m.taint("team", "a")])]
TEAM = [m.toleration("team", "a")]


def csi_plugin(**spec):
    registrar = {"name": "r", "args": ["--kubelet-registration-path=/var/lib/kubelet/plugins/nfs.example.com/csi.sock"]}
    return m.daemonset("nfs", containers=[registrar], **spec)


def storage_class(**metadata):
    return m.manifest("storage.k8s.io/v1", "StorageClass", "shared", provisioner="nfs.example.com", **metadata)


def with_claim(**claim):
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    return [
        m.deployment("web", tolerations=TEAM, volumes=volumes),
        m.manifest("v1", "PersistentVolumeClaim", "data", spec=claim),
    ]


def with_claim_template():
    owner = m.statefulset("web", tolerations=TEAM)
    owner["spec"]["volumeClaimTemplates"] = [{"spec": {"storageClassName": "shared"}}]
    return owner


@pytest.mark.parametrize(
    "manifests",
    [
        [m.deployment("web", tolerations=TEAM, volumes=[{"name": "v", "csi": {"driver": "nfs.example.com"}}])],
        [
            *with_claim(volumeName="v"),
            m.manifest("v1", "PersistentVolume", "v", spec={"csi": {"driver": "nfs.example.com"}}),
        ],
        [*with_claim(storageClassName="shared"), storage_class()],
        [*with_claim(), storage_class(annotations={"storageclass.kubernetes.io/is-default-class": "true"})],
        [with_claim_template(), storage_class()],
    ],
)
def test_a_volume_needs_its_node_plugin_wherever_the_pod_may_land(of_rule, manifests):
    (finding,) = of_rule("missing-agent", *RESERVED, csi_plugin(), *manifests)
    assert (finding.object.name, finding.nodes) == ("web", ("reserved",))
    assert of_rule("missing-agent", *RESERVED, csi_plugin(tolerations=TEAM), *manifests) == []
    assert of_rule("missing-agent", *RESERVED, *manifests) == []


@pytest.mark.parametrize("other_name", ["a-windows", "z-windows"])
def test_a_missing_agent_is_the_daemonset_that_selects_the_nodes(of_rule, other_name):
    other = csi_plugin(nodeSelector={"kubernetes.io/os": "windows"})
    other["metadata"]["name"] = other_name
    (finding,) = of_rule(
        "missing-agent", *RESERVED, other, csi_plugin(), *with_claim(storageClassName="shared"), storage_class()
    )
    assert "nfs does not tolerate team=a:NoSchedule" in finding.message
    assert other_name not in finding.message + finding.hint


def test_a_gpu_pod_needs_the_device_plugin_on_the_nodes_that_it_is_meant_for(of_rule):
    def trainer(tolerations):
        return m.deployment(
            "train", tolerations=tolerations, containers=[{"resources": {"limits": {"nvidia.com/gpu": 1}}}]
        )

    plugin = m.daemonset("nvidia-device-plugin")
    assert [each.nodes for each in of_rule("missing-agent", *RESERVED, plugin, trainer(TEAM))] == [("reserved",)]
    assert of_rule("missing-agent", *RESERVED, plugin, trainer([m.toleration()])) == []


@pytest.mark.parametrize(
    ("spec", "fires"),
    [
        ({}, True),
        ({"nodeSelector": {"team": "a"}}, True),
        ({"tolerations": []}, False),
        ({"nodeSelector": {"kubernetes.io/os": "windows"}}, False),
        ({"nodeSelector": {"pool": "win"}}, False),
    ],
)
def test_only_a_workload_that_leaves_the_system_open_lands_on_windows(of_rule, spec, fires):
    labels = {"kubernetes.io/os": "windows", "pool": "win", "team": "a"}
    nodes = [m.node("linux", labels={"team": "a"}), m.node("win", labels=labels, taints=[m.taint("os", "windows")])]
    found = of_rule("lands-on-other-os", *nodes, m.daemonset("agent", **{"tolerations": [m.toleration()], **spec}))
    assert [each.nodes for each in found] == [("win",)] * fires


@pytest.mark.parametrize(
    ("section", "group", "said"),
    [
        ("nodeGroups", {}, "does not have the pool's taint a=b:NoSchedule"),
        ("nodeGroups", {"tags": {f"{TAG}a": "b:NO_SCHEDULE"}}, "ignores the node template's entry for a"),
        (
            "nodeGroups",
            {"minSize": 1, "tags": {f"{TAG}a": "c:NoSchedule"}},
            "taint a=c:NoSchedule, but the pool's nodes do not",
        ),
        ("managedNodeGroups", {"tags": {f"{TAG}x": ":NoSchedule"}}, "taint x:NoSchedule, but the pool's nodes do not"),
        ("nodeGroups", {"tags": {f"{TAG}a": "b:NoSchedule"}}, None),
        ("nodeGroups", {"tags": {f"{TAG}a": "${VALUE}"}}, None),
        ("nodeGroups", {"minSize": 1}, None),
        ("nodeGroups", {"propagateASGTags": True}, None),
        ("managedNodeGroups", {}, None),
    ],
)
def test_the_autoscalers_tags_must_match_a_groups_taints(of_rule, section, group, said):
    group = {"name": "g", "minSize": 0, "maxSize": 3, "taints": [m.taint("a", "b")], **group}
    found = of_rule("autoscaler-mismatch", m.manifest("eksctl.io/v1alpha5", "ClusterConfig", "c", **{section: [group]}))
    assert [said in each.message for each in found] == [True] * bool(said)


@pytest.mark.parametrize(("stated", "fires"), [("", True), ("a=b:NoSchedule", False)])
def test_a_cluster_api_pool_at_zero_needs_its_bootstrap_taints_in_the_annotation(of_rule, stated, fires):
    size = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-{}-size"
    notes = {
        size.format("min"): "0",
        size.format("max"): "3",
        "capacity.cluster-autoscaler.kubernetes.io/taints": stated,
    }
    machine = {"spec": {"bootstrap": {"configRef": {"kind": "KubeadmConfig", "name": "c"}}}}
    pool = m.manifest("cluster.x-k8s.io/v1beta1", "MachinePool", "p", annotations=notes, spec={"template": machine})
    joining = {"joinConfiguration": {"nodeRegistration": {"taints": [m.taint("a", "b")]}}}
    config = m.manifest("bootstrap.cluster.x-k8s.io/v1beta1", "KubeadmConfig", "c", spec=joining)
    assert len(of_rule("autoscaler-mismatch", pool, config)) == fires


def pod_autoscaler(most):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "maxReplicas": most}
    return m.manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec=spec)


def scaled_object(target="web", **spec):
    return m.manifest("keda.sh/v1alpha1", "ScaledObject", "queue", spec={"scaleTargetRef": {"name": target}, **spec})


@pytest.mark.parametrize(
    ("replicas", "others", "fires"),
    [
        (1, [m.pdb("web", minAvailable=1)], True),
        (9, [m.pdb("web", maxUnavailable=0)], True),
        (3, [m.pdb("web", minAvailable="80%")], True),
        (9, [m.pdb("web", maxUnavailable=1), m.pdb("all", labels={}, maxUnavailable=1)], True),
        (1, [m.pdb("web", minAvailable="100%"), pod_autoscaler(5)], True),
        (1, [m.pdb("web", minAvailable=1), pod_autoscaler(5)], False),
        (1, [m.pdb("web", minAvailable=1), scaled_object()], False),
        (1, [m.pdb("web", minAvailable=1), scaled_object(maxReplicaCount="${MOST}")], False),
        (1, [m.pdb("web", minAvailable=1), scaled_object(maxReplicaCount=1)], True),
        (1, [m.pdb("web", minAvailable=1), scaled_object("api")], True),
        ("${REPLICAS}", [m.pdb("web", minAvailable=1)], False),
        (2, [m.pdb("web", minAvailable=1)], False),
        (1, [m.pdb("web", maxUnavailable="10%")], False),
        (0, [m.pdb("web", minAvailable=1)], False),
        (1, [m.pdb("all", labels={}, minAvailable=1), m.deployment("api")], False),
    ],
)
def test_a_budget_blocks_a_drain_only_if_no_scale_allows_an_eviction(of_rule, replicas, others, fires):
    assert len(of_rule("blocks-drain", m.deployment("web", replicas=replicas), *others)) == fires
