"""Seeing and steering a running controller, which has the rights that the chart gives."""

import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from controlplane import manifests as m
from controlplane import stays, tool, wait_until
from support.cli import TAINTWISE, taintwise
from support.controller import (
    BROKEN,
    GATE,
    NO_LIMITS,
    agent,
    events,
    gate,
    has,
    leaving,
    owned_pod,
    places,
    problem,
    record,
    set_condition,
    tainted,
)
from support.objects import policy
from taintwise.commands.status.override import OverrideRequest
from taintwise.kube.config.kubeconfig import load_client_config
from taintwise.model.errors import InputError
from taintwise.sources.live.installations import read_installations

READ_ONLY = [m.rule("nodes", "list"), m.rule("leases", "list", "coordination.k8s.io")]


class Engineer:
    def __init__(self, plane, folder, rules=None):
        token = plane.service_account_token(f"reader-{len(rules)}", rules=rules) if rules else None
        self.kubeconfig = plane.kubeconfig(token)
        self.folder = folder

    def __call__(self, *arguments, code=0):
        done = taintwise(*arguments, "--kubeconfig", self.kubeconfig, cwd=self.folder)
        print("$ taintwise", *arguments, f"\n{done.out}{done.err}")
        assert done.code == code
        return done

    def rows(self, *nodes):
        return {row["node"]: row for row in self("status", *nodes, "-o", "json").json["nodes"]}


def published(plane):
    return read_installations(load_client_config(str(plane.kubeconfig()), None)).single()


def wait_for(plane, node, code):
    """Until the controller reports it, which is cheaper to ask than `status`."""

    def codes():
        rules = found.report.nodes.get(node, {}) if (found := published(plane)) else {}
        return [each for rule in rules.values() for wait in rule.waits for each in (wait.code, wait.cause)]

    wait_until(lambda: code in codes(), what=f"{code} on {node}", interval=0.3)


def test_a_shut_gate_is_seen_explained_and_overruled_for_a_time(api_server, controller, tmp_path):
    api_server.add_nodes("a")
    api_server.client.create_all([agent(), m.pod("agent-a", node="a", owner=agent(), status=m.running(ready=False))])
    running = controller(api_server, policy(gates=[gate()]), "--leader-elect").started()
    admin, reader = Engineer(api_server, tmp_path), Engineer(api_server, tmp_path, READ_ONLY)
    wait_for(api_server, "a", "AGENT_NOT_READY")

    status = reader("status", "-o", "json").json
    [row] = status["nodes"]
    assert (row["node"], row["rule"], row["state"], row["override"]) == ("a", "gate/net", "shut", None)
    assert "default/agent-a" in row["waitingFor"]
    assert status["leader"] == api_server.client.get("Lease", "taintwise", "default")["spec"]["holderIdentity"]
    assert status["policies"][0]["conditions"][0]["status"] == "True"
    told = admin("explain", "node/a").out
    assert "Gate net has not opened" in told
    assert "The policy deployed by installation default/taintwise is used." in told

    admin("override", "open", "a", "--for", "4s", "--reason", "agent is fine")
    wait_until(lambda: any("agent is fine" in each["message"] for each in events(api_server, "Overridden")))
    wait_until(lambda: events(api_server, "Untainted") and events(api_server, "OverrideExpired"))
    assert has(api_server, "a", GATE)

    running.terminate()
    told = reader("status").out
    assert "No controller is alive in installation default/taintwise" in told
    assert "a gate/net: closed for" in told


def test_a_pause_of_the_whole_cluster_outlives_a_restart(api_server, controller, tmp_path):
    api_server.add_nodes("a")
    running = controller(api_server, policy(problems=[problem()])).started()
    admin = Engineer(api_server, tmp_path)
    wait_until(lambda: published(api_server))
    assert admin("override", "pause", "--reason", "release day").err == ""
    wait_until(lambda: [each for each in events(api_server, "Overridden") if each["involvedObject"]["kind"] == "Lease"])

    running.stop()
    set_condition(api_server, "a", True)
    running.start()
    wait_for(api_server, "a", "CLUSTER_PAUSED")
    assert not has(api_server, "a", BROKEN)

    admin("override", "clear")
    wait_until(lambda: has(api_server, "a", BROKEN) and events(api_server, "OverrideCleared"))


