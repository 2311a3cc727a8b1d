"""`explain` names the cause behind a symptom, on the nodes that were meant for the pod."""

from commands.explain.support import apart, ask, stored
from controlplane import manifests as m

GPU = "nvidia.com/gpu"


def with_gpus(node, count):
    node["status"]["allocatable"][GPU] = str(count)
    return node


def gpu_pod(name, **spec):
    pod = stored(name, **spec)
    pod["spec"]["containers"][0]["resources"] = {"requests": {GPU: "1"}, "limits": {GPU: "1"}}
    return pod


def not_ready_node(message):
    node = m.node("n", taints=[m.taint(m.NOT_READY)])
    node["status"]["conditions"] = [
        {"type": "Ready", "status": "False", "reason": "KubeletNotReady", "message": message}
    ]
    return node


def test_a_replica_too_many_is_not_sent_to_another_teams_nodes(tmp_path):
    replicas = [stored("web-1", node="own", labels={"app": "web"}), stored("web-2", labels={"app": "web"})]
    for replica in replicas:
        replica["spec"]["affinity"] = apart("web")
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": True}
        replica["metadata"]["ownerReferences"] = [owner]
    nodes = [
        m.node("own"),
        m.node("db-1", taints=[m.taint("team", "db")]),
        m.node("db-2", taints=[m.taint("team", "db")]),
    ]
    explanation = ask(tmp_path, "pod/web-2", *nodes, *replicas)
    assert explanation.groups[0].nodes == ("own",)
    assert "run fewer replicas" in explanation.remedies[0]
    assert "team" not in explanation.cause + " ".join(explanation.remedies)


def test_the_figures_of_a_full_node(tmp_path):
    explanation = ask(
        tmp_path, "pod/p", m.node("n", cpu=2), stored("old", node="n", cpu="800m"), stored("p", cpu="1900m")
    )
    assert explanation.groups[0].blockers[0].detail == "the pod requests 1900m cpu, and the node has 1200m free"


def test_a_gpu_node_that_advertises_no_gpu_points_to_the_device_plugin(tmp_path):
    nodes = [m.node("cpu"), m.node("gpu", labels={"accelerator": "t4"}, taints=[m.taint("ml")])]
    explanation = ask(tmp_path, "pod/p", *nodes, gpu_pod("p", tolerations=[m.toleration("ml")]))
    assert explanation.cause == f"the nodes advertise no {GPU}"
    assert explanation.remedies[0].startswith("For node gpu: ")
    assert "device plugin" in explanation.remedies[0]


def test_a_gpu_in_use_is_not_blamed_on_the_device_plugin(tmp_path):
    nodes = [m.node("cpu"), with_gpus(m.node("gpu"), 1)]
    explanation = ask(tmp_path, "pod/p", *nodes, gpu_pod("old", node="gpu"), gpu_pod("p"))
    assert explanation.groups[0].blockers[0].detail == f"the pod requests 1 {GPU}, and the node has 0 free"
    assert "device plugin" not in " ".join(explanation.remedies)


def test_the_tainted_node_that_has_the_gpu_is_the_nearest(tmp_path):
    nodes = [m.node("cpu"), with_gpus(m.node("gpu", taints=[m.taint("ml")]), 1)]
    assert ask(tmp_path, "pod/p", *nodes, gpu_pod("p")).cause == "the pod does not tolerate ml:NoSchedule"


def test_the_condition_behind_a_health_taint_is_quoted(tmp_path):
    explanation = ask(tmp_path, "pod/p", not_ready_node("cni plugin not initialized"), stored("p"))
    assert "Ready is False (KubeletNotReady: cni plugin not initialized)" in explanation.notes[0]
    assert "install a network plugin" in explanation.remedies[0]
    assert (
        "network plugin" not in ask(tmp_path, "pod/p", not_ready_node("PLEG is not healthy"), stored("p")).remedies[0]
    )


def test_a_bootstrap_workload_is_told_to_tolerate_not_ready(tmp_path):
    installer = m.deployment("installer")
    installer["metadata"]["annotations"] = {"taintwise.dev/role": "bootstrap"}
    (remedy,) = ask(tmp_path, "deploy/installer", not_ready_node(""), installer).remedies
    assert f"add the toleration {{key: {m.NOT_READY}" in remedy
    assert "do not tolerate" not in remedy


def test_removing_critical_addons_only_is_never_advised(tmp_path):
    node = m.node("n", taints=[m.taint("CriticalAddonsOnly", "true")])
    (remedy,) = ask(tmp_path, "pod/p", node, stored("p")).remedies
    assert "add worker nodes" in remedy


def test_a_stateful_set_waits_for_its_pod_on_a_dead_node(tmp_path):
    dead = m.node("dead", taints=[m.taint(m.UNREACHABLE)])
    dead["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    pod = stored("db-0", node="dead")
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "controller": True}
    pod["metadata"] |= {"ownerReferences": [owner], "deletionTimestamp": "2025-01-01T10:00:00Z"}
    explanation = ask(tmp_path, "sts/db", dead, m.node("healthy"), pod)
    assert (explanation.schedulable, explanation.cause) == (False, "pod default/db-0 is stuck Terminating")
    assert "out-of-service" in explanation.remedies[0]
