"""The YAML formats, each in the shape that its documentation gives."""

import pytest

from support.objects import policy
from support.pools import CONTROL_PLANE, COREDNS, size, web

WEB = "Deployment/default/web"
EKSCTL = """
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: shop, region: eu-west-1}
nodeGroups:
- name: listed
  taints: [{key: a, value: b, effect: NoSchedule}]
- name: mapped
  minSize: 0
  maxSize: 4
  taints: {a: "b:NoSchedule", c: ":NoExecute", d: PreferNoSchedule}
managedNodeGroups:
- name: scripted
  overrideBootstrapCommand: /etc/eks/bootstrap.sh ${NAME} --kubelet-extra-args --register-with-taints=a=b:NoSchedule
- name: templated
  taints: [{key: "${KEY}", effect: NoSchedule}]
- name: plain
  desiredCapacity: 0
  preBootstrapCommands: ["echo ${HOME}"]
"""
KOPS = """
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: shop.example.com}
spec:
  kubelet: {taints: ["everywhere:NoSchedule"]}
  containerd: {nvidiaGPU: {enabled: true}}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: control, labels: {kops.k8s.io/cluster: shop.example.com}}
spec: {role: Master, machineType: m5.large, minSize: 1, maxSize: 1}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: gpu, labels: {kops.k8s.io/cluster: shop.example.com}}
spec: {role: Node, machineType: g4dn.xlarge, minSize: 0, maxSize: 2, taints: ["a=:NoExecute", "everywhere:NoSchedule"]}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: bastions}
spec: {role: Bastion}
"""
OPENSHIFT = """
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata: {name: infra, namespace: openshift-machine-api}
spec:
  replicas: 0
  template:
    metadata: {labels: {on-the-machine: "yes"}}
    spec:
      metadata: {labels: {node-role.kubernetes.io/infra: ""}}
      taints: [{key: node-role.kubernetes.io/infra, effect: NoSchedule}]
      providerSpec: {value: {instanceType: m6i.large}}
"""
MACHINE_AUTOSCALER = """---
apiVersion: autoscaling.openshift.io/v1beta1
kind: MachineAutoscaler
metadata: {name: scaler, namespace: openshift-machine-api}
spec: {minReplicas: 0, maxReplicas: 3, scaleTargetRef: {kind: MachineSet, name: infra}}
"""
MACHINE_DEPLOYMENT = """
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata:
  name: workers
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "0"
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "5"
spec:
  clusterName: shop
  template:
    metadata: {labels: {node-role.kubernetes.io/worker: "", stays: behind}}
    spec:
      bootstrap: {configRef: {kind: KubeadmConfigTemplate, name: workers}}
"""
CLUSTER_API = """---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: KubeadmConfigTemplate
metadata: {name: workers}
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          name: "{{ ds.meta_data.local_hostname }}"
          kubeletExtraArgs: {node-labels: "tier=web,disk=ssd"}
          taints: [{key: a, value: b, effect: NoSchedule}]
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Cluster
metadata: {name: shop}
spec: {controlPlaneRef: {kind: KubeadmControlPlane, name: control}}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: KubeadmControlPlane
metadata: {name: control}
spec: {replicas: 3, kubeadmConfigSpec: {}}
"""


