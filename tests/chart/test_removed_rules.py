"""When the last `keepAvailable` rule is removed, the chart's rights are still enough to put a detached pod back."""

import pytest

from chart.release import NAME, may
from chart.test_policy_objects import Kubectl
from commands.drain.test_detached_pods import (
    KEEPING,
    lone_replica_with_a_slow_replacement,
    wait_for_both_pods,
    wait_until_put_back,
)
from controlplane import manifests as m
from controlplane import wait_until
from support.cli import taintwise
from support.controller import RETIRING, add_taint

pytestmark = pytest.mark.conformance
# The controller runs as a process, so keep the chart's own pods off the nodes.
VALUES = {"webhook": {"enabled": False}, "nodeSelector": {"no": "node"}}


def may_evict(plane):
    user = f"system:serviceaccount:{NAME}:{NAME}"
    return may(plane, user, verb="create", resource="pods", subresource="eviction")


@pytest.mark.parametrize("finder", ["the controller", "--cleanup"])
def test_after_a_helm_upgrade_to_an_empty_policy_the_pod_is_put_back(cluster, install, finder):
    lone_replica_with_a_slow_replacement(cluster)
    release = install(cluster, KEEPING, **VALUES)
    replica = release.start()
    add_taint(cluster, "a", m.taint(RETIRING))
    wait_for_both_pods(cluster)
    release.upgrade(policy={})
    wait_until(lambda: not may_evict(cluster))
    if finder == "the controller":
        replica.mount_policy()
    else:
        replica.stop()
        (policy_file := release.folder / "empty.yaml").write_text(
            cluster.client.get("ConfigMap", NAME, NAME)["data"]["policy.yaml"]
        )
        kubeconfig = cluster.kubeconfig(cluster.service_account_token(NAME, NAME))
        done = taintwise("run", "--cleanup", "--policy", policy_file, "--kubeconfig", kubeconfig)
        assert (done.code, "reattach" in done.out) == (0, True), done.out + done.err
    wait_until_put_back(cluster)


def test_the_pod_is_put_back_when_its_policy_object_is_deleted(cluster, install, tmp_path):
    lone_replica_with_a_slow_replacement(cluster)
    release = install(cluster, {}, watchPolicies=True, **VALUES)
    kubectl = Kubectl(cluster, tmp_path)
    kubectl.established()
    kubectl.apply("retire", **KEEPING)
    release.start()
    add_taint(cluster, "a", m.taint(RETIRING))
    wait_for_both_pods(cluster)
    kubectl("delete", "policies.taintwise.dev/retire")
    wait_until_put_back(cluster)
