"""The check of permissions at the start of a drain, and the ClusterRole for the people who drain."""

import pytest
import yaml

from chart.release import of_kind, render
from commands.drain.runbook_support import drain_record, nodes_of, run_drain
from commands.drain.support import cordoned, start_on
from controlplane import manifests as m
from controlplane import wait_until
from support.cli import taintwise
from taintwise.commands.drain.permissions import drain_role

slow = pytest.mark.conformance
KUBECTL_RULES = [
    m.rule("nodes", "get list patch"),
    m.rule("pods", "get list"),
    m.rule("daemonsets", "get", "apps"),
    m.rule("pods/eviction", "create"),
]


def role_without(*resources):
    rules = []
    for rule in drain_role()["rules"]:
        if kept := [resource for resource in rule["resources"] if resource not in resources]:
            rules.append(rule | {"resources": kept})
    return rules


def test_the_chart_and_export_give_the_same_role():
    [role] = [
        role
        for role in of_kind(render({"rbac": {"drainRole": True}}), "ClusterRole")
        if "drain" in role["metadata"]["name"]
    ]
    assert role["rules"] == yaml.safe_load(taintwise("export", "drain-role").out)["rules"] == drain_role()["rules"]


def test_the_role_reads_only_one_config_map_and_deletes_nothing():
    for rule in drain_role()["rules"]:
        assert set(rule["verbs"]) <= {"get", "list", "watch", "patch", "create"}
        assert "configmaps" not in rule["resources"] or rule["resourceNames"] == ["cluster-autoscaler-status"]


def test_exactly_the_role_is_enough_and_the_drain_leaves_events_with_the_user_and_the_reason(cluster):
    start_on(cluster, "a", m.namespace("shop"), others=["b"], pods=0)
    cluster.client.create(m.deployment("web", "shop"))
    [pod] = wait_until(lambda: [pod for pod in cluster.client.list("Pod", "shop") if m.is_ready(pod)])
    node, name = pod["spec"]["nodeName"], pod["metadata"]["name"]
    token = cluster.service_account_token("oncall", rules=drain_role()["rules"])
    done = run_drain(cluster, node, "--keep-available", "--reason", "kernel 6.8", "--exec", "false", token=token)
    assert (done.code, done.err, " error " in done.out) == (1, "", False), done.out

    user = "system:serviceaccount:default:oncall"
    [event] = cluster.client.list("Event", "shop", fields="reason=Evicted")
    assert (event["involvedObject"]["name"], event["involvedObject"]["uid"]) == (name, pod["metadata"]["uid"])
    assert event["message"].startswith(
        f"taintwise drain by {user} (kernel 6.8): evicted pod shop/{name} on node {node}"
    )
    assert (drain_record(cluster, node)["user"], drain_record(cluster, node)["reason"]) == (user, "kernel 6.8")
    done = run_drain(cluster, node, "--exec", "true", token=token)
    assert (done.code, done.err, " error " in done.out, cordoned(cluster)) == (0, "", False, []), done.out


@slow
@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_user_with_kubectls_rights_learns_of_every_missing_right_at_once(api_server, flags):
    api_server.client.create(m.node("a"))
    done = run_drain(api_server, "a", *flags, token=api_server.service_account_token("kubectl", rules=KUBECTL_RULES))
    assert (done.code, done.out, cordoned(api_server)) == (3, "", [])
    for missing in ("poddisruptionbudgets.policy", "leases.coordination.k8s.io", "create on events", "watch on"):
        assert missing in done.err
    assert "nodepools" not in done.err  # this cluster has no Karpenter


@slow
def test_a_user_who_may_not_read_leases_has_to_accept_that_no_limits_are_known(api_server):
    api_server.client.create(m.node("a"))
    token = api_server.service_account_token("blind", rules=role_without("leases"))
    for flags in ([], ["--dry-run"]):
        done = run_drain(api_server, "a", *flags, token=token)
        assert (done.code, "list on leases" in done.err, "--accept limits" in done.err) == (3, True, True)
    assert run_drain(api_server, "a", "--accept=limits", token=token).code == 0


@slow
def test_the_right_to_evict_is_needed_only_in_the_pods_namespaces_and_events_are_optional(cluster):
    start_on(cluster, "a", m.deployment("web"), others=["b"], pods=1)
    token = cluster.service_account_token("team", rules=role_without("pods/eviction", "events"))
    done = run_drain(cluster, "a", "--dry-run", token=token)
    assert (done.code, "pods/eviction (in default)" in done.err, "Dry run" in done.out) == (3, True, True)

    role, binding = m.cluster_role_for("team", "default", [m.rule("pods/eviction", "create")])
    metadata = {"name": "evict", "namespace": "default"}
    role_ref = binding["roleRef"] | {"kind": "Role", "name": "evict"}
    cluster.client.apply(role | {"kind": "Role", "metadata": metadata})
    cluster.client.apply(binding | {"kind": "RoleBinding", "metadata": metadata, "roleRef": role_ref})
    done = wait_until(lambda: (done := run_drain(cluster, "a", token=token)).code == 0 and done)
    assert ("records no Events" in done.err, nodes_of(cluster, "web")) == (True, ["b"])