def node_pool(name="p", spec=None, labels=None, **template):
    body = {"template": {"metadata": {"labels": labels or {}}, "spec": template}, **(spec or {})}
    return {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": body}


def kubeadm(kind="InitConfiguration", **fields):
    return {"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": kind, **fields}


def test_eksctl_groups_have_taints_in_either_form(repository):
    assert repository.write({"cluster.yaml": EKSCTL}).taints() == {
        "listed": ["a=b:NoSchedule"],
        "mapped": ["a=b:NoSchedule", "c:NoExecute", "d:PreferNoSchedule"],
        "scripted": ["a=b:NoSchedule"],
        "templated": ["?"],
        "plain": [],
    }
    sizes = {name: size(pool) for name, pool in repository.pools().items()}
    assert (sizes["listed"], sizes["mapped"], sizes["plain"]) == (
        (2, 2, "none"),
        (0, 4, "cluster-autoscaler"),
        (0, 0, "none"),
    )


@pytest.mark.parametrize(
    ("group", "rule"),
    [
        ("taints: {a: 'b:NoSchedule'}", "invalid-taint"),
        ("taints: [{key: a, effect: NO_SCHEDULE}]", "invalid-taint"),
        ("taints: [{key: a, value: true, effect: NoSchedule}]", "invalid-taint"),
        ("taints: [{key: a, valeu: b, effect: NoSchedule}]", "unknown-field"),
        ("taint: [{key: a, effect: NoSchedule}]", "unknown-field"),
    ],
)
def test_what_eksctl_would_refuse_in_a_managed_group_is_found_on_its_line(repository, group, rule):
    findings = repository.write({"cluster.yaml": f"{EKSCTL}- name: wrong\n  {group}\n"}).check().findings
    # `mapped` scales from zero, and has no tags for its taints.
    assert {each.pools: each.rule for each in findings} == {("wrong",): rule, ("mapped",): "autoscaler-mismatch"}
    assert [each.location.text for each in findings if each.pools == ("wrong",)] == [group]


@pytest.mark.parametrize(
    ("section", "error"),
    [
        ("nodeGroups: {name: a}", "cluster.yaml:4: nodeGroups: expected a list"),
        ("nodeGroups: [a]", "cluster.yaml:4: nodeGroups[0]: expected a mapping"),
        ("nodeGroups: [{name: a, minSize: two}]", "cluster.yaml:4: nodeGroups[0].minSize: expected a whole number"),
    ],
)
def test_a_field_of_the_wrong_type_is_an_input_error(repository, section, error):
    assert repository.write({"cluster.yaml": EKSCTL.partition("nodeGroups")[0] + section}).error() == error


def requirement(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


CPU = "karpenter.k8s.aws/instance-cpu"


@pytest.mark.parametrize(
    ("pool", "selector", "is_schedulable"),
    [
        (node_pool(), {"topology.kubernetes.io/zone": "a", "karpenter.sh/capacity-type": "spot"}, True),
        (node_pool(), {"team": "a"}, False),
        (node_pool(), {"karpenter.sh/nodepool": "other"}, False),
        (node_pool(), {"karpenter.k8s.aws/instance-family": "m5"}, True),
        (node_pool(labels={"team": "a"}), {"team": "a"}, True),
        (node_pool(requirements=[requirement("team", "Exists")]), {"team": "a"}, True),
        (node_pool(requirements=[requirement("team", "In", "a", "b")]), {"team": "c"}, False),
        (
            node_pool(requirements=[requirement("kubernetes.io/arch", "NotIn", "arm64")]),
            {"kubernetes.io/arch": "arm64"},
            False,
        ),
        (node_pool(requirements=[requirement(CPU, "Gte", "8"), requirement(CPU, "Lt", "16")]), {CPU: "8"}, True),
        (node_pool(requirements=[requirement(CPU, "Gte", "8"), requirement(CPU, "Lt", "16")]), {CPU: "16"}, False),
        (node_pool(startupTaints=[{"key": "mine", "effect": "NoSchedule"}]), {}, True),
        (node_pool(taints=[{"key": "mine", "effect": "NoSchedule"}]), {}, False),
        (node_pool(spec={"limits": {"cpu": 0}}), {}, False),
    ],
)
def test_a_karpenter_pool_offers_a_set_of_labels(repository, pool, selector, is_schedulable):
    findings = repository.write({"pool.json": pool, "web.json": web(nodeSelector=selector)}).findings()
    assert findings == ([] if is_schedulable else [("warning", "unschedulable", WEB)])


def test_a_kind_in_the_wrong_case_is_not_passed_over(repository):
    assert repository.write({"p.json": node_pool() | {"kind": "Nodepool"}}).error().endswith("did you mean NodePool?")


def test_karpenter_taints_at_the_wrong_depth_are_found(repository):
    repository.write({"pool.json": node_pool(spec={"taints": [{"key": "a", "effect": "NoSchedule"}]})})
    assert repository.findings() == [("error", "unknown-field", "NodePool/p")]


def test_kops_adds_taints_by_role_by_gpu_and_from_the_kubelet(repository):
    assert repository.write({"kops.yaml": KOPS}).taints() == {
        "control": ["everywhere:NoSchedule", CONTROL_PLANE],
        "gpu": ["a:NoExecute", "everywhere:NoSchedule", "nvidia.com/gpu:NoSchedule"],
    }
    assert repository.write({"web.json": web()}).findings() == [("error", "unschedulable", WEB)]


def test_a_machine_set_gives_its_nodes_only_the_inner_labels(repository):
    pool = repository.write({"set.yaml": OPENSHIFT}).pools()["infra"]
    assert list(map(str, pool.taints)) == ["node-role.kubernetes.io/infra:NoSchedule"]
    assert "node-role.kubernetes.io/infra" in pool.labels
    assert "on-the-machine" not in pool.labels
    assert size(pool) == (0, 0, "none")
    scaled = repository.write({"set.yaml": OPENSHIFT + MACHINE_AUTOSCALER}).pools()["infra"]
    assert size(scaled) == (0, 3, "cluster-autoscaler")


def test_cluster_api_follows_the_reference_to_the_bootstrap_template(repository):
    repository.write({"capi.yaml": MACHINE_DEPLOYMENT + CLUSTER_API})
    assert repository.taints() == {"control": [CONTROL_PLANE], "workers": ["a=b:NoSchedule"]}
    workers = repository.pools()["workers"]
    assert {"tier", "disk", "node-role.kubernetes.io/worker", "stays"} - workers.labels.keys() == {"stays"}
    assert size(workers) == (0, 5, "cluster-autoscaler")
    assert (repository.cluster().platform, repository.cluster().is_complete) == ("kubeadm", True)


def test_a_missing_bootstrap_template_leaves_the_taints_unknown(repository):
    assert repository.write({"capi.yaml": MACHINE_DEPLOYMENT}).taints() == {"workers": ["?"]}
    assert "KubeadmConfigTemplate workers is not in the input" in repository.assumed()


FLAG = [{"name": "register-with-taints", "value": "a=b:NoSchedule,c:NoExecute"}]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (kubeadm(), [CONTROL_PLANE]),
        (kubeadm(nodeRegistration={"taints": []}), []),
        (kubeadm(nodeRegistration={"taints": [{"key": "a", "effect": "NoSchedule"}]}), ["a:NoSchedule"]),
        (kubeadm("JoinConfiguration"), []),
        (kubeadm("JoinConfiguration", controlPlane={}), [CONTROL_PLANE]),
        (kubeadm("JoinConfiguration", nodeRegistration={"kubeletExtraArgs": FLAG}), ["a=b:NoSchedule", "c:NoExecute"]),
    ],
)
def test_kubeadm_taints_a_control_plane_node_unless_the_list_is_given(repository, config, expected):
    assert list(repository.write({"kubeadm.json": config}).taints().values()) == [expected]


