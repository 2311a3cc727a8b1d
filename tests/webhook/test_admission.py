"""What a real API server does with the webhook's answers. One release serves the whole module."""

import copy
import json

import pytest

from chart.release import NAME, Release, submit
from controlplane import ControlPlane, wait_until
from controlplane import manifests as m

GATE, EVICTING_GATE = "example.com/net", "example.com/disk"
CORDON = m.toleration(m.UNSCHEDULABLE, effect="NoSchedule")
GPU, POOL, BLANKET = m.toleration("gpu"), m.toleration("pool"), m.toleration()
DEFAULTS = [m.toleration(m.NOT_READY, seconds=300), m.toleration(m.UNREACHABLE, seconds=300)]
ACCOUNT = "system:serviceaccount:kube-system:"
REPLICAS, DAEMONS, JOBS = (f"{ACCOUNT}{name}-controller" for name in ("replicaset", "daemon-set", "job"))
OPERATOR = "system:serviceaccount:default:operator"


def gate(name, key, agent="default/agent", effect="NoSchedule", **fields):
    return {"name": name, "daemonSets": [agent], "taint": m.taint(key, None, effect), "nodeSelector": name, **fields}


def deny(key, *allow, **fields):
    return {"taint": {"key": key}, "allow": list(allow), "action": "deny", **fields}