def test_a_problem_waits_for_its_window_is_quarantined_past_the_limit_and_clears_late(api_server, controller, tmp_path):
    api_server.add_nodes("a", "b", "c")
    api_server.client.create(owned_pod("web", "a"))
    far = {"schedule": f"0 {(datetime.now(UTC) + timedelta(hours=12)).hour} * * *", "duration": "1h"}
    limits = NO_LIMITS | {"maxDisruptedNodes": 1, "maxQuarantinedNodes": 1}
    rule = problem(cordon=True, drain=True, clearAfter="1h")
    running = controller(api_server, policy(problems=[rule], limits=limits | {"windows": [far]})).started()
    for node, code in (("a", "OUTSIDE_WINDOW"), ("b", "QUARANTINED"), ("c", "LIMIT")):
        set_condition(api_server, node, True)
        wait_for(api_server, node, code)

    told = Engineer(api_server, tmp_path)("status").out
    for words in ("a problem/kernel: draining", "b problem/kernel: quarantined", "c problem/kernel: waiting"):
        assert words in told
    assert "Nodes disrupted now: 1 of 1 allowed (a)" in told
    assert "default/web: no maintenance window is open until" in told
    assert (tainted(api_server, BROKEN), leaving(api_server)) == ({"a", "b"}, set())
    assert not api_server.client.get("Node", "b")["spec"].get("unschedulable")

    limits["windows"] = [{"schedule": "* * * * *", "duration": "1h"}]
    running.reload(policy(problems=[rule], limits=limits))
    wait_until(lambda: leaving(api_server) == {"web"})
    set_condition(api_server, "a", False)
    wait_for(api_server, "a", "CLEARING")
    assert has(api_server, "a", BROKEN)
    running.reload(policy(problems=[rule | {"clearAfter": "1s"}], limits=limits))
    wait_until(lambda: not has(api_server, "a", BROKEN))


@pytest.mark.conformance
def test_a_failed_drain_names_its_budget_and_is_retried(cluster, controller, tmp_path):
    cluster.add_nodes("a")
    cluster.client.create_all([m.deployment("web"), m.pdb("web", minAvailable=1)])
    wait_until(lambda: places(cluster, "web") == ["a"])
    wait_until(lambda: cluster.client.get("PodDisruptionBudget", "web", "default")["status"]["currentHealthy"])
    cluster.add_nodes("b")
    controller(cluster, policy(problems=[problem(cordon=True, drain=True, drainTimeout="5s")])).started()
    admin = Engineer(cluster, tmp_path)
    wait_until(lambda: published(cluster))
    assert "blocked Deployment default/web" in admin("simulate", "condition", "KernelDeadlock", "a", code=1).out

    cluster.kubelet.set_condition("a", "KernelDeadlock", True)
    wait_for(cluster, "a", "DRAIN_FAILED")
    told = admin("status", "a", "b").out
    assert "disruption budget web" in told
    assert "taintwise override retry a" in told
    assert "taintwise is not acting on node b." in told

    cluster.client.delete("PodDisruptionBudget", "web", "default")
    admin("override", "retry", "a")
    wait_until(lambda: events(cluster, "Drained") and places(cluster, "web") == ["b"])
    admin("override", "hold", "node/b", "--reason", "inspecting")
    wait_until(lambda: has(cluster, "b", "taintwise.dev/hold"))
    assert admin.rows()["b"]["override"]["reason"] == "inspecting"
    admin("status")
    assert "there is still an override on nodes a and b" in admin("override", "clear").err
    admin("override", "clear", "b")
    wait_until(lambda: not has(cluster, "b", "taintwise.dev/hold") and events(cluster, "OverrideCleared"))


@pytest.mark.conformance
def test_the_remedy_for_a_pod_on_a_dead_node_works(private_plane, controller, tmp_path):
    cluster = private_plane(scheduler=True, controller_manager=True, kubelet=True, grace=15)
    cluster.add_nodes("a")
    cluster.client.create(m.statefulset("db"))
    wait_until(lambda: places(cluster, "db") == ["a"])
    cluster.add_nodes("b")
    rule = problem(drain=True) | {"when": [{"type": "Ready", "status": "Unknown"}]}
    controller(cluster, policy(problems=[rule])).started()
    cluster.kubelet.go_silent("a")
    wait_for(cluster, "a", "ON_DEAD_NODE")

    admin = Engineer(cluster, tmp_path)
    command = "kubectl taint nodes a node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
    assert command in admin("status").out
    assert command in admin("explain", "pod/db-0").out
    assert not has(cluster, "a", "node.kubernetes.io/out-of-service")
    subprocess.run([tool("kubectl"), *command.split()[1:], "--kubeconfig", admin.kubeconfig], check=True)
    wait_until(lambda: places(cluster, "db") == ["b"], timeout=120)


