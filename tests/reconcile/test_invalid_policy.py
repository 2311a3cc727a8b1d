import json

import pytest

from controlplane import manifests as m
from support.controller import GATE, agent, gate, problem
from support.objects import node_pool, policy
from taintwise.commands.check.command import check
from taintwise.sources.load import load

OTHER = gate(key="other", name="other", daemonSets=["default/other"])
US = {"app.kubernetes.io/name": "taintwise"}


def findings(tmp_path, rules, objects):
    (tmp_path / "policy.yaml").write_text(json.dumps(rules, indent=1))
    (tmp_path / "objects.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    result = check(load(tmp_path / "objects.json", policy=tmp_path / "policy.yaml"))
    return [finding for finding in result.findings if finding.rule == "invalid-policy"]


@pytest.mark.parametrize(
    ("sections", "objects", "subject", "words"),
    [
        ({"gates": [gate()]}, [m.daemonset("agents")], "Policy/net", "did you mean default/agents"),
        ({"gates": [gate()]}, [m.daemonset("agent")], "DaemonSet/default/agent", "the gate's own taint"),
        (
            {"gates": [gate("NoExecute", mode="continuous")]},
            [m.daemonset("agent", tolerations=[m.toleration(GATE, effect="NoExecute")])],
            "DaemonSet/default/agent",
            f"{GATE}:NoSchedule",
        ),
        (
            {"gates": [gate(), OTHER]},
            [agent(), m.daemonset("other", tolerations=[m.toleration("other")])],
            "DaemonSet/default/other",
            "the taint of gate net",
        ),
        ({"gates": [gate("NoExecute")]}, [agent(), m.deployment("us", labels=US)], "Deployment/default/us", "itself"),
        ({"gates": [gate()], "problems": [problem(GATE)]}, [agent()], "Policy/kernel", "write the taint key"),
        ({"gates": [gate()], "evict": {"taints": [GATE]}}, [agent()], "Policy/evict", "whenever the gate closes"),
        ({"problems": [problem(m.NOT_READY)]}, [agent()], "Policy/kernel", "The control plane"),
        (
            {"gates": [gate(conditions=[{"type": "KernelDeadlock"}])], "problems": [problem()]},
            [agent()],
            "Policy/kernel",
            "always tainted",
        ),
    ],
)
def test_a_policy_that_cannot_work_is_one_error_at_the_place_to_mend(tmp_path, sections, objects, subject, words):
    (finding,) = findings(tmp_path, policy(**sections), objects)
    assert (str(finding.object), finding.severity) == (subject, "error")
    assert words in f"{finding.message} {finding.hint}"
    assert finding.location.file.endswith("policy.yaml" if subject.startswith("Policy") else "objects.json")


@pytest.mark.parametrize(
    ("selector", "startup_taints", "count"), [("", [], 1), ("", [m.taint(GATE)], 0), ("team=other", [], 0)]
)
def test_a_gated_karpenter_pool_must_declare_the_taint(tmp_path, selector, startup_taints, count):
    pool = node_pool("apps", labels={"team": "apps"}, startupTaints=startup_taints)
    found = findings(tmp_path, policy(gates=[gate(nodeSelector=selector)]), [agent(), pool])
    assert [str(finding.object) for finding in found] == ["NodePool/apps"] * count


def test_karpenter_waits_for_a_readiness_taint_that_the_pool_does_not_declare(tmp_path):
    tolerant = m.daemonset("agent", tolerations=[m.toleration()])
    [finding] = findings(tmp_path, policy(gates=[gate(key="readiness.k8s.io/agent")]), [tolerant, node_pool("apps")])
    assert (finding.severity, str(finding.object)) == ("note", "NodePool/apps")


@pytest.mark.parametrize(
    "sections",
    [
        {"gates": [gate("NoExecute", mode="continuous")], "problems": [problem()], "evict": {"taints": ["*"]}},
        {"gates": [gate(nodeSelector="pool=a"), gate(name="second", nodeSelector="pool!=a")]},
        {"problems": [problem(), problem(name="second")]},
    ],
)
def test_rules_that_get_along_are_not_reported(tmp_path, sections):
    assert findings(tmp_path, policy(**sections), [agent()]) == []