POLICY = {
    "cluster": {"admissionPlugins": ["ExtendedResourceToleration", "PodTolerationRestriction"]},
    "roles": [{"match": {"name": "declared"}, "role": "agent"}],
    "ignore": [{"rule": "forbidden-toleration", "match": {"name": "ignored"}}],
    "gates": [
        gate("net", GATE),
        gate("disk", EVICTING_GATE, effect="NoExecute"),
        gate("frozen", "example.com/frozen", "default/absent"),
        gate("unsafe", "example.com/unsafe", "default/intolerant"),
        gate("trial", "example.com/trial", dryRun=True),
    ],
    "inject": [
        {"match": {"name": "dns"}, "tolerations": [POOL, GPU]},
        {"match": {"namespace": "default", "labels": "tier=edge"}, "tolerations": [POOL]},
        {"match": {"name": "trial"}, "tolerations": [POOL], "dryRun": True},
        {"match": {"name": "shipper", "role": "agent"}, "tolerations": [GPU]},
    ],
    "restrict": [
        deny(m.UNSCHEDULABLE, {"role": "agent"}),
        deny("gpu", {"role": "agent"}, {"namespace": "ml"}, {"name": "trainer"}, {"kind": "Workflow"}),
        deny(m.UNREACHABLE, {"role": "agent"}),
        deny("example.com/fpga", {"role": "agent"}),
        deny("trial", {"role": "agent"}, dryRun=True),
        {"taint": {"key": "spot", "value": "yes"}, "allow": [{"role": "agent"}]},
    ],
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with ControlPlane(admission=POLICY["cluster"]["admissionPlugins"]) as plane:
        defaults = {"scheduler.alpha.kubernetes.io/defaultTolerations": json.dumps([GPU])}
        edge = m.deployment("front")
        edge["metadata"]["labels"] = {"tier": "edge"}
        nodes = [{"apiGroup": m.RBAC, "kind": "Group", "name": "system:nodes"}]
        admin = {"apiGroup": m.RBAC, "kind": "ClusterRole", "name": "cluster-admin"}
        plane.client.create_all(
            [
                m.namespace("ml"),
                m.namespace("favoured", annotations=defaults),
                m.daemonset("agent", tolerations=[BLANKET]),
                m.daemonset("intolerant"),
                m.deployment("legacy", tolerations=[GPU]),
                m.pod("legacy", tolerations=[GPU]),
                m.deployment("plain"),
                m.pod("plain"),
                edge,
                m.manifest("node.k8s.io/v1", "RuntimeClass", "gpu", handler="gpu", scheduling={"tolerations": [GPU]}),
                m.manifest(f"{m.RBAC}/v1", "ClusterRoleBinding", "kubelets", subjects=nodes, roleRef=admin),
            ]
        )
        with Release(plane, tmp_path_factory.mktemp("release"), POLICY) as release:
            yield plane, release.start()


@pytest.fixture
def plane(served):
    return served[0]


@pytest.fixture
def replica(served):
    return served[1]


def pod_of(owner, kind="ReplicaSet", api_version="apps/v1", **options):
    """As a controller sends it: with no name yet. A ReplicaSet belongs to the Deployment `owner`."""
    name, labels = (f"{owner}-5d8f7", {"pod-template-hash": "5d8f7"}) if kind == "ReplicaSet" else (owner, None)
    pod = m.pod(None, owner=m.manifest(api_version, kind, name), labels=labels, **options)
    pod["metadata"]["generateName"] = f"{name}-"
    return pod


def cron_job(name, **options):
    spec = {"schedule": "@daily", "jobTemplate": {"spec": m.job(name, **options)["spec"]}}
    return m.manifest("batch/v1", "CronJob", name, "default", spec=spec)


def replication_controller(name, **options):
    return m.manifest(
        "v1",
        "ReplicationController",
        name,
        spec={"template": m.job(name, restartPolicy="Always", **options)["spec"]["template"]},
    )


def owned(manifest, owner):
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": [m.owner_reference(owner)]}}


def mirror(**options):
    return m.pod("static", node="n1", annotations={"kubernetes.io/config.mirror": "1"}, **options)


def record_of(node):
    return json.loads(node["metadata"].get("annotations", {}).get("taintwise.dev/state", "{}"))


OTHER = m.taint("pool", "a")
NODES = {
    "a gate adds its taint": ({"labels": {"net": ""}}, [m.taint(GATE)], ["net"]),
    "other taints stay in front": ({"labels": {"net": ""}, "taints": [OTHER]}, [OTHER, m.taint(GATE)], ["net"]),
    "two gates add two": (
        {"labels": {"net": "", "disk": ""}, "annotations": {"a/b": "c"}},
        [m.taint(GATE), m.taint(EVICTING_GATE, None, "NoExecute")],
        ["disk", "net"],
    ),
    "a registered taint is adopted": ({"labels": {"net": ""}, "taints": [m.taint(GATE)]}, [m.taint(GATE)], ["net"]),
    "no gate applies": ({}, [], []),
    "the gate's DaemonSet is missing": ({"labels": {"frozen": ""}}, [], []),
    "the taint would keep out the agent": ({"labels": {"unsafe": ""}}, [], []),
    "the gate is a dry run": ({"labels": {"trial": ""}}, [], []),
    "the node is ignored": ({"labels": {"net": ""}, "annotations": {"taintwise.dev/ignore": "true"}}, [], []),
    "a later release wrote its record": (
        {"labels": {"net": ""}, "annotations": {"taintwise.dev/state": '{"version": 2}'}},
        [],
        [],
    ),
}


@pytest.mark.parametrize(("options", "taints", "gates"), NODES.values(), ids=NODES)
def test_a_node_registers_with_its_gates_shut(plane, options, taints, gates):
    node = submit(plane, m.node("new", **options)).body
    assert node["spec"].get("taints", []) == taints
    assert sorted(record_of(node).get("gates", {})) == gates
    assert options.get("annotations", {}).items() <= node["metadata"].get("annotations", {}).items()


def test_a_second_review_of_a_node_changes_nothing(plane):
    first = submit(plane, m.node("new", labels={"net": ""})).body
    again = m.node(
        "new", labels={"net": ""}, taints=first["spec"]["taints"], annotations=first["metadata"]["annotations"]
    )
    second = submit(plane, again).body
    assert (second["spec"], record_of(second)) == (first["spec"], record_of(first))
    assert "registered" not in record_of(second)["gates"]["net"]


INJECTIONS = {
    "by the Deployment's name": (pod_of("dns"), REPLICAS, [*DEFAULTS, POOL, GPU]),
    "by the CronJob's name": (pod_of("dns-29451234", "Job", "batch/v1"), JOBS, [*DEFAULTS, POOL, GPU]),
    "by a bare pod's name, though restrict denies the entry": (m.pod("dns"), None, [*DEFAULTS, POOL, GPU]),
    "by the owner's name, whoever the controller runs as": (pod_of("dns"), None, [*DEFAULTS, POOL, GPU]),
    "by a label that only the Deployment has": (pod_of("front"), REPLICAS, [*DEFAULTS, POOL]),
    "only what is missing": (m.pod("dns", tolerations=[POOL]), None, [POOL, *DEFAULTS, GPU]),
    "nothing beside a blanket": (pod_of("dns", tolerations=[BLANKET]), REPLICAS, [BLANKET]),
    "not to a longer name": (pod_of("dns-cache"), REPLICAS, DEFAULTS),
    "not in a dry run": (m.pod("trial"), None, DEFAULTS),
    "to an agent": (pod_of("shipper", "DaemonSet"), DAEMONS, [*DEFAULTS, GPU]),
    "not to one that only says it is": (pod_of("shipper", "DaemonSet"), None, DEFAULTS),
}


@pytest.mark.parametrize(("pod", "user", "tolerations"), INJECTIONS.values(), ids=INJECTIONS)
def test_inject_appends(plane, pod, user, tolerations):
    reply = submit(plane, pod, user=user)
    assert reply.status == 201, reply.body
    assert reply.body["spec"]["tolerations"] == tolerations


CLAIMS = {"taintwise.dev/role": "agent", "ignore.taintwise.dev/forbidden-toleration": "trust me"}
OURS = {"app.kubernetes.io/name": "taintwise"}
FPGA = [{"name": "app", "image": m.IMAGE, "resources": {"limits": {"example.com/fpga": "1"}}}]
ON_GPU = {"tolerations": [GPU]}
CREATIONS = {
    "a Deployment by key": (m.deployment("a", **ON_GPU), None, "denied"),
    "a bare Exists": (m.deployment("a", tolerations=[BLANKET]), None, "denied"),
    "an effect alone": (m.deployment("a", tolerations=[m.toleration(effect="NoSchedule")]), None, "denied"),
    "a value": (m.deployment("a", tolerations=[m.toleration("gpu", "a100")]), None, "denied"),
    "a StatefulSet": (m.statefulset("a", **ON_GPU), None, "denied"),
    "a ReplicaSet": (m.replicaset("a", **ON_GPU), None, "denied"),
    "a ReplicationController": (replication_controller("a", **ON_GPU), None, "denied"),
    "a Job": (m.job("a", **ON_GPU), None, "denied"),
    "a CronJob": (cron_job("a", **ON_GPU), None, "denied"),
    "a pod": (m.pod("a", **ON_GPU), None, "denied"),
    "a pod among a thousand entries": (
        m.pod("a", tolerations=[*(m.toleration(f"k{n}", seconds=n) for n in range(1000)), GPU]),
        None,
        "denied",
    ),
    "a pod with a huge amount": (m.pod("a", memory="1e200", **ON_GPU), None, "denied"),
    "a CronJob with one": (cron_job("a", cpu="1" * 40, **ON_GPU), None, "denied"),
    "another key": (m.deployment("a", tolerations=[POOL]), None, "allowed"),
    "a DaemonSet": (m.daemonset("a", tolerations=[BLANKET]), None, "allowed"),
    "an allowed namespace": (m.deployment("a", "ml", **ON_GPU), None, "allowed"),
    "an allowed name": (m.deployment("trainer", **ON_GPU), None, "allowed"),
    "a role from the policy": (m.deployment("declared", **ON_GPU), None, "allowed"),
    "a waiver in the policy": (m.deployment("ignored", **ON_GPU), None, "allowed"),
    "an entry that warns": (m.deployment("a", tolerations=[m.toleration("spot")]), None, "warned"),
    "another value": (m.deployment("a", tolerations=[m.toleration("spot", "no")]), None, "allowed"),
    "an entry in dry run": (m.deployment("a", tolerations=[m.toleration("trial")]), None, "warned"),
    "a Deployment's annotations": (m.deployment("a", annotations=CLAIMS, **ON_GPU), None, "denied"),
    "a pod's annotations": (m.pod("a", annotations=CLAIMS, **ON_GPU), None, "denied"),
    "our label elsewhere": (m.pod("a", labels=OURS, **ON_GPU), None, "denied"),
    "our namespace alone": (m.pod("a", NAME, **ON_GPU), None, "denied"),
    "our own pod": (m.pod("a", NAME, labels=OURS, **ON_GPU), None, "allowed"),
    "the default timeouts": (m.pod("a"), None, "allowed"),
    "a longer timeout": (m.pod("a", tolerations=[m.toleration(m.UNREACHABLE, seconds=9999)]), None, "denied"),
    "a RuntimeClass's entry": (m.pod("a", runtimeClassName="gpu"), None, "allowed"),
    "a namespace's entry": (m.pod("a", "favoured"), None, "allowed"),
    "an extended resource's entry": (m.pod("a", containers=FPGA), None, "allowed"),
    "that entry without the resource": (
        m.pod("a", tolerations=[m.toleration("example.com/fpga", effect="NoSchedule")]),
        None,
        "denied",
    ),
    "an entry that only DaemonSets get": (m.pod("a", tolerations=[CORDON]), None, "denied"),
    "a DaemonSet's pod": (pod_of("a", "DaemonSet", tolerations=[CORDON, GPU]), DAEMONS, "allowed"),
    "the same from a person": (pod_of("agent", "DaemonSet", tolerations=[CORDON]), None, "denied"),
    "the same from an operator": (pod_of("a", "MyDaemonSet", "x.io/v1", tolerations=[CORDON]), OPERATOR, "denied"),
    "the same from another controller": (pod_of("a", "DaemonSet", tolerations=[CORDON]), REPLICAS, "warned"),
    "a mirror pod": (mirror(tolerations=[BLANKET]), "system:node:n1", "allowed"),
    "a mirror pod from a person": (mirror(tolerations=[BLANKET]), None, "denied"),
    "a ReplicaSet's pod": (pod_of("legacy", **ON_GPU), REPLICAS, "warned"),
    "a pod from a controller manager with one name": (
        pod_of("a", **ON_GPU),
        "system:kube-controller-manager",
        "warned",
    ),
    "an allowed Deployment's pod": (pod_of("trainer", **ON_GPU), REPLICAS, "allowed"),
    "a pod that only names that owner": (pod_of("trainer", **ON_GPU), OPERATOR, "denied"),
    "an operator's pod of an allowed kind": (pod_of("a", "Workflow", "x.io/v1", **ON_GPU), OPERATOR, "allowed"),
    "a person's pod of that kind": (pod_of("a", "Workflow", "x.io/v1", **ON_GPU), None, "denied"),
    "a Deployment's ReplicaSet": (
        owned(m.replicaset("legacy-1", **ON_GPU), m.deployment("legacy")),
        f"{ACCOUNT}deployment-controller",
        "warned",
    ),
    "an allowed CronJob's Job": (
        owned(m.job("trainer-29451234", **ON_GPU), cron_job("trainer")),
        f"{ACCOUNT}cronjob-controller",
        "allowed",
    ),
    "a ReplicaSet that only names that owner": (
        owned(m.replicaset("a", **ON_GPU), m.deployment("trainer")),
        None,
        "denied",
    ),
    "another account of kube-system": (m.pod("a", **ON_GPU), f"{ACCOUNT}my-controller", "denied"),
}


@pytest.mark.parametrize(("manifest", "user", "verdict"), CREATIONS.values(), ids=CREATIONS)
def test_restrict_on_creation(plane, manifest, user, verdict):
    group = "system:nodes" if user == "system:node:n1" else "system:masters"
    assert submit(plane, manifest, user=user, group=group).verdict == verdict


def changed(stored, added):
    edited = copy.deepcopy(stored)
    edited["metadata"].setdefault("labels", {})["tier"] = "edge"
    spec = edited["spec"].get("template", edited)["spec"]
    spec["tolerations"] = [*spec.get("tolerations", []), *added]
    return edited


@pytest.mark.parametrize(
    ("kind", "name", "added", "verdict"),
    [
        ("Deployment", "legacy", [], "allowed"),
        ("Deployment", "legacy", [POOL], "denied"),
        ("Deployment", "plain", [GPU], "denied"),
        ("Pod", "legacy", [], "allowed"),
        ("Pod", "legacy", [POOL], "allowed"),
        ("Pod", "legacy", [CORDON], "denied"),
        ("Pod", "plain", [GPU], "denied"),
    ],
)
def test_restrict_on_update(plane, kind, name, added, verdict):
    assert submit(plane, changed(plane.client.get(kind, name), added), method="PUT").verdict == verdict


def test_an_update_is_never_mutated(plane):
    reply = submit(plane, changed(plane.client.get("Pod", "plain"), []), method="PUT")
    assert reply.body["spec"]["tolerations"] == DEFAULTS


def test_a_workload_in_breach_can_still_be_scaled(plane):
    assert plane.client.patch("Deployment", "legacy", {"spec": {"replicas": 3}}, subresource="scale")["spec"] == {
        "replicas": 3
    }


def test_the_controllers_own_inject_passes_restrict(plane):
    # The webhook will not take a person's word that this is an agent, so it falls to the controller.
    made = plane.client.create(pod_of("shipper", "DaemonSet"))
    wait_until(lambda: GPU in plane.client.get("Pod", made["metadata"]["name"])["spec"]["tolerations"])


def test_findings_come_back_as_warnings_unless_waived(plane):
    options = {"tolerations": [m.toleration(m.NOT_READY, effect="NoExecute")]}
    (warning,) = submit(plane, m.deployment("a", **options)).warnings
    assert "taintwise: [never-fails-over] If its node is not ready, the pod is never evicted" in warning
    waiver = {"ignore.taintwise.dev/never-fails-over": "it is pinned"}
    assert submit(plane, m.deployment("a", annotations=waiver, **options)).warnings == []
    assert submit(plane, m.deployment("a")).warnings == []


def test_only_a_real_request_is_logged_and_counted(plane, replica):
    manifest = m.deployment("counted", **ON_GPU)
    before = replica.metric("taintwise_webhook_breaches_total", outcome="denied")
    replies = [submit(plane, manifest, user="ada", dry_run=dry_run) for dry_run in (True, False)]
    assert [reply.verdict for reply in replies] == ["denied", "denied"]
    assert (
        "allow Deployment/default/counted to tolerate gpu, but the toleration {key: gpu" in replies[1].body["message"]
    )
    assert replica.metric("taintwise_webhook_breaches_total", outcome="denied") == before + 1
    assert [each["user"] for each in replica.logged("breach") if each["object"].endswith("/counted")] == ["ada"]