@pytest.mark.conformance
def test_which_policy_a_live_command_uses(api_server, controller, tmp_path):
    def note(*flags):
        told = admin("explain", "node/a", "-o", "json", *flags).json["assumptions"]
        return "".join(each["message"] for each in told if each["kind"] == "deployed-policy")

    api_server.add_nodes("a")
    admin = Engineer(api_server, tmp_path)
    assert note() == ""
    assert "No controller is alive." in admin("status").out
    assert "paused: true" in admin("override", "pause", code=2).err
    assert "no controller is alive" in admin("override", "hold", "a").err
    admin("override", "clear", "a")
    first = controller(api_server, policy(problems=[problem()])).started()
    wait_until(lambda: published(api_server))

    (tmp_path / "taintwise.yaml").write_text(json.dumps(policy(paused=True)))
    assert note().startswith("taintwise uses your own policy")
    assert note("--installation", "default/taintwise").endswith("default/taintwise is used.")
    (tmp_path / "taintwise.yaml").write_text(json.dumps(policy(problems=[problem()])))
    assert note() == ""
    (tmp_path / "taintwise.yaml").unlink()

    admin("override", "pause")
    set_condition(api_server, "a", True)
    first.terminate()
    for flags in (["--once"], ["--once", "--dry-run"]):
        assert [each["action"] for each in first.once(*flags)] == ["skip"]
    admin("override", "clear")
    first.start()
    wait_until(lambda: record(api_server, "a"))
    without_leases = Engineer(api_server, tmp_path, READ_ONLY[:1])
    assert "cannot tell whether a controller is alive" in without_leases("status").out

    admin_flag = f"--kubeconfig={admin.kubeconfig}"
    controller(api_server, policy(), "--leader-elect-name=other", admin_flag).started()
    wait_until(lambda: len(api_server.client.list("Lease", labels="taintwise.dev/status")) == 2)
    assert "because several installations are running" in note()
    assert "default/other or default/taintwise" in admin("status", code=2).err
    assert "belong to default/taintwise" in admin("status", "--installation", "default/other").out
    assert "the cluster has default/other and" in admin("status", "--installation", "default/x", code=2).err


@pytest.mark.conformance
def test_watch_shows_each_change_and_a_refused_policy(api_server, controller):
    api_server.add_nodes("a")
    running = controller(api_server, policy(problems=[problem()])).started()
    command = [*TAINTWISE, "status", "--watch", "--kubeconfig", api_server.kubeconfig()]
    with subprocess.Popen(["timeout", "90", *command], stdout=subprocess.PIPE, text=True) as watching:
        try:
            assert any("not acting on any node" in line for line in watching.stdout)
            set_condition(api_server, "a", True)
            assert any("a problem/kernel: tainted" in line for line in watching.stdout)
            running.write_policy(policy(problem=[]))
            assert any("not Accepted" in line and "unknown key" in line for line in watching.stdout)
        finally:
            watching.terminate()


@pytest.mark.conformance
def test_without_the_right_to_the_lease_it_warns_once_and_goes_on(api_server, controller):
    api_server.add_nodes("a")
    token = api_server.service_account_token("bare", rules=[m.rule("nodes", "get list watch patch")])
    running = controller(api_server, policy(problems=[problem()]), f"--kubeconfig={api_server.kubeconfig(token)}")
    running.started()
    set_condition(api_server, "a", True)
    wait_until(lambda: has(api_server, "a", BROKEN))
    stays(lambda: running.log().count("status Lease not reached") == 1, 12)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"verb": "open"}, "name the nodes"),
        ({"verb": "clear", "reason": "x"}, "cannot be used with clear"),
        ({"verb": "pause", "duration": 0}, "at least 1s"),
        ({"verb": "pause", "reason": "a\x1b[2J"}, "one line"),
    ],
)
def test_a_bad_override_is_refused_before_the_cluster_is_asked(fields, words):
    with pytest.raises(InputError, match=words):
        OverrideRequest(**fields)
