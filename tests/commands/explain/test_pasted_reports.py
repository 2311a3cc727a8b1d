"""`explain` finds the cause in autoscaler logs, in tables, and in descriptions that were cut short."""

import pytest

import taintwise
from commands.explain.support import write
from controlplane import manifests as m
from taintwise.commands.common.terminal import Style
from taintwise.commands.explain.report import explain_text
from taintwise.model.errors import InputError

TAINTED_GROUP = (
    "I0101 10:00:00.1 1 up.go:1] Pod shop/web-0 is unschedulable\n"
    "I0101 10:00:00.2 1 up.go:2] Pod web-0 can't be scheduled on batch, predicate checking error: node(s) had "
    "untolerated taint {team: batch}\n"
)


def load(folder, text):
    (folder / "paste").write_text(text)
    return taintwise.load(folder / "paste")


def explained(folder, text):
    (explanation,) = taintwise.explain_pending(load(folder, text)).explanations
    return explanation


def printed(answer):
    return " ".join(explain_text(answer, Style()).split())


def test_a_described_pod_that_is_pending_on_a_node_gets_no_all_clear(tmp_path):
    explanation = explained(tmp_path, "Name: web\nNamespace: shop\nNode: gone/\nStatus: Pending\n")
    assert (explanation.schedulable, explanation.node) == (None, "gone")
    assert "correct or remove nodeName" in explanation.remedies[0]


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("Node group main is not ready for scaleup - backoff", "why the cloud provider added no node"),
        ("Skipping node group main - max size reached", "raise the node group's maximum size"),
    ],
)
def test_a_skipped_node_group_comes_before_the_taint_of_another_group(tmp_path, line, remedy):
    explanation = explained(tmp_path, f"W0101 10:00:00.0 1 up.go:3] {line}\n{TAINTED_GROUP}")
    assert str(explanation.object) == "Pod/shop/web-0"
    assert [group.pool for group in explanation.groups] == ["main", "batch"]
    assert remedy in explanation.remedies[0]


def test_each_resource_in_an_autoscaler_log_line_gets_its_own_remedy(tmp_path):
    line = (
        "Pod p can't be scheduled on a, predicate checking error: x; reasons: Insufficient cpu, Insufficient memory\n"
    )
    assert [group.blockers[0].subject for group in explained(tmp_path, line).groups] == ["cpu", "memory"]


def test_the_log_of_an_old_cluster_autoscaler_is_read(tmp_path):
    line = "predicate mismatch, cannot put shop/web-0 on template-node-for-main-123, reason: MatchNodeSelector\n"
    explanation = explained(tmp_path, line)
    assert (str(explanation.object), explanation.groups[0].pool) == ("Pod/shop/web-0", "main")
    assert "declare its labels in its node template" in explanation.remedies[0]


@pytest.mark.parametrize("limit_is_first", [True, False])
def test_a_node_pool_at_its_limits_comes_before_the_taint_of_another_pool(tmp_path, limit_is_first):
    reasons = [
        'incompatible with nodepool "batch", did not tolerate team=batch:NoSchedule',
        'all available instance types exceed limits for nodepool: "main"',
    ]
    explanation = explained(tmp_path, "; ".join(sorted(reasons, reverse=not limit_is_first)) + "\n")
    assert explanation.remedies[0] == "For pool main: raise spec.limits in the NodePool."


def test_karpenter_names_the_extended_resource_that_no_instance_type_has(tmp_path):
    line = (
        'Could not schedule pod, incompatible with nodepool "main", no instance type satisfied resources '
        '{"cpu":"3","example.com/fuse":"2","pods":"1"} and requirements kubernetes.io/os In [linux]\n'
    )
    explanation = explained(tmp_path, line)
    assert "cpu=3,example.com/fuse=2,pods=1 and requirements" in explanation.cause
    assert "the pod requests example.com/fuse" in explanation.remedies[0]


def test_an_event_after_grep_belongs_to_the_pod_in_the_command(tmp_path):
    text = (
        "$ kubectl describe pod web-0 -n shop | grep Failed\n"
        "  Warning  FailedScheduling  3m  default-scheduler  0/2 nodes are available: 2 Insufficient cpu.\n"
    )
    assert str(explained(tmp_path, text).object) == "Pod/shop/web-0"


def test_a_node_that_is_not_ready_is_repaired_before_its_taint_is_removed(tmp_path):
    time = "Sat, 13 May 2017 19:25:23 +0300"
    text = (
        "Name: n1\nRoles: master\nTaints: node-role.kubernetes.io/master:NoSchedule\nConditions:\n"
        f"  Ready  False  {time}  {time}  KubeletNotReady  cni plugin not initialized\n"
    )
    assert "install a network plugin (CNI)" in explained(tmp_path, text).remedies[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agent  0  0  0  0  0  disk=ssd  3m\n", "DESIRED 0.*no node has the labels disk=ssd"),
        ("NAME  STATUS  VOLUME  AGE\ndata  Pending  3m\n", "taintwise cannot read this kind of table"),
    ],
)
def test_a_table_without_pods_says_what_to_run(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        taintwise.explain_pending(load(tmp_path, text))


@pytest.mark.parametrize(
    ("taint", "state"),
    [
        ("node.kubernetes.io/disk-pressure", "does not show whether the node is ready"),
        ("node.kubernetes.io/not-ready", "The node is not ready"),
    ],
)
def test_a_node_without_labels_or_conditions_gets_no_made_up_pool_or_readiness(tmp_path, taint, state):
    inventory = load(tmp_path, f"Name: n1\nTaints: {taint}:NoSchedule\n")
    assert f"{state}. It has 0 pods, and its pool is not known." in printed(taintwise.explain(inventory, "node/n1"))
    assert "untainted" not in printed(taintwise.explain_pending(inventory))


def test_a_node_with_a_pool_label_is_in_that_pool(tmp_path):
    inventory = taintwise.load(write(tmp_path, m.node("n1", labels={"karpenter.sh/nodepool": "main"})))
    assert "The node is ready. It is in pool main," in printed(taintwise.explain(inventory, "node/n1"))