def test_kubeadm_workers_may_join_without_a_file(repository):
    repository.write({"init.json": kubeadm(), "web.json": web()})
    assert repository.findings() == [("warning", "unschedulable", WEB)]
    tainted = {"taints": [{"key": "a", "effect": "NoSchedule"}]}
    repository.write({"join.json": kubeadm("JoinConfiguration", nodeRegistration=tainted)})
    assert repository.findings() == [("error", "unschedulable", WEB)]
    repository.write({"init.json": kubeadm(nodeRegistration=tainted)})
    assert ("error", "unschedulable", COREDNS) in repository.findings()


CILIUM = [{"key": "node.cilium.io/agent-not-ready", "value": "true", "effect": "NoExecute"}]
PREFIXED = [{"key": "startup-taint.cluster-autoscaler.kubernetes.io/cni", "effect": "NoSchedule"}]


def group(taints, largest):
    groups = [{"name": "p", "minSize": 1, "maxSize": largest, "taints": taints}]
    return {
        "apiVersion": "eksctl.io/v1alpha5",
        "kind": "ClusterConfig",
        "metadata": {"name": "c"},
        "nodeGroups": groups,
    }


@pytest.mark.parametrize(
    ("pool", "declared", "hint"),
    [
        (node_pool(taints=CILIUM), [], "Move the taint to startupTaints."),
        (node_pool(taints=PREFIXED), [], "Move the taint to startupTaints."),
        (node_pool(taints=CILIUM), ["node.cilium.io/*"], "Move the taint to startupTaints."),
        (node_pool(startupTaints=CILIUM), [], None),
        (group(CILIUM, 5), [], "--startup-taint=node.cilium.io/agent-not-ready"),
        (group(CILIUM, 5), ["node.cilium.io/*"], None),
        (group(CILIUM, 1), [], None),
        (group(PREFIXED, 5), [], None),
    ],
)
def test_a_startup_taint_must_be_declared_to_the_autoscaler(repository, pool, declared, hint):
    findings = (
        repository.write({"p.json": pool, "policy.json": policy(cluster={"startupTaints": declared})}).check().findings
    )
    assert [(each.rule, each.pools) for each in findings] == [("misdeclared-startup-taint", ("p",))] * bool(hint)
    assert all(hint in each.hint and each.location.line > 1 for each in findings)
