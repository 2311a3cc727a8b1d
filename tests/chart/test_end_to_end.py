"""The chart on a whole control plane, whose controllers have their own ServiceAccounts as in a real cluster."""

import re
import subprocess

import pytest
import yaml

from chart.release import NAME, shell_environment, submit
from controlplane import ControlPlane, stays, wait_until
from controlplane import manifests as m
from support.cli import ROOT

INSTALL_GUIDE = (ROOT / "docs/controller/install.md").read_text()
UNINSTALL_GUIDE = (ROOT / "docs/controller/uninstall.md").read_text()
SHUT = m.taint("example.com/net")
GATES = [{"name": "net", "daemonSets": ["default/agent"], "taint": SHUT, "stableFor": "0s"}]
AGENT = m.daemonset("agent", tolerations=[m.toleration()])


@pytest.fixture(scope="module")
def _plane():
    own_names = ["--use-service-account-credentials"]
    options = {"scheduler": True, "controller_manager": True, "kubelet": True}
    with ControlPlane(**options, controller_manager_flags=own_names) as plane:
        yield plane


@pytest.fixture
def plane(_plane):
    yield _plane
    _plane.reset()


def places(plane, labels):
    return [pod["spec"].get("nodeName") for pod in plane.client.list("Pod", labels=labels)]


def taints(plane):
    return {node["metadata"]["name"]: node["spec"].get("taints", []) for node in plane.client.list("Node")}


def test_a_hundred_nodes_register_and_no_pod_is_bound_before_its_gate_opens(plane, install):
    names = [f"node-{number}" for number in range(100)]
    opening, waiting = names[:10], names[10:]
    everywhere = plane.kubelet.hold(labels={"app": "agent"})
    for name in waiting:
        plane.kubelet.hold(labels={"app": "agent"}, node=name)
    # The pods break a restriction from before it was made, which must not stop their controller.
    plane.client.create_all([AGENT, m.deployment("web", replicas=0, tolerations=[m.toleration("gpu")])])
    restrict = [{"taint": {"key": "gpu"}, "allow": [{"role": "agent"}], "action": "deny"}]
    replica = install(plane, {"gates": GATES, "restrict": restrict}).start()
    plane.client.patch("Deployment", "web", {"spec": {"replicas": 30}}, subresource="scale")
    wait_until(lambda: places(plane, "app=web") == [None] * 30)

    registered = plane.client.create_all([m.node(name) for name in names])
    assert all(SHUT in node["spec"]["taints"] for node in registered)
    wait_until(lambda: taints(plane) == {name: [SHUT] for name in names}, what="only the gate is left")
    wait_until(lambda: set(places(plane, "app=agent")) == set(names))
    stays(lambda: not any(places(plane, "app=web")), 1)

    plane.kubelet.release(everywhere)
    wait_until(lambda: all(places(plane, "app=web")))
    assert set(places(plane, "app=web")) <= set(opening)
    assert {each["object"] for each in replica.logged("breach")} == {"Deployment/default/web"}
    assert replica.metric("taintwise_write_errors_total") == 0


@pytest.mark.parametrize("has_webhook", [True, False], ids=["webhook", "no webhook"])
def test_inject_rescues_a_pending_add_on_where_every_node_is_tainted(plane, install, has_webhook):
    pools = {"a": "system", "b": "batch"}
    nodes = (m.node(name, labels={"workload": it}, taints=[m.taint("workload", it)]) for name, it in pools.items())
    plane.add_nodes(*nodes)
    plane.client.create(m.deployment("coredns", "kube-system"))
    wait_until(lambda: plane.client.list("Event", "kube-system", fields="reason=FailedScheduling"))
    values = yaml.safe_load(re.search(r"# all-tainted.yaml\n(.*?)```", INSTALL_GUIDE, re.DOTALL)[1])

    release = install(plane, **values, webhook={"enabled": has_webhook})
    wait_until(lambda: places(plane, "app.kubernetes.io/name=taintwise") == ["a", "a"])
    assert places(plane, "app=coredns") == [None]
    replica = release.start()
    wait_until(lambda: places(plane, "app=coredns") == ["a"])

    plane.client.patch("Deployment", "coredns", {"spec": {"replicas": 2}}, "kube-system")
    wait_until(lambda: places(plane, "app=coredns") == ["a", "a"])
    wait_until(lambda: len(replica.logged("action")) == 2)
    states = [each["reason"].split()[3] for each in replica.logged("action")]
    assert states == ["Pending", "created" if has_webhook else "Pending"]


def test_nodes_and_pods_come_while_it_is_down_and_the_runbook_leaves_no_taint_behind(plane, install, tmp_path):
    def pool(name):
        return {"doks.digitalocean.com/node-pool": name}

    foreign = m.taint("theirs")
    plane.client.create(AGENT)
    plane.kubelet.hold(labels={"app": "agent"})
    problems = [{"name": "kernel", "when": [{"type": "Deadlock"}], "taint": m.taint("broken"), "cordon": True}]
    inject = [{"match": {"name": "late"}, "tolerations": [m.toleration("pool")]}]
    replica = install(plane, {"gates": GATES, "problems": problems, "inject": inject}).start()
    plane.add_nodes(
        m.node("gated", labels=pool("plain"), taints=[foreign]),
        m.node("broken", labels=pool("plain"), conditions=[m.condition("Deadlock", True)]),
        m.node("registered", labels=pool("early"), taints=[SHUT]),
    )
    wait_until(lambda: m.taint("broken") in taints(plane)["broken"])
    wait_until(lambda: all(pods := places(plane, "app.kubernetes.io/name=taintwise")) and len(pods) == 2)
    assert all(SHUT in each for each in taints(plane).values())

    replica.stop()
    plane.add_nodes(m.node("unseen", labels=pool("late"), taints=[SHUT]), m.node("open", labels=pool("plain")))
    assert submit(plane, m.pod("late"), dry_run=False).status == 201
    wait_until(lambda: plane.client.get("Pod", "late")["spec"].get("nodeName") == "open")

    runbook = re.search(r"## Remove the controller and its taints\n.*?```sh\n(.*?)```", UNINSTALL_GUIDE, re.DOTALL)[1]
    environment = shell_environment(plane)
    done = subprocess.run(["sh", "-ec", runbook], env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.findall(r"pool (\w+) still registers", done.stdout) == ["early", "late"]
    wait_until(lambda: {name: each for name, each in taints(plane).items() if each} == {"gated": [foreign]})
    for node in plane.client.list("Node"):
        assert "unschedulable" not in node["spec"]
        assert "taintwise.dev/state" not in node["metadata"].get("annotations", {})
    kinds = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "ClusterRole", "Pod", "Secret")
    assert [each for kind in kinds for each in plane.client.list(kind, labels=f"app.kubernetes.io/name={NAME}")] == []
